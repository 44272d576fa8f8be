"""Noticing that the store's files are no longer those that were opened, or hold less than they did."""

import os
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from bounda_core._stores.interrupts import surely

Identity = tuple[int, int]
# A file's time of change and its size.
Stamp = tuple[int, int]

# Without the event's data, which `forget` may change.
_MARK = "ref || version || at || command_id || coalesce(salt, '')"
_MARK_AT = f"SELECT {_MARK} FROM events WHERE position = ?"
_LAST_SERIAL = "SELECT coalesce(max(serial), 0) FROM deadlines"
_REST = f"({_LAST_SERIAL}), (SELECT value FROM counters WHERE name = 'notes')"
_HEAD = f"SELECT position, {_MARK}, {_REST} FROM events ORDER BY position DESC LIMIT 1"
# A file that seems to have gone back is looked at again after these seconds, in which a checkpoint can end.
_PAUSES = (0.01, 0.04, 0.15)


class Head(NamedTuple):
    """The last event and timer that were seen. If the store lacks them later, it was restored from a backup."""

    position: int = 0
    mark: str | None = None
    serial: int = 0
    # Of the notes. It only comes along, to spare each transaction a query.
    revision: int = 0

    def is_in(self, connection: sqlite3.Connection) -> bool:
        if self.position and connection.execute(_MARK_AT, (self.position,)).fetchall() != [(self.mark,)]:
            return False
        return not self.serial or bool(connection.execute(_LAST_SERIAL).fetchall()[0][0] >= self.serial)


def head_of(connection: sqlite3.Connection) -> Head:
    rows = connection.execute(_HEAD).fetchall() or connection.execute(f"SELECT 0, NULL, {_REST}").fetchall()
    return Head._make(rows[0])


def primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError as error:
        if error.errno is None:  # Not from the system, but from a signal handler, as an alarm's TimeoutError is.
            raise
        return None


def identity_of(path: str) -> Identity | None:
    status = status_of(path)
    return None if status is None else (status.st_dev, status.st_ino)


class Files:
    """The store and SQLite's two files beside it, as this process first found them."""

    def __init__(self, file: Path) -> None:
        self._name, self._folder, self._uri = str(file), str(file.parent), file.as_uri()
        self.identity: Identity | None = None
        self._beside: tuple[tuple[str, Identity], ...] = ()
        self._in_place_at: object = None
        # The main file when it was last looked into, and how far it went by itself, without the log.
        self._stamp: Stamp | None = None
        self._head = Head()

    def note(self) -> None:
        """Call it after a read, which makes SQLite open its two files beside the store."""
        if not self._beside:
            self.identity = self.identity or identity_of(self._name)
            paths = f"{self._name}-wal", f"{self._name}-shm"
            self._beside = tuple((path, identity) for path in paths if (identity := identity_of(path)))

    def forget_those_beside(self) -> None:
        self._beside = ()

    def stamp(self) -> Stamp | None:
        """None if a file has lost its name. SQLite goes on writing to it then, and nobody would ever read that."""
        status = status_of(self._name)
        if status is None or self.identity not in (None, (status.st_dev, status.st_ino)):
            return None
        return (status.st_mtime_ns, status.st_size) if self._those_beside_are_in_place() else None

    def _those_beside_are_in_place(self) -> bool:
        """They are looked at only if their folder has changed, as it does whenever a file in it loses its name.

        Once anybody has asked for the log's status, Linux records the exact time of its next write. That makes a
        commit a fifth slower.
        """
        beside, folder = self._beside, status_of(self._folder)
        seen = folder and (beside, folder.st_ino, folder.st_ctime_ns)
        if seen is not None and seen == self._in_place_at:
            return True
        is_settled = folder is not None and _is_past(folder.st_ctime_ns)
        if any(identity_of(path) != identity for path, identity in beside):
            return False
        self._in_place_at = seen if is_settled else None
        return True

    def were_overwritten(self, stamp: Stamp, connection: sqlite3.Connection) -> bool:
        """Whether a change of the main file was no checkpoint, but an older copy taking its place.

        SQLite would lay the newest pages, from the log, over the copy's, and the mixture can look up to date.
        """
        before = self._stamp
        if stamp == before:
            return False
        head = self._head_without_log()
        for pause in _PAUSES:
            if head is None:
                time.sleep(pause)
                head = self._head_without_log()
        if head is None or (before is not None and stamp[1] < before[1] and not _is_whole(connection)):
            return True
        # If the store was restored through SQLite before it was opened, the main file has yet to follow it back.
        if head.is_in(connection):
            self._head = head
        self._stamp = stamp
        return False

    def _head_without_log(self) -> Head | None:
        """How far the main file goes by itself, as far as that is known. None if it has lost some of what it had."""
        known = self._head
        opened: list[sqlite3.Connection] = []

        def look() -> Head | None:
            # An immutable file is read without its log and without locks.
            opened.append(sqlite3.connect(f"{self._uri}?mode=ro&immutable=1", uri=True))
            return head_of(opened[0]) if known.is_in(opened[0]) else None

        try:
            return surely(lambda: opened[0].close() if opened else None, look)
        except sqlite3.Error as error:
            # A plain error means that it has no tables, as a new store's has not. One that looks damaged proves
            # nothing: a checkpoint may be half done, or was killed.
            return None if primary_code(error) == sqlite3.SQLITE_ERROR and (known.position or known.serial) else known


def _is_past(changed_ns: int) -> bool:
    """Whether another change would get another time. File systems count in ticks, and a few in whole seconds."""
    tick = 0.02 if changed_ns % 1_000_000_000 else 2.02
    return time.time() > changed_ns / 1e9 + tick


def _is_whole(connection: sqlite3.Connection) -> bool:
    try:
        return bool(connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)])
    except sqlite3.DatabaseError as error:
        if primary_code(error) == sqlite3.SQLITE_BUSY:
            raise
        return False
