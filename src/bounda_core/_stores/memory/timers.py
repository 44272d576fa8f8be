"""Timers in dicts, with an index by time."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from threading import RLock
from typing import Any

from sortedcontainers import SortedList

from bounda_core._stores.interrupts import locked
from bounda_core._stores.memory.undo import Undo, copy_of_each
from bounda_core._stores.records import ABSENT, Ending, TimerRecord

_NONE: Mapping[str, TimerRecord] = {}


class MemoryTimers:
    __slots__ = ("_index", "_pending", "_serial", "_undo", "ended", "first", "lock")

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self._undo, self.lock = undo, lock
        self._pending: dict[str, dict[str, TimerRecord]] = {}
        self.ended: dict[tuple[str, str], Ending] = {}
        self._serial = [0]
        # Most stories only ever ask for the first timer, so the index of all of them is made on demand.
        self.first: TimerRecord | None = None
        self._index: SortedList | None = None

    def save(self) -> Any:
        return copy_of_each(self._pending), self.ended.copy(), self._serial[0], self.first

    def restore(self, saved: Any) -> None:
        pending, ended, self._serial[0], self.first = saved
        self._pending, self.ended, self._index = copy_of_each(pending), ended.copy(), None

    def reindex(self) -> None:
        self._index = None
        self.first = min((timer for timers in self._pending.values() for timer in timers.values()), default=None)

    def last_serial(self) -> int:
        return self._serial[0]

    def new_serial(self) -> int:
        return self.last_serial() + 1

    def get(self, ref: str, id: str) -> TimerRecord | Ending | None:
        return self._pending.get(ref, _NONE).get(id) or self.ended.get((ref, id))

    def arm(self, timer: TimerRecord) -> None:
        undo = self._undo
        undo.append((self._serial, 0, self._serial[0]))
        self._serial[0] = timer.serial
        timers = self._pending.setdefault(timer.ref, {})
        replaced = timers.get(timer.id)
        undo.put(timers, timer.id, timer)
        undo.put(self.ended, (timer.ref, timer.id), ABSENT)
        if self._index is not None:
            self._index.add(timer)
        if self.first is None or timer < self.first:
            self.first = timer
        if replaced:
            self._unindex(replaced)

    def end(self, timer: TimerRecord, ending: Ending) -> None:
        undo, timers = self._undo, self._pending[timer.ref]
        undo.put(self.ended, (timer.ref, timer.id), ending)
        undo.put(timers, timer.id, ABSENT)
        if not timers:
            undo.put(self._pending, timer.ref, ABSENT)
        self._unindex(timer)

    def _unindex(self, timer: TimerRecord) -> None:
        if self._index is not None:
            self._index.remove(timer)
        if self.first and self.first.serial == timer.serial:
            self.first = next(iter(self._indexed()), None) if self._pending else None

    def _indexed(self) -> SortedList:
        if self._index is None:
            self._index = SortedList(self.pending(None))
        return self._index

    @locked
    def pending(self, ref: str | None) -> list[TimerRecord]:
        groups = self._pending.values() if ref is None else [self._pending.get(ref, {})]
        return sorted([timer for timers in groups for timer in timers.values()])

    def following(self, after: tuple[datetime, int] | None, most: int) -> Sequence[TimerRecord]:
        first = self.first
        if first is None:
            return ()
        if most == 1 and (after is None or first[:2] > after):
            return (first,)
        return self._search(after, most)

    @locked
    def _search(self, after: tuple[datetime, int] | None, most: int) -> list[TimerRecord]:
        return list(islice(self._indexed().irange(after and (after[0], after[1] + 1)), most))
