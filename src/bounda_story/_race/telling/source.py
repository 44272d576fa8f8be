"""Values as Python source that runs among the names of a test's module."""

import ast
import copy
import functools
import inspect
import keyword
import math
import pickle
import re
import sys
import types
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from bounda_core import Aggregate, ContextKey, Domain, Ref, Service
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.masking import is_secret, secret_fields
from bounda_core._model.values.registered import NO_TYPES, Registered, Types
from bounda_core._model.values.shapes import Shape, shape_of
from bounda_story._race.telling.stand_ins import StandIns, hides_a_secret
from bounda_story._story.outside.faults import Fault

_KNOWN_BY_NAME = (type, types.FunctionType, types.BuiltinFunctionType, Aggregate, ContextKey, Domain, Service)
LOOKS_GENERATED = re.compile(r"[0-9a-f]{8}|(?=\w*\d)\w{16}")


class _Written(str):
    """An argument that is source already."""


class Source:
    """With no `stand_ins`, it writes secrets out."""

    def __init__(
        self,
        namespace: Mapping[str, Any],
        local_names: Mapping[str, Any],
        known: Types = NO_TYPES,
        stand_ins: StandIns | None = None,
    ) -> None:
        self._types = known
        self.stand_ins = stand_ins
        self._names = {name: value for name, value in namespace.items() if name.isidentifier() and name != "story"}
        self._local_names = local_names
        self._imports: list[str] = []
        self._assignments: list[str] = []
        self._locals_needed: dict[str, None] = {}
        # Values that are other ones in each run: the source that looks each up, and the name that it was given.
        self.generated: dict[object, str] = {}
        self._generated_names: dict[object, str] = {}
        self._look_ups: list[str] = []

    def preamble(self) -> list[str]:
        """What must stand before the expressions made so far."""
        lines = [*sorted(self._imports), *self._assignments]
        if self._locals_needed:
            lines.append(f"# Not at the top level of a module, so paste this beside: {', '.join(self._locals_needed)}")
        return [*lines, ""] if lines else []

    def look_ups(self) -> list[str]:
        """What must stand just before the expressions made since this was last called."""
        lines = self._look_ups
        self._look_ups = []
        return lines

    def _generated(self, value: object) -> str:
        if value not in self._generated_names:
            self._generated_names[value] = name = f"generated_{len(self._generated_names) + 1}"
            self._look_ups.append(f"{name} = {self.generated[value]}")
        return self._generated_names[value]

    def of(self, value: Any) -> str:
        cls = type(value)
        if cls is _Written:
            return str(value)
        if cls in (str, UUID) and value in self.generated:
            return self._generated(value)
        if is_secret(value):
            return self._call(cls, self._secret(value.get_secret_value(), f"each {cls.__name__}"))
        if cls in (str, bytes) and self.stand_ins and self.stand_ins.quotes_one(value):
            return str(self._secret(value, "text that a secret was copied to"))
        if cls in (str, UUID) and LOOKS_GENERATED.search(str(value)) and (name := self._in_namespace(value)):
            # The module makes another one each time that it is imported.
            return name
        if value is None or cls in (bool, int, str, bytes) or (cls is float and math.isfinite(value)):
            return repr(value)
        if cls is float:
            return f"float('{value}')"
        if isinstance(value, Enum):
            by_name = value.name in cls.__members__ and value.name.isidentifier() and not keyword.iskeyword(value.name)
            return f"{self.of(cls)}.{value.name}" if by_name else self._call(cls, value.value)
        if isinstance(value, date | time):
            return self._time(value)
        if cls is timedelta:
            parts = {unit: getattr(value, unit) for unit in ("days", "seconds", "microseconds")}
            return self._call(timedelta, **{unit: count for unit, count in parts.items() if count})
        if cls is Decimal or cls is UUID:
            return self._call(cls, str(value))
        if cls is ZoneInfo and value.key:
            return self._call(cls, value.key)
        if cls in (list, tuple, set, frozenset, dict):
            return self._container(value)
        if cls is Ref:
            known = [name for name, other in self._names.items() if type(other) is Ref and other == value]
            return known[0] if known else f"{self.of(value.aggregate)}.ref({self.of(value.id)})"
        if isinstance(value, _KNOWN_BY_NAME):
            return self._name(value)
        if cls is Fault:
            lost = {"lost_reply": True} if value.lost_reply else {}
            return self._in_namespace(value) or self._call(cls, value.service, value.method, value.error, **lost)
        entry = self._types.find(cls)
        if entry and not self._must_not_open(value) and (text := self._registered(value, entry)):
            return text
        if (arguments := _init_arguments(value)) is not None:
            return self._call(cls, **self._without_secrets(cls, arguments))
        if name := self._in_namespace(value):
            return name
        if self.stand_ins and self._must_not_open(value):
            return self.stand_ins.of(value, f"each {cls.__name__}")
        return self._object(value)

    def _must_not_open(self, value: object) -> bool:
        """Its JSON, its pickle or its `repr` could give a secret away."""
        # These are written by their parts, each of which is looked at in its turn.
        by_parts = isinstance(value, types.MethodType | functools.partial)
        return self.stand_ins is not None and not by_parts and hides_a_secret(value)

    def _secret(self, value: object, place: str) -> object:
        """The argument to write for a secret."""
        if self.stand_ins is None or value is None or is_secret(value):
            return value
        self.stand_ins.learn(value)
        # A name gives nothing away, and needs no filling in. Equal small numbers are one object, so those mislead.
        name = None if isinstance(value, int) else self._in_namespace(value)
        return _Written(name or self.stand_ins.of(value, place))

    def _without_secrets(self, cls: type, arguments: dict[str, object]) -> dict[str, object]:
        shape = shape_of(cls)
        if shape is None or self.stand_ins is None:
            return arguments
        masked = dict(arguments)
        for field in shape.fields:
            if field.argument and field.name in secret_fields(cls):
                value = arguments[field.argument]
                if _is_default(shape, field.name, value):
                    del masked[field.argument]
                else:
                    masked[field.argument] = self._secret(value, f"{cls.__name__}.{field.name}")
        return masked

    def _call(self, function: object, /, *args: object, **kwargs: object) -> str:
        return f"{self.of(function)}({self._arguments(args, kwargs)})"

    def _arguments(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> str:
        # An alias of a field may be any text.
        odd = {name: value for name, value in kwargs.items() if not name.isidentifier() or keyword.iskeyword(name)}
        named = [f"{name}={self.of(value)}" for name, value in kwargs.items() if name not in odd]
        return ", ".join([*map(self.of, args), *named, *([f"**{self.of(odd)}"] if odd else [])])

    def _registered(self, value: Any, entry: Registered) -> str | None:
        """A call of the function that reads it, or of its class, if the test's module can name that."""
        with suppress(Exception):
            data = entry.to_json(value)
            for read in (entry.from_json, entry.cls):
                with suppress(Exception):
                    if "<" not in read.__qualname__ and same_value(value, read(copy.deepcopy(data))):
                        return self._call(read, data) if isinstance(read, _KNOWN_BY_NAME) else self._method(read, data)
        return None

    def _method(self, method: Any, data: object) -> str:
        return f"{self.of(method.__self__)}.{method.__name__}({self.of(data)})"

    def _time(self, value: date | time) -> str:
        cls = next(cls for cls in (datetime, date, time) if isinstance(value, cls))
        # ISO 8601 has no place for the name of a zone or for the fold.
        rest: dict[str, Any] = {}
        if isinstance(value, datetime | time):
            if value.fold:
                rest["fold"] = 1
            if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
                rest["tzinfo"] = value.tzinfo
                value = value.replace(tzinfo=None)
        text = f"{self.of(cls)}.fromisoformat({value.isoformat()!r})"
        return f"{text}.replace({self._arguments((), rest)})" if rest else text

    def _container(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.of(key)}: {self.of(item)}" for key, item in value.items()) + "}"
        items = list(map(self.of, value))
        if isinstance(value, list):
            return f"[{', '.join(items)}]"
        if isinstance(value, tuple):
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        return f"{type(value).__name__}([{', '.join(sorted(items))}])"

    def _object(self, value: Any) -> str:
        if isinstance(value, types.MethodType):
            return f"{self.of(value.__self__)}.{value.__name__}"
        if isinstance(value, BaseException):
            with suppress(Exception):
                twin = type(value)(*value.args)
                if (twin.args, str(twin), vars(twin)) == (value.args, str(value), vars(value)):
                    return self._call(type(value), *value.args)
        if isinstance(value, functools.partial):
            return self._call(functools.partial, value.func, *value.args, **value.keywords)
        with suppress(Exception):
            if same_value(eval(repr(value), {type(value).__name__: type(value)}), value):
                return self.of(type(value)) + repr(value).removeprefix(type(value).__name__)
        with suppress(Exception):
            return self._call(pickle.loads, pickle.dumps(value))
        return self._local(value)

    def _in_namespace(self, value: object) -> str | None:
        own = _own_name(value)
        if self._names.get(own) is value:
            return own
        return next((name for name, other in self._names.items() if other is value), None)

    def _name(self, value: Any) -> str:
        if found := self._in_namespace(value):
            return found
        module = getattr(value, "__module__", None)
        path = getattr(value, "__qualname__", "<")
        if "<" not in path and module in sys.modules:
            first, dot, rest = path.partition(".")
            if dot and (owner := getattr(sys.modules[module], first, None)):
                return f"{self.of(owner)}.{rest}"
            for home in (module.partition(".")[0].lstrip("_"), module):
                if getattr(sys.modules.get(home), first, None) is value:
                    return self._import(home, first, value)
        # A module is listed once it has finished loading, so the one that made the value comes before its importers.
        for home, contents in list(sys.modules.items()):
            for name, other in list(getattr(contents, "__dict__", {}).items()):
                if other is value and name.isidentifier() and home != "__main__":
                    return self._import(home, name, value)
        return self._lambda(value) or self._local(value)

    def _import(self, module: str, name: str, value: object) -> str:
        if module == "builtins" and name not in self._names and name not in self._local_names:
            return name
        alias = name
        while alias in self._names or alias in self._local_names or alias == "story":
            alias += "_"
        self._imports.append(f"from {module} import {name}" + (f" as {alias}" if alias != name else ""))
        self._names[alias] = value
        return alias

    def _local(self, value: object) -> str:
        names = [name for name, other in self._local_names.items() if other is value and name.isidentifier()]
        name = names[0] if names else re.sub(r"\W|^(?=\d)", "_", _own_name(value))
        # Under a name of the module, the story would quietly run with something else.
        while not names and name in self._names:
            name += "_"
        self._locals_needed[name] = None
        return name

    def _lambda(self, function: Any) -> str | None:
        """A lambda has no name to call it by, so it is written out, after the values that it uses."""
        node = _find_lambda(function) if getattr(function, "__name__", "") == "<lambda>" else None
        if node is None:
            return None
        node.args.defaults = [ast.parse(self.of(value), mode="eval").body for value in function.__defaults__ or ()]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        visible = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        for name in dict.fromkeys(use.id for use in ast.walk(node.body) if isinstance(use, ast.Name)):
            is_parameter = name in function.__code__.co_varnames
            if name in visible and not is_parameter and self._names.get(name, node) is not visible[name]:
                value = visible[name]
                text = f"__import__('sys').modules[{value.__name__!r}]" if inspect.ismodule(value) else self.of(value)
                if text != name:
                    self._assignments.append(f"{name} = {text}")
                    self._names[name] = value
        return f"({ast.unparse(node)})"


