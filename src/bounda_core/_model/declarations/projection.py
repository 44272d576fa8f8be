"""Read models: their rows as a type checker sees them, their indexes and their queries."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from attrs import frozen

from bounda_core._model.declarations.part import Part
from bounda_core._model.declarations.signatures import check_plain_function, name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.shapes import field_names, shape_of
from bounda_core._model.values.terms import index_name

Row = TypeVar("Row")


class Selection(Mapping[str, Row]):
    """Rows in the order of their keys."""

    __slots__ = ()

    @abstractmethod
    def where(self, /, **fields: object) -> Selection[Row]:
        """Those of these rows whose fields have these values. It is read-only."""

    @abstractmethod
    def between(self, start: str | None = None, stop: str | None = None) -> Selection[Row]:
        """Those of these rows whose keys are from `start` and before `stop`. It is read-only."""

    @abstractmethod
    def page(self, after: str | None = None, limit: int = 50, *, reverse: bool = False) -> list[tuple[str, Row]]:
        """The first `limit` keys after that one, each with its row. With `reverse`, the order is from the last key."""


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


R = TypeVar("R")
P = ParamSpec("P")


class DeclaredProjection(NamedTuple):
    row: type
    indexes: tuple[Index, ...]
    version: int
    handlers: list[Callable[..., Any]]
    queries: list[Query[..., Any]]


class Projection(Part, Generic[Row]):
    """A read model: frozen rows under text keys, kept up to date from events.

    Each of `indexes` is a field, or several, by which `rows.where` is to be quick. Raise `version` when the
    handlers or the rows change, and the dispatcher builds the rows anew.
    """

    def __init__(
        self, name: str, *, row: type[Row], indexes: Iterable[str | Sequence[str]] = (), version: int = 1
    ) -> None:
        super().__init__(name)
        if isinstance(version, bool) or not isinstance(version, int) or version < 1:
            raise DefinitionError(f"version= of the projection {name} is a whole number from 1, not {version!r}.")
        if not isinstance(row, type):
            raise DefinitionError(f"The projection {name} needs the class of its rows as row=, not {row!r}.")
        shape = shape_of(row)
        if issubclass(row, dict | list | set) or (shape is not None and not shape.frozen):
            raise DefinitionError(
                f"{row.__name__}, the row class of {name}, is not frozen, so a handler that fails could leave "
                f"a row half-written. Use a class declared with {shape.declaration if shape else '@attrs.frozen'}."
            )
        self.declared = DeclaredProjection(row, read_indexes(name, row, indexes), version, [], [])

    def on(self, handler: Callable[Concatenate[Rows[Row], P], None]) -> Callable[Concatenate[Rows[Row], P], None]:
        """Declare `(rows, event[, recorded])`."""
        self._check_open(handler)
        self.declared.handlers.append(handler)
        return handler

    def query(self, function: Callable[Concatenate[Rows[Row], P], R]) -> Query[P, R]:
        """Declare `(rows, ...)`, to be run by `app.query`."""
        self._check_open(function)
        check_plain_function(function, f"The query {name_of(function)}", may_yield=True)
        query: Query[P, R] = Query(self, function, name_of(function))
        self.declared.queries.append(query)
        return query


@frozen(eq=False, repr=False)
class Query(Generic[P, R]):
    projection: Projection[Any]
    function: Callable[..., R]
    name: str

    @property
    def label(self) -> str:
        return f"{self.name} (a query)"

    def __repr__(self) -> str:
        return self.name

    if not TYPE_CHECKING:  # To a type checker, a query stays something that cannot be called.

        def __call__(self, *args, **kwargs):
            raise TypeError(
                f"{self.name} is a query, so it needs an app's rows. Run it with app.query({self.name}, ...), "
                "ctx.query or story.query. To share code between queries, put it in a plain function."
            )
