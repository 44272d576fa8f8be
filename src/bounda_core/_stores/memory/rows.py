"""Rows and their indexes, in dicts."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bounda_core._stores.memory.undo import Undo, copy_of_each
from bounda_core._stores.records import ABSENT, NO_TERMS, Filing, Terms

_EMPTY: Mapping[str, Any] = {}

# A table, and one of its indexes.
_Place = tuple[str, str]


class MemoryRows:
    __slots__ = ("_filings", "_keys", "_terms", "_undo", "tables")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self.tables: dict[str, dict[str, Any]] = {}
        # The inner dicts of this one are replaced, never changed.
        self._filings: dict[str, Mapping[str, Filing]] = {}
        self._terms: dict[_Place, dict[str, int]] = {}
        # The sorted keys under each term. They follow from `_terms`, so an undo only has to forget them.
        self._keys: dict[_Place, dict[int, list[str]]] = {}

    def save(self) -> Any:
        indexes = (self._filings.copy(), copy_of_each(self._terms)) if self._filings else None
        return copy_of_each(self.tables), indexes

    def restore(self, saved: Any) -> None:
        tables, indexes = saved
        self.tables = copy_of_each(tables)
        if indexes or self._filings:
            filings, terms = indexes or ({}, {})
            self._filings, self._terms, self._keys = filings.copy(), copy_of_each(terms), {}

    def get(self, table: str, key: str) -> Any:
        return self.tables.get(table, _EMPTY).get(key, ABSENT)

    def keys(self, table: str) -> list[str]:
        return sorted(self.tables.get(table, _EMPTY))

    def count(self, table: str) -> int:
        return len(self.tables.get(table, _EMPTY))

    def scan(self, table: str, after: str | None) -> Iterator[tuple[str, Any]]:
        return self._following(table, self.keys(table), after)

    def find(self, table: str, index: str, term: int, after: str | None) -> Iterator[tuple[str, Any]]:
        place = table, index
        if (keys := self._keys.get(place)) is None:
            keys, terms = {}, self._terms.get(place, _EMPTY)
            for key in sorted(terms):
                keys.setdefault(terms[key], []).append(key)
            self._keys[place] = keys
        return self._following(table, keys.get(term, []), after)

    def _following(self, table: str, keys: list[str], after: str | None) -> Iterator[tuple[str, Any]]:
        rows = self.tables.get(table, _EMPTY)
        for at in range(0 if after is None else bisect_right(keys, after), len(keys)):
            yield keys[at], rows[keys[at]]

    def change(self, table: str, changes: Mapping[str, Any], terms: Terms = NO_TERMS) -> None:
        rows = self.tables.get(table) or self.tables.setdefault(table, {})
        for key in changes:
            self._undo.put(rows, key, changes[key])
        if table in self._filings and changes:
            self._refile(table, changes, terms)

    def _refile(self, table: str, keys: Iterable[str], terms: Terms) -> None:
        for index in self._filings[table]:
            if index in terms:
                self._put_terms((table, index), {key: terms[index].get(key, ABSENT) for key in keys})
            else:
                self._drop_index(table, index)

    def _put_terms(self, place: _Place, terms: Mapping[str, int]) -> None:
        self._undo.append((self._keys, place, ABSENT))
        stored, keys = self._terms[place], self._keys.get(place)
        for key, term in terms.items():
            if (old := stored.get(key, ABSENT)) != term:
                self._undo.put(stored, key, term)
                if keys is not None and old is not ABSENT:
                    del keys[old][bisect_left(keys[old], key)]
                    if not keys[old]:
                        del keys[old]
                if keys is not None and term is not ABSENT:
                    insort(keys.setdefault(term, []), key)

    def _drop_index(self, table: str, index: str) -> None:
        others = {name: filing for name, filing in self._filings[table].items() if name != index}
        self._undo.put(self._filings, table, others or ABSENT)
        self._set_terms((table, index), ABSENT)

    def _set_terms(self, place: _Place, terms: dict[str, int]) -> None:
        self._undo.append((self._keys, place, ABSENT))
        self._keys.pop(place, None)
        self._undo.put(self._terms, place, terms)

    def indexes(self, table: str) -> Mapping[str, Filing]:
        return self._filings.get(table, _EMPTY)

    def file(self, table: str, index: str, terms: Mapping[str, int], filing: Filing) -> None:
        if index not in self.indexes(table):
            self._set_terms((table, index), {})
        self._undo.put(self._filings, table, {**self.indexes(table), index: filing})
        self._put_terms((table, index), terms)

    def swap(self, one: str, other: str) -> None:
        moves = [
            (to, self.tables.get(of, ABSENT), self.indexes(of), [self._terms[of, index] for index in self.indexes(of)])
            for of, to in ((one, other), (other, one))
        ]
        for table, rows, filings, terms in moves:
            self.clear(table)
            self._undo.put(self.tables, table, rows)
            self._undo.put(self._filings, table, filings or ABSENT)
            for index, own in zip(filings, terms, strict=True):
                self._set_terms((table, index), own)

    def clear(self, table: str) -> None:
        self._undo.put(self.tables, table, ABSENT)
        for index in self.indexes(table):
            self._drop_index(table, index)

    def clear_some(self, table: str) -> bool:
        self.clear(table)
        return False
