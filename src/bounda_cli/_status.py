"""How the app is doing, for a person or for a monitor."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from bounda_cli._terminal import counted, say, say_table, span
from bounda_core import App
from bounda_core._operator import Operator, public_status

# As `--json` prints it.
Status = dict[str, Any]

_USUAL_MAX_DELAY = timedelta(minutes=5)


def measure(app: App, max_lag: int | None, max_delay: timedelta | None) -> Status:
    status = Operator(app).read(_measure, app)
    problems = [*_problems(status, max_lag, max_delay)]
    return {"ok": not problems, "problems": problems, **status}


def _measure(app: App) -> Status:
    operator = Operator(app)
    lag = app.get_lag()
    now = app.clock.now()
    last = lag.last_global_position
    setbacks = operator.failing()
    counts = Counter(map(public_status, setbacks))
    retries = (found.due for found in setbacks if found.status == "retrying" and found.due and found.due <= now)
    return {
        "domain": operator.wiring.name,
        "last_position": last,
        "cursors": {
            name: {
                "position": cursor.current_position,
                "lag": cursor.lag,
                "delay": _delay(now, operator.event_at(cursor.current_position + 1).at if cursor.lag else None),
                "blocked_by": [*dict.fromkeys(failure.handler for failure in cursor.failures)],
            }
            for name, cursor in lag.subscribers.items()
        },
        "failures": {status: counts[status] for status in ("blocking", "retrying", "parked")},
        "overdue_timers": _overdue(now, operator.times_of_due_timers(now)),
        "overdue_retries": _overdue(now, retries),
        "waiting": _overdue(now, (it.first_failed_at or now for it in setbacks if public_status(it) == "waiting")),
        "ready_delay": _delay(now, operator.ready_since()),
        "running_long": [{"what": what, "delay": _delay(now, since)} for what, since in operator.slow_deliveries()],
        "rebuilding": operator.stale_projections(),
        "absent_handlers": [
            {"name": name, "cursor": cursor, "lag": last - position, "waiting": waiting}
            for name, cursor, position, waiting in operator.absent_handlers()
        ],
        "new_handlers": operator.new_handlers(),
    }


def _overdue(now: datetime, times: Iterator[datetime]) -> Status:
    due = [*times]
    return {"count": len(due), "delay": _delay(now, min(due, default=None))}


def _delay(now: datetime, since: datetime | None) -> float:
    # The clock of the machine that recorded an event may be ahead of this one's.
    return 0.0 if since is None else max(0.0, round((now - since).total_seconds(), 3))


def _problems(status: Status, max_lag: int | None, max_delay: timedelta | None) -> Iterator[str]:
    most = (max_delay or _USUAL_MAX_DELAY).total_seconds()
    for kind in ("blocking", "parked"):
        if count := status["failures"][kind]:
            yield counted(count, f"{kind} failure")
    for name, cursor in status["cursors"].items():
        if (max_lag is not None and cursor["lag"] > max_lag) or cursor["delay"] > most:
            yield f"{name} is {counted(cursor['lag'], 'event')} and {_span(cursor['delay'])} behind"
    for what, overdue in (("timer", status["overdue_timers"]), ("retry", status["overdue_retries"])):
        if overdue["delay"] > most:
            yield f"a {what} is {_span(overdue['delay'])} overdue"
    longest = max(status["waiting"]["delay"], status["ready_delay"])
    if longest > most:
        yield f"a delivery has waited for {_span(longest)}"
    for slow in status["running_long"]:
        if slow["delay"] > most:
            yield f"{slow['what']} has been running for {_span(slow['delay'])}"
    for handler in status["absent_handlers"]:
        if handler["waiting"]:
            yield f"{counted(handler['waiting'], 'event waits', 'events wait')} for {handler['name']}, which is absent"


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
    timers = status["overdue_timers"]
    retries = status["overdue_retries"]
    say(
        "",
        f"Events: {status['last_position']}",
        f"Failures: {', '.join(f'{count} {kind}' for kind, count in status['failures'].items())}",
        f"Overdue: {_late(timers, 'timer', 'timers')}, {_late(retries, 'retry', 'retries')}",
        *_waiting(status["waiting"]),
        *(f"{it['what']} has been running for {_span(it['delay'])}." for it in status["running_long"]),
        *(
            f"{name} has rows of another form, which a worker of this release rebuilds."
            for name in status["rebuilding"]
        ),
        *(
            f"The store knows {it['name']} ({it['cursor']}, {counted(it['lag'], 'event')} behind), and the domain "
            "lacks it. Deploy it again, or retire it."
            for it in status["absent_handlers"]
        ),
        *(f"The domain has {name}, which the store will know once it is deployed." for name in status["new_handlers"]),
    )


def _waiting(waiting: Status) -> Iterator[str]:
    if waiting["count"]:
        deliveries = counted(waiting["count"], "delivery", "deliveries")
        yield f"Waiting for a projection or a newer release: {deliveries} (for up to {_span(waiting['delay'])})"


def _late(overdue: Status, one: str, many: str) -> str:
    return counted(overdue["count"], one, many) + (f" (by up to {_span(overdue['delay'])})" if overdue["count"] else "")
