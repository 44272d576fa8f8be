"""Building a projection anew beside its old rows, which stay in use until one write swaps the two."""

from collections.abc import Callable

from attrs import evolve

from bounda_core._model.cursors import Table
from bounda_core._model.excerpts import brief, error_text
from bounda_core._model.handlers import PROJECTION
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.indexes import build_indexes
from bounda_core._runtime.lag import HandlerFailed
from bounda_core._runtime.lanes import holding
from bounda_core._runtime.projector import Projecting
from bounda_core._runtime.reactor import BATCH
from bounda_core._runtime.subscribers import spare_table

# Rebuilds take turns under the lock of this lane. No domain can have it, since its name is blank.
_REBUILDS = " "


def rebuild(environment: Environment, table: Table, on_progress: Callable[[int, int], None] | None = None) -> None:
    """`on_progress` hears how many events are done, and how many there are."""
    holding(environment, [_REBUILDS], True, _Rebuild(environment, table, on_progress).run)


class _Rebuild:
    def __init__(self, environment: Environment, table: Table, on_progress: Callable[[int, int], None] | None) -> None:
        self._environment, self._storage, self._table = environment, environment.storage, table
        self._spare = evolve(table, name=spare_table(table.name))
        self._reached, self._on_progress = 0, on_progress

    def run(self) -> None:
        self._empty_the_spare()  # One that was killed has left its rows there.
        try:
            self._build()
        except HandlerFailed:
            self._empty_the_spare()
            raise
        self._empty_the_spare()

    def _build(self) -> None:
        build_indexes(self._environment, self._spare)
        # The dispatcher runs on meanwhile, so this goes after it for as long as that narrows the gap.
        gap = self._catch_up()
        while gap > BATCH and (smaller := self._catch_up()) < gap:
            gap = smaller
        holding(self._environment, [None], True, self._finish)

    def _catch_up(self) -> int:
        """To the events that there are now. Gives how many those were."""
        storage, start, last = self._storage, self._reached, self._storage.overview()[0]
        while self._reached < last:
            projecting = Projecting(self._environment, self._spare, self._reached)
            for record in storage.events.between(self._reached, min(last, self._reached + BATCH)):
                projecting.take(record)
            if projecting.failure:
                delivery, error = projecting.failure
                handler, recorded = delivery.handler, delivery.recorded
                raise HandlerFailed(
                    f"{handler.name} failed on {brief(recorded.event)} from {recorded.source}: {error_text(error)}. "
                    "The rebuild is given up, and the old rows stay."
                ) from error
            storage.write(projecting.rows.save, durable=False)
            self._reached = projecting.reached
            if self._on_progress:
                self._on_progress(self._reached, last)
        return last - start

    def _finish(self) -> None:
        """The main lane is held, so the old rows get no further, and no reader sees the rows go back in time."""
        self._catch_up()
        self._storage.write(self._swap)
        if self._environment.wake:
            self._environment.wake()

    def _swap(self) -> None:
        storage, projection = self._storage, self._table.projection
        storage.rows.swap(self._table.name, self._spare.name)
        storage.progress.advance(PROJECTION, {}, {projection: self._reached})
        for setback in storage.backlog.queue(PROJECTION, projection):
            storage.backlog.remove(setback)

    def _empty_the_spare(self) -> None:
        while self._storage.write(self._storage.rows.clear_some, self._spare.name, durable=False):
            pass
