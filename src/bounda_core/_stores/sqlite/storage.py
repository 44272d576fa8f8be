"""One app's use of the file: its statements and transactions."""

import sqlite3
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from bounda_core._model.values.times import Clock, steady_seconds
from bounda_core._stores.interrupts import is_held, surely
from bounda_core._stores.opening import only_copying, only_looking
from bounda_core._stores.protocol import BATCH_BYTES, NESTED_WRITE, LaneLock, StoreError, unavailable
from bounda_core._stores.records import Overview
from bounda_core._stores.sql.backlog import SqlBacklog
from bounda_core._stores.sql.database import FORMAT_VERSION, Page
from bounda_core._stores.sql.erasing import SqlErasing
from bounda_core._stores.sql.progress import SqlProgress
from bounda_core._stores.sql.rows import SqlRows
from bounda_core._stores.sql.tables import SqlEvents, SqlNotes, SqlOutcomes, SqlTimers
from bounda_core._stores.sqlite import schema
from bounda_core._stores.sqlite.checkpoints import LOG_SETTINGS, ZERO_WHAT_IS_FREED
from bounda_core._stores.sqlite.connections import Connection, Connections
from bounda_core._stores.sqlite.files import Head, head_of, primary_code
from bounda_core._stores.sqlite.lanes import FileLane, RightOfWay
from bounda_core._stores.sqlite.wiping import Wipe

T = TypeVar("T")

_FAILURES = (sqlite3.Error, UnicodeEncodeError)


