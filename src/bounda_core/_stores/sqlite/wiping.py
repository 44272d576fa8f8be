"""Taking out of the files the bytes of what was overwritten or deleted.

Old bytes can be in three places.

- The log has earlier versions of pages. It is moved into the main file, started over and cut back to nothing.
- Space that was freed. Every write zeroes that, by `secure_delete`. A file from before format 3 may have been written
  without it, so it is vacuumed once.
- The gap in the middle of a page, between its list of cells and the cells. When SQLite rebuilds a page it leaves the
  old cells there, whatever `secure_delete` says, and about one value in 2,000 survives so. No statement but VACUUM
  reaches a gap, and that keeps every writer waiting while it copies the whole file. So the gaps are zeroed in the file
  itself. Nothing ever reads them: see "B-tree Pages" in https://sqlite.org/fileformat.html.
"""

import os
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from bounda_core._model.values.times import steady_seconds
from bounda_core._stores.protocol import StoreError, unavailable
from bounda_core._stores.sqlite.checkpoints import LOG_SETTINGS
from bounda_core._stores.sqlite.connections import Connections
from bounda_core._stores.sqlite.files import Identity, status_of

if TYPE_CHECKING:
    from bounda_core._stores.sqlite.storage import Session

# By the first byte of each kind of b-tree page, the length of its header.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
# From the fourth byte of that header: how many cells the page has, and where they begin.
_CELLS = struct.Struct(">3xHH")
# Any other page that is in use starts with the number of a page. Below twice this, its first byte is none of the above.
_MOST_PAGES = 1 << 24
_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_PAGES_IN_A_READ = 256
# So many are zeroed in one turn, so that commands get theirs in between.
_PAGES_IN_A_TURN = 5000
_PAUSE_SECONDS = 0.003
_NEEDS_A_VACUUM = "FROM notes WHERE kind = 'erasure' AND name = 'vacuum'"


