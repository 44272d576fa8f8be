"""Copying the state of an app on a MemoryStore, and telling two states apart."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Any, Literal, NamedTuple, cast

from bounda_core._model.values.times import wind
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.app import App, runtime_of
from bounda_core._runtime.backlog import BLOCKING, is_queued
from bounda_core._runtime.commands.states import Loaded
from bounda_core._runtime.facts import Reading
from bounda_core._stores.memory.store import MemoryStorage, Saved
from bounda_core._stores.records import FROM_A_CALLER, EventRecord, Place, Setback

# What somebody looks at, and so what must tell two stores apart. Besides the runtime's readings, these are the
# positions and causes of events, the list of failures, the order of all timers, and the times of one class of event.
# With "clock", somebody moves the clock, so any timer may come due. With "progress", somebody may see whether a
# delivery has ended while others still wait, as from the state of a process.
Detail = Reading | Literal["places", "failures", "timers", "clock", "progress"] | type


class Snapshot(NamedTuple):
    storage: Saved
    states: OrderedDict[str, Loaded]
    errors: dict[Place, BaseException]
    now: datetime


class StoredEvent(NamedTuple):
    # Its instance and its version. Unlike its position, they do not depend on what other instances have recorded.
    id: tuple[str, int]
    name: str


class Snapshots:
    """Takes and restores those of one app, which must be on the memory store."""

    def __init__(self, app: App) -> None:
        runtime = runtime_of(app)
        self._storage = cast(MemoryStorage, runtime.environment.storage)
        self._states = runtime.states
        self._failures = runtime.failure_log
        self._clock = app.clock

    def take(self) -> Snapshot:
        return Snapshot(
            self._storage.save(), self._states.cache.copy(), self._failures.errors.copy(), self._clock.now()
        )

    def restore(self, snapshot: Snapshot) -> None:
        saved, states, errors, now = snapshot
        self._storage.restore(saved)
        self._states.cache = states.copy()
        self._failures.errors = errors.copy()
        wind(self._clock, now)

    def has_store_of(self, snapshot: Snapshot) -> bool:
        """True only if the store has not changed since this snapshot was taken or restored."""
        return self._storage.is_as(snapshot.storage)

    def events(self, after: int, upto: int | None = None) -> list[StoredEvent]:
        return [StoredEvent((r.ref, r.version), r.name) for r in self._storage.events.log[after:upto]]


class Contents(NamedTuple):
    """All in a store that can still have an effect."""

    past: Hashable
    queues: Hashable
    # When the events that are still to be delivered were recorded, and where.
    stamps: Hashable
    setbacks: Hashable
    outcomes: Hashable
    rows: Hashable
    deadlines: Hashable
    later_timers: Hashable
    ended_timers: Hashable


class Prospects(NamedTuple):
    retries: tuple[datetime, ...]
    # Deliveries that only wait for their turn in a concurrent lane do not count.
    has_backlog: bool
    has_blocked_queue: bool


def contents(
    app: App, since: int, horizon: datetime, details: set[Detail], digest: Callable[[Any], Hashable]
) -> tuple[Contents, Prospects]:
    """Of the store beyond its first `since` events, for a clock that stays before `horizon`."""
    environment = runtime_of(app).environment
    storage = cast(MemoryStorage, environment.storage)
    wiring = environment.wiring
    log = storage.events.log
    positions = storage.progress.positions()
    sees_all = "envelopes" in details or "lag" in details
    if "envelopes" in details:
        past: Hashable = tuple([(*_place(r), digest(r.data), r.at) for r in log[since:]])
    elif "order" in details:
        past = tuple([(r.ref, digest(r.data)) for r in log[since:]])
    else:
        past = frozenset([(r.ref, r.version, digest(r.data)) for r in log[since:]])

    queues: list[Hashable] = []
    pending: list[EventRecord] = []
    for table in wiring.tables:
        unread = [r for r in log[positions[PROJECTION][table.projection] :] if table.listeners.get(r.name)]
        pending += unread
        queues.append(tuple([(r.ref, r.version) for r in unread]))
    # A delivery takes the projections up to its event, so while they are behind, the order across queues counts.
    sees_places = sees_all or "places" in details or bool(pending)
    # By position, how the ids begin that can still be repeated. A caller's `command_id` always can, whatever it is.
    # A reaction's calls only can while its event is next, or set aside.
    repeatable: dict[int, tuple[str, ...]] = {FROM_A_CALLER: ("",)}
    for name, cursor in wiring.cursors.items():
        if not cursor.subscribers:
            continue
        reached = [*map(positions[name].__getitem__, cursor.subscribers)]
        if queue := [r for r in log[min(reached) :] if cursor.listeners.get(r.name) and not r.history]:
            first = queue[0].position
            repeatable[first] = (*repeatable.get(first, ()), *cursor.subscribers)
            queues.append((*[(r.ref, r.version) for r in queue], *[position >= first for position in reached]))
            pending += queue
        else:
            queues.append(None)
    backlog = sorted(storage.backlog.by_id.values())
    setbacks = []
    for setback in backlog:
        if position := setback.position:
            repeatable[position] = (*repeatable.get(position, ()), setback.subscriber)
            pending.append(record := log[position - 1])
        # Ids give the order, but their values tell nothing more. The frames of a traceback follow from the rest.
        since_when = setback.first_failed_at if sees_all or "failures" in details else None
        bare = setback._replace(id=0, position=0, first_failed_at=since_when, traceback="")
        setbacks.append((bare, position and (record.ref, record.version)))
    stamps: set[Hashable] = {(r.ref, r.version, r.at) for r in pending if sees_all or r.data.__class__ in details}
    if sees_places:
        stamps.update(map(_place, pending))
    if "lag" in details:
        stamps.update([(cursor, *entry) for cursor in positions for entry in positions[cursor].items()])
    outcomes = []
    for call, data in storage.outcomes.by_call.items():
        # The id of a reaction's call begins with the subscriber's name.
        if call.id.startswith(repeatable.get(call.position, ())):
            outcomes.append((call.position == FROM_A_CALLER, call.ref, call.id, digest(data)))
    sees_causes = sees_all or "places" in details
    timers = [
        (t.at, t.ref, t.id, digest(t.data), digest(t.context), sees_causes and (t.origin, t.metadata))
        for t in storage.timers.pending(None)
    ]
    later = [timer for timer in timers if timer[0] > horizon]
    found = Contents(
        past,
        tuple(queues),
        frozenset(stamps),
        tuple(setbacks),
        frozenset(outcomes),
        frozenset(
            [(name, key, digest(row)) for name, rows in storage.rows.tables.items() for key, row in rows.items()]
        ),
        tuple(timers[: len(timers) - len(later)]),
        tuple(later if "timers" in details or "clock" in details else sorted(later, key=lambda timer: timer[1])),
        frozenset(storage.timers.ended.items()),
    )
    retries = tuple(sorted([setback.due for setback in backlog if setback.due]))
    is_blocked = any(setback.status in BLOCKING and is_queued(setback) for setback in backlog)
    has_backlog = not all(_only_waits_its_turn(setback, wiring) for setback in backlog)
    return found, Prospects(retries, has_backlog, is_blocked)


def _only_waits_its_turn(setback: Setback, wiring: Wiring) -> bool:
    """Whether a concurrent lane has put it in its queue, and nothing has gone wrong with it."""
    cursor = wiring.cursors.get(setback.cursor)
    is_concurrent = cursor is not None and cursor.concurrency > 1
    return is_concurrent and setback.status in ("ready", "waiting") and not setback.error


def _place(record: EventRecord) -> tuple[Hashable, ...]:
    return record.ref, record.version, record.position, record.command_id, record.origin, record.metadata
