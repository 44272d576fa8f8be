"""Mutants of a reaction's calls of its `ctx`."""

from datetime import datetime, timedelta
from typing import Any

from attrs import evolve

from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.values.times import later, to_time
from bounda_core._testing.facts import Receipt
from bounda_core._testing.interceptors import Proceed, Raised, Schedule, Send, Unschedule
from bounda_story._mutate.points import MutationPoints
from bounda_story._story.outside.stubs import line_of_the_user

_MOST_SHIFT = timedelta(minutes=1)


def _line_of(call: Send | Schedule | Unschedule) -> int:
    return call.run.line or line_of_the_user()


async def mutate_send(points: MutationPoints, proceed: Proceed, call: Send) -> Any:
    command = call.command
    events: list[Any] = []
    where = type(command).__name__, _line_of(call)
    details: dict[str, Any] = {"ref": str(call.ref), "result": events}
    if points.meets("send", *where, "drop", value=command, **details):
        return Receipt([], 0)
    # With an id of the sender's choosing, a second call is a repeat, which changes nothing by design.
    if call.command_id is None and points.meets("send", *where, "double", value=command, **details):
        return await _send_twice(points, proceed, call)
    receipt = await proceed(evolve(call, command=points.alter("send", *where, command, **details)))
    if type(receipt) is not Raised:
        events += receipt.events
    return receipt


async def _send_twice(points: MutationPoints, proceed: Proceed, call: Send) -> Any:
    first = await proceed(call)
    if type(first) is Raised:
        points.trial.sent_twice(None)
        return first
    second = await proceed(call)
    recorded = None
    if type(second) is not Raised and second.events:
        recorded = points.sighting(ref=str(call.ref), value=call.command, result=[*first.events, *second.events])
    points.trial.sent_twice(recorded)
    return second


async def mutate_schedule(points: MutationPoints, proceed: Proceed, call: Schedule) -> Any:
    command = call.command
    start = call.run.delivery.recorded.at
    due = _due(call, start)
    if due is None:
        return await proceed(call)
    where = type(command).__name__, _line_of(call)
    details: dict[str, Any] = {"ref": str(call.ref), "result": due}
    if points.meets("schedule", *where, "drop", value=command, **details):
        return ScheduleReceipt(call.command_id or "dropped", due)
    shift = min(_MOST_SHIFT, (due - start) / 2)
    if shift > timedelta():
        if points.meets("schedule", *where, "early", value=command, change=shift, **details):
            call = evolve(call, after=None, at=due - shift)
        if points.meets("schedule", *where, "late", value=command, change=shift, **details):
            call = evolve(call, after=None, at=due + shift)
    return await proceed(evolve(call, command=points.alter("schedule", *where, command, **details)))


def _due(call: Schedule, start: datetime) -> datetime | None:
    """None if the runtime is going to refuse the call."""
    try:
        if call.at is None:
            return None if call.after is None else later(start, call.after)
        return to_time(call.at) if call.after is None else None
    except (TypeError, ValueError):
        return None


async def mutate_unschedule(points: MutationPoints, proceed: Proceed, call: Unschedule) -> Any:
    if points.meets("unschedule", "", _line_of(call), "drop", ref=str(call.ref), value=call.command_id):
        return None
    return await proceed(call)
