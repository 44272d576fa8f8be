"""Rewriting stored data, and the index of subjects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any

from bounda_core._stores.erasing import Entry
from bounda_core._stores.records import CallId, EventRecord, TimerRecord
from bounda_core._stores.sql.database import PAGE, Database, Table
from bounda_core._stores.sql.tables import SqlEvents, SqlTimers, places_of


class SqlErasing(Table):
    def __init__(
        self, database: Database, events: SqlEvents, timers: SqlTimers, wipe: Callable[[], None] | None = None
    ) -> None:
        super().__init__(database)
        self._events = events
        self._timers = timers
        self._wipe = wipe
        self.revision = database.revision

    def last_revision(self) -> int:
        return self._database.last_revision

    def event(self, ref: str, version: int) -> EventRecord | None:
        for (position,) in self._ask("SELECT position FROM events WHERE ref = ? AND version = ?", (ref, version)):
            return next(self._events.between(position - 1, position))
        return None

    def outcomes(self) -> Iterator[tuple[CallId, Any]]:
        key = "position, ref, id"
        sql = f"SELECT {key}, data FROM outcomes WHERE ({key}) > (?, ?, ?) ORDER BY {key} LIMIT {PAGE}"
        after = CallId(-1, "", "")
        while rows := self._ask_page(sql, after, key).rows:
            for *call, data in rows:
                after = CallId(*call)
                yield after, data

    def timers(self) -> Iterator[TimerRecord]:
        after = 0
        while page := self._timers.page_where("serial > ?", after):
            yield from page
            after = page[-1].serial

    def timer(self, ref: str, id: str) -> TimerRecord | None:
        rows = self._ask("SELECT serial FROM deadlines WHERE ref = ? AND id = ?", (ref, id))
        return self._timers.page_where("serial = ?", rows[0][0])[0] if rows else None

    def rewrite_event(self, record: EventRecord) -> None:
        self._change(
            "UPDATE events SET name = ?, data = ? WHERE position = ?", (record.name, record.data, record.position)
        )
        self._database.insert("event_kinds", [(record.ref.partition("/")[0], record.name)], "ON CONFLICT DO NOTHING")

    def rewrite_timer(self, record: TimerRecord) -> None:
        self._change(
            "UPDATE deadlines SET name = ?, data = ?, context = ? WHERE serial = ?",
            (record.name, record.data, record.context, record.serial),
        )

    def rewrite_outcome(self, call: CallId, data: Any) -> None:
        for place in places_of(call):
            self._change("UPDATE outcomes SET data = ? WHERE position = ? AND ref = ? AND id = ?", (data, *place))

    def file(self, entries: Iterable[Entry]) -> None:
        rows = [(subject, _number_of(location), location) for subject, location in entries]
        self._database.insert("subjects", rows, "ON CONFLICT DO NOTHING")

    def unfile(self, entries: Iterable[Entry]) -> None:
        keys = [(subject, _number_of(location)) for subject, location in entries]
        self._database.change_each("DELETE FROM subjects WHERE subject = ? AND number = ?", keys)

    def filed(self, subject: str, after: str | None, most: int) -> Sequence[str]:
        sql = f"SELECT location FROM subjects WHERE subject = ? AND number > ? ORDER BY number LIMIT {most}"
        rows = self._ask_by_index(sql, (subject, -1 if after is None else _number_of(after)))
        return [location for (location,) in rows]

    def wipe(self) -> None:
        if self._wipe:
            self._wipe()


def _number_of(location: str) -> int:
    """A location may be too long for an entry of PostgreSQL's index, so this stands for it there."""
    return int.from_bytes(sha256(location.encode()).digest()[:8]) >> 1
