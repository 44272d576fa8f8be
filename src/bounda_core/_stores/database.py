"""The SQLite file: its format, its connection, its transactions and its locks."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bounda_core._stores.protocol import StoreError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"BNDA")

_SCHEMA = (
    """CREATE TABLE events (
        position INTEGER PRIMARY KEY, ref TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL,
        data TEXT NOT NULL, at TEXT NOT NULL, command_id TEXT NOT NULL, history INTEGER NOT NULL,
        UNIQUE (ref, version))""",
    """CREATE TABLE outcomes (
        position INTEGER, ref TEXT, id TEXT, data TEXT NOT NULL, PRIMARY KEY (position, ref, id)) WITHOUT ROWID""",
    "CREATE TABLE cursors (name TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE rows (owner TEXT, key TEXT, data TEXT NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID",
    """CREATE TABLE timers (
        serial INTEGER PRIMARY KEY, ref TEXT NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL, at TEXT NOT NULL,
        name TEXT NOT NULL, data TEXT NOT NULL, context TEXT NOT NULL, UNIQUE (ref, id))""",
    "CREATE INDEX pending_timers ON timers (at, serial) WHERE status = 'pending'",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

# SQLite's own waiting backs off to 100 ms, and a busy neighbour then starves it. So it only ever waits this long.
_RETRY_SECONDS = 0.002

_CAUSES = {
    sqlite3.SQLITE_NOTADB: "is not a bounda store",
    sqlite3.SQLITE_CORRUPT: "is damaged",
    sqlite3.SQLITE_READONLY: "is read-only, or its folder is",
    sqlite3.SQLITE_BUSY: "is locked by another connection",
    sqlite3.SQLITE_FULL: "cannot grow, because the disk is full",
    sqlite3.SQLITE_IOERR: "could not be read or written: the disk may be full or failing",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: it must be a file, in a folder that exists and can be written",
}


def _primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(owner: object, path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_RETRY_SECONDS, isolation_level=None, check_same_thread=False)
    weakref.finalize(owner, connection.close).atexit = False
    return connection


class Database:
    """One connection, which the threads of a process use in turn."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        # Resolved now, so that every spelling of the path, from any later working folder, finds one lock file.
        self._file = Path(os.path.realpath(path))
        self._timeout = timeout
        self._connection: sqlite3.Connection | None = None
        self.lock = threading.RLock()
        self.reading = _Transaction(self, "BEGIN")
        self.writing = _Transaction(self, "BEGIN IMMEDIATE")
        self.dispatching = _DispatchLock(self, self._file.with_name(f"{self._file.name}-dispatch"))
        self.depth = 0
        self.open()

    def error(self, cause: str) -> StoreError:
        return StoreError(f"The store at {self.path} {cause}")

    def explain(self, error: Exception) -> StoreError:
        return self.error(f"{_CAUSES.get(_primary_code(error), 'refused the request')} ({error}).")

    def open(self) -> None:
        with self.lock:
            if self._connection is not None:
                return
            try:
                self._connection = _connect(self, self._file)
            except sqlite3.Error as error:
                raise self.explain(error) from error
            try:
                # Nothing is written before the file is known to be ours, or empty.
                is_new = self._check_format()
                self.execute("PRAGMA journal_mode = WAL")
                self.execute("PRAGMA synchronous = FULL")
                if is_new:
                    with self.writing:
                        for statement in _SCHEMA if self._check_format() else ():
                            self.execute(statement)
            except BaseException:
                self.close()
                raise

    def _check_format(self) -> bool:
        """True if the file is empty."""
        [(application, version, tables)] = self.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        # SQLite takes a file of one byte for an empty one.
        if (application, version, tables) == (0, 0, 0) and self._file.stat().st_size != 1:
            return True
        if application != _APPLICATION_ID:
            raise self.error("is not a bounda store: it holds something else.")
        if version > FORMAT_VERSION:
            raise self.error(
                f"has format version {version}, which is newer than version {FORMAT_VERSION} that this release "
                "reads. Upgrade bounda-story."
            )
        return False

    def close(self) -> None:
        self.dispatching.close()
        with self.lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        deadline = None
        with self.lock:
            while True:
                try:
                    return self._connected().execute(sql, parameters).fetchall()
                except (sqlite3.Error, UnicodeEncodeError) as error:
                    deadline = deadline or time.monotonic() + self._timeout
                    if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise self.explain(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Only while writing, when nothing can be busy."""
        try:
            self._connected().executemany(sql, rows)
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise self.explain(error) from error

    def roll_back(self) -> None:
        # After some errors, a full disk among them, SQLite has rolled back by itself.
        if self._connection is not None and self._connection.in_transaction:
            self.execute("ROLLBACK")

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            raise self.error("is closed. Make a new App on it.")
        return self._connection


class _Transaction:
    """Re-entrant: an inner one is part of the outer one."""

    def __init__(self, database: Database, begin: str) -> None:
        self._database = database
        self._begin = begin

    def __enter__(self) -> None:
        database = self._database
        database.lock.acquire()
        try:
            if not database.depth:
                database.execute(self._begin)
            database.depth += 1
        except BaseException:
            try:
                database.roll_back()
            finally:
                database.lock.release()
            raise

    def __exit__(self, failure: object, *_: object) -> None:
        database = self._database
        database.depth -= 1
        try:
            if not database.depth:
                try:
                    if failure is None:
                        database.execute("COMMIT")
                finally:
                    database.roll_back()
        finally:
            database.lock.release()


class _DispatchLock:
    """Lets one thread of one process run handlers at a time.

    It is an exclusive transaction on an empty file beside the store. The system releases that when a process
    dies, on every platform, and it leaves the store itself free for commands.
    """

    def __init__(self, database: Database, path: Path) -> None:
        self._database = database
        self._path = path
        self._threads = threading.RLock()
        self._depth = 0
        self._connection: sqlite3.Connection | None = None

    def acquire(self, blocking: bool = True) -> bool:
        if not self._threads.acquire(blocking):
            return False
        held = False
        try:
            held = self._depth > 0 or self._lock_file(blocking)
        finally:
            if held:
                self._depth += 1
            else:
                self._threads.release()
        return held

    def _lock_file(self, blocking: bool) -> bool:
        while True:
            try:
                if self._connection is None:
                    self._connection = _connect(self, self._path)
                self._connection.execute("PRAGMA journal_mode = OFF")
                self._connection.execute("BEGIN EXCLUSIVE")
                return True
            except sqlite3.Error as error:
                if _primary_code(error) != sqlite3.SQLITE_BUSY:
                    raise self._database.explain(error) from error
                if not blocking:
                    return False

    def release(self) -> None:
        self._depth -= 1
        try:
            if not self._depth and self._connection is not None:
                self._connection.execute("ROLLBACK")
        finally:
            self._threads.release()

    def close(self) -> None:
        with self._threads:
            if self._connection is not None:
                self._connection.close()
                self._connection = None
