"""What differs between those who run the scheduler. It is never the order of the work."""

import sys
from collections.abc import Sequence
from datetime import datetime

from bounda_core._runtime.facts import Delivery
from bounda_core._runtime.loops import Link, LoopGuard, NotIdle
from bounda_core._stores.records import EventRecord, Overview, Setback, TimerRecord

_NOT_YET = sys.maxsize


class Pace:
    """This one is for a caller who waits for the work: nothing rests, and a loop is raised. The worker has its own.

    Without a `limit`, loops go unnoticed, which suits a caller who asks for one cycle or one delivery.
    """

    __slots__ = (
        "_guard",
        "_limit",
        "caused",
        "deepest",
        "is_worker",
        "lanes",
        "logs",
        "now",
        "outsiders",
        "seen",
        "started_at",
        "stopping",
    )
    # The store, as it was last seen.
    seen: Overview

    def __init__(self, lanes: Sequence[str | None], now: datetime, limit: int | None = None) -> None:
        self.lanes = lanes
        # What is due by this time runs. On a real clock, a timer that keeps re-arming would otherwise never let go.
        self.now = now
        self._limit = limit
        self._guard: LoopGuard | None = None
        # It `logs` a blocking failure if no caller will hear of it.
        self.is_worker = self.logs = self.stopping = False
        # How many events its reactions and timers have recorded, the longest chain that the current cycle has added
        # to, and whether others have recorded events since the settling began.
        self.caused = self.deepest = 0
        self.outsiders = False
        # The position of the slowest cursor at first.
        self.started_at = _NOT_YET

    @property
    def guard(self) -> LoopGuard | None:
        if self._guard is None and self._limit is not None:
            self._guard = LoopGuard(self._limit)
        return self._guard

    def guard_for(self, timer: TimerRecord) -> LoopGuard | None:
        """A timer that is not due by `now` cannot start a loop, so it is no reason to make a guard."""
        return self._guard if timer.at > self.now else self.guard

    def rests(self, setback: Setback) -> bool:
        """Whether to leave this blocking failure alone for now."""
        return False

    def blocked(self, setback: Setback) -> None:
        """A try has failed, and blocks."""

    def between_reactions(self) -> None:
        """A moment at which other work would do no harm."""

    def projected(self) -> None:
        """The projections have moved."""

    def refusal(self, delivery: Delivery, asked_for: bool) -> NotIdle | None:
        """Why this delivery must not run, if so. `asked_for` is true if somebody called `retry` on it."""
        return None

    def reacted(self, delivery: Delivery, link: Link, blocks: bool) -> None:
        """A reaction that caused something has ended."""
        if guard := self._guard:
            loop = guard.verdict(link) or (guard.failed_fruitfully(delivery, link) if blocks else None)
            if loop:
                raise loop

    def fired(self, timer: TimerRecord, records: Sequence[EventRecord]) -> None:
        self.caused += len(records)
        # Until a reaction has caused something, the guard knows of no chain that a timer could be part of.
        if self._guard:
            self._guard.fired(timer, records)
