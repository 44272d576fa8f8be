"""The functions of the user's that old data goes through as it is read, each known by a digest of its source.

No shape shows that a reader now divides by 100. Source is used, and not bytecode, because the file must be the same on
every Python.
"""

import ast
import inspect
import json
import linecache
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import attrs

from bounda_core._model.values.shapes import field_names
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.spellings import Entry

_CONSTANTS = (str, bytes, int, float, Decimal, Fraction, type(None))
_TIMES = (date, time, timedelta, tzinfo)
_CHANGES_A_COLLECTION = frozenset({"add", "append", "extend", "pop", "setdefault", "update"})
# These say nothing of what a function does, or differ between versions of Python.
_IGNORED = frozenset({"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "decorator_list"})
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__attrs_post_init__")


def functions_of(wiring: Wiring, computed_defaults: Mapping[str, Callable[..., Any]]) -> dict[str, Entry]:
    """By what each is for."""
    found: list[tuple[str, Any]] = [(f"that reads {it.cls.__name__}", it.from_json) for it in wiring.types.entries]
    found += [(f"that gives the default of {field}", factory) for field, factory in computed_defaults.items()]
    for cls, chain in wiring.versions.chains.items():
        for upcaster, stored in zip(chain, wiring.versions.stored_names(cls), strict=False):
            found.append((f"that upcasts {stored.partition('@')[0]} v{upcaster.version}", upcaster.function))
    packages = {_package(cls) for cls in (*wiring.evolvers, *wiring.deciders)}
    # Two classes may share a name.
    outlines: dict[str, list[str]] = {}
    for name, function in found:
        outlines.setdefault(name, []).append(json.dumps(_Outliner(packages).of(function)))
    return {name: {"code": sha256(str(sorted(it)).encode()).hexdigest()[:12]} for name, it in outlines.items()}


class _Outliner:
    """Describes a function as JSON, with the constants, functions and classes that it names, at any depth."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: list[object] = []

    def of(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return [value.name, self.of(value.value)]
        if isinstance(value, _CONSTANTS):
            return ascii(value)
        if isinstance(value, _TIMES):
            return str(value)
        if isinstance(value, re.Pattern):
            return ascii(value.pattern)
        if any(getattr(value, "__func__", value) is seen for seen in self._seen):
            return "again"
        if isinstance(value, Mapping):
            return sorted(json.dumps(self._inside(value, [*pair])) for pair in value.items())
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(self.of(item)) for item in value)
        if isinstance(value, list | tuple):
            return self._inside(value, value)
        if isinstance(value, partial):
            return self._inside(value, [value.func, value.args, value.keywords])
        if inspect.ismethod(value):
            function = value.__func__
            if isinstance(function, FunctionType) and self._is_the_users(function):
                return [self._function(function, value.__self__), self._inside(function, [value.__self__])]
            return self.of(function)
        if inspect.ismodule(value):
            return "a module"
        if isinstance(value, FunctionType | type) and self._is_the_users(value):
            return self._function(value) if isinstance(value, FunctionType) else self._class(value)
        if hasattr(value, "__wrapped__") and callable(value):
            return self.of(value.__wrapped__)
        if callable(value) and not isinstance(value, type) and self._is_the_users(type(value)):
            return self._inside(value, [type(value).__call__, getattr(value, "__dict__", {})])
        # A library is known by name alone, so that an upgrade of it changes nothing.
        return getattr(value, "__name__", type(value).__name__)

    def _inside(self, value: object, parts: Any) -> list[Any]:
        self._seen.append(value)
        try:
            return [self.of(part) for part in parts]
        finally:
            self._seen.pop()

    def _is_the_users(self, value: Any) -> bool:
        if _package(value) in sys.stdlib_module_names and _package(value) != "__main__":
            return False
        file = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
        return _package(value) in self._packages or {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)

    def _class(self, cls: type) -> Any:
        """Only what makes an instance, since its other methods change far more often than what it reads."""
        written = [inspect.unwrap(getattr(cls, name)) for name in _CONSTRUCTORS if hasattr(cls, name)]
        functions = [it for it in written if isinstance(it, FunctionType) and self._is_the_users(it)]
        converters = [field.converter for field in attrs.fields(cls) if field.converter] if attrs.has(cls) else []
        # A record may be given its fields by position.
        parts = [field_names(cls), *converters, *(it for it in functions if _node_of(it.__code__))]
        return self._inside(cls, parts)

    def _function(self, function: FunctionType, owner: object = None) -> Any:
        """`owner` is what a method is bound to."""
        node = _node_of(function.__code__)
        if node is None:  # It was generated, or its source is not installed.
            return "no source"
        body = node.body if isinstance(node.body, list) else [ast.Return(node.body)]
        if not isinstance(node, ast.Lambda) and ast.get_docstring(node) is not None:
            body = body[1:]
        named = dict(_named_in(node, function, owner, self._is_the_users))
        # `Cents(n).amount()` reaches a method through an instance that has no name.
        used = {part.attr for it in body for part in ast.walk(it) if isinstance(part, ast.Attribute)}
        for name, cls in [*named.items()]:
            for attribute in used if isinstance(cls, type) and self._is_the_users(cls) else ():
                held = inspect.getattr_static(cls, attribute, None)
                if isinstance(method := held.fget if isinstance(held, property) else held, FunctionType):
                    named.setdefault(f"{name}.{attribute}", method)
        defaults = [function.__defaults__, function.__kwdefaults__]
        return [_tree(node.args), _tree(body), self._inside(function, [named, defaults])]


def _package(value: Any) -> str:
    return str(value.__module__).partition(".")[0]


def _node_of(code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return None
    lambdas = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if code.co_firstlineno in [node.lineno, *(it.lineno for it in node.decorator_list)]:
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
            lambdas.append(node)
    # Several may share a line. Those around this one hold all of its instructions too, and come before it.
    spans = [it for it in code.co_positions() if None not in it and (it[0], it[2]) != (it[1], it[3])]
    return max(reversed(lambdas), key=lambda node: sum(_holds(node.body, span) for span in spans), default=None)


def _holds(node: ast.expr, span: Any) -> bool:
    line, last, column, stop = span
    return (node.lineno, node.col_offset) <= (line, column) and (last, stop) <= (node.end_lineno, node.end_col_offset)


def _named_in(
    node: ast.FunctionDef | ast.Lambda, function: FunctionType, owner: object, is_the_users: Callable[[type], bool]
) -> Iterator[tuple[str, Any]]:
    """The values of the globals and the closure's variables that it names, and of `cls.name` and `module.name`."""
    code = function.__code__
    local = {*code.co_varnames, *code.co_cellvars}
    known = {name: value for name, value in function.__globals__.items() if name not in local}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            known[name] = cell.cell_contents
    if owner is not None and code.co_argcount:
        known[code.co_varnames[0]] = owner
    parts = [part for it in (node.body if isinstance(node.body, list) else [node.body]) for part in ast.walk(it)]
    # What it writes to is a cache or a counter, whose contents depend on the tests that have run.
    written = {ast.unparse(target) for part in parts if (target := _written_by(part))}
    for part in parts:
        if not isinstance(part, ast.Name | ast.Attribute) or ast.unparse(part) in written:
            continue
        if isinstance(part, ast.Name) and part.id in known:
            yield part.id, known[part.id]
        elif isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name) and part.value.id in known:
            holder = known[part.value.id]
            if holder is owner or isinstance(holder, type) or inspect.ismodule(holder) or is_the_users(type(holder)):
                yield ast.unparse(part), getattr(holder, part.attr, None)


def _written_by(part: ast.AST) -> ast.expr | None:
    if isinstance(part, ast.Attribute) and part.attr in _CHANGES_A_COLLECTION:
        return part.value
    if isinstance(part, ast.Subscript | ast.Name | ast.Attribute) and not isinstance(part.ctx, ast.Load):
        return part.value if isinstance(part, ast.Subscript) else part
    return None


def _tree(node: Any) -> Any:
    if isinstance(node, list):
        return [*map(_tree, node)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    # A newer Python adds fields, which are empty in code that an older one can run.
    fields = {name: _tree(it) for name, it in ast.iter_fields(node) if name not in _IGNORED and it not in (None, [])}
    return [type(node).__name__, dict(sorted(fields.items()))]
