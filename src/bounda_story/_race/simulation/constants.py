"""The values that a domain's code names, such as a threshold or the length of a grace period. Rules turn on those."""

import types
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

import attrs

from bounda_core import ContextKey
from bounda_core._model.values.shapes import fields_of
from bounda_story._race.simulation.holdings import Values, looks_generated, scalars_in
from bounda_story._story.shared_state import class_attributes, globals_named_by, is_users_function, may_keep_state

# A handler that names a whole SDK must not have all of it read.
_MOST_THINGS = 2_000
_LONGEST_WORD = 30


class Constants(Values):
    """Of these functions and classes, and of the user's functions and classes that they name."""

    def __init__(self, code: Iterable[object]) -> None:
        super().__init__()
        self.context_keys: list[ContextKey[Any]] = []
        things = list(code)
        seen = {id(thing) for thing in things}
        found: dict[tuple[type, object], None] = {}
        # The list grows on the way.
        for thing in things:
            if isinstance(thing, ContextKey):
                self.context_keys.append(thing)
            found.update({(type(value), value): None for _, value, _ in scalars_in(thing, path=None)})
            for other in _named_by(thing) if len(things) < _MOST_THINGS else ():
                if id(other) not in seen:
                    seen.add(id(other))
                    things.append(other)
        for _, value in found:
            if not looks_generated(value) and (type(value) is not str or _is_a_word(value)):
                self.add("", value)


def _is_a_word(text: str) -> bool:
    """As opposed to a docstring, or a part of a message."""
    return len(text) <= _LONGEST_WORD and text.isprintable() and " " not in text and text[-1:].isalnum()


def _named_by(thing: Any) -> Iterator[object]:
    if isinstance(thing, types.CodeType):
        yield from thing.co_consts
    elif isinstance(thing, types.FunctionType):
        yield from _named_by_function(thing)
    elif isinstance(thing, property):
        yield thing.fget
    elif isinstance(thing, staticmethod | classmethod | types.MethodType):
        yield thing.__func__
    elif isinstance(thing, type) and may_keep_state(thing.__module__) and not issubclass(thing, Enum):
        yield from [value for name, value in class_attributes(thing).items() if not name.startswith("_abc")]
        yield from _limits_of(thing)
    elif isinstance(thing, Mapping):
        yield from [value for value in thing.values() if isinstance(value, types.FunctionType)]


def _named_by_function(function: types.FunctionType) -> Iterator[object]:
    if wrapped := getattr(function, "__wrapped__", None):
        yield wrapped
    if is_users_function(function):
        yield function.__code__
        yield from function.__defaults__ or ()
        yield from (place.value() for place in globals_named_by(function) or ())
        yield from (cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType())


def _limits_of(cls: type) -> Iterator[object]:
    """The validators of its fields, which hold their bounds as fields of their own."""
    if attrs.has(cls):
        for field in attrs.fields(cls):
            yield field.validator
            yield from fields_of(field.validator).values()
    for info in getattr(cls, "__pydantic_fields__", {}).values():
        yield from info.metadata
