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
    __slots__ = ("__weakref__", "_environment", "_stored", "_table")

    def __init__(self, environment: Environment, table: Table) -> None:
        self._environment = environment
        self._table = table
        self._stored: StoredRows = environment.storage.rows

    def read_from(self, stored: StoredRows) -> None:
        self._stored = stored

    def _find(self, key: str) -> Any:
        environment = self._environment
        data = self._stored.get(self._table.name, key) if isinstance(key, str) else ABSENT
        if data is ABSENT:
            return ABSENT
        row = environment.codec.read_row(self._table, data)
        if environment.instruments:
            environment.instruments.lend(row)
        return row

    def __getitem__(self, key: str) -> Any:
        row = self._find(key)
        if row is ABSENT:
            raise KeyError(key)
        return row

    def get(self, key: str, default: Any = None) -> Any:
        row = self._find(key)
        return default if row is ABSENT else row

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not ABSENT

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored.keys(self._table.name))

    def __len__(self) -> int:
        return self._stored.count(self._table.name)

    def __repr__(self) -> str:
        return repr(dict(self))


class Rows(ReadOnlyRows, MutableMapping[str, Any]):
    """The stored rows with one batch's writes on top. The writes since the last `keep` can be taken back."""

    __slots__ = ("_changes", "_size", "_undo")

    def __init__(self, environment: Environment, table: Table) -> None:
        super().__init__(environment, table)
        self._size: int | None = None
        # Each row with its data for the store. Both are ABSENT for one that was deleted.
        self._changes: dict[str, tuple[Any, Any]] = {}
        self._undo: list[tuple[str, Any]] = []

    def _find(self, key: str) -> Any:
        change = self._changes.get(key)
        if change is None:
            return ReadOnlyRows._find(self, key)
        if self._environment.instruments and change[0] is not ABSENT:
            self._environment.instruments.lend(change[0])
        return change[0]

    def __setitem__(self, key: str, row: Any) -> None:
        codec, table = self._environment.codec, self._table
        if not isinstance(key, str):
            raise TypeError(f"The key of a row must be a str, not {brief(key)}.")
        if not isinstance(row, table.row):
            raise TypeError(f"The rows of this projection are of class {table.row.__name__}, and {brief(row)} is not.")
        codec.check_key(key)
        data = codec.write_row(table, row)
        if self._size is not None and key not in self:
            self._size += 1
        self._undo.append((key, self._changes.get(key, _UNTOUCHED)))
        self._changes[key] = row, data

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        if self._size is not None:
            self._size -= 1
        self._undo.append((key, self._changes.get(key, _UNTOUCHED)))
        self._changes[key] = ABSENT, ABSENT

    def __iter__(self) -> Iterator[str]:
        keys = {*super().__iter__(), *self._changes}
        return iter(sorted(keys.difference(key for key, (row, _) in self._changes.items() if row is ABSENT)))

    def __len__(self) -> int:
        if self._size is None:
            stored, name = self._stored, self._table.name
            self._size = super().__len__() + sum(
                (row is not ABSENT) - (stored.get(name, key) is not ABSENT) for key, (row, _) in self._changes.items()
            )
        return self._size

    def clear(self) -> None:
        # The inherited one sorts the keys again for each row.
        for key in list(self):
            del self[key]

    def keep(self) -> None:
        self._undo.clear()

    def take_back(self) -> None:
        for key, change in reversed(self._undo):
            if change is _UNTOUCHED:
                del self._changes[key]
            else:
                self._changes[key] = change
        self._size = None

    def save(self) -> None:
        if self._changes:
            self._stored.change(self._table.name, {key: data for key, (_, data) in self._changes.items()})
