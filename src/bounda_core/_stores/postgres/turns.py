"""The threads of one process wait here, in order, for an instance or for a connection."""

from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from threading import get_ident
from weakref import WeakValueDictionary

from bounda_core._model.values.times import steady_seconds


class Line:
    """The first `width` threads in it have their turn. A semaphore would let a busy thread push in."""

    def __init__(self, width: int) -> None:
        self._width = width
        # For each thread, what wakes it.
        self.threads: dict[int, SimpleQueue[None]] = {}

    def _front(self) -> dict[int, "SimpleQueue[None]"]:
        return dict(islice(self.threads.copy().items(), self._width))

    def wait(self, seconds: float) -> bool:
        """False if no turn came in time. Follow it with `leave`, whatever happens."""
        me = get_ident()
        deadline = steady_seconds() + seconds
        while True:
            bell = self.threads.setdefault(me, SimpleQueue())
            if len(self.threads) <= self._width or me in self._front():
                return True
            left = deadline - steady_seconds()
            if left <= 0:
                return False
            with suppress(Empty):
                bell.get(timeout=left)

    def leave(self) -> None:
        """It can be called at any time, and again."""
        self.threads.pop(get_ident(), None)
        # All of them, since several threads may be leaving at once.
        for bell in self._front().values() if self.threads else ():
            if bell.empty():
                bell.put(None)


class Turns:
    """Threads that want the same instance wait here, and hold no connection meanwhile.

    The server's lock is what keeps writes apart. If all waited there, one busy instance would take every connection,
    and a process that froze would be given the lock once for each of its waiters, and lose it only after a silence
    each time.
    """

    def __init__(self) -> None:
        # Two threads may each make a line for one instance. They then meet at the server's lock, which does no harm.
        self._by_instance: WeakValueDictionary[str, Line] = WeakValueDictionary()
        self._by_thread: dict[int, Line] = {}

    def is_in_line(self) -> bool:
        return get_ident() in self._by_thread

    def wait(self, instance: str, seconds: float) -> bool:
        """False if no turn came in time. Follow it with `leave`, whatever happens."""
        line = self._by_instance.setdefault(instance, Line(1))
        self._by_thread[get_ident()] = line
        return line.wait(seconds)

    def leave(self) -> None:
        """It can be called at any time, and again."""
        me = get_ident()
        line = self._by_thread.get(me)
        if line is None:
            return
        line.leave()
        del self._by_thread[me]
