"""Building a projection anew beside its old rows, which stay in use until one write swaps the two."""

from collections.abc import Callable

from attrs import evolve

from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.cursors import MAIN_LANE, Table
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime.dispatch.lanes import holding
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import BATCH, NewEvents
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.operations.lag import HandlerFailed
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.indexes import build_indexes

# Rebuilds take turns under a lane's lock, and a blank name is the one that no domain can give a lane.
_REBUILD_LOCK = " "

# It hears how many events are done, and how many there are.
OnProgress = Callable[[int, int], None]


def rebuild(runtime: Runtime, table: Table, on_progress: OnProgress | None = None) -> None:
    holding(runtime.environment, [_REBUILD_LOCK], True, _Rebuild(runtime, table, on_progress).run)


def spare_table(table: str) -> str:
    """Where a rebuild puts the new rows, and then the old ones."""
    return f"spare-{table}"


class _Rebuild:
    def __init__(self, runtime: Runtime, table: Table, on_progress: OnProgress | None) -> None:
        self._environment = runtime.environment
        self._storage = runtime.environment.storage
        self._runner = Runner(runtime)
        self._runner.row_sizes.are_limited = False
        self._table = table
        self._spare = evolve(table, name=spare_table(table.name))
        self._reached = 0
        self._on_progress = on_progress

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
        while gap > BATCH:
            before = gap
            gap = self._catch_up()
            if gap >= before:
                break
        holding(self._environment, [MAIN_LANE], True, self._finish)

    def _catch_up(self) -> int:
        """To the events that there are now. Gives how many those were."""
        name = self._table.projection
        start = self._reached
        last = self._storage.overview().last
        cursor = evolve(self._environment.wiring.projection_cursor, tables=(self._spare,))
        for changes in self._runner.run(NewEvents(cursor, {name: start}, start, last)):
            for by, _, failure in changes.unfinished:
                assert isinstance(by, Delivery)
                assert failure
                raise HandlerFailed(
                    f"{name} failed on {brief(by.recorded.event)} from {by.recorded.source}: {failure.text}. "
                    "The rebuild is given up, and the old rows stay."
                ) from failure.error
            # Only the rows are kept. The projection's own position is that of the old rows until the swap.
            self._storage.write(changes.rows[0].save, durable=False)
            self._reached = changes.reached[name]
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
        storage = self._storage
        projection = self._table.projection
        storage.rows.swap(self._table.name, self._spare.name)
        storage.progress.advance(PROJECTION, {}, {projection: self._reached})
        for setback in storage.backlog.queue(PROJECTION, projection):
            storage.backlog.remove(setback)

    def _empty_the_spare(self) -> None:
        while self._storage.write(self._storage.rows.clear_some, self._spare.name, durable=False):
            pass