class Session:
    """Runs statements and transactions. It knows nothing of the tables but where they end."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self.error = connections.error
        self.right_of_way = RightOfWay(connections)
        # None until the file is known to have our tables.
        self._head: Head | None = None
        # Names this session to a connection, which would keep it alive if it held the session itself.
        self._token = object()
        self.last_revision = 0

    def open(self) -> None:
        connections = self._connections
        is_first = connections.open()
        try:
            if only_looking.get():
                schema.check_is_current(self, connections.file)
            else:
                # Nothing is written before the file is known to be ours, or empty.
                version = schema.format_of(self, connections.file)
                self.ask("PRAGMA journal_mode = WAL")
                if version < FORMAT_VERSION:
                    self.write(schema.migrate, self, connections.file)
            # A file of an older format may lack the tables that a head is read from.
            self._head = None if only_copying.get() else Head()
            self.read(int)
        except BaseException:
            if is_first:
                connections.close()
            raise

    def revision(self) -> int:
        connection = self._connections.current()
        assert connection is not None, "only a transaction has a revision"
        return connection.revision

    def _note_revision(self, connection: Connection, head: Head) -> None:
        connection.revision = head.revision
        if head.revision > self.last_revision:
            self.last_revision = head.revision

    def wipe(self) -> None:
        Wipe(self, self._connections).run()

    def ask(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._query(_fetch, sql, parameters)

    def ask_page(self, sql: str, parameters: Sequence[object], order: str, large: Sequence[str] = ("data",)) -> Page:
        return self._query(_fetch_page, sql, parameters, large)

    def _query(self, fetch: Callable[..., T], *arguments: Any) -> T:
        connection = self._connections.current()
        if connection is None:
            deadline = steady_seconds() + self._connections.timeout
            return surely(self._connections.give_back, lambda: self._patiently(deadline, fetch, *arguments))
        try:
            return fetch(connection, *arguments)
        except _FAILURES as error:
            raise self._connections.explain(error) from error

    # SQLite walks an index that has the order without being told to.
    ask_by_index = ask

    def change(self, sql: str, parameters: Sequence[object] = ()) -> None:
        self.ask(sql, parameters)

    def insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str = "") -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self.change_each(f"INSERT INTO {table} VALUES ({marks}) {on_conflict}", rows)

    def change_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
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
        self._patiently(steady_seconds() + self._connections.timeout, self._begin, "BEGIN")
        return work(*arguments)

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True, instance: str | None = None) -> T:
        if self.in_transaction():
            raise self.error(NESTED_WRITE)
        return surely(self._end_write, lambda: self._write(work, arguments, durable))

    def _write(self, work: Callable[..., T], arguments: tuple[Any, ...], durable: bool) -> T:
        connections = self._connections
        # One deadline for both waits, or each thread's timeout would add to those of the threads ahead of it.
        deadline = steady_seconds() + connections.timeout
        self.right_of_way.before_write()
        if not connections.writer.acquire(blocking=False):
            self.right_of_way.must_wait()
            if not connections.writer.acquire(timeout=max(0, min(connections.timeout, deadline - steady_seconds()))):
                cause = f"is locked by another connection (no turn came within {connections.timeout:g} s)."
                raise unavailable(self.error(cause))
        connection = self._patiently(deadline, self._begin_write, durable)
        result = work(*arguments)
        if connections.current() is not connection:
            raise self.error("was in the middle of a write when this process was forked. Only the parent goes on.")
        try:
            head = self._head and head_of(connection)
            started = steady_seconds()
            connection.execute("COMMIT")
        except _FAILURES as error:
            raise connections.explain(error) from error
        self._head = head
        if head:
            self._note_revision(connection, head)
        if durable:
            self.right_of_way.committed(steady_seconds() - started)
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
                if primary_code(error) != sqlite3.SQLITE_BUSY or steady_seconds() > deadline:
                    raise connections.explain(error) from error
            # A fork waits for every connection that is lent, so none is kept while waiting.
            connections.give_back()
            self.right_of_way.must_wait()

    def _begin_write(self, connection: Connection, durable: bool) -> Connection:
        if connection.durable is None:
            for setting in (*LOG_SETTINGS, ZERO_WHAT_IS_FREED):
                connection.execute(setting).fetchall()
        if connection.durable is not durable:
            connection.durable = None
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.durable = durable
        self._begin(connection, "BEGIN IMMEDIATE")
        checkpoints = self._connections.checkpoints
        if checkpoints.is_due():
            checkpoints.run()
            # Only a transaction that begins after the checkpoint can start the log over.
            connection.rollback()
            self._begin(connection, "BEGIN IMMEDIATE")
        return connection

    def _begin(self, connection: Connection, statement: str) -> None:
        connections = self._connections
        # Taken before the transaction starts, or another thread could move it past what this one can see.
        seen = self._head
        connections.check_files(connection)
        connection.execute(statement)
        if seen is None:
            return
        # It changes whenever another connection has written. Until then nothing can have been taken back.
        vouched = self._token, connection.execute("PRAGMA data_version").fetchall()
        if vouched != connection.vouched:
            if not seen.is_in(connection):
                raise connections.refuse()
            head = head_of(connection)
            # Another thread may have committed meanwhile, and what it was told is stored must not be forgotten.
            if self._head is seen:
                self._head = head
            self._note_revision(connection, head)
            connections.files.note()
            connection.vouched = vouched


def _fetch(connection: Connection, sql: str, parameters: Sequence[object]) -> list[Any]:
    return connection.execute(sql, parameters).fetchall()


def _fetch_page(connection: Connection, sql: str, parameters: Sequence[object], large: Sequence[str]) -> Page:
    def fetch() -> Page:
        cursor.execute(sql, parameters)
        weighed = [number for number, column in enumerate(cursor.description) if column[0] in large]
        rows = []
        size = 0
        for row in cursor:
            rows.append(row)
            for number in weighed:
                size += len(row[number])
            if size >= BATCH_BYTES:
                break
        return Page(rows, size >= BATCH_BYTES)

    # A query that was left half read would keep the connection at this moment of the store.
    cursor = connection.cursor()
    return surely(cursor.close, fetch)


class SQLiteStorage:
    keeps_objects = False
    longest_key = sys.maxsize

    def __init__(self, connections: Connections, max_size: int) -> None:
        self._connections = connections
        session = Session(connections)
        session.open()
        self._set_up(session, max_size)

    def _set_up(self, session: Session, max_size: int) -> None:
        self.max_size = max_size
        self.database = session
        self.read, self.write, self.in_transaction = session.read, session.write, session.in_transaction
        self.events = SqlEvents(session, max_size)
        self.outcomes = SqlOutcomes(session, max_size)
        self.progress = SqlProgress(session)
        self.rows = SqlRows(session)
        self.timers = SqlTimers(session, max_size)
        self.backlog = SqlBacklog(session)
        self.notes = SqlNotes(session)
        self.erasing = SqlErasing(session, self.events, self.timers, session.wipe)

    def error(self, cause: str) -> StoreError:
        return self._connections.error(cause)

    def overview(self) -> Overview:
        return self.read(self.progress.overview)

    def format_version(self) -> int:
        return schema.format_of(self.database, self._connections.file)

    def before_copy(self) -> None:
        """Opening has made its tables."""

    def after_copy(self) -> None:
        """It keeps nothing but the tables."""

    def clock_for(self, clock: Clock) -> Clock:
        return clock

    def lane_lock(self, lane: str | None) -> LaneLock:
        return FileLane(self._connections, self.database.right_of_way, lane)

    def is_lane_wanted(self, lane: str | None) -> bool:
        return FileLane(self._connections, self.database.right_of_way, lane).is_wanted()

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        return lambda: None
