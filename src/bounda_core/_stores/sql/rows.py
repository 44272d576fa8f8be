"""Rows, and their indexes. Users' names and values are only ever parameters, and an index is data like any other.

A table's rows are kept under an *owner*. That is its own name until `swap` gives it another, so a swap moves no row.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bounda_core._stores.key_ranges import ALL_KEYS, KeyRange
from bounda_core._stores.records import ABSENT, NO_TERMS, IndexProgress, Terms
from bounda_core._stores.sql.database import PAGE, Table

# It takes the table's name twice.
_OWNER = "coalesce((SELECT kept_under FROM row_tables WHERE name = ?), ?)"
# Most readers want one screenful, so the first read is small.
_FIRST_PAGE = 64
_FROM_A_SURROGATE = re.compile("[\ud800-\udfff].*", re.DOTALL)


def _in_range(column: str, keys: KeyRange) -> tuple[str, list[str]]:
    """A condition, and its parameters."""
    bounds = [keys.start] if keys.stop is None else [keys.start, keys.stop]
    condition = f"{column} >= ?" if keys.stop is None else f"{column} >= ? AND {column} < ?"
    # A database takes no lone surrogate, so no key has one, and the character after them all bounds the same keys.
    return condition, [_FROM_A_SURROGATE.sub("\ue000", bound) for bound in bounds]


def _order(column: str, keys: KeyRange) -> str:
    return f"{column} DESC" if keys.reverse else column


class SqlRows(Table):
    def _owner(self, table: str) -> str:
        return str(self._ask(f"SELECT {_OWNER}", (table, table))[0][0])

    def get(self, table: str, key: str) -> Any:
        rows = self._ask(f"SELECT data FROM rows WHERE owner = {_OWNER} AND key = ?", (table, table, key))
        return rows[0][0] if rows else ABSENT

    def keys(self, table: str, keys: KeyRange = ALL_KEYS) -> list[str]:
        condition, bounds = _in_range("key", keys)
        sql = f"SELECT key FROM rows WHERE owner = {_OWNER} AND {condition} ORDER BY {_order('key', keys)}"
        return [key for (key,) in self._ask(sql, (table, table, *bounds))]

    def count(self, table: str, keys: KeyRange = ALL_KEYS) -> int:
        condition, bounds = _in_range("key", keys)
        return self._number(f"SELECT count(*) FROM rows WHERE owner = {_OWNER} AND {condition}", table, table, *bounds)

    def scan(self, table: str, after: str | None, keys: KeyRange = ALL_KEYS) -> Iterator[tuple[str, Any]]:
        sql = f"SELECT key, data FROM rows WHERE owner = {_OWNER}"
        return self._in_pages(sql, "key", (table, table), keys.after(after))

    def find(
        self, table: str, index: str, term: int, after: str | None, keys: KeyRange = ALL_KEYS
    ) -> Iterator[tuple[str, Any]]:
        sql = (
            "SELECT t.key, (SELECT data FROM rows WHERE rows.owner = t.owner AND rows.key = t.key) AS data "
            f"FROM row_terms t WHERE t.owner = {_OWNER} AND t.name = ? AND t.term = ?"
        )
        return self._in_pages(sql, "t.key", (table, table, index, term), keys.after(after))

    def _in_pages(self, sql: str, column: str, parameters: tuple[object, ...], keys: KeyRange) -> Iterator[Any]:
        size = min(PAGE, keys.expected or _FIRST_PAGE)
        while True:
            condition, bounds = _in_range(column, keys)
            rest = f"AND {condition} ORDER BY {_order(column, keys)} LIMIT {size}"
            page = self._ask_page(f"{sql} {rest}", (*parameters, *bounds), _order("key", keys))
            yield from page.rows
            if page.is_last(size):
                return
            keys = keys.after(page.rows[-1][0])
            size = min(PAGE, 4 * size)

    def change(self, table: str, changes: Mapping[str, Any], terms: Terms = NO_TERMS) -> None:
        if not changes:
            return
        owner = self._owner(table)
        if deleted := [(owner, key) for key, data in changes.items() if data is ABSENT]:
            self._database.change_each("DELETE FROM rows WHERE owner = ? AND key = ?", deleted)
            self._database.change_each("DELETE FROM row_terms WHERE owner = ? AND key = ?", deleted)
        self._database.insert(
            "rows",
            [(owner, key, data) for key, data in changes.items() if data is not ABSENT],
            "ON CONFLICT (owner, key) DO UPDATE SET data = excluded.data",
        )
        for index in self._indexes(owner):
            if index in terms:
                self._put_terms(owner, index, terms[index])
            else:
                for where in ("row_indexes", "row_terms"):
                    self._change(f"DELETE FROM {where} WHERE owner = ? AND name = ?", (owner, index))

    def _put_terms(self, owner: str, index: str, terms: Mapping[str, int]) -> None:
        self._database.insert(
            "row_terms",
            [(owner, key, index, term) for key, term in terms.items()],
            "ON CONFLICT (owner, key, name) DO UPDATE SET term = excluded.term",
        )

    def indexes(self, table: str) -> Mapping[str, IndexProgress]:
        return self._indexes(self._owner(table))

    def _indexes(self, owner: str) -> Mapping[str, IndexProgress]:
        rows = self._ask("SELECT name, upto, complete FROM row_indexes WHERE owner = ?", (owner,))
        return {name: IndexProgress(upto, bool(complete)) for name, upto, complete in rows}

    def file(self, table: str, index: str, terms: Mapping[str, int], progress: IndexProgress) -> None:
        owner = self._owner(table)
        self._put_terms(owner, index, terms)
        self._change(
            "INSERT INTO row_indexes VALUES (?, ?, ?, ?) "
            "ON CONFLICT (owner, name) DO UPDATE SET upto = excluded.upto, complete = excluded.complete",
            (owner, index, progress.upto, int(progress.complete)),
        )

    def swap(self, one: str, other: str) -> None:
        self._database.insert(
            "row_tables",
            [(one, self._owner(other)), (other, self._owner(one))],
            "ON CONFLICT (name) DO UPDATE SET kept_under = excluded.kept_under",
        )

    def clear(self, table: str) -> None:
        owner = self._owner(table)
        for where in ("rows", "row_terms", "row_indexes"):
            self._change(f"DELETE FROM {where} WHERE owner = ?", (owner,))

    def clear_some(self, table: str) -> bool:
        owner = self._owner(table)
        last = self._ask_by_index(f"SELECT key FROM rows WHERE owner = ? ORDER BY key LIMIT 1 OFFSET {PAGE}", (owner,))
        if not last:
            self.clear(table)
            return False
        for where in ("rows", "row_terms"):
            self._change(f"DELETE FROM {where} WHERE owner = ? AND key < ?", (owner, last[0][0]))
        return True
