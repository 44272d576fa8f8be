"""What a policy or a process manager may know and do."""

from datetime import datetime
from typing import ParamSpec, TypeVar, cast

from bounda_core._model.aggregate import Ref
from bounda_core._model.context import ContextValues, Service
from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import PROCESS_MANAGER
from bounda_core._model.messages import Command, Rejection, fresh
from bounda_core._model.projection import Query
from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.times import Duration, Time
from bounda_core._runtime.calls import Calls
from bounda_core._runtime.commands import Commands, Receipt
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.queries import run_query
from bounda_core._runtime.states import States
from bounda_core._runtime.timers import Timers
from bounda_core._stores.records import CallId

T = TypeVar("T")
P = ParamSpec("P")


class Reach:
    """The parts of an app that its user, and so a reaction, can call."""

    __slots__ = ("commands", "environment", "states", "timers")

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.states = States(environment)
        self.commands = Commands(environment, self.states)
        self.timers = Timers(environment, self.commands)


class Reaction:
    """One run of one handler on one event. A call that the handler repeats for that event changes nothing."""

    __slots__ = ("_calls", "_reach")

    def __init__(self, reach: Reach, calls: Calls) -> None:
        self._reach, self._calls = reach, calls

    def __repr__(self) -> str:
        return f"<Reaction {self.idempotency_key}>"

    @property
    def source(self) -> Ref:
        """The instance that recorded the event."""
        return self._calls.delivery.recorded.source

    @property
    def at(self) -> datetime:
        """When the event was recorded."""
        return self._calls.delivery.recorded.at

    @property
    def now(self) -> datetime:
        return self._calls.now()

    @property
    def idempotency_key(self) -> str:
        """The same whenever this handler gets this event, and for no other handler, event or process instance."""
        return self._calls.delivery.idempotency_key

    @property
    def attempt(self) -> int:
        """From 1. It counts recorded failures, so a crash or a redelivery uses none up."""
        return self._calls.delivery.attempt

    @property
    def last_attempt(self) -> bool:
        """Whether a failure that the retry rule covers would park this delivery. Never true without a rule."""
        retry = self._calls.delivery.handler.retry
        return retry is not None and self._calls.delivery.attempt >= retry.attempts

    @property
    def key(self) -> str:
        """The key of this process instance."""
        delivery = self._calls.delivery
        if delivery.key is None:
            raise DefinitionError(
                f"{delivery.handler.label} read ctx.key, but only a process manager has instances with keys. "
                "Use ctx.source.id, or ctx.idempotency_key for a service."
            )
        return delivery.key

    def __getitem__(self, service: Service[T]) -> T:
        self._calls.acted = True
        return self._reach.environment.service(service)

    def send(
        self, ref: Ref, command: Command, *, context: ContextValues | None = None, command_id: str | None = None
    ) -> Receipt:
        """As `App.send`."""
        call = self._calls.next_id("send", str(ref), type(command).__name__)
        try:
            return self._reach.commands.send(ref, command, context, command_id, self._calls.delivery, call).receipt()
        except Rejection as rejection:
            self._calls.refused(rejection, call)
            if command_id is not None:
                self._calls.refused(rejection, CallId(0, ref.key, command_id))
            raise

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
        """As `App.schedule`, but `after` counts from the event's time, so that lag never moves a deadline."""
        what = type(command).__name__ if command_id is None else f"[{command_id}]"
        call = self._calls.next_id("schedule", str(ref), what)
        return self._reach.timers.schedule(ref, command, after, at, command_id, context, self._calls.delivery, call)

    def unschedule(self, ref: Ref, command_id: str) -> None:
        """As `App.unschedule`."""
        call = self._calls.next_id("unschedule", str(ref), f"[{command_id}]")
        rejection, repeated = self._reach.timers.unschedule(ref, command_id, self._calls.delivery, call)
        if rejection is not None:
            self._calls.refused(rejection := fresh(rejection), call, command_id if repeated else None)
            raise rejection

    def state(self, ref: Ref[T]) -> T:
        """The instance's state now, which may be past the event."""
        return cast(T, self._reach.states.current(ref))

    def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """As `App.query`. A healthy projection has seen the event, and may be past it."""
        return cast(T, run_query(self._reach.environment, query, args, kwargs))

    def complete(self) -> None:
        """End this process instance for good, with the state that the handler returns."""
        handler = self._calls.delivery.handler
        if handler.kind != PROCESS_MANAGER:
            raise DefinitionError(
                f"{handler.label} called complete(), but only a process manager has an instance to end. "
                "Remove the call, or use a ProcessManager."
            )
        self._calls.completed = True
