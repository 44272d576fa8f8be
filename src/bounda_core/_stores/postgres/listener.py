"""Hearing of other apps' writes, so that a worker need not wait for its next poll."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psycopg

from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.session import Session
from bounda_core._stores.protocol import StoreError

# How soon it notices that it is to stop, and how many of these it waits before it connects again.
_TICK_SECONDS = 0.05
_TICKS_BETWEEN_TRIES = 10


class Listener:
    def __init__(self, session: Session, wake: Callable[[], None]) -> None:
        self._session, self._wake, self._stopping = session, wake, False
        self._thread = threading.Thread(target=self._run, name="bounda-listener", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        # It may be waiting for a server that is down, and then ends by itself.
        self._thread.join(1)
        self._session.connections.rest()

    def _run(self) -> None:
        while not self._stopping:
            # The worker polls meanwhile, and logs what is wrong.
            with suppress(StoreError, psycopg.Error), closing(Link(self._session.address)) as link:
                self._listen(link)
            for _ in range(_TICKS_BETWEEN_TRIES):
                time.sleep(0 if self._stopping else _TICK_SECONDS)

    def _listen(self, link: Link) -> None:
        link.connection.execute(f"LISTEN {self._session.channel}".encode())
        self._wake()  # For what was written while nobody listened.
        while not self._stopping:
            for notice in link.connection.notifies(timeout=_TICK_SECONDS):
                if notice.payload != self._session.name:
                    self._wake()
