"""How the app is doing, for a person or for a monitor."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from bounda_cli._loading import environment_of
from bounda_cli._terminal import counted, say, say_table, span
from bounda_core import App
from bounda_core._model.cursors import NEWCOMERS
from bounda_core._runtime import subscribers
from bounda_core._runtime.failures import failing
from bounda_core._stores.protocol import Storage

_PAGE = 1000
# As `--json` prints it.
Status = dict[str, Any]


def measure(app: App, max_lag: int | None, max_delay: timedelta | None) -> Status:
    status = environment_of(app).storage.read(_measure, app)
    problems = [*_problems(status, max_lag, max_delay)]
    return {"ok": not problems, "problems": problems, **status}


def _measure(app: App) -> Status:
    environment, lag, now = environment_of(app), app.get_lag(), app.clock.now()
    storage, wiring, last = environment.storage, environment.wiring, lag.last_global_position
    positions = storage.progress.positions()
    # Not `app.failures()`, which reads every event that waits behind a blocked cursor.
    setbacks = failing(environment)
    counts = Counter(found.status if found.status in ("retrying", "parked") else "blocking" for found in setbacks)
    retries = (found.due for found in setbacks if found.status == "retrying" and found.due and found.due <= now)
    return {
        "domain": wiring.name,
        "last_position": last,
        "cursors": {
            name: {
                "position": cursor.current_position,
                "lag": cursor.lag,
                "delay": _delay(now, _time_of_next(storage, cursor.current_position)),
                "blocked_by": [*dict.fromkeys(failure.handler for failure in cursor.failures)],
            }
            for name, cursor in lag.subscribers.items()
        },
        "failures": {status: counts[status] for status in ("blocking", "retrying", "parked")},
        "overdue_timers": _overdue(now, _due_timers(storage, now)),
        "overdue_retries": _overdue(now, retries),
        "absent_handlers": [
            {"name": name, "cursor": cursor, "lag": last - positions[cursor][name]}
            for name, cursor in subscribers.absent(wiring, positions)
        ],
        "new_handlers": [
            stray.name
            for stray in subscribers.strays(wiring, positions)
            if stray.found_in is None and stray.name != NEWCOMERS
        ],
    }


def _time_of_next(storage: Storage, position: int) -> datetime | None:
    return next((record.at for record in storage.events.between(position, position + 1)), None)


def _due_timers(storage: Storage, now: datetime) -> Iterator[datetime]:
    after = None
    while page := storage.timers.following(after, _PAGE):
        yield from (timer.at for timer in page if timer.at <= now)
        if page[-1].at > now:
            return
        after = page[-1].at, page[-1].serial


def _overdue(now: datetime, times: Iterator[datetime]) -> Status:
    due = [*times]
    return {"count": len(due), "delay": _delay(now, min(due, default=None))}


def _delay(now: datetime, since: datetime | None) -> float:
    # The clock of the machine that recorded an event may be ahead of this one's.
    return 0.0 if since is None else max(0.0, round((now - since).total_seconds(), 3))


def _problems(status: Status, max_lag: int | None, max_delay: timedelta | None) -> Iterator[str]:
    most = float("inf") if max_delay is None else max_delay.total_seconds()
    for kind in ("blocking", "parked"):
        if count := status["failures"][kind]:
            yield counted(count, f"{kind} failure")
    for name, cursor in status["cursors"].items():
        if (max_lag is not None and cursor["lag"] > max_lag) or cursor["delay"] > most:
            yield f"{name} is {counted(cursor['lag'], 'event')} and {_span(cursor['delay'])} behind"
    for what, overdue in (("timer", status["overdue_timers"]), ("retry", status["overdue_retries"])):
        if overdue["delay"] > most:
            yield f"a {what} is {_span(overdue['delay'])} overdue"


def _span(seconds: float) -> str:
    return span(timedelta(seconds=seconds))


def show(status: Status) -> None:
    """The first line is the verdict, since that is all that many monitors keep."""
    verdict = "; ".join(status["problems"]) or "nothing is blocking or parked"
    say(f"{status['domain']}: {verdict}", "")
    say_table(
        ["CURSOR", "POSITION", "LAG", "DELAY", "BLOCKED BY"],
        [
            [name, it["position"], it["lag"], _span(it["delay"]) if it["lag"] else "", ", ".join(it["blocked_by"])]
            for name, it in status["cursors"].items()
        ],
    )
    timers, retries = status["overdue_timers"], status["overdue_retries"]
    say(
        "",
        f"Events: {status['last_position']}",
        f"Failures: {', '.join(f'{count} {kind}' for kind, count in status['failures'].items())}",
        f"Overdue: {_late(timers, 'timer', 'timers')}, {_late(retries, 'retry', 'retries')}",
        *(
            f"The store knows {it['name']} ({it['cursor']}, {counted(it['lag'], 'event')} behind), and the domain "
            "lacks it. Deploy it again, or retire it."
            for it in status["absent_handlers"]
        ),
        *(f"The domain has {name}, which the store will know once it is deployed." for name in status["new_handlers"]),
    )


def _late(overdue: Status, one: str, many: str) -> str:
    return counted(overdue["count"], one, many) + (f" (by up to {_span(overdue['delay'])})" if overdue["count"] else "")
