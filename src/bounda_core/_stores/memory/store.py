"""The store in memory, and its transactions."""

import sys
from collections.abc import Callable
from threading import RLock
from typing import Any, NamedTuple, TypeVar

from bounda_core._model.values.times import Clock
from bounda_core._stores.interrupts import is_held
from bounda_core._stores.memory.backlog import MemoryBacklog
from bounda_core._stores.memory.erasing import MemoryErasing
from bounda_core._stores.memory.tables import (
    MemoryEvents,
    MemoryNotes,
    MemoryOutcomes,
    MemoryProgress,
    MemoryRows,
    MemoryTimers,
    Undo,
)
from bounda_core._stores.protocol import NESTED_WRITE, LaneLock, Storage, StoreError
from bounda_core._stores.records import Overview, Positions

T = TypeVar("T")


class MemoryStore:
    """Keeps everything in this process. A new app on the same object carries on where the last one stopped."""

    # Whether an app made it for itself, so that no other release can ever open it.
    _is_private = False

    def __init__(self) -> None:
        self._storage = MemoryStorage()

    def _open(self) -> Storage:
        return self._storage

    def close(self) -> None:
        """Does nothing: there is nothing to release."""


def store_for(positions: Positions) -> MemoryStore:
    """A new store that already knows these subscribers. Registering them is slow beside the rest of a new app."""
    store = MemoryStore()
    store._is_private = True
    store._storage.progress.by_cursor = positions
    return store


def is_private(store: object) -> bool:
    return isinstance(store, MemoryStore) and store._is_private


class Saved(NamedTuple):
    """A copy of what each part of a store holds, in a form that only that part knows."""

    events: Any
    outcomes: Any
    progress: Any
    rows: Any
    timers: Any
    backlog: Any
    notes: Any


class MemoryStorage:
    """One lock lets one thread at a time read or write."""

    __slots__ = (
        "_lanes",
        "_lock",
        "_saved",
        "_undo",
        "backlog",
        "erasing",
        "events",
        "notes",
        "outcomes",
        "progress",
        "rows",
        "timers",
    )

    keeps_objects = True
    longest_key = sys.maxsize
    max_size = sys.maxsize

    def __init__(self) -> None:
        self._lock = lock = RLock()
        self._undo = undo = Undo()
        self._lanes: dict[str | None, LaneLock] = {}
        # What was last saved or restored, until a write changes anything.
        self._saved: Saved | None = None
        self.events = MemoryEvents(undo)
        self.outcomes = MemoryOutcomes(undo)
        self.progress = MemoryProgress(undo, lock)
        self.rows = MemoryRows(undo)
        self.timers = MemoryTimers(undo, lock)
        self.backlog = MemoryBacklog(undo, lock)
        self.notes = MemoryNotes(undo, lock)
        self.erasing = MemoryErasing(self.events, self.outcomes, self.timers, self.notes)

    def save(self) -> Saved:
        """All that it holds. The same value is given again for as long as nothing changes."""
        if self._saved is None:
            self._saved = Saved(
                self.events.save(),
                self.outcomes.save(),
                self.progress.by_cursor,
                self.rows.save(),
                self.timers.save(),
                self.backlog.save(),
                self.notes.by_kind,
            )
        return self._saved

    def is_as(self, saved: Saved) -> bool:
        """True only if nothing has changed since that was saved or restored."""
        return self._saved is saved

    def restore(self, saved: Saved) -> None:
        if not self.is_as(saved):
            events, outcomes, progress, rows, timers, backlog, notes = self._saved = saved
            self.events.restore(events)
            self.outcomes.restore(outcomes)
            self.progress.by_cursor = progress
            self.rows.restore(rows)
            self.timers.restore(timers)
            self.backlog.restore(backlog)
            self.notes.restore(notes)

    def error(self, cause: str) -> StoreError:
        return StoreError(f"The store in memory {cause}")

    def read(self, work: Callable[..., T], /, *arguments: Any) -> T:
        return work(*arguments) if is_held(self._lock) else self.write(work, *arguments)

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True, instance: str | None = None) -> T:
        lock = self._lock
        if is_held(lock):
            raise self.error(NESTED_WRITE)
        # This is `surely`, written out so that a write that succeeds pays for no clean-up.
        try:
            try:
                lock.acquire()
                result = work(*arguments)
                if self._undo:
                    self._saved = None
                    self._undo.clear()
                lock.release()
                return result
            except BaseException:
                self._abandon()
                raise
        except BaseException:
            self._abandon()
            raise

    def _abandon(self) -> None:
        if not is_held(self._lock):
            return
        if self._undo:
            self._saved = None
            self._undo.roll_back()
            self.timers.reindex()
            self.backlog.reindex()
            self._undo.clear()
        self._lock.release()

    def overview(self) -> Overview:
        # Another thread's write may yet be undone, so wait for its end. Without one no lock is needed: threads only
        # switch at a call or a loop, and there is none between this question and the count of events.
        if self._undo and not is_held(self._lock):
            return self.write(self.overview)
        timer = self.timers.first
        positions = self.progress.by_cursor
        revision = self.notes.revision
        return Overview(len(self.events.log), len(self.backlog.by_id) > 0, timer and timer.at, positions, revision)

    def in_transaction(self) -> bool:
        return is_held(self._lock)

    def is_lane_wanted(self, lane: str | None) -> bool:
        return False

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        return lambda: None

    def clock_for(self, clock: Clock) -> Clock:
        return clock

    def lane_lock(self, lane: str | None) -> LaneLock:
        return self._lanes.get(lane) or self._lanes.setdefault(lane, RLock())
