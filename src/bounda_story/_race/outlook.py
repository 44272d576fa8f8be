"""The moves that the store and the paused deliveries allow."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from bounda_story._race.moves import FIRE, Move, clock

TICK = timedelta(microseconds=1)


class Outlook(NamedTuple):
    # The deliveries and resumptions, and the same as crashes.
    work: tuple[Move, ...]
    crashes: tuple[Move, ...]
    # When the first timer is due, unless the main lane is paused, and when all timers and retries are.
    timer: datetime | None
    deadlines: tuple[datetime, ...]

    def by_time(self, now: datetime, end: datetime, times: Iterable[datetime]) -> list[Move]:
        """Firing a timer, and moving the clock."""
        found = [FIRE] if self.timer and self.timer <= now else []
        if now < end:
            deadlines = [*self.deadlines, *times]
            instants = {end, *deadlines, *[time - TICK for time in deadlines if time > now]}
            found += [clock(time) for time in sorted(instants) if now < time <= end]
        return found
