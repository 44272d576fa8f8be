"""Running a query, so that its answer is of the rows as they were when it was asked."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from bounda_core._model.declarations.projection import Query
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.copies import detached
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.handlers import Handler
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import unwrap
from bounda_core._runtime.projections.rows import ReadOnlyRows
from bounda_core._stores.memory.tables import MemoryRows, Undo


def run_query(
    environment: Environment, query: Query[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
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

    return environment.storage.read(_answer, environment, table, Handler(ask, query.label))


def _answer(environment: Environment, table: Table, query: Handler) -> Any:
    rows = ReadOnlyRows(environment, table)
    answer = unwrap(environment.invoke(query, None, (rows,)))
    lent = weakref.ref(rows)
    del rows
    if (kept := lent()) is not None:
        # The answer still reads the rows, as `rows.values()` does, so from now on it gets a copy of them.
        stored = environment.storage.rows
        copy = MemoryRows(Undo())
        copy.tables[table.name] = dict(stored.scan(table.name, None))
        kept.read_from(copy)
    return answer
