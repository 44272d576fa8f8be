"""The rules of the backlog: where a record goes, what a failure makes of it, and who is next in a queue.

A delivery that is set aside is in a queue named after its instance, and so is each that a concurrent lane has taken
on, whether or not it has failed. Every other kind of record has a queue to itself:
what blocks a cursor of reactions is in CURSOR_FRONT, what blocks a projection is under that projection's name, and a
failing timer is under its serial, in the cursor TIMER. The events that are kept for a newer release are in a queue for
their subscriber and class, where they hold up nothing else.
"""

import json
import linecache
import sys
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Final, NamedTuple

from bounda_core._codec.stored import Unreadable
from bounda_core._model.declarations.reactions import Retry, next_attempt_at
from bounda_core._model.timer import Timer
from bounda_core._model.values.excerpts import error_text, shorten
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._model.values.tracebacks import HEADING, printable_lines, what_led_to
from bounda_core._model.wiring.cursors import cursor_name
from bounda_core._model.wiring.handlers import POLICY, PROJECTION
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.projections.queries import ProjectionBehind
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import Ending, EventRecord, Setback, Status, TimerRecord

# Stored as the one name that no instance's queue can have.
CURSOR_FRONT: Final = ""
TIMER: Final = "timer"
BLOCKING: tuple[Status, ...] = ("blocking", "nudged", "looping", "stalled", "deadly")
WAITING: tuple[Status, ...] = ("deferred", "kept")
# The `part` of a kept event that is for all of its subscriber's handlers.
EVERY_PART: Final = -1

# A delivery whose turn has come is due before any retry, so that a queue catches up in one go.
AT_ONCE = datetime.min.replace(tzinfo=UTC)
_LONGEST_TRACEBACK = 10_000


def queue_of(delivery: Delivery) -> str:
    """Its ordering key: the deliveries of one queue run in order, and those of different queues need not."""
    if delivery.handler.kind == POLICY:
        return delivery.recorded.source.key
    return json.dumps([delivery.handler.name, delivery.key])


def front_of(cursor: str, subscriber: str) -> str:
    """The queue of the failures that stop this subscriber's progress."""
    return subscriber if cursor == PROJECTION else CURSOR_FRONT


def for_delivery(delivery: Delivery, queue: str) -> Setback:
    """A record that the store does not have yet."""
    handler = delivery.handler
    cursor = cursor_name(handler.kind, handler.lane)
    position = delivery.recorded.position
    return Setback(0, cursor, queue, handler.name, delivery.part, position, delivery.key, delivery.id, "waiting")


def for_blocker(delivery: Delivery) -> Setback:
    return for_delivery(delivery, front_of(delivery.handler.kind, delivery.handler.name))


def for_timer(timer: TimerRecord) -> Setback:
    return Setback(0, TIMER, str(timer.serial), timer.id, 0, 0, timer.ref, "", "blocking")


def kept_queue(subscriber: str, event: str) -> str:
    return json.dumps({"kept for": subscriber, "event": event})


def is_kept(setback: Setback) -> bool:
    return setback.queue.startswith('{"kept for": ')


def for_kept(cursor: str, subscriber: str, record: EventRecord, now: datetime) -> Setback:
    why = f"Kept: only a newer release of {subscriber} takes {record.name}, and it gets this event when it runs"
    queue = kept_queue(subscriber, record.name)
    return Setback(0, cursor, queue, subscriber, EVERY_PART, record.position, None, "", "kept", None, 0, 0, now, why)


def is_queued(setback: Setback) -> bool:
    """Whether its cursor has moved on without it."""
    return setback.queue != CURSOR_FRONT and setback.cursor not in (TIMER, PROJECTION)


def attempts_used(setback: Setback, retry: Retry | None) -> int:
    # A handler that blocked, and was then given a retry rule, gets all of that rule's attempts.
    return 0 if retry is not None and setback.status in BLOCKING and setback.status != "stalled" else setback.attempts


def event_at(environment: Environment, position: int) -> EventRecord:
    [record] = environment.storage.events.between(position - 1, position)
    return record


def delivery_of(environment: Environment, setback: Setback, record: EventRecord | None = None) -> Delivery | None:
    """None if this domain has no handler for it. An event that cannot be read is given as a stand-in."""
    recorded = environment.codec.recorded_to_show(record or event_at(environment, setback.position))
    for handler in environment.wiring.subscriptions:
        if handler.name == setback.subscriber:
            attempt = attempts_used(setback, handler.retry) + 1
            delivery = Delivery(handler, recorded, setback.key, setback.identity, attempt, setback.failures)
            if delivery.part == setback.part or isinstance(recorded.event, Unreadable):
                return delivery
    return None


class FailedTry(NamedTuple):
    """One try that raised."""

    error: BaseException
    at: datetime
    # Worded at once, since the same exception may be raised again before it is stored.
    text: str
    traceback: str
    # The status that it leads to, if that is not up to the retry rule.
    verdict: Status | None
    # What the retry rule's `after` made of the error.
    asked_pause: timedelta | None
    # Of a reaction: the last revision of the notes that the app had seen when it began.
    revision: int | None = None


class Unfinished(NamedTuple):
    """A delivery or a timer that the backlog is to keep. With no `failure`, it has not run, and only waits."""

    # None for an event that is kept for a newer release.
    by: Delivery | Timer | None
    # Its record, or the place for one.
    setback: Setback
    failure: FailedTry | None = None


