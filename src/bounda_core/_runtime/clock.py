"""Where an app gets the time."""

from datetime import UTC, datetime
from typing import Protocol

from bounda_core._model.times import Duration, Time, iso, later, to_time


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
