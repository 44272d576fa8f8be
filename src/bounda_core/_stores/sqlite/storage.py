"""One app's use of the file: its statements and transactions."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from bounda_core._stores.interrupts import is_held, surely
from bounda_core._stores.protocol import NESTED_WRITE, LaneLock, StoreError
from bounda_core._stores.records import Overview
from bounda_core._stores.sql.backlog import SqlBacklog
from bounda_core._stores.sql.tables import SqlEvents, SqlOutcomes, SqlProgress, SqlRows, SqlTimers
from bounda_core._stores.sqlite import schema
from bounda_core._stores.sqlite.connections import Connection, Connections, primary_code
from bounda_core._stores.sqlite.lanes import FileLane, RightOfWay

T = TypeVar("T")

_FAILURES = (sqlite3.Error, UnicodeEncodeError)
_MARK = "ref || version || at || command_id || substr(data, 1, 200)"
_HEAD = f"""SELECT coalesce(max(position), 0), (SELECT {_MARK} FROM events ORDER BY position DESC LIMIT 1),
    (SELECT coalesce(max(serial), 0) FROM timers), (SELECT {_MARK} FROM events WHERE position = ?) FROM events"""


class _Head(NamedTuple):
    """The last event and timer that an app has seen. If the file lacks them later, it was restored from a backup."""

    position: int = 0
    mark: str | None = None
    serial: int = 0


class Session:
    """Runs statements and transactions. It knows nothing of the tables but where they end."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self.error = connections.error
        self.right_of_way = RightOfWay(connections)
        # None until the file is known to have our tables.
        self._head: _Head | None = None

    def open(self) -> None:
        connections = self._connections
        connections.open()
        try:
            # Nothing is written before the file is known to be ours, or empty.
            version = schema.format_of(self, connections.file)
            self.execute("PRAGMA journal_mode = WAL")
            if version < schema.FORMAT_VERSION:
                self.write(schema.migrate, self, connections.file)
            self._head = _Head()
            self.read(int)
        except BaseException:
            connections.close()
            raise

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        connection = self._connections.current()
        if connection is None:
            deadline = time.monotonic() + self._connections.timeout
            return surely(self._connections.give_back, self._patiently, deadline, _fetch, sql, parameters)
        try:
            return connection.execute(sql, parameters).fetchall()
        except _FAILURES as error:
            raise self._connections.explain(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        connection = self._connections.current()
        assert connection is not None, "only a write changes the store"
        try:
            connection.executemany(sql, rows)
        except _FAILURES as error:
            raise self._connections.explain(error) from error

    def read(self, work: Callable[..., T], /, *arguments: Any) -> T:
        if self._connections.current():
            return work(*arguments)
        return surely(self._connections.give_back, lambda: self._read(work, arguments))

    def _read(self, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        self._patiently(time.monotonic() + self._connections.timeout, self._begin, "BEGIN")
        return work(*arguments)

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True) -> T:
        if self.in_transaction():
            raise self.error(NESTED_WRITE)
        return surely(self._end_write, lambda: self._write(work, arguments, durable))

    def _write(self, work: Callable[..., T], arguments: tuple[Any, ...], durable: bool) -> T:
        connections = self._connections
        # One deadline for both waits, or each thread's timeout would add to those of the threads ahead of it.
        deadline = time.monotonic() + connections.timeout
        self.right_of_way.before_write()
        if not connections.writer.acquire(blocking=False):
            self.right_of_way.must_wait()
            if not connections.writer.acquire(timeout=max(0, min(connections.timeout, deadline - time.monotonic()))):
                raise self.error(f"is locked by another connection (no turn came within {connections.timeout:g} s).")
        self._patiently(deadline, self._begin_write, durable)
        result = work(*arguments)
        head = self._head and _Head(*self.execute(_HEAD, (0,))[0][:3])
        started = time.monotonic()
        self.execute("COMMIT")
        self._head = head
        if durable:
            self.right_of_way.committed(time.monotonic() - started)
        return result

    def _end_write(self) -> None:
        self._connections.give_back()
        if is_held(self._connections.writer):
            self._connections.writer.release()

    def in_transaction(self) -> bool:
        return self._connections.current() is not None or is_held(self._connections.writer)

    def _patiently(self, deadline: float, action: Callable[..., T], *arguments: Any) -> T:
        """Borrow a connection and act on it, again and again while the file is locked."""
        connections = self._connections
        while True:
            try:
                return action(connections.borrow(), *arguments)
            except _FAILURES as error:
                if primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise connections.explain(error) from error
            # A fork waits for every connection that is lent, so none is kept while waiting.
            connections.give_back()
            self.right_of_way.must_wait()

    def _begin_write(self, connection: Connection, durable: bool) -> None:
        if connection.durable is not durable:
            connection.durable = None
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.durable = durable
        self._begin(connection, "BEGIN IMMEDIATE")

    def _begin(self, connection: Connection, statement: str) -> None:
        connections = self._connections
        # Taken before the transaction starts, or another thread could move it past what this one can see.
        seen = self._head
        connections.check_files(connection)
        connection.execute(statement)
        if seen is not None:
            [(position, mark, serial, mark_seen)] = connection.execute(_HEAD, (seen.position,)).fetchall()
            if mark_seen != seen.mark or serial < seen.serial:
                raise connections.refuse()
            if self._head is seen:
                self._head = _Head(position, mark, serial)
            connections.note_files()


def _fetch(connection: Connection, sql: str, parameters: Sequence[object]) -> list[Any]:
    return connection.execute(sql, parameters).fetchall()


class SQLiteStorage:
    keeps_objects = False

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._session = session = Session(connections)
        session.open()
        self.read, self.write, self.in_transaction = session.read, session.write, session.in_transaction
        self.events = SqlEvents(session)
        self.outcomes = SqlOutcomes(session)
        self.progress = SqlProgress(session)
        self.rows = SqlRows(session)
        self.timers = SqlTimers(session)
        self.backlog = SqlBacklog(session)

    def error(self, cause: str) -> StoreError:
        return self._connections.error(cause)

    def overview(self) -> Overview:
        return self.read(self._overview)

    def _overview(self) -> Overview:
        timer = next((timer.at for timer in self.timers.following(None, 1)), None)
        return self.events.last(), not self.backlog.is_empty(), timer

    def lane_lock(self, lane: str | None) -> LaneLock:
        return FileLane(self._connections, self._session.right_of_way, lane)
