"""The text of each step. It must also work for the arguments of a step that was used wrongly."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bounda_core import Lane, Ref, Service
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.shapes import field_names
from bounda_core._model.values.times import iso, to_time
from bounda_story._story.outside.faults import Fault, describe_fault
from bounda_story._story.words.display import keywords, show, show_all


def time(value: Any) -> str:
    try:
        return iso(to_time(value))
    except (TypeError, ValueError):
        return show(value)


def duration(value: object) -> str:
    return value if isinstance(value, str) else show(value)


def given(ref: object, messages: Sequence[object]) -> str:
    return f"{ref}  {show_all(messages)}"


def when(ref: object, command: object, command_id: object, context: Any) -> str:
    extras = {} if command_id is None else {"command_id": command_id}
    if isinstance(context, Mapping):
        extras |= {str(getattr(key, "name", key)): value for key, value in context.items()}
    return f"{ref}  {show(command)}" + (f"  with {keywords(extras)}" if extras else "")


def then(ref: object, events: Sequence[object], times: Sequence[object]) -> str:
    named = dict.fromkeys(time(at) for at in times if at is not None)
    return f"{ref}  {show_all(events) or 'nothing new'}" + (f"  at {', '.join(named)}" if named else "")


def provide(key: object, value: object) -> str:
    text = show(value)
    # A fake changes as the story runs, and its address from run to run: neither belongs in a report.
    if isinstance(key, Service) and (re.search(r" at 0x|id='\d", text) or field_names(type(value)) is not None):
        text = getattr(value, "__name__", None) or f"{type(value).__name__}(...)"
    return f"{getattr(key, 'name', key)} = {text}"


def state(ref: object, fields: Mapping[str, object]) -> str:
    return f"{ref}  {keywords(fields)}"


def query(query: object, expected: object, args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    return f"{name_of(query)}({', '.join(filter(None, [show_all(args), keywords(kwargs)]))}) returns {show(expected)}"


def scheduled(ref: object, timers: Sequence[Any]) -> str:
    pairs = [f"{show(t[0])} at {time(t[1])}" if isinstance(t, tuple) and len(t) == 2 else show(t) for t in timers]
    return f"{ref}  {', '.join(pairs) or 'no timer'}"


def redeliver(count: object) -> str:
    return "the last event" if count == 1 else f"the last {count} events"


def _lane(lane: object) -> object:
    return lane.name if isinstance(lane, Lane) else lane


def queue(value: object) -> str:
    match value:
        case Ref():
            return str(value)
        case (manager, key):
            return f"{handler(manager)} {show(key)}"
    return show(value)


def deliver(kind: object, crash: object, lane: object, pause_after: object, from_queue: object = None) -> str:
    who = f"{kind}" if lane is None else f"{kind}:{_lane(lane)}"
    if from_queue is not None:
        who += f" for {queue(from_queue)}"
    if pause_after is not None:
        return f"{who}, which pauses after call {pause_after}"
    return f"{who}, which then crashes" if crash else who


def release(retries: object) -> str:
    return "with its retries" if retries else ""


def handler(handler: object) -> str:
    return str(getattr(handler, "name", handler))


def parked(handlers: Sequence[object], waiting: object) -> str:
    return (", ".join(map(handler, handlers)) or "nothing") + (f", with {waiting} waiting" if waiting else "")


def fire(ref: object, command_id: object) -> str:
    return f"{ref}  {command_id!r}"


def resume(crash: object, lane: object, in_queue: object = None) -> str:
    where = [f"lane {_lane(lane)}"] * (lane is not None) + [f"for {queue(in_queue)}"] * (in_queue is not None)
    return ", ".join(where + ["as a crash"] * bool(crash))


def stub(service: object, fake: object, answers: Mapping[str, object]) -> str:
    shown = [f"{name}={name_of(answer) if callable(answer) else show(answer)}" for name, answer in answers.items()]
    parts = [f"{type(fake).__name__}(...)"] * (fake is not None) + shown
    return f"{handler(service)}  {', '.join(parts)}".rstrip()


def inject(fault: object, times: object, after: object) -> str:
    text = describe_fault(fault) if isinstance(fault, Fault) else show(fault)
    return text + f", {times} times" * (times != 1) + f", after {after} went through" * (after != 0)


def called(service: object, calls: Sequence[Any]) -> str:
    return f"{handler(service)}  {', '.join(map(_call, calls)) or 'no new call'}"


def _call(call: Any) -> str:
    if not (isinstance(call, tuple) and len(call) == 3 and isinstance(call[1], tuple) and isinstance(call[2], dict)):
        return show(call)
    return f"{call[0]}({', '.join(filter(None, [show_all(call[1]), keywords(call[2])]))})"
