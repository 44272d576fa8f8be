"""The connections that nobody is using. Each costs the server a process, so one that stays unused is closed."""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from bounda_core._model.values.times import steady_seconds
from bounda_core._stores.postgres.link import Link

_LONGEST_IDLE_SECONDS = 10.0
# How long `close` waits for the thread, which only has to wake.
_PATIENCE = 1.0


class IdleLinks(list[Link]):
    """The one that came back last is taken first, so those that only a burst needed grow old at the front."""

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        """After a fork, the links and the thread are the parent's."""
        self.clear()
        self._closer: threading.Thread | None = None
        self._stop: SimpleQueue[None] = SimpleQueue()

    def take(self) -> Link | None:
        while True:
            try:
                link = self.pop()
            except IndexError:
                return None
            if link.is_alive():
                return link
            link.close()

    def put(self, link: Link) -> None:
        link.idle_since = steady_seconds()
        self.append(link)
        if self._closer is None or not self._closer.is_alive():
            name = "bounda-idle-connections"
            self._closer = closer = threading.Thread(
                target=self._close_in_time, args=[self._stop], name=name, daemon=True
            )
            # No thread can start while Python exits. The call that gave the link back has succeeded all the same.
            with suppress(RuntimeError):
                closer.start()

    def _close_in_time(self, stop: "SimpleQueue[None]") -> None:
        while stop is self._stop:
            with suppress(Empty):
                stop.get(timeout=self._close_old_ones())
        stop.put(None)  # Two threads may each have started one of these.

    def _close_old_ones(self) -> float:
        """Gives the seconds until the next may be old."""
        for link in self.copy():
            seconds = link.idle_since + _LONGEST_IDLE_SECONDS - steady_seconds()
            if seconds > 0:
                return seconds
            with suppress(ValueError):  # Somebody has taken it meanwhile.
                self.remove(link)
                link.close()
        return _LONGEST_IDLE_SECONDS

    def close(self) -> None:
        closer = self._closer
        self.close_without_waiting()
        if closer and closer.is_alive():
            closer.join(_PATIENCE)

    def close_without_waiting(self) -> None:
        """The garbage collector may call it from any thread, even the closer."""
        stop = self._stop
        self._stop = SimpleQueue()
        stop.put(None)
        self._closer = None
        while True:
            try:
                link = self.pop()
            except IndexError:
                return
            link.close()
