"""A projection's rows, as its queries and its handlers see them."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from bounda_core._model.cursors import Table
from bounda_core._model.excerpts import brief
from bounda_core._runtime.environment import Environment
from bounda_core._stores.protocol import Rows as StoredRows
from bounda_core._stores.records import ABSENT

_UNTOUCHED: Any = object()


class ReadOnlyRows(Mapping[str, Any]):
    __slots__ = ("__weakref__", "_environment", "_stored", "_table", "_written")

    def __init__(self, environment: Environment, table: Table) -> None:
        self._environment = environment
        self._table = table
        self._stored: StoredRows = environment.storage.rows
        # Rows that the store does not have yet, or ABSENT for one that was deleted.
        self._written: dict[str, Any] = {}

    def read_from(self, stored: StoredRows) -> None:
        self._stored = stored

    def get(self, key: str, default: Any = None) -> Any:
        environment = self._environment
        if not isinstance(key, str):
            return default
        if key in self._written:
            row = self._written[key]
        elif (row := self._stored.get(self._table.name, key)) is not ABSENT:
            row = environment.codec.read_row(self._table, row)
        if row is ABSENT:
            return default
        if environment.instruments:
            environment.instruments.lend(row)
        return row

    def __getitem__(self, key: str) -> Any:
        row = self.get(key, ABSENT)
        if row is ABSENT:
            raise KeyError(key)
        return row

    def __contains__(self, key: Any) -> bool:
        return self.get(key, ABSENT) is not ABSENT

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored.keys(self._table.name))

    def __len__(self) -> int:
        return self._stored.count(self._table.name)

    def __repr__(self) -> str:
        return repr(dict(self))


class Rows(ReadOnlyRows, MutableMapping[str, Any]):
    """The stored rows with one batch's writes on top. The writes since `undo` was emptied can be taken back."""

    __slots__ = ("_size", "changes", "undo")

    def __init__(self, environment: Environment, table: Table) -> None:
        self._environment, self._table, self._stored = environment, table, environment.storage.rows
        self._size: int | None = None
        self._written = {}
        # The same, as data for the store.
        self.changes: dict[str, Any] = {}
        self.undo: list[tuple[str, Any]] = []

    def __setitem__(self, key: str, row: Any) -> None:
        table = self._table
        if not isinstance(key, str):
            raise TypeError(f"The key of a row must be a str, not {brief(key)}.")
        if not isinstance(row, table.row):
            raise TypeError(f"The rows of this projection are of class {table.row.__name__}, and {brief(row)} is not.")
        data = self._environment.codec.write_row(table, key, row)
        if self._size is not None and key not in self:
            self._size += 1
        self.undo.append((key, self.changes.get(key, _UNTOUCHED)))
        self.changes[key], self._written[key] = data, row

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        if self._size is not None:
            self._size -= 1
        self.undo.append((key, self.changes.get(key, _UNTOUCHED)))
        self.changes[key] = self._written[key] = ABSENT

    def __iter__(self) -> Iterator[str]:
        keys = {*super().__iter__(), *self.changes}
        return iter(sorted(key for key in keys if self.changes.get(key) is not ABSENT))

    def __len__(self) -> int:
        if self._size is None:
            stored, name = self._stored, self._table.name
            self._size = super().__len__() + sum(
                (data is not ABSENT) - (stored.get(name, key) is not ABSENT) for key, data in self.changes.items()
            )
        return self._size

    def clear(self) -> None:
        # The inherited one sorts the keys again for each row.
        for key in list(self):
            del self[key]

    def take_back(self) -> None:
        """Only `changes` is of any use afterwards."""
        for key, data in reversed(self.undo):
            if data is _UNTOUCHED:
                # An alarm's exception may have struck between the note and the change.
                self.changes.pop(key, None)
            else:
                self.changes[key] = data
