"""Turning a cell, or a piece of JSON, into the value that an annotation asks for. Nothing is guessed."""

import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import cattrs
from typing_extensions import is_typeddict

from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import (
    Entries,
    Items,
    alternatives,
    class_of,
    entries_of,
    is_union,
    items_of,
    underlying,
)
from bounda_core._model.values.excerpts import brief, shorten
from bounda_core._model.values.registered import Types
from bounda_core._model.values.shapes import Field, Shape, shape_in
from bounda_story._gherkin.json_text import TooDeep, parse_json
from bounda_story._gherkin.mistakes import DataMistake
from bounda_story._gherkin.names import Names
from bounda_story._gherkin.registered import current_types, entry_for, registered_from_json, registered_from_text
from bounda_story._gherkin.scalars import SCALARS, choice, choices_of, scalar, untyped
from bounda_story._gherkin.wildcard import ANYTHING, build_with_wildcards, is_wildcard


class Value(NamedTuple):
    """What was written for one field: the text of a cell, or else parsed JSON."""

    name: str
    data: Any
    is_text: bool
    line: int = 0


def by_field(owner: str, fields: Iterable[str], values: Iterable[Value]) -> dict[str, Value]:
    """Each value under the real name of its field."""
    names = Names(f"field of {owner}", [(name, name) for name in fields], DataMistake)
    found: dict[str, Value] = {}
    for value in values:
        if found.setdefault(names.find(value.name, value.line), value) is not value:
            raise DataMistake(f"{value.name!r} is given twice", value.line)
    return found


def convert(owner: str, value: Value, annotation: Any) -> Any:
    try:
        return (from_text if value.is_text else from_json)(value.data, annotation)
    except DataMistake as mistake:
        raise DataMistake(f"{value.name} of {owner}: {mistake}", value.line) from None


def _annotation_of(shape: Shape, field: Field, of: Any = None) -> Any:
    try:
        return shape.annotation(field, of)
    except DefinitionError as error:
        raise DataMistake(str(error).removesuffix(".")) from None


def build(annotation: Any, values: list[Value]) -> Any:
    """An instance of a class with fields."""
    shape = shape_in(annotation)
    assert shape is not None
    owner = shape.cls.__name__
    line = values[0].line if values else 0
    # The names come first, so that a union gives up on the wrong class before it reads all that is nested in it.
    given = by_field(owner, shape.names, values)
    if missing := [field.name for field in shape.fields if field.required and field.name not in given]:
        raise DataMistake(f"{owner} needs a value for {', '.join(missing)}. Give each a column in a table", line)
    converted = {}
    for field in shape.fields:
        if field.name in given:
            converted[field.name] = convert(owner, given[field.name], _annotation_of(shape, field, annotation))
    if any(value is ANYTHING for value in converted.values()):
        return build_with_wildcards(shape, converted)
    try:
        return shape.build(converted)
    except (TypeError, ValueError) as error:
        raise DataMistake(f"{owner} refuses these values: {shorten(str(error))}", line) from None


def members_of(annotation: Any) -> list[Any]:
    """The members of a union, with each NewType as the type that it stands for."""
    members = map(underlying, alternatives(annotation))
    return [plain for member in members for plain in (members_of(member) if is_union(member) else [member])]


def from_text(text: str, annotation: Any) -> Any:
    if is_wildcard(text):
        return ANYTHING
    members = members_of(annotation)
    if types.NoneType in members and text.casefold() in ("", "null", *(() if str in members else ["none"])):
        with suppress(DataMistake):  # An enum or a literal may have a "none" of its own.
            return _one_of(text, members, choice)
        return None
    return _one_of(text, members, _member_from_text)


def _member_from_text(text: str, member: Any) -> Any:
    if entry := entry_for(member):
        return registered_from_text(text, entry)
    if choices_of(member) or _is_scalar(member):
        return from_json(text, member)
    if member is Any or member is object:
        try:
            return untyped(parse_json(text))
        except TooDeep:
            raise
        except DataMistake:
            return text
    return from_json(parse_json(text), member)


