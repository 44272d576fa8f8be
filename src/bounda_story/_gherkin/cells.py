"""Turning a cell, or a piece of JSON, into the value that an annotation asks for. Nothing is guessed."""

import collections.abc
import dataclasses
import json
import types
import typing
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import attrs
import cattrs

from bounda_core._model.messages import field_names
from bounda_core._model.signatures import alternatives, name_of
from bounda_story._gherkin.mistakes import DataMistake
from bounda_story._gherkin.names import Names
from bounda_story._gherkin.scalars import SCALARS, choice, choices_of, scalar, untyped


class Field(NamedTuple):
    argument: str
    annotation: Any
    required: bool


def hints_of(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except Exception as error:
        raise DataMistake(f"the annotations of {name_of(owner)} cannot be resolved: {error}") from None


def fields_of(cls: Any) -> dict[str, Field]:
    """What the constructor of an attrs class, a dataclass or a named tuple takes, under the names of its fields."""
    hints = hints_of(cls)
    if attrs.has(cls):
        return {
            f.name: Field(f.alias, hints.get(f.name, f.type or Any), f.default is attrs.NOTHING)
            for f in attrs.fields(cls)
            if f.init
        }
    if dataclasses.is_dataclass(cls):
        return {
            f.name: Field(f.name, hints[f.name], f.default is dataclasses.MISSING is f.default_factory)
            for f in dataclasses.fields(cls)
            if f.init
        }
    return {name: Field(name, hints.get(name, Any), name not in cls._field_defaults) for name in cls._fields}


def has_fields(annotation: Any) -> bool:
    return isinstance(annotation, type) and (field_names(annotation) is not None or hasattr(annotation, "_fields"))


class Value(NamedTuple):
    """What was written for one field: the text of a cell, or else parsed JSON."""

    name: str
    data: Any
    is_text: bool
    line: int = 0


def convert_fields(owner: str, fields: dict[str, Field], values: Iterable[Value]) -> dict[str, Any]:
    names = Names(f"field of {owner}", fields.items(), DataMistake)
    converted: dict[str, Any] = {}
    for value in values:
        field = names.find(value.name, value.line)
        if field.argument in converted:
            raise DataMistake(f"{value.name!r} is given twice", value.line)
        try:
            converted[field.argument] = (from_text if value.is_text else from_json)(value.data, field.annotation)
        except DataMistake as mistake:
            raise DataMistake(f"{value.name} of {owner}: {mistake}", value.line) from None
    return converted


def build(cls: Any, values: list[Value]) -> Any:
    fields, line = fields_of(cls), values[0].line if values else 0
    arguments = convert_fields(cls.__name__, fields, values)
    if missing := [name for name, field in fields.items() if field.required and field.argument not in arguments]:
        raise DataMistake(f"{cls.__name__} needs a value for {', '.join(missing)}. Give each a column in a table", line)
    try:
        return cls(**arguments)
    except (TypeError, ValueError) as error:
        raise DataMistake(f"{cls.__name__} refuses these values: {error}", line) from None


def parse_json(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return found

    try:
        return json.loads(text, parse_float=Decimal, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise DataMistake(f"{text[:80]!r} is not JSON: {error}") from None


def members_of(annotation: Any) -> list[Any]:
    """The members of a union, with each NewType as the type that it stands for."""
    return [
        plain
        for member in alternatives(annotation)
        for plain in (members_of(member.__supertype__) if hasattr(member, "__supertype__") else [member])
    ]


def from_text(text: str, annotation: Any) -> Any:
    members = members_of(annotation)
    if types.NoneType in members and text.casefold() in ("", "null", *(() if str in members else ["none"])):
        with suppress(DataMistake):  # An enum or a literal may have a "none" of its own.
            return _one_of(text, members, choice)
        return None
    return _one_of(text, members, _member_from_text)


def _member_from_text(text: str, member: Any) -> Any:
    if choices_of(member) or (isinstance(member, type) and issubclass(member, tuple(SCALARS))):
        return from_json(text, member)
    if member is Any or member is object:
        with suppress(DataMistake):
            return untyped(parse_json(text))
        return text
    return from_json(parse_json(text), member)


def _one_of(data: Any, members: list[Any], read: Callable[[Any, Any], Any]) -> Any:
    readings, mistakes = [], []
    for member in members:
        try:
            if member is not types.NoneType:
                readings.append((member, read(data, member)))
        except DataMistake as mistake:
            mistakes.append(str(mistake))
    if not readings:
        raise DataMistake("; or ".join(mistakes) or f"{data!r} is not null")
    if any(value != readings[0][1] for _, value in readings):
        rivals = " or ".join(name_of(member) for member, _ in readings)
        raise DataMistake(f"{data!r} is ambiguous: it could be {rivals}. Give it as JSON, with what tells them apart")
    return readings[0][1]


def from_json(data: Any, annotation: Any) -> Any:
    try:
        _check_lists(data, annotation)
        return _converter.structure(data, annotation)
    except DataMistake:
        raise
    except Exception as error:
        raise DataMistake(f"{untyped(data)!r} cannot be read as {_spelled(annotation)}: {error}") from None


def _spelled(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)


def _check_lists(data: Any, annotation: Any) -> None:
    """cattrs would take text apart into a list of letters."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if not isinstance(origin, type) or issubclass(origin, (*SCALARS, Enum)) or has_fields(origin):
        return
    if issubclass(origin, collections.abc.Iterable):
        shape = dict if issubclass(origin, collections.abc.Mapping) else list
        if not isinstance(data, shape):
            raise DataMistake(f"{untyped(data)!r} is not a JSON {'object' if shape is dict else 'list'}")
        fixed = origin is tuple and ... not in arguments
        for index, item in enumerate(data.values() if isinstance(data, dict) else data):
            for item_type in arguments[index : index + 1] if fixed else arguments[shape is dict :][:1]:
                _check_lists(item, item_type)


def _is_union(annotation: Any) -> bool:
    return len(list(alternatives(annotation))) > 1


def _union(data: Any, annotation: Any) -> Any:
    members = members_of(annotation)
    if type(data) in members and not isinstance(data, list | dict):
        return data
    return _one_of(data, members, from_json)


def _instance(data: Any, cls: Any) -> Any:
    if not isinstance(data, dict):
        raise DataMistake(f"{untyped(data)!r} is not a JSON object with the fields of {cls.__name__}")
    return build(cls, [Value(name, item, is_text=False) for name, item in data.items()])


def _make_converter() -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=False)
    for cls in (*SCALARS, Enum):
        # A hook for a class comes before those below, and also catches an enum that derives from the class.
        converter.register_structure_hook(
            cls, lambda data, wanted: (choice if choices_of(wanted) else scalar)(data, wanted)
        )
    converter.register_structure_hook_func(lambda t: t is Any or t is object, untyped)
    converter.register_structure_hook_func(lambda t: bool(choices_of(t)), choice)
    converter.register_structure_hook_func(has_fields, _instance)
    converter.register_structure_hook_func(_is_union, _union)
    return converter


_converter = _make_converter()
