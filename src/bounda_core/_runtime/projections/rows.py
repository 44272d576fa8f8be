"""A projection's rows, as its queries and its handlers see them."""

import sys
import weakref
from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any

from bounda_core._model.declarations.projection import Rows as DeclaredRows
from bounda_core._model.declarations.projection import check_fields
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.copies import is_immutable
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.terms import UNKNOWN, term_of
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.handlers import Handler
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Raised
from bounda_core._runtime.projections.held import HeldRows
from bounda_core._runtime.projections.indexes import term_in
from bounda_core._runtime.projections.selection import Conditions, Scanned, View, matches, range_between, range_of_page
from bounda_core._runtime.size_limit import refuse_if_huge
from bounda_core._stores.key_ranges import ALL_KEYS, KeyRange
from bounda_core._stores.memory.tables import MemoryRows, Undo
from bounda_core._stores.protocol import Rows as StoredRows
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import ABSENT, NO_TERMS, Terms

_UNTOUCHED: Any = object()
_KEY = itemgetter(0)
_ROWS_IN_THE_FIRST_PAGE = 64
_ROWS_IN_A_PAGE = 1000


class _ReadAhead:
    """For whoever has listed keys and then asks for each row in turn, as `dict(rows)` does. One scan serves them."""

    __slots__ = ("_scan", "_to_come")

    def __init__(self, keys: list[str], scan: Iterator[tuple[str, Any]]) -> None:
        self._to_come = keys[::-1]
        self._scan = scan

    def take(self, key: str) -> Any:
        """Its data, or ABSENT if this is not its turn."""
        if self._to_come and self._to_come[-1] == key:
            self._to_come.pop()
            for found, data in self._scan:
                if found == key:
                    return data
        return ABSENT


