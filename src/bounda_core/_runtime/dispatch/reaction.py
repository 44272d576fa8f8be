"""What a policy or a process manager may know and do.

Each use of `ctx` that reaches outside the delivery becomes a `Call`, and goes through the environment's `perform`. In
production that just makes the call. A test puts interceptors there.
"""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from attrs import define

from bounda_core._codec.stored import Decision
from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.context import ContextValues, Service
from bounda_core._model.declarations.messages import AlreadyCancelled, Command, Rejection, fresh
from bounda_core._model.declarations.projection import Query
from bounda_core._model.errors import DefinitionError
from bounda_core._model.metadata import Metadata
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.values.copies import detached_record
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.times import Duration, Time
from bounda_core._model.wiring.handlers import PROCESS_MANAGER
from bounda_core._runtime.commands.deciding import Receipt
from bounda_core._runtime.commands.repeats import Series
from bounda_core._runtime.dispatch.loops import Chain, LoopGuard
from bounda_core._runtime.invocation import ActiveReaction, Delivery, Halt, call_id, unwrap
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.queries import run_query
from bounda_core._stores.postgres.clock import ServerClock
from bounda_core._stores.records import FROM_A_CALLER, CallId, EventRecord, TimerRecord

T = TypeVar("T")
P = ParamSpec("P")


class _Refused(NamedTuple):
    rejection: Rejection
    call: CallId
    # The id of the timer, if this was an `unschedule` whose outcome came from an earlier run.
    recalled_timer: str | None


