"""A store that lives as long as its object."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from threading import RLock
from typing import Any

from sortedcontainers import SortedList

from bounda_core._model.aggregate import Ref
from bounda_core._model.recorded import Recorded
from bounda_core._model.wiring import Wiring
from bounda_core._stores.protocol import ABSENT, Call, Changes, Decision, Ending, ScheduleReceipt, Storage, Timer

_EMPTY: Mapping[str, Any] = {}
_Entry = tuple[datetime, int, Timer]


class MemoryStore:
    """Keeps everything in this process. A new app on the same object carries on where the last one stopped."""

    def __init__(self) -> None:
        self._storage = MemoryStorage()

    def _open(self, wiring: Wiring) -> Storage:
        return self._storage

    def close(self) -> None:
        """Does nothing: there is nothing to release."""


class MemoryStorage:
    """No write here can fail, so one lock makes a group of them atomic."""

    def __init__(self) -> None:
        self.lock = self.reading = self.writing = RLock()
        self.dispatching = RLock()
        self.log: list[Recorded] = []
        self.streams: dict[str, list[Recorded]] = {}
        self.outcomes: dict[tuple[int, str, str], Decision | ScheduleReceipt] = {}
        self.positions: dict[str, int] = {}
        self.tables: dict[str, dict[str, Any]] = {}
        self.pending: dict[str, dict[str, Timer]] = {}
        self.ended: dict[tuple[str, str], Ending] = {}
        self.serial = 0
        # The pending timers as (time, serial, timer). Most stores only ever need the first, so the rest waits.
        self._first: _Entry | None = None
        self._queue: SortedList | None = None

    def copy_from(self, other: "MemoryStorage") -> None:
        self.log = other.log.copy()
        self.streams = {key: stream.copy() for key, stream in other.streams.items()}
        self.outcomes = other.outcomes.copy()
        self.positions = other.positions.copy()
        self.tables = {name: table.copy() for name, table in other.tables.items()}
        self.pending = {key: timers.copy() for key, timers in other.pending.items()}
        self.ended = other.ended.copy()
        self.serial = other.serial
        self._first, self._queue = other._first, None

    def last_position(self) -> int:
        return len(self.log)

    def read(self, after: int, upto: int) -> Sequence[Recorded]:
        return self.log[after:upto]

    def stream(self, ref: Ref, after_version: int) -> Iterable[Recorded]:
        return self.streams.get(ref._key, ())[after_version:]

    def append(self, records: Sequence[Recorded]) -> None:
        self.streams.setdefault(records[0].source._key, []).extend(records)
        self.log += records

    def recall(self, call: Call) -> Decision | ScheduleReceipt | None:
        return self.outcomes.get((call.position, call.ref._key, call.id))

    def remember(self, call: Call, outcome: Decision | ScheduleReceipt) -> None:
        self.outcomes[call.position, call.ref._key, call.id] = outcome

    def forget(self, call: Call) -> None:
        self.outcomes.pop((call.position, call.ref._key, call.id), None)

    def cursors(self) -> Mapping[str, int]:
        return self.positions

    def advance(self, cursor: str, position: int, changes: Changes | None = None) -> None:
        if not changes:
            self.positions[cursor] = position
            return
        with self.lock:
            for name, rows in changes.items():
                table = self.tables.setdefault(name, {})
                for key, row in rows.items():
                    if row is ABSENT:
                        table.pop(key, None)
                    else:
                        table[key] = row
            self.positions[cursor] = position

    def reset(self, table: str) -> None:
        with self.lock:
            self.tables.pop(table, None)
            self.positions.pop(table, None)

    def check(self, table: str, value: Any) -> None:
        pass

    def row(self, table: str, key: str) -> Any:
        return self.tables.get(table, _EMPTY).get(key, ABSENT)

    def keys(self, table: str) -> list[str]:
        with self.lock:
            return sorted(self.tables.get(table, _EMPTY))

    def count(self, table: str) -> int:
        return len(self.tables.get(table, _EMPTY))

    def armings(self) -> int:
        return self.serial

    def timer(self, ref: Ref, command_id: str) -> Timer | Ending | None:
        with self.lock:
            return self.pending.get(ref._key, _EMPTY).get(command_id) or self.ended.get((ref._key, command_id))

    def arm(self, timer: Timer) -> None:
        timers = self.pending.setdefault(timer.ref._key, {})
        replaced, entry = timers.get(timer.command_id), _entry(timer)
        timers[timer.command_id] = timer
        if self._queue is not None:
            self._queue.add(entry)
        if self._first is None or entry < self._first:
            self._first = entry
        if replaced:
            self._dequeue(replaced)
        self.ended.pop((timer.ref._key, timer.command_id), None)
        self.serial = timer._serial

    def end_timer(self, timer: Timer, ending: Ending) -> None:
        key = timer.ref._key
        del self.pending[key][timer.command_id]
        if not self.pending[key]:
            del self.pending[key]
        self._dequeue(timer)
        self.ended[key, timer.command_id] = ending

    def _dequeue(self, timer: Timer) -> None:
        if self._queue is not None:
            self._queue.remove(_entry(timer))
        if self._first and self._first[1] == timer._serial:
            self._first = self._in_order()[0] if self.pending else None

    def _in_order(self) -> SortedList:
        if self._queue is None:
            self._queue = SortedList(map(_entry, self.timers(None)))
        return self._queue

    def timers(self, ref: Ref | None) -> list[Timer]:
        with self.lock:
            groups = self.pending.values() if ref is None else [self.pending.get(ref._key, {})]
            return sorted([timer for timers in groups for timer in timers.values()], key=_entry)

    def next_timer(self, after: tuple[datetime, float] | None) -> Timer | None:
        first = self._first
        if first is None or after is None or first[:2] > after:
            return first and first[2]
        with self.lock:
            queue = self._in_order()
            index = queue.bisect_left((after[0], after[1] + 1))
            return queue[index][2] if index < len(queue) else None


def _entry(timer: Timer) -> _Entry:
    return timer.at, timer._serial, timer
