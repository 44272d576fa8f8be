"""A running domain."""

from collections.abc import Mapping
from typing import Any, Generic, ParamSpec, Self, cast

from typing_extensions import TypeVar

from bounda_core._model.aggregate import Ref
from bounda_core._model.context import ContextValues
from bounda_core._model.domain import Domain
from bounda_core._model.errors import DefinitionError
from bounda_core._model.messages import Command, Event
from bounda_core._model.process_manager import ProcessManager
from bounda_core._model.projection import Projection, Query
from bounda_core._model.times import Duration, Time, to_duration
from bounda_core._runtime.clock import Clock, SystemClock
from bounda_core._runtime.commands import Commands, Receipt
from bounda_core._runtime.dispatcher import Dispatcher
from bounda_core._runtime.environment import Environment, Services, ServiceValues
from bounda_core._runtime.failures import HandlerFailed, describe
from bounda_core._runtime.lag import Lag, measure_lag
from bounda_core._runtime.observer import Reading
from bounda_core._runtime.rows import run_query
from bounda_core._runtime.timers import Timers
from bounda_core._runtime.worker import Worker
from bounda_core._stores.memory import MemoryStore
from bounda_core._stores.protocol import ABSENT, ScheduleReceipt, Store, Timer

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
        if store is not None and (isinstance(store, type) or not hasattr(store, "_open")):
            raise TypeError(f"store= takes MemoryStore() or SQLiteStore(path), not {store!r}.")
        if clock is not None and (isinstance(clock, type) or not hasattr(clock, "now")):
            raise TypeError(f"clock= takes SystemClock() or ManualClock(time), not {clock!r}.")
        self._environment = environment = Environment(domain._wiring, store or MemoryStore(), clock or SystemClock())
        if services:
            for service, value in services.items():
                environment.provide(service, value)
        self._commands = Commands(environment)
        self._timers = Timers(environment, self._commands)
        self._dispatcher = Dispatcher(environment, self._commands, self._timers)
        self._worker: Worker | None = None

    @property
    def clock(self) -> C:
        return cast(C, self._environment.clock)

    @property
    def services(self) -> Services:
        return Services(self._environment)

    def send(
        self, ref: Ref, command: Command, *, context: ContextValues | None = None, command_id: str | None = None
    ) -> Receipt:
        """Decide a command and store its events, or raise its rejection. Returns before anything reacts.

        A `command_id` that the instance has seen gives the first outcome again, without deciding.
        """
        return self._commands.send(ref, command, context, command_id)

    def schedule(
        self,
        ref: Ref,
        command: Command,
        *,
        after: Duration | None = None,
        at: Time | None = None,
        command_id: str | None = None,
        context: ContextValues | None = None,
    ) -> ScheduleReceipt:
        """Arm a timer that sends the command. It replaces the instance's pending timer of that id."""
        return self._timers.schedule(ref, command, after, at, command_id, context)

    def unschedule(self, ref: Ref, command_id: str) -> None:
        """Cancel a pending timer, or raise NotScheduled, AlreadyExecuted or AlreadyCancelled."""
        self._timers.unschedule(ref, command_id)

    def process_until_idle(self, max_iterations: int = MAX_ITERATIONS) -> int:
        """Run handlers and due timers until nothing moves. Gives the number of events that were pending or arose.

        Raises HandlerFailed if a handler is still failing, and NotIdle if reactions loop.
        """
        if max_iterations < 1:
            raise ValueError(f"max_iterations must be at least 1, not {max_iterations!r}.")
        count = self._dispatcher.drain(max_iterations)
        if self._dispatcher.failures.stuck:
            self._dispatcher.failures.raise_first()
        return count

    def poll(self) -> None:
        """Run one cycle, then fire the due timers. A failing handler is logged, not raised."""
        with self._dispatcher:
            self._dispatcher.poll()

    def rebuild(self, projection: Projection[Any]) -> None:
        """Empty a projection and build it again from the first event."""
        table = self._table(self._environment.wiring.projections, projection, "projections")
        storage, failures = self._environment.storage, self._dispatcher.failures
        self._reads("envelopes")
        with self._dispatcher:
            storage.reset(table)
            failures.forget(table)
            if not self._dispatcher.project([table], storage.last_position()):
                raise HandlerFailed(describe(failures.stuck[table])) from failures.stuck[table].error

    def state(self, ref: Ref[T]) -> T:
        return cast(T, self._commands.state(ref))

    def events(self, ref: Ref | None = None) -> list[Event]:
        """One instance's events, or everyone's, in the order recorded."""
        storage = self._environment.storage
        with storage.reading:
            if ref is None:
                self._reads("order")
                return [recorded.event for recorded in storage.read(0, storage.last_position())]
            self._environment.wiring.check_ref(ref)
            return [recorded.event for recorded in storage.stream(ref, 0)]

    def timers(self, ref: Ref | None = None) -> list[Timer]:
        """One instance's pending timers, or everyone's, in firing order."""
        if ref is not None:
            self._environment.wiring.check_ref(ref)
        return self._environment.storage.timers(ref)

    def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return cast(T, run_query(self._environment, query, *args, **kwargs))

    def process(self, manager: ProcessManager[T], key: str) -> T | None:
        """The state of a process instance, completed or not; None if it never started."""
        table = self._table(self._environment.wiring.process_managers, manager, "process_managers")
        if not isinstance(key, str):
            raise TypeError(f"The key of a process must be a str, not {key!r}.")
        process = self._environment.storage.row(table, key)
        return None if process is ABSENT else cast(T, process.state)

    def get_lag(self) -> Lag:
        """How far each kind of subscriber is behind, and which handlers and timers are stuck."""
        self._reads("lag")
        return measure_lag(self._environment, self._dispatcher.failures)

    def start(self, poll_interval: Duration = "100 milliseconds") -> None:
        """Poll on a background thread, unless one is running. This app's commands and timers wake it at once."""
        seconds = to_duration(poll_interval).total_seconds()
        if not seconds:
            raise ValueError(f"poll_interval must be longer than {poll_interval!r}.")
        with self._environment.storage.lock:
            if self._worker is None or not self._worker.running:
                self._worker = Worker(self._environment, self._dispatcher, seconds)

    def stop(self) -> None:
        """End the background thread, if there is one, once the handler that it is running returns."""
        if self._worker:
            self._worker.stop()

    def __repr__(self) -> str:
        return f"<App of {self._environment.wiring.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._environment.store.close()

    def _reads(self, what: Reading) -> None:
        if self._environment.observer:
            self._environment.observer.read(what)

    def _table(self, tables: Mapping[Any, str], part: object, argument: str) -> str:
        if part not in tables:
            raise DefinitionError(f"The domain {self._environment.wiring.name} does not have {part!r} in {argument}=.")
        return tables[part]
