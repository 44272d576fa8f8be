"""The tables of the memory store, as lists and dicts. Each change is first noted in the write's `Undo`."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from threading import RLock
from typing import Any

from sortedcontainers import SortedList

from bounda_core._model.metadata import NO_METADATA
from bounda_core._stores.interrupts import locked
from bounda_core._stores.key_ranges import ALL_KEYS, KeyRange
from bounda_core._stores.protocol import StoreError, out_of_step
from bounda_core._stores.records import (
    ABSENT,
    NO_TERMS,
    CallId,
    Ending,
    EventRecord,
    IndexProgress,
    NoteKind,
    Origin,
    Positions,
    Terms,
    TimerRecord,
)

_EMPTY: Mapping[str, Any] = {}
_NO_KINDS: tuple[int, frozenset[tuple[str, str]]] = 0, frozenset()

# A table, and one of its indexes.
_Place = tuple[str, str]


class Undo(list[tuple[Any, Any, Any]]):
    """Each entry is a container, a key or a slice, and what was there. It is noted before the change is made."""

    __slots__ = ()

    def put(self, target: dict[Any, Any], key: object, value: object) -> None:
        """Set a key, or delete it if `value` is ABSENT."""
        self.append((target, key, target.get(key, ABSENT)))
        if value is ABSENT:
            target.pop(key, None)
        else:
            target[key] = value

    def roll_back(self) -> None:
        """The entries stay, so this can be done again if it is cut short."""
        for target, key, value in reversed(self):
            if value is ABSENT:
                target.pop(key, None)
            else:
                target[key] = value


def copy_of_each(containers: dict[Any, Any]) -> dict[Any, Any]:
    return {key: container.copy() for key, container in containers.items()}


class MemoryEvents:
    __slots__ = ("_kinds", "_streams", "_undo", "log")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self.log: list[EventRecord] = []
        self._streams: dict[str, list[EventRecord]] = {}
        # Up to a position. They are only gathered when an app opens, so that an append need not.
        self._kinds = _NO_KINDS

    def save(self) -> Any:
        return self.log.copy(), copy_of_each(self._streams), self._kinds

    def restore(self, saved: Any) -> None:
        log, streams, self._kinds = saved
        self.log, self._streams = log.copy(), copy_of_each(streams)

    def last(self) -> int:
        return len(self.log)

    def between(self, after: int, upto: int) -> Iterable[EventRecord]:
        # Not a slice, which would go on giving what has been forgotten since.
        return map(self.log.__getitem__, range(after, min(upto, len(self.log))))

    def of(self, ref: str, after_version: int) -> Iterable[EventRecord]:
        return self._streams.get(ref, ())[after_version:]

    def rewrite(self, record: EventRecord) -> None:
        for records, index in (self.log, record.position - 1), (self._streams[record.ref], record.version - 1):
            self._undo.append((records, index, records[index]))
            records[index] = record
        self._kinds = _NO_KINDS

    def count(self, names: Collection[str], after: int, upto: int) -> int:
        return sum(record.name in names for record in self.log[after:upto])

    def kinds(self) -> Collection[tuple[str, str]]:
        after, kinds = self._kinds
        kinds = kinds.union([(record.ref.partition("/")[0], record.name) for record in self.log[after:]])
        if not self._undo:  # Or a write that may yet be undone has added to the log.
            self._kinds = len(self.log), kinds
        return kinds

    def once_placed(self, action: Callable[[Sequence[EventRecord]], None], records: Sequence[EventRecord]) -> None:
        action(records)

    def append(
        self,
        ref: str,
        version: int,
        events: Sequence[tuple[str, Any]],
        at: datetime,
        command_id: str,
        history: bool,
        origin: Origin | None = None,
        salt: str | None = None,
        metadata: str = NO_METADATA,
        trace: str | None = None,
    ) -> Sequence[EventRecord]:
        log, stream = self.log, self._streams.setdefault(ref, [])
        if len(stream) != version:
            raise StoreError(f"The store in memory {out_of_step(ref, version, len(stream))}")
        position, records = len(log), []
        self._undo += (log, slice(position, None), ()), (stream, slice(version, None), ())
        for name, data in events:
            position += 1
            version += 1
            fields = position, ref, version, name, data, at, command_id, history, origin, salt, metadata, trace
            records.append(tuple.__new__(EventRecord, fields))
        stream += records
        log += records
        return records


class MemoryOutcomes:
    __slots__ = ("_undo", "by_call")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self.by_call: dict[CallId, Any] = {}

    def save(self) -> Any:
        return self.by_call.copy()

    def restore(self, saved: Any) -> None:
        self.by_call = saved.copy()

    def get(self, call: CallId) -> Any:
        return self.by_call.get(call)

    def put(self, call: CallId, data: Any) -> None:
        self._undo.put(self.by_call, call, data)

    def remove(self, call: CallId) -> None:
        self._undo.put(self.by_call, call, ABSENT)


class MemoryProgress:
    """Its dicts are replaced, never changed, so whoever has read them needs no copy."""

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self._undo = undo
        self.lock = lock
        self.by_cursor: Positions = {}

    @locked
    def positions(self) -> Positions:
        return self.by_cursor

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        old = self.by_cursor
        stored = old.get(cursor, _EMPTY)
        if stored is not before and not before.items() <= stored.items():
            return False
        self._undo.append((self.__dict__, "by_cursor", old))
        self.by_cursor = {**old, cursor: {**stored, **after}}
        return True

    def remove(self, cursor: str, subscriber: str) -> None:
        new = dict(self.by_cursor)
        others = {name: position for name, position in new.pop(cursor, _EMPTY).items() if name != subscriber}
        if others:
            new[cursor] = others
        self._undo.put(self.__dict__, "by_cursor", new)


class MemoryNotes:
    """Its dicts are replaced, never changed."""

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self._undo = undo
        self.lock = lock
        self.by_kind: Mapping[str, Mapping[str, str]] = _EMPTY
        self.revision = 0

    def restore(self, by_kind: Mapping[str, Mapping[str, str]]) -> None:
        if by_kind is not self.by_kind:
            self.by_kind = by_kind
            self.revision += 1

    def names(self, kind: NoteKind) -> list[str]:
        return list(self.of(kind))

    def get(self, kind: NoteKind, name: str) -> str | None:
        return self.of(kind).get(name)

    @locked
    def of(self, kind: NoteKind) -> Mapping[str, str]:
        return self.by_kind.get(kind, _EMPTY)

    def put(self, kind: NoteKind, name: str, text: str | None) -> None:
        notes = {other: kept for other, kept in self.of(kind).items() if other != name}
        if text is not None:
            notes[name] = text
        self._undo.put(self.__dict__, "by_kind", {**self.by_kind, kind: notes})
        self._undo.put(self.__dict__, "revision", self.revision + 1)


class MemoryTimers:
    __slots__ = ("_index", "_pending", "_serial", "_undo", "ended", "first", "lock", "past")

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self._undo, self.lock = undo, lock
        self._pending: dict[str, dict[str, TimerRecord]] = {}
        self.ended: dict[tuple[str, str], Ending] = {}
        # A SQL store keeps the records of those, so a story that searches for what was forgotten must find them too.
        self.past: dict[tuple[str, str], TimerRecord] = {}
        self._serial = [0]
        # Most stories only ever ask for the first timer, so the index of all of them is made on demand.
        self.first: TimerRecord | None = None
        self._index: SortedList | None = None

    def save(self) -> Any:
        return copy_of_each(self._pending), self.ended.copy(), self._serial[0], self.first, self.past.copy()

    def restore(self, saved: Any) -> None:
        pending, ended, self._serial[0], self.first, past = saved
        self.past = past.copy()
        self._pending, self.ended, self._index = copy_of_each(pending), ended.copy(), None

    def reindex(self) -> None:
        self._index = None
        self.first = min((timer for timers in self._pending.values() for timer in timers.values()), default=None)

    def last_serial(self) -> int:
        return self._serial[0]

    def new_serial(self) -> int:
        return self.last_serial() + 1

    def get(self, ref: str, id: str) -> TimerRecord | Ending | None:
        return self._pending.get(ref, _EMPTY).get(id) or self.ended.get((ref, id))

    def arm(self, timer: TimerRecord) -> None:
        undo = self._undo
        undo.append((self._serial, 0, self._serial[0]))
        self._serial[0] = timer.serial
        timers = self._pending.setdefault(timer.ref, {})
        replaced = timers.get(timer.id)
        undo.put(timers, timer.id, timer)
        undo.put(self.ended, (timer.ref, timer.id), ABSENT)
        undo.put(self.past, (timer.ref, timer.id), ABSENT)
        if self._index is not None:
            self._index.add(timer)
        if self.first is None or timer < self.first:
            self.first = timer
        if replaced:
            self._unindex(replaced)

    def rewrite(self, timer: TimerRecord) -> None:
        if (timer.ref, timer.id) in self.past:
            self._undo.put(self.past, (timer.ref, timer.id), timer)
            return
        self._undo.put(self._pending[timer.ref], timer.id, timer)
        self.reindex()

    def end(self, timer: TimerRecord, ending: Ending) -> None:
        undo, timers = self._undo, self._pending[timer.ref]
        undo.put(self.ended, (timer.ref, timer.id), ending)
        undo.put(self.past, (timer.ref, timer.id), timer)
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
    def earliest_since(self, serial: int) -> TimerRecord | None:
        timers = (timer for timers in self._pending.values() for timer in timers.values())
        return min((timer for timer in timers if timer.serial > serial), default=None)

    @locked
    def _search(self, after: tuple[datetime, int] | None, most: int) -> list[TimerRecord]:
        return list(islice(self._indexed().irange(after and (after[0], after[1] + 1)), most))


class MemoryRows:
    __slots__ = ("_keys", "_progress", "_terms", "_undo", "tables")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self.tables: dict[str, dict[str, Any]] = {}
        # The inner dicts of this one are replaced, never changed.
        self._progress: dict[str, Mapping[str, IndexProgress]] = {}
        self._terms: dict[_Place, dict[str, int]] = {}
        # The sorted keys under each term. They follow from `_terms`, so an undo only has to forget them.
        self._keys: dict[_Place, dict[int, list[str]]] = {}

    def save(self) -> Any:
        indexes = (self._progress.copy(), copy_of_each(self._terms)) if self._progress else None
        return copy_of_each(self.tables), indexes

    def restore(self, saved: Any) -> None:
        tables, indexes = saved
        self.tables = copy_of_each(tables)
        if indexes or self._progress:
            built, terms = indexes or ({}, {})
            self._progress, self._terms, self._keys = built.copy(), copy_of_each(terms), {}

    def get(self, table: str, key: str) -> Any:
        return self.tables.get(table, _EMPTY).get(key, ABSENT)

    def keys(self, table: str, keys: KeyRange = ALL_KEYS) -> list[str]:
        stored = self.tables.get(table, _EMPTY)
        return sorted(stored if keys is ALL_KEYS else filter(keys.has, list(stored)), reverse=keys.reverse)

    def count(self, table: str, keys: KeyRange = ALL_KEYS) -> int:
        stored = self.tables.get(table, _EMPTY)
        return len(stored) if keys is ALL_KEYS else sum(map(keys.has, list(stored)))

    def scan(self, table: str, after: str | None, keys: KeyRange = ALL_KEYS) -> Iterator[tuple[str, Any]]:
        return self._following(table, self.keys(table), keys.after(after))

    def find(
        self, table: str, index: str, term: int, after: str | None, keys: KeyRange = ALL_KEYS
    ) -> Iterator[tuple[str, Any]]:
        place = table, index
        if (filed := self._keys.get(place)) is None:
            filed, terms = {}, self._terms.get(place, _EMPTY)
            for key in sorted(terms):
                filed.setdefault(terms[key], []).append(key)
            self._keys[place] = filed
        return self._following(table, filed.get(term, []), keys.after(after))

    def _following(self, table: str, in_order: list[str], keys: KeyRange) -> Iterator[tuple[str, Any]]:
        rows = self.tables.get(table, _EMPTY)
        for at in keys.places_in(in_order):
            yield in_order[at], rows[in_order[at]]

    def change(self, table: str, changes: Mapping[str, Any], terms: Terms = NO_TERMS) -> None:
        rows = self.tables.get(table) or self.tables.setdefault(table, {})
        for key in changes:
            self._undo.put(rows, key, changes[key])
        if table in self._progress and changes:
            self._refile(table, changes, terms)

    def _refile(self, table: str, keys: Iterable[str], terms: Terms) -> None:
        for index in self._progress[table]:
            if index in terms:
                self._put_terms((table, index), {key: terms[index].get(key, ABSENT) for key in keys})
            else:
                self._drop_index(table, index)

    def _put_terms(self, place: _Place, terms: Mapping[str, int]) -> None:
        self._undo.append((self._keys, place, ABSENT))
        stored, keys = self._terms[place], self._keys.get(place)
        for key, term in terms.items():
            if (old := stored.get(key, ABSENT)) != term:
                self._undo.put(stored, key, term)
                if keys is not None and old is not ABSENT:
                    del keys[old][bisect_left(keys[old], key)]
                    if not keys[old]:
                        del keys[old]
                if keys is not None and term is not ABSENT:
                    insort(keys.setdefault(term, []), key)

    def _drop_index(self, table: str, index: str) -> None:
        others = {name: progress for name, progress in self._progress[table].items() if name != index}
        self._undo.put(self._progress, table, others or ABSENT)
        self._set_terms((table, index), ABSENT)

    def _set_terms(self, place: _Place, terms: dict[str, int]) -> None:
        self._undo.append((self._keys, place, ABSENT))
        self._keys.pop(place, None)
        self._undo.put(self._terms, place, terms)

    def indexes(self, table: str) -> Mapping[str, IndexProgress]:
        return self._progress.get(table, _EMPTY)

    def file(self, table: str, index: str, terms: Mapping[str, int], progress: IndexProgress) -> None:
        if index not in self.indexes(table):
            self._set_terms((table, index), {})
        self._undo.put(self._progress, table, {**self.indexes(table), index: progress})
        self._put_terms((table, index), terms)

    def swap(self, one: str, other: str) -> None:
        moves = [
            (to, self.tables.get(of, ABSENT), self.indexes(of), [self._terms[of, index] for index in self.indexes(of)])
            for of, to in ((one, other), (other, one))
        ]
        for table, rows, built, terms in moves:
            self.clear(table)
            self._undo.put(self.tables, table, rows)
            self._undo.put(self._progress, table, built or ABSENT)
            for index, own in zip(built, terms, strict=True):
                self._set_terms((table, index), own)

    def clear(self, table: str) -> None:
        self._undo.put(self.tables, table, ABSENT)
        for index in self.indexes(table):
            self._drop_index(table, index)

    def clear_some(self, table: str) -> bool:
        self.clear(table)
        return False
