"""An app on a manual clock, with the controls that a test needs.

A held story or a race does one ready unit of work at a time. The dispatcher finds, runs and commits it, as in a drain.
"""

import logging
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from attrs import evolve

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.context import ContextValues, Service
from bounda_core._model.declarations.messages import Command, Event, Rejection
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import Timer
from bounda_core._model.values.times import ManualClock, wind
from bounda_core._model.wiring.cursors import MAIN_LANE, Cursor
from bounda_core._model.wiring.domain import Domain, wiring_of
from bounda_core._model.wiring.handlers import POLICY
from bounda_core._runtime.app import MAX_ITERATIONS, App, runtime_of
from bounda_core._runtime.backlog import BLOCKING, TIMER, delivery_of, is_queued
from bounda_core._runtime.dispatch.dispatcher import Sweep
from bounda_core._runtime.dispatch.lanes import holding
from bounda_core._runtime.dispatch.reaction import Call
from bounda_core._runtime.dispatch.ready import (
    awaited_positions,
    blocked_queues,
    due_retry,
    new_events,
    next_deferred,
    next_event,
    next_retry,
    positions_of,
)
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import DueTimers, NewEvents, QueuedDelivery, Unit
from bounda_core._runtime.environment import TakeTurn, log, make_call
from bounda_core._runtime.facts import Observer
from bounda_core._runtime.forgetting.copies import Copy, find_copies
from bounda_core._runtime.forgetting.forget import Forget
from bounda_core._runtime.invocation import Delivery, Invoke
from bounda_core._runtime.operations.failures import failing, timer_of
from bounda_core._runtime.operations.lag import HandlerFailed
from bounda_core._runtime.parts import Runtime
from bounda_core._stores.postgres.store import drop
from bounda_core._stores.protocol import AFTER_EVERY_SERIAL, Store
from bounda_core._stores.records import Overview, Setback, TimerRecord
from bounda_core._stores.sqlite.store import file_of
from bounda_core._testing.event_loop import StoryEventLoop
from bounda_core._testing.interceptors import Interceptor, invoke_through, perform_through
from bounda_core._testing.queues import QueueArgument, ReadyQueue, ready_queues

__all__ = [
    "Harness",
    "QueueArgument",
    "ReadyQueue",
    "Store",
    "StoredFailure",
    "TimerRecord",
    "Waiting",
    "drop",
    "file_of",
]

_NO_LOG = logging.Logger("bounda_core")
_NO_LOG.disabled = True

# A unit that `deliver` can take. Its `position` is that of its last event.
Waiting = NewEvents | QueuedDelivery | ReadyQueue


class StoredFailure(NamedTuple):
    """If it is `queued`, its cursor has moved on, and `waiting` deliveries are behind it."""

    id: int
    by: Delivery | Timer
    # Only a blocking failure that this app has met has its exception. Any other has a stand-in.
    error: BaseException
    text: str
    status: str
    next_at: datetime | None
    queued: bool
    waiting: int


class _SweepAround(Sweep):
    """Leaves the failures with these ids alone, unless somebody has asked for their retry."""

    def __init__(self, runtime: Runtime, runner: Runner, failures: Container[int]) -> None:
        super().__init__(runtime, runner)
        self._failures = failures

    def _rests(self, setback: Setback) -> bool:
        return super()._rests(setback) or (setback.id in self._failures and setback.status == "blocking")

    def _tries(self, due: list[TimerRecord]) -> list[TimerRecord]:
        failing = self._storage.backlog.with_status("blocking", TIMER)
        resting = {setback.queue for setback in failing if self._rests(setback)}
        return super()._tries([timer for timer in due if str(timer.serial) not in resting])


