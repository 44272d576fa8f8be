"""Events, outcomes, timers and notes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from bounda_core._stores.protocol import out_of_step
from bounda_core._stores.records import CallId, Ending, EventRecord, NoteKind, Origin, TimerRecord
from bounda_core._stores.sql.database import PAGE, Table, stamp

_EVENTS = "SELECT position, ref, version, name, data, at, command_id, history, caused_by, caused_at, salt FROM events"
_PAGE_OF_AN_INSTANCE = f"{_EVENTS} WHERE ref = ? AND version > ? ORDER BY version LIMIT {PAGE}"
_NO_ORIGIN = None, None


class SqlEvents(Table):
    def last(self) -> int:
        return self._number("SELECT max(position) FROM events")

    def between(self, after: int, upto: int) -> Sequence[EventRecord]:
        rows = self._ask(f"{_EVENTS} WHERE position > ? AND position <= ? ORDER BY position", (after, upto))
        return self._records(rows)

    def of(self, ref: str, after_version: int) -> Iterator[EventRecord]:
        while True:
            page = self._records(self._page_of(ref, after_version))
            yield from page
            if len(page) < PAGE:
                return
            after_version += PAGE

    def _page_of(self, ref: str, after_version: int) -> list[Any]:
        return self._ask_by_index(_PAGE_OF_AN_INSTANCE, (ref, after_version))

    def _records(self, rows: list[Any]) -> list[EventRecord]:
        time = datetime.fromisoformat
        return [
            EventRecord(position, ref, version, name, data, time(at), id, bool(history), by and (by, on), salt)
            for position, ref, version, name, data, at, id, history, by, on, salt in rows
        ]

    def first_named(self, name: str) -> int | None:
        return self._number("SELECT min(position) FROM events WHERE name = ?", name) or None

    def kinds(self) -> Collection[tuple[str, str]]:
        return self._ask("SELECT aggregate, name FROM event_kinds")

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
    ) -> Sequence[EventRecord]:
        sql = "SELECT (SELECT max(position) FROM events), (SELECT max(version) FROM events WHERE ref = ?)"
        [(last, found)] = self._ask(sql, (ref,))
        if (found or 0) != version:
            raise self._database.error(out_of_step(ref, version, found or 0))
        records = [
            EventRecord((last or 0) + n, ref, version + n, name, data, at, command_id, history, origin, salt)
            for n, (name, data) in enumerate(events, 1)
        ]
        rest = stamp(at), command_id, int(history), *(origin or _NO_ORIGIN), salt
        self._database.insert("events", [(*record[:5], *rest) for record in records])
        kinds = {(ref.partition("/")[0], name) for name, _ in events}
        self._database.insert("event_kinds", list(kinds), "ON CONFLICT DO NOTHING")
        return records


class SqlOutcomes(Table):
    def get(self, call: CallId) -> Any:
        rows = self._ask("SELECT data FROM outcomes WHERE position = ? AND ref = ? AND id = ?", call)
        return rows[0][0] if rows else None

    def put(self, call: CallId, data: Any) -> None:
        self._change(
            "INSERT INTO outcomes VALUES (?, ?, ?, ?) "
            "ON CONFLICT (position, ref, id) DO UPDATE SET data = excluded.data",
            (*call, data),
        )

    def remove(self, call: CallId) -> None:
        self._change("DELETE FROM outcomes WHERE position = ? AND ref = ? AND id = ?", call)


_TIMERS = "SELECT status, at, serial, ref, id, name, data, context, caused_by, caused_at FROM deadlines"


def _timer(row: Any) -> TimerRecord:
    _, at, serial, ref, id, name, data, context, by, on = row
    return TimerRecord(datetime.fromisoformat(at), serial, ref, id, name, data, context, by and (by, on))


class SqlTimers(Table):
    pending_of_an_instance = "status = 'pending' AND ref = ?"

    def last_serial(self) -> int:
        return self._number("SELECT max(serial) FROM deadlines")

    def new_serial(self) -> int:
        return self.last_serial() + 1

    def get(self, ref: str, id: str) -> TimerRecord | Ending | None:
        for row in self._ask(f"{_TIMERS} WHERE ref = ? AND id = ?", (ref, id)):
            ending: Ending = row[0]
            return _timer(row) if row[0] == "pending" else ending
        return None

    def arm(self, timer: TimerRecord) -> None:
        self._change("DELETE FROM deadlines WHERE ref = ? AND id = ?", (timer.ref, timer.id))
        self._change(
            "INSERT INTO deadlines (status, at, serial, ref, id, name, data, context, caused_by, caused_at) "
            "VALUES ('pending', ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (stamp(timer.at), *timer[1:-1], *(timer.origin or _NO_ORIGIN)),
        )

    def end(self, timer: TimerRecord, ending: Ending) -> None:
        self._change("UPDATE deadlines SET status = ? WHERE serial = ?", (ending, timer.serial))

    def pending(self, ref: str | None) -> list[TimerRecord]:
        # Sorted here, since an ORDER BY would tempt the database to walk everyone's timers in order.
        if ref is None:
            return sorted(map(_timer, self._ask(f"{_TIMERS} WHERE status = 'pending'")))
        return sorted(map(_timer, self._ask(f"{_TIMERS} WHERE {self.pending_of_an_instance}", (ref,))))

    def following(self, after: tuple[datetime, int] | None, most: int) -> Sequence[TimerRecord]:
        if after is None:
            return self._first_pending("ORDER BY at, serial LIMIT ?", most)
        # Two searches, because SQLite answers `(at, serial) > (?, ?)` by walking all the timers of that time.
        at = stamp(after[0])
        found = self._first_pending("AND at = ? AND serial > ? ORDER BY serial LIMIT ?", at, after[1], most)
        if len(found) < most:
            found += self._first_pending("AND at > ? ORDER BY at, serial LIMIT ?", at, most - len(found))
        return found

    def earliest_since(self, serial: int) -> TimerRecord | None:
        # Picked here, since a condition on the status would tempt the database to walk all pending timers.
        rows = self._ask(f"{_TIMERS} WHERE serial > ?", (serial,))
        return min((_timer(row) for row in rows if row[0] == "pending"), default=None)

    def _first_pending(self, rest: str, *parameters: object) -> list[TimerRecord]:
        rows = self._ask_by_index(f"{_TIMERS} WHERE status = 'pending' {rest}", parameters)
        return [*map(_timer, rows)]


class SqlNotes(Table):
    def names(self, kind: NoteKind) -> list[str]:
        return [name for (name,) in self._ask("SELECT name FROM notes WHERE kind = ?", (kind,))]

    def get(self, kind: NoteKind, name: str) -> str | None:
        rows = self._ask("SELECT data FROM notes WHERE kind = ? AND name = ?", (kind, name))
        return str(rows[0][0]) if rows else None

    def of(self, kind: NoteKind) -> Mapping[str, str]:
        return dict(self._ask("SELECT name, data FROM notes WHERE kind = ?", (kind,)))

    def put(self, kind: NoteKind, name: str, text: str | None) -> None:
        self._change("DELETE FROM notes WHERE kind = ? AND name = ?", (kind, name))
        if text is not None:
            self._change("INSERT INTO notes VALUES (?, ?, ?)", (kind, name, text))
        self._change("UPDATE counters SET value = value + 1 WHERE name = 'notes'")