class ReadOnlyRows(Scanned):
    __slots__ = ("__weakref__", "_ahead", "_environment", "_stored", "_views", "_written", "table")
    can_change = False

    def __init__(self, environment: Environment, table: Table) -> None:
        self._environment = environment
        self.table = table
        self._stored: StoredRows = environment.storage.rows
        # Rows that the store does not have yet, or ABSENT for one that was deleted.
        self._written: dict[str, Any] = {}
        self._ahead: _ReadAhead | None = None
        self._views: list[weakref.ref[View]] = []

    # An answer that still reads rows once its query has ended gets a copy of those that it can read.

    def let_views_leave_the_store(self) -> None:
        for reference in self._views:
            view = reference()
            if view is not None:
                view.leave_the_store()

    def leave_the_store(self) -> None:
        self._stored = self.copy_of((), ALL_KEYS)._stored
        self._ahead = None

    def copy_of(self, conditions: Conditions, keys: KeyRange) -> "ReadOnlyRows":
        read = self._environment.codec.read_row
        stored = MemoryRows(Undo())
        stored.tables[self.table.name] = {
            key: data
            for key, data in self._candidates(dict(conditions), keys)
            if not conditions or matches(read(self.table, data), conditions)
        }
        copy = ReadOnlyRows(self._environment, self.table)
        copy._stored = stored
        return copy

    # One row

    def get(self, key: str, default: Any = None) -> Any:
        if not isinstance(key, str):
            return default
        if key in self._written:
            row = self._written[key]
        else:
            data = self._ahead.take(key) if self._ahead else ABSENT
            if data is ABSENT:
                data = self._stored.get(self.table.name, key)
            row = ABSENT if data is ABSENT else self._environment.codec.read_row(self.table, data)
        return default if row is ABSENT else self._lend(key, row)

    def _lend(self, key: str, row: Any) -> Any:
        """What the user's function gets for this row."""
        for observer in self._environment.observers:
            observer.lend(row)
        return row

    def __getitem__(self, key: str) -> Any:
        row = self.get(key, ABSENT)
        if row is ABSENT:
            raise KeyError(key)
        return row

    def __contains__(self, key: Any) -> bool:
        if not isinstance(key, str):
            return False
        return (self._written[key] if key in self._written else self._stored.get(self.table.name, key)) is not ABSENT

    # Keys

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys_in(ALL_KEYS))

    def keys_in(self, keys: KeyRange) -> list[str]:
        name = self.table.name
        written = self._written
        stored = [key for key in self._stored.keys(name, keys) if key not in written]
        if not isinstance(self._stored, MemoryRows):
            self._ahead = _ReadAhead(stored, self._stored.scan(name, None, keys))
        return sorted([*stored, *(key for key, row in written.items() if row is not ABSENT and keys.has(key))])

    def __len__(self) -> int:
        return self.count_in(ALL_KEYS)

    def count_in(self, keys: KeyRange) -> int:
        stored = self._stored
        name = self.table.name
        return stored.count(name, keys) + sum(
            (row is not ABSENT) - (stored.get(name, key) is not ABSENT)
            for key, row in self._written.items()
            if keys.has(key)
        )

    # Many rows

    def entries(self) -> Iterator[tuple[str, Any]]:
        return self.scan(ALL_KEYS)

    def scan(self, keys: KeyRange) -> Iterator[tuple[str, Any]]:
        """A page at a time, so that a reader who stops early or keeps none does not pay for all."""
        if isinstance(self._stored, MemoryRows):  # It would sort its keys for each page.
            yield from self.select((), keys, None)
            return
        limit = _ROWS_IN_THE_FIRST_PAGE
        while True:
            page = self.select((), keys, limit)
            yield from page
            if len(page) < limit:
                return
            keys = keys.after(page[-1][0])
            limit = min(_ROWS_IN_A_PAGE, 4 * limit)

    def where(self, /, **fields: object) -> View:
        return self.view(self.conditions(fields), ALL_KEYS)

    def between(self, start: str | None = None, stop: str | None = None) -> View:
        return self.view((), range_between(ALL_KEYS, start, stop))

    def view(self, conditions: Conditions, keys: KeyRange) -> View:
        view = View(self, conditions, keys)
        if not self.can_change:
            self._views.append(weakref.ref(view))
        return view

    def conditions(self, fields: Mapping[str, object]) -> Conditions:
        check_fields(f"where(...) on the rows of {self.table.projection}", self.table.row, fields)
        return tuple(fields.items())

    def page(self, after: str | None = None, limit: int = 50, *, reverse: bool = False) -> list[tuple[str, Any]]:
        return self.select((), range_of_page(ALL_KEYS, after, limit, reverse), limit)

    def select(self, conditions: Conditions, keys: KeyRange, limit: int | None) -> list[tuple[str, Any]]:
        return [(key, self._lend(key, row)) for key, row in self._select(conditions, keys, limit)]

    def _select(self, conditions: Conditions, keys: KeyRange, limit: int | None) -> list[tuple[str, Any]]:
        storage = self._environment.storage
        if limit is not None:
            limit = min(limit, sys.maxsize)
            keys = keys._replace(expected=limit)
        found = islice(self._matching(conditions, keys, self._written), limit)
        # A handler runs in no transaction, so its index could be dropped between the look at it and its use.
        rows: list[tuple[str, Any]] = storage.read(list, found) if self._stored is storage.rows else list(found)
        return rows

    def _matching(
        self, conditions: Conditions, keys: KeyRange, written: Mapping[str, Any]
    ) -> Iterator[tuple[str, Any]]:
        table = self.table
        read = self._environment.codec.read_row
        stored = self._candidates(dict(conditions), keys)
        rows: Iterator[tuple[str, Any]] = ((key, read(table, data)) for key, data in stored if key not in written)
        if written:
            newer = [(key, row) for key, row in written.items() if row is not ABSENT and keys.has(key)]
            newer.sort(key=_KEY, reverse=keys.reverse)
            rows = merge(rows, newer, key=_KEY, reverse=keys.reverse)
        for entry in rows:
            if matches(entry[1], conditions):
                yield entry

    def _candidates(self, values: Mapping[str, Any], keys: KeyRange) -> Iterator[tuple[str, Any]]:
        """The stored rows that may have these values, by the index that has the most of their fields."""
        stored = self._stored
        name = self.table.name
        fitting = [index for index in self.table.indexes if all(field in values for field in index.fields)]
        built = stored.indexes(name) if fitting else {}
        for index in sorted(fitting, key=lambda index: -len(index.fields)):
            term = term_of([values[field] for field in index.fields])
            if term != UNKNOWN and index.name in built and built[index.name].complete:
                found = [stored.find(name, index.name, each, None, keys) for each in (term, UNKNOWN)]
                return merge(*found, key=_KEY, reverse=keys.reverse)
        # With no index, nothing says how many rows it takes to find those that are wanted.
        return stored.scan(name, None, keys._replace(expected=None) if values else keys)


