"""Seeing failures, and dealing with them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bounda_cli._loading import environment_of
from bounda_cli._mistakes import Mistake, choices
from bounda_cli._terminal import counted, say, say_json, say_table, when
from bounda_core import App
from bounda_core._codec.stored import Unreadable
from bounda_core._model.cursors import NEWCOMERS
from bounda_core._model.excerpts import brief, shorten
from bounda_core._runtime import failures, subscribers
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.failures import Failure
from bounda_core._runtime.setbacks import TIMER
from bounda_core._stores.records import Setback

# So many are retried in one write, so that commands get their turns in between.
_BATCH = 500
_LONGEST_CELL = 200


def show_all(app: App, handler: str | None, as_json: bool) -> None:
    found = app.failures()
    if handler is not None:
        _check_handler(environment_of(app), handler, (failure.handler for failure in found))
        found = [failure for failure in found if failure.handler == handler]
    if as_json:
        say_json([*map(_as_json, found)])
    elif found:
        headings = ["ID", "STATUS", "HANDLER", "SOURCE", "EVENT", "ATTEMPTS", "WAITING", "NEXT", "ERROR"]
        say_table(headings, [*map(_row, found)])
    else:
        say("No failures." if handler is None else f"{handler} has no failures.")


def _row(it: Failure) -> list[object]:
    event = it.event.name if isinstance(it.event, Unreadable) else type(it.event).__name__
    next_at, error = when(it.next_at) if it.next_at else "", shorten(it.error, _LONGEST_CELL)
    return [it.id, it.status, it.handler, it.source, event, it.attempts, it.waiting or "", next_at, error]


def _as_json(failure: Failure) -> dict[str, Any]:
    return {
        "id": failure.id,
        "handler": failure.handler,
        "event": brief(failure.event),
        "source": failure.source.key,
        "error": failure.error,
        "traceback": failure.traceback,
        "attempts": failure.attempts,
        "status": failure.status,
        "next_at": failure.next_at,
        "waiting": failure.waiting,
    }


def show_one(app: App, id: int, as_json: bool) -> None:
    failure = next((failure for failure in app.failures() if failure.id == id), None)
    if failure is None:
        raise _no_such(id)
    if as_json:
        say_json(_as_json(failure))
        return
    say(
        f"Failure:   {failure.id}",
        f"Status:    {failure.status}" + (f" at {when(failure.next_at)}" if failure.next_at else ""),
        f"Handler:   {failure.handler}",
        f"Source:    {failure.source}",
        f"Event:     {brief(failure.event)}",
        f"Attempts:  {failure.attempts}",
        f"Waiting:   {counted(failure.waiting, 'delivery', 'deliveries')} behind it",
        "",
        *failure.traceback.removesuffix("\n").split("\n"),
    )


def _no_such(id: int) -> Mistake:
    return Mistake(f"There is no failure {id}. It may have been mended or skipped: see 'bounda failures'.")


def _check_handler(environment: Environment, name: str, failing: Iterable[str]) -> None:
    cursors = [*environment.wiring.tracked.values(), *environment.storage.progress.positions().values()]
    known = {*failing, *(name for names in cursors for name in names)} - {NEWCOMERS}
    if name not in known:
        raise Mistake(f"The app has no handler {name!r}. {choices(name, known)}")


def _act(environment: Environment, action: Callable[[Environment, int], None], ids: Sequence[int]) -> list[Setback]:
    """On all of them or, if one is wrong, on none. Gives them as they were."""

    def act_on(id: int) -> Setback:
        setback = environment.storage.backlog.get(id) if 0 < id < 2**63 else None
        try:
            action(environment, id)
        except LookupError:
            raise _no_such(id) from None
        assert setback is not None
        return setback

    return environment.storage.write(lambda: [*map(act_on, dict.fromkeys(ids))])


def _subject(environment: Environment, setback: Setback) -> str:
    if setback.cursor == TIMER:
        return f"the timer {setback.subscriber!r} of {setback.key}"
    event, source = failures.subject_of(environment, setback)
    return f"{setback.subscriber} on {brief(event)} from {source}"


def retry(app: App, ids: Sequence[int]) -> None:
    environment = environment_of(app)
    for setback in _act(environment, failures.retry, ids):
        say(f"Failure {setback.id} is due now: {_subject(environment, setback)}. {_who_runs(environment, setback)}")


def retry_all(app: App, handler: str) -> None:
    environment, storage = environment_of(app), environment_of(app).storage
    setbacks = storage.read(failures.failing, environment)
    _check_handler(environment, handler, (setback.subscriber for setback in setbacks))
    own = [setback for setback in setbacks if setback.subscriber == handler]

    def is_retried(setback: Setback) -> bool:
        try:
            failures.retry(environment, setback.id)
        except LookupError:  # A worker has got it through meanwhile.
            return False
        return True

    batches = (own[start : start + _BATCH] for start in range(0, len(own), _BATCH))
    if count := sum(storage.write(sum, map(is_retried, batch)) for batch in batches):
        say(f"Due now: {counted(count, 'failure')} of {handler}. {_who_runs(environment, own[0])}")
    else:
        say(f"{handler} has no failures.")


def _who_runs(environment: Environment, setback: Setback) -> str:
    if setback.cursor == TIMER or any(setback.subscriber in names for names in environment.wiring.tracked.values()):
        return "A worker does the retry."
    return f"This domain lacks {setback.subscriber}, so only a worker that has it can do the retry."


def skip(app: App, ids: Sequence[int]) -> None:
    environment = environment_of(app)
    for setback in _act(environment, failures.skip, ids):
        verb = "cancelled" if setback.cursor == TIMER else "gave up"
        say(f"Skipped failure {setback.id}: {verb} {_subject(environment, setback)}.")


def retire(app: App, name: str) -> None:
    storage, wiring = environment_of(app).storage, environment_of(app).wiring

    def set_aside() -> int:
        gone = subscribers.absent(wiring, storage.progress.positions())
        return sum(len(storage.backlog.of(cursor, name)) for other, cursor in gone if other == name)

    count = storage.read(set_aside)
    try:
        app.retire(name)
    except LookupError as error:
        raise Mistake(str(error)) from None
    say(f"Retired {name}" + (f", and gave up {counted(count, 'delivery', 'deliveries')}." if count else "."))
