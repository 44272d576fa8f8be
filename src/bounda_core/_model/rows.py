"""A projection's rows as a type checker sees them, and its indexes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, MutableMapping
from typing import NamedTuple, TypeVar

from bounda_core._model.errors import DefinitionError
from bounda_core._model.excerpts import brief
from bounda_core._model.shapes import field_names
from bounda_core._model.terms import index_name

Row = TypeVar("Row")


class Selection(Mapping[str, Row]):
    """Rows in the order of their keys."""

    __slots__ = ()

    @abstractmethod
    def where(self, /, **fields: object) -> Selection[Row]:
        """Those of these rows whose fields have these values. It is read-only."""

    @abstractmethod
    def page(self, after: str | None = None, limit: int = 50) -> list[tuple[str, Row]]:
        """The first `limit` keys after that one, each with its row."""


class Rows(Selection[Row], MutableMapping[str, Row]):
    """The annotation for the `rows` of a projection's handlers and queries. Only a handler may write."""

    __slots__ = ()
    __module__ = "bounda_core"


class Index(NamedTuple):
    # Sorted, since their order makes no difference.
    fields: tuple[str, ...]
    # What the store knows it by.
    name: str


def read_indexes(projection: str, row: type, declared: object) -> tuple[Index, ...]:
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        raise DefinitionError(f"indexes= of {projection} takes a list. Write indexes=[{brief(declared)}].")
    found = []
    for index in declared:
        fields = [index] if isinstance(index, str) else index
        if not (isinstance(fields, tuple | list) and fields and all(isinstance(field, str) for field in fields)):
            raise DefinitionError(
                f"{projection} has the index {brief(index)}. Each is the name of a field, or a tuple of names."
            )
        check_fields(f"An index of {projection}", row, fields)
        fields = sorted(set(fields))
        found.append(Index(tuple(fields), index_name(row, fields)))
    return tuple(dict.fromkeys(found))


def check_fields(who: str, row: type, fields: Iterable[str]) -> None:
    known = field_names(row) or ()
    for field in fields:
        if field not in known:
            remedy = f"Its fields are {', '.join(known)}." if known else "It has none: use a row class with fields."
            raise DefinitionError(f"{who} names {brief(field)}, which is not a field of {row.__name__}. {remedy}")
