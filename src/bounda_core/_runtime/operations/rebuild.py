"""Building a projection anew beside its old rows, which stay in use until one write swaps the two."""

from collections.abc import Callable

from attrs import evolve

from bounda_core._model.recorded import Recorded
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.cursors import MAIN_LANE, Table, reserved_lane
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime import backlog
from bounda_core._runtime.backlog import Unfinished, event_at, skips_of
from bounda_core._runtime.dispatch.deaths import RebuildMark
from bounda_core._runtime.dispatch.lanes import holding
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import BATCH, Blockers, Changes, NewEvents
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.errors import blank_if_late
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.operations.lag import HandlerFailed
from bounda_core._runtime.parts import Runtime
from bounda_core._runtime.projections.indexes import build_indexes, spare_table
from bounda_core._stores.records import Overview, Setback

# Rebuilds take turns under its lock, and the watchdog knows a worker's rebuild by it.
REBUILD_LANE = reserved_lane("rebuilds")

# It hears how many events are done, and how many there are.
OnProgress = Callable[[int, int], None]


def rebuild(runtime: Runtime, table: Table, on_progress: OnProgress | None = None) -> list[Recorded]:
    """Gives the events that it left out, because somebody has skipped them for this projection."""
    job = Rebuild(runtime, table, on_progress)
    holding(runtime.environment, [REBUILD_LANE], True, job.run)
    return job.skipped


def stale_tables(environment: Environment, seen: Overview | None = None) -> list[Table]:
    """The projections that are to be rebuilt in this release's form. A newer worker's are left to that."""
    deploys = environment.deploys
    if deploys is None:
        return []
    seen = seen or environment.storage.overview()
    deploys.refresh(seen.revision)
    positions = seen.positions.get(PROJECTION, {})
    stale = [it for it in environment.wiring.tables if deploys.is_stale(it.projection, positions.get(it.projection, 0))]
    return [table for table in stale if not deploys.newer_worker_has(table.projection)]


def is_worth_a_try(environment: Environment, projection: str, is_resting: bool = False) -> bool:
    """Not a rebuild that kills its process, nor one that has failed and is resting, until somebody retries it."""
    statuses = {setback.status for setback in environment.storage.backlog.queue(PROJECTION, projection)}
    return "deadly" not in statuses and not (is_resting and "blocking" in statuses)


