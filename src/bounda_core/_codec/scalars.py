"""How single values are spelled in stored JSON. This is part of the file format."""

import math
from base64 import b85decode, b85encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from bounda_core._codec.quoting import quoted


class Spelling(NamedTuple):
    """From a value to what `json` can write, and back."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_FOLD = "[fold=1]"
_IP_CLASSES = (IPv4Interface, IPv6Interface, IPv4Address, IPv6Address, IPv4Network, IPv6Network)


def _write_time(value: datetime | time) -> str:
    # The zone's name keeps arithmetic across a change of offset the same after loading.
    zone = getattr(value.tzinfo, "key", None)
    return value.isoformat() + (f"[{zone}]" if zone else "") + _FOLD * value.fold


def _split(text: str) -> tuple[str, str, int]:
    """The ISO 8601 part, the zone's name and the fold."""
    stamp, _, zone = _text(text).removesuffix(_FOLD).removesuffix("]").partition("[")
    return stamp, zone, int(text.endswith(_FOLD))


def _read_datetime(text: str) -> datetime:
    stamp, zone, fold = _split(text)
    value = datetime.fromisoformat(stamp)
    if not zone:
        return value.replace(fold=1) if fold else value
    # Converting would move a time that the clocks skip. It is only for an offset that the zone does not give:
    # its rules have changed since, or format 1 left out the fold.
    local = value.replace(tzinfo=ZoneInfo(zone), fold=fold)
    return local if local.utcoffset() == value.utcoffset() else value.astimezone(local.tzinfo)


def _read_time(text: str) -> time:
    stamp, zone, fold = _split(text)
    value = time.fromisoformat(stamp)
    return value.replace(tzinfo=ZoneInfo(zone) if zone else value.tzinfo, fold=fold)


def _only(cls: type) -> Callable[[Any], Any]:
    """Python would make anything a str or a bool, which would hide a field whose type has changed."""

    def read(data: Any) -> Any:
        if not isinstance(data, cls):
            raise TypeError(f"{quoted(data)} is not a {cls.__name__}")
        return data

    return read


_text = _only(str)


def _read_int(data: Any) -> int:
    if isinstance(data, float) and not data.is_integer():
        raise ValueError(f"{data!r} is not a whole number")
    value = int(data)
    # The keys of a JSON object are text. Other text, such as "007", says more than its number.
    if isinstance(data, str) and str(value) != data:
        raise ValueError(f"{quoted(data)} would read as {value}")
    return value


def _read_float(data: Any) -> float:
    value = float(data)
    if isinstance(data, float) or value == data:
        return value
    # Text is a key, an infinity or NaN, or was a Decimal.
    if not (isinstance(data, str) and (data == repr(value) or Decimal(data) in (value, Decimal(repr(value))))):
        raise ValueError(f"{quoted(data)} would read as {value!r}")
    return value


def _read_ip(cls: Any) -> Callable[[Any], Any]:
    return lambda data: cls(_text(data))


def unchanged(value: Any) -> Any:
    return value


# The classes that JSON has, or that cattrs knows by itself. A subclass is read by calling it with the value.
BUILT_IN: dict[type, Spelling] = {
    str: Spelling(unchanged, _text),
    bool: Spelling(unchanged, _only(bool)),
    int: Spelling(unchanged, _read_int),
    float: Spelling(lambda value: value if math.isfinite(value) else repr(float(value)), _read_float),
    bytes: Spelling(lambda value: b85encode(value).decode(), b85decode),
}
# A class comes before its base.
SCALARS: dict[type, Spelling] = {
    datetime: Spelling(_write_time, _read_datetime),
    date: Spelling(date.isoformat, date.fromisoformat),
    time: Spelling(_write_time, _read_time),
    timedelta: Spelling(lambda value: [value.days, value.seconds, value.microseconds], lambda data: timedelta(*data)),
    Decimal: Spelling(str, lambda data: Decimal(str(data))),
    UUID: Spelling(str, UUID),
    bytearray: Spelling(BUILT_IN[bytes].write, lambda data: bytearray(b85decode(data))),
    **{cls: Spelling(str, _read_ip(cls)) for cls in _IP_CLASSES},
    type(None): Spelling(unchanged, _only(type(None))),
}
