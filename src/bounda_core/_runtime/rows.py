"""A projection's rows, as its queries and its handlers see them."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from bounda_core._model.errors import DefinitionError
from bounda_core._model.projection import Query
from bounda_core._runtime.environment import Environment, running
from bounda_core._stores.protocol import ABSENT

_UNTOUCHED: Any = object()


class ReadOnlyRows(Mapping[str, Any]):
    __slots__ = ("_environment", "_table")

    def __init__(self, environment: Environment, table: str) -> None:
        self._environment = environment
        self._table = table

    def _find(self, key: str) -> Any:
        environment = self._environment
        row = environment.storage.row(self._table, key) if isinstance(key, str) else ABSENT
        if environment.observer and row is not ABSENT:
            environment.observer.lend(row)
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
        return iter(self._environment.storage.keys(self._table))

    def __len__(self) -> int:
        return self._environment.storage.count(self._table)

    def __repr__(self) -> str:
        return repr(dict(self))


class Rows(ReadOnlyRows, MutableMapping[str, Any]):
    """The stored rows with one batch's writes on top. The writes since `undo` was emptied can be taken back."""

    __slots__ = ("_size", "changes", "undo")

    def __init__(self, environment: Environment, table: str) -> None:
        self._environment = environment
        self._table = table
        self._size: int | None = None
        self.changes: dict[str, Any] = {}
        self.undo: list[tuple[str, Any]] = []

    def _find(self, key: str) -> Any:
        row = self.changes.get(key, _UNTOUCHED)
        if row is _UNTOUCHED:
            return ReadOnlyRows._find(self, key)
        if self._environment.observer and row is not ABSENT:
            self._environment.observer.lend(row)
        return row

    def __setitem__(self, key: str, row: Any) -> None:
        environment = self._environment
        row_class = environment.wiring.row_classes[self._table]
        if not isinstance(key, str):
            raise TypeError(f"The key of a row must be a str, not {key!r}.")
        if not isinstance(row, row_class):
            raise TypeError(f"The rows of this projection are of class {row_class.__name__}, and {row!r} is not.")
        environment.storage.check(self._table, row)
        if self._size is not None and key not in self:
            self._size += 1
        self.undo.append((key, self.changes.get(key, _UNTOUCHED)))
        self.changes[key] = row

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        if self._size is not None:
            self._size -= 1
        self.undo.append((key, self.changes.get(key, _UNTOUCHED)))
        self.changes[key] = ABSENT

    def __iter__(self) -> Iterator[str]:
        keys = {*super().__iter__(), *self.changes}
        return iter(sorted(key for key in keys if self.changes.get(key) is not ABSENT))

    def __len__(self) -> int:
        if self._size is None:
            storage = self._environment.storage
            self._size = super().__len__() + sum(
                (row is not ABSENT) - (storage.row(self._table, key) is not ABSENT) for key, row in self.changes.items()
            )
        return self._size

    def clear(self) -> None:
        # The inherited one sorts the keys again for each row.
        for key in list(self):
            del self[key]

    def take_back(self) -> None:
        for key, row in reversed(self.undo):
            if row is _UNTOUCHED:
                del self.changes[key]
            else:
                self.changes[key] = row
        self._size = None


def run_query(environment: Environment, query: Query[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(query, Query):
        raise TypeError(f"Expected a function declared with @SomeProjection.query, not {query!r}.")
    table = environment.wiring.projections.get(query._projection)
    if table is None:
        raise DefinitionError(
            f"The query {query.name} reads {query._projection.name}, which the domain {environment.wiring.name} "
            "does not have. Add it to projections=."
        )
    if environment.observer:
        environment.observer.read("rows")
    outer = running.handler
    running.handler = f"{query.name} (a query)"
    try:
        with environment.storage.reading:
            return query._function(ReadOnlyRows(environment, table), *args, **kwargs)
    finally:
        running.handler = outer
