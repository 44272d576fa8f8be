"""Arming, cancelling and firing deadlines."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from bounda_core._codec.stored import Decision
from bounda_core._model.aggregate import Ref, check_id
from bounda_core._model.context import ContextValues, check_context
from bounda_core._model.errors import DefinitionError
from bounda_core._model.messages import AlreadyCancelled, AlreadyExecuted, Command, NotScheduled, Rejection, fresh
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._model.times import Duration, Time, later, to_time
from bounda_core._model.values import detached
from bounda_core._runtime.commands import NO_CONTEXT, Commands, Result
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Armed, Cancelled, Decided, Delivery
from bounda_core._runtime.invocation import Effects, effects_allowed
from bounda_core._runtime.setbacks import end_timer, forget_timer_failure, is_pending
from bounda_core._stores.records import CallId, EventRecord, Origin, TimerRecord

_WHY_NOT_PENDING = {None: NotScheduled, "executed": AlreadyExecuted, "cancelled": AlreadyCancelled}


class Cancellation(NamedTuple):
    """How a call to `unschedule` ended, and whether that was only recalled from an earlier run."""

    rejection: Rejection | None
    repeated: bool


class Timers:
    __slots__ = ("_commands", "_environment")

    def __init__(self, environment: Environment, commands: Commands) -> None:
        self._environment = environment
        self._commands = commands

    def schedule(
        self,
        ref: Ref,
        command: Command,
        after: Duration | None,
        at: Time | None,
        command_id: str | None,
        context: ContextValues | None,
        by: Delivery | None = None,
        call: CallId | None = None,
    ) -> ScheduleReceipt:
        environment = self._environment
        effects = effects_allowed("schedule", environment.store)
        self._check_command(ref, command)
        due = _due(after, at, by.recorded.at if by else environment.clock.now())
        values = self._lasting(context) if context else NO_CONTEXT
        if command_id is not None:
            check_id(command_id, "command_id")
        origin = by.origin if by else effects and effects.origin
        receipt, record, replaced = environment.storage.write(
            self._arm, ref, detached(command), due, command_id, values, call, effects, origin, instance=ref.key
        )
        if environment.wake:
            environment.wake()
        if environment.instruments:
            environment.instruments.note(Armed(by, receipt, record, replaced, command, call and call.id))
        return receipt

    def _arm(
        self,
        ref: Ref,
        command: Command,
        due: datetime,
        id: str | None,
        context: ContextValues,
        call: CallId | None,
        effects: Effects | None,
        origin: Origin | None,
    ) -> tuple[ScheduleReceipt, TimerRecord | None, bool]:
        """Gives the receipt, the new timer unless the call is a repeat, and whether it replaced another."""
        environment = self._environment
        storage, codec = environment.storage, environment.codec
        if call and isinstance(known := environment.recall(call), ScheduleReceipt):
            return known, None, False
        serial = storage.timers.new_serial()
        id = id or (call.id if call else self._unused_id(ref, serial))
        if isinstance(old := storage.timers.get(ref.key, id), TimerRecord):
            forget_timer_failure(storage, old)
        name, data = codec.write_message(command)
        record = TimerRecord(due, serial, ref.key, id, name, data, codec.write_context(context), origin)
        storage.timers.arm(record)
        receipt = ScheduleReceipt(id, due)
        if call:
            environment.remember(call, receipt)
        if effects is not None:
            effects.armed(record)
        return receipt, record, isinstance(old, TimerRecord)

    def _check_command(self, ref: Ref, command: Command) -> None:
        decider = self._environment.wiring.decider(ref, command)
        if decider.rejections:
            raise DefinitionError(
                f"{decider.command.__name__} cannot be scheduled: {decider.label} can reject it with "
                f"{decider.rejections[0].__name__}, and nobody is there to hear that when a timer fires. "
                "Schedule a command that records an event, or returns None, when it comes too late."
            )

    def _lasting(self, context: ContextValues) -> ContextValues:
        wiring = self._environment.wiring
        for key in check_context(context):
            if wiring.context.get(key.name) is not key:
                raise DefinitionError(
                    f"A timer keeps its context in the store, so the domain {wiring.name} must know {key.name}. "
                    f"Add it: Domain(..., context=[{key.name}])."
                )
        return {key: detached(value) for key, value in context.items()}

    def _unused_id(self, ref: Ref, number: int) -> str:
        while self._environment.storage.timers.get(ref.key, f"timer-{number}"):
            number += 1
        return f"timer-{number}"

    def unschedule(self, ref: Ref, id: str, by: Delivery | None = None, call: CallId | None = None) -> Cancellation:
        environment = self._environment
        effects_allowed("unschedule", environment.store)
        environment.wiring.check_ref(ref)
        cancellation = environment.storage.write(self._cancel, ref, check_id(id, "command_id"), call, instance=ref.key)
        if environment.instruments:
            environment.instruments.note(Cancelled(by, id, cancellation.rejection))
        return cancellation

    def _cancel(self, ref: Ref, id: str, call: CallId | None) -> Cancellation:
        environment = self._environment
        if call and isinstance(known := environment.recall(call), Decision):
            return Cancellation(known.rejection, True)
        timer, rejection = environment.storage.timers.get(ref.key, id), None
        if isinstance(timer, TimerRecord):
            end_timer(environment.storage, timer, "cancelled")
        else:
            rejection = _WHY_NOT_PENDING[timer](id)
        if call:
            environment.remember(call, Decision(None, 0, 0, rejection or AlreadyCancelled(id)))
        return Cancellation(rejection, False)

    def fire(self, record: TimerRecord, caused: Callable[[TimerRecord, Sequence[EventRecord]], None]) -> None:
        """Decide the timer's command and end the timer, in one write, inside which `caused` hears of the events."""
        environment = self._environment
        timer = environment.codec.timer(record)
        result = self._commands.write(timer.ref, partial(self._fire, record, timer, caused))
        if environment.instruments and not result.repeated:
            records = [*map(environment.codec.recorded, result.records)]
            environment.instruments.note(Decided(timer, timer.ref, timer.command, records, None, False))

    def _fire(
        self, record: TimerRecord, timer: Timer, caused: Callable[[TimerRecord, Sequence[EventRecord]], None]
    ) -> Result:
        storage = self._environment.storage
        if not is_pending(storage, record):  # Another thread or process cancelled or replaced it just now.
            return Result(0, repeated=True)
        decider = self._environment.wiring.decider(timer.ref, timer.command)
        result = self._commands.decide(
            decider, timer.ref, timer.command, timer.context, timer.command_id, None, record.origin
        )
        if result.rejection is not None:  # Declared only after the timer was armed.
            raise fresh(result.rejection)
        end_timer(storage, record, "executed")
        caused(record, result.records)
        return result


def _due(after: Duration | None, at: Time | None, start: datetime) -> datetime:
    if after is not None and at is None:
        return later(start, after)
    if at is not None and after is None:
        return to_time(at)
    raise TypeError("schedule takes exactly one of after= (a duration) and at= (a time).")
