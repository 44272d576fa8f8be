"""Events, outcomes, progress and rows, in lists and dicts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from bounda_core._stores.memory.undo import Undo, copy_of_each
from bounda_core._stores.protocol import StoreError, out_of_step
from bounda_core._stores.records import ABSENT, CallId, EventRecord

_EMPTY: Mapping[str, Any] = {}


class MemoryEvents:
    __slots__ = ("_streams", "_undo", "log")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self.log: list[EventRecord] = []
        self._streams: dict[str, list[EventRecord]] = {}

    def save(self) -> Any:
        return self.log.copy(), copy_of_each(self._streams)

    def restore(self, saved: Any) -> None:
        log, streams = saved
        self.log, self._streams = log.copy(), copy_of_each(streams)

    def last(self) -> int:
        return len(self.log)

    def between(self, after: int, upto: int) -> Sequence[EventRecord]:
        return self.log[after:upto]

    def of(self, ref: str, after_version: int) -> Iterable[EventRecord]:
        return self._streams.get(ref, ())[after_version:]

    def append(
        self, ref: str, version: int, events: Sequence[tuple[str, Any]], at: datetime, command_id: str, history: bool
    ) -> Sequence[EventRecord]:
        log, stream = self.log, self._streams.setdefault(ref, [])
        if len(stream) != version:
            raise StoreError(f"The store in memory {out_of_step(ref, version, len(stream))}")
        position, records = len(log), []
        self._undo += (log, slice(position, None), ()), (stream, slice(version, None), ())
        for name, data in events:
            position += 1
            version += 1
            records.append(tuple.__new__(EventRecord, (position, ref, version, name, data, at, command_id, history)))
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


class MemoryRows:
    __slots__ = ("_undo", "tables")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self.tables: dict[str, dict[str, Any]] = {}

    def save(self) -> Any:
        return copy_of_each(self.tables)

    def restore(self, saved: Any) -> None:
        self.tables = copy_of_each(saved)

    def get(self, table: str, key: str) -> Any:
        return self.tables.get(table, _EMPTY).get(key, ABSENT)

    def keys(self, table: str) -> list[str]:
        return sorted(self.tables.get(table, _EMPTY))

    def count(self, table: str) -> int:
        return len(self.tables.get(table, _EMPTY))

    def change(self, table: str, changes: Mapping[str, Any]) -> None:
        rows = self.tables.get(table) or self.tables.setdefault(table, {})
        for key in changes:
            self._undo.put(rows, key, changes[key])

    def clear(self, table: str) -> None:
        self._undo.put(self.tables, table, ABSENT)
