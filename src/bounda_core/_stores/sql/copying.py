"""Copying all that one SQL store holds to another, row for row."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, cast

from bounda_core._stores.protocol import Storage
from bounda_core._stores.sql.database import PAGE, Database
from bounda_core._stores.sql.tables import LARGE_IN_EVENTS, LARGE_IN_TIMERS

# Each table with its primary key, which its first columns make.
TABLES = {
    "events": ("position",),
    "event_kinds": ("aggregate", "name"),
    "outcomes": ("position", "ref", "id"),
    "positions": ("cursor", "subscriber"),
    "rows": ("owner", "key"),
    "row_tables": ("name",),
    "row_indexes": ("owner", "name"),
    "row_terms": ("owner", "key", "name"),
    "deadlines": ("serial",),
    "setbacks": ("id",),
    "notes": ("kind", "name"),
    "subjects": ("subject", "number"),
    "counters": ("name",),
}
# The columns that a user's values can make large.
_LARGE = {
    "events": LARGE_IN_EVENTS,
    "deadlines": LARGE_IN_TIMERS,
    **dict.fromkeys(["outcomes", "rows", "notes"], ("data",)),
}
# An app that only opened the store has left its subscribers and indexes there, which hold nothing.
_SIGNS_OF_USE = "events", "outcomes", "rows", "deadlines", "setbacks"


class _SqlStorage(Protocol):
    database: Database

    def format_version(self) -> int: ...
    def before_copy(self) -> None:
        """In the write that is to fill its tables, make them if they are missing."""

    def after_copy(self) -> None:
        """In that write, bring whatever else it keeps in line with them."""


def copy_store(source: Storage, target: Storage, on_progress: Callable[[int, int], None]) -> dict[str, int]:
    """Gives the number of rows in each table. It copies one moment of the source, and keeps all of it or nothing."""
    return source.read(target.write, _copy, as_sql(source).database, as_sql(target), on_progress)


def as_sql(storage: Storage) -> _SqlStorage:
    if not hasattr(storage, "database"):
        raise storage.error("cannot be copied, or copied to. Only a store on SQLite or PostgreSQL can.")
    return cast(_SqlStorage, storage)


def _check_unused(database: Database) -> None:
    for table in _SIGNS_OF_USE:
        if database.ask(f"SELECT 1 FROM {table} LIMIT 1"):
            raise database.error(f"is not empty: it has {table}. Copy to a new file, or a new schema.")


def _copy(old: Database, target: _SqlStorage, on_progress: Callable[[int, int], None]) -> dict[str, int]:
    new = target.database
    target.before_copy()
    _check_unused(new)
    counts: dict[str, int] = {table: old.ask(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}
    # Each row is written, and then read back.
    done, total = 0, 2 * sum(counts.values())
    for table in TABLES:
        written, read_back = hashlib.sha256(), hashlib.sha256()
        new.change(f"DELETE FROM {table}")
        for page in _pages(old, table):
            new.insert(table, page)
            written.update(_text_of(page))
            on_progress(done := done + len(page), total)
        for page in _pages(new, table):
            read_back.update(_text_of(page))
            on_progress(done := done + len(page), total)
        if written.digest() != read_back.digest():
            raise new.error(f"did not give back the {table} that were copied to it, so nothing was kept.")
    target.after_copy()
    return counts


def _text_of(page: list[Any]) -> bytes:
    # Row by row, since two databases may end their pages at different rows.
    return "".join(map(ascii, page)).encode()


def _pages(database: Database, table: str) -> Iterator[list[Any]]:
    return pages_of(database, table, TABLES[table], _LARGE.get(table, ()))


def pages_of(database: Database, table: str, key: Sequence[str], large: Sequence[str]) -> Iterator[list[Any]]:
    columns = ", ".join(key)
    after = ()
    while True:
        where = f"WHERE ({columns}) > ({', '.join('?' * len(key))})" if after else ""
        sql = f"SELECT * FROM {table} {where} ORDER BY {columns} LIMIT {PAGE}"
        page = database.ask_page(sql, after, columns, large).rows if large else database.ask_by_index(sql, after)
        if not page:
            return
        yield page
        after = page[-1][: len(key)]
