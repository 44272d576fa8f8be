"""The background thread that polls."""

import math
import threading
import time

from bounda_core._runtime.dispatcher import Dispatcher
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.failures import log
from bounda_core._runtime.observer import Failed
from bounda_core._stores.protocol import Timer

# In seconds. The pause before a retry doubles from the first to the longest.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 30.0
_PAUSE_WHILE_ANOTHER_DISPATCHES = 0.005


class Worker:
    def __init__(self, environment: Environment, dispatcher: Dispatcher, poll_interval: float) -> None:
        self._environment = environment
        self._dispatcher = dispatcher
        self._poll_interval = min(poll_interval, threading.TIMEOUT_MAX)
        self._stopping = threading.Event()
        self._wake = environment.wake = threading.Event()
        # For each stuck cursor or timer: its last failure, the pause after it, and when that pause ends.
        self._pauses: dict[str | int, tuple[Failed, float, float]] = {}
        self._thread = threading.Thread(target=self._run, name="bounda-worker", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return not self._stopping.is_set() and self._thread.is_alive()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        pause = 0.0
        while True:
            self._wake.clear()
            if self._stopping.is_set():
                return
            try:
                idle_for = self._work()
            except Exception:
                pause = _longer(pause)
                log.exception("The worker could not poll, and tries again in %.2f s", pause)
                self._stopping.wait(pause)
            else:
                pause = 0.0
                self._wake.wait(idle_for)

    def _work(self) -> float:
        """Poll once. Gives the seconds until there may be more to do."""
        storage = self._environment.storage
        if not storage.dispatching.acquire(blocking=False):
            return _PAUSE_WHILE_ANOTHER_DISPATCHES
        try:
            started, polled_at = time.monotonic(), self._environment.clock.now()
            resting = {key for key, (_, _, until) in self._pauses.items() if until > started}
            busy = self._dispatcher.poll(resting, self._stopping.is_set)
            self._pauses = {key: self._pause(key, failed) for key, failed in self._dispatcher.failures.stuck.items()}
        finally:
            storage.dispatching.release()
        if busy:
            return 0.0
        waits = [self._poll_interval, *(until - time.monotonic() for _, _, until in self._pauses.values())]
        if timer := storage.next_timer((polled_at, math.inf)):
            waits.append((timer.at - self._environment.clock.now()).total_seconds())
        # The floor keeps a clock that stands just short of a deadline from making this a busy loop.
        return max(0.001, min(waits))

    def _pause(self, key: str | int, failed: Failed) -> tuple[Failed, float, float]:
        earlier = self._pauses.get(key)
        if earlier and earlier[0] is failed:
            return earlier
        again = earlier and _place(earlier[0]) == _place(failed)
        pause = _longer(earlier[1] if earlier and again else 0.0)
        return failed, pause, time.monotonic() + pause


def _place(failed: Failed) -> int:
    return failed.by._serial if isinstance(failed.by, Timer) else failed.by.recorded.position


def _longer(pause: float) -> float:
    return min(_LONGEST_PAUSE, max(_FIRST_PAUSE, pause * 2))
