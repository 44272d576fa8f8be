"""Whether a value holds what its annotation says, at any depth.

This asks nothing of JSON, so a type that no SQL store could keep may well conform. An annotation that says nothing
at run time, such as a protocol or a name that cannot be resolved, admits any value.
"""

import typing
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from typing_extensions import get_type_hints, is_protocol, is_typeddict
from typing_inspection import typing_objects

from bounda_core._model.values.annotations import (
    alternatives,
    bind,
    class_of,
    entries_of,
    is_union,
    items_of,
    substitute,
    underlying,
)
from bounda_core._model.values.fields import Field, Shape
from bounda_core._model.values.shapes import shape_in

# Every store reads a whole number back as an equal value of these, and `sum` of nothing is one.
_TAKE_AN_INT = (float, complex, Decimal)
_LARGEST_EXACT_INT = 2**53
_ABSENT = object()


class Mismatch(NamedTuple):
    """`path` leads to the value, as in `.lines[0].price`. It names no key of a mapping, which may be a secret."""

    path: str
    # What is there in place of a value of the annotation, as in "a float".
    found: str
    annotation: Any

    def under(self, step: str) -> "Mismatch":
        return self._replace(path=step + self.path)


Check = Callable[[Any], Mismatch | None]


def mismatch_in(value: object) -> Mismatch | None:
    """The first field of this instance that does not hold what it says. None too if its class has no fields."""
    try:
        return _check_of_class(type(value))(value)
    except RecursionError:  # It holds itself.
        return None


def spell_annotation(annotation: Any) -> str:
    """As it would be written, without modules."""
    if annotation is type(None):
        return "None"
    if annotation is ...:
        return "..."
    arguments = typing.get_args(annotation)
    if is_union(annotation):
        return " | ".join(map(spell_annotation, arguments))
    if typing_objects.is_literal(class_of(annotation)):
        return f"Literal[{', '.join(map(repr, arguments))}]"
    name = getattr(class_of(annotation), "__name__", None) or repr(annotation)
    return f"{name}[{', '.join(map(spell_annotation, arguments))}]" if arguments else name


def _anything(value: Any) -> None:
    return None


def _wrong(value: Any, annotation: Any) -> Mismatch:
    name = type(value).__name__
    article = "an" if name[0].lower() in "aeio" else "a"
    return Mismatch("", "None" if value is None else f"{article} {name}", annotation)


def _new_check_of_class(cls: type) -> Check:
    shape = shape_in(cls)
    return _Fields(shape, cls).check if shape else _anything


_check_of_class: Callable[[type], Check] = lru_cache(maxsize=4096)(_new_check_of_class)


