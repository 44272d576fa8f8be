"""Setbacks. The table has a column for each field of the record, in the same order."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from bounda_core._stores.records import Setback, Status
from bounda_core._stores.sql.database import PAGE, Table, stamp

T = TypeVar("T")

# With `queue = ?` the order would be that of the ids alone, and PostgreSQL walks all of those to a long queue's end.
_IN_QUEUE = "cursor = ? AND queue BETWEEN ? AND ?"
_FIRST_OF_WANTED = (
    "SELECT id FROM setbacks WHERE cursor = ? AND queue BETWEEN wanted.column1 AND wanted.column1 "
    "ORDER BY queue, id LIMIT 1"
)
# For a row of `positions`. Each is one search of an index, however many records there are.
_FIRST_DUE = (
    "SELECT due FROM setbacks WHERE cursor = positions.cursor AND subscriber = positions.subscriber AND due > '' "
    "ORDER BY due LIMIT 1"
)
_FIRST_WITH_STATUS = "SELECT id FROM setbacks WHERE status = ? AND cursor = positions.cursor ORDER BY id LIMIT 1"
# A statement must fit in one write to PostgreSQL's socket. These are for its list, and for what a value adds to that.
_LIST_BYTES = 6000
_BYTES_AROUND_A_VALUE = 20


class SqlBacklog(Table):
    def is_empty(self) -> bool:
        return not self._ask("SELECT 1 FROM setbacks LIMIT 1")

    def get(self, id: int) -> Setback | None:
        return self._one("id = ?", id)

    def get_all(self, ids: Collection[int]) -> list[Setback]:
        found = []
        for some in _in_lists(sorted(ids)):
            found += self._first(len(some), f"id IN ({_marks(some)}) ORDER BY id", *some)
        return found

    def put(self, setback: Setback) -> Setback:
        return self.put_all([setback])[0]

    def put_all(self, setbacks: Sequence[Setback]) -> list[Setback]:
        replaced = [setback for setback in setbacks if setback.id]
        self.remove_all(replaced)
        new_ids = self._new_ids(len(setbacks) - len(replaced))
        stored = [setback if setback.id else setback._replace(id=next(new_ids)) for setback in setbacks]
        self._database.insert("setbacks", [*map(_row, stored)])
        return stored

    def _new_ids(self, count: int) -> Iterator[int]:
        if not count:
            return iter(())
        # An id that was used again could make an operator skip another delivery than the one that was listed.
        self._change("UPDATE counters SET value = value + ? WHERE name = 'backlog'", (count,))
        last = self._number("SELECT value FROM counters WHERE name = 'backlog'")
        return iter(range(last - count + 1, last + 1))

    def remove(self, setback: Setback) -> None:
        self.remove_all([setback])

    def remove_all(self, setbacks: Sequence[Setback]) -> None:
        for ids in _in_lists([setback.id for setback in setbacks]):
            self._change(f"DELETE FROM setbacks WHERE id IN ({_marks(ids)})", ids)

    def firsts(self, cursor: str, queues: Collection[str]) -> list[Setback]:
        ids = []
        for some in _in_lists(queues):
            sql = f"SELECT ({_FIRST_OF_WANTED}) FROM (VALUES {_marks(some, '(?)')}) AS wanted"
            ids += [id for (id,) in self._ask_by_index(sql, (cursor, *some)) if id]
        return self.get_all(ids)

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

    def oldest(self, status: Status, cursor: str) -> Setback | None:
        return self._one("status = ? AND cursor = ? ORDER BY id", status, cursor)

    def cursors_with_work(self, due_by: datetime, statuses: Collection[Status]) -> set[str]:
        conditions = [f"({_FIRST_DUE}) <= ?", *[f"({_FIRST_WITH_STATUS}) IS NOT NULL"] * len(statuses)]
        sql = f"SELECT cursor FROM positions WHERE {' OR '.join(conditions)}"
        return {cursor for (cursor,) in self._ask_by_index(sql, (stamp(due_by), *statuses))}

    def due_ids(self, cursor: str, subscriber: str, after: datetime | None, upto: datetime, most: int) -> list[int]:
        where = "cursor = ? AND subscriber = ? AND due > ? AND due <= ?"
        sql = f"SELECT id FROM setbacks WHERE {where} ORDER BY due, id LIMIT ?"
        since = stamp(after) if after else ""
        return [id for (id,) in self._ask_by_index(sql, (cursor, subscriber, since, stamp(upto), most))]

    def _one(self, where: str, *parameters: object) -> Setback | None:
        return next(iter(self._first(1, where, *parameters)), None)

    def _first(self, most: int, where: str, *parameters: object) -> list[Setback]:
        rows = self._ask_by_index(f"SELECT * FROM setbacks WHERE {where} LIMIT {most}", parameters)
        return [_setback(row) for row in rows]

    def _all(self, where: str, *parameters: object) -> list[Setback]:
        return [_setback(row) for row in self._ask(f"SELECT * FROM setbacks WHERE {where}", parameters)]


def _in_lists(values: Iterable[T]) -> Iterator[list[T]]:
    """Each is short enough for one statement."""
    some: list[T] = []
    size = 0
    for value in values:
        own_size = len(str(value).encode(errors="replace")) + _BYTES_AROUND_A_VALUE
        if some and size + own_size > _LIST_BYTES:
            yield some
            some = []
            size = 0
        some.append(value)
        size += own_size
    if some:
        yield some


def _marks(values: Sequence[object], mark: str = "?") -> str:
    return ", ".join([mark] * len(values))


def _row(setback: Setback) -> list[object]:
    *values, keeps_first = [stamp(value) if isinstance(value, datetime) else value for value in setback]
    return [*values, 1 if keeps_first else 0]


def _setback(row: Any) -> Setback:
    *start, due, attempts, failures, failed_at, error, traceback, awaits, keeps_first = row
    due, failed_at = due and datetime.fromisoformat(due), failed_at and datetime.fromisoformat(failed_at)
    return Setback._make((*start, due, attempts, failures, failed_at, error, traceback, awaits, bool(keeps_first)))
