"""What a policy or a process manager may know and do."""

from datetime import datetime
from typing import ParamSpec, TypeVar, cast

from bounda_core._model.aggregate import Ref
from bounda_core._model.context import ContextValues, Service
from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import PROCESS_MANAGER
from bounda_core._model.messages import Command, Rejection
from bounda_core._model.projection import Query
from bounda_core._model.times import Duration, Time
from bounda_core._runtime.commands import Commands, Receipt
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.observer import Delivery
from bounda_core._runtime.rows import run_query
from bounda_core._runtime.timers import Timers
from bounda_core._stores.protocol import Call, Decision, ScheduleReceipt

T = TypeVar("T")
P = ParamSpec("P")


class Reaction:
    """One run of one handler on one event. A call that the handler repeats for that event changes nothing."""

    __slots__ = (
        "_acted",
        "_commands",
        "_completed",
        "_delivery",
        "_environment",
        "_ordinals",
        "_positions",
        "_rejected",
        "_serials",
        "_timers",
    )

    def __init__(self, environment: Environment, commands: Commands, timers: Timers, delivery: Delivery) -> None:
        self._environment = environment
        self._commands = commands
        self._timers = timers
        self._delivery = delivery
        self._acted = self._completed = False
        self._ordinals: dict[str, int] = {}
        self._positions: list[int] = []
        self._serials: list[int] = []
        self._rejected: list[tuple[Rejection, Call]] = []

    def __repr__(self) -> str:
        return f"<Reaction {self.idempotency_key}>"

    @property
    def source(self) -> Ref:
        """The instance that recorded the event."""
        return self._delivery.recorded.source

    @property
    def at(self) -> datetime:
        """When the event was recorded."""
        return self._delivery.recorded.at

    @property
    def now(self) -> datetime:
        return self._environment.clock.now()

    @property
    def idempotency_key(self) -> str:
        """The same whenever this handler gets this event, and for no other handler or event."""
        handler, recorded = self._delivery
        name = handler.name
        if handler.kind == PROCESS_MANAGER:
            listeners = self._environment.wiring.listeners[PROCESS_MANAGER][recorded.event.__class__]
            if earlier := [other for other in listeners if other.name == name].index(handler):
                name = f"{name}#{earlier + 1}"
        return f"{name}:{recorded.source._key}@{recorded.version}"

    def __getitem__(self, service: Service[T]) -> T:
        self._acted = True
        return self._environment.service(service)

    def send(
        self, ref: Ref, command: Command, *, context: ContextValues | None = None, command_id: str | None = None
    ) -> Receipt:
        """As `App.send`."""
        call = self._call("send", ref, type(command).__name__)
        try:
            return self._commands.send(ref, command, context, command_id, self._delivery, call)
        except Rejection as rejection:
            self._rejected.append((rejection, call))
            if command_id is not None:
                self._rejected.append((rejection, Call(0, ref, command_id)))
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
        call = self._call("schedule", ref, type(command).__name__ if command_id is None else f"[{command_id}]")
        return self._timers.schedule(ref, command, after, at, command_id, context, self._delivery, call)

    def unschedule(self, ref: Ref, command_id: str) -> None:
        """As `App.unschedule`."""
        call = self._call("unschedule", ref, f"[{command_id}]")
        try:
            self._timers.unschedule(ref, command_id, self._delivery, call)
        except Rejection as rejection:
            self._rejected.append((rejection, call))
            raise

    def state(self, ref: Ref[T]) -> T:
        """The instance's state now, which may be past the event."""
        return cast(T, self._commands.state(ref))

    def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """As `App.query`. A healthy projection has seen the event, and may be past it."""
        return cast(T, run_query(self._environment, query, *args, **kwargs))

    def complete(self) -> None:
        """End this process instance for good, with the state that the handler returns."""
        handler = self._delivery.handler
        if handler.kind != PROCESS_MANAGER:
            raise DefinitionError(
                f"{handler.label} called complete(), but only a process manager has an instance to end. "
                "Remove the call, or use a ProcessManager."
            )
        self._completed = True

    def _call(self, verb: str, ref: Ref, what: str) -> Call:
        # These ids are stored: a change in their spelling would repeat calls that were made before it.
        self._acted = True
        name = f"{verb}:{ref}:{what}"
        self._ordinals[name] = ordinal = self._ordinals.get(name, 0) + 1
        return Call(self._delivery.recorded.position, ref, f"{self.idempotency_key}:{name}#{ordinal}")

    def _forget(self, escaped: Exception) -> None:
        """Forget the call whose rejection the handler did not catch, so that the retry decides again."""
        storage = self._environment.storage
        for rejection, call in self._rejected:
            if rejection is escaped and isinstance(known := storage.recall(call), Decision) and known.rejection:
                storage.forget(call)
