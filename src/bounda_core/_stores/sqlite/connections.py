"""A process's connections to one file. None of them crosses a fork, or outlives the file that it opened."""

import os
import sqlite3
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from threading import get_ident

from bounda_core._model.values.excerpts import shorten
from bounda_core._stores.opening import only_copying
from bounda_core._stores.protocol import StoreError, unavailable
from bounda_core._stores.sqlite.checkpoints import FULL_FSYNC, Checkpoints
from bounda_core._stores.sqlite.files import Files, Identity, Stamp, identity_of, primary_code
from bounda_core._stores.sqlite.permissions import make_private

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
_PASSING = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
SWAPPED = (
    "was deleted, replaced or restored from a backup while this app had it open, so the app can no longer vouch for "
    "what it holds. Stop every app on it before you start any again. If you were restoring a backup, do that again "
    "once they have stopped, and first delete the files that end in -wal and -shm."
)


class Connection(sqlite3.Connection):
    # What `PRAGMA synchronous` was last set for, and the main file when this connection was last used.
    durable: bool | None = None
    stamp: Stamp | None = None
    # The session that last made sure of the store through this connection, and `PRAGMA data_version` at that time.
    vouched: object = None
    # The revision of the notes, as of then or of its own last write.
    revision = 0


def _close_all(connections: list[Connection]) -> None:
    for connection in connections:
        connection.close()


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
        # The thread that has each busy one. A claim is made in one step, so that no interrupt can lose a connection.
        self._claims: dict[Connection, int] = {}
        # By thread. None while the thread is on its way to or from a connection.
        self._lent: dict[int, Connection | None] = {}
        self._closed = True
        self.files = Files(self.file)
        self.checkpoints = Checkpoints(self.file)
        self._swapped = False
        weakref.finalize(self, _close_all, self._all).atexit = False
        _pools.add(weakref.ref(self, _pools.discard))

    def error(self, cause: str) -> StoreError:
        return StoreError(f"The store at {self.path} {cause}")

    def explain(self, error: Exception) -> StoreError:
        code = primary_code(error)
        explained = self.error(f"{_CAUSES.get(code, 'refused the request')} ({shorten(str(error))}).")
        return unavailable(explained) if code in _PASSING else explained

    def open(self) -> bool:
        """Start afresh if the file was closed, or is no longer the one that was opened. False if there was no need."""
        if not (self._closed or self._swapped or self.files.stamp() is None):
            return False
        # Closing it once more could strike another thread that has just opened it.
        if not self._closed:
            self.close()
        self._close_idle()
        self.files, self._swapped, self._closed = Files(self.file), False, False
        return True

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
        while True:
            for connection in self._all:
                if self._claims.setdefault(connection, me) == me:
                    self._lent[me] = connection
                    # A signal handler that read from the store just now has given back this thread's claim.
                    if self._claims.get(connection) == me:
                        return connection
                    self._lent[me] = None
            self._connect()

    def give_back(self) -> None:
        """End what this thread has begun. It can be called at any time, and again."""
        me = get_ident()
        self._lent[me] = None
        for connection, thread in self._claims.copy().items():
            if thread == me:
                # After some errors, a full disk among them, SQLite has rolled back by itself.
                if connection.in_transaction:
                    connection.rollback()
                self._claims.pop(connection, None)
        if self._closed:
            self._close_idle()
        self._lent.pop(me, None)

    def _connect(self) -> None:
        if identity_of(self._name) in _inherited:
            raise self.error(
                "was in the middle of a transaction when this process was forked, and SQLite cannot use it safely "
                "here. Fork outside decide and queries, or start the process with multiprocessing's 'spawn'."
            )
        known = self.files.identity is not None
        if known and self.files.stamp() is None:
            raise self.refuse()
        if not known:
            make_private(self.file)
        # The last connection that may write moves the log into the file as it closes. One that may not would leave
        # an empty log behind where there was none.
        leaves_the_log = only_copying.get() and os.path.exists(f"{self._name}-wal")
        try:
            connection = sqlite3.connect(
                f"{self.file.as_uri()}?mode={'ro' if leaves_the_log else 'rw'}",
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                factory=Connection,
                uri=True,
            )
            connection.execute(FULL_FSYNC)
            self._all.append(connection)
        except sqlite3.Error as error:
            raise self.explain(error) from error

    def refuse(self) -> StoreError:
        """From now on, until the store is opened again."""
        self._swapped = True
        return self.error(SWAPPED)

    def check_files(self, connection: Connection) -> None:
        stamp = self.files.stamp()
        if stamp is None or self._swapped:
            raise self.refuse()
        if stamp != connection.stamp:
            # Mostly this is a checkpoint. But if a backup was copied over the file, cached pages would hide that.
            connection.vouched = None
            connection.execute("PRAGMA shrink_memory")
            if self.files.were_overwritten(stamp, connection):
                raise self.refuse()
            connection.stamp = stamp

    def disconnect(self) -> None:
        """Close all connections but those that are in use for too long, or by this very thread."""
        for _ in range(_PATIENCE):
            if not self._lent.copy().keys() - {get_ident()}:
                break
            time.sleep(0.001)
        self._close_idle()

    def _close_idle(self) -> None:
        # Not this thread's usual claim, which it has on a connection that it is still using.
        closer = -get_ident()
        for connection in self._all.copy():
            # Without a claim, another thread could borrow it or close it while it is being closed.
            if self._claims.setdefault(connection, closer) == closer:
                connection.close()
                with suppress(ValueError):  # Another thread has closed it meanwhile.
                    self._all.remove(connection)
                self._claims.pop(connection, None)
        if not self._all:
            # Whoever closes the file last removes the two beside it, so the next connection may find others.
            self.files.forget_those_beside()

    def carry_on_in_child(self) -> None:
        if self._all and self.files.identity:
            # Closing them would undo, in memory that both processes share, what the parent is in the middle of.
            _inherited.setdefault(self.files.identity, []).extend(self._all)
        self._all.clear()
        self._claims, self._lent, self.writer = {}, {}, threading.RLock()


# SQLite keeps count of a process's file locks in its memory. A forked child has the count and not the locks, so the
# parent would take itself for the last user and delete the log that the child is writing to. So every connection is
# closed before a fork, and both sides connect again when they next need to.
_pools: set[weakref.ref[Connections]] = set()
_forking: set[int] = set()
_inherited: dict[Identity, list[Connection]] = {}


def _living_pools() -> list[Connections]:
    # A WeakSet would raise if another thread made a store while it was being walked.
    return [pool for reference in _pools.copy() if (pool := reference())]


def _before_fork() -> None:
    _forking.add(get_ident())
    with _one_fork_at_a_time:
        for pool in _living_pools():
            pool.disconnect()


def _in_child() -> None:
    global _one_fork_at_a_time
    _one_fork_at_a_time = threading.Lock()
    _forking.clear()
    for pool in _living_pools():
        pool.carry_on_in_child()


_one_fork_at_a_time = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.discard(get_ident()), after_in_child=_in_child
    )
