"""Reading single values. A spelling that could mean two things is refused with the one to use."""

import re
import typing
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from bounda_core._model.values.excerpts import brief, shorten
from bounda_core._model.values.times import to_duration, to_time
from bounda_story._gherkin.mistakes import DataMistake

_DIGITS = r"\d+(?:_\d+)*"
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


def _shaped(pattern: str, convert: Callable[[str], Any]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if not re.fullmatch(pattern, text):
            raise ValueError
        return convert(text)

    return read


def _datetime(text: str) -> datetime:
    to_time(text)  # It refuses what is not an instant, but would give this one in UTC.
    return datetime.fromisoformat(text.strip().upper())


_FRACTION = rf"[+-]?(?:{_DIGITS}(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_A_FRACTION = "a number with no grouping and a point before any decimals, such as 1000 or 12.50"
# How each type is read from text, and the spelling to ask for. With none, the reader's own error says it.
SCALARS: dict[type, tuple[Callable[[str], Any], str | None]] = {
    str: (str, "text, which in JSON stands in double quotes"),
    bytes: (str.encode, "text"),
    bool: (lambda text: _TRUTH[text.casefold()], "true or false"),
    int: (_shaped(rf"[+-]?{_DIGITS}", int), "a whole number in plain digits, such as 1000"),
    float: (_shaped(_FRACTION, float), _A_FRACTION),
    Decimal: (_shaped(_FRACTION, Decimal), _A_FRACTION),
    date: (_shaped(r"\d{4}-\d\d-\d\d", date.fromisoformat), "a date as YYYY-MM-DD, such as 2026-01-31"),
    time: (_shaped(r"\d\d:\d\d.*", time.fromisoformat), "a time of day as HH:MM, such as 09:30"),
    datetime: (_datetime, None),
    timedelta: (to_duration, None),
    UUID: (UUID, "a UUID, such as 12345678-1234-5678-1234-567812345678"),
}
_NUMBERS = (int, float, Decimal)


def _scalar(data: Any, cls: type) -> Any:
    read, spelling = SCALARS[cls]
    if type(data) is cls:
        return data
    try:
        if isinstance(data, str) or (type(data) in _NUMBERS and cls in _NUMBERS):
            return read(str(data))
    except (KeyError, ValueError) as error:
        if spelling is None:
            raise DataMistake(shorten(str(error))) from None
    raise DataMistake(f"{brief(untyped(data))} is not {spelling or 'text'}")


def choices_of(annotation: Any) -> list[tuple[str, Any]]:
    if typing.get_origin(annotation) is typing.Literal:
        return [(v.name if isinstance(v, Enum) else str(v), v) for v in typing.get_args(annotation)]
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [*annotation.__members__.items(), *((str(member.value), member) for member in annotation)]
    return []


def choice(data: Any, annotation: Any) -> Any:
    choices = choices_of(annotation)
    exact = [value for name, value in choices if name == str(data)]
    # Punctuation may be all that tells values apart, so only letter case and spacing are forgiven.
    loose = {value: None for name, value in choices if _words(name) == _words(str(data))}
    if exact or len(loose) == 1:
        return exact[-1] if exact else next(iter(loose))
    raise DataMistake(f"{brief(data)} is not one of {', '.join(dict.fromkeys(name for name, _ in choices))}")


def _words(text: str) -> str:
    return re.sub(r"[\s_]+", "", text.casefold())


def untyped(data: Any) -> Any:
    """Where no annotation asks for a Decimal, a JSON fraction is a float."""
    if isinstance(data, dict):
        return {key: untyped(item) for key, item in data.items()}
    if isinstance(data, list):
        return list(map(untyped, data))
    return float(data) if isinstance(data, Decimal) else data


def scalar(data: Any, wanted: Any) -> Any:
    base = next(cls for cls in wanted.__mro__ if cls in SCALARS)
    value = _scalar(data, base)
    return value if wanted is base or isinstance(value, date) else wanted(value)
