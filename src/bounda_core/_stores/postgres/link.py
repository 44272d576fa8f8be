"""One connection to the server."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.pq import TransactionStatus

from bounda_core._stores.interrupts import is_held, surely
from bounda_core._stores.postgres.address import Address


class _Connection(psycopg.Connection[Any]):
    def __del__(self, *unused: Any) -> None:
        """psycopg warns of one that is left open, which is what a forked child must do with its parent's."""


class Link:
    def __init__(self, address: Address) -> None:
        try:
            self.connection = _Connection.connect(**address.options())
        except (psycopg.Error, UnicodeError) as error:
            # Not chained, as psycopg's error holds the connection's parameters.
            raise address.unreachable(error) from None
        self._cursor = psycopg.ClientCursor(self.connection)
        # Between its user and the heartbeat.
        self._lock = threading.RLock()
        self.used = True
        # The sessions that have seen that this server still has what they read and wrote.
        self.trusted_by: WeakSet[Any] = WeakSet()
        _links.add(self)

    def send(self, text: str, parameters: Sequence[object], wanted: Sequence[int] = ()) -> list[list[Any]]:
        """Run statements in one round trip. Gives the rows of those whose numbers are `wanted`, in rising order."""
        return surely(self._unlock, self._send, text, parameters, wanted)

    def _send(self, text: str, parameters: Sequence[object], wanted: Sequence[int]) -> list[list[Any]]:
        self._lock.acquire()
        self.used, cursor, found = True, self._cursor, []
        cursor.execute(text, parameters)
        for number in wanted:
            cursor.set_result(number)
            found.append(cursor.fetchall())
        return found

    def _unlock(self) -> None:
        if is_held(self._lock):
            self._lock.release()

    def beat(self) -> None:
        """Show the server that this process is alive. Whoever uses the link next hears of any failure."""
        if not self.used and self._lock.acquire(blocking=False):
            try:
                with suppress(psycopg.Error):
                    if self._is_ready():
                        self.connection.execute("")
            finally:
                self._lock.release()
        self.used = False

    def _is_ready(self) -> bool:
        """An interrupt inside psycopg can leave a statement running, or its lock held."""
        status = self.connection.pgconn.transaction_status
        return status not in (TransactionStatus.ACTIVE, TransactionStatus.UNKNOWN) and not self.connection.lock.locked()

    def end_transaction(self) -> None:
        """Undo what is open, or else close."""
        surely(self._unlock, self._end_transaction)

    def _end_transaction(self) -> None:
        self._lock.acquire()
        with suppress(psycopg.Error):
            if self._is_ready():
                if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
                    self.connection.execute("ROLLBACK")
                return
        self.connection.close()

    def is_alive(self) -> bool:
        """For one that has been idle. A server that ended it has said so, which takes no round trip to see."""
        return surely(self._unlock, self._is_alive)

    def _is_alive(self) -> bool:
        self._lock.acquire()
        try:
            # The first gets the server's last words, and the second the end of the stream.
            self.connection.pgconn.consume_input()
            self.connection.pgconn.consume_input()
        except psycopg.Error:
            return False
        return True

    @property
    def closed(self) -> bool:
        return self.connection.closed

    def close(self) -> None:
        if self in _links:
            surely(self._unlock, self._close)

    def _close(self) -> None:
        self._lock.acquire()
        self.connection.close()
        _links.discard(self)


# Those that this process made, and those that it was forked with.
_links: WeakSet[Link] = WeakSet()
_inherited: list[Link] = []


def _in_child() -> None:
    """Closing would end the parent's session, and keeping the socket would keep its lanes locked after its death."""
    _inherited.extend(_links)
    with open(os.devnull, "rb") as nothing:
        for link in _links:
            with suppress(psycopg.Error):
                os.dup2(nothing.fileno(), link.connection.fileno(), inheritable=False)
    _links.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
