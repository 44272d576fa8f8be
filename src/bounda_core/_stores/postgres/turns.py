"""The threads of one process that want the same instance wait here, in order, and hold no connection meanwhile.

The server's lock is what keeps writes apart. If all waited there, one busy instance would take every connection, and a
process that froze would be given the lock once for each of its waiters, and lose it only after a silence each time.
"""

from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import get_ident
from weakref import WeakValueDictionary

from bounda_core._model.values.times import steady_seconds


class _Line:
    def __init__(self) -> None:
        # For each thread, what wakes it. The first has its turn. A plain lock would let a busy thread push in.
        self.threads: dict[int, SimpleQueue[None]] = {}

    def first(self) -> tuple[int, "SimpleQueue[None]"] | None:
        return next(iter(self.threads.copy().items()), None)


class Turns:
    def __init__(self) -> None:
        # Two threads may each make a line for one instance. They then meet at the server's lock, which does no harm.
        self._by_instance: WeakValueDictionary[str, _Line] = WeakValueDictionary()
        self._by_thread: dict[int, _Line] = {}

    def is_in_line(self) -> bool:
        return get_ident() in self._by_thread

    def wait(self, instance: str, seconds: float) -> bool:
        """False if no turn came in time. Follow it with `leave`, whatever happens."""
        me = get_ident()
        deadline = steady_seconds() + seconds
        line = self._by_instance.setdefault(instance, _Line())
        self._by_thread[me] = line
        bell = SimpleQueue[None]()
        line.threads[me] = bell
        while line.first() != (me, bell):
            left = deadline - steady_seconds()
            if left <= 0:
                return False
            with suppress(Empty):
                bell.get(timeout=left)
        return True

    def leave(self) -> None:
        """It can be called at any time, and again."""
        me = get_ident()
        line = self._by_thread.get(me)
        if line is None:
            return
        line.threads.pop(me, None)
        if first := line.first():
            first[1].put(None)
        del self._by_thread[me]
