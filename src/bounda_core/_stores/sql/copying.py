"""Copying all that one SQL store holds to another, row for row."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

from bounda_core._stores.protocol import Storage
from bounda_core._stores.sql.database import PAGE, Database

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
    "counters": ("name",),
}
# An app that only opened the store has left its subscribers and indexes there, which hold nothing.
_SIGNS_OF_USE = "events", "outcomes", "rows", "deadlines", "setbacks"


def copy_store(source: Storage, target: Storage, on_progress: Callable[[int, int], None]) -> dict[str, int]:
    """Gives the number of rows in each table. It copies one moment of the source, and keeps all of it or nothing."""
    old, new = _database_of(source), _database_of(target)
    _check_unused(new)
    return source.read(target.write, _copy, old, new, on_progress)


def _database_of(storage: Storage) -> Database:
    database: Database | None = getattr(storage, "database", None)
    if database is None:
        raise storage.error("cannot be copied, or copied to. Only a store on SQLite or PostgreSQL can.")
    return database


def _check_unused(database: Database) -> None:
    for table in _SIGNS_OF_USE:
        if database.ask(f"SELECT 1 FROM {table} LIMIT 1"):
            raise database.error(f"is not empty: it has {table}. Copy to a new file, or a new schema.")


def _copy(old: Database, new: Database, on_progress: Callable[[int, int], None]) -> dict[str, int]:
    _check_unused(new)
    counts: dict[str, int] = {table: old.ask(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}
    # Each row is written, and then read back.
    done, total = 0, 2 * sum(counts.values())
    for table in TABLES:
        written, read_back = hashlib.sha256(), hashlib.sha256()
        new.change(f"DELETE FROM {table}")
        for page in _pages(old, table):
            new.insert(table, page)
            written.update(ascii(page).encode())
            on_progress(done := done + len(page), total)
        for page in _pages(new, table):
            read_back.update(ascii(page).encode())
            on_progress(done := done + len(page), total)
        if written.digest() != read_back.digest():
            raise new.error(f"did not give back the {table} that were copied to it, so nothing was kept.")
    new.after_copy()
    return counts


def _pages(database: Database, table: str) -> Iterator[list[Any]]:
    key = TABLES[table]
    columns, where, after = ", ".join(key), "", ()
    while page := database.ask_by_index(f"SELECT * FROM {table} {where} ORDER BY {columns} LIMIT {PAGE}", after):
        yield page
        where, after = f"WHERE ({columns}) > ({', '.join('?' * len(key))})", page[-1][: len(key)]
