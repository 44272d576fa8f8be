"""Moving the log into the main file, while nobody writes.

SQLite's own checkpoints run after a commit has let go of the write lock. Before 3.51.3, if another process commits and
resets the log just as one starts, a later checkpoint skips that commit, and the file is damaged. See "The WAL-Reset
Bug" in https://sqlite.org/wal.html. So they are turned off, and ours run while a second connection holds the write
lock. The modes FULL and RESTART would not do: if they cannot get that lock, they go on without it.

The checkpoint of the last connection to close is safe, since it locks the whole file.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path

from bounda_core._stores.interrupts import surely
from bounda_core._stores.sqlite.files import status_of

# About SQLite's own threshold of 1,000 pages.
LOG_BYTES = 4 << 20
# A look at the log's size slows the next commit: `Files` says why.
_WRITES_BETWEEN_LOOKS = 32

# For every connection. On macOS a plain fsync leaves the data in the drive's cache; elsewhere the setting does nothing.
FULL_FSYNC = "PRAGMA fullfsync = ON"
# For one that writes. A log that starts over is cut back to the limit, so a longer file means a longer log.
LOG_SETTINGS = "PRAGMA wal_autocheckpoint = 0", f"PRAGMA journal_size_limit = {LOG_BYTES}"
# For one that writes, too. A row that is replaced today may hold what is to be forgotten next year.
ZERO_WHAT_IS_FREED = "PRAGMA secure_delete = ON"


class Checkpoints:
    """Call its methods only while this thread has the file's write lock."""

    def __init__(self, file: Path) -> None:
        self._file = file
        # The first write looks, or processes that each write little would let the log grow for ever.
        self._writes_until_look = 0

    def is_due(self) -> bool:
        self._writes_until_look -= 1
        if self._writes_until_look >= 0:
            return False
        self._writes_until_look = _WRITES_BETWEEN_LOOKS
        log = status_of(f"{self._file}-wal")
        return log is not None and log.st_size > LOG_BYTES

    def run(self) -> bool:
        """True if the main file now has all that the log has."""
        opened: list[sqlite3.Connection] = []

        def checkpoint() -> bool:
            opened.append(sqlite3.connect(f"{self._file.as_uri()}?mode=rw", timeout=0, uri=True))
            for statement in (FULL_FSYNC, "PRAGMA synchronous = FULL"):
                opened[0].execute(statement).fetchall()
            [(is_busy, in_the_log, moved)] = opened[0].execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            return not is_busy and moved == in_the_log

        # As with SQLite's own, one that fails loses nothing: the log keeps it all until the next.
        with suppress(sqlite3.Error):
            return surely(lambda: opened[0].close() if opened else None, checkpoint)
        return False
