"""How each type is spelled in stored JSON. This is part of the file format."""

import math
import types
import typing
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from cattrs import Converter
from cattrs.preconf.json import make_converter as make_json_converter

from bounda_core._model.signatures import alternatives


def _write_datetime(value: datetime) -> str:
    # The zone's name keeps arithmetic across a change of offset the same after loading.
    zone = getattr(value.tzinfo, "key", None)
    return value.isoformat() + (f"[{zone}]" if zone else "")


def _read_datetime(text: str) -> datetime:
    stamp, _, zone = text.removesuffix("]").partition("[")
    value = datetime.fromisoformat(stamp)
    return value.astimezone(ZoneInfo(zone)) if zone else value


def _only(cls: type) -> Callable[[Any], Any]:
    """cattrs would make anything a str or a bool, which would hide a field whose type has changed."""

    def read(data: Any) -> Any:
        if not isinstance(data, cls):
            raise TypeError(f"{data!r} is not a {cls.__name__}")
        return data

    return read


def _read_int(data: Any) -> int:
    if isinstance(data, float) and not data.is_integer():
        raise ValueError(f"{data!r} is not a whole number")
    return int(data)  # The keys of a JSON object are text.


_SPELLINGS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    datetime: (_write_datetime, _read_datetime),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda value: [value.days, value.seconds, value.microseconds], lambda data: timedelta(*data)),
    Decimal: (str, lambda data: Decimal(str(data))),
    UUID: (str, UUID),
    float: (lambda value: value if math.isfinite(value) else str(value), float),
}
_READINGS: dict[type, Callable[[Any], Any]] = {str: _only(str), bool: _only(bool), int: _read_int}


class OneOf:
    """A union. It is stored as `{"$type": name, "$value": ...}`, since JSON cannot tell its members apart."""

    def __init__(self, converter: Converter, members: Iterable[Any]) -> None:
        self._converter = converter
        self._members = list(dict.fromkeys(members))

    def write(self, value: Any) -> Any:
        if value is None and types.NoneType in self._members:
            return None
        for member in sorted(self._members, key=lambda member: _class_of(member) is not type(value)):
            with suppress(Exception):
                data = self._converter.unstructure(value, member)
                if len(self._members) == 1 or self._converter.structure(data, member) == value:
                    return {"$type": _tag(member), "$value": data}
        raise TypeError(f"{value!r} is none of {', '.join(map(_tag, self._members))}")

    def read(self, data: Any) -> Any:
        if data is None and types.NoneType in self._members:
            return None
        members = [member for member in self._members if member is not types.NoneType]
        if isinstance(data, dict) and data.keys() == {"$type", "$value"}:
            # A sole member may have been renamed.
            members = members if len(members) == 1 else [m for m in members if _tag(m) == data["$type"]]
            data = data["$value"]
        if len(members) == 1:
            return self._converter.structure(data, members[0])
        # Stored before the field became a union: it is the member that would have been written this way.
        readings = []
        for member in members:
            with suppress(Exception):
                value = self._converter.structure(data, member)
                readings.append((value, self._converter.unstructure(value, member) == data))
        fitting = [value for value, exact in readings if exact] or [value for value, _ in readings]
        if not fitting or any(value != fitting[0] for value in fitting):
            raise ValueError(f"{data!r} does not fit exactly one of {', '.join(map(_tag, self._members))}")
        return fitting[0]


def _class_of(member: Any) -> Any:
    return typing.get_origin(member) or member


def _tag(member: Any) -> str:
    """The member's name, without the modules that `repr` would put in."""
    if typing.get_origin(member) is typing.Literal:
        return "Literal"
    arguments = ",".join(map(_tag, typing.get_args(member)))
    origin = _class_of(member)
    name = "Union" if origin is types.UnionType else getattr(origin, "__name__", None) or repr(origin)
    return f"{name}[{arguments}]" if arguments else name


def _is_real_union(annotation: Any) -> bool:
    """An optional is stored as its value or null, so that a field may become optional."""
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return False
    return sum(member is not types.NoneType for member in alternatives(annotation)) > 1


def _hook(read: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda data, _: read(data)


def _hook_for_subclasses(read: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """An enum that derives from str or int gets that class's hook."""
    return lambda data, wanted: wanted(read(data))


def make_converter() -> Converter:
    converter: Converter = make_json_converter(forbid_extra_keys=True)
    for cls, (write, read) in _SPELLINGS.items():
        converter.register_unstructure_hook(cls, write)
        converter.register_structure_hook(cls, _hook(read))
    for cls, read in _READINGS.items():
        converter.register_structure_hook(cls, _hook_for_subclasses(read))

    converter.register_unstructure_hook_factory(_is_real_union, lambda u: OneOf(converter, alternatives(u)).write)
    converter.register_structure_hook_factory(_is_real_union, lambda u: _hook(OneOf(converter, alternatives(u)).read))
    return converter
