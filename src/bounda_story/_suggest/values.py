"""Looking into values, and making their neighbours."""

import typing
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, TypeVar
from uuid import UUID

from bounda_core._model.values.annotations import alternatives
from bounda_core._model.values.masking import is_secret, secret_fields
from bounda_core._model.values.shapes import fields_of, shape_of
from bounda_story._race.telling.source import LOOKS_GENERATED

T = TypeVar("T")

_NUMBERS = (int, float, Decimal)
_MOST_LEVELS = 3
_MOST_ITEMS = 4


def open_fields(value: object) -> dict[str, Any]:
    """A secret must not be copied to a field that would show it."""
    hidden = secret_fields(type(value))
    return {name: part for name, part in fields_of(value).items() if name not in hidden and not is_secret(part)}


def leaves(value: Any, name: str = "", levels: int = _MOST_LEVELS) -> Iterator[tuple[str, Any]]:
    """The plain values in it, each with the name of its field."""
    if isinstance(value, (*_NUMBERS, str, UUID, date, timedelta, Enum)):
        yield name, value
    elif levels:
        for field, part in open_fields(value).items():
            yield from leaves(part, field, levels - 1)
        for item in _items(value)[:_MOST_ITEMS]:
            yield from leaves(item, name, levels - 1)


def _items(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return [*value] if type(value) in (list, tuple) and isinstance(value, Iterable) else []


def looks_generated(value: object) -> bool:
    return type(value) in (str, UUID) and LOOKS_GENERATED.search(str(value)) is not None


def count_blanks(value: object) -> int:
    return sum(leaf == "" for _, leaf in leaves(value))


def outline(value: Any, levels: int = _MOST_LEVELS) -> Hashable:
    """Equal for values that a domain's rules are likely to treat alike, such as two positive amounts."""
    if value is None or isinstance(value, bool | Enum):
        return value
    if isinstance(value, _NUMBERS):
        return value == value and (value > 0) - (value < 0)
    if isinstance(value, str):
        # A status has no digits, and an id mostly has.
        return value if value.replace("_", "").isalpha() else bool(value)
    if isinstance(value, list | tuple | set | frozenset | Mapping) and not fields_of(value):
        return min(len(value), _MOST_ITEMS)
    parts = fields_of(value).values() if levels else ()
    return type(value).__name__, *(outline(part, levels - 1) for part in parts)


def distinct(values: Iterable[T]) -> list[T]:
    found: dict[str, T] = {}
    for value in values:
        found.setdefault(repr(value), value)
    return list(found.values())


def with_fields(value: T, changes: Mapping[str, object]) -> T | None:
    """None if the validators of its class refuse that."""
    shape = shape_of(type(value))
    assert shape is not None
    given = {field.name for field in shape.fields if field.argument}
    values = {name: part for name, part in shape.values(value).items() if name in given}
    with suppress(Exception):
        made: T = shape.validate({**values, **changes})
        return made
    return None


def variants(value: T, others: Iterable[tuple[str, object]], levels: int = _MOST_LEVELS) -> Iterator[T]:
    """Each differs in one place, where it has a neighbour of its own value, or one of the `others`."""
    yield from _variants(value, "", Any, list(others), levels)


def _variants(value: Any, name: str, annotation: Any, others: list[tuple[str, Any]], levels: int) -> Iterator[Any]:
    members = alternatives(annotation)
    if value is not None and type(None) in members:
        yield None
    literals = [it for member in members if typing.get_origin(member) is Literal for it in typing.get_args(member)]
    shape = shape_of(type(value))
    if literals:
        yield from literals
    elif shape and levels:
        fields = open_fields(value)
        for field in shape.fields:
            if field.argument and field.name in fields:
                parts = _variants(fields[field.name], field.name, shape.annotation(field), others, levels - 1)
                changed = (with_fields(value, {field.name: part}) for part in distinct(parts))
                yield from (it for it in changed if it is not None)
    elif type(value) in (list, tuple) and value and levels:
        cls = type(value)
        if cls is list or Ellipsis in typing.get_args(annotation):
            yield from (cls(), value + value[-1:])
        yield from (cls([first, *value[1:]]) for first in _variants(value[0], name, Any, others, levels - 1))
    else:
        kinds = members if value is None else [type(value)]
        fitting = [(field, other) for field, other in others if type(other) in kinds]
        namesakes = [other for field, other in fitting if field == name]
        strangers = [other for field, other in fitting if field != name]
        # The first that gives an outcome is the one that is suggested, so the most natural come first.
        yield from (*namesakes, *_neighbours(value), *strangers)
        for each in [*namesakes, *strangers]:
            yield from _neighbours(each)


def _neighbours(value: Any) -> list[Any]:
    cls = type(value)
    if cls is bool:
        return [not value]
    if isinstance(value, Enum):
        return list(type(value))
    if cls in _NUMBERS:
        return [cls(0), value + 1, value - 1, cls(-1), value * 1000]
    if cls in (date, datetime, timedelta):
        with suppress(OverflowError):
            return [value + timedelta(days=1), value - timedelta(days=1)]
    return ["other", ""] if cls is str else []
