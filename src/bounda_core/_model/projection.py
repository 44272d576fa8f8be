"""Read models and their queries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from attrs import frozen

from bounda_core._model.errors import DefinitionError
from bounda_core._model.part import Part
from bounda_core._model.rows import Index, Rows, read_indexes
from bounda_core._model.shapes import shape_of
from bounda_core._model.signatures import check_plain_function, name_of

Row = TypeVar("Row")
R = TypeVar("R")
P = ParamSpec("P")


class DeclaredProjection(NamedTuple):
    row: type
    indexes: tuple[Index, ...]
    handlers: list[Callable[..., Any]]
    queries: list[Query[..., Any]]


class Projection(Part, Generic[Row]):
    """A read model: frozen rows under text keys, kept up to date from events.

    Each of `indexes` is a field, or several, by which `rows.where` is to be quick.
    """

    def __init__(self, name: str, *, row: type[Row], indexes: Iterable[str | Sequence[str]] = ()) -> None:
        super().__init__(name)
        if not isinstance(row, type):
            raise DefinitionError(f"The projection {name} needs the class of its rows as row=, not {row!r}.")
        shape = shape_of(row)
        if issubclass(row, dict | list | set) or (shape is not None and not shape.frozen):
            raise DefinitionError(
                f"{row.__name__}, the row class of {name}, is not frozen, so a handler that fails could leave "
                f"a row half-written. Use a class declared with {shape.declaration if shape else '@attrs.frozen'}."
            )
        self.declared = DeclaredProjection(row, read_indexes(name, row, indexes), [], [])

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