def failed_try(
    error: BaseException, at: datetime, verdict: Status | None = None, asked_pause: timedelta | None = None
) -> FailedTry:
    secrets = SecretTexts.near(error)
    text = _storable(error_text(error, secrets))
    return FailedTry(error, at, text, _traceback_of(error, secrets), verdict, asked_pause)


def store(storage: Storage, unfinished: Unfinished) -> Setback | None:
    """Call it in a write. A failure counts on from the last one. None if the timer that failed has since ended."""
    by, setback, failure = unfinished
    assert failure is not None
    if isinstance(by, Timer) and not is_pending(storage, setback.key or "", by.command_id, by.serial):
        return None
    setback = _as_stored(storage, setback)
    if setback.status == "skipped":  # Somebody gave it up while it was running.
        return setback
    retry = by.handler.retry if isinstance(by, Delivery) and is_queued(setback) else None
    status = failure.verdict
    is_attempt = status not in ("deferred", "stalled")
    attempts = attempts_used(setback, retry) + is_attempt
    due = None
    if status is None and retry is not None:
        due = next_attempt_at(retry, setback.identity, attempts, failure.error, failure.at, failure.asked_pause)
        status = "retrying" if due else "parked"
    return storage.backlog.put(
        setback._replace(
            status=status or "blocking",
            awaits=failure.error.projection if isinstance(failure.error, ProjectionBehind) else None,
            due=due,
            attempts=attempts,
            failures=setback.failures + (status != "deferred"),
            first_failed_at=setback.first_failed_at or failure.at,
            error=failure.text,
            traceback=failure.traceback,
        )
    )


def _as_stored(storage: Storage, setback: Setback) -> Setback:
    """The record as it is now, since an operator may have changed it. One that is new is given back."""
    if setback.id:
        return storage.backlog.get(setback.id) or setback
    if is_queued(setback):
        return setback
    blockers = storage.backlog.queue(setback.cursor, setback.queue)
    return next((old for old in blockers if old.place == setback.place), setback)


def promote(storage: Storage, cursor: str, queue: str) -> bool:
    """Call it in every write that adds to a queue or takes from it, so that nothing waits behind nothing.

    True if a delivery has become ready.
    """
    first = storage.backlog.first(cursor, queue)
    if first is None or first.status != "waiting":
        return False
    storage.backlog.put(_ready(first))
    return True


def promote_all(storage: Storage, setbacks: Iterable[Setback]) -> None:
    """As `promote`, for the queues of these records."""
    queues: dict[str, set[str]] = {}
    for setback in setbacks:
        queues.setdefault(setback.cursor, set()).add(setback.queue)
    firsts = [first for cursor, names in queues.items() for first in storage.backlog.firsts(cursor, names)]
    storage.backlog.put_all([_ready(first) for first in firsts if first.status == "waiting"])


def _ready(setback: Setback) -> Setback:
    return setback._replace(status="ready", due=AT_ONCE)


def dequeue(storage: Storage, setback: Setback) -> None:
    storage.backlog.remove(setback)
    promote(storage, setback.cursor, setback.queue)


def note_skip(storage: Storage, setback: Setback) -> None:
    """For a projection. The record of a skip goes once its cursor has passed it, and rebuilds must still know."""
    skips = [(skip.position, skip.part) for skip in (*skips_of(storage, setback.subscriber), setback)]
    storage.notes.put("skipped", setback.subscriber, json.dumps(skips))


def skips_of(storage: Storage, name: str) -> list[Setback]:
    skips = json.loads(storage.notes.get("skipped", name) or "[]")
    return [Setback(0, PROJECTION, name, name, part, position, None, "", "skipped") for position, part in skips]


def is_pending(storage: Storage, ref: str, id: str, serial: int) -> bool:
    """This timer has not fired, nor been cancelled or replaced."""
    current = storage.timers.get(ref, id)
    return isinstance(current, TimerRecord) and current.serial == serial


def end_timer(storage: Storage, timer: TimerRecord, ending: Ending) -> None:
    storage.timers.end(timer, ending)
    forget_timer_failure(storage, timer)


def forget_timer_failure(storage: Storage, timer: TimerRecord) -> None:
    if storage.backlog.is_empty():
        return
    if setback := storage.backlog.first(TIMER, str(timer.serial)):
        storage.backlog.remove(setback)


def _traceback_of(error: BaseException, secrets: SecretTexts) -> str:
    """All that Python would print before the error's own line, without the runtime's frames above the handler.

    In an outage thousands of deliveries fail at one line, so they share this text and the work of making it.
    """
    frames: list[tuple[str, int, str]] = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frames or not str(frame.f_globals.get("__name__")).startswith(("bounda_core.", "bounda_story.")):
            frames.append((frame.f_code.co_filename, line, frame.f_code.co_name))
    text = what_led_to(error, secrets) + _frames(tuple(frames))
    return sys.intern(_storable(shorten(text, _LONGEST_TRACEBACK)))


@lru_cache(maxsize=256)
def _frames(frames: tuple[tuple[str, int, str], ...]) -> str:
    lines = traceback.format_list([(*frame, linecache.getline(frame[0], frame[1]).strip()) for frame in frames])
    return HEADING + printable_lines("".join(lines)) if lines else ""


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
