"""Building a projection's indexes. The store only lets one be used while it holds every row, as that row is now."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from bounda_core._model.declarations.projection import Index
from bounda_core._model.values.terms import UNKNOWN, term_of
from bounda_core._model.wiring.cursors import Table
from bounda_core._runtime.environment import Environment
from bounda_core._stores.protocol import StoreError, is_full, next_batch
from bounda_core._stores.records import IndexProgress

# So many rows are filed in one write, so that commands get their turns in between.
_BATCH = 1000
_DATA = itemgetter(1)
_NOT_BEGUN = IndexProgress(None, False)


def spare_table(table: str) -> str:
    """Where a rebuild puts the new rows and their indexes, and then the old ones."""
    return f"spare-{table}"


def term_in(index: Index, row: Any) -> int:
    try:
        return term_of([getattr(row, field) for field in index.fields])
    except AttributeError:  # It is of an earlier class of rows, in a store that keeps objects.
        return UNKNOWN


def build_indexes(environment: Environment, table: Table) -> None:
    for index in table.indexes:
        before = None
        while not (progress := _file_more(environment, table, index)).complete:
            # A worker whose domain lacks the index drops it with each write. This one's projector goes on later.
            if before is not None and (progress.upto is None or progress.upto <= before):
                break
            before = progress.upto


def extend_indexes(environment: Environment, table: Table) -> None:
    """One batch of each that is not complete."""
    for index in table.indexes:
        _file_more(environment, table, index)


def _file_more(environment: Environment, table: Table, index: Index) -> IndexProgress:
    storage = environment.storage

    def next_rows() -> tuple[IndexProgress, list[tuple[str, Any]]]:
        progress = storage.rows.indexes(table.name).get(index.name, _NOT_BEGUN)
        if progress.complete:
            return progress, []
        rows = storage.rows.scan(table.name, progress.upto)
        # A store that keeps objects sorts its keys for each scan, and has no other process to wait for it.
        return progress, list(rows) if storage.keeps_objects else next_batch(rows, _BATCH, _DATA)

    def term(data: Any) -> int:
        try:
            return term_in(index, environment.codec.read_row(table, data))
        except StoreError:  # It awaits a rebuild. Whoever looks for it is told so, just as without an index.
            return UNKNOWN

    def save(known: Mapping[str, tuple[Any, int]]) -> IndexProgress:
        progress, rows = next_rows()
        if not progress.complete:
            terms = {key: known[key][1] if key in known and known[key][0] == data else term(data) for key, data in rows}
            is_last = storage.keeps_objects or (len(rows) < _BATCH and not is_full(rows, _DATA))
            progress = IndexProgress(rows[-1][0] if rows else None, is_last)
            storage.rows.file(table.name, index.name, terms, progress)
        return progress

    # Decoding is the slow part, so it is done before the write, which then only redoes the rows that changed meanwhile.
    progress, rows = storage.read(next_rows)
    if progress.complete:
        return progress
    known = {} if storage.keeps_objects else {key: (data, term(data)) for key, data in rows}
    return storage.write(save, known, durable=False)
