"""Hearing of other apps' writes, so that a worker need not wait for its next poll.

A commit with a NOTIFY takes a lock of the whole server. So a listener holds a shared advisory lock while it wants
notices, and a write only sends one if it cannot have that lock to itself. A write that can keeps it until its commit,
so a listener that comes just then waits, and finds that write when it looks.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psycopg

from bounda_core._model.values.times import steady_seconds
from bounda_core._stores.postgres.connections import SET_SILENCE_TIMEOUTS
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.poolers import shares_sessions
from bounda_core._stores.postgres.session import Session
from bounda_core._stores.protocol import StoreError

# How soon it notices that it is to stop, and how many of these it waits before it connects again.
_TICK_SECONDS = 0.05
_TICKS_BETWEEN_TRIES = 10
_BEAT_SECONDS = 0.5
# After so many notices in one tick it asks for none for a moment, and then looks once for all that came meanwhile.
_BURST = 4
_REST_SECONDS = 0.025


class Listener:
    def __init__(self, session: Session, wake: Callable[[], None]) -> None:
        self._session = session
        self._wake = wake
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="bounda-listener", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        # It may be waiting for a server that is down, and then ends by itself.
        self._thread.join(1)
        self._session.connections.rest()

    def _run(self) -> None:
        address = self._session.address
        while not self._stopping:
            # The worker polls meanwhile, and logs what is wrong.
            with suppress(StoreError, psycopg.Error), closing(Link(address)) as link:
                if not shares_sessions(link, address):
                    self._listen(link)
            for _ in range(_TICKS_BETWEEN_TRIES):
                time.sleep(0 if self._stopping else _TICK_SECONDS)

    def _listen(self, link: Link) -> None:
        execute = link.connection.execute
        key = self._session.listening_key
        # The server keeps each notice until every listener has had it, so it must drop one that is frozen.
        execute(f"SELECT {SET_SILENCE_TIMEOUTS}".encode())
        execute(f"LISTEN {self._session.channel}".encode())
        while not self._stopping:
            execute("SELECT pg_advisory_lock_shared(%s)", (key,))
            self._wake()  # For what was written while nobody asked for notices.
            self._hear_until_a_burst(link)
            execute("SELECT pg_advisory_unlock_shared(%s)", (key,))
            time.sleep(0 if self._stopping else _REST_SECONDS)

    def _hear_until_a_burst(self, link: Link) -> None:
        beat_at = steady_seconds() + _BEAT_SECONDS
        heard: list[psycopg.Notify] = []
        while len(heard) < _BURST and not self._stopping:
            heard.clear()
            for notice in link.connection.notifies(timeout=_TICK_SECONDS, stop_after=_BURST):
                heard.append(notice)
                if notice.payload != self._session.name:
                    self._wake()
            if steady_seconds() > beat_at:
                link.connection.execute("")
                beat_at = steady_seconds() + _BEAT_SECONDS
