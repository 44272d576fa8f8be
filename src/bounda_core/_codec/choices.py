"""How enums and literals are spelled: by value, so that a member may be renamed."""

import json
import typing
from contextlib import suppress
from enum import Enum
from typing import Any

from cattrs import Converter

from bounda_core._codec.misfits import Misfit
from bounda_core._codec.quoting import quoted
from bounda_core._codec.scalars import Spelling
from bounda_core._codec.spellings import is_tagged, tagged, to_text
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief


def enum(converter: Converter, cls: type[Enum]) -> Spelling:
    # A value that JSON cannot hold, or cannot tell from another member's, leaves only the name to go by.
    by_text: dict[str, Enum] = {}
    spelled: dict[str, Any] = {}
    for member in sorted(cls, key=lambda member: not _is_json(member.value)):
        spelled[member.name] = tagged("name", member.name)
        with suppress(Exception):
            data = converter.unstructure(member.value)
            if by_text.setdefault(to_text(data), member) is member:
                spelled[member.name] = data

    def write(value: Any) -> Any:
        if not isinstance(value, cls):
            raise Misfit(f"{brief(value)} is not a {cls.__name__}")
        # A combination of flags is not among the members.
        return spelled[value.name] if value.name in spelled else converter.unstructure(value.value)

    def read(data: Any) -> Any:
        if (found := by_text.get(to_text(data))) is not None:
            return found
        if is_tagged(data) and data["$type"] == "name":
            return cls[data["$value"]]
        # Equal values may be spelled apart, as 0.5 and 0.50 are, or one set in two orders.
        for member in cls:
            if not isinstance(member.value, str | int):
                with suppress(Exception):
                    if converter.structure(data, type(member.value)) == member.value:
                        return member
        try:
            return cls(data)
        except ValueError:
            raise Misfit(f"{quoted(data)} is not a valid {cls.__name__}") from None

    return Spelling(write, read)


def _is_json(value: object) -> bool:
    try:
        return bool(json.loads(to_text(value)) == value)
    except (TypeError, ValueError):
        return False


def literal(converter: Converter, annotation: Any) -> Spelling:
    choices = [(converter.unstructure(choice), choice) for choice in typing.get_args(annotation)]

    def read(data: Any) -> Any:
        fitting = [(type(spelled) is type(data), choice) for spelled, choice in choices if same_value(spelled, data)]
        if not fitting:
            raise Misfit(f"{quoted(data)} is not one of {', '.join(repr(choice) for _, choice in choices)}")
        # 1 is equal to True.
        return max(fitting, key=lambda pair: pair[0])[1]

    return Spelling(converter.unstructure, read)
