"""The deliveries that a concurrent lane has begun, and the threads that run them."""

from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Semaphore
from weakref import WeakSet

from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.dispatch.units import Changes, QueuedDelivery
from bounda_core._runtime.invocation import WorkerThread

# A thread that gets nothing to do for so many seconds ends.
IDLE = 10.0

Work = Callable[[], Changes]
# A handler's failure is among the changes. This error is of the runtime around it, as from a store that is away.
Outcome = Changes | BaseException


class InFlight:
    """Only the lane's thread calls its methods.

    A thread is made when none is idle, and is used again, since a client may keep a connection for each thread.
    ThreadPoolExecutor would not do: its idle threads never end, and one that hangs keeps the process from exiting.
    """

    def __init__(self, thread_name: str, on_end: Callable[[], None]) -> None:
        self._thread_name = thread_name
        self._on_end = on_end
        # Each delivery is here from its start until `take_ended` has given it.
        self.runners: dict[QueuedDelivery, Runner] = {}
        # One that has ended drops out.
        self._threads: WeakSet[WorkerThread] = WeakSet()
        # It counts the threads that are waiting for work, and have not been promised any.
        self._idle = Semaphore(0)
        self._to_run: SimpleQueue[tuple[QueuedDelivery, Work] | None] = SimpleQueue()
        self._ended: SimpleQueue[tuple[QueuedDelivery, Outcome]] = SimpleQueue()

    def start(self, unit: QueuedDelivery, runner: Runner, work: Work) -> None:
        """RuntimeError, and nothing is begun, if the system has no more threads to give."""
        if not self._idle.acquire(blocking=False):
            thread = WorkerThread(target=self._serve, name=self._thread_name, daemon=True)
            thread.start()
            self._threads.add(thread)
        self.runners[unit] = runner
        self._to_run.put((unit, work))

    def take_ended(self) -> dict[QueuedDelivery, Outcome]:
        ended = dict(self._ended.get() for _ in range(self._ended.qsize()))
        for unit in ended:
            del self.runners[unit]
        return ended

    def close(self) -> None:
        """End the threads. Nothing may be running."""
        threads = list(self._threads)
        for _ in threads:
            self._to_run.put(None)
        for thread in threads:
            thread.join()

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        """False if this thread is to end."""
        try:
            job = self._to_run.get(timeout=IDLE)
        except Empty:
            # If no count is left to take back, the lane has just promised this thread some work.
            return not self._idle.acquire(blocking=False)
        if job is None:
            return False
        unit, work = job
        outcome: Outcome
        try:
            outcome = work()
        except BaseException as error:
            outcome = error
        # Idle first, or the lane would make another thread for the delivery that takes this one's place.
        self._idle.release()
        self._ended.put((unit, outcome))
        self._on_end()
        return True
