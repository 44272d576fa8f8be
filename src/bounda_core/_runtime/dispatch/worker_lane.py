"""What one of the worker's threads does with its lane: a sweep, with the choices that suit a long life."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic
from typing import NamedTuple

from bounda_core._model.wiring.cursors import MAIN_LANE, Table
from bounda_core._runtime.backlog import BLOCKING, TIMER, for_timer
from bounda_core._runtime.dispatch.deaths import note_name
from bounda_core._runtime.dispatch.dispatcher import Sweep
from bounda_core._runtime.dispatch.lanes import (
    GivingWay,
    LaneIsTaken,
    position_of,
    strays,
)
from bounda_core._runtime.dispatch.late_timers import LateTimers
from bounda_core._runtime.dispatch.loops import WorkerLoopGuard
from bounda_core._runtime.dispatch.ready import handled_upto, new_events, next_retry
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import Changes, Unit
from bounda_core._runtime.dispatch.watchdog import Rebuilder
from bounda_core._runtime.parts import Runtime
from bounda_core._stores.protocol import AFTER_EVERY_SERIAL
from bounda_core._stores.records import Place, Setback, TimerRecord

# In seconds. The pause before a blocking failure is tried again doubles from the first to the longest.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 30.0
# The longest that the projections wait for a run of reactions, besides the reaction that is running.
_MOST_PROJECTION_DELAY = 0.1
_TIMES_AS_LONG_WITHOUT_A_WALK = 10
# How often a long run of events looks for a worker of a newer release.
_LOOK_FOR_NEWER = 0.1


class _TimerWalk(NamedTuple):
    """A look at all due timers, which found that they fail, up to the `last`."""

    last: TimerRecord
    # The highest serial that has been seen, and when to look at all of them again.
    serial: int
    again_at: float


class _Rest(NamedTuple):
    """The pause after the last try of a blocking failure."""

    seconds: float
    until: float


class WorkerLane(Sweep):
    """Its choices differ from a drain's in two ways: a blocking failure rests, and the projections get extra turns."""

    caller_hears = False
    waits_for_lanes = False
    most_failing_timers = 50
    longest_catching_up = 0.1

    def __init__(
        self,
        runtime: Runtime,
        lane: str | None,
        loops: WorkerLoopGuard,
        rebuilder: Rebuilder,
        wake_others: Callable[["WorkerLane"], None],
    ) -> None:
        super().__init__(runtime, Runner(runtime, loops=loops), [lane])
        self.name = lane
        self.thread_name = "bounda-worker" if lane is MAIN_LANE else f"bounda-worker:{lane}"
        self._loops = loops
        self._rebuilder = rebuilder
        self._wake_others = wake_others
        self._late_timers = LateTimers(self._environment, self.runner) if lane is MAIN_LANE else None
        self._giving_way = GivingWay(self._storage, lane)
        # Not an Event: Ctrl-C inside its `set` can leave its lock held, and `stop` would then hang.
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._resting: dict[Place, _Rest] = {}
        # When the projections last had their turn, and how many events had come from others by the sweep's start.
        self._projected_at = 0.0
        self._others = 0
        self._is_new = True
        self._looked_for_newer_at = 0.0
        # When the first rest ends. It may be too early, never too late.
        self._rested_at = inf
        self._walk: _TimerWalk | None = None
        self._has_skipped_timers = False
        # If the look at the timers that is under way is one at all of them: when it began, and the highest serial then.
        self._full_walk: tuple[float, int] | None = None

    def runners(self) -> Mapping[str, Runner]:
        """Those that may be running something, each under the name for a note on it. Any thread may ask."""
        return {note_name(self.name): self.runner}

    def close(self) -> None:
        """Its thread calls this last."""

    def wake(self) -> None:
        if self._wake_ups.empty():
            self._wake_ups.put(None)

    def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._wake_ups.get(timeout=seconds)

    def sleep(self, seconds: float) -> None:
        """Only `stop` cuts it short."""
        until = monotonic() + seconds
        while not self.runner.stopping and monotonic() < until:
            self.wait(max(0.0, until - monotonic()))

    def sweep_once(self) -> float:
        """Gives the seconds until there is more to do, if nothing new comes."""
        environment = self._environment
        started = self._projected_at = monotonic()
        seen = self._storage.overview()
        self._read_notes(seen)
        self._leave_to_a_newer_worker()
        last = (self.mend_layout() if any(strays(environment.wiring, seen.positions)) else seen).last
        self._giving_way.start()
        self._has_skipped_timers = False
        if self._is_new:
            self._give_loops_another_go()
        self.now = environment.clock.now()
        self._looked_for_newer_at = monotonic()
        self._others = last - self.runner.caused
        if self._late_timers:
            self._late_timers.start_sweep()
        is_idle = self.sweep()
        if MAIN_LANE in self.lanes:
            self._forget_handled_chains()
        self._forget_ended_rests(started)
        return self._idle_seconds() if is_idle else 0.0

    def _forget_handled_chains(self) -> None:
        positions = self.seen.positions
        # The queues only matter if there is a chain to forget, and an idle worker is spared the reading.
        has_queues = self.seen.has_backlog and self._loops.has_chains
        upto = self.seen.last
        for cursor in self._environment.wiring.all_cursors.values():
            reached = min((position_of(name, cursor.name, positions) for name in cursor.tracked), default=upto)
            upto = min(upto, handled_upto(self._storage, cursor, reached) if has_queues else reached)
        self._loops.forget(upto)

    def _forget_ended_rests(self, started: float) -> None:
        """Call it after a look at all blocking failures, with the time at which that began."""
        if self._rested_at <= started:
            # A pause that ended long before this sweep, which did not renew it, is of something that no longer fails.
            self._resting = {at: rest for at, rest in self._resting.items() if rest.until > started - _LONGEST_PAUSE}
            self._rested_at = min((rest.until for rest in self._resting.values() if rest.until > started), default=inf)

    def _leave_to_a_newer_worker(self) -> None:
        deploys = self._environment.deploys
        if deploys and deploys.notes.newer:
            self._looked_for_newer_at = monotonic()
            if deploys.newer_worker_covers(self.name):
                raise LaneIsTaken

    def do(self, unit: Unit, until: float = inf) -> Changes:
        self._leave_to_a_newer_worker()
        return super().do(unit, until)

    def _rebuild(self, table: Table) -> bool:
        self._rebuilder.start_if_due(table.projection)
        return False

    def _give_loops_another_go(self) -> None:
        """A new worker may be a new release. Workers that were already running leave each other's loops alone."""
        backlog = self._storage.backlog

        def loops() -> list[Setback]:
            return [setback for cursor in self._cursors for setback in backlog.with_status("looping", cursor.name)]

        if loops():
            self._storage.write(lambda: [backlog.put(setback._replace(status="nudged")) for setback in loops()])
        self._is_new = False

    def _idle_seconds(self) -> float:
        due = []
        if MAIN_LANE in self.lanes:
            due += [timer.at for timer in self._storage.timers.following((self.now, AFTER_EVERY_SERIAL), 1)]
        for cursor in self._cursors if self.seen.has_backlog else ():
            # One that was due and did not run is waiting for the projections, which wake this lane when they move.
            retry = next_retry(self._storage, cursor, self.now)
            if retry and retry.setback.due:
                due.append(retry.setback.due)
        waits = [(time - self._environment.clock.now()).total_seconds() for time in due]
        waits.append(self._rested_at - monotonic())
        if self._walk and self._has_skipped_timers:  # The rest of one of those may have ended.
            waits.append(self._walk.again_at - monotonic())
        # The floor keeps a clock that stands just short of a deadline from making this a busy loop.
        return max(0.001, min(*waits, threading.TIMEOUT_MAX))

    def _rests(self, setback: Setback) -> bool:
        if setback.status not in ("blocking", "stalled"):
            return setback.status in ("looping", "deadly")
        rest = self._resting.get(setback.place)
        return rest is not None and monotonic() < rest.until

    def _timers_known_to_fail(self) -> TimerRecord | None:
        """A look at thousands of failing timers in each sweep would slow all else, so it gets a tenth of the time."""
        self._full_walk = None
        if MAIN_LANE not in self.lanes or not self._resting:
            return None
        timers = self._storage.timers
        serial = timers.last_serial()
        walk = self._walk
        if walk and monotonic() < walk.again_at:
            new = timers.earliest_since(walk.serial) if serial != walk.serial else None
            if new is None or new[:2] > walk.last[:2]:
                self._walk = walk._replace(serial=serial)
                self._has_skipped_timers = True
                return walk.last
        self._full_walk = monotonic(), serial
        return None

    def _after_failing_timers(self) -> None:
        # A pass through thousands of them takes seconds, and commands keep coming.
        self._settle()

    def _passed_timers(self, last: TimerRecord | None) -> None:
        if self._full_walk:
            started, serial = self._full_walk
            again_at = monotonic() + min(_LONGEST_PAUSE, _TIMES_AS_LONG_WITHOUT_A_WALK * (monotonic() - started))
            self._walk = last and _TimerWalk(last, serial, again_at)

    def _tries(self, due: list[TimerRecord]) -> list[TimerRecord]:
        resting = {str(timer.serial) for timer in due if self._rests(for_timer(timer))} if self._resting else set()
        if resting:
            resting -= {setback.queue for setback in self._storage.backlog.with_status("nudged", TIMER)}
        return super()._tries([timer for timer in due if str(timer.serial) not in resting])

    def _committed(self, changes: Changes) -> None:
        super()._committed(changes)
        for _, setback, _ in changes.unfinished:
            if setback.status in BLOCKING:
                has_failed_before = setback.attempts > 1 or setback.status == "stalled"
                before = self._resting.get(setback.place) if has_failed_before else None
                seconds = longer_pause(before.seconds if before else 0.0)
                self._resting[setback.place] = _Rest(seconds, monotonic() + seconds)
                self._rested_at = min(self._rested_at, monotonic() + seconds)
        self._between_commits(changes)

    def _between_commits(self, changes: Changes) -> None:
        """A sweep may be long, so others get their turns here. Raises LaneIsTaken if the lane is to be given up."""
        if changes.rows:
            self._projected_at = monotonic()
            self._wake_others(self)
        elif MAIN_LANE in self.lanes and monotonic() > self._projected_at + _MOST_PROJECTION_DELAY:
            # Set first, since the commit of the projections' turn comes here again, perhaps with no rows.
            self._projected_at = monotonic()
            seen = self._storage.overview()
            if self._late_timers:
                self._late_timers.check(seen)
            # Only for others' events: those of its own reactions wait for the next cycle, as they do in a story.
            if seen.last - self.runner.caused > self._others and self._environment.wiring.tables:
                cursor = self._environment.wiring.projection_cursor
                self._read_notes(seen)
                positions = self._claim_rows(seen, seen.last)
                self.do(self._without_resting(new_events(self._storage, cursor, positions, seen.last)))
            self._projected_at = monotonic()
        if monotonic() > self._looked_for_newer_at + _LOOK_FOR_NEWER and self._environment.deploys:
            self._looked_for_newer_at = monotonic()
            self._read_notes(self._storage.overview())
            self._leave_to_a_newer_worker()
        self._giving_way.check()


def longer_pause(pause: float) -> float:
    return min(_LONGEST_PAUSE, max(_FIRST_PAUSE, pause * 2))