class _Late:
    """The check of an annotation, made at its first use, since an annotation may hold itself."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    @cached_property
    def check(self) -> Check:
        try:
            return _check_of(underlying(self._annotation))
        except RecursionError:
            raise
        except Exception:  # It names what is only imported for type checkers.
            return _anything


def _check_of(annotation: Any) -> Check:
    cls = class_of(annotation)
    if is_union(annotation):
        return _union(annotation)
    if typing_objects.is_literal(cls):
        return _literal(annotation)
    if cls is Any or not isinstance(cls, type) or is_protocol(cls):
        return _anything
    if is_typeddict(cls):
        return _typed_dict(annotation)
    if shape := shape_in(annotation):
        return _instance(shape, annotation)
    if items := items_of(annotation):
        return _collection(annotation, [*map(_Late, items.annotations)], items.fixed)
    if entries := entries_of(annotation):
        return _mapping(annotation, _Late(entries.key), _Late(entries.value))
    # Such a class may only tell pydantic what to make, as IPvAnyAddress does.
    if hasattr(cls, "__get_pydantic_core_schema__"):
        return _anything
    # Nothing is an instance of `typing.TextIO` and its like.
    return _anything if cls.__module__ == "typing" else _plain(cls)


def _plain(cls: type) -> Check:
    classes = (cls, int, float) if cls is complex else (cls, int) if cls in _TAKE_AN_INT else cls
    isinstance(None, classes)  # Some classes refuse the question.

    def check(value: Any) -> Mismatch | None:
        # A datetime is a date only by inheritance: the two are never equal, and cannot be ordered.
        if not isinstance(value, classes) or (cls is date and isinstance(value, datetime)):
            return _wrong(value, cls)
        if cls is float and isinstance(value, int) and abs(value) > _LARGEST_EXACT_INT:
            return Mismatch("", "an int that is too large to be exact as a float", cls)
        return None

    return check


def _union(annotation: Any) -> Check:
    members = [*map(_Late, alternatives(annotation))]

    def check(value: Any) -> Mismatch | None:
        inside = None
        for member in members:
            found = member.check(value)
            if found is None:
                return None
            if found.path:
                inside = found
        # What a member of the right class has against it says more than that no member fits.
        return inside or _wrong(value, annotation)

    return check


def _literal(annotation: Any) -> Check:
    choices = typing.get_args(annotation)

    def check(value: Any) -> Mismatch | None:
        if any(isinstance(value, type(choice)) and value == choice for choice in choices):
            return None
        return Mismatch("", "another value", annotation)

    return check


def _collection(annotation: Any, parts: list[_Late], fixed: bool) -> Check:
    cls = class_of(annotation)

    def check(value: Any) -> Mismatch | None:
        # Text is a sequence of texts, but never the one that was meant.
        if not isinstance(value, cls) or isinstance(value, str):
            return _wrong(value, annotation)
        if not isinstance(value, Collection):  # To look into an iterator would use it up.
            return None
        if fixed and len(value) != len(parts):
            return Mismatch("", f"a tuple of {len(value)}", annotation)
        for index, item in enumerate(value):
            if found := parts[index if fixed else 0].check(item):
                return found.under(f"[{index}]")
        return None

    return check


def _mapping(annotation: Any, keys: _Late, values: _Late) -> Check:
    cls = class_of(annotation)

    def check(value: Any) -> Mismatch | None:
        if not isinstance(value, cls):
            return _wrong(value, annotation)
        for key, item in value.items():
            if found := keys.check(key):
                return found.under(".keys()")
            if found := values.check(item):
                return found.under("[...]")
        return None

    return check


def _typed_dict(annotation: Any) -> Check:
    cls = class_of(annotation)
    bound = bind(getattr(cls, "__parameters__", ()), typing.get_args(annotation))
    parts = {name: _Late(substitute(hint, bound)) for name, hint in get_type_hints(cls).items()}
    # Under `from __future__ import annotations`, the class itself takes a NotRequired key for a required one.
    required = [
        name
        for name, hint in get_type_hints(cls, include_extras=True).items()
        if name in cls.__required_keys__ and not typing_objects.is_notrequired(class_of(hint))
    ]

    def check(value: Any) -> Mismatch | None:
        if not isinstance(value, Mapping):
            return _wrong(value, annotation)
        for name in required:
            if name not in value:
                return Mismatch("", f"a dict without {name!r}", annotation)
        for name, item in value.items():
            if name not in parts:
                return Mismatch("", "a dict with another key", annotation)
            if found := parts[name].check(item):
                return found.under(f"[{name!r}]")
        return None

    return check


def _instance(shape: Shape, annotation: Any) -> Check:
    fields = _Fields(shape, annotation)

    def check(value: Any) -> Mismatch | None:
        if type(value) is shape.cls:
            return fields.check(value)
        if isinstance(value, shape.cls):
            return _check_of_class(type(value))(value)
        return _wrong(value, annotation)

    return check


def _of_any_class(annotation: Any) -> Any:
    """For a collection or a mapping: any such with the same contents."""
    collection: Any = Collection
    mapping: Any = Mapping
    if items := items_of(annotation):
        return collection[Any if items.fixed else items.annotations[0]]
    if entries := entries_of(annotation):
        return mapping[entries.key, entries.value]
    return annotation


class _Fields:
    def __init__(self, shape: Shape, annotation: Any) -> None:
        self._shape = shape
        self._annotation = annotation

    @cached_property
    def _fields(self) -> list[tuple[str, type | None, Check]]:
        """Of each: its name, a class whose very instances need no check, and the check."""
        found = []
        for field in self._shape.fields:
            annotation = self._held_by(field)
            is_bare = isinstance(annotation, type) and not shape_in(annotation)
            found.append((field.name, annotation if is_bare else None, _Late(annotation).check))
        return found

    def _held_by(self, field: Field) -> Any:
        try:
            annotation = self._shape.annotation(field, self._annotation)
            members = [*alternatives(annotation, underlying)]
        except Exception:
            return Any
        # A converter has the last word on the class, as `converter=tuple` has under `list[str]`.
        loose = tuple(map(_of_any_class, members))
        if field.converts and loose != tuple(members):
            union: Any = typing.Union
            return union[loose]
        return Any if field.casts else annotation

    def check(self, value: Any) -> Mismatch | None:
        for name, usual, check in self._fields:
            item = getattr(value, name, _ABSENT)
            if type(item) is not usual and item is not _ABSENT and (found := check(item)):
                return found.under(f".{name}")
        return None