def _is_scalar(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, tuple(SCALARS))


def _one_of(data: Any, members: list[Any], read: Callable[[Any, Any], Any]) -> Any:
    readings = []
    mistakes = []
    for member in members:
        try:
            if member is not types.NoneType:
                readings.append((member, read(data, member)))
        except TooDeep:
            raise
        except DataMistake as mistake:
            mistakes.append(str(mistake))
    if not readings:
        raise DataMistake(shorten("; or ".join(mistakes), 2000) or f"{brief(data)} is not null")
    if any(value != readings[0][1] for _, value in readings[1:]):
        rivals = " or ".join(name_of(member) for member, _ in readings)
        raise DataMistake(
            f"{brief(data)} is ambiguous: it could be {rivals}. Give it as JSON, with what tells them apart"
        )
    return readings[0][1]


def from_json(data: Any, annotation: Any) -> Any:
    try:
        annotation = underlying(annotation)
        if is_union(annotation) or annotation is types.NoneType:
            members = members_of(annotation)
            if type(data) in members and not isinstance(data, list | dict):
                return data
            return _one_of(data, members, from_json)
        if annotation is Any or annotation is object:
            return untyped(data)
        if entry := entry_for(annotation):
            return registered_from_json(data, entry)
        if choices_of(annotation):
            return choice(data, annotation)
        if _is_scalar(annotation):
            return scalar(data, annotation)
        if shape_in(annotation):
            _check(data, dict, f"object with the fields of {class_of(annotation).__name__}")
            return build(annotation, [Value(name, item, is_text=False) for name, item in data.items()])
        if items := items_of(annotation):
            return _collection(data, items)
        if entries := entries_of(annotation):
            return _mapping(data, entries)
        if is_typeddict(class_of(annotation)):
            _check(data, dict, "object")
        return _converter_for(current_types()).structure(data, annotation)
    except DataMistake:
        raise
    except Exception as error:
        spelled = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        raise DataMistake(f"{brief(untyped(data))} cannot be read as {spelled}: {shorten(str(error))}") from None


def _check(data: Any, cls: type, what: str) -> None:
    if not isinstance(data, cls):
        raise DataMistake(f"{brief(untyped(data))} is not a JSON {what}")


def _collection(data: Any, items: Items) -> Any:
    _check(data, list, "list")
    annotations = items.annotations if items.fixed else items.annotations * len(data)
    if len(annotations) != len(data):
        raise ValueError(f"it has {len(data)} items, not {len(annotations)}")
    return items.cls(map(from_json, data, annotations))


def _mapping(data: Any, entries: Entries) -> Any:
    _check(data, dict, "object")
    # The keys of a JSON object are text, so one that has parts is JSON again, inside the quotes.
    has_parts = any(shape_in(it) or items_of(it) or entry_for(it) for it in members_of(entries.key))
    read_key = from_text if has_parts and str not in members_of(entries.key) else from_json
    found = {read_key(key, entries.key): from_json(item, entries.value) for key, item in data.items()}
    if len(found) < len(data):
        raise ValueError("a key is given twice")
    return entries.build(found)


def _is_ours(annotation: Any) -> bool:
    return bool(
        underlying(annotation) is not annotation
        or is_union(annotation)
        or annotation in (Any, object)
        or entry_for(annotation)
        or choices_of(annotation)
        or shape_in(annotation)
        or items_of(annotation)
        or entries_of(annotation)
    )


@lru_cache(maxsize=64)
def _converter_for(known: Types) -> cattrs.Converter:
    """For TypedDicts and paths, which cattrs reads. It hands back what is inside them, and remembers what that is."""
    converter = cattrs.Converter(detailed_validation=False)
    for cls in (*SCALARS, Enum):
        converter.register_structure_hook(cls, from_json)
    converter.register_structure_hook_func(_is_ours, from_json)
    return converter
