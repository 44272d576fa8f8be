"""The failures in the store, as an operator sees them and deals with them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from attrs import field, frozen

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.values.copies import detached
from bounda_core._model.values.excerpts import brief, printable
from bounda_core._model.wiring.cursors import kind_and_lane
from bounda_core._model.wiring.handlers import PROJECTION, Subscription
from bounda_core._runtime.backlog import (
    BLOCKING,
    TIMER,
    WAITING,
    dequeue,
    end_timer,
    event_at,
    is_kept,
    is_queued,
    note_skip,
)
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._runtime.environment import Environment
from bounda_core._stores.records import Setback, Status, TimerRecord

_LISTED: tuple[Status, ...] = (*BLOCKING, *WAITING, "retrying", "parked")


@frozen
class Failure:
    """For a timer, `handler` is its id, `event` its command and `source` the instance that is to get that."""

    id: int
    handler: str
    event: Any = field(repr=brief)
    source: Ref
    error: str
    # All of the traceback but its last line, which many failures share.
    _frames: str = field(repr=False)
    attempts: int
    status: Literal["blocking", "retrying", "parked", "waiting"]
    next_at: datetime | None
    waiting: int

    @property
    def traceback(self) -> str:
        return f"{self._frames}{printable(self.error)}\n"


def failing(environment: Environment) -> list[Setback]:
    """The records that count as failures, oldest first."""
    backlog = environment.storage.backlog
    found = [setback for status in _LISTED for setback in backlog.with_status(status)]
    for cursor, names in environment.storage.progress.positions().items():
        # Only where a handler is absent, since a concurrent lane may have any number that are ready.
        if not names.keys() <= environment.wiring.tracked.get(cursor, frozenset()):
            found += [setback for setback in backlog.with_status("ready", cursor) if _is_orphan(environment, setback)]
    return sorted(found, key=lambda setback: (setback.first_failed_at is None, setback.first_failed_at, setback.id))


def _is_orphan(environment: Environment, setback: Setback) -> bool:
    """Its turn has come and this domain lacks its handler, so its queue stands still although nothing raised."""
    cursor = environment.wiring.cursor_of.get(setback.subscriber)
    return setback.status == "ready" and (cursor is None or cursor.kind != kind_and_lane(setback.cursor)[0])


def subject_of(environment: Environment, setback: Setback) -> tuple[Any, Ref]:
    """The event and its source, or a timer's command and its target."""
    codec = environment.codec
    if setback.cursor == TIMER:
        timer = codec.timer_to_show(timer_of(environment, setback))
        return detached(timer.command), timer.ref
    recorded = codec.recorded_to_show(event_at(environment, setback.position))
    return detached(recorded.event), recorded.source


def timer_of(environment: Environment, setback: Setback) -> TimerRecord:
    timer = environment.storage.timers.get(setback.key or "", setback.subscriber)
    assert isinstance(timer, TimerRecord), "a timer's failure ends with the timer"
    return timer


def list_failures(environment: Environment) -> list[Failure]:
    return [_failure(environment, setback) for setback in failing(environment)]


def public_status(setback: Setback) -> Literal["blocking", "retrying", "parked", "waiting"]:
    status = setback.status
    if status in WAITING:
        return "waiting"
    return status if status in ("retrying", "parked") else "blocking"


def find_failure(environment: Environment, id: int) -> Failure | None:
    setback = environment.storage.backlog.get(id) if _is_an_id(id) else None
    return _failure(environment, setback) if setback and _is_failing(environment, setback) else None


def _is_an_id(id: object) -> bool:
    return isinstance(id, int) and not isinstance(id, bool) and 0 < id < 2**63


def _is_failing(environment: Environment, setback: Setback) -> bool:
    return setback.status in _LISTED or _is_orphan(environment, setback)


def _failure(environment: Environment, setback: Setback) -> Failure:
    status = setback.status
    lacking = f"LookupError: the domain {environment.wiring.name} has no {setback.subscriber}. Deploy it, or retire it."
    return Failure(
        setback.id,
        setback.subscriber,
        *subject_of(environment, setback),
        setback.error or lacking,
        setback.traceback,
        setback.attempts,
        public_status(setback),
        setback.due if status == "retrying" else None,
        _count_waiting(environment, setback),
    )


def _count_waiting(environment: Environment, setback: Setback) -> int:
    if is_kept(setback):
        return 0
    if is_queued(setback):
        return environment.storage.backlog.waiting_behind(setback)
    return sum(_held_up(environment, setback))


def _held_up(environment: Environment, blocker: Setback) -> Iterator[int]:
    """For its own event and each later one, the deliveries that this failure keeps its cursor from."""
    wiring = environment.wiring
    events = environment.storage.events
    if blocker.cursor == PROJECTION:
        listeners = next((table.listeners for table in wiring.tables if table.projection == blocker.subscriber), None)
    else:
        cursor = wiring.cursor_of.get(blocker.subscriber) if blocker.cursor != TIMER else None
        listeners = cursor.listeners if cursor else None
    if not listeners:
        return
    blocked = event_at(environment, blocker.position)
    yield _after(blocker, wiring.events.get(blocked.name), listeners.get(blocked.name, ()))
    for after in range(blocker.position, events.last(), BATCH):
        for record in events.between(after, after + BATCH):
            if blocker.cursor == PROJECTION or not record.history:
                yield len(listeners.get(record.name, ()))


def _after(blocker: Setback, event: type | None, handlers: Sequence[Subscription]) -> int:
    """How many of an event's handlers come after the one that failed."""
    for done, handler in enumerate(handlers, 1):
        parts = [part for cls, part in handler.events.items() if cls is event]
        if handler.name == blocker.subscriber and blocker.part in parts:
            return len(handlers) - done
    return 0


def _find(environment: Environment, id: int) -> Setback:
    setback = environment.storage.backlog.get(id) if _is_an_id(id) else None
    if setback and setback.cursor == TIMER:
        # Getting the timer waits for whoever is firing or cancelling it, which ends its failure too.
        environment.storage.timers.get(setback.key or "", setback.subscriber)
        setback = environment.storage.backlog.get(id)
    if setback is None or not _is_failing(environment, setback):
        raise LookupError(
            f"There is no failure with the id {brief(id)}. It may have been mended or skipped: see app.failures()."
        )
    return setback


def retry(environment: Environment, id: int, keep_first: bool = False) -> Setback:
    """Gives the failure as it was, as `skip` does."""
    setback = _find(environment, id)
    backlog = environment.storage.backlog
    fresh = setback._replace(attempts=0, awaits=None, keeps_first=keep_first)
    if setback.status in BLOCKING:
        backlog.put(fresh._replace(status="nudged"))
    elif setback.status not in ("ready", "kept"):
        backlog.put(fresh._replace(status="retrying", due=environment.clock.now()))
    return setback


def skip(environment: Environment, id: int) -> Setback:
    storage = environment.storage
    setback = _find(environment, id)
    if setback.cursor == TIMER:
        end_timer(storage, timer_of(environment, setback), "cancelled")
    elif is_queued(setback):
        dequeue(storage, setback)
    else:
        storage.backlog.put(setback._replace(status="skipped"))
        if setback.cursor == PROJECTION:
            note_skip(storage, setback)
    return setback
