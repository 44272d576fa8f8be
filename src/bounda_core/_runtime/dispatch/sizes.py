"""The sizes of the rows that projections write.

They are checked as their handler ends, and not as they are committed, so that it is that handler which fails.
"""

from bounda_core._runtime.projections.rows import Rows
from bounda_core._runtime.size_limit import check_size
from bounda_core._stores.protocol import BATCH_BYTES, Storage, StoreError
from bounda_core._stores.records import ABSENT


class RowSizes:
    """Of what one runner's projections write to a store that keeps text."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # A rebuild writes again what was stored once, so it has no limit.
        self.are_limited = True
        self._batch_bytes = 0

    def refusal(self, rows: Rows) -> StoreError | None:
        """Of the rows that were written for the latest event."""
        for key, _ in rows.undo:
            data = rows.changes[key]
            if data is not ABSENT:
                self._batch_bytes += len(data)
                try:
                    if self.are_limited:
                        check_size(self._storage, rows.table.name, key, data)
                except StoreError as error:
                    return error
        return None

    def start_batch(self) -> None:
        self._batch_bytes = 0

    def batch_is_full(self) -> bool:
        return self._batch_bytes > BATCH_BYTES
