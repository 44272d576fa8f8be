"""Arming, cancelling and firing deadlines."""

from datetime import datetime

from bounda_core._model.aggregate import Ref, check_id
from bounda_core._model.context import ContextValues, check_context
from bounda_core._model.errors import DefinitionError
from bounda_core._model.messages import AlreadyCancelled, AlreadyExecuted, Command, NotScheduled, Rejection, fresh
from bounda_core._model.times import Duration, Time, later, to_time
from bounda_core._runtime.commands import NO_CONTEXT, Commands
from bounda_core._runtime.environment import Environment, refuse_inside, running
from bounda_core._runtime.observer import Armed, Cancelled, Decided, Delivery
from bounda_core._stores.protocol import Call, Decision, ScheduleReceipt, Storage, Timer

_WHY_NOT_PENDING = {None: NotScheduled, "executed": AlreadyExecuted, "cancelled": AlreadyCancelled}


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
        call: Call | None = None,
    ) -> ScheduleReceipt:
        environment = self._environment
        storage = environment.storage
        inside = running.handler
        if isinstance(inside, str):
            raise refuse_inside(inside, "schedule")
        self._check_command(ref, command)
        due = _due(after, at, by.recorded.at if by else environment.clock.now())
        values = self._lasting(context) if context else NO_CONTEXT
        if command_id is not None:
            check_id(command_id, "command_id")
        timer, replaced = None, False
        with storage.writing:
            receipt = call and storage.recall(call)
            if not isinstance(receipt, ScheduleReceipt):
                serial = storage.armings() + 1
                command_id = command_id or (call.id if call else self._unused_id(ref, serial))
                replaced = isinstance(storage.timer(ref, command_id), Timer)
                timer, receipt = Timer(ref, command, command_id, due, values, serial), ScheduleReceipt(command_id, due)
                storage.arm(timer)
                if call:
                    storage.remember(call, receipt)
        if timer and inside is not None and inside._environment.store is environment.store:
            inside._serials.append(timer._serial)
        if environment.wake:
            environment.wake.set()
        if environment.observer:
            environment.observer.note(Armed(by, receipt, timer, replaced))
        return receipt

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
        return dict(context)

    def _unused_id(self, ref: Ref, number: int) -> str:
        while self._environment.storage.timer(ref, f"timer-{number}"):
            number += 1
        return f"timer-{number}"

    def unschedule(self, ref: Ref, command_id: str, by: Delivery | None = None, call: Call | None = None) -> None:
        environment = self._environment
        storage = environment.storage
        if isinstance(running.handler, str):
            raise refuse_inside(running.handler, "unschedule")
        environment.wiring.check_ref(ref)
        check_id(command_id, "command_id")
        rejection: Rejection | None = None
        with storage.writing:
            if call and isinstance(known := storage.recall(call), Decision):
                rejection = known.rejection
            else:
                timer = storage.timer(ref, command_id)
                if isinstance(timer, Timer):
                    storage.end_timer(timer, "cancelled")
                else:
                    rejection = _WHY_NOT_PENDING[timer](command_id)
                if call:
                    storage.remember(call, Decision(None, 0, 0, rejection or AlreadyCancelled(command_id)))
        if environment.observer:
            environment.observer.note(Cancelled(by, command_id, rejection))
        if rejection is not None:
            raise fresh(rejection)

    def fire(self, timer: Timer) -> list[int]:
        """Decide the timer's command and end the timer, in one write. Gives the positions of the new events."""
        environment = self._environment
        storage = environment.storage
        ref, command = timer.ref, timer.command
        decider = environment.wiring.decider(ref, command)
        with storage.lock:
            try:
                with storage.writing:
                    if not is_pending(storage, timer):  # Another thread or process cancelled or replaced it just now.
                        return []
                    records, _, rejection = self._commands.decide(
                        decider, ref, command, timer._context, timer.command_id
                    )
                    if rejection is not None:  # Declared only after the timer was armed.
                        raise fresh(rejection)
                    storage.end_timer(timer, "executed")
            except BaseException:
                self._commands.states.pop(ref._key, None)
                raise
        if environment.observer:
            environment.observer.note(Decided(timer, ref, command, records, None, False))
        return [recorded.position for recorded in records]


def is_pending(storage: Storage, timer: Timer) -> bool:
    """It has not fired, nor been cancelled or replaced."""
    current = storage.timer(timer.ref, timer.command_id)
    return isinstance(current, Timer) and current._serial == timer._serial


def _due(after: Duration | None, at: Time | None, start: datetime) -> datetime:
    if after is not None and at is None:
        return later(start, after)
    if at is not None and after is None:
        return to_time(at)
    raise TypeError("schedule takes exactly one of after= (a duration) and at= (a time).")
