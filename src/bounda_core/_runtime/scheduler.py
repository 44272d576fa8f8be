"""What work is ready, and in which order it is done. Stories, races, `process_until_idle` and the worker all run this.

Whoever calls a method that does work holds the lanes of its `Pace`.
"""

from collections.abc import Mapping
from datetime import datetime

from bounda_core._model.cursors import Cursor, Listeners
from bounda_core._model.handlers import PROJECTION
from bounda_core._runtime.due_timers import DueTimers
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.loops import LoopGuard
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.projector import project
from bounda_core._runtime.queues import run_queued
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.reactor import BATCH, Reactor
from bounda_core._runtime.setbacks import BLOCKING, is_queued
from bounda_core._runtime.subscribers import slowest
from bounda_core._stores.records import EventRecord, Positions, Setback

_NOBODY: Mapping[str, int] = {}


class Scheduler:
    __slots__ = ("_environment", "_reach", "_storage", "_wiring", "failures")

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._environment = environment = reach.environment
        self._storage, self._wiring = environment.storage, environment.wiring
        self.failures = FailureLog(environment)

    def drain(self, max_iterations: int) -> int:
        """Run all lanes until nothing moves. Gives the number of events that were pending or arose."""
        start = slowest(self._wiring, self._storage.progress.positions(), self._storage.events.last())
        pace = Pace(self._wiring.lanes, self._environment.clock.now(), LoopGuard(max_iterations))
        while self.sweep(pace):
            pass
        return self._storage.events.last() - start

    def sweep(self, pace: Pace) -> bool:
        """Settle, and then fire each due timer and settle again. True if others' events are left over."""
        unsettled = self._settle(pace)
        while not pace.stopping:
            freed = self._retry_blocked_queues(pace, settling=True)
            timers = DueTimers(self._reach, self.failures, pace)
            while None in pace.lanes and timers.fire_next(once=False):
                unsettled = self._settle(pace)
            # What failed gets another try if something has happened since, which may have mended the cause.
            if not (freed or timers.fired_after_failure or (timers.fired and self._blocked_queues(pace))):
                break
        if self.failures.errors:
            self.failures.prune()
        return unsettled

    def poll(self) -> None:
        """One cycle, and then the timers that are due."""
        pace = Pace(self._wiring.lanes, self._environment.clock.now())
        pace.logs = True
        self._retry_blocked_queues(pace, settling=False)
        self.cycle(pace)
        pace.now = self._environment.clock.now()
        timers = DueTimers(self._reach, self.failures, pace)
        while timers.fire_next(once=True):
            pass
        self.failures.prune()

    def _settle(self, pace: Pace) -> bool:
        """Run cycles until the events that exist now, and all that they cause, are handled.

        True if it stopped with work left, which is then that of commands from outside. Under load there always is
        some, and waiting for a quiet moment would keep the timers from firing.
        """
        events, cycles = self._storage.events, 0
        others = events.last() - pace.caused
        while True:
            pace.deepest, cycles = 0, cycles + 1
            if not self.cycle(pace) or pace.stopping:
                return False
            # Each cycle takes a chain one step further, so the chains that began before the first are this deep.
            if pace.deepest < cycles and events.last() - pace.caused > others:
                return True

    def cycle(self, pace: Pace) -> bool:
        """Give the events that exist now to every subscriber. True if another cycle may get further."""
        last, positions, has_backlog = self._storage.read(self._look)
        news, more = self.failures.news, False
        if None in pace.lanes:
            upto, finished = last, self._project(last, pace, positions, has_backlog)
        else:
            upto, finished = self._projected(last, positions, has_backlog), True
        for cursor in self._wiring.cursors.values():
            if cursor.lane in pace.lanes:
                if has_backlog:
                    more |= self._run_due(cursor, pace)
                stored = positions.get(cursor.name, _NOBODY)
                if min(stored.values(), default=upto) < upto:
                    finished &= Reactor(self._reach, self.failures, cursor, stored, pace, has_backlog).advance(upto)
        if more or self.failures.news > news or self._storage.events.last() > last:
            return True
        return not finished and self._storage.progress.positions() != positions

    def _look(self) -> tuple[int, Positions, bool]:
        storage = self._storage
        return storage.events.last(), storage.progress.positions(), not storage.backlog.is_empty()

    def _project(self, upto: int, pace: Pace, positions: Positions, has_backlog: bool) -> bool:
        tables, stored = self._wiring.tables, positions.get(PROJECTION, _NOBODY)
        return not tables or project(self._environment, self.failures, tables, stored, upto, pace, has_backlog)

    def _projected(self, last: int, positions: Positions, has_backlog: bool) -> int:
        """How far the healthy projections have got, which is as far as a reaction may go."""
        for table in self._wiring.tables:
            known = self._storage.backlog.queue(PROJECTION, table.projection) if has_backlog else ()
            if not any(setback.status in BLOCKING for setback in known):
                last = min(last, positions.get(PROJECTION, _NOBODY).get(table.projection, 0))
        return last

    def _run_due(self, cursor: Cursor, pace: Pace) -> bool:
        """At most a batch, so that a long queue which catches up does not hold up new events. True if any ran."""
        for count in range(BATCH):
            setback = None if pace.stopping else self.due(cursor, pace.now)
            if setback is None:
                return count > 0
            self.run_queued(setback, pace)
            pace.between_reactions()
        return True

    def _blocked_queues(self, pace: Pace) -> list[Setback]:
        if self._storage.backlog.is_empty():
            return []
        return self.blocked_queues([cursor for cursor in self._wiring.cursors.values() if cursor.lane in pace.lanes])

    def _retry_blocked_queues(self, pace: Pace, settling: bool) -> bool:
        """Once in a sweep rather than in each cycle, since there may be any number. True if one got through."""
        freed = False
        for setback in self._blocked_queues(pace):
            if pace.stopping or pace.rests(setback) or self._storage.backlog.get(setback.id) != setback:
                continue
            caused = pace.caused
            freed |= (done := self.run_queued(setback, pace))
            if settling and (done or pace.caused > caused):
                self._settle(pace)
        return freed

    # The units of work, which a held story also does one by one.

    def due(self, cursor: Cursor, now: datetime) -> Setback | None:
        """The delivery in this cursor's queues that is to run next, if its time has come."""
        setback = self._storage.backlog.next_due(cursor.name, cursor.subscribers)
        return setback if setback and setback.due and setback.due <= now else None

    def blocked_queues(self, cursors: list[Cursor]) -> list[Setback]:
        """The deliveries that failed, with no retry rule, while their queues caught up. Oldest first."""
        return sorted(
            setback
            for cursor in cursors
            for status in BLOCKING
            for setback in self._storage.backlog.with_status(status, cursor.name)
            if is_queued(setback) and setback.subscriber in cursor.tracked
        )

    def next_event(self, listeners: Listeners, after: int, *, history: bool) -> EventRecord | None:
        """The first event after a position that one of these handlers takes."""
        events, size = self._storage.events, 8
        last = events.last()
        while after < last:
            for record in events.between(after, min(last, after + size)):
                if listeners.get(record.name) and (history or not record.history):
                    return record
            after, size = after + size, min(BATCH, size * 2)
        return None

    def run_queued(self, setback: Setback, pace: Pace) -> bool:
        return run_queued(self._reach, self.failures, setback, pace)

    def project(self, upto: int | None, pace: Pace) -> bool:
        """Bring the projections to a position, or to the last event."""
        last, positions, has_backlog = self._storage.read(self._look)
        return self._project(last if upto is None else upto, pace, positions, has_backlog)

    def reactor(self, cursor: Cursor, pace: Pace) -> Reactor:
        _, positions, has_backlog = self._storage.read(self._look)
        return Reactor(self._reach, self.failures, cursor, positions.get(cursor.name, _NOBODY), pace, has_backlog)
