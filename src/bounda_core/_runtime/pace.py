"""What differs between those who run the scheduler. It is never the order of the work."""

from collections.abc import Sequence
from datetime import datetime

from bounda_core._runtime.facts import Delivery
from bounda_core._runtime.loops import Link, LoopGuard, NotIdle
from bounda_core._stores.records import EventRecord, Setback, TimerRecord


class Pace:
    """This one is for a caller who waits for the work: nothing rests, and a loop is raised. The worker has its own.

    Without a `guard`, loops go unnoticed, which suits a caller who asks for one cycle or one delivery.
    """

    # Whether to log a blocking failure, because no caller will hear of it.
    logs = False
    stopping = False
    # How many events this caller's reactions and timers have recorded, and the longest chain in the current cycle.
    caused = 0
    deepest = 0

    def __init__(self, lanes: Sequence[str | None], now: datetime, guard: LoopGuard | None = None) -> None:
        self.lanes = lanes
        # What is due by this time runs. On a real clock, a timer that keeps re-arming would otherwise never let go.
        self.now = now
        self.guard = guard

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
        if self.guard and (
            loop := self.guard.verdict(link) or (blocks and self.guard.failed_fruitfully(delivery, link))
        ):
            raise loop

    def fired(self, timer: TimerRecord, records: Sequence[EventRecord]) -> None:
        self.caused += len(records)
        if self.guard:
            self.guard.fired(timer, records)
