"""Finding the units of work that are ready: the first of each cursor and of each queue, and the due timers."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from bounda_core._model.wiring.cursors import Cursor
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime.backlog import AT_ONCE, BLOCKING, front_of, is_queued
from bounda_core._runtime.dispatch.running import slowest
from bounda_core._runtime.dispatch.units import (
    BATCH,
    NewEvents,
    QueuedDelivery,
)
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.projections.queries import usable_positions
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import EventRecord, Overview, TimerRecord

_NOBODY: Mapping[str, int] = {}
_ALL = 2**31
# Reading so many events that are not wanted costs about as much as another query.
_WIDEST_GAP = 16


def positions_of(cursor: Cursor, seen: Overview) -> Mapping[str, int]:
    """The store may know subscribers that this domain lacks, and one of ours may be on its way from another lane."""
    return {name: at for name, at in seen.positions.get(cursor.name, _NOBODY).items() if name in cursor.tracked}


def new_events(
    storage: Storage, cursor: Cursor, positions: Mapping[str, int], upto: int, has_backlog: bool = True
) -> NewEvents:
    blockers = None
    if has_backlog:
        fronts = {front_of(cursor.name, name) for name in positions}
        blockers = {found.place: found for front in fronts for found in storage.backlog.queue(cursor.name, front)}
    return NewEvents(cursor, positions, slowest(positions, upto), upto, blockers)


def next_event(storage: Storage, cursor: Cursor, positions: Mapping[str, int], last: int) -> EventRecord | None:
    """The first event that one of these subscribers takes, and has not had."""
    after = slowest(positions, last)
    size = 8
    while after < last:
        for record in storage.events.between(after, min(last, after + size)):
            for handler in () if record.history and not cursor.tables else cursor.listeners.get(record.name, ()):
                if positions.get(handler.name, last) < record.position:
                    return record
        after += size
        size = min(BATCH, 2 * size)
    return None


def events_at(storage: Storage, positions: Iterable[int]) -> dict[int, EventRecord]:
    """By position. Those that lie close together are read together."""
    wanted = set(positions)
    spans: list[tuple[int, int]] = []
    for position in sorted(wanted):
        if spans and position - spans[-1][1] <= _WIDEST_GAP:
            spans[-1] = spans[-1][0], position
        else:
            spans.append((position - 1, position))
    records = (record for after, upto in spans for record in storage.events.between(after, upto))
    return {record.position: record for record in records if record.position in wanted}


def handled_upto(storage: Storage, cursor: Cursor, position: int) -> int:
    """For a cursor at this position. That of a concurrent lane is ahead of the deliveries that it has only queued."""
    first = storage.backlog.oldest("ready", cursor.name) if cursor.concurrency > 1 else None
    return position if first is None else min(position, first.position - 1)


def next_retry(storage: Storage, cursor: Cursor, after: datetime | None = None) -> QueuedDelivery | None:
    """The first of this cursor's queues to come due, of those that do so later than `after`."""
    setback = storage.backlog.next_due(cursor.name, cursor.subscribers, after)
    return QueuedDelivery(cursor, setback) if setback else None


def due_retry(storage: Storage, cursor: Cursor, now: datetime) -> QueuedDelivery | None:
    unit = next_retry(storage, cursor)
    return unit if unit and unit.setback.due and unit.setback.due <= now else None


def due_deliveries(
    storage: Storage, cursor: Cursor, now: datetime, most: int = _ALL, running: Collection[int] = ()
) -> list[QueuedDelivery]:
    """The first of those whose turn has come, and of the due retries: so many of each, besides the ids in `running`."""
    ids = []
    for subscriber in cursor.subscribers:
        for after, upto in (None, AT_ONCE), (AT_ONCE, now):
            due = storage.backlog.due_ids(cursor.name, subscriber, after, upto, most + len(running))
            ids += [id for id in due if id not in running][:most]
    # Somebody may have skipped one just now.
    return [QueuedDelivery(cursor, setback) for setback in storage.backlog.get_all(ids)]


def awaited_positions(environment: Environment, seen: Overview) -> Mapping[str, int]:
    """How far deliveries may go that wait for each projection. No handler of this release asks one that it lacks."""
    lacking = seen.positions.get(PROJECTION, _NOBODY).keys() - environment.wiring.projection_cursor.tracked
    return {**usable_positions(environment, seen), **dict.fromkeys(lacking, seen.last)}


def next_deferred(storage: Storage, cursor: Cursor, projected: Mapping[str, int]) -> QueuedDelivery | None:
    """A delivery that was waiting for a projection, which has now reached its event."""
    setback = storage.backlog.next_deferred(cursor.name, cursor.subscribers, projected)
    return QueuedDelivery(cursor, setback) if setback else None


def no_longer_deferred(storage: Storage, cursor: Cursor, projected: Mapping[str, int]) -> list[QueuedDelivery]:
    """All that `next_deferred` would give, one after another."""
    if next_deferred(storage, cursor, projected) is None:
        return []
    return [
        QueuedDelivery(cursor, setback)
        for setback in storage.backlog.with_status("deferred", cursor.name)
        if setback.subscriber in cursor.tracked and setback.position <= projected.get(setback.awaits or "", 0)
    ]


def blocked_queues(storage: Storage, cursors: Iterable[Cursor]) -> list[QueuedDelivery]:
    """The deliveries that failed, with no retry rule, while their queues caught up. Oldest first."""
    found = [
        QueuedDelivery(cursor, setback)
        for cursor in cursors
        for status in BLOCKING
        for setback in storage.backlog.with_status(status, cursor.name)
        if is_queued(setback) and setback.subscriber in cursor.tracked
    ]
    return sorted(found, key=lambda unit: unit.setback.id)


def due_timers(storage: Storage, now: datetime, after: TimerRecord | None, most: int) -> list[TimerRecord]:
    timers = storage.timers.following(after and (after.at, after.serial), most)
    return [timer for timer in timers if timer.at <= now]


def projected(environment: Environment, seen: Overview) -> int:
    """How far the healthy projections have got, which is as far as a reaction may go."""
    reached = seen.last
    deploys = environment.deploys
    for name in environment.wiring.projection_cursor.subscribers:
        position = seen.positions.get(PROJECTION, _NOBODY).get(name, 0)
        if deploys and deploys.is_stale(name, position):
            continue
        blockers = environment.storage.backlog.queue(PROJECTION, name) if seen.has_backlog else ()
        if not any(setback.status in BLOCKING for setback in blockers):
            reached = min(reached, position)
    return reached
