"""An app on a manual clock, with the controls that a test needs. All work goes through the app's own scheduler."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from bounda_core._model.aggregate import Ref
from bounda_core._model.context import ContextValues, Service
from bounda_core._model.cursors import Cursor
from bounda_core._model.domain import Domain, wiring_of
from bounda_core._model.handlers import POLICY, PROJECTION
from bounda_core._model.messages import Command, Event, Rejection
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import Timer
from bounda_core._runtime.app import MAX_ITERATIONS, App, parts_of
from bounda_core._runtime.clock import ManualClock, wind
from bounda_core._runtime.due_timers import DueTimers
from bounda_core._runtime.facts import Delivery, Instruments
from bounda_core._runtime.failures import failing, timer_of
from bounda_core._runtime.invocation import Invoke
from bounda_core._runtime.lag import HandlerFailed
from bounda_core._runtime.lanes import holding
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.projector import Projecting
from bounda_core._runtime.queues import delivery_of, try_queued
from bounda_core._runtime.setbacks import BLOCKING, TIMER, is_queued, place_of
from bounda_core._runtime.subscribers import position_of
from bounda_core._stores.postgres.store import drop
from bounda_core._stores.protocol import AFTER_EVERY_SERIAL, Store
from bounda_core._stores.records import EventRecord, Setback, TimerRecord
from bounda_core._stores.sqlite.store import file_of
from bounda_core._testing.unread import next_for_projections, next_for_reactions, projections_have

__all__ = ["Harness", "Store", "Trouble", "drop", "file_of"]


class Trouble(NamedTuple):
    """A failure in the store. If it is `queued`, its cursor has moved on, and `waiting` deliveries are behind it."""

    id: int
    by: Delivery | Timer
    # Only a blocking failure that this app has met has its exception. Any other has a stand-in.
    error: BaseException
    text: str
    status: str
    next_at: datetime | None
    queued: bool
    waiting: int


class Harness:
    """No method raises a handler's failure."""

    def __init__(self, domain: Domain, store: Store | None, start: datetime, instruments: Instruments) -> None:
        self.clock = ManualClock(start)
        self.wiring = wiring_of(domain)
        self._domain, self._instruments = domain, instruments
        self._boot(store)

    def _boot(self, store: Store | None) -> None:
        self.app = App(self._domain, clock=self.clock, store=store)
        self._reach, self._scheduler = parts_of(self.app)
        self._environment = self._reach.environment
        self._storage = self._environment.storage
        self._environment.attach(self._instruments)
        # The last event when the last drain ended.
        self.drained_to = 0

    def attach(self, instruments: Instruments) -> None:
        self._instruments = instruments
        self._environment.attach(instruments)

    def restart(self, *, keep_failures: bool = False) -> None:
        environment, errors = self._environment, self._scheduler.failures.errors
        self.app.stop()
        self._boot(environment.store)
        self._environment.services = environment.services
        if keep_failures:
            self._scheduler.failures.errors = errors

    def provide(self, service: Service[Any], value: object) -> None:
        self._environment.provide(service, value)

    def services(self) -> dict[Service[Any], object]:
        return self._environment.services

    def set_time(self, time: datetime) -> None:
        """Backwards too."""
        wind(self.clock, time)

    def send(self, ref: Ref, command: Command, context: ContextValues, command_id: str | None) -> Rejection | None:
        try:
            return self._reach.commands.send(ref, command, context, command_id).rejection
        except Rejection as rejection:  # An `evolve` raised it.
            return rejection.with_traceback(None)

    def record_history(self, ref: Ref, event: Event) -> Recorded:
        return self._reach.commands.record_history(ref, event)

    def record_stored(self, ref: Ref, name: str, text: str) -> Recorded:
        return self._reach.commands.record_stored(ref, name, text)

    # What there is.

    def is_blank(self) -> bool:
        """Nothing was ever recorded or scheduled."""
        return not (self._storage.events.last() or self._storage.timers.last_serial())

    def last_position(self) -> int:
        return self._storage.events.last()

    def has_work(self, by: datetime | None = None) -> bool:
        """False only if a drain would do nothing, now or at any time up to `by`."""
        last, has_backlog, timer = self._storage.overview()
        return last != self.drained_to or has_backlog or (timer is not None and timer <= (by or self.clock.now()))

    def timer_after(self, time: datetime | None) -> TimerRecord | None:
        """The first pending timer, of those for a later time than this."""
        timers = self._storage.timers.following(None if time is None else (time, AFTER_EVERY_SERIAL), 1)
        return timers[0] if timers else None

    def first_timer(self) -> Timer:
        """There must be one."""
        return self._environment.codec.timer(self._storage.timers.following(None, 1)[0])

    def deadline_after(self, time: datetime) -> datetime | None:
        """When the next timer or retry is due, of those for a later time than this."""
        _, has_backlog, first = self._storage.overview()
        if not has_backlog and (first is None or first > time):
            return first
        timer, retry = self.timer_after(time), self._retry_after(time)
        if retry is None or retry.due is None:
            return timer and timer.at
        return retry.due if timer is None else min(retry.due, timer.at)

    def _retry_after(self, time: datetime | None) -> Setback | None:
        backlog = self._storage.backlog
        if backlog.is_empty():
            return None
        firsts = [backlog.next_due(name, cursor.subscribers, time) for name, cursor in self.wiring.cursors.items()]
        return min(filter(None, firsts), key=lambda setback: (setback.due, setback.id), default=None)

    def deadlines(self) -> list[datetime]:
        """The times of all timers and retries."""
        times = [timer.at for timer in self._storage.timers.pending(None)]
        if not self._storage.backlog.is_empty():
            times += [setback.due for setback in self._storage.backlog.with_status("retrying") if setback.due]
        return times

    def timer(self, ref: Ref, command_id: str) -> TimerRecord | str | None:
        """The pending timer, or "executed" or "cancelled"."""
        self.wiring.check_ref(ref)
        return self._storage.timers.get(ref.key, command_id)

    def troubles(self) -> list[Trouble]:
        """Those of this domain's handlers and of timers, oldest first."""
        environment, backlog, found = self._environment, self._storage.backlog, []
        for setback in () if backlog.is_empty() else failing(environment):
            by: Delivery | Timer | None
            if setback.cursor == TIMER:
                by = environment.codec.timer_to_show(timer_of(environment, setback))
            elif (by := delivery_of(environment, setback)) is None:
                continue
            error = self._scheduler.failures.errors.get(place_of(setback), HandlerFailed(setback.error))
            status, queued = "blocking" if setback.status in BLOCKING else setback.status, is_queued(setback)
            waiting = backlog.waiting_behind(setback) if queued else 0
            found.append(Trouble(setback.id, by, error, setback.error, status, setback.due, queued, waiting))
        return found

    def waiting(self, cursor: str) -> Setback | EventRecord | None:
        """What `deliver` would run: a due retry, or else the next event, or else the front of a blocked queue."""
        scheduler, storage = self._scheduler, self._storage
        if cursor == PROJECTION:
            return next_for_projections(scheduler, storage, self.wiring)
        reactions = self.wiring.cursors[cursor]
        if storage.backlog.is_empty():
            return next_for_reactions(scheduler, storage, reactions)
        blocked = scheduler.blocked_queues([reactions])
        nudged = next((setback for setback in blocked if setback.status == "nudged"), None)
        due = scheduler.due(reactions, self.clock.now())
        return due or nudged or next_for_reactions(scheduler, storage, reactions) or next(iter(blocked), None)

    def is_projected(self, position: int) -> bool:
        """Whether the healthy projections have had every event up to this one that they take."""
        positions = self._storage.progress.positions()
        failing = {t.by.handler.name for t in self.troubles() if isinstance(t.by, Delivery)}
        for table in self.wiring.tables:
            after = position_of(table.projection, PROJECTION, positions)
            found = self._scheduler.next_event(table.listeners, after, history=True)
            if found and found.position <= position and table.projection not in failing:
                return False
        return True

    def event_behind(self, delivery: Delivery) -> Recorded | None:
        """The next event after this one for the same cursor."""
        handler = delivery.handler
        if handler.kind == PROJECTION:
            listeners = next(table.listeners for table in self.wiring.tables if table.projection == handler.name)
        else:
            listeners = self.wiring.cursor_of[handler.name].listeners
        record = self._scheduler.next_event(listeners, delivery.recorded.position, history=handler.kind == PROJECTION)
        return record and self._environment.codec.recorded_to_show(record)

    def loaded_states(self, invoke: Invoke) -> Iterator[tuple[Ref, Any, Any]]:
        """Each instance that the app holds a state of, with its current state and the state that a replay gives."""
        states = self._reach.states
        for ref, _, _ in list(states.cache.values()):
            yield ref, self._storage.read(states.load, ref)[2], states.replay(ref, invoke)

    # Doing work.

    def drain(self) -> None:
        lanes, drain = self.wiring.lanes, self._scheduler.drain
        self.drained_to = holding(self._environment, lanes, True, drain, MAX_ITERATIONS, self.drained_to).seen[0]

    def _dispatch(self, lane: str | None, work: Callable[..., object], *arguments: Any) -> None:
        holding(self._environment, [lane], True, work, *arguments, Pace([lane], self.clock.now()))

    def retry_early(self) -> bool:
        """Run the retry that is due first, whatever the time. False if there is none."""
        if setback := self._retry_after(None):
            self._dispatch(self.wiring.cursors[setback.cursor].lane, self._scheduler.run_queued, setback)
        return setback is not None

    def fire(self, timer: TimerRecord) -> None:
        def fire(pace: Pace) -> None:
            timers = DueTimers(self._reach, self._scheduler.failures, pace)
            timers.fire(timer)
            timers.save()

        self._dispatch(None, fire)

    def project(self, upto: int | None = None) -> None:
        """Bring the projections to a position, or to the last event."""
        if self.wiring.tables and not projections_have(self._storage, self.wiring, upto or self._storage.events.last()):
            self._dispatch(None, self._scheduler.project, upto)

    def deliver(self, cursor: str, unit: Setback | EventRecord, *, crash: bool = False) -> None:
        """Run what `waiting` gave. With `crash`, its handlers run and no progress is kept."""
        if cursor == PROJECTION and crash and isinstance(unit, EventRecord):
            self._dispatch(None, self._crash_projections, unit)
            return
        self.project(unit.position)
        if cursor != PROJECTION:
            self.react(cursor, unit, crash)

    def react(self, cursor: str, unit: Setback | EventRecord, crash: bool = False) -> None:
        """As `deliver`, once the projections have had the event."""
        reactions = self.wiring.cursors[cursor]
        self._dispatch(reactions.lane, self._react, reactions, unit, crash)

    def _crash_projections(self, record: EventRecord, pace: Pace) -> None:
        positions = self._storage.progress.positions()
        for table in self.wiring.tables:
            projecting = Projecting(self._environment, table, positions[PROJECTION][table.projection])
            projecting.known = self._storage.backlog.queue(PROJECTION, table.projection)
            projecting.take(record)

    def _react(self, cursor: Cursor, unit: Setback | EventRecord, crash: bool, pace: Pace) -> None:
        if isinstance(unit, EventRecord) and crash:
            self._scheduler.try_turn(cursor, unit, pace)
        elif isinstance(unit, EventRecord):
            self._scheduler.react(cursor, unit.position, pace)
        elif not crash:
            self._scheduler.run_queued(unit, pace)
        elif delivery := delivery_of(self._environment, unit):
            try_queued(self._reach, delivery, unit, pace)

    def redeliver(self, count: int) -> None:
        """Put the policies back before the last `count` events that they handled, and bring them forward."""
        holding(self._environment, self.wiring.lanes, True, self._redeliver, count)

    def _redeliver(self, count: int) -> None:
        storage, pace = self._storage, Pace(self.wiring.lanes, self.clock.now())
        positions = storage.progress.positions()
        reached = {
            cursor: min(positions[cursor.name][name] for name in cursor.subscribers)
            for cursor in self.wiring.cursors.values()
            if cursor.kind == POLICY and cursor.subscribers
        }
        start = position = max(reached.values(), default=0)
        while count and position:
            [record] = storage.events.between(position - 1, position)
            if not record.history and any(c.listeners.get(record.name) and position <= reached[c] for c in reached):
                start, count = position - 1, count - 1
            position -= 1
        for cursor, end in reached.items():
            if start < end:
                before = {name: positions[cursor.name][name] for name in cursor.subscribers}
                storage.write(storage.progress.advance, cursor.name, {}, dict.fromkeys(before, start))
                if self._scheduler.react(cursor, end, pace):
                    storage.write(storage.progress.advance, cursor.name, {}, before)