class HandlerRun:
    """One run of one reaction on one event: the ids of its calls, and what they caused."""

    # Whether it wrote to the store or asked for a service, so that running it again after a crash would be a repeat.
    acted = False
    completed = False
    has_ended = False
    # How many events it recorded, and the chain of reactions that it added to.
    caused = 0
    chain: Chain | None = None
    # What `ctx.now` last gave. On a real clock nothing else shows that a timer for that time has no delay.
    now: datetime | None = None
    keys: tuple[str, ...] = ()
    # What one of its calls has ended it with.
    halt: Halt | None = None
    # In an async handler, the line that asked for the call that is being made. The stack no longer shows it.
    line = 0
    # If set, `ctx.now` reads this in the place of the app's clock.
    read_clock: Callable[[], datetime] | None = None
    _refused: tuple[_Refused, ...] = ()

    def __init__(
        self, runtime: Runtime, delivery: Delivery, loop_guard: Callable[[], LoopGuard], keeps_first: bool
    ) -> None:
        self.runtime = runtime
        self.store: object = runtime.environment.store
        self.delivery = delivery
        self._loop_guard = loop_guard
        self.keeps_first = keeps_first
        self._ordinals: dict[str, int] = {}
        self._series: dict[str, Series] = {}

    @property
    def label(self) -> str:
        return self.delivery.handler.label

    def perform(self, call: "Call") -> Any:
        """Once a call has halted the run, no other is made, not even in a `finally`."""
        if self.halt:
            raise self.halt
        try:
            return self.runtime.environment.perform(call)
        except Halt as halt:
            self.halt = halt
            raise

    def run_async(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Wait for an async handler. It gets an `AsyncReaction` in the place of the `Reaction` among the arguments."""
        environment = self.runtime.environment
        if isinstance(environment.clock, ServerClock):
            # `ctx.now` is not awaited, so asking the server would block the event loop.
            self.read_clock = environment.clock.without_asking()
        return environment.event_loop.run(self, function, arguments)

    def result(self, invoked: Any) -> Any:
        """What the handler returned, or raise what ended it."""
        if self.halt:
            raise self.halt
        return unwrap(invoked)

    def next_id(self, verb: str, ref: Ref, what: str) -> CallId:
        """For a call that names a timer by its id."""
        name = self._name(verb, ref, what)
        self._ordinals[name] = self._ordinals.get(name, 0) + 1
        return self._id(ref.key, name, self._ordinals[name])

    def series_of(self, verb: str, ref: Ref, command: Command) -> Series:
        name = self._name(verb, ref, type(command).__name__)
        if name not in self._series:
            delivery = self.delivery
            self._series[name] = Series(verb, delivery.id, delivery.recorded.position, ref.key, name, self.keeps_first)
        return self._series[name]

    def _name(self, verb: str, ref: Ref, what: str) -> str:
        self.runtime.environment.wiring.check_ref(ref)
        self.acted = True
        return f"{verb}:{ref.key}:{what}"

    def _id(self, ref: str, name: str, ordinal: int) -> CallId:
        return call_id(self.delivery.id, self.delivery.recorded.position, ref, name, ordinal)

    def idempotency_key(self, part: str | None) -> str:
        key = self.delivery.idempotency_key(part)
        if self.runtime.environment.observers and key not in self.keys:
            self.keys += (key,)
        return key

    def recorded(self, records: Sequence[EventRecord]) -> None:
        self.acted = True
        self.caused += len(records)
        self.chain = self._loop_guard().recorded(self.delivery, records)

    def armed(self, timer: TimerRecord) -> None:
        self.acted = True
        without_delay = timer.at in (self.delivery.recorded.at, self.now)
        # A timer for the future is progress, so it cannot be a step of a loop.
        if without_delay or timer.at <= self.runtime.environment.clock.now():
            self.chain = self._loop_guard().armed(self.delivery, timer, without_delay)

    def refused(self, rejection: Rejection, call: CallId, recalled_timer: str | None = None) -> None:
        self._refused += (_Refused(rejection, call, recalled_timer),)

    def reopen(self, escaped: BaseException) -> None:
        """The handler did not catch this. If a call raised it, see to it that the next run can get further."""
        culprits = [refused for refused in self._refused if _is_in(refused.rejection, escaped)]
        if culprits:
            self.runtime.environment.storage.write(lambda: [*map(self._reopen, culprits)])

    def _reopen(self, refused: _Refused) -> None:
        known_calls = self.runtime.environment.known_calls
        rejection, call, timer = refused
        known = known_calls.recall(call)
        if not isinstance(known, Decision) or known.rejection is None:
            return
        if timer is not None and isinstance(rejection, AlreadyCancelled):
            # An earlier run cancelled it, and may then have armed that id. Cancelling again would lose the new timer.
            known_calls.remember(call, known._replace(rejection=None))
            return
        known_calls.forget(call)
        if timer is not None:
            self._forget_later_calls(call.ref, timer)

    def _forget_later_calls(self, ref: str, timer: str) -> None:
        """The next run may cancel what an earlier one armed under this id, so it must be free to arm it again."""
        known_calls = self.runtime.environment.known_calls
        for verb in ("schedule", "unschedule"):
            name = f"{verb}:{ref}:[{timer}]"
            for ordinal in count(self._ordinals.get(name, 0) + 1):
                later = self._id(ref, name, ordinal)
                if known_calls.recall(later) is None:
                    break
                known_calls.forget(later)


def _is_in(rejection: Rejection, error: BaseException) -> bool:
    """A task group wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return any(_is_in(rejection, member) for member in error.exceptions)
    return rejection is error


class Call:
    """Something that a reaction asks for."""

    __slots__ = ()
    # The reaction that makes it. A test may also use a stand-in for a service outside any.
    run: ActiveReaction | None
    # If so, `perform` gives something to await, and the call is only made then.
    is_async = False

    def make(self) -> Any:
        raise NotImplementedError


@define
class Send(Call):
    run: HandlerRun
    ref: Ref
    command: Command
    context: ContextValues | None
    command_id: str | None
    metadata: Metadata | None = None

    def make(self) -> Receipt:
        run = self.run
        series = run.series_of("send", self.ref, self.command)
        series.begin(self.command_id is not None)
        try:
            write = run.runtime.commands.send(
                self.ref, self.command, self.context, self.command_id, run, series, self.metadata
            )
            return write.receipt()
        except Rejection as rejection:
            if series.place is not None:
                run.refused(rejection, series.place)
            if self.command_id is not None:
                run.refused(rejection, CallId(FROM_A_CALLER, self.ref.key, self.command_id))
            raise


@define
class Schedule(Call):
    run: HandlerRun
    ref: Ref
    command: Command
    after: Duration | None
    at: Time | None
    command_id: str | None
    context: ContextValues | None
    metadata: Metadata | None = None

    def make(self) -> ScheduleReceipt:
        run = self.run
        series = run.series_of("schedule", self.ref, self.command)
        series.begin(self.command_id is not None)
        call = None if self.command_id is None else run.next_id("schedule", self.ref, f"[{self.command_id}]")
        return run.runtime.timers.schedule(
            self.ref,
            self.command,
            self.after,
            self.at,
            self.command_id,
            self.context,
            run,
            call,
            series,
            self.metadata,
        )


@define
class Unschedule(Call):
    run: HandlerRun
    ref: Ref
    command_id: str

    def make(self) -> None:
        run = self.run
        call = run.next_id("unschedule", self.ref, f"[{self.command_id}]")
        rejection, repeated = run.runtime.timers.unschedule(self.ref, self.command_id, run.delivery, call)
        if rejection is not None:
            rejection = fresh(rejection)
            run.refused(rejection, call, self.command_id if repeated else None)
            raise rejection


@define
class GetState(Call):
    run: HandlerRun
    ref: Ref

    def make(self) -> Any:
        return self.run.runtime.states.current(self.ref)


@define
class RunQuery(Call):
    run: HandlerRun
    query: Query[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    def make(self) -> Any:
        position = self.run.delivery.recorded.position
        return run_query(self.run.runtime.environment, self.query, self.args, self.kwargs, position)


@define
class GetService(Call):
    """A test may answer with a stand-in, whose own calls then go through `perform` too."""

    run: HandlerRun
    service: Service[Any]

    def make(self) -> Any:
        self.run.acted = True
        return self.run.runtime.environment.service(self.service)


@define
class GetEventTime(Call):
    run: HandlerRun

    def make(self) -> datetime:
        return self.run.delivery.recorded.at


@define
class GetRecorded(Call):
    run: HandlerRun

    def make(self) -> Recorded:
        return detached_record(self.run.delivery.recorded)


@define
class GetNow(Call):
    run: HandlerRun

    def make(self) -> datetime:
        read_clock = self.run.read_clock or self.run.runtime.environment.clock.now
        self.run.now = read_clock()
        return self.run.now


class _ReactionBase:
    """The members that never wait, which a plain and an async handler's `ctx` share."""

    __slots__ = ("_perform", "_run")

    def __init__(self, run: HandlerRun) -> None:
        self._run = run
        self._perform = run.perform

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._run.delivery.id}>"

    @property
    def source(self) -> Ref:
        """The instance that recorded the event."""
        return self._run.delivery.recorded.source

    @property
    def recorded(self) -> Recorded:
        """The event in its envelope."""
        return cast(Recorded, self._perform(GetRecorded(self._run)))

    @property
    def at(self) -> datetime:
        """When the event was recorded."""
        return cast(datetime, self._perform(GetEventTime(self._run)))

    @property
    def now(self) -> datetime:
        return cast(datetime, self._perform(GetNow(self._run)))

    @property
    def idempotency_key(self) -> str:
        """The same whenever this handler gets this event, and for no other handler, event, process or store."""
        return self._run.idempotency_key(None)

    def idempotency_key_for(self, part: str) -> str:
        """Another such key for each text, for a handler that makes several calls."""
        if not isinstance(part, str):
            raise TypeError(f"idempotency_key_for takes a str that is the same in every run, not {brief(part)}.")
        return self._run.idempotency_key(part)

    @property
    def attempt(self) -> int:
        """From 1. It counts recorded failures, so a crash or a redelivery uses none up."""
        return self._run.delivery.attempt

    @property
    def last_attempt(self) -> bool:
        """Whether a failure that the retry rule covers would park this delivery. Never true without a rule."""
        retry = self._run.delivery.handler.retry
        return retry is not None and self._run.delivery.attempt >= retry.attempts

    @property
    def key(self) -> str:
        """The key of this process instance."""
        delivery = self._run.delivery
        if delivery.key is None:
            raise DefinitionError(
                f"{delivery.handler.label} read ctx.key, but only a process manager has instances with keys. "
                "Use ctx.source.id, or ctx.idempotency_key for a service."
            )
        return delivery.key

    def __getitem__(self, service: Service[T]) -> T:
        return cast(T, self._perform(GetService(self._run, service)))

    def complete(self) -> None:
        """End this process instance for good, with the state that the handler returns."""
        handler = self._run.delivery.handler
        if handler.kind != PROCESS_MANAGER:
            raise DefinitionError(
                f"{handler.label} called complete(), but only a process manager has an instance to end. "
                "Remove the call, or use a ProcessManager."
            )
        self._run.completed = True


class Reaction(_ReactionBase):
    """One run of one handler on one event. An equal call that the handler repeats for that event changes nothing."""

    __slots__ = ()

    def send(
        self,
        ref: Ref,
        command: Command,
        *,
        context: ContextValues | None = None,
        command_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> Receipt:
        """As `App.send`."""
        receipt: Receipt = self._perform(Send(self._run, ref, command, context, command_id, metadata))
        return receipt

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
        """As `App.schedule`, but `after` counts from the event's time, so that lag never moves a deadline."""
        receipt: ScheduleReceipt = self._perform(
            Schedule(self._run, ref, command, after, at, command_id, context, metadata)
        )
        return receipt

    def unschedule(self, ref: Ref, command_id: str) -> None:
        """As `App.unschedule`."""
        self._perform(Unschedule(self._run, ref, command_id))

    def state(self, ref: Ref[T]) -> T:
        """The instance's state now, which may be past the event."""
        return cast(T, self._perform(GetState(self._run, ref)))

    def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """As `App.query`. The projection may be past the event. If it is behind, the delivery waits for it."""
        return cast(T, self._perform(RunQuery(self._run, query, args, kwargs)))


class AsyncReaction(_ReactionBase):
    """The `ctx` of an async handler: a `Reaction` whose calls are awaited. One that never is fails the delivery."""

    __slots__ = ("__weakref__", "_to_await")

    def __init__(self, run: HandlerRun, to_await: Callable[[str, Call], Coroutine[Any, Any, Any]]) -> None:
        super().__init__(run)
        self._to_await = to_await

    # These are no `async def`, whose body would not run until awaited, and so could not notice that it never is.

    def send(
        self,
        ref: Ref,
        command: Command,
        *,
        context: ContextValues | None = None,
        command_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> Coroutine[Any, Any, Receipt]:
        """As `Reaction.send`."""
        return self._to_await("send", Send(self._run, ref, command, context, command_id, metadata))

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
    ) -> Coroutine[Any, Any, ScheduleReceipt]:
        """As `Reaction.schedule`."""
        return self._to_await("schedule", Schedule(self._run, ref, command, after, at, command_id, context, metadata))

    def unschedule(self, ref: Ref, command_id: str) -> Coroutine[Any, Any, None]:
        """As `Reaction.unschedule`."""
        return self._to_await("unschedule", Unschedule(self._run, ref, command_id))

    def state(self, ref: Ref[T]) -> Coroutine[Any, Any, T]:
        """As `Reaction.state`."""
        return self._to_await("state", GetState(self._run, ref))

    def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        """As `Reaction.query`."""
        return self._to_await("query", RunQuery(self._run, query, args, kwargs))
