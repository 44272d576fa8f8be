"""The terms under which an index files rows. They are stored, so they must be the same in every process.

Equal values always have the same term. Unequal ones may too, so whoever finds a row by its term still compares it.
"""

import types
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Rational
from typing import Any, Final
from uuid import UUID
from zlib import crc32

from bounda_core._model.values.shapes import shape_of

# The term of a value whose class has an `==` of its own, so that it might equal anything.
UNKNOWN: Final = -1

_EPOCH = datetime(1970, 1, 1)


class _OwnEquality(Exception):
    pass


def term_of(values: Iterable[Any]) -> int:
    try:
        return crc32(",".join(map(_text, values)).encode(errors="surrogatepass"))
    except (_OwnEquality, RecursionError):
        return UNKNOWN


def index_name(row: type, fields: Sequence[str]) -> str:
    """It changes with a default, since the rows that were stored without that field then read as other rows."""
    shape = shape_of(row)
    assert shape is not None
    defaults = []
    for field in shape.fields:
        if field.name in fields and field.factory is None:
            with suppress(LookupError):
                defaults.append(shape.default(field.name))
    return ",".join(fields) + (f"={term_of(defaults)}" if defaults else "")


def _text(value: Any) -> str:
    cls = value.__class__
    if cls is str:
        return value  # type: ignore[no-any-return]
    equality = cls.__eq__
    if equality is str.__eq__:
        return str.__str__(value)
    if equality in (int.__eq__, float.__eq__, Decimal.__eq__) or isinstance(value, Rational):
        return _number(value)
    if cls is types.NoneType or (isinstance(value, Enum) and equality is object.__eq__):
        # By value, so that a member may be renamed.
        with suppress(_OwnEquality):
            return "" if value is None else _text(value.value)
        return ""
    if equality is UUID.__eq__:
        return str(value.hex)
    if equality in (bytes.__eq__, bytearray.__eq__):
        return bytes(value).hex()
    if equality in (datetime.__eq__, date.__eq__, time.__eq__, timedelta.__eq__):
        return _time(value)
    if equality in (tuple.__eq__, list.__eq__):
        return ",".join(map(_text, value))
    if equality in (set.__eq__, frozenset.__eq__):
        return ",".join(sorted(map(_text, value)))
    if equality is dict.__eq__:
        return ",".join(sorted(map(_text, value.items())))
    if (shape := shape_of(cls)) and shape.compares_by_fields:
        # Sorted, so that the fields of a class may change places.
        return ",".join(sorted(_text(getattr(value, field.name, None)) for field in shape.fields if field.compared))
    raise _OwnEquality


def _number(value: Any) -> str:
    """1, 1.0, True and Decimal("1.00") are all equal."""
    try:
        near = float(value)
        # A float cannot tell large ids apart.
        return str(int(value)) if near.is_integer() else repr(near)
    except OverflowError:
        return "inf" if value > 0 else "-inf"
    except ValueError:  # A signalling NaN.
        return "nan"


def _time(value: Any) -> str:
    if isinstance(value, datetime):
        return _time(value - (_EPOCH if value.utcoffset() is None else _EPOCH.replace(tzinfo=UTC)))
    if isinstance(value, timedelta):
        return f"{value.days},{value.seconds},{value.microseconds}"
    if isinstance(value, date):
        return str(value.toordinal())
    return "" if value.utcoffset() is not None else f"{value.hour},{value.minute},{value.second},{value.microsecond}"
