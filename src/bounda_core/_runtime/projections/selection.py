"""Some of a projection's rows: those whose keys are in a range, and whose fields have certain values."""

from abc import abstractmethod
from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any, Protocol

from bounda_core._model.declarations.projection import Selection
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief
from bounda_core._stores.key_ranges import KeyRange
from bounda_core._stores.records import ABSENT

# Each a field and its value. A field may come twice, from two calls of `where`.
Conditions = tuple[tuple[str, Any], ...]


class Source(Protocol):
    @property
    def can_change(self) -> bool: ...
    def get(self, key: str, default: Any = None) -> Any: ...
    def conditions(self, fields: Mapping[str, object]) -> Conditions: ...
    def view(self, conditions: Conditions, keys: KeyRange) -> "View": ...
    def select(self, conditions: Conditions, keys: KeyRange, limit: int | None) -> list[tuple[str, Any]]: ...
    def scan(self, keys: KeyRange) -> Iterator[tuple[str, Any]]: ...
    def keys_in(self, keys: KeyRange) -> list[str]: ...
    def count_in(self, keys: KeyRange) -> int: ...
    def copy_of(self, conditions: Conditions, keys: KeyRange) -> "Source": ...


def matches(row: Any, conditions: Conditions) -> bool:
    for field, value in conditions:  # noqa: SIM110 - a scan spends much of its time here
        if not same_value(value, getattr(row, field)):
            return False
    return True


def range_between(keys: KeyRange, start: str | None, stop: str | None) -> KeyRange:
    for name, key in (("start", start), ("stop", stop)):
        if not isinstance(key, str | None):
            raise TypeError(f"{name}= of between takes a key, which is a str, or None, not {brief(key)}.")
    return keys.within(start, stop)


def range_of_page(keys: KeyRange, after: str | None, limit: int, reverse: bool) -> KeyRange:
    if not isinstance(after, str | None):
        raise TypeError(f"after= takes the last key of the page before, which is a str, or None, not {brief(after)}.")
    if type(limit) is not int:
        raise TypeError(f"limit= takes a number of rows, not {brief(limit)}.")
    if limit < 0:
        raise ValueError(f"limit= must not be negative, but it is {limit}.")
    if not isinstance(reverse, bool):
        raise TypeError(f"reverse= takes True or False, not {brief(reverse)}.")
    return keys._replace(reverse=reverse).after(after)


class Scanned(Selection[Any]):
    """Its items and values come from one scan. The inherited ones would ask the store for each row by itself."""

    __slots__ = ()

    @abstractmethod
    def entries(self) -> Iterator[tuple[str, Any]]:
        """Each key with its row, in order."""

    def items(self) -> ItemsView[str, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def __copy__(self) -> "Scanned":
        """It is a view, which gives each reader rows of its own."""
        return self

    def __repr__(self) -> str:
        return repr(dict(self.entries()))


class _Items(ItemsView[str, Any]):
    __slots__ = ()
    _mapping: Scanned

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return self._mapping.entries()


class _Values(ValuesView[Any]):
    __slots__ = ()
    _mapping: Scanned

    def __iter__(self) -> Iterator[Any]:
        return (row for _, row in self._mapping.entries())

    def __contains__(self, value: object) -> bool:
        return any(row is value or row == value for row in self)


class View(Scanned):
    """Each use reads the rows as they are then. With no conditions, its keys and its length need no row to be read."""

    __slots__ = ("__weakref__", "_conditions", "_found", "_keys", "_source")

    def __init__(self, source: Source, conditions: Conditions, keys: KeyRange) -> None:
        self._source = source
        self._conditions = conditions
        self._keys = keys
        # Kept if the rows cannot change, since `list` and `dict` ask for the length, the keys and then each row.
        self._found: dict[str, Any] | None = None

    def where(self, /, **fields: object) -> "View":
        return self._source.view(self._conditions + self._source.conditions(fields), self._keys)

    def between(self, start: str | None = None, stop: str | None = None) -> "View":
        return self._source.view(self._conditions, range_between(self._keys, start, stop))

    def page(self, after: str | None = None, limit: int = 50, *, reverse: bool = False) -> list[tuple[str, Any]]:
        return self._source.select(self._conditions, range_of_page(self._keys, after, limit, reverse), limit)

    def leave_the_store(self) -> None:
        """From now on it reads a copy of its own rows."""
        self._source = self._source.copy_of(self._conditions, self._keys)

    def _matching(self) -> dict[str, Any]:
        if self._found is not None:
            return self._found
        found = dict(self._source.select(self._conditions, self._keys, None))
        if not self._source.can_change:
            self._found = found
        return found

    def entries(self) -> Iterator[tuple[str, Any]]:
        return iter(self._matching().items()) if self._conditions else self._source.scan(self._keys)

    # With conditions, `list` would otherwise search once for the length and once more for the rows.

    def items(self) -> ItemsView[str, Any]:
        return self._matching().items() if self._conditions else super().items()

    def values(self) -> ValuesView[Any]:
        return self._matching().values() if self._conditions else super().values()

    def __getitem__(self, key: str) -> Any:
        if not (isinstance(key, str) and self._keys.has(key)):
            raise KeyError(key)
        if self._found is not None:
            return self._found[key]
        row = self._source.get(key, ABSENT)
        if row is ABSENT or not matches(row, self._conditions):
            raise KeyError(key)
        return row

    def __iter__(self) -> Iterator[str]:
        return iter(self._matching() if self._conditions else self._source.keys_in(self._keys))

    def __len__(self) -> int:
        return len(self._matching()) if self._conditions else self._source.count_in(self._keys)

    def __bool__(self) -> bool:
        return bool(self._source.select(self._conditions, self._keys, 1))
