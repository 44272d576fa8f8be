"""A process's connections to one file. None of them crosses a fork, or outlives the file that it opened."""

import os
import sqlite3
import threading
import time
import weakref
from pathlib import Path
from threading import get_ident

from bounda_core._model.excerpts import shorten
from bounda_core._stores.protocol import StoreError

# SQLite's own waiting backs off to 100 ms, and a busy neighbour then starves it. So it only ever waits this long.
_BUSY_SECONDS = 0.002
# How many milliseconds a fork or a close waits for the transactions of other threads.
_PATIENCE = 10_000

_CAUSES = {
    sqlite3.SQLITE_NOTADB: "is not a bounda store",
    sqlite3.SQLITE_CORRUPT: "is damaged",
    sqlite3.SQLITE_READONLY: "is read-only, or its folder is",
    sqlite3.SQLITE_BUSY: "is locked by another connection",
    sqlite3.SQLITE_FULL: "cannot grow, because the disk is full",
    sqlite3.SQLITE_IOERR: "could not be read or written: the disk may be full or failing",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: it must be a file, in a folder that exists and can be written",
}
SWAPPED = (
    "was deleted, replaced or restored from a backup while this app had it open, so the app can no longer vouch for "
    "what it holds. Stop every app on it, and then start them again."
)

_Identity = tuple[int, int]


def primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        # Not every OSError, since the TimeoutError of an alarm is one, and must come through.
        return None


def _identity(path: str) -> _Identity | None:
    status = status_of(path)
    return None if status is None else (status.st_dev, status.st_ino)


class Connection(sqlite3.Connection):
    # What `PRAGMA synchronous` was last set for, and the file's time and size when it was last used.
    durable: bool | None = None
    file_seen: tuple[int, int] | None = None


def _close_all(connections: list[Connection]) -> None:
    while connections:
        connections[-1].close()
        del connections[-1]


