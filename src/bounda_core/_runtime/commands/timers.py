"""Arming, cancelling and firing deadlines."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from bounda_core._codec.stored import Decision, Scheduled
from bounda_core._model.declarations.aggregate import Ref, check_id
from bounda_core._model.declarations.context import ContextValues, check_context
from bounda_core._model.declarations.messages import (
    AlreadyCancelled,
    AlreadyExecuted,
    Command,
    NotScheduled,
    Rejection,
    fresh,
)
from bounda_core._model.errors import DefinitionError
from bounda_core._model.metadata import Metadata
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._model.values.copies import detached
from bounda_core._model.values.times import Duration, Time, later, to_time
from bounda_core._model.wiring.handlers import Decider
from bounda_core._runtime.backlog import end_timer, forget_timer_failure
from bounda_core._runtime.commands.deciding import NO_CONTEXT, Commands, Write
from bounda_core._runtime.commands.repeats import Series, check_repeat, recall_by_place, take_over
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Armed, Cancelled, Decided
from bounda_core._runtime.invocation import ActiveReaction, Delivery, Lineage, effects_allowed, lineage_of
from bounda_core._stores.records import CallId, Ending, EventRecord, TimerRecord

_WHY_NOT_PENDING = {None: NotScheduled, "executed": AlreadyExecuted, "cancelled": AlreadyCancelled}

OnFired = Callable[[TimerRecord, Sequence[EventRecord]], None]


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
        by: ActiveReaction | None = None,
        call: CallId | None = None,
        series: Series | None = None,
        metadata: Metadata | None = None,
    ) -> ScheduleReceipt:
        """`by` and `series` are given for a reaction's `ctx.schedule`, and `call` if that has a `command_id`."""
        environment = self._environment
        inside = effects_allowed("schedule", environment.store)
        decider = self._decider(ref, command)
        due = _due(after, at, by.delivery.recorded.at if by else environment.clock.now())
        values = self._lasting(context) if context else NO_CONTEXT
        if command_id is not None:
            check_id(command_id, "command_id")
        reaction = by or inside
        lineage = lineage_of(reaction, metadata)
        write = environment.storage.write
        commit = write if environment.telemetry is None else partial(environment.telemetry.schedule, decider, write)
        receipt, record, replaced = commit(
            self._arm,
            ref,
            detached(command),
            due,
            command_id,
            values,
            call,
            series,
            reaction,
            lineage,
            instance=ref.key,
        )
        if environment.wake:
            environment.wake()
        if environment.observers:
            environment.tell(Armed(by.delivery if by else None, receipt, record, replaced, command))
        return receipt

    def _arm(
        self,
        ref: Ref,
        command: Command,
        due: datetime,
        id: str | None,
        context: ContextValues,
        call: CallId | None,
        series: Series | None,
        reaction: ActiveReaction | None,
        lineage: Lineage,
    ) -> tuple[ScheduleReceipt, TimerRecord | None, bool]:
        """Gives the receipt, the new timer unless the call is a repeat, and whether it replaced another."""
        environment = self._environment
        storage = environment.storage
        ending = None
        if series:
            if known := self._recall(command, call, series):
                return known.receipt, None, False
            if call:
                ending = self._take_over(command, series)
            call = call or series.place
        serial = storage.timers.new_serial()
        id = id or (call.id if call else self._unused_id(ref, serial))
        old = storage.timers.get(ref.key, id)
        if isinstance(old, TimerRecord):
            forget_timer_failure(storage, old)
        name, data = environment.codec.write_message(command)
        values = environment.codec.write_context(context)
        trace = environment.telemetry.current_trace() if environment.telemetry else None
        record = TimerRecord(due, serial, ref.key, id, name, data, values, lineage.origin, lineage.metadata, trace)
        storage.timers.arm(record)
        receipt = ScheduleReceipt(id, due)
        if call:
            environment.known_calls.remember(call, Scheduled(command, receipt))
        if reaction and not ending:
            reaction.armed(record)
        if environment.may_forget:
            position = reaction.delivery.recorded.position if reaction else None
            environment.subjects.after_schedule(position, record, command, context, call)
        if ending:
            end_timer(storage, record, ending)
            return receipt, None, False
        return receipt, record, isinstance(old, TimerRecord)

    def _recall(self, command: Command, call: CallId | None, series: Series) -> Scheduled | None:
        if call is None:
            return recall_by_place(self._environment, command, series, Scheduled)
        known = self._environment.known_calls.recall(call)
        if not isinstance(known, Scheduled):
            return None
        check_repeat(self._environment, known.command, command, series)
        return known

    def _take_over(self, command: Command, series: Series) -> Ending | None:
        """If an earlier run armed this timer with no `command_id`, the one that has the id takes its place.

        Gives how the earlier timer has ended, if it has. The new one must then end alike, or it would fire again.
        """
        storage = self._environment.storage
        first = take_over(self._environment, command, series, Scheduled)
        timer = storage.timers.get(series.ref, first.receipt.command_id) if first else None
        if not isinstance(timer, TimerRecord):
            return timer
        end_timer(storage, timer, "cancelled")
        return None

    def _decider(self, ref: Ref, command: Command) -> Decider:
        decider = self._environment.wiring.decider(ref, command)
        if decider.rejections:
            raise DefinitionError(
                f"{decider.command.__name__} cannot be scheduled: {decider.label} can reject it with "
                f"{decider.rejections[0].__name__}, and nobody is there to hear that when a timer fires. "
                "Schedule a command that records an event, or returns None, when it comes too late."
            )
        return decider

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
        environment.tell(Cancelled(by, id, cancellation.rejection))
        return cancellation

    def _cancel(self, ref: Ref, id: str, call: CallId | None) -> Cancellation:
        environment = self._environment
        if call and isinstance(known := environment.known_calls.recall(call), Decision):
            return Cancellation(known.rejection, True)
        timer = environment.storage.timers.get(ref.key, id)
        rejection = None
        if isinstance(timer, TimerRecord):
            end_timer(environment.storage, timer, "cancelled")
        else:
            rejection = _WHY_NOT_PENDING[timer](id)
        if call:
            environment.known_calls.remember(call, Decision(None, 0, 0, rejection or AlreadyCancelled(id)))
        return Cancellation(rejection, False)

    def fire(self, record: TimerRecord, on_fired: OnFired) -> None:
        """Decide the timer's command and end the timer, in one write, inside which `on_fired` hears of the events."""
        telemetry = self._environment.telemetry
        if telemetry is None:
            self._commit_firing(record, on_fired)
        else:
            telemetry.fire(record, self._commit_firing, record, on_fired)

    def _commit_firing(self, record: TimerRecord, on_fired: OnFired) -> None:
        environment = self._environment
        timer = environment.codec.timer(record)
        write = self._commands.write(timer.ref, self._fire, record, timer, on_fired)
        if environment.observers and not write.repeated:
            records = [*map(environment.codec.recorded, write.records)]
            environment.tell(Decided(timer, timer.ref, timer.command, records, None, False))

    def _fire(self, write: Write, record: TimerRecord, timer: Timer, on_fired: OnFired) -> None:
        storage = self._environment.storage
        current = storage.timers.get(record.ref, record.id)
        if not isinstance(current, TimerRecord) or current.serial != record.serial:
            write.repeated = True  # Another thread or process cancelled or replaced it just now.
            return
        if current != record:  # Somebody was forgotten since it was read.
            record = current
            timer = self._environment.codec.timer(record)
        decider = self._environment.wiring.decider(timer.ref, timer.command)
        lineage = Lineage(record.origin, record.metadata)
        self._commands.decide(write, decider, timer.command, timer.context, timer.command_id, lineage)
        if write.rejection is not None:  # Declared only after the timer was armed.
            raise fresh(write.rejection)
        end_timer(storage, record, "executed")
        on_fired(record, write.records)


def _due(after: Duration | None, at: Time | None, start: datetime) -> datetime:
    if after is not None and at is None:
        return later(start, after)
    if at is not None and after is None:
        return to_time(at)
    raise TypeError("schedule takes exactly one of after= (a duration) and at= (a time).")
