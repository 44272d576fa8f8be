"""The background threads, one for each lane, and when they sweep."""

import threading
from collections.abc import Callable, Iterable
from time import monotonic

from bounda_core._model.wiring.cursors import MAIN_LANE
from bounda_core._runtime.dispatch.concurrent_lane import ConcurrentLane
from bounda_core._runtime.dispatch.lanes import (
    PAUSE_WHILE_ANOTHER_DISPATCHES,
    LaneIsTaken,
    holding,
)
from bounda_core._runtime.dispatch.lookout import Lookout
from bounda_core._runtime.dispatch.loops import WorkerLoopGuard
from bounda_core._runtime.dispatch.running import Runner, describe_running
from bounda_core._runtime.dispatch.watchdog import Rebuilder, Watchdog
from bounda_core._runtime.dispatch.worker_lane import WorkerLane, longer_pause
from bounda_core._runtime.invocation import WorkerThread, on_a_worker
from bounda_core._runtime.operations.rebuild import REBUILD_LANE
from bounda_core._runtime.parts import Runtime

# The most seconds before it asks again for a lane that another is running, and for a store that has failed.
_LONGEST_STANDBY = 0.1
_LONGEST_ABSENCE = 1.0
_MOMENT = 0.05


class Worker:
    def __init__(self, runtime: Runtime, poll_interval: float, loop_limit: int) -> None:
        self._environment = environment = runtime.environment
        self._poll_interval = min(poll_interval, threading.TIMEOUT_MAX)
        self._stop_listening: Callable[[], None] = lambda: None
        loops = WorkerLoopGuard(loop_limit, environment.storage)
        self._rebuilder = Rebuilder(runtime)
        self._lanes: list[WorkerLane] = []
        for name, concurrency in environment.wiring.concurrency.items():
            kind = WorkerLane if concurrency == 1 else ConcurrentLane
            self._lanes.append(kind(runtime, name, loops, self._rebuilder, self._wake))
        self._threads = [
            WorkerThread(target=self._run, args=[lane], name=lane.thread_name, daemon=True) for lane in self._lanes
        ]
        self._watchdog = Watchdog(runtime, self._runners)
        wakers = {lane.name: lane.wake for lane in self._lanes if lane.name is not MAIN_LANE}
        self._lookout = Lookout(environment, wakers, self._poll_interval)
        # Whether a `stop` has ended its wait with handlers still running.
        self.is_abandoned = False

    def start(self) -> None:
        self._environment.wake = self._wake
        self._watchdog.start()
        for thread in self._threads:
            thread.start()
        self._lookout.start()
        self._stop_listening = self._environment.storage.listen(self._wake)

    @property
    def running(self) -> bool:
        # A thread does not cross a fork.
        is_stopping = any(lane.runner.stopping for lane in self._lanes)
        return not is_stopping and all(thread.is_alive() for thread in self._threads)

    @property
    def has_threads(self) -> bool:
        """Also while it is stopping."""
        return any(thread.is_alive() for thread in self._threads)

    def _runners(self) -> dict[str, Runner]:
        runners = {name: runner for lane in self._lanes for name, runner in lane.runners().items()}
        return {**runners, REBUILD_LANE: self._rebuilder.runner}

    def _wake(self, but: WorkerLane | None = None) -> None:
        for lane in self._lanes:
            if lane is not but:
                lane.wake()

    def stop(self, seconds: float | None) -> list[str]:
        """Gives what was still running when that time was up."""
        for lane in self._lanes:
            lane.runner.stopping = True
        self._rebuilder.runner.stopping = True
        self._lookout.stop()
        self._wake()
        left = []
        # From inside a handler or a write, the threads may be waiting for this very caller.
        may_wait = not (on_a_worker() or self._environment.storage.in_transaction())
        deadline = None if seconds is None else monotonic() + seconds
        if may_wait:
            for lane, thread in zip(self._lanes, self._threads, strict=True):
                if not _has_ended(thread, deadline):
                    left += _still_running(thread, lane.runners().values())
            # The main lane starts the rebuilder's thread, so that is only known once the lanes have ended.
            rebuilding = self._rebuilder.thread
            if rebuilding and not _has_ended(rebuilding, deadline):
                left += _still_running(rebuilding, [self._rebuilder.runner])
            _has_ended(self._lookout.thread, deadline)
        self._watchdog.stop()
        if may_wait:
            _has_ended(self._watchdog.thread, deadline)
        self._stop_listening()
        if left and not self.is_abandoned:
            self._environment.log.error(
                "The worker did not stop within %g s. Still running: %s", seconds, "; ".join(left)
            )
        self.is_abandoned = bool(left)
        return left

    def _run(self, lane: WorkerLane) -> None:
        standby = PAUSE_WHILE_ANOTHER_DISPATCHES
        # While the store fails: the pause between two lines in the log, and when the next one is due.
        pause = log_at = 0.0
        while not lane.runner.stopping:
            try:
                idle_seconds = holding(self._environment, lane.lanes, False, lane.watched, lane.sweep_once)
                if lane.runner.stopping:  # A concurrent sweep may have used up the wake-up of `stop`.
                    break
                # The lookout polls for the named lanes.
                lane.wait(min(idle_seconds, self._poll_interval) if lane.name is MAIN_LANE else idle_seconds)
                standby = PAUSE_WHILE_ANOTHER_DISPATCHES
                pause = log_at = 0.0
            except LaneIsTaken:
                lane.sleep(standby)
                standby = min(2 * standby, _LONGEST_STANDBY)
                pause = log_at = 0.0
            except BaseException:
                # However long the store was away, the work goes on soon after it is back. Only the log backs off.
                if monotonic() >= log_at:
                    pause = longer_pause(pause)
                    log_at = monotonic() + pause
                    message = "The worker could not poll, and tries again in %.2f s"
                    self._environment.log.exception(message, min(pause, _LONGEST_ABSENCE))
                lane.sleep(min(pause, _LONGEST_ABSENCE))
        lane.close()


def _still_running(thread: threading.Thread, runners: Iterable[Runner]) -> list[str]:
    running = [runner.running for runner in runners]
    return [*map(describe_running, filter(None, running))] or [f"{thread.name}, which waits for the store"]


def _has_ended(thread: threading.Thread, deadline: float | None) -> bool:
    if thread.is_alive():
        # However short the time, an idle thread gets the moment that it needs to end.
        thread.join(None if deadline is None else min(threading.TIMEOUT_MAX, max(_MOMENT, deadline - monotonic())))
    return not thread.is_alive()