class Connections:
    """Each thread borrows one for the length of a transaction, so that a read never waits behind a write."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path, self.timeout = path, min(timeout, threading.TIMEOUT_MAX)
        # Resolved now, so that every spelling of the path, from any later working folder, finds the same lock files.
        self.file = Path(os.path.realpath(path))
        self._name = str(self.file)
        # The threads of one process queue here, which is fairer and quicker than each polling the file.
        self.writer = threading.RLock()
        self._all: list[Connection] = []
        self._idle: list[Connection] = []
        # By thread. None while the thread is on its way to or from a connection.
        self._lent: dict[int, Connection | None] = {}
        self._closed = True
        # Which file each path named when this process first used it: the store, and SQLite's two files beside it.
        self._identities: dict[str, _Identity] = {}
        self._swapped = False
        weakref.finalize(self, _close_all, self._all).atexit = False
        _pools.add(self)

    def error(self, cause: str) -> StoreError:
        return StoreError(f"The store at {self.path} {cause}")

    def explain(self, error: Exception) -> StoreError:
        return self.error(f"{_CAUSES.get(primary_code(error), 'refused the request')} ({shorten(str(error))}).")

    def open(self) -> None:
        """Start afresh if the file was closed, or is no longer the one that was opened."""
        if self._closed or self._swapped or not self._files_are_in_place():
            self.close()
            self._identities, self._swapped, self._closed = {}, False, False

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def current(self) -> Connection | None:
        return self._lent.get(get_ident())

    def borrow(self) -> Connection:
        """Whatever happens, the caller must then call `give_back`."""
        me = get_ident()
        self._lent[me] = None
        while _forking and me not in _forking:
            del self._lent[me]
            time.sleep(0.001)
            self._lent[me] = None
        if self._closed:
            raise self.error("is closed. Make a new App on it.")
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        self._lent[me] = connection
        return connection

    def give_back(self) -> None:
        """End what this thread has begun. It can be called at any time, and again."""
        me = get_ident()
        if connection := self._lent.get(me):
            # After some errors, a full disk among them, SQLite has rolled back by itself.
            if connection.in_transaction:
                connection.rollback()
            self._lent[me] = None
            if self._closed:
                connection.close()
            else:
                self._idle.append(connection)
        self._lent.pop(me, None)

    def _connect(self) -> Connection:
        if _identity(self._name) in _inherited:
            raise self.error(
                "was in the middle of a transaction when this process was forked, and SQLite cannot use it safely "
                "here. Fork outside decide and queries, or start the process with multiprocessing's 'spawn'."
            )
        known = self._name in self._identities
        if known and not self._files_are_in_place():
            raise self.refuse()
        try:
            connection = sqlite3.connect(
                f"{self.file.as_uri()}?mode={'rw' if known else 'rwc'}",
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                factory=Connection,
                uri=True,
            )
        except sqlite3.Error as error:
            raise self.explain(error) from error
        self._all.append(connection)
        return connection

    def refuse(self) -> StoreError:
        """From now on, until the store is opened again."""
        self._swapped = True
        return self.error(SWAPPED)

    def _files_are_in_place(self) -> bool:
        return all(_identity(path) == identity for path, identity in list(self._identities.items()))

    def check_files(self, connection: Connection) -> None:
        """SQLite goes on writing to a file that has lost its name, and nobody would ever read that."""
        status = status_of(self._name)
        if status is None or self._swapped or not self._files_are_in_place():
            raise self.refuse()
        before, connection.file_seen = connection.file_seen, (status.st_mtime_ns, status.st_size)
        if before is not None and before != connection.file_seen:
            # Mostly this is a checkpoint. But if a backup was copied over the file, cached pages would hide that.
            connection.execute("PRAGMA shrink_memory")
            if status.st_size < before[1] and not _is_whole(connection):
                raise self.refuse()

    def note_files(self) -> None:
        """Call it after a read, which makes SQLite open its two files beside the store."""
        if len(self._identities) < 3:
            for path in (self._name, f"{self._name}-wal", f"{self._name}-shm"):
                if identity := _identity(path):
                    self._identities.setdefault(path, identity)

    def disconnect(self) -> None:
        """Close all connections but those that are in use for too long, or by this very thread."""
        for _ in range(_PATIENCE):
            if not self._lent.copy().keys() - {get_ident()}:
                break
            time.sleep(0.001)
        busy = list(self._lent.values())
        self._idle.clear()
        for connection in [connection for connection in self._all if connection not in busy]:
            connection.close()
            self._all.remove(connection)
        if not self._all:
            # Whoever closes the file last removes the two beside it, so the next connection may find others.
            self._identities = {path: known for path, known in self._identities.items() if path == self._name}

    def carry_on_in_child(self) -> None:
        if self._all and (identity := self._identities.get(self._name)):
            # Closing them would undo, in memory that both processes share, what the parent is in the middle of.
            _inherited.setdefault(identity, []).extend(self._all)
        self._all.clear()
        self._idle, self._lent, self.writer = [], {}, threading.RLock()


def _is_whole(connection: Connection) -> bool:
    try:
        return bool(connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)])
    except sqlite3.DatabaseError as error:
        if primary_code(error) == sqlite3.SQLITE_BUSY:
            raise
        return False


# SQLite keeps count of a process's file locks in its memory. A forked child has the count and not the locks, so the
# parent would take itself for the last user and delete the log that the child is writing to. So every connection is
# closed before a fork, and both sides connect again when they next need to.
_pools: "weakref.WeakSet[Connections]" = weakref.WeakSet()
_forking: set[int] = set()
_inherited: dict[_Identity, list[Connection]] = {}


def _before_fork() -> None:
    _forking.add(get_ident())
    with _one_fork_at_a_time:
        for pool in list(_pools):
            pool.disconnect()


def _in_child() -> None:
    global _one_fork_at_a_time
    _one_fork_at_a_time = threading.Lock()
    _forking.clear()
    for pool in list(_pools):
        pool.carry_on_in_child()


_one_fork_at_a_time = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.discard(get_ident()), after_in_child=_in_child
    )
