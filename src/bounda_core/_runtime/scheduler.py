"""What work is ready, and in which order it is done. Stories, races, `process_until_idle` and the worker all run this.

Whoever calls a method that does work holds the lanes of its `Pace`.
"""

from datetime import datetime

from bounda_core._model.cursors import Cursor, Listeners
from bounda_core._model.handlers import PROJECTION
from bounda_core._runtime.due_timers import DueTimers
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.lanes import LaneIsTaken, move_strays
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.projector import Projector
from bounda_core._runtime.queues import run_queued
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.reactor import BATCH, Reactor
from bounda_core._runtime.setbacks import BLOCKING, is_queued
from bounda_core._runtime.subscribers import strays
from bounda_core._runtime.turn import Turns
from bounda_core._stores.records import EventRecord, Setback
from bounda_core._stores.standing import Standing


class Scheduler:
    __slots__ = ("_environment", "_projector", "_reach", "_reactors", "_storage", "_wiring", "failures")

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._environment = environment = reach.environment
        self._storage, self._wiring = environment.storage, environment.wiring
        self.failures = FailureLog(environment)
        self._projector = Projector(environment, self.failures)
        self._reactors = {name: Reactor(reach, self.failures, cursor) for name, cursor in self._wiring.cursors.items()}

    def drain(self, max_iterations: int, drained_to: int | None = None) -> Pace:
        """Run all lanes until nothing moves. A caller who alone dispatches may say where its last drain ended."""
        pace = Pace(self._wiring.lanes, self._environment.clock.now(), max_iterations)
        while self.sweep(pace, drained_to):
            pass
        return pace

    def sweep(self, pace: Pace, drained_to: int | None = None) -> bool:
        """Settle, and then fire each due timer and settle again. True if others' events are left over."""
        if drained_to is not None and (seen := self._storage.overview())[:2] == (drained_to, False):
            pace.seen, unsettled = seen, False
        else:
            unsettled = self._settle(pace)
        _, has_backlog, timer = pace.seen
        again = has_backlog or (timer is not None and timer <= pace.now)
        while again and not pace.stopping:
            freed = pace.seen[1] and self._retry_blocked_queues(pace, settling=True)
            timers = DueTimers(self._reach, self.failures, pace)
            while None in pace.lanes and timers.fire_next(once=False):
                unsettled = self._settle(pace)
            # What failed gets another try if something has happened since, which may have mended the cause.
            pace.seen = self._storage.overview()
            again = freed or timers.fired_after_failure or (timers.fired and bool(self._blocked_queues(pace)))
        if self.failures.errors:
            self.failures.prune()
        return unsettled

    def poll(self) -> None:
        """One cycle, and then the retries and the timers that are due."""
        pace = Pace(self._wiring.lanes, self._environment.clock.now())
        pace.logs = True
        self.mend_layout(pace)
        self._retry_blocked_queues(pace, settling=False)
        pace.seen = self._storage.overview()
        self.cycle(pace)
        pace.now = self._environment.clock.now()
        # A cycle runs only a batch of each cursor's retries, and no timer may overtake the rest.
        last, has_backlog, _ = pace.seen
        for reactor in self._reactors.values() if has_backlog else ():
            while self._run_due(reactor, last, pace):
                pass
        timers = DueTimers(self._reach, self.failures, pace)
        while timers.fire_next(once=True):
            pass
        self.failures.prune()

    def _settle(self, pace: Pace) -> bool:
        """Run cycles until the events that exist now, and all that they cause, are handled.

        True if it stopped with work left, which is then that of commands from outside. Under load there always is
        some, and waiting for a quiet moment would keep the timers from firing.
        """
        pace.seen = self._storage.overview()
        cycles, pace.deepest, pace.outsiders = 1, 0, False
        while self.cycle(pace) and not pace.stopping:
            # Each cycle takes a chain one step further, so the chains that began before the first are this deep.
            if pace.outsiders and pace.deepest < cycles:
                return True
            cycles, pace.deepest = cycles + 1, 0
        return False

    def cycle(self, pace: Pace) -> bool:
        """Give the events that `pace` has just seen to every subscriber. True if another cycle may get further."""
        storage = self._storage
        last, has_backlog, _ = pace.seen
        # A blocked cursor gets another cycle only if something moved in this one, which may have mended the cause.
        before = storage.progress.positions() if has_backlog else None
        news, caused, upto, finished, more = self.failures.news, pace.caused, last, True, False
        if None not in pace.lanes:
            upto = self._projected(last, has_backlog)
        elif self._wiring.tables:
            if not (standing := self._projector.standing).read():
                self._regroup(standing, pace)
            if (start := standing.slowest) < last:
                finished = self._projector.advance(last, pace, has_backlog)
                if start < pace.started_at:
                    pace.started_at = start
        for reactor in self._reactors.values():
            cursor, standing = reactor.cursor, reactor.standing
            if cursor.lane not in pace.lanes:
                continue
            # A cursor with no subscribers runs nothing, so it need not read its position before it tries to move.
            if cursor.subscribers or (start := standing.slowest) >= upto or not standing.pass_over(upto):
                if not standing.read():
                    self._regroup(standing, pace)
                start = standing.slowest
                # Another lane may have set something aside meanwhile, and handed over its subscriber with that.
                if has_backlog := has_backlog or not storage.backlog.is_empty():
                    more |= self._run_due(reactor, upto, pace)
                if start < upto and not reactor.advance(upto, pace, has_backlog):
                    finished = False
            if start < pace.started_at:
                pace.started_at = start
        pace.seen = seen = storage.overview()
        if seen[0] > last:
            pace.outsiders |= seen[0] - last > pace.caused - caused
            return True
        return more or self.failures.news > news or (not finished and storage.progress.positions() != before)

    def _regroup(self, standing: Standing, pace: Pace) -> None:
        """Its subscribers do not stand together, so a deploy may have changed who belongs where."""
        if self.mend_layout(pace):
            standing.read()

    def mend_layout(self, pace: Pace) -> bool:
        """Put each subscriber under the cursor that this domain has it in. False if they all were."""
        if next(strays(self._wiring, self._storage.progress.positions()), None) is None:
            return False
        if not move_strays(self._environment, pace.lanes) and not pace.is_worker:
            raise LaneIsTaken
        return True

    def _projected(self, last: int, has_backlog: bool) -> int:
        """How far the healthy projections have got, which is as far as a reaction may go."""
        positions = self._storage.progress.positions().get(PROJECTION, {})
        for table in self._wiring.tables:
            known = self._storage.backlog.queue(PROJECTION, table.projection) if has_backlog else ()
            if not any(setback.status in BLOCKING for setback in known):
                last = min(last, positions.get(table.projection, 0))
        return last

    def _run_due(self, reactor: Reactor, upto: int, pace: Pace) -> bool:
        """At most a batch, so that a long queue which catches up does not hold up new events. True if any ran."""
        for count in range(BATCH):
            setback = None if pace.stopping else self.due(reactor.cursor, pace.now)
            # A projection that a deploy has added may not have reached an event that was set aside long ago.
            if setback is None or setback.position > upto:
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
            if self._projected(setback.position, True) < setback.position:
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
        """Bring the projections to a position or to the last event."""
        last, has_backlog, _ = self._storage.overview()
        self._projector.standing.read()
        return self._projector.advance(last if upto is None else upto, pace, has_backlog)

    def react(self, cursor: Cursor, upto: int, pace: Pace) -> bool:
        """Bring one cursor to a position."""
        reactor = self._reactors[cursor.name]
        if not reactor.standing.read():
            self._regroup(reactor.standing, pace)
        return reactor.standing.slowest >= upto or reactor.advance(upto, pace, not self._storage.backlog.is_empty())

    def try_turn(self, cursor: Cursor, record: EventRecord, pace: Pace) -> None:
        """Give one event to a cursor's handlers, and keep no progress."""
        standing = self._reactors[cursor.name].standing
        if not standing.read():
            self._regroup(standing, pace)
        Turns(self._reach, cursor, standing, not self._storage.backlog.is_empty()).take(record, pace)
