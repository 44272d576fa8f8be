"""The rules of the backlog: what a failure makes of a record, and who is next in a queue.

A reaction that is set aside is in a queue named after its instance. Each other kind of record has a queue to itself:
what blocks a cursor of reactions is in FRONT, what blocks a projection is under that projection's name, and a failing
timer is under its serial in the cursor TIMER.
"""

import json
from datetime import UTC, datetime
from typing import Final

from bounda_core._model.cursors import cursor_name
from bounda_core._model.handlers import POLICY, PROJECTION
from bounda_core._model.retry import Retry, next_attempt_at
from bounda_core._runtime.facts import Delivery
from bounda_core._runtime.tracebacks import stored_error, stored_traceback
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import Ending, Setback, Status, TimerRecord

FRONT: Final = ""
TIMER: Final = "timer"
BLOCKING: tuple[Status, ...] = ("blocking", "nudged", "looping")

# A delivery whose turn has come is due before any retry, so that a queue catches up in one go.
_AT_ONCE = datetime.min.replace(tzinfo=UTC)

# Names what failed, before the store has given its record an id and afterwards.
Place = tuple[str, str, str, int, int, str | None]


def place_of(setback: Setback) -> Place:
    return setback[1:7]


def queue_of(delivery: Delivery) -> str:
    if delivery.handler.kind == POLICY:
        return delivery.recorded.source.key
    return json.dumps([delivery.handler.name, delivery.key])


def for_delivery(delivery: Delivery, queue: str) -> Setback:
    """A record that the store does not have yet."""
    handler, position = delivery.handler, delivery.recorded.position
    cursor, identity = cursor_name(handler.kind, handler.lane), delivery.idempotency_key
    return Setback(0, cursor, queue, handler.name, delivery.part, position, delivery.key, identity, "waiting")


def for_timer(timer: TimerRecord) -> Setback:
    return Setback(0, TIMER, str(timer.serial), timer.id, 0, 0, timer.ref, "", "blocking")


def is_queued(setback: Setback) -> bool:
    """Whether its cursor has moved on without it."""
    return setback.queue != FRONT and setback.cursor not in (TIMER, PROJECTION)


def after_failure(setback: Setback, error: BaseException, now: datetime, retry: Retry | None = None) -> Setback:
    attempts = attempts_used(setback, retry) + 1
    due = None if retry is None else next_attempt_at(retry, attempts, error, now)
    return setback._replace(
        status="blocking" if retry is None else "retrying" if due else "parked",
        due=due,
        attempts=attempts,
        failures=setback.failures + 1,
        first_failed_at=setback.first_failed_at or now,
        error=stored_error(error),
        traceback=stored_traceback(error),
    )


def attempts_used(setback: Setback, retry: Retry | None) -> int:
    # A handler that blocked, and was then given a retry rule, gets all of that rule's attempts.
    return 0 if retry is not None and setback.status in BLOCKING else setback.attempts


def promote(storage: Storage, cursor: str, queue: str) -> bool:
    """Call it in every write that adds to a queue or takes from it, so that nothing waits behind nothing.

    True if a delivery has become ready.
    """
    first = storage.backlog.first(cursor, queue)
    if first is None or first.status != "waiting":
        return False
    storage.backlog.put(first._replace(status="ready", due=_AT_ONCE))
    return True


def dequeue(storage: Storage, setback: Setback) -> None:
    storage.backlog.remove(setback)
    promote(storage, setback.cursor, setback.queue)


def block(storage: Storage, new: Setback) -> Setback:
    """Record a blocking failure, counting on from the record of its last one. A skip that came meanwhile stands."""
    for old in storage.backlog.queue(new.cursor, new.queue):
        if place_of(old) == place_of(new):
            if old.status == "skipped":
                return old
            counts = {"attempts": old.attempts + 1, "failures": old.failures + 1}
            new = new._replace(id=old.id, first_failed_at=old.first_failed_at, **counts)  # type: ignore[arg-type]
    return storage.backlog.put(new)


def is_pending(storage: Storage, timer: TimerRecord) -> bool:
    """It has not fired, nor been cancelled or replaced."""
    current = storage.timers.get(timer.ref, timer.id)
    return isinstance(current, TimerRecord) and current.serial == timer.serial


def end_timer(storage: Storage, timer: TimerRecord, ending: Ending) -> None:
    storage.timers.end(timer, ending)
    forget_timer_failure(storage, timer)


def forget_timer_failure(storage: Storage, timer: TimerRecord) -> None:
    if not storage.backlog.is_empty() and (setback := storage.backlog.first(TIMER, str(timer.serial))):
        storage.backlog.remove(setback)