class Wipe:
    def __init__(self, session: "Session", connections: Connections) -> None:
        self._session = session
        self._connections = connections
        [(self._page_size, self._pages, self._auto_vacuum)] = session.ask(
            "SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum"
        )

    def run(self) -> None:
        session = self._session
        # With `auto_vacuum`, which somebody may have turned on, there are pages that only look like those of a b-tree.
        can_find_gaps = os.name == "posix" and not self._auto_vacuum and self._pages < _MOST_PAGES
        if not can_find_gaps or session.ask(f"SELECT 1 {_NEEDS_A_VACUUM}"):
            self._until_done(self._vacuum)
            session.write(session.change, f"DELETE {_NEEDS_A_VACUUM}")
        if can_find_gaps:
            try:
                self._zero_all_gaps()
            except OSError as error:
                raise session.error(f"has erased the values, but could not wipe their bytes: {error}.") from error
        self._until_done(self._empty_the_log)

    def _zero_all_gaps(self) -> None:
        self._until_done(self._checkpoint)
        file = _descriptor_of(self._connections)
        # Others write meanwhile. SQLite copies no gap, but a split may give a page another number, and so by rare
        # chance take its traces past this scan. Those are left until the next one.
        pages = self._pages_with_traces(file)
        while some := [*islice(pages, _PAGES_IN_A_TURN)]:
            self._until_done(self._zero_gaps, file, some)

    def _until_done(self, step: Callable[..., bool], *arguments: object) -> None:
        """Each try is a write of its own."""
        deadline = steady_seconds() + self._connections.timeout
        while True:
            try:
                if self._session.write(step, *arguments, durable=False):
                    return
            except StoreError as error:
                if error._cause != "unavailable" or steady_seconds() > deadline:
                    raise
            if steady_seconds() > deadline:
                cause = (
                    "has erased the values, but their bytes are still in its files, since another connection has been "
                    "in a read or a write all this time. Forget the subject again once that has ended."
                )
                raise unavailable(self._session.error(cause))
            time.sleep(_PAUSE_SECONDS)

    def _vacuum(self) -> bool:
        # It cannot run in a transaction, and the write that this is part of expects to end one.
        for statement in ("ROLLBACK", "VACUUM", "BEGIN"):
            self._session.change(statement)
        return True

    def _checkpoint(self) -> bool:
        """True if the main file now has all that the log has. A reader of an earlier moment prevents that."""
        checkpoints = self._connections.checkpoints
        if checkpoints.run():
            return True
        # No new reader is behind while this write holds the lock, and most of the others are about to end.
        time.sleep(_PAUSE_SECONDS)
        return checkpoints.run()

    def _pages_with_traces(self, file: int) -> Iterator[int]:
        """The offset of each page whose gap is not all zeros."""
        size = self._page_size
        zeros = bytes(size)
        # The first page has only the schema.
        offset = size
        while chunk := os.pread(file, size * _PAGES_IN_A_READ, offset):
            for page in range(0, len(chunk) - size + 1, size):
                start, end = _gap_of(chunk, page, size)
                if not zeros.startswith(chunk[start:end]):
                    yield offset + page
            offset += len(chunk)

    def _zero_gaps(self, file: int, offsets: Sequence[int]) -> bool:
        if not self._checkpoint():
            return False
        # From here until this write ends, the main file is the whole store, and nobody else can change it.
        size = self._page_size
        for offset in offsets:
            page = os.pread(file, size, offset)
            if len(page) == size:
                start, end = _gap_of(page, 0, size)
                os.pwrite(file, bytes(end - start), offset + start)
        os.fsync(file)
        # A page in a cache still has its traces, and would bring them back. Any commit empties the other caches.
        self._session.change("PRAGMA shrink_memory")
        self._touch()
        return True

    def _touch(self) -> None:
        """Write the first page, and change nothing in it."""
        [(version,)] = self._session.ask("PRAGMA user_version")
        self._session.change(f"PRAGMA user_version = {version}")

    def _empty_the_log(self) -> bool:
        """SQLite's own TRUNCATE would not do: `checkpoints.py` says why. A commit that starts the log over cuts it."""
        session = self._session
        if not self._checkpoint():
            return False
        # Readers that began before the checkpoint would keep the log from starting over.
        time.sleep(_PAUSE_SECONDS)
        try:
            for statement in ("PRAGMA journal_size_limit = 0", "ROLLBACK", "BEGIN IMMEDIATE"):
                session.change(statement)
            self._touch()
            session.change("COMMIT")
            log = status_of(f"{self._connections.file}-wal")
            session.change("BEGIN")
        finally:
            for setting in LOG_SETTINGS:
                session.change(setting)
        return log is None or log.st_size <= _LOG_HEADER_BYTES + _FRAME_HEADER_BYTES + self._page_size


def _gap_of(data: bytes, page: int, size: int) -> tuple[int, int]:
    """Where it starts and ends in `data`, for the page that starts there. It is empty unless that is of a b-tree."""
    header = _HEADER_BYTES.get(data[page])
    if header is None:
        return 0, 0
    count, end = _CELLS.unpack_from(data, page)
    start = header + 2 * count
    # The largest size of a page does not fit in two bytes, and is written as 0.
    end = end or 1 << 16
    return (page + start, page + end) if start < end <= size else (0, 0)


# Closing any descriptor of a file takes away all of this process's locks on it, SQLite's included. Another process
# would then take itself for the last user, and delete the log. So each stays open for as long as its file exists.
_descriptors: dict[Identity | None, int] = {}
_opening = threading.Lock()


def _descriptor_of(connections: Connections) -> int:
    identity = connections.files.identity
    with _opening:
        for other, descriptor in _descriptors.copy().items():
            if not os.fstat(descriptor).st_nlink:
                os.close(_descriptors.pop(other))
        if identity not in _descriptors:
            descriptor = os.open(connections.file, os.O_RDWR)
            status = os.fstat(descriptor)
            _descriptors[status.st_dev, status.st_ino] = descriptor
        if identity not in _descriptors:
            raise connections.refuse()
        return _descriptors[identity]
