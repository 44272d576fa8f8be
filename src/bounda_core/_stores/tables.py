"""The storage protocol as SQL."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from bounda_core._model.aggregate import Ref
from bounda_core._model.recorded import Recorded
from bounda_core._model.wiring import Wiring
from bounda_core._stores.codec import Codec
from bounda_core._stores.database import Database
from bounda_core._stores.protocol import ABSENT, Call, Changes, Decision, Ending, ScheduleReceipt, Timer

_EVENTS = "SELECT position, ref, version, name, data, at, command_id, history FROM events"
_TIMERS = "SELECT serial, ref, id, at, name, data, context, status FROM timers"
_PAGE = 1000


def _stamp(time: datetime) -> str:
    # Always UTC and of one width, so that text order is time order.
    return time.isoformat(timespec="microseconds")


class Tables:
    def __init__(self, database: Database, wiring: Wiring) -> None:
        self._database = database
        self._execute = database.execute
        self._codec = Codec(wiring, database.error)
        self.lock = database.lock
        self.reading = database.reading
        self.writing = database.writing
        self.dispatching = database.dispatching

    def _number(self, sql: str, *parameters: object) -> int:
        return int(self._execute(sql, parameters)[0][0] or 0)

    def last_position(self) -> int:
        return self._number("SELECT max(position) FROM events")

    def read(self, after: int, upto: int) -> Sequence[Recorded]:
        rows = self._execute(f"{_EVENTS} WHERE position > ? AND position <= ? ORDER BY position", (after, upto))
        return [self._recorded(*row) for row in rows]

    def stream(self, ref: Ref, after_version: int) -> Iterator[Recorded]:
        sql = f"{_EVENTS} WHERE ref = ? AND version > ? ORDER BY version LIMIT {_PAGE}"
        while True:
            rows = self._execute(sql, (ref._key, after_version))
            for row in rows:
                yield self._recorded(*row)
            if len(rows) < _PAGE:
                return
            after_version += _PAGE

    def _recorded(
        self, position: int, ref: str, version: int, name: str, data: str, at: str, command_id: str, history: int
    ) -> Recorded:
        source = self._codec.ref(ref)
        event = self._codec.read_message(source, name, data)
        return Recorded(event, source, version, position, datetime.fromisoformat(at), command_id, bool(history))

    def append(self, records: Sequence[Recorded]) -> None:
        write = self._codec.write_message
        self._database.execute_many(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (r.position, r.source._key, r.version, *write(r.event), _stamp(r.at), r.command_id, r._history)
                for r in records
            ],
        )

    def recall(self, call: Call) -> Decision | ScheduleReceipt | None:
        rows = self._execute("SELECT data FROM outcomes WHERE position = ? AND ref = ? AND id = ?", _key(call))
        if not rows:
            return None
        data = json.loads(rows[0][0])
        if "timer" in data:
            return ScheduleReceipt(data["timer"], datetime.fromisoformat(data["at"]))
        command = data["command"] and self._codec.read_message(call.ref, *data["command"])
        rejection = data["rejection"] and self._codec.read_rejection(call.ref, *data["rejection"])
        return Decision(command, data["version"], data["recorded"], rejection)

    def remember(self, call: Call, outcome: Decision | ScheduleReceipt) -> None:
        data: dict[str, object]
        if isinstance(outcome, ScheduleReceipt):
            data = {"timer": outcome.command_id, "at": _stamp(outcome.at)}
        else:
            data = outcome._asdict()
            for part in ("command", "rejection"):
                if data[part] is not None:
                    data[part] = self._codec.write_message(data[part])
        self._execute("INSERT INTO outcomes VALUES (?, ?, ?, ?)", (*_key(call), json.dumps(data)))

    def forget(self, call: Call) -> None:
        self._execute("DELETE FROM outcomes WHERE position = ? AND ref = ? AND id = ?", _key(call))

    def cursors(self) -> Mapping[str, int]:
        return dict(self._execute("SELECT name, position FROM cursors"))

    def advance(self, cursor: str, position: int, changes: Changes | None = None) -> None:
        entries = [(table, key, row) for table, rows in (changes or {}).items() for key, row in rows.items()]
        deleted = [(table, key) for table, key, row in entries if row is ABSENT]
        written = [(table, key, self._codec.write_row(table, row)) for table, key, row in entries if row is not ABSENT]
        with self.writing:
            if entries:
                self._database.execute_many("DELETE FROM rows WHERE owner = ? AND key = ?", deleted)
                self._database.execute_many("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", written)
            self._execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", (cursor, position))

    def reset(self, table: str) -> None:
        with self.writing:
            self._execute("DELETE FROM rows WHERE owner = ?", (table,))
            self._execute("DELETE FROM cursors WHERE name = ?", (table,))

    def check(self, table: str, value: Any) -> None:
        self._codec.write_row(table, value)

    def row(self, table: str, key: str) -> Any:
        rows = self._execute("SELECT data FROM rows WHERE owner = ? AND key = ?", (table, key))
        return self._codec.read_row(table, rows[0][0]) if rows else ABSENT

    def keys(self, table: str) -> list[str]:
        return [key for (key,) in self._execute("SELECT key FROM rows WHERE owner = ? ORDER BY key", (table,))]

    def count(self, table: str) -> int:
        return self._number("SELECT count(*) FROM rows WHERE owner = ?", table)

    def armings(self) -> int:
        return self._number("SELECT max(serial) FROM timers")

    def timer(self, ref: Ref, command_id: str) -> Timer | Ending | None:
        for *row, status in self._execute(f"{_TIMERS} WHERE ref = ? AND id = ?", (ref._key, command_id)):
            return self._timer(*row) if status == "pending" else "executed" if status == "executed" else "cancelled"
        return None

    def _timer(self, serial: int, ref: str, id: str, at: str, name: str, data: str, context: str) -> Timer:
        target = self._codec.ref(ref)
        command = self._codec.read_message(target, name, data)
        return Timer(target, command, id, datetime.fromisoformat(at), self._codec.read_context(context), serial)

    def arm(self, timer: Timer) -> None:
        place = timer._serial, timer.ref._key, timer.command_id, _stamp(timer.at)
        contents = *self._codec.write_message(timer.command), self._codec.write_context(timer._context)
        self._execute("INSERT OR REPLACE INTO timers VALUES (?, ?, ?, 'pending', ?, ?, ?, ?)", (*place, *contents))

    def end_timer(self, timer: Timer, ending: Ending) -> None:
        self._execute("UPDATE timers SET status = ? WHERE serial = ?", (ending, timer._serial))

    def timers(self, ref: Ref | None) -> list[Timer]:
        if ref is None:
            return self._pending("ORDER BY at, serial")
        # The plus sign keeps SQLite on the index of refs, rather than walking every pending timer in order.
        return self._pending("AND ref = ? ORDER BY +at, serial", ref._key)

    def next_timer(self, after: tuple[datetime, float] | None) -> Timer | None:
        at, serial = ("", 0.0) if after is None else (_stamp(after[0]), after[1])
        found = self._pending("AND (at, serial) > (?, ?) ORDER BY at, serial LIMIT 1", at, serial)
        return found[0] if found else None

    def _pending(self, rest: str, *parameters: object) -> list[Timer]:
        rows = self._execute(f"{_TIMERS} WHERE status = 'pending' {rest}", parameters)
        return [self._timer(*row[:-1]) for row in rows]


def _key(call: Call) -> tuple[int, str, str]:
    return call.position, call.ref._key, call.id
