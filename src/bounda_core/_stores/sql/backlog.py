"""Setbacks. The table has a column for each field of the record, in the same order."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any

from bounda_core._stores.records import Setback, Status
from bounda_core._stores.sql.database import PAGE, Table, stamp

_INSERT = f"INSERT INTO setbacks VALUES ({', '.join('?' * len(Setback._fields))})"
# With `queue = ?` the order would be that of the ids alone, and PostgreSQL walks all of those to a long queue's end.
_IN_QUEUE = "cursor = ? AND queue BETWEEN ? AND ?"


class SqlBacklog(Table):
    def is_empty(self) -> bool:
        return not self._ask("SELECT 1 FROM setbacks LIMIT 1")

    def get(self, id: int) -> Setback | None:
        return self._one("id = ?", id)

    def put(self, setback: Setback) -> Setback:
        if setback.id:
            self.remove(setback)
        else:
            # An id that was used again could make an operator skip another delivery than the one that was listed.
            self._change("UPDATE counters SET value = value + 1 WHERE name = 'backlog'")
            setback = setback._replace(id=self._number("SELECT value FROM counters WHERE name = 'backlog'"))
        *values, keeps_first = [stamp(value) if isinstance(value, datetime) else value for value in setback]
        self._change(_INSERT, [*values, 1 if keeps_first else 0])
        return setback

    def remove(self, setback: Setback) -> None:
        self._change("DELETE FROM setbacks WHERE id = ?", (setback.id,))

    def first(self, cursor: str, queue: str) -> Setback | None:
        return self._one(f"{_IN_QUEUE} ORDER BY queue, id", cursor, queue, queue)

    def last(self, cursor: str, queue: str) -> Setback | None:
        return self._one(f"{_IN_QUEUE} ORDER BY queue DESC, id DESC", cursor, queue, queue)

    def queue(self, cursor: str, queue: str) -> list[Setback]:
        return self._all("cursor = ? AND queue = ? ORDER BY id", cursor, queue)

    def waiting_behind(self, setback: Setback) -> int:
        # With the status among the conditions, the database might walk all that is waiting in any queue.
        return self._number(
            "SELECT sum(CASE status WHEN 'waiting' THEN 1 ELSE 0 END) FROM setbacks "
            "WHERE cursor = ? AND queue = ? AND id > ?",
            setback.cursor,
            setback.queue,
            setback.id,
        )

    def next_due(self, cursor: str, subscribers: Collection[str], after: datetime | None = None) -> Setback | None:
        where, since = "cursor = ? AND subscriber = ? AND due > ? ORDER BY due, id", stamp(after) if after else ""
        firsts = [first for name in subscribers if (first := self._one(where, cursor, name, since))]
        return min(firsts, key=lambda setback: (setback.due, setback.id), default=None)

    def next_deferred(self, cursor: str, subscribers: Collection[str], reached: Mapping[str, int]) -> Setback | None:
        if not (reached and subscribers):
            return None
        # One search of the index for each projection, in one statement.
        whose = f"cursor = ? AND subscriber IN ({', '.join('?' * len(subscribers))})"
        first = f"SELECT id FROM setbacks WHERE awaits = ? AND position <= ? AND {whose} ORDER BY position LIMIT 1"
        values = [value for awaited in reached.items() for value in (*awaited, cursor, *subscribers)]
        return self._one(f"id IN ({', '.join([f'({first})'] * len(reached))}) ORDER BY position, id", *values)

    def with_status(self, status: Status, cursor: str | None = None) -> Iterator[Setback]:
        if cursor is None:
            for (name,) in self._ask("SELECT DISTINCT cursor FROM setbacks WHERE status = ? ORDER BY 1", (status,)):
                yield from self.with_status(status, name)
            return
        after = 0
        while True:
            page = self._first(PAGE, "status = ? AND cursor = ? AND id > ? ORDER BY id", status, cursor, after)
            yield from page
            if len(page) < PAGE:
                return
            after = page[-1].id

    def of(self, cursor: str, subscriber: str) -> list[Setback]:
        return sorted(self._all("cursor = ? AND subscriber = ?", cursor, subscriber))

    def _one(self, where: str, *parameters: object) -> Setback | None:
        return next(iter(self._first(1, where, *parameters)), None)

    def _first(self, most: int, where: str, *parameters: object) -> list[Setback]:
        rows = self._ask_by_index(f"SELECT * FROM setbacks WHERE {where} LIMIT {most}", parameters)
        return [_setback(row) for row in rows]

    def _all(self, where: str, *parameters: object) -> list[Setback]:
        return [_setback(row) for row in self._ask(f"SELECT * FROM setbacks WHERE {where}", parameters)]


def _setback(row: Any) -> Setback:
    *start, due, attempts, failures, failed_at, error, traceback, awaits, keeps_first = row
    due, failed_at = due and datetime.fromisoformat(due), failed_at and datetime.fromisoformat(failed_at)
    return Setback._make((*start, due, attempts, failures, failed_at, error, traceback, awaits, bool(keeps_first)))
