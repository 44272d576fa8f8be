"""Times and durations as users write them, and the clocks that an app gets the time from."""

import re
import time as system_time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Protocol

import pytimeparse2

Time = datetime | str
Duration = timedelta | str

_TIME_HELP = "Write ISO 8601 with an offset, such as '2026-01-01T09:00:00Z'."
_DURATION_HELP = "Write weeks, days, hours, minutes, seconds or milliseconds, largest first: '24 hours', '1h30m'."
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
# pytimeparse2 guesses where this shape does not hold: it reads "30" as seconds and "1:30" as 90 of them.
_NUMBERS_WITH_UNITS = re.compile(rf"(?:{_NUMBER} ?[a-z]+,? ?)+")
_CALENDAR_UNIT = re.compile(r"\d ?(?:mo|mth|month|y|yr|year)s?(?![a-z])")


def to_time(value: Time) -> datetime:
    """The instant in UTC."""
    if isinstance(value, str):
        try:
            time = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise ValueError(f"{value!r} is not a time. {_TIME_HELP}") from None
    elif isinstance(value, datetime):
        time = value
    else:
        raise TypeError(f"{value!r} is not a time. Pass an aware datetime, or text. {_TIME_HELP}")
    if time.tzinfo is UTC:
        return time
    if time.utcoffset() is None:
        raise ValueError(f"{str(value)!r} has no offset, so it could be in any time zone. {_TIME_HELP}")
    return time.astimezone(UTC)


def to_duration(value: Duration) -> timedelta:
    if isinstance(value, str):
        return _parse_duration(value)
    if isinstance(value, int | float):
        raise ValueError(f"{value!r} is a number with no unit. {_DURATION_HELP}")
    if not isinstance(value, timedelta):
        raise TypeError(f"{value!r} is not a duration. Pass a timedelta, or text. {_DURATION_HELP}")
    if value.days < 0:
        raise ValueError(f"{value!r} is negative, and time only moves forward.")
    return value


@lru_cache(maxsize=1024)
def _parse_duration(value: str) -> timedelta:
    text = " ".join(word for word in value.lower().split() if word != "and")
    if re.match(r"- ?[\d.]", text):
        raise ValueError(f"{value!r} is negative, and time only moves forward.")
    if _CALENDAR_UNIT.search(text):
        raise ValueError(f"{value!r} counts months or years, which have no fixed length. Write days, or give a time.")
    if re.search(r"\d,\d", text):
        raise ValueError(f"{value!r} has a comma that could be read in two ways. Write '1000 hours' or '1.5 hours'.")
    if text[-1:].isdigit():
        raise ValueError(f"{value!r} has a number with no unit. {_DURATION_HELP}")
    seconds = pytimeparse2.parse(text) if _NUMBERS_WITH_UNITS.fullmatch(text) else None
    if seconds is None:
        raise ValueError(f"{value!r} is not a duration. {_DURATION_HELP}")
    return timedelta(seconds=seconds)


def later(time: datetime, duration: Duration) -> datetime:
    try:
        return time + to_duration(duration)
    except OverflowError:
        raise ValueError(f"{duration!r} after {iso(time)} is past the year 9999.") from None


def iso(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def steady_seconds() -> float:
    """For timeouts. freezegun stops `time.monotonic`, so a wait that counted on that would never end."""
    if hasattr(system_time, "clock_gettime"):
        return system_time.clock_gettime(system_time.CLOCK_MONOTONIC)
    return system_time.monotonic()


class Clock(Protocol):
    def now(self) -> datetime: ...


class SystemClock:
    """The real time."""

    def now(self) -> datetime:
        return datetime.now(UTC)


class ManualClock:
    """A time that moves only when told to, and only forward."""

    def __init__(self, time: Time) -> None:
        self._now = to_time(time)

    def now(self) -> datetime:
        return self._now

    def set(self, time: Time) -> None:
        target = to_time(time)
        if target < self._now:
            raise ValueError(f"{str(time)!r} is before {iso(self._now)}, and a clock only moves forward.")
        self._now = target

    def advance(self, duration: Duration) -> None:
        self._now = later(self._now, duration)

    def __repr__(self) -> str:
        return f"ManualClock({iso(self._now)!r})"


def wind(clock: ManualClock, time: datetime) -> None:
    """Backwards too, which only a story or a race may do."""
    clock._now = time
