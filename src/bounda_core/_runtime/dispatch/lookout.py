"""One thread that polls for all of a worker's named lanes, so that an idle lane costs nothing."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue

from bounda_core._model.wiring.cursors import kind_and_lane
from bounda_core._runtime.backlog import WAITING
from bounda_core._runtime.dispatch.lanes import strays
from bounda_core._runtime.dispatch.ready import positions_of
from bounda_core._runtime.dispatch.running import slowest
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import WorkerThread
from bounda_core._stores.records import Status

# Besides those with a time at which they are due, the records that may run again without a new event.
_MAY_RUN: tuple[Status, ...] = ("blocking", "nudged", "stalled", *WAITING)


class Lookout:
    def __init__(self, environment: Environment, wakers: Mapping[str, Callable[[], None]], seconds: float) -> None:
        self._environment = environment
        self._wakers = wakers
        self._seconds = seconds
        self._stops: SimpleQueue[None] = SimpleQueue()
        self.thread = WorkerThread(target=self._run, name="bounda-lookout", daemon=True)

    def start(self) -> None:
        if self._wakers:
            self.thread.start()

    def stop(self) -> None:
        self._stops.put(None)

    def _run(self) -> None:
        while True:
            with suppress(Empty):
                self._stops.get(timeout=self._seconds)
                return
            try:
                lanes = self._lanes_with_work()
            except Exception:
                # Each lane then meets what is wrong, logs it and tries again by itself.
                lanes = self._wakers.keys()
            for lane, wake in self._wakers.items():
                if lane in lanes:
                    wake()

    def _lanes_with_work(self) -> Collection[str | None]:
        """It goes by what is left to do and not by what has changed, since another worker may have begun and died."""
        environment = self._environment
        seen = environment.storage.overview()
        if any(strays(environment.wiring, seen.positions)):
            return self._wakers.keys()
        cursors = {
            cursor.name
            for cursor in environment.wiring.cursors.values()
            if slowest(positions_of(cursor, seen), seen.last) < seen.last
        }
        if seen.has_backlog:
            cursors |= environment.storage.backlog.cursors_with_work(environment.clock.now(), _MAY_RUN)
        return {kind_and_lane(cursor)[1] for cursor in cursors}
