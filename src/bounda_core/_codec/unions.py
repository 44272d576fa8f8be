"""How unions are spelled."""

import types
import typing
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from cattrs import Converter

from bounda_core._codec.misfits import Misfit, misfit
from bounda_core._codec.quoting import quoted
from bounda_core._codec.scalars import Spelling
from bounda_core._codec.spellings import Late, is_tagged, read_back, tagged
from bounda_core._codec.tags import tag_of, tags_meant
from bounda_core._model.values.annotations import alternatives, class_of, is_alias, underlying, unqualified, unwrap
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief, shorten

# Such as the member of an enum whose value is None.
_NULL_THAT_IS_NOT_NONE = tagged("null", None)


def union(converter: Converter, annotation: Any) -> Spelling:
    members = list(dict.fromkeys(stored_members(annotation)))
    others = [member for member in members if member is not types.NoneType]
    if len(others) > 1:
        one_of = OneOf(converter, members)
        return Spelling(one_of.write, one_of.read)
    # An optional is stored as its value or null, so that a field may become optional.
    inner = Late(converter, (others or members)[0])
    optional = others != members

    def write(value: Any) -> Any:
        if value is None:
            return None
        data = inner.write(value)
        return _NULL_THAT_IS_NOT_NONE if data is None else data

    def read(data: Any) -> Any:
        if data is None and optional:
            return None
        return inner.read(None if data == _NULL_THAT_IS_NOT_NONE else data)

    return Spelling(write, read)


def stored_members(annotation: Any) -> Iterator[Any]:
    """Like `alternatives`, but a generic alias stays one member, since it is stored under its own name."""
    return alternatives(annotation, _unwrap_unless_generic)


def _unwrap_unless_generic(annotation: Any) -> Any:
    annotation = unqualified(annotation)
    return annotation if is_alias(annotation) and typing.get_args(annotation) else unwrap(annotation)


class OneOf:
    """A union. It is stored as `{"$type": name, "$value": ...}`, since JSON cannot tell its members apart."""

    def __init__(self, converter: Converter, members: Iterable[Any]) -> None:
        members = list(dict.fromkeys(members))
        self._names = ", ".join(map(tag_of, members))
        self._optional = types.NoneType in members
        self._members = [
            (tag_of(member), class_of(underlying(member)), Late(converter, member))
            for member in members
            if member is not types.NoneType
        ]

    def write(self, value: Any) -> Any:
        if value is None and self._optional:
            return None
        reason: Exception | None = None
        # As 2 does under `float`, a value may come back equal but of another class. A later member may do better.
        second_best = None
        for tag, cls, spelling in sorted(self._members, key=lambda member: member[1] is not type(value)):
            try:
                data = spelling.write(value)
                if len(self._members) == 1:
                    return tagged(tag, data)
                if same_value(value, back := read_back(data, spelling)):
                    if type(back) is type(value):
                        return tagged(tag, data)
                    second_best = second_best or tagged(tag, data)
            except RecursionError:
                raise
            except Exception as error:
                if cls is type(value):
                    reason = reason or misfit(error)
        if second_best:
            return second_best
        # What the value's own class had against it says more than that no member fits.
        raise reason or Misfit(f"{brief(value)} is none of {self._names}")

    def read(self, data: Any) -> Any:
        if data is None and self._optional:
            return None
        members = self._members
        if is_tagged(data):
            # A sole member may have been renamed.
            if len(members) > 1:
                tags = tags_meant(data["$type"], [tag for tag, _, _ in members])
                if not tags:
                    raise Misfit(f"{shorten(data['$type'])} is none of {self._names}")
                members = [member for member in members if member[0] in tags]
            data = data["$value"]
        if len(members) == 1:
            return members[0][2].read(data)
        # Stored before the field became a union: it is the member that would have been written this way.
        readings = []
        for _, _, spelling in members:
            with suppress(Exception):
                value = spelling.read(data)
                readings.append((value, spelling.write(value) == data))
        fitting = [value for value, exact in readings if exact] or [value for value, _ in readings]
        if not fitting or not all(same_value(value, fitting[0]) for value in fitting):
            raise Misfit(f"{quoted(data)} does not fit exactly one of {self._names}")
        return fitting[0]
