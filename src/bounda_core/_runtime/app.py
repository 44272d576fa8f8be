"""A running domain."""

import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, Self, cast

from typing_extensions import TypeVar

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.messages import Command, Event, fresh
from bounda_core._model.declarations.projection import Projection, Query
from bounda_core._model.declarations.reactions import ProcessManager
from bounda_core._model.errors import DefinitionError
from bounda_core._model.metadata import Metadata
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._model.values.copies import detached_record
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.times import Clock, Duration, SystemClock, Time, to_duration
from bounda_core._model.wiring.domain import Domain, wiring_of
from bounda_core._runtime.commands.deciding import Receipt
from bounda_core._runtime.dispatch.dispatcher import Sweep
from bounda_core._runtime.dispatch.lanes import holding
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.worker import Worker
from bounda_core._runtime.environment import TELEMETRY_SDK, Environment, Services, ServiceValues
from bounda_core._runtime.forgetting.forget import forget
from bounda_core._runtime.invocation import effects_allowed, on_a_worker
from bounda_core._runtime.operations import failures, retiring
from bounda_core._runtime.operations.feed import read_feed
from bounda_core._runtime.operations.lag import Lag, measure_lag, raise_if_blocked
from bounda_core._runtime.operations.opening import open_domain
from bounda_core._runtime.operations.rebuild import rebuild
from bounda_core._runtime.operations.waiting import Goal, wait_for
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.queries import run_query
from bounda_core._stores.memory.store import store_for
from bounda_core._stores.opening import only_looking
from bounda_core._stores.protocol import Store, check_timeout
from bounda_core._stores.records import ABSENT

T = TypeVar("T")
P = ParamSpec("P")
# An app's clock keeps its own type for the type checker, so that `app.clock.advance(...)` needs no cast.
C = TypeVar("C", bound=Clock, default=Any, covariant=True)

MAX_ITERATIONS = 100


