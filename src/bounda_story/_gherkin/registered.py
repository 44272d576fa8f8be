"""Cells for the classes in a domain's `types`. They are written as they are stored, and text needs no quotes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.annotations import signature_of
from bounda_core._model.values.excerpts import brief, error_text
from bounda_core._model.values.registered import NO_TYPES, Registered, Types
from bounda_story._gherkin.json_text import parse_json
from bounda_story._gherkin.mistakes import DataMistake
from bounda_story._gherkin.scalars import untyped

_types: ContextVar[Types] = ContextVar("types", default=NO_TYPES)
current_types = _types.get


@contextmanager
def reading_cells_of(types: Types) -> Iterator[None]:
    token = _types.set(types)
    try:
        yield
    finally:
        _types.reset(token)


def entry_for(annotation: Any) -> Registered | None:
    return _types.get().find(annotation)


def registered_from_text(text: str, entry: Registered) -> Any:
    """`12` is a number for a class that is stored as one, and otherwise text."""
    try:
        data = untyped(parse_json(text))
    except DataMistake:
        return registered_from_json(text, entry)
    if _takes_text(entry) and not isinstance(data, str):
        return registered_from_json(text, entry)
    with suppress(DataMistake):
        value = registered_from_json(data, entry)
        if isinstance(entry.to_json(value), str) == isinstance(data, str):
            return value
    return registered_from_json(data if isinstance(data, dict) else text, entry)


def _takes_text(entry: Registered) -> bool:
    """A function that only wraps what it is given would take a number as readily, so its annotation has to say."""
    try:
        first = next(iter(signature_of(entry.from_json).parameters.values()))
    except (TypeError, ValueError, StopIteration):
        return False
    return first.annotation in (str, "str")


def registered_from_json(data: Any, entry: Registered) -> Any:
    data = untyped(data)
    name = entry.cls.__name__
    reader = name_of(entry.from_json)
    try:
        value = entry.from_json(data)
        # Read as a float, 0.1 would not be the tenth that a class which is stored as text makes of "0.1".
        if type(data) is float and isinstance(entry.to_json(value), str):
            value = entry.from_json(repr(data))
    except Exception as error:
        raise DataMistake(f"{brief(data)} cannot be read as {name}: {reader} raised {error_text(error)}") from None
    if not isinstance(value, entry.cls):
        raise DataMistake(f"{reader}, which is to read a {name}, made {brief(value)} of {brief(data)}")
    return value