def _is_default(shape: Shape, name: str, value: object) -> bool:
    try:
        return same_value(shape.default(name), value)
    except LookupError:
        return False


def _own_name(value: Any) -> str:
    return str(getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__.lower())


def _init_arguments(value: Any) -> dict[str, object] | None:
    """What to call its class with. None if it has no fields, or holds something that the call would not give it."""
    shape = shape_of(type(value))
    if shape is None:
        return None
    values = shape.values(value)
    arguments = {field.argument: values[field.name] for field in shape.fields if field.argument}
    if len(arguments) == len(values):
        return arguments
    # A field that takes no part in `==`, such as a cache, may be left for the constructor to make again.
    others = [field.name for field in shape.fields if field.compared and not field.argument and field.name in values]
    with suppress(Exception):
        again = shape.values(type(value)(**arguments))
        if not all(name in again and same_value(values[name], again[name]) for name in others):
            pickle.dumps(value)  # What cannot be pickled either is best shown as a call.
            return None
    return arguments


def _find_lambda(function: types.FunctionType) -> ast.Lambda | None:
    """Of the lambdas that start on its line, the innermost whose body holds all of its instructions."""
    code = function.__code__
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):
        return None
    starts = [(line, column or 0) for line, _, column, end in code.co_positions() if line and end]
    fitting = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and all((node.body.lineno, node.body.col_offset) <= start < _end(node.body) for start in starts)
    ]
    return fitting[-1] if fitting else None


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
