"""Catching a message, a row or a process state with a field that does not hold what its annotation says.

It looks at values as handlers give them, before a store does, so that a story ends alike on every store.
"""

from collections.abc import Callable
from typing import Any

from bounda_core._model.values.conformance import mismatch_in, spell_annotation
from bounda_core._model.wiring.handlers import PROCESS_MANAGER, PROJECTION, Decider, Handler, Subscription
from bounda_core._testing.interceptors import ActiveReaction, Invoke, Raised
from bounda_story._story.failure import Problem
from bounda_story._story.words.display import show

__tracebackhide__ = True


ObjectTo = Callable[[Problem], None]


def invoke_checked(
    object_to: ObjectTo, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
) -> Any:
    if type(handler) is Decider:
        check_fields(object_to, arguments[1], "sent to", handler.label)
        result = proceed(handler, reaction, arguments)
        outcome: Any = result.error if type(result) is Raised else result
        for message in outcome if type(outcome) in (list, tuple) else (outcome,):
            check_fields(object_to, message, "given by", handler.label)
        return result
    if type(handler) is not Subscription:
        return proceed(handler, reaction, arguments)
    if handler.kind == PROJECTION:
        rows = arguments[0]
        written = len(rows.undo)
        result = proceed(handler, reaction, arguments)
        # On a SQL store these are JSON by now, and the store has checked them.
        for key, _ in rows.undo[written:]:
            check_fields(object_to, rows.changes.get(key), "written by", handler.label)
        return result
    result = proceed(handler, reaction, arguments)
    if handler.kind == PROCESS_MANAGER and type(result) is not Raised:
        check_fields(object_to, result, "returned by", handler.label)
    return result


def check_fields(object_to: ObjectTo, value: object, how: str, who: str) -> None:
    if mismatch := mismatch_in(value):
        field = f"{type(value).__name__}{mismatch.path}"
        object_to(
            Problem(
                f"{field} holds {mismatch.found}, and its annotation says {spell_annotation(mismatch.annotation)}",
                [f"in {show(value)}, {how} {who}"],
                ["a SQL store would refuse it, or read it back as another value: convert it, or widen the annotation"],
            )
        )
