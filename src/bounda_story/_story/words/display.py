"""Users' values as short, single lines."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from enum import Enum
from itertools import islice
from typing import Any

from bounda_core import Command, Event, Rejection
from bounda_core._model.values.equality import has_own_equality
from bounda_core._model.values.excerpts import error_text, printable, shorten
from bounda_core._model.values.masking import holds_secret, masked_fields, masked_repr
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._model.values.shapes import shape_of

_LONGEST_VALUE = 240
_LONGEST_LINE = 1200
_MOST_ITEMS = 30
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()"}
_LOCAL_PREFIX = re.compile(r"^(?:[\w.]+\.<locals>\.)+")


def show(value: Any, depth: int = 0) -> str:
    """Like `repr`, but short, with secrets masked, and with times, durations and enums as people write them."""
    cls = type(value)
    if isinstance(value, Command | Event | Rejection) and shape_of(cls):
        return f"{cls.__name__}({keywords(masked_fields(value), depth + 1)})"
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    if cls is timedelta and value.days >= 0:
        return _duration(value)
    if isinstance(value, Enum) and value.name:
        return f"{cls.__name__}.{value.name}"
    if isinstance(value, type):
        return value.__name__
    if cls in _BRACKETS and depth < 4:
        items = [show(item, depth + 1) for item in islice(value, _MOST_ITEMS)]
        rest = f", ... {len(value) - len(items)} more" if len(value) > len(items) else ""
        comma = "," if cls is tuple and len(value) == 1 else ""
        return shorten(f"{_BRACKETS[cls][0]}{', '.join(items)}{rest}{comma}{_BRACKETS[cls][1]}", _LONGEST_LINE // 2)
    return shorten(full_repr(value), _LONGEST_VALUE)


def _duration(value: timedelta) -> str:
    minutes, seconds = divmod(value.seconds, 60)
    fraction = f".{value.microseconds:06}".rstrip(".0")
    counts = {"d": value.days, "h": minutes // 60, "m": minutes % 60, "s": f"{seconds}{fraction}"}
    return "".join(f"{count}{unit}" for unit, count in counts.items() if str(count) != "0") or "0s"


def full_repr(value: object) -> str:
    try:
        cls: Any = type(value)
        if holds_secret(value):
            return masked_repr(value)
        if cls.__repr__ is object.__repr__ and has_own_equality(cls):
            return f"{cls.__name__}({_contents(value)})"
        return _LOCAL_PREFIX.sub("", repr(value)) if shape_of(cls) else repr(value)
    except Exception as error:
        return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"


def _contents(value: object) -> str:
    """For a value whose class has no `repr`. Its address would say nothing, and differ from run to run."""
    if type(value).__str__ is not object.__str__:
        return repr(str(value))
    state = object.__getstate__(value)
    parts: Any = state if isinstance(state, tuple) else [state]
    return ", ".join(f"{name}={item!r}" for part in parts for name, item in (part or {}).items())


def show_all(values: Iterable[object]) -> str:
    listed = list(values)
    rest = f", ... {len(listed) - _MOST_ITEMS} more" if len(listed) > _MOST_ITEMS else ""
    return ", ".join(map(show, listed[:_MOST_ITEMS])) + rest


def keywords(values: Mapping[str, object], depth: int = 0) -> str:
    return ", ".join(f"{name}={show(value, depth)}" for name, value in values.items())


def show_error(error: BaseException) -> str:
    if isinstance(error, Rejection):
        return show(error)
    return shorten(error_text(error, SecretTexts.near_in_a_story(error)), _LONGEST_LINE // 2)


def line(text: str) -> str:
    """Text that stays on one line and cannot steer a terminal."""
    return printable(shorten(text, _LONGEST_LINE))