class Rebuild:
    def __init__(
        self, runtime: Runtime, table: Table, on_progress: OnProgress | None = None, runner: Runner | None = None
    ) -> None:
        self._failure_log = runtime.failure_log
        self._deaths = runtime.deaths
        self._mark: RebuildMark | None = None
        self._environment = runtime.environment
        self._storage = runtime.environment.storage
        self._runner = runner or Runner(runtime)
        if self._runner.row_sizes:
            self._runner.row_sizes.are_limited = False
        self._table = table
        self._spare = evolve(table, name=spare_table(table.name))
        self._reached = 0
        self._on_progress = on_progress
        self._is_the_dispatchers = False
        self._holds_main_lane = False
        self._failure: Unfinished | None = None
        self.skipped: list[Recorded] = []

    def run_for_the_dispatcher(self, holds_main_lane: bool, caller_hears: bool = False) -> None:
        """Its failure is stored as the projection's own, where it is listed and can be skipped. Raises LaneIsTaken."""
        self._is_the_dispatchers = True
        self._holds_main_lane = holds_main_lane
        try:
            # Whoever else is rebuilding may be waiting for the main lane, so this must not wait for them.
            holding(self._environment, [REBUILD_LANE], False, self._run_if_stale)
        except HandlerFailed:
            assert self._failure
            by, _, failure = self._failure
            setback = self._storage.write(self._store_failure, self._failure)
            if by and setback and failure:
                self._failure_log.add(by, setback, failure.error, caller_hears)

    def _store_failure(self, unfinished: Unfinished) -> Setback | None:
        for old in self._storage.backlog.queue(PROJECTION, self._table.projection):
            if old.place != unfinished.setback.place:
                self._storage.backlog.remove(old)
        setback = backlog.store(self._storage, unfinished)
        return setback and blank_if_late(self._environment, unfinished._replace(setback=setback)).setback

    def _run_if_stale(self) -> None:
        if self._table in stale_tables(self._environment):
            self._environment.log.info("Rebuilding %s, whose rows another release has made", self._table.projection)
            if self._deaths:
                self._mark = RebuildMark(self._storage, self._deaths, self._table.projection)
                self._runner.inquest = self._mark.inquest
            try:
                self.run()
            finally:
                self._runner.inquest = None
                if self._mark:
                    self._mark.remove()

    def run(self) -> None:
        self._empty_the_spare()  # One that was killed has left its rows there.
        try:
            self._build()
        except HandlerFailed:
            self._empty_the_spare()
            raise
        self._empty_the_spare()
        for recorded in self.skipped:
            event = f"{type(recorded.event).__name__} from {recorded.source} at position {recorded.position}"
            self._environment.log.warning("%s was rebuilt without %s, which was skipped", self._table.projection, event)

    def _build(self) -> None:
        build_indexes(self._environment, self._spare)
        # The dispatcher runs on meanwhile, so this goes after it for as long as that narrows the gap.
        gap = self._catch_up()
        while gap > BATCH:
            before = gap
            gap = self._catch_up()
            if gap >= before:
                break
        if self._holds_main_lane:
            self._finish()
        elif not self._runner.stopping:
            holding(self._environment, [MAIN_LANE], True, self._finish)

    def _catch_up(self) -> int:
        """To the events that there are now. Gives how many those were."""
        name = self._table.projection
        start = self._reached
        last = self._storage.overview().last
        cursor = evolve(self._environment.wiring.projection_cursor, tables=(self._spare,))
        for changes in self._runner.run(NewEvents(cursor, {name: start}, start, last, self._skips())):
            self._runner.running = None
            for self._failure in changes.unfinished:
                by, _, failure = self._failure
                assert isinstance(by, Delivery)
                assert failure
                raise HandlerFailed(
                    f"{name} failed on {brief(by.recorded.event)} from {by.recorded.source}: {failure.text}. "
                    "The rebuild is given up, and the old rows stay."
                ) from failure.error
            # Only the rows are kept. The projection's own position is that of the old rows until the swap.
            self._storage.write(self._save, changes, last, durable=False)
            self._reached = changes.reached[name]
            if self._on_progress:
                self._on_progress(self._reached, last)
        return last - start

    def _save(self, changes: Changes, last: int) -> None:
        [rows] = changes.rows
        rows.replace(self._environment.subjects.before_rows(last, self._table.name, rows.changes))
        rows.save()
        if self._mark:
            self._mark.move_to(changes.reached[self._table.projection])
            self._runner.inquest = self._mark.inquest

    def _skips(self) -> Blockers:
        return {skip.place: skip for skip in skips_of(self._storage, self._table.projection)}

    def _finish(self) -> None:
        """The main lane is held, so the old rows get no further, and no reader sees the rows go back in time."""
        self._catch_up()
        # Meanwhile the worker may have been stopped, or a newer one may have come.
        if self._runner.stopping or (self._is_the_dispatchers and self._table not in stale_tables(self._environment)):
            return
        self._storage.write(self._swap)
        positions = sorted({skip.position for skip in self._skips().values()})
        self.skipped = [self._environment.codec.recorded_to_show(event_at(self._environment, at)) for at in positions]
        if self._environment.wake:
            self._environment.wake()

    def _swap(self) -> None:
        storage = self._storage
        projection = self._table.projection
        storage.rows.swap(self._table.name, self._spare.name)
        storage.progress.advance(PROJECTION, {}, {projection: self._reached})
        if self._environment.deploys:
            self._environment.deploys.claim_rows(projection)
        for setback in storage.backlog.queue(PROJECTION, projection):
            storage.backlog.remove(setback)

    def _empty_the_spare(self) -> None:
        while self._storage.write(self._storage.rows.clear_some, self._spare.name, durable=False):
            pass
