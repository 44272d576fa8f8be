"""A projection's rows, as its queries and its handlers see them."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any, Self

from bounda_core._model.declarations.projection import Rows as DeclaredRows
from bounda_core._model.declarations.projection import Selection, check_fields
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
from bounda_core._runtime.projections.selection import Conditions, Where, check_page, matches
from bounda_core._stores.protocol import Rows as StoredRows
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import ABSENT, NO_TERMS, Terms

_UNTOUCHED: Any = object()
_KEY = itemgetter(0)
_ROWS_IN_A_PAGE = 1000


class ReadOnlyRows(Selection[Any]):
    __slots__ = ("__weakref__", "_environment", "_stored", "_written", "table")
    can_change = False

    def __init__(self, environment: Environment, table: Table) -> None:
        self._environment = environment
        self.table = table
        self._stored: StoredRows = environment.storage.rows
        # Rows that the store does not have yet, or ABSENT for one that was deleted.
        self._written: dict[str, Any] = {}

    def read_from(self, stored: StoredRows) -> None:
        self._stored = stored

    def get(self, key: str, default: Any = None) -> Any:
        if not isinstance(key, str):
            return default
        if key in self._written:
            row = self._written[key]
        elif (row := self._stored.get(self.table.name, key)) is not ABSENT:
            row = self._environment.codec.read_row(self.table, row)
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

    def __copy__(self) -> Self:
        """It is a view, which gives each reader rows of its own."""
        return self

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored.keys(self.table.name))

    def __len__(self) -> int:
        return self._stored.count(self.table.name)

    def __repr__(self) -> str:
        return repr(dict(self.items()))

    # The inherited views would ask the store for each row by itself.

    def items(self) -> ItemsView[str, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def scan(self) -> Iterator[tuple[str, Any]]:
        """Every row, a page at a time, so that a reader who stops early or keeps none does not pay for all."""
        # A store that keeps objects sorts its keys for each page.
        limit = None if self._environment.storage.keeps_objects else _ROWS_IN_A_PAGE
        page = self.select((), None, limit)
        yield from page
        while len(page) == limit:
            page = self.select((), page[-1][0], limit)
            yield from page

    def where(self, /, **fields: object) -> Where:
        return Where(self, self.conditions(fields))

    def conditions(self, fields: Mapping[str, object]) -> Conditions:
        check_fields(f"where(...) on the rows of {self.table.projection}", self.table.row, fields)
        return tuple(fields.items())

    def page(self, after: str | None = None, limit: int = 50) -> list[tuple[str, Any]]:
        check_page(after, limit)
        return self.select((), after, limit)

    def select(self, conditions: Conditions, after: str | None, limit: int | None) -> list[tuple[str, Any]]:
        return [(key, self._lend(key, row)) for key, row in self._select(conditions, after, limit)]

    def _select(self, conditions: Conditions, after: str | None, limit: int | None) -> list[tuple[str, Any]]:
        storage = self._environment.storage
        found = islice(self._matching(conditions, after), limit)
        # A handler runs in no transaction, so its index could be dropped between the look at it and its use.
        rows: list[tuple[str, Any]] = storage.read(list, found) if self._stored is storage.rows else list(found)
        return rows

    def _matching(self, conditions: Conditions, after: str | None) -> Iterator[tuple[str, Any]]:
        table = self.table
        written = self._written
        read = self._environment.codec.read_row
        stored = self._candidates(dict(conditions), after)
        rows: Iterator[tuple[str, Any]] = ((key, read(table, data)) for key, data in stored if key not in written)
        if written:
            newer = [(key, row) for key, row in written.items() if row is not ABSENT and (after is None or key > after)]
            rows = merge(rows, sorted(newer, key=_KEY), key=_KEY)
        for entry in rows:
            if matches(entry[1], conditions):
                yield entry

    def _candidates(self, values: Mapping[str, Any], after: str | None) -> Iterator[tuple[str, Any]]:
        """The stored rows that may have these values, by the index that has the most of their fields."""
        stored = self._stored
        name = self.table.name
        fitting = [index for index in self.table.indexes if all(field in values for field in index.fields)]
        built = stored.indexes(name) if fitting else {}
        for index in sorted(fitting, key=lambda index: -len(index.fields)):
            term = term_of([values[field] for field in index.fields])
            if term != UNKNOWN and index.name in built and built[index.name].complete:
                return merge(*(stored.find(name, index.name, each, after) for each in (term, UNKNOWN)), key=_KEY)
        return stored.scan(name, after)


class _Items(ItemsView[str, Any]):
    __slots__ = ()
    _mapping: ReadOnlyRows

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return self._mapping.scan()


class _Values(ValuesView[Any]):
    __slots__ = ()
    _mapping: ReadOnlyRows

    def __iter__(self) -> Iterator[Any]:
        return (row for _, row in self._mapping.scan())

    def __contains__(self, value: object) -> bool:
        return any(row is value or row == value for row in self)


class Rows(ReadOnlyRows, DeclaredRows[Any]):
    """The stored rows with one batch's writes on top. The writes since `undo` was emptied can be taken back.

    A row that a handler changes in place is written when it returns.
    """

    __slots__ = ("_held", "_size", "changes", "undo")
    can_change = True

    def __init__(self, environment: Environment, table: Table) -> None:
        self._environment = environment
        self.table = table
        self._stored = environment.storage.rows
        self._size: int | None = None
        self._written = {}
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

    def _select(self, conditions: Conditions, after: str | None, limit: int | None) -> list[tuple[str, Any]]:
        if conditions and self._held:
            self._held.write_changed()
        return super()._select(conditions, after, limit)

    def scan(self) -> Iterator[tuple[str, Any]]:
        """The keys are those of now, since the handler may add rows as it goes, and each row is as it is by then."""
        for key, row in self._select((), None, None):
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

    def __iter__(self) -> Iterator[str]:
        keys = {*super().__iter__(), *self.changes}
        return iter(sorted(key for key in keys if self.changes.get(key) is not ABSENT))

    def __len__(self) -> int:
        if self._size is None:
            stored = self._stored
            name = self.table.name
            self._size = super().__len__() + sum(
                (data is not ABSENT) - (stored.get(name, key) is not ABSENT) for key, data in self.changes.items()
            )
        return self._size

    def clear(self) -> None:
        # The inherited one sorts the keys again for each row.
        for key in list(self):
            del self[key]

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
