"""The rows whose fields have certain values."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any, Protocol

from bounda_core._model.declarations.projection import Selection
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief
from bounda_core._stores.records import ABSENT

# Each a field and its value. A field may come twice, from two calls of `where`.
Conditions = tuple[tuple[str, Any], ...]


class Source(Protocol):
    @property
    def can_change(self) -> bool: ...
    def get(self, key: str, default: Any = None) -> Any: ...
    def conditions(self, fields: Mapping[str, object]) -> Conditions: ...
    def select(self, conditions: Conditions, after: str | None, limit: int | None) -> list[tuple[str, Any]]: ...


def matches(row: Any, conditions: Conditions) -> bool:
    for field, value in conditions:  # noqa: SIM110 - a scan spends much of its time here
        if not same_value(value, getattr(row, field)):
            return False
    return True


def check_page(after: object, limit: object) -> None:
    if not isinstance(after, str | None):
        raise TypeError(f"after= takes the last key of the page before, which is a str, or None, not {brief(after)}.")
    if type(limit) is not int:
        raise TypeError(f"limit= takes a number of rows, not {brief(limit)}.")
    if limit < 0:
        raise ValueError(f"limit= must not be negative, but it is {limit}.")


class Where(Selection[Any]):
    """A view: each use reads the rows as they are then."""

    __slots__ = ("_conditions", "_found", "_source")

    def __init__(self, source: Source, conditions: Conditions) -> None:
        self._source = source
        self._conditions = conditions
        self._found: dict[str, Any] | None = None

    def where(self, /, **fields: object) -> "Where":
        return Where(self._source, self._conditions + self._source.conditions(fields))

    def page(self, after: str | None = None, limit: int = 50) -> list[tuple[str, Any]]:
        check_page(after, limit)
        return self._source.select(self._conditions, after, limit)

    def _all(self) -> dict[str, Any]:
        # Kept if it can be, since `list` and `sorted` ask for the length and then for the keys.
        if self._found is None or self._source.can_change:
            self._found = dict(self._source.select(self._conditions, None, None))
        return self._found

    def __getitem__(self, key: str) -> Any:
        row = self._source.get(key, ABSENT)
        if row is ABSENT or not matches(row, self._conditions):
            raise KeyError(key)
        return row

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __copy__(self) -> "Where":
        """It is a view, and what it has found is its own."""
        return self

    def __bool__(self) -> bool:
        return bool(self._source.select(self._conditions, None, 1))

    # The inherited ones would read each row a second time.

    def items(self) -> ItemsView[str, Any]:
        return self._all().items()

    def values(self) -> ValuesView[Any]:
        return self._all().values()

    def __repr__(self) -> str:
        return repr(self._all())
