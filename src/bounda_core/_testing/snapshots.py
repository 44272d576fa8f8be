"""Copying the state of an app on a MemoryStore, and telling two states apart."""

from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Any, NamedTuple, cast

from bounda_core._model.handlers import PROJECTION
from bounda_core._runtime.app import App, parts_of
from bounda_core._runtime.clock import wind
from bounda_core._runtime.facts import Reading
from bounda_core._runtime.setbacks import Place
from bounda_core._runtime.states import Loaded
from bounda_core._stores.memory.store import MemoryStorage, Saved
from bounda_core._stores.records import EventRecord


class Snapshot(NamedTuple):
    storage: Saved
    states: dict[str, Loaded]
    errors: dict[Place, BaseException]
    now: datetime


class Snapshots:
    """Takes and restores those of one app, which must be on the memory store."""

    def __init__(self, app: App) -> None:
        reach, scheduler = parts_of(app)
        self._storage = cast(MemoryStorage, reach.environment.storage)
        self._states, self._failures, self._clock = reach.states, scheduler.failures, app.clock

    def take(self) -> Snapshot:
        return Snapshot(
            self._storage.save(), self._states.cache.copy(), self._failures.errors.copy(), self._clock.now()
        )

    def restore(self, snapshot: Snapshot) -> None:
        saved, states, errors, now = snapshot
        self._storage.restore(saved)
        self._states.cache, self._failures.errors = states.copy(), errors.copy()
        wind(self._clock, now)

    def has_store_of(self, snapshot: Snapshot) -> bool:
        """True only if the store has not changed since this snapshot was taken or restored."""
        return self._storage.is_as(snapshot.storage)


def contents(app: App, since: int, readings: set[Reading], digest: Callable[[Any], Hashable]) -> list[Hashable]:
    """All in the store that can still have an effect, beyond its first `since` events.

    How the events of different instances interleave, and when handled ones were recorded, is left out unless it is
    among the `readings`, since nothing else can show it.
    """
    environment = parts_of(app)[0].environment
    storage, wiring = cast(MemoryStorage, environment.storage), environment.wiring
    log, positions = storage.events.log, storage.progress.positions()
    if "envelopes" in readings:
        past: Hashable = tuple([(r.ref, digest(r.data), r.at, r.command_id) for r in log[since:]])
    elif "order" in readings:
        past = tuple([(r.ref, digest(r.data)) for r in log[since:]])
    else:
        past = frozenset([(r.ref, r.version, digest(r.data)) for r in log[since:]])

    queues: list[Hashable] = []
    for table in wiring.tables:
        unread = log[positions[PROJECTION][table.projection] :]
        queues.append(tuple([_envelope(r) for r in unread if table.listeners.get(r.name)]) if unread else ())
    # A reaction's calls can only be repeated while its event is next, or set aside. Those of senders, at 0, any time.
    repeatable = {0}
    for name, cursor in wiring.cursors.items():
        if not cursor.subscribers:
            continue
        reached = [*map(positions[name].__getitem__, cursor.subscribers)]
        if queue := [r for r in log[min(reached) :] if cursor.listeners.get(r.name) and not r.history]:
            repeatable.add(queue[0].position)
            queues.append((*map(_envelope, queue), *[position >= queue[0].position for position in reached]))
        else:
            queues.append(None)
    setbacks = []
    for setback in sorted(storage.backlog.by_id.values()):
        repeatable.add(setback.position)
        # Ids give the order, but their values tell nothing more. The frames of a traceback follow from the rest.
        setbacks.append((setback[1:-1], setback.position and _envelope(log[setback.position - 1])))
    timers = storage.timers.pending(None)
    return [
        past,
        tuple(queues),
        tuple(setbacks),
        frozenset([(cursor, *entry) for cursor in positions for entry in positions[cursor].items()])
        if "lag" in readings
        else None,
        frozenset([(call, digest(data)) for call, data in storage.outcomes.by_call.items() if call[0] in repeatable]),
        frozenset(
            [(name, key, digest(row)) for name, rows in storage.rows.tables.items() for key, row in rows.items()]
        ),
        tuple([(t.ref, t.id, t.at, digest(t.data), digest(t.context)) for t in timers]),
        frozenset(storage.timers.ended.items()),
    ]


def _envelope(record: EventRecord) -> Hashable:
    return record.ref, record.version, record.position, record.at, record.command_id
