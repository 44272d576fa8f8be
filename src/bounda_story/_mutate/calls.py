"""Mutants of a reaction's calls of its `ctx`."""

import sys
from datetime import datetime, timedelta
from typing import Any

from bounda_core import Command, Reaction, Ref
from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.times import later, to_time
from bounda_core._testing.facts import Receipt
from bounda_story._mutate.meeting import Meeting
from bounda_story._mutate.services import service_for
from bounda_story._story.outside.proxies import proxy

_MOST_SHIFT = timedelta(minutes=1)


class Calls:
    def __init__(self, meeting: Meeting, ctx: Reaction) -> None:
        self._meeting, self._ctx = meeting, ctx
        meeting.idempotency_key = ctx.idempotency_key

    def reaction(self) -> Any:
        """What the handler gets as its `ctx`."""
        return proxy(Reaction, self._ctx, self._look_up)

    def _look_up(self, name: str) -> Any:
        if name == "__getitem__":
            return lambda service: service_for(self._meeting, service, self._ctx[service])
        mutated = self._meeting.concerned and name in ("send", "schedule", "unschedule")
        return getattr(self if mutated else self._ctx, name)

    def send(self, ref: Ref, command: Command, **options: Any) -> Receipt:
        meeting, events = self._meeting, list[Any]()
        call = type(command).__name__, sys._getframe(1).f_lineno
        details: dict[str, Any] = {"ref": str(ref), "result": events}
        if meeting.meets("send", *call, "drop", value=command, **details):
            return Receipt([], 0)
        # With an id of the sender's choosing, a second call is a repeat, which changes nothing by design.
        if options.get("command_id") is None and meeting.meets("send", *call, "double", value=command, **details):
            self._ctx.send(ref, command, **options)
        receipt = self._ctx.send(ref, meeting.alter("send", *call, command, **details), **options)
        events += receipt.events
        return receipt

    def schedule(self, ref: Ref, command: Command, **options: Any) -> ScheduleReceipt:
        meeting, due = self._meeting, self._due(options)
        if due is None:
            return self._ctx.schedule(ref, command, **options)
        call = type(command).__name__, sys._getframe(1).f_lineno
        details: dict[str, Any] = {"ref": str(ref), "result": due}
        if meeting.meets("schedule", *call, "drop", value=command, **details):
            return ScheduleReceipt(options.get("command_id") or "dropped", due)
        if (shift := min(_MOST_SHIFT, (due - self._ctx.at) / 2)) > timedelta():
            if meeting.meets("schedule", *call, "early", value=command, change=shift, **details):
                options |= {"after": None, "at": due - shift}
            if meeting.meets("schedule", *call, "late", value=command, change=shift, **details):
                options |= {"after": None, "at": due + shift}
        return self._ctx.schedule(ref, meeting.alter("schedule", *call, command, **details), **options)

    def _due(self, options: dict[str, Any]) -> datetime | None:
        """None if the runtime is going to refuse the call."""
        after, at = options.get("after"), options.get("at")
        try:
            if at is None:
                return None if after is None else later(self._ctx.at, after)
            return to_time(at) if after is None else None
        except (TypeError, ValueError):
            return None

    def unschedule(self, ref: Ref, command_id: str) -> None:
        line = sys._getframe(1).f_lineno
        if not self._meeting.meets("unschedule", "", line, "drop", ref=str(ref), value=command_id):
            self._ctx.unschedule(ref, command_id)