class Rows(ReadOnlyRows, DeclaredRows[Any]):
    """The stored rows with one batch's writes on top. The writes since `undo` was emptied can be taken back.

    A row that a handler changes in place is written when it returns.
    """

    __slots__ = ("_held", "_is_limited", "_size", "changes", "undo")
    can_change = True

    def __init__(self, environment: Environment, table: Table, is_limited: bool) -> None:
        self._environment = environment
        self.table = table
        self._is_limited = is_limited
        self._stored = environment.storage.rows
        self._size: int | None = None
        self._written = {}
        self._ahead = None
        # The same, as data for the store.
        self.changes: dict[str, Any] = {}
        self.undo: list[tuple[str, Any]] = []
        # Made when the running handler first has a row that can change.
        self._held: HeldRows | None = None

    def run(self, handler: Handler, arguments: tuple[Any, ...]) -> Any:
        """As `invoke`, for one of the projection's handlers."""
        result = self._environment.invoke(handler, None, arguments)
        held = self._held
        if held is None:
            return result
        self._held = None
        if type(result) is not Raised:
            try:
                held.finish(handler.label)
            except (StoreError, DefinitionError) as error:
                return Raised(error)
        return result

    def _holding(self) -> HeldRows:
        self._held = self._held or HeldRows(self._write)
        return self._held

    def _lend(self, key: str, row: Any) -> Any:
        if not is_immutable(row):
            row = self._holding().lend(key, row)
        for observer in self._environment.observers:
            observer.lend(row)
        return row

    def _select(self, conditions: Conditions, keys: KeyRange, limit: int | None) -> list[tuple[str, Any]]:
        if conditions and self._held:
            self._held.write_changed()
        return super()._select(conditions, keys, limit)

    def scan(self, keys: KeyRange) -> Iterator[tuple[str, Any]]:
        """The keys are those of now, since the handler may add rows as it goes, and each row is as it is by then."""
        for key, row in self._matching((), keys, dict(self._written)):
            row = self._written.get(key, row)
            if row is not ABSENT:
                yield key, self._lend(key, row)

    def setdefault(self, key: str, default: Any = None) -> Any:
        # The inherited one gives the default itself, which the handler may be using for every key.
        if key not in self:
            self[key] = default
        return self[key]

    def __setitem__(self, key: str, row: Any) -> None:
        table = self.table
        if not isinstance(key, str):
            raise TypeError(f"The key of a row must be a str, not {brief(key)}.")
        if not isinstance(row, table.row):
            raise TypeError(f"The rows of this projection are of class {table.row.__name__}, and {brief(row)} is not.")
        self._write(key, row)
        if not is_immutable(row):
            self._holding().assigned(key, row)
        elif self._held:
            self._held.forget(key)

    def _write(self, key: str, row: Any) -> None:
        if self._is_limited:
            refuse_if_huge(self._environment, self.table.name, key, row)
        data, as_read = self._environment.codec.write_row(self.table, key, row)
        if self._size is not None and key not in self:
            self._size += 1
        self.undo.append((key, self.changes.get(key, _UNTOUCHED)))
        self.changes[key] = data
        self._written[key] = as_read

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        if self._size is not None:
            self._size -= 1
        self.undo.append((key, self.changes.get(key, _UNTOUCHED)))
        self.changes[key] = self._written[key] = ABSENT
        if self._held:
            self._held.forget(key)

    def __len__(self) -> int:
        if self._size is None:
            self._size = super().__len__()
        return self._size

    def clear(self) -> None:
        # The inherited one sorts the keys again for each row.
        for key in list(self):
            del self[key]

    def replace(self, changes: Mapping[str, Any]) -> None:
        """Just before `save`: this data takes the place of what was written under these keys."""
        for key, data in changes.items():
            self.changes[key] = data
            self._written.pop(key, None)

    def save(self) -> None:
        """Call it in a write."""
        table = self.table
        self._stored.change(table.name, self.changes, self._terms() if table.indexes else NO_TERMS)

    def _terms(self) -> Terms:
        rows = {key: self._row_for(key, data) for key, data in self.changes.items() if data is not ABSENT}
        return {index.name: {key: term_in(index, row) for key, row in rows.items()} for index in self.table.indexes}

    def _row_for(self, key: str, data: Any) -> Any:
        # What a handler wrote may have been taken back since, which leaves none of those rows.
        return self._written[key] if key in self._written else self._environment.codec.read_row(self.table, data)

    def take_back(self) -> None:
        """Only `save` is of any use afterwards."""
        self._written = {}
        for key, data in reversed(self.undo):
            if data is _UNTOUCHED:
                # An alarm's exception may have struck between the note and the change.
                self.changes.pop(key, None)
            else:
                self.changes[key] = data
