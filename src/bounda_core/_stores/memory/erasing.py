"""Erasing in memory. There is no index of subjects, so that a story pays for marks only when it forgets."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bounda_core._stores.erasing import Entry
from bounda_core._stores.memory.tables import MemoryEvents, MemoryNotes, MemoryOutcomes, MemoryTimers
from bounda_core._stores.records import CallId, EventRecord, TimerRecord


class MemoryErasing:
    __slots__ = ("_events", "_notes", "_outcomes", "_timers")

    def __init__(
        self, events: MemoryEvents, outcomes: MemoryOutcomes, timers: MemoryTimers, notes: MemoryNotes
    ) -> None:
        self._events = events
        self._outcomes = outcomes
        self._timers = timers
        self._notes = notes

    def revision(self) -> int:
        return self._notes.revision

    last_revision = revision

    def event(self, ref: str, version: int) -> EventRecord | None:
        return next(iter(self._events.of(ref, version - 1)), None)

    def outcomes(self) -> Iterator[tuple[CallId, Any]]:
        return iter(self._outcomes.by_call.copy().items())

    def timers(self) -> Iterator[TimerRecord]:
        return iter([*self._timers.pending(None), *self._timers.past.values()])

    def timer(self, ref: str, id: str) -> TimerRecord | None:
        found = self._timers.get(ref, id)
        return found if isinstance(found, TimerRecord) else self._timers.past.get((ref, id))

    def rewrite_event(self, record: EventRecord) -> None:
        self._events.rewrite(record)

    def rewrite_timer(self, record: TimerRecord) -> None:
        self._timers.rewrite(record)

    def rewrite_outcome(self, call: CallId, data: Any) -> None:
        self._outcomes.put(call, data)

    def file(self, entries: Iterable[Entry]) -> None:
        """It has no index."""

    def unfile(self, entries: Iterable[Entry]) -> None:
        """It has no index."""

    def filed(self, subject: str, after: str | None, most: int) -> Sequence[str]:
        return ()

    def wipe(self) -> None:
        """What nothing refers to is gone."""
