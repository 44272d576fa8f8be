"""Setbacks in a dict, with an index for each way of finding them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from math import inf
from threading import RLock
from typing import Any, NamedTuple

from sortedcontainers import SortedList

from bounda_core._stores.interrupts import locked
from bounda_core._stores.memory.tables import Undo
from bounda_core._stores.records import ABSENT, Setback, Status


class _Indexes(NamedTuple):
    """Each entry is a tuple that ends in an id."""

    by_queue: SortedList
    by_status: SortedList
    by_due: SortedList
    by_awaited: SortedList

    def entries(self, setback: Setback) -> Iterator[tuple[SortedList, tuple[Any, ...]]]:
        yield self.by_queue, (setback.cursor, setback.queue, setback.id)
        yield self.by_status, (setback.status, setback.cursor, setback.id)
        if setback.due is not None:
            yield self.by_due, (setback.cursor, setback.subscriber, setback.due, setback.id)
        if setback.awaits is not None:
            yield self.by_awaited, (setback.awaits, setback.cursor, setback.position, setback.id)


class MemoryBacklog:
    __slots__ = ("_indexes", "_last_id", "_undo", "by_id", "lock")

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self._undo, self.lock = undo, lock
        self.by_id: dict[int, Setback] = {}
        self._last_id = 0
        self._indexes: _Indexes | None = None

    def save(self) -> Any:
        return self.by_id.copy(), self._last_id

    def restore(self, saved: Any) -> None:
        by_id, self._last_id = saved
        self.by_id, self._indexes = by_id.copy(), None

    def reindex(self) -> None:
        self._indexes = None

    def _indexed(self) -> _Indexes:
        if self._indexes is None:
            indexes = _Indexes(SortedList(), SortedList(), SortedList(), SortedList())
            for setback in self.by_id.values():
                for index, entry in indexes.entries(setback):
                    index.add(entry)
            self._indexes = indexes
        return self._indexes

    def is_empty(self) -> bool:
        return not self.by_id

    def get(self, id: int) -> Setback | None:
        return self.by_id.get(id)

    def put(self, setback: Setback) -> Setback:
        if not setback.id:
            self._last_id += 1
            setback = setback._replace(id=self._last_id)
        self._replace(setback.id, setback)
        return setback

    def remove(self, setback: Setback) -> None:
        self._replace(setback.id, None)

    def put_all(self, setbacks: Sequence[Setback]) -> list[Setback]:
        return [*map(self.put, setbacks)]

    def remove_all(self, setbacks: Sequence[Setback]) -> None:
        for setback in setbacks:
            self.remove(setback)

    def _replace(self, id: int, new: Setback | None) -> None:
        indexes, old = self._indexed(), self.by_id.get(id)
        self._undo.put(self.by_id, id, new or ABSENT)
        for index, entry in indexes.entries(old) if old else ():
            index.remove(entry)
        for index, entry in indexes.entries(new) if new else ():
            index.add(entry)

    def _in_queue(self, cursor: str, queue: str, after: int = 0, reverse: bool = False) -> Iterator[Setback]:
        entries = self._indexed().by_queue.irange((cursor, queue, after + 1), (cursor, queue, inf), reverse=reverse)
        return (self.by_id[entry[-1]] for entry in entries)

    @locked
    def first(self, cursor: str, queue: str) -> Setback | None:
        return next(self._in_queue(cursor, queue), None)

    @locked
    def last(self, cursor: str, queue: str) -> Setback | None:
        return next(self._in_queue(cursor, queue, reverse=True), None)

    @locked
    def queue(self, cursor: str, queue: str) -> list[Setback]:
        return list(self._in_queue(cursor, queue))

    @locked
    def waiting_behind(self, setback: Setback) -> int:
        return sum(other.status == "waiting" for other in self._in_queue(setback.cursor, setback.queue, setback.id))

    @locked
    def next_due(self, cursor: str, subscribers: Collection[str], after: datetime | None = None) -> Setback | None:
        by_due, firsts = self._indexed().by_due, []
        for name in subscribers:
            entry = next(by_due.irange((cursor, name) if after is None else (cursor, name, after, inf)), None)
            if entry and entry[:2] == (cursor, name):
                firsts.append(entry[2:])
        return self.by_id[min(firsts)[-1]] if firsts else None

    @locked
    def next_deferred(self, cursor: str, subscribers: Collection[str], reached: Mapping[str, int]) -> Setback | None:
        by_awaited = self._indexed().by_awaited
        firsts = []
        for name, position in reached.items() if by_awaited else ():
            entries = by_awaited.irange((name, cursor), (name, cursor, position, inf))
            entry = next((entry for entry in entries if self.by_id[entry[-1]].subscriber in subscribers), None)
            if entry:
                firsts.append(entry[2:])
        return self.by_id[min(firsts)[-1]] if firsts else None

    @locked
    def with_status(self, status: Status, cursor: str | None = None) -> Iterable[Setback]:
        wanted, found = (status,) if cursor is None else (status, cursor), []
        for entry in self._indexed().by_status.irange(wanted):
            if entry[: len(wanted)] != wanted:
                break
            found.append(self.by_id[entry[-1]])
        return found

    @locked
    def of(self, cursor: str, subscriber: str) -> list[Setback]:
        return sorted(s for s in self.by_id.values() if s.cursor == cursor and s.subscriber == subscriber)

    @locked
    def get_all(self, ids: Collection[int]) -> list[Setback]:
        return [self.by_id[id] for id in sorted(ids) if id in self.by_id]

    @locked
    def firsts(self, cursor: str, queues: Collection[str]) -> list[Setback]:
        return sorted(first for queue in queues for first in islice(self._in_queue(cursor, queue), 1))

    @locked
    def due_ids(self, cursor: str, subscriber: str, after: datetime | None, upto: datetime, most: int) -> list[int]:
        start = (cursor, subscriber) if after is None else (cursor, subscriber, after, inf)
        entries = self._indexed().by_due.irange(start, (cursor, subscriber, upto, inf))
        return [entry[-1] for entry in islice(entries, most)]

    @locked
    def oldest(self, status: Status, cursor: str) -> Setback | None:
        entry = next(self._indexed().by_status.irange((status, cursor), (status, cursor, inf)), None)
        return self.by_id[entry[-1]] if entry else None

    @locked
    def cursors_with_work(self, due_by: datetime, statuses: Collection[Status]) -> set[str]:
        indexes = self._indexed()
        found = {cursor for cursor, _, due, _ in _first_of_each_pair(indexes.by_due) if due <= due_by}
        return found | {cursor for status, cursor, _ in _first_of_each_pair(indexes.by_status) if status in statuses}


def _first_of_each_pair(index: SortedList) -> Iterator[tuple[Any, ...]]:
    """Of the entries that begin with the same two texts, it looks only at the first."""
    entry = next(iter(index), None)
    while entry:
        yield entry
        entry = next(index.irange((entry[0], entry[1] + "\0")), None)