class App(Generic[C]):
    """Runs a domain on a store, under a clock. All that must last is in the store."""

    def __init__(
        self,
        domain: Domain,
        *,
        clock: C | None = None,
        store: Store | None = None,
        services: ServiceValues | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"Expected a Domain, not {domain!r}.")
        if clock is not None and (isinstance(clock, type) or not hasattr(clock, "now")):
            raise TypeError(f"clock= takes SystemClock() or ManualClock(time), not {clock!r}.")
        wiring = wiring_of(domain)
        self._environment = environment = Environment(
            wiring, store_for(wiring.first_positions) if store is None else store, clock or SystemClock()
        )
        if services:
            for service, value in services.items():
                environment.provide(service, value)
        self._runtime = Runtime(environment)
        self._worker: Worker | None = None
        self._starting = threading.RLock()
        # An operator's command that imports the user's module must not run the dispatcher that the module starts.
        self._dispatches = not only_looking.get()
        if store is not None:
            open_domain(environment)

    @property
    def clock(self) -> C:
        return cast(C, self._environment.clock)

    @property
    def services(self) -> Services:
        return Services(self._environment)

    def send(
        self,
        ref: Ref,
        command: Command,
        *,
        context: ContextValues | None = None,
        command_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> Receipt:
        """Decide a command and store its events, or raise its rejection. Returns before anything reacts.

        A `command_id` that the instance has seen gives the first outcome again, without deciding. `metadata` is stored
        with the events, and with all that they cause.
        """
        if self._environment.withholds("send"):
            return Receipt([], 0)
        if TELEMETRY_SDK in sys.modules:
            self._environment.look_for_telemetry()
        return self._runtime.commands.send(ref, command, context, command_id, None, None, metadata).receipt()

    def schedule(
        self,
        ref: Ref,
        command: Command,
        *,
        after: Duration | None = None,
        at: Time | None = None,
        command_id: str | None = None,
        context: ContextValues | None = None,
        metadata: Metadata | None = None,
    ) -> ScheduleReceipt:
        """Arm a timer that sends the command. It replaces the instance's pending timer of that id."""
        if self._environment.withholds("schedule"):
            return ScheduleReceipt(command_id or "", self.clock.now())
        if TELEMETRY_SDK in sys.modules:
            self._environment.look_for_telemetry()
        return self._runtime.timers.schedule(ref, command, after, at, command_id, context, metadata=metadata)

    def unschedule(self, ref: Ref, command_id: str) -> None:
        """Cancel a pending timer, or raise NotScheduled, AlreadyExecuted or AlreadyCancelled."""
        if self._environment.withholds("unschedule"):
            return
        if (rejection := self._runtime.timers.unschedule(ref, command_id).rejection) is not None:
            raise fresh(rejection)

    def wait_for(
        self, receipt: Receipt | int, /, *projections: Projection[Any], timeout: Duration | float = "5 seconds"
    ) -> None:
        """Return once these projections, or all, have reached a receipt's position, in whichever process they run.

        Raises TimeoutError, or at once HandlerFailed if one of them is failing short of it.
        A timeout of zero only looks.
        """
        environment = self._environment
        if isinstance(receipt, Receipt):
            position = receipt.position
        elif isinstance(receipt, int):
            position = _whole_number("A position", receipt, 0)
        else:
            raise TypeError(f"wait_for takes the receipt of a send, or a position, not {brief(receipt)}.")
        tables = [self._table(environment.wiring.projections, each, "projections") for each in projections]
        goal = Goal([table.projection for table in tables or environment.wiring.tables], position)
        environment.reads("lag")
        wait_for(environment, self._runtime.failure_log, goal, _seconds(timeout))

    def process_until_idle(self, max_iterations: int = MAX_ITERATIONS) -> int:
        """Run handlers, due retries and due timers until nothing moves.

        Gives the number of events that were pending or arose. Raises HandlerFailed if a failure still blocks, and
        NotIdle if reactions loop.
        """
        limit = _limit(max_iterations)
        if not self._may_dispatch():
            return 0
        runtime = self._runtime
        environment = self._environment
        sweep = Sweep(runtime, Runner(runtime, limit))
        holding(environment, sweep.lanes, True, sweep.watched, sweep.drain)
        if sweep.seen.has_backlog:
            environment.storage.read(raise_if_blocked, environment, runtime.failure_log)
        return max(0, sweep.seen.last - sweep.started_at)

    def poll(self) -> None:
        """Run one cycle, then fire the due timers. A failing handler is logged, not raised."""
        if self._may_dispatch():
            sweep = Sweep(self._runtime, Runner(self._runtime))
            holding(self._environment, sweep.lanes, True, sweep.watched, sweep.poll)

    def _may_dispatch(self) -> bool:
        if self._environment.dispatch_refused:
            raise DefinitionError(self._environment.dispatch_refused)
        return self._dispatches

    def rebuild(self, projection: Projection[Any]) -> None:
        """Build a projection again from the first event. The old rows stay until that is done, and if it fails."""
        table = self._table(self._environment.wiring.projections, projection, "projections")
        self._environment.reads("envelopes")
        if self._may_dispatch():
            rebuild(self._runtime, table)

    def state(self, ref: Ref[T]) -> T:
        return cast(T, self._runtime.states.current(ref))

    def events(self, ref: Ref | None = None) -> list[Event]:
        """One instance's events, or everyone's, in the order recorded."""
        if ref is None:
            self._environment.reads("order")
        else:
            self._environment.wiring.check_ref(ref)
        return self._environment.storage.read(self._events, ref)

    def _events(self, ref: Ref | None) -> list[Event]:
        events = self._environment.storage.events
        read = self._environment.codec.read_message
        records = events.between(0, events.last()) if ref is None else events.of(ref.key, 0)
        return [read(record.ref, record.name, record.data) for record in records]

    def history(self, ref: Ref) -> list[Recorded[Event]]:
        """One instance's events in their envelopes, each with what caused it."""
        environment = self._environment
        environment.wiring.check_ref(ref)
        environment.reads("envelopes")
        records = environment.storage.read(lambda: [*environment.storage.events.of(ref.key, 0)])
        return [detached_record(environment.codec.recorded(record)) for record in records]

    def read(self, after: int = 0, limit: int = 100) -> list[Recorded[Event]]:
        """Everyone's events after a position, in their envelopes and in order. None can turn up before these later."""
        self._environment.reads("envelopes")
        return read_feed(self._environment, _whole_number("after=", after, 0), _whole_number("limit=", limit, 1))

    def timers(self, ref: Ref | None = None) -> list[Timer]:
        """One instance's pending timers, or everyone's, in firing order."""
        environment = self._environment
        if ref is not None:
            environment.wiring.check_ref(ref)
        records = environment.storage.read(environment.storage.timers.pending, ref and ref.key)
        return [*map(environment.codec.timer, records)]

    def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return cast(T, run_query(self._environment, query, args, kwargs))

    def process(self, manager: ProcessManager[T], key: str) -> T | None:
        """The state of a process instance, completed or not; None if it never started."""
        environment = self._environment
        table = self._table(environment.wiring.process_managers, manager, "process_managers")
        if not isinstance(key, str):
            raise TypeError(f"The key of a process must be a str, not {brief(key)}.")
        data = environment.storage.read(environment.storage.rows.get, table, key)
        return None if data is ABSENT else cast(T, environment.codec.read_process(table, data).state)

    def get_lag(self) -> Lag:
        """How far each cursor is behind, and which failures block one, a queue or a timer."""
        self._environment.reads("lag")
        return self._environment.storage.read(measure_lag, self._environment, self._runtime.failure_log)

    def failures(self) -> list[failures.Failure]:
        """Every delivery and timer in the store that is blocking, retrying, parked or waiting, oldest first."""
        return self._environment.storage.read(failures.list_failures, self._environment)

    def retry(self, id: int, *, keep_first: bool = False) -> None:
        """Make a failure due now, with a fresh count of attempts. The dispatcher runs it.

        With `keep_first`, the calls of its earlier runs stand, and a repeat that differs from one is dropped.
        """
        self._operate("retry", failures.retry, self._environment, id, keep_first)

    def skip(self, id: int) -> None:
        """Give up that one delivery, or cancel that timer. The event stays, and other handlers still get it."""
        self._operate("skip", failures.skip, self._environment, id)

    def retire(self, name: str, *, force: bool = False) -> None:
        """Forget the progress of a handler that the domain no longer has, and all that is set aside for it.

        StoreError while events wait for it, unless `force` gives those up.
        """
        self._operate("retire", retiring.retire, self._environment, name, force)

    def forget(self, subject: str | Ref) -> int:
        """Erase the subject's `Personal` fields, wherever the store has them. Gives the number of records changed.

        A Ref spares other aggregates' instances of that id. It is safe to repeat, and beside a worker.
        """
        return 0 if self._environment.withholds("forget") else forget(self._runtime, subject)

    def _operate(self, verb: str, work: Callable[..., object], *arguments: Any) -> None:
        environment = self._environment
        if environment.withholds(verb):
            return
        effects_allowed(verb, environment.store)
        environment.storage.write(work, *arguments)
        if environment.wake:
            environment.wake()

    def start(self, poll_interval: Duration = "100 milliseconds", *, max_iterations: int = MAX_ITERATIONS) -> None:
        """Run each lane on a background thread, unless they are running. This app's commands wake them at once."""
        seconds = to_duration(poll_interval).total_seconds()
        limit = _limit(max_iterations)
        if not seconds:
            raise ValueError(f"poll_interval must be longer than {poll_interval!r}.")
        with self._starting:
            if self._dispatches and (self._worker is None or not self._worker.running):
                self._worker = Worker(self._runtime, seconds, limit)
                self._worker.start()

    def stop(self, timeout: Duration | float | None = None) -> list[str]:
        """End the background threads, if there are any, once the handlers that they are running return.

        `timeout`, a duration or seconds, bounds the wait. What still runs then is logged, and named in the result.
        """
        seconds = None if timeout is None else _seconds(timeout)
        if self._worker and self._worker.has_threads and seconds != 0 and not on_a_worker():
            self._environment.event_loop.check_may_wait("The app was stopped")
        return self._worker.stop(seconds) if self._worker else []

    def __repr__(self) -> str:
        return f"<App of {self._environment.wiring.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # A wait that the caller has already given up is not begun again.
        self.stop(0 if self._worker and self._worker.is_abandoned else None)
        self._environment.event_loop.close()
        if self._environment.telemetry:
            self._environment.telemetry.close()
        self._environment.store.close()

    def _table(self, tables: Mapping[Any, T], part: object, argument: str) -> T:
        if part not in tables:
            raise DefinitionError(f"The domain {self._environment.wiring.name} does not have {part!r} in {argument}=.")
        return tables[part]


def runtime_of(app: App) -> Runtime:
    return app._runtime


def _seconds(timeout: Duration | float) -> float:
    return check_timeout(timeout) if isinstance(timeout, int | float) else to_duration(timeout).total_seconds()


def _whole_number(what: str, number: int, least: int) -> int:
    if isinstance(number, bool) or not isinstance(number, int):
        raise TypeError(f"{what} must be a whole number, not {brief(number)}.")
    if number < least:
        raise ValueError(f"{what} must be at least {least}, not {number}.")
    return number


def _limit(max_iterations: int) -> int:
    if max_iterations < 1:
        raise ValueError(f"max_iterations must be at least 1, not {max_iterations!r}.")
    return max_iterations
