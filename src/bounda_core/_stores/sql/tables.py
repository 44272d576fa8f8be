"""Events, outcomes, timers and notes."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from bounda_core._model.metadata import NO_METADATA
from bounda_core._model.values.excerpts import shorten
from bounda_core._stores.protocol import out_of_step, too_large
from bounda_core._stores.records import CallId, Ending, EventRecord, NoteKind, Origin, TimerRecord
from bounda_core._stores.sql.database import PAGE, Database, Page, Table, stamp

_EVENTS = (
    "SELECT position, ref, version, name, data, at, command_id, history, caused_by, caused_at, salt, metadata, trace "
    "FROM events"
)
_PAGE_OF_AN_INSTANCE = f"{_EVENTS} WHERE ref = ? AND version > ? ORDER BY version LIMIT {PAGE}"
_PAGE_OF_ALL = f"{_EVENTS} WHERE position > ? AND position <= ? ORDER BY position LIMIT {PAGE}"
_NO_ORIGIN = None, None
# The columns that a user's values can make large.
LARGE_IN_EVENTS = "data", "metadata"
LARGE_IN_TIMERS = "data", "context", "metadata"
# In bytes. With a ref, a longer id of a call might not fit in an entry of PostgreSQL's index.
_LONGEST_CALL_ID = 1600


class _Messages(Table):
    """Their data is ASCII, so its length is its size."""

    def __init__(self, database: Database, max_size: int) -> None:
        super().__init__(database)
        self._max_size = max_size

    def _check_size(self, what: str, ref: str, size: int) -> None:
        if size > self._max_size:
            raise self._database.error(too_large(f"{what} of {shorten(ref, 200)}", size, self._max_size))


class SqlEvents(_Messages):
    def last(self) -> int:
        return self._number("SELECT max(position) FROM events")

    def between(self, after: int, upto: int) -> Iterator[EventRecord]:
        while after < upto:
            page = self._page_between(after, upto)
            revision = self._database.last_revision
            for record in self._records(page.rows):
                yield record
                after = record.position
                # A dispatcher may take minutes over a page, and must not hand out what was forgotten meanwhile.
                if self._database.last_revision != revision:
                    break
            else:
                if page.is_last(PAGE):
                    return

    def of(self, ref: str, after_version: int) -> Iterator[EventRecord]:
        while True:
            page = self._page_of(ref, after_version)
            yield from self._records(page.rows)
            if page.is_last(PAGE):
                return
            after_version += len(page.rows)

    def _page_between(self, after: int, upto: int) -> Page:
        return self._ask_page(_PAGE_OF_ALL, (after, upto), "position", LARGE_IN_EVENTS)

    def _page_of(self, ref: str, after_version: int) -> Page:
        return self._ask_page(_PAGE_OF_AN_INSTANCE, (ref, after_version), "version", LARGE_IN_EVENTS)

    def _check_sizes(self, ref: str, events: Sequence[tuple[str, Any]]) -> None:
        for name, data in events:
            self._check_size(f"the event {name}", ref, len(data))

    def _records(self, rows: list[Any]) -> list[EventRecord]:
        time = datetime.fromisoformat
        return [
            EventRecord(
                position, ref, version, name, data, time(at), id, bool(history), by and (by, on), salt, meta, trace
            )
            for position, ref, version, name, data, at, id, history, by, on, salt, meta, trace in rows
        ]

    def count(self, names: Collection[str], after: int, upto: int) -> int:
        sql = "SELECT name, count(*) FROM events WHERE position > ? AND position <= ? GROUP BY name"
        return sum(count for name, count in self._ask(sql, (after, upto)) if name in names)

    def kinds(self) -> Collection[tuple[str, str]]:
        return self._ask("SELECT aggregate, name FROM event_kinds")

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
        self._check_sizes(ref, events)
        sql = "SELECT (SELECT max(position) FROM events), (SELECT max(version) FROM events WHERE ref = ?)"
        [(last, found)] = self._ask(sql, (ref,))
        if (found or 0) != version:
            raise self._database.error(out_of_step(ref, version, found or 0))
        envelope = at, command_id, history, origin, salt, metadata, trace
        records = [
            EventRecord((last or 0) + n, ref, version + n, name, data, *envelope)
            for n, (name, data) in enumerate(events, 1)
        ]
        rest = stamp(at), command_id, int(history), *(origin or _NO_ORIGIN), salt, metadata, trace
        self._database.insert("events", [(*record[:5], *rest) for record in records])
        kinds = {(ref.partition("/")[0], name) for name, _ in events}
        self._database.insert("event_kinds", list(kinds), "ON CONFLICT DO NOTHING")
        return records


class SqlOutcomes(_Messages):
    def get(self, call: CallId) -> Any:
        for place in places_of(call):
            for (data,) in self._ask("SELECT data FROM outcomes WHERE position = ? AND ref = ? AND id = ?", place):
                return data
        return None

    def put(self, call: CallId, data: Any) -> None:
        # One that was stored before there was this limit may be rewritten.
        if len(data) > self._max_size and len(self.get(call) or "") <= self._max_size:
            self._check_size("a command with its outcome", call.ref, len(data))
        place, *earlier_places = places_of(call)
        if earlier_places:
            self.remove(call)
        self._change(
            "INSERT INTO outcomes VALUES (?, ?, ?, ?) "
            "ON CONFLICT (position, ref, id) DO UPDATE SET data = excluded.data",
            (*place, data),
        )

    def remove(self, call: CallId) -> None:
        for place in places_of(call):
            self._change("DELETE FROM outcomes WHERE position = ? AND ref = ? AND id = ?", place)


def places_of(call: CallId) -> list[CallId]:
    """Where its outcome is put, and then where format 2 put it, if that differs. A long id is kept as its hash."""
    text = call.id.encode(errors="surrogatepass")
    if len(text) <= _LONGEST_CALL_ID:
        return [call]
    return [call._replace(id=f"sha256:{hashlib.sha256(text).hexdigest()}"), call]


_TIMERS = (
    "SELECT status, at, serial, ref, id, name, data, context, caused_by, caused_at, metadata, trace FROM deadlines"
)


def _timer(row: Any) -> TimerRecord:
    _, at, serial, ref, id, name, data, context, by, on, metadata, trace = row
    origin = by and (by, on)
    return TimerRecord(datetime.fromisoformat(at), serial, ref, id, name, data, context, origin, metadata, trace)


class SqlTimers(_Messages):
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
        self._check_size(f"the scheduled command {timer.name}", timer.ref, len(timer.data) + len(timer.context))
        self._change("DELETE FROM deadlines WHERE ref = ? AND id = ?", (timer.ref, timer.id))
        at, serial, ref, id, name, data, context, origin, metadata, trace = timer
        self._change(
            "INSERT INTO deadlines "
            "(status, at, serial, ref, id, name, data, context, caused_by, caused_at, metadata, trace) "
            "VALUES ('pending', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (stamp(at), serial, ref, id, name, data, context, *(origin or _NO_ORIGIN), metadata, trace),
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
            return [*map(_timer, self._first_pending("ORDER BY at, serial LIMIT ?", most).rows)]
        # Two searches, because SQLite answers `(at, serial) > (?, ?)` by walking all the timers of that time.
        at = stamp(after[0])
        page = self._first_pending("AND at = ? AND serial > ? ORDER BY serial LIMIT ?", at, after[1], most, by="serial")
        rows = page.rows
        if page.is_last(most):
            rows += self._first_pending("AND at > ? ORDER BY at, serial LIMIT ?", at, most - len(rows)).rows
        return [*map(_timer, rows)]

    def earliest_since(self, serial: int) -> TimerRecord | None:
        # Picked here, since a condition on the status would tempt the database to walk all pending timers.
        rows = self._ask(f"{_TIMERS} WHERE serial > ?", (serial,))
        return min((_timer(row) for row in rows if row[0] == "pending"), default=None)

    def page_where(self, condition: str, *parameters: object) -> list[TimerRecord]:
        """Pending or not, by serial."""
        sql = f"{_TIMERS} WHERE {condition} ORDER BY serial LIMIT {PAGE}"
        return [*map(_timer, self._ask_page(sql, parameters, "serial", LARGE_IN_TIMERS).rows)]

    def _first_pending(self, rest: str, *parameters: object, by: str = "at, serial") -> Page:
        return self._ask_page(f"{_TIMERS} WHERE status = 'pending' {rest}", parameters, by, LARGE_IN_TIMERS)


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
