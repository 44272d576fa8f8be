"""Seeing failures, and dealing with them."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from bounda_cli._mistakes import Mistake, choices
from bounda_cli._secrets import message_text
from bounda_cli._terminal import counted, say, say_json, say_table, when
from bounda_core import App
from bounda_core._operator import Failure, Operator, Setback, Unreadable, is_of_a_timer, shorten

_LONGEST_CELL = 200


def show_all(app: App, handler: str | None, as_json: bool, reveal: bool) -> None:
    found = app.failures()
    if handler is not None:
        _check_handler(Operator(app), handler, (failure.handler for failure in found))
        found = [failure for failure in found if failure.handler == handler]
    if as_json:
        say_json([_as_json(failure, reveal) for failure in found])
    elif found:
        headings = ["ID", "STATUS", "HANDLER", "SOURCE", "EVENT", "ATTEMPTS", "WAITING", "NEXT", "ERROR"]
        say_table(headings, [*map(_row, found)])
    else:
        say("No failures." if handler is None else f"{handler} has no failures.")


def _row(it: Failure) -> list[object]:
    event = it.event.name if isinstance(it.event, Unreadable) else type(it.event).__name__
    next_at = when(it.next_at) if it.next_at else ""
    error = shorten(it.error, _LONGEST_CELL)
    return [it.id, it.status, it.handler, it.source, event, it.attempts, it.waiting or "", next_at, error]


def _as_json(failure: Failure, reveal: bool) -> dict[str, Any]:
    return {
        "id": failure.id,
        "handler": failure.handler,
        "event": message_text(failure.event, reveal),
        "source": failure.source.key,
        "error": failure.error,
        "traceback": failure.traceback,
        "attempts": failure.attempts,
        "status": failure.status,
        "next_at": failure.next_at,
        "waiting": failure.waiting,
    }


def show_one(app: App, id: int, as_json: bool, reveal: bool) -> None:
    failure = Operator(app).failure(id)
    if failure is None:
        raise _no_such(id)
    if as_json:
        say_json(_as_json(failure, reveal))
        return
    say(
        f"Failure:   {failure.id}",
        f"Status:    {failure.status}" + (f" at {when(failure.next_at)}" if failure.next_at else ""),
        f"Handler:   {failure.handler}",
        f"Source:    {failure.source}",
        f"Event:     {message_text(failure.event, reveal)}",
        f"Attempts:  {failure.attempts}",
        f"Waiting:   {counted(failure.waiting, 'delivery', 'deliveries')} behind it",
        "",
        *failure.traceback.removesuffix("\n").split("\n"),
    )


def _no_such(id: int) -> Mistake:
    return Mistake(f"There is no failure {id}. It may have been mended or skipped: see 'bounda failures'.")


def _check_handler(operator: Operator, name: str, failing: Iterable[str]) -> None:
    known = {*failing, *operator.handlers()}
    if name not in known:
        raise Mistake(f"The app has no handler {name!r}. {choices(name, known)}")


def _act(operator: Operator, verb: Literal["retry", "skip"], ids: Sequence[int]) -> list[Setback]:
    try:
        return operator.act(verb, ids)
    except LookupError as error:
        raise _no_such(*error.args) from None


def _subject(operator: Operator, setback: Setback) -> str:
    if is_of_a_timer(setback):
        return f"the timer {setback.subscriber!r} of {setback.key}"
    event, source = operator.subject_of(setback)
    return f"{setback.subscriber} on {message_text(event, reveal=False)} from {source}"


def retry(app: App, ids: Sequence[int]) -> None:
    operator = Operator(app)
    for setback in _act(operator, "retry", ids):
        say(f"Failure {setback.id} is due now: {_subject(operator, setback)}. {_who_runs(operator, setback)}")


def retry_all(app: App, handler: str) -> None:
    operator = Operator(app)
    setbacks = operator.failing()
    _check_handler(operator, handler, (setback.subscriber for setback in setbacks))
    own = [setback for setback in setbacks if setback.subscriber == handler]
    if count := operator.retry_those_left([setback.id for setback in own]):
        say(f"Due now: {counted(count, 'failure')} of {handler}. {_who_runs(operator, own[0])}")
    else:
        say(f"{handler} has no failures.")


def _who_runs(operator: Operator, setback: Setback) -> str:
    if is_of_a_timer(setback) or any(setback.subscriber in names for names in operator.wiring.tracked.values()):
        return "A worker does the retry."
    return f"This domain lacks {setback.subscriber}, so only a worker that has it can do the retry."


def skip(app: App, ids: Sequence[int]) -> None:
    operator = Operator(app)
    for setback in _act(operator, "skip", ids):
        verb = "cancelled" if is_of_a_timer(setback) else "gave up"
        say(f"Skipped failure {setback.id}: {verb} {_subject(operator, setback)}.")


def retire(app: App, name: str) -> None:
    operator = Operator(app)
    count = operator.read(
        lambda: sum(operator.count_set_aside(it) for it in operator.absent_handlers() if it.name == name)
    )
    try:
        operator.retire(name)
    except LookupError as error:
        raise Mistake(str(error)) from None
    say(f"Retired {name}" + (f", and gave up {counted(count, 'delivery', 'deliveries')}." if count else "."))
