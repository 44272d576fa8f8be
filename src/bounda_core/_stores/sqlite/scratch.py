"""A throwaway copy of one moment of a store, on which a checkout can be tried.

It is in one of SQLite's temporary files. That has no name, so nobody else can open it, and not even a kill leaves the
users' data behind. Only one thread may use it, and a write that raises is not undone.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from bounda_core._stores.protocol import Storage, StoreError
from bounda_core._stores.records import CallId
from bounda_core._stores.sql.copying import as_sql, pages_of
from bounda_core._stores.sql.database import FORMAT_VERSION
from bounda_core._stores.sqlite import schema
from bounda_core._stores.sqlite.storage import Session, SQLiteStorage

T = TypeVar("T")

# All that it keeps in memory is this cache, of 32 MB. Its one transaction never ends.
_START = "PRAGMA cache_size = -32000", "PRAGMA journal_mode = OFF", "BEGIN"
# Those that a user's values can make large.
_LARGE_COLUMNS = "data", "context", "metadata", "error", "traceback"


class _ScratchSession(Session):
    def __init__(self, source: Storage) -> None:
        # What is wrong with the data is wrong with the store that it came from, so errors name that.
        self.error = source.error
        self._connection = sqlite3.connect("", isolation_level=None)
        # Nobody forgets anything in the copy, so no reader has to read again.
        self.last_revision = 0
        for statement in _START:
            self.change(statement)

    def revision(self) -> int:
        return int(self.ask("SELECT value FROM counters WHERE name = 'notes'")[0][0])

    def _query(self, fetch: Callable[..., T], *arguments: Any) -> T:
        try:
            return fetch(self._connection, *arguments)
        except sqlite3.Error as error:
            raise ScratchFailed(
                f"The temporary copy of the store failed ({error}). It needs about as much room on the disk as the "
                "store has. Set TMPDIR to a folder that has that."
            ) from error

    def change_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._query(sqlite3.Connection.executemany, sql, rows)

    def each(self, sql: str) -> Iterator[Any]:
        """The rows of a query, read as they are needed."""
        cursor = self._query(sqlite3.Connection.execute, sql)
        while row := self._query(lambda _: cursor.fetchone()):
            yield row

    def read(self, work: Callable[..., T], /, *arguments: Any) -> T:
        return work(*arguments)

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True, instance: str | None = None) -> T:
        return work(*arguments)

    def in_transaction(self) -> bool:
        return False

    def close(self) -> None:
        self._connection.close()


class ScratchFailed(StoreError):
    """It says nothing about the store or the checkout."""


class Scratch(SQLiteStorage):
    """It is its own store. `fill` it before any other use."""

    def __init__(self, source: Storage) -> None:
        self._source = source
        self._session = _ScratchSession(source)
        self.longest_key = source.longest_key
        self._set_up(self._session, source.max_size)

    def fill(self, on_progress: Callable[[int, int], None]) -> int:
        """Gives the format that the source has. The copy is migrated to the current one."""
        version = self._source.read(self._copy, on_progress)
        schema.migrate_between(self._session, version, FORMAT_VERSION)
        return version

    def _copy(self, on_progress: Callable[[int, int], None]) -> int:
        source = as_sql(self._source)
        session = self._session
        version = source.format_version()
        schema.migrate_between(session, 0, version)
        tables = [name for (name,) in session.ask("SELECT name FROM sqlite_master WHERE type = 'table'")]
        total = sum(source.database.ask(f"SELECT count(*) FROM {table}")[0][0] for table in tables)
        done = 0
        for table in tables:
            session.change(f"DELETE FROM {table}")
            # From the copy's own tables, since they depend on the format.
            columns = session.ask("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk", (table,))
            key = [name for name, place_in_key in columns if place_in_key]
            large = [name for name, _ in columns if name in _LARGE_COLUMNS]
            for page in pages_of(source.database, table, key, large):
                session.insert(table, page)
                done += len(page)
                on_progress(done, total)
        return version

    def instances(self) -> Iterator[str]:
        return (ref for (ref,) in self._session.each("SELECT DISTINCT ref FROM events ORDER BY ref"))

    def all_outcomes(self) -> Iterator[tuple[CallId, str]]:
        return (
            (CallId(*call), data) for *call, data in self._session.each("SELECT position, ref, id, data FROM outcomes")
        )

    def count_outcomes(self) -> int:
        return int(self._session.ask("SELECT count(*) FROM outcomes")[0][0])

    def count_pending_timers(self) -> int:
        return int(self._session.ask("SELECT count(*) FROM deadlines WHERE status = 'pending'")[0][0])

    def error(self, cause: str) -> StoreError:
        return self._source.error(cause)

    def _open(self) -> Storage:
        return self

    def close(self) -> None:
        self._session.close()
