"""The background threads, one for each lane, and the pace at which they run the scheduler."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic

from bounda_core._runtime.ancestry import Ancestry
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Delivery
from bounda_core._runtime.failure_log import log
from bounda_core._runtime.invocation import running
from bounda_core._runtime.lanes import PAUSE_WHILE_ANOTHER_DISPATCHES, LaneIsTaken, holding
from bounda_core._runtime.loops import Link, LoopGuard, NotIdle
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.scheduler import Scheduler
from bounda_core._runtime.setbacks import Place, place_of
from bounda_core._runtime.subscribers import slowest
from bounda_core._stores.protocol import AFTER_EVERY_SERIAL
from bounda_core._stores.records import Setback

# In seconds. The pause before a blocking failure is tried again doubles from the first to the longest.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 30.0
# The longest pauses before it asks again for a lane that another is running, and for a store that has failed.
_LONGEST_STANDBY = 0.1
_LONGEST_ABSENCE = 1.0
# The longest that the projections wait for a run of reactions, besides the reaction that is running.
_MOST_PROJECTION_DELAY = 0.1


class Worker:
    def __init__(self, environment: Environment, scheduler: Scheduler, poll_interval: float, limit: int) -> None:
        self._environment = environment
        guard, seconds = LoopGuard(limit), min(poll_interval, threading.TIMEOUT_MAX)
        self._stop_listening: Callable[[], None] = lambda: None
        # No other process can have caused an event in a store that keeps objects.
        ancestry = None if environment.storage.keeps_objects else Ancestry(environment.storage, guard)
        self._lanes: list[_Lane] = []
        self._lanes += [
            _Lane(environment, scheduler, lane, guard, ancestry, seconds, self._lanes)
            for lane in environment.wiring.lanes
        ]

    def start(self) -> None:
        self._environment.wake = self._wake
        for lane in self._lanes:
            lane.thread.start()
        self._stop_listening = self._environment.storage.listen(self._wake)

    @property
    def running(self) -> bool:
        # A thread does not cross a fork.
        return all(not lane.stopping and lane.thread.is_alive() for lane in self._lanes)

    def _wake(self) -> None:
        for lane in self._lanes:
            lane.wake()

    def stop(self) -> None:
        for lane in self._lanes:
            lane.stopping = True
        self._wake()
        # From inside a handler or a write, the threads may be waiting for this very caller.
        if not (running.is_worker or self._environment.storage.in_transaction()):
            for lane in self._lanes:
                if lane.thread.is_alive():
                    lane.thread.join()
        self._stop_listening()


class _Lane(Pace):
    def __init__(
        self,
        environment: Environment,
        scheduler: Scheduler,
        lane: str | None,
        guard: LoopGuard,
        ancestry: Ancestry | None,
        poll_interval: float,
        all_lanes: "list[_Lane]",
    ) -> None:
        super().__init__([lane], environment.clock.now())
        self.is_worker = self.logs = True
        self._guard = self._loops = guard
        self._ancestry = ancestry
        self._environment, self._scheduler = environment, scheduler
        self._poll_interval, self._all_lanes = poll_interval, all_lanes
        # Not an Event: Ctrl-C inside its `set` can leave its lock held, and `stop` would then hang.
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        # For each blocking failure, the pause after its last try, and when that ends.
        self._pauses: dict[Place, tuple[float, float]] = {}
        # When the projections last had their turn, and how many events had come from others by the sweep's start.
        self._projected_at, self._others = 0.0, 0
        self._is_new = True
        name = "bounda-worker" if lane is None else f"bounda-worker:{lane}"
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        if self._wake_ups.empty():
            self._wake_ups.put(None)

    def _run(self) -> None:
        running.is_worker, pause, log_at, standby = True, 0.0, 0.0, PAUSE_WHILE_ANOTHER_DISPATCHES
        while not self.stopping:
            try:
                self._wait(holding(self._environment, self.lanes, False, self._sweep))
                pause, log_at, standby = 0.0, 0.0, PAUSE_WHILE_ANOTHER_DISPATCHES
            except LaneIsTaken:
                self._sleep(standby)
                pause, log_at, standby = 0.0, 0.0, min(2 * standby, _LONGEST_STANDBY)
            except BaseException:
                # However long the store was away, the work goes on soon after it is back. Only the log backs off.
                if monotonic() >= log_at:
                    pause = _longer(pause)
                    log_at = monotonic() + pause
                    log.exception("The worker could not poll, and tries again in %.2f s", min(pause, _LONGEST_ABSENCE))
                self._sleep(min(pause, _LONGEST_ABSENCE))

    def _wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._wake_ups.get(timeout=seconds)

    def _sleep(self, seconds: float) -> None:
        """Only `stop` cuts it short."""
        until = monotonic() + seconds
        while not self.stopping and (left := until - monotonic()) > 0:
            self._wait(left)

    def _sweep(self) -> float:
        """Gives the seconds until there may be more to do."""
        environment, storage, started = self._environment, self._environment.storage, monotonic()
        self._scheduler.mend_layout(self)
        if self._is_new:
            self._give_loops_another_go()
        self.now, self._others = environment.clock.now(), storage.events.last() - self.caused
        self._projected_at = started
        busy = self._scheduler.sweep(self)
        if None in self.lanes:
            self._loops.forget(slowest(environment.wiring, storage.progress.positions(), storage.events.last()))
        # A pause that ended long before this sweep, which did not renew it, is of something that no longer fails.
        self._pauses = {place: pause for place, pause in self._pauses.items() if pause[1] > started - _LONGEST_PAUSE}
        return 0.0 if busy else self._idle_seconds(started)

    def _give_loops_another_go(self) -> None:
        """A new worker may be a new release. Workers that were already running leave each other's loops alone."""
        storage, wiring = self._environment.storage, self._environment.wiring
        cursors = [name for name, cursor in wiring.cursors.items() if cursor.lane in self.lanes]

        def loops() -> list[Setback]:
            return [setback for cursor in cursors for setback in storage.backlog.with_status("looping", cursor)]

        if loops():
            storage.write(lambda: [storage.backlog.put(setback._replace(status="nudged")) for setback in loops()])
        self._is_new = False

    def _idle_seconds(self, started: float) -> float:
        storage, cursors = self._environment.storage, self._environment.wiring.cursors.values()
        due = []
        if None in self.lanes:
            due += [timer.at for timer in storage.timers.following((self.now, AFTER_EVERY_SERIAL), 1)]
        for cursor in () if storage.backlog.is_empty() else cursors:
            # One that was due and did not run is waiting for the projections, which wake this lane when they move.
            setback = cursor.lane in self.lanes and storage.backlog.next_due(cursor.name, cursor.subscribers, self.now)
            if setback and setback.due:
                due.append(setback.due)
        waits = [(time - self._environment.clock.now()).total_seconds() for time in due]
        if ends := [until for _, until in self._pauses.values() if until > started]:
            waits.append(min(ends) - monotonic())
        # The floor keeps a clock that stands just short of a deadline from making this a busy loop.
        return max(0.001, min([self._poll_interval, *waits]))

    def rests(self, setback: Setback) -> bool:
        if setback.status != "blocking":
            return setback.status == "looping"
        pause = self._pauses.get(place_of(setback))
        return pause is not None and monotonic() < pause[1]

    def blocked(self, setback: Setback) -> None:
        before = self._pauses.get(place_of(setback)) if setback.attempts > 1 else None
        pause = _longer(before[0] if before else 0.0)
        self._pauses[place_of(setback)] = pause, monotonic() + pause

    def between_reactions(self) -> None:
        # Only for others' events: those of its own reactions wait for the next cycle, as they do in a story.
        if None in self.lanes and monotonic() > self._projected_at + _MOST_PROJECTION_DELAY:
            if self._environment.storage.events.last() - self.caused > self._others:
                self._scheduler.project(None, self)
            self._projected_at = monotonic()

    def projected(self) -> None:
        self._projected_at = monotonic()
        for lane in self._all_lanes:
            if lane is not self:
                lane.wake()

    def refusal(self, delivery: Delivery, asked_for: bool) -> NotIdle | None:
        # The loop is stopped before a delivery rather than after one, so that skipping that delivery ends it.
        if asked_for:
            self._loops.restart_at(delivery.recorded.position)
        if self._ancestry:
            self._ancestry.trace(delivery.recorded, asked_for)
        link = self._loops.link_of(delivery.recorded.position)
        return self._loops.verdict(link) if delivery.handler.name in link.handlers else None

    def reacted(self, delivery: Delivery, link: Link, blocks: bool) -> None:
        pass


def _longer(pause: float) -> float:
    return min(_LONGEST_PAUSE, max(_FIRST_PAUSE, pause * 2))
