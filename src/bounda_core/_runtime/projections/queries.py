"""Running a query, so that its answer is of the rows as they were when it was asked."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from bounda_core._model.declarations.projection import Query
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.copies import detached
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.handlers import PROJECTION, Handler
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Halt, unwrap
from bounda_core._runtime.projections.rows import ReadOnlyRows
from bounda_core._stores.records import Overview


class ProjectionBehind(Halt):
    """A reaction asked a projection that has not reached its event, and would have acted on an old answer."""

    def __init__(self, projection: str) -> None:
        super().__init__(f"it waits for the projection {projection}, which it asks, to reach this event")
        self.projection = projection


def usable_positions(environment: Environment, seen: Overview) -> Mapping[str, int]:
    """How far each projection has got, but for those whose rows wait to be rebuilt in this release's form."""
    positions = seen.positions.get(PROJECTION, {})
    deploys = environment.deploys
    if deploys is None:
        return positions
    deploys.refresh(seen.revision)
    names = environment.wiring.projection_cursor.tracked
    return {name: at for name, at in positions.items() if name in names and not deploys.is_stale(name, at)}


def run_query(
    environment: Environment,
    query: Query[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    position: int = 0,
) -> Any:
    """For a reaction, `position` is that of its event."""
    if not isinstance(query, Query):
        raise TypeError(f"Expected a function declared with @SomeProjection.query, not {brief(query)}.")
    table = environment.wiring.projections.get(query.projection)
    if table is None:
        raise DefinitionError(
            f"The query {query.name} reads {query.projection.name}, which the domain {environment.wiring.name} "
            "does not have. Add it to projections=."
        )
    environment.reads("rows")

    def ask(rows: ReadOnlyRows) -> Any:
        answer = query.function(rows, *args, **kwargs)
        # A generator would otherwise run later, outside the query, on the rows of that time.
        if isinstance(answer, Iterator):
            return iter(detached(list(answer)))
        # Its rows are copies already, but it may also hold a default that every answer would share.
        return detached(answer)

    return environment.storage.read(_answer, environment, table, Handler(ask, query.label), position)


def _answer(environment: Environment, table: Table, query: Handler, position: int) -> Any:
    if position and usable_positions(environment, environment.storage.overview()).get(table.projection, 0) < position:
        raise ProjectionBehind(table.projection)
    rows = ReadOnlyRows(environment, table)
    answer = unwrap(environment.invoke(query, None, (rows,)))
    rows.let_views_leave_the_store()
    lent = weakref.ref(rows)
    del rows
    if (kept := lent()) is not None:
        # The answer still reads all the rows, as `rows.values()` does.
        kept.leave_the_store()
    return answer