class Harness:
    """No method raises a handler's failure."""

    def __init__(
        self,
        domain: Domain,
        store: Store | None,
        start: datetime,
        observers: list[Observer],
        interceptors: Sequence[Interceptor],
        take_turn: TakeTurn | None,
    ) -> None:
        self.clock = ManualClock(start)
        self.wiring = wiring_of(domain)
        self._domain = domain
        self.observers = observers
        self._interceptors = interceptors
        self._take_turn = take_turn
        self._log = log
        self.event_loop = StoryEventLoop()
        self._boot(store)

    def _boot(self, store: Store | None) -> None:
        self.app = App(self._domain, clock=self.clock, store=store)
        self._runtime = runtime_of(self.app)
        self._environment = environment = self._runtime.environment
        self._storage = environment.storage
        environment.observers = self.observers
        environment.take_turn = self._take_turn
        environment.event_loop = self.event_loop
        environment.log = self._log
        environment.may_redeliver = True
        environment.may_be_traced = False
        if self._storage.keeps_objects:
            environment.fixed_salt = "story"
        self.intercept(self._interceptors)
        # The last event when the last drain ended.
        self.drained_to = 0
        # The queues of concurrent lanes whose deliveries have begun and not ended. Between steps, those are paused.
        self._in_flight: list[ReadyQueue] = []

    def intercept(self, interceptors: Sequence[Interceptor]) -> None:
        """They take the place of any before."""
        self._interceptors = interceptors
        self._environment.invoke = invoke_through(interceptors)
        self._environment.perform = perform_through(interceptors) or make_call

    def perform(self, call: Call) -> Any:
        return self._environment.perform(call)

    def log_nothing(self) -> None:
        """For a search, which meets the same failure thousands of times."""
        self._log = self._environment.log = _NO_LOG

    def ignore_stored_times(self) -> None:
        """For a search, which takes a store that one run made late as that of a run that got there early.

        A command would otherwise get the time of its instance's last event, and its deadlines would come too late.
        """
        self._environment.may_go_back_in_time = True

    def refuse_to_dispatch(self, reason: str | None) -> None:
        """What the app's own methods raise from now on, if they would run handlers."""
        self._environment.dispatch_refused = reason

    def restart(self, *, keep_failures: bool = False) -> None:
        before = self._runtime
        self.app.stop()
        self._boot(before.environment.store)
        self._environment.services = before.environment.services
        if keep_failures:
            self._runtime.failure_log.errors = before.failure_log.errors

    def provide(self, service: Service[Any], value: object) -> None:
        self._environment.provide(service, value)

    def services(self) -> dict[Service[Any], object]:
        return self._environment.services

    def set_time(self, time: datetime) -> None:
        """Backwards too."""
        wind(self.clock, time)

    def send(self, ref: Ref, command: Command, context: ContextValues, command_id: str | None) -> Rejection | None:
        try:
            return self._runtime.commands.send(ref, command, context, command_id).rejection
        except Rejection as rejection:  # An `evolve` raised it.
            return rejection.with_traceback(None)

    def record_history(self, ref: Ref, event: Event) -> Recorded:
        return self._runtime.commands.record_history(ref, event)

    def record_stored(self, ref: Ref, name: str, text: str) -> Recorded:
        return self._runtime.commands.record_stored(ref, name, text)

    def forget(self, subject: str | Ref) -> Forget:
        job = Forget(self._runtime, subject, keeps_values=True)
        job.run()
        return job

    def copies_left_by(self, job: Forget) -> list[Copy]:
        return self._storage.read(find_copies, self._environment, job.text, job.values or ())

    # What there is.

    def is_blank(self) -> bool:
        """Nothing was ever recorded or scheduled."""
        return not (self._storage.events.last() or self._storage.timers.last_serial())

    def last_position(self) -> int:
        return self._storage.events.last()

    def has_work(self, by: datetime | None = None) -> bool:
        """False only if a drain would do nothing, now or at any time up to `by`."""
        seen = self._storage.overview()
        if seen.last != self.drained_to or seen.has_backlog:
            return True
        return seen.first_timer_at is not None and seen.first_timer_at <= (by or self.clock.now())

    def timer_after(self, time: datetime | None) -> TimerRecord | None:
        """The first pending timer, of those for a later time than this."""
        timers = self._storage.timers.following(None if time is None else (time, AFTER_EVERY_SERIAL), 1)
        return timers[0] if timers else None

    def first_timer(self) -> Timer:
        """There must be one."""
        return self._environment.codec.timer(self._storage.timers.following(None, 1)[0])

    def deadline_after(self, time: datetime) -> datetime | None:
        """When the next timer or retry is due, of those for a later time than this."""
        seen = self._storage.overview()
        if not seen.has_backlog and (seen.first_timer_at is None or seen.first_timer_at > time):
            return seen.first_timer_at
        timer = self.timer_after(time)
        retry = self._retry_after(time)
        times = [timer.at if timer else None, retry.setback.due if retry else None]
        return min(filter(None, times), default=None)

    def _retry_after(self, time: datetime | None) -> QueuedDelivery | None:
        if self._storage.backlog.is_empty():
            return None
        firsts = [next_retry(self._storage, cursor, time) for cursor in self.wiring.cursors.values()]
        return min(filter(None, firsts), key=lambda unit: (unit.setback.due, unit.setback.id), default=None)

    def deadlines(self) -> list[datetime]:
        """The times of all timers and retries."""
        return [*[timer.at for timer in self.timers()], *self.retry_times()]

    def timers(self) -> Sequence[TimerRecord]:
        return self._storage.timers.pending(None)

    def retry_times(self) -> list[datetime]:
        if self._storage.backlog.is_empty():
            return []
        return [setback.due for setback in self._storage.backlog.with_status("retrying") if setback.due]

    def timer(self, ref: Ref, command_id: str) -> TimerRecord | str | None:
        """The pending timer, or "executed" or "cancelled"."""
        self.wiring.check_ref(ref)
        return self._storage.timers.get(ref.key, command_id)

    def failures(self) -> list[StoredFailure]:
        """Those of this domain's handlers and of timers, oldest first."""
        environment = self._environment
        backlog = self._storage.backlog
        found = []
        for setback in () if backlog.is_empty() else failing(environment):
            by: Delivery | Timer | None
            if setback.cursor == TIMER:
                by = environment.codec.timer_to_show(timer_of(environment, setback))
            else:
                by = delivery_of(environment, setback)
            if by is not None and setback.status != "kept":
                error = self._runtime.failure_log.errors.get(setback.place, HandlerFailed(setback.error))
                status = "blocking" if setback.status in BLOCKING else setback.status
                queued = is_queued(setback)
                waiting = backlog.waiting_behind(setback) if queued else 0
                found.append(StoredFailure(setback.id, by, error, setback.error, status, setback.due, queued, waiting))
        return found

    def waiting(self, name: str) -> Waiting | None:
        """What `deliver` would run: a due retry, or else the next event, or else the front of a blocked queue."""
        storage = self._storage
        cursor = self.wiring.all_cursors[name]
        if any(queue.cursor.lane == cursor.lane for queue in self._in_flight):
            return next(iter(self.ready_queues(name)), None)
        seen = self._in_place(cursor)
        blocked = []
        if seen.has_backlog:
            blocked = blocked_queues(storage, [cursor])
            nudged = (unit for unit in blocked if unit.setback.status == "nudged")
            deferred = next_deferred(storage, cursor, awaited_positions(self._environment, seen))
            if retry := due_retry(storage, cursor, self.clock.now()) or deferred or next(nudged, None):
                return retry
        positions = positions_of(cursor, seen)
        if record := next_event(storage, cursor, positions, seen.last):
            return new_events(storage, cursor, positions, record.position, seen.has_backlog)
        return blocked[0] if blocked else None

    def ready_queues(self, name: str) -> list[ReadyQueue]:
        """Those from which a concurrent lane could deliver now, in any order. The one with the oldest event is first.

        It changes nothing, and leaves out the paused ones. It is empty while they fill the lane, and for a lane that
        is not concurrent.
        """
        cursor = self.wiring.all_cursors[name]
        in_flight = [queue.name for queue in self._in_flight if queue.cursor.lane == cursor.lane]
        if cursor.concurrency == 1 or len(in_flight) >= cursor.concurrency:
            return []
        found = ready_queues(self._environment, cursor, self._in_place(cursor))
        return [queue for queue in found if queue.name not in in_flight]

    def _in_place(self, cursor: Cursor) -> Overview:
        """The store, once it has this cursor's subscribers. It may come from a release that had them in other lanes."""
        seen = self._storage.overview()
        if cursor.tracked.issubset(seen.positions.get(cursor.name, ())):
            return seen
        sweep = Sweep(self._runtime, Runner(self._runtime))
        return holding(self._environment, sweep.lanes, True, sweep.mend_layout)

    def is_projected(self, position: int) -> bool:
        """Whether the healthy projections have had every event up to this one that they take."""
        cursor = self.wiring.projection_cursor
        failing = {failure.by.handler.name for failure in self.failures() if isinstance(failure.by, Delivery)}
        positions = positions_of(cursor, self._storage.overview())
        healthy = {name: at for name, at in positions.items() if name not in failing}
        return next_event(self._storage, cursor, healthy, position) is None

    def event_behind(self, delivery: Delivery) -> Recorded | None:
        """The next event after this one for the same cursor, or for the same projection."""
        name = delivery.handler.name
        cursor = self.wiring.cursor_of.get(name, self.wiring.projection_cursor)
        positions = dict.fromkeys([name] if cursor.tables else cursor.subscribers, delivery.recorded.position)
        record = next_event(self._storage, cursor, positions, self._storage.events.last())
        return record and self._environment.codec.recorded_to_show(record)

    def loaded_states(self, invoke: Invoke) -> Iterator[tuple[Ref, Any, Any]]:
        """Each instance that the app holds a state of, with its current state and the state that a replay gives."""
        states = self._runtime.states
        for loaded in list(states.cache.values()):
            yield loaded.ref, states.latest(loaded.ref).state, states.from_scratch(loaded.ref, invoke)

    # Doing work.

    def drain(self) -> None:
        sweep = Sweep(self._runtime, Runner(self._runtime, MAX_ITERATIONS))
        holding(self._environment, sweep.lanes, True, sweep.drain)
        self.drained_to = sweep.seen.last

    def drain_around(self, failures: Container[int]) -> None:
        """As `drain`, but the blocking failures with these ids are not retried."""
        sweep = _SweepAround(self._runtime, Runner(self._runtime, MAX_ITERATIONS), failures)
        holding(self._environment, sweep.lanes, True, sweep.drain)

    def do(self, unit: Unit | ReadyQueue, *, crash: bool = False) -> None:
        """With `crash`, its handlers run and nothing is committed."""
        if isinstance(unit, ReadyQueue):
            self._deliver_from(unit, crash)
            return
        lanes = [MAIN_LANE if isinstance(unit, DueTimers) else unit.cursor.lane]
        sweep = Sweep(self._runtime, Runner(self._runtime), lanes)
        holding(self._environment, lanes, True, sweep.rehearse if crash else sweep.do, unit)

    def _deliver_from(self, queue: ReadyQueue, crash: bool) -> None:
        """As the worker does: put the events up to this one in their queues, and then run the first of this queue."""
        cursor = queue.cursor
        storage = self._storage
        if storage.backlog.first(cursor.name, queue.name) is None:
            events = new_events(storage, cursor, positions_of(cursor, storage.overview()), queue.position)
            self.do(evolve(events, only_queues=True))
        first = storage.backlog.first(cursor.name, queue.name)
        if first is None:  # An event on the way has blocked the cursor.
            return
        sweep = Sweep(self._runtime, Runner(self._runtime), [cursor.lane])
        in_flight = self._in_flight
        in_flight.append(queue)
        try:
            # Without the lane's lock, which a paused delivery would keep from the lane's other queues.
            run = sweep.rehearse if crash else sweep.do
            run(QueuedDelivery(cursor, first))
        finally:
            in_flight.remove(queue)

    def retry_early(self) -> bool:
        """Run the retry that is due first, whatever the time. False if there is none."""
        unit = self._retry_after(None)
        if unit:
            self.do(unit)
        return unit is not None

    def fire(self, timer: TimerRecord) -> None:
        self.do(DueTimers([timer]))

    def project(self, upto: int | None = None) -> None:
        """Bring the projections to a position, or to the last event."""
        cursor = self.wiring.projection_cursor
        if cursor.tables:
            seen = self._storage.overview()
            unit = new_events(self._storage, cursor, positions_of(cursor, seen), upto or seen.last, seen.has_backlog)
            if unit.after < unit.upto:
                self.do(unit)

    def redeliver(self, count: int) -> None:
        """Put the policies back before the last `count` events that they handled, and bring them forward."""
        holding(self._environment, self.wiring.lanes, True, self._redeliver, count)

    def _redeliver(self, count: int) -> None:
        storage = self._storage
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
                start = position - 1
                count -= 1
            position -= 1
        sweep = Sweep(self._runtime, Runner(self._runtime))
        for cursor, end in reached.items():
            if start < end:
                before = {name: positions[cursor.name][name] for name in cursor.subscribers}
                put_back = dict.fromkeys(before, start)
                storage.write(storage.progress.advance, cursor.name, {}, put_back)
                if not sweep.do(new_events(storage, cursor, put_back, end)).blocker:
                    storage.write(storage.progress.advance, cursor.name, {}, before)
