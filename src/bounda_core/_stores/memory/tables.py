"""Events and outcomes, in lists and dicts."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from bounda_core._stores.memory.undo import Undo, copy_of_each
from bounda_core._stores.protocol import StoreError, out_of_step
from bounda_core._stores.records import ABSENT, CallId, EventRecord, Origin

_NO_KINDS: tuple[int, frozenset[tuple[str, str]]] = 0, frozenset()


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

    def between(self, after: int, upto: int) -> Sequence[EventRecord]:
        return self.log[after:upto]

    def of(self, ref: str, after_version: int) -> Iterable[EventRecord]:
        return self._streams.get(ref, ())[after_version:]

    def kinds(self) -> Collection[tuple[str, str]]:
        after, kinds = self._kinds
        kinds = kinds.union([(record.ref.partition("/")[0], record.name) for record in self.log[after:]])
        if not self._undo:  # Or a write that may yet be undone has added to the log.
            self._kinds = len(self.log), kinds
        return kinds

    def append(
        self,
        ref: str,
        version: int,
        events: Sequence[tuple[str, Any]],
        at: datetime,
        command_id: str,
        history: bool,
        origin: Origin | None = None,
    ) -> Sequence[EventRecord]:
        log, stream = self.log, self._streams.setdefault(ref, [])
        if len(stream) != version:
            raise StoreError(f"The store in memory {out_of_step(ref, version, len(stream))}")
        position, records = len(log), []
        self._undo += (log, slice(position, None), ()), (stream, slice(version, None), ())
        for name, data in events:
            position += 1
            version += 1
            fields = position, ref, version, name, data, at, command_id, history, origin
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
