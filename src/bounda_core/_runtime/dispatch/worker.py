"""The background threads, one for each lane, and when they sweep."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import NamedTuple

from bounda_core._model.wiring.cursors import MAIN_LANE
from bounda_core._runtime.backlog import BLOCKING, TIMER, for_timer
from bounda_core._runtime.dispatch.dispatcher import Sweep, new_events, next_retry, positions_of
from bounda_core._runtime.dispatch.lanes import (
    PAUSE_WHILE_ANOTHER_DISPATCHES,
    GivingWay,
    LaneIsTaken,
    holding,
    position_of,
)
from bounda_core._runtime.dispatch.loops import WorkerLoopGuard
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import Changes
from bounda_core._runtime.invocation import WorkerThread, on_a_worker
from bounda_core._runtime.parts import Runtime
from bounda_core._stores.protocol import AFTER_EVERY_SERIAL
from bounda_core._stores.records import Place, Setback, TimerRecord

# In seconds. The pause before a blocking failure is tried again doubles from the first to the longest.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 30.0
# The longest pauses before it asks again for a lane that another is running, and for a store that has failed.
_LONGEST_STANDBY = 0.1
_LONGEST_ABSENCE = 1.0
# The longest that the projections wait for a run of reactions, besides the reaction that is running.
_MOST_PROJECTION_DELAY = 0.1


class Worker:
    def __init__(self, runtime: Runtime, poll_interval: float, loop_limit: int) -> None:
        self._environment = environment = runtime.environment
        self._poll_interval = min(poll_interval, threading.TIMEOUT_MAX)
        self._stop_listening: Callable[[], None] = lambda: None
        loops = WorkerLoopGuard(loop_limit, environment.storage)
        self._lanes = [_Lane(runtime, lane, loops, self._wake) for lane in environment.wiring.lanes]
        self._threads = [
            WorkerThread(target=self._run, args=[lane], name=lane.thread_name, daemon=True) for lane in self._lanes
        ]

    def start(self) -> None:
        self._environment.wake = self._wake
        for thread in self._threads:
            thread.start()
        self._stop_listening = self._environment.storage.listen(self._wake)

    @property
    def running(self) -> bool:
        # A thread does not cross a fork.
        is_stopping = any(lane.runner.stopping for lane in self._lanes)
        return not is_stopping and all(thread.is_alive() for thread in self._threads)

    def _wake(self, but: "_Lane | None" = None) -> None:
        for lane in self._lanes:
            if lane is not but:
                lane.wake()

    def stop(self) -> None:
        for lane in self._lanes:
            lane.runner.stopping = True
        self._wake()
        # From inside a handler or a write, the threads may be waiting for this very caller.
        if not (on_a_worker() or self._environment.storage.in_transaction()):
            for thread in self._threads:
                if thread.is_alive():
                    thread.join()
        self._stop_listening()

    def _run(self, lane: "_Lane") -> None:
        standby = PAUSE_WHILE_ANOTHER_DISPATCHES
        # While the store fails: the pause between two lines in the log, and when the next one is due.
        pause = log_at = 0.0
        while not lane.runner.stopping:
            try:
                idle_seconds = holding(self._environment, lane.lanes, False, lane.sweep_once)
                lane.wait(min(idle_seconds, self._poll_interval))
                standby = PAUSE_WHILE_ANOTHER_DISPATCHES
                pause = log_at = 0.0
            except LaneIsTaken:
                lane.sleep(standby)
                standby = min(2 * standby, _LONGEST_STANDBY)
                pause = log_at = 0.0
            except BaseException:
                # However long the store was away, the work goes on soon after it is back. Only the log backs off.
                if monotonic() >= log_at:
                    pause = _longer(pause)
                    log_at = monotonic() + pause
                    message = "The worker could not poll, and tries again in %.2f s"
                    self._environment.log.exception(message, min(pause, _LONGEST_ABSENCE))
                lane.sleep(min(pause, _LONGEST_ABSENCE))


class _Rest(NamedTuple):
    """The pause after the last try of a blocking failure."""

    seconds: float
    until: float


class _Lane(Sweep):
    """Its choices differ from a drain's in two ways: a blocking failure rests, and the projections get extra turns."""

    caller_hears = False
    waits_for_lanes = False

    def __init__(
        self, runtime: Runtime, lane: str | None, loops: WorkerLoopGuard, wake_others: Callable[["_Lane"], None]
    ) -> None:
        super().__init__(runtime, Runner(runtime, loops=loops), [lane])
        self.thread_name = "bounda-worker" if lane is MAIN_LANE else f"bounda-worker:{lane}"
        self._loops = loops
        self._wake_others = wake_others
        self._giving_way = GivingWay(self._storage, lane)
        # Not an Event: Ctrl-C inside its `set` can leave its lock held, and `stop` would then hang.
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._resting: dict[Place, _Rest] = {}
        # When the projections last had their turn, and how many events had come from others by the sweep's start.
        self._projected_at = 0.0
        self._others = 0
        self._is_new = True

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
        self._giving_way.start()
        last = self.mend_layout().last
        if self._is_new:
            self._give_loops_another_go()
        self.now = environment.clock.now()
        self._others = last - self.runner.caused
        is_idle = self.sweep()
        if MAIN_LANE in self.lanes:
            tracked = [(name, cursor) for cursor, names in environment.wiring.tracked.items() for name in names]
            self._loops.forget(min(position_of(name, cursor, self.seen.positions) for name, cursor in tracked))
        # A pause that ended long before this sweep, which did not renew it, is of something that no longer fails.
        self._resting = {place: rest for place, rest in self._resting.items() if rest.until > started - _LONGEST_PAUSE}
        return self._idle_seconds(started) if is_idle else 0.0

    def _give_loops_another_go(self) -> None:
        """A new worker may be a new release. Workers that were already running leave each other's loops alone."""
        backlog = self._storage.backlog

        def loops() -> list[Setback]:
            return [setback for cursor in self._cursors for setback in backlog.with_status("looping", cursor.name)]

        if loops():
            self._storage.write(lambda: [backlog.put(setback._replace(status="nudged")) for setback in loops()])
        self._is_new = False

    def _idle_seconds(self, started: float) -> float:
        due = []
        if MAIN_LANE in self.lanes:
            due += [timer.at for timer in self._storage.timers.following((self.now, AFTER_EVERY_SERIAL), 1)]
        for cursor in self._cursors if self.seen.has_backlog else ():
            # One that was due and did not run is waiting for the projections, which wake this lane when they move.
            retry = next_retry(self._storage, cursor, self.now)
            if retry and retry.setback.due:
                due.append(retry.setback.due)
        waits = [(time - self._environment.clock.now()).total_seconds() for time in due]
        waits += [rest.until - monotonic() for rest in self._resting.values() if rest.until > started]
        # The floor keeps a clock that stands just short of a deadline from making this a busy loop.
        return max(0.001, min(waits, default=threading.TIMEOUT_MAX))

    def _rests(self, setback: Setback) -> bool:
        if setback.status != "blocking":
            return setback.status == "looping"
        rest = self._resting.get(setback.place)
        return rest is not None and monotonic() < rest.until

    def _tries(self, due: list[TimerRecord]) -> list[TimerRecord]:
        resting = {str(timer.serial) for timer in due if self._rests(for_timer(timer))} if self._resting else set()
        if resting:
            resting -= {setback.queue for setback in self._storage.backlog.with_status("nudged", TIMER)}
        return [timer for timer in due if str(timer.serial) not in resting]

    def _committed(self, changes: Changes) -> None:
        super()._committed(changes)
        for _, setback, _ in changes.unfinished:
            if setback.status in BLOCKING:
                before = self._resting.get(setback.place) if setback.attempts > 1 else None
                seconds = _longer(before.seconds if before else 0.0)
                self._resting[setback.place] = _Rest(seconds, monotonic() + seconds)
        if changes.rows:
            self._projected_at = monotonic()
            self._wake_others(self)
        elif MAIN_LANE in self.lanes and monotonic() > self._projected_at + _MOST_PROJECTION_DELAY:
            seen = self._storage.overview()
            # Only for others' events: those of its own reactions wait for the next cycle, as they do in a story.
            if seen.last - self.runner.caused > self._others:
                cursor = self._environment.wiring.projection_cursor
                self.do(self._without_resting(new_events(self._storage, cursor, positions_of(cursor, seen), seen.last)))
            self._projected_at = monotonic()
        self._giving_way.check()


def _longer(pause: float) -> float:
    return min(_LONGEST_PAUSE, max(_FIRST_PAUSE, pause * 2))
