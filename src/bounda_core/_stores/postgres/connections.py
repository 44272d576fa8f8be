"""Lending connections to threads, and keeping alive those that hold locks.

psycopg's pool is not used for this. Its threads and locks do not survive a fork or an interrupt, and while the server
is down it gives a timeout in place of the cause.

Only so many threads at a time may have a connection for a transaction. A thread that holds a lane does not count: it
keeps its connection while its handlers run, and those may wait for threads that need one. So whoever counts waits for
nothing but the server's locks, whose holders have their connections already, and no limit can cause a deadlock.
"""

import os
import sys
import threading
import weakref
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import get_ident
from typing import Any

from bounda_core._stores.postgres.address import Address
from bounda_core._stores.postgres.idle import IdleLinks
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.turns import Line, Turns
from bounda_core._stores.protocol import unavailable

# The server ends a connection that holds a lock and is silent for so long. That frees what a frozen process or a dead
# machine held, and since a lane's progress is written on the connection that holds the lane, it cannot commit later.
SILENCE_MILLISECONDS = 3500
# The last is for a server that is stuck in sending, and so does not count as idle.
SILENCE_TIMEOUTS = "idle_session_timeout", "idle_in_transaction_session_timeout", "tcp_user_timeout"
SET_SILENCE_TIMEOUTS = ", ".join(f"set_config('{name}', '{SILENCE_MILLISECONDS}', false)" for name in SILENCE_TIMEOUTS)
_BEAT_SECONDS = 0.5


class Loan:
    """One thread's use of the store. It lasts while the thread is in a transaction or holds a lane."""

    def __init__(self) -> None:
        self.link: Link | None = None
        self.transaction: Any = None
        # Under the key of each lane's lock, the object that took it.
        self.lanes: dict[int, object] = {}


class Connections:
    def __init__(self, address: Address, most: int) -> None:
        self.address = address
        self._most = min(most, sys.maxsize)
        self.is_open = False
        self._idle = IdleLinks()
        self._start_afresh()
        weakref.finalize(self, self._idle.close_without_waiting)
        _all.add(self)

    def _start_afresh(self) -> None:
        self._idle.start_afresh()
        self._borrowers = Line(self._most)
        self.turns = Turns()
        self._loans: dict[int, Loan] = {}
        self._heart: threading.Thread | None = None
        self._stop_heart: SimpleQueue[None] = SimpleQueue()

    def current(self) -> Loan | None:
        return self._loans.get(get_ident())

    def loan(self) -> Loan:
        """This thread's. Follow it with `settle`, whatever happens."""
        return self._loans.get(get_ident()) or self._loans.setdefault(get_ident(), Loan())

    def link_of(self, loan: Loan) -> Link:
        """A loan keeps its link even if that is lost, since its locks and its transaction were lost with it."""
        if not self.is_open:
            raise self.address.error("is closed. Make a new App on it.")
        if loan.link is None:
            self.wait_for_room(loan, self.address.milliseconds / 1000)
            loan.link = self._idle.take() or Link(self.address)
        return loan.link

    def wait_for_room(self, loan: Loan, seconds: float) -> None:
        """Until this thread may have a link. It keeps that right until `settle`."""
        if loan.lanes or self._borrowers.wait(seconds):
            return
        cause = (
            f"has all its connections in use (no turn came within {self.address.timeout:g} s). "
            f"If the server can take more, raise max_connections=, which is {self._most}."
        )
        raise unavailable(self.address.error(cause))

    def settle(self) -> None:
        """End this thread's transaction, and give its link back unless it holds a lane. It may run twice."""
        if loan := self._loans.get(get_ident()):
            self._settle(loan)
        # Only now, so that the next in line finds this link idle, and opens no other.
        self._borrowers.leave()

    def _settle(self, loan: Loan) -> None:
        if loan.link:
            loan.link.end_transaction()
        loan.transaction = None
        if not loan.lanes:
            link, loan.link = loan.link, None
            if link and self.is_open and not link.closed:
                self._idle.put(link)
            elif link:
                link.close()
            del self._loans[get_ident()]

    def keep_alive(self) -> None:
        """Call it before taking a lock. The thread ends by itself once nothing is lent."""
        if self._heart is None or not self._heart.is_alive():
            self._stop_heart = stop = SimpleQueue[None]()
            self._heart = heart = threading.Thread(target=self._beat, args=[stop], name="bounda-heartbeat", daemon=True)
            heart.start()

    def _beat(self, stop: "SimpleQueue[None]") -> None:
        while True:
            with suppress(Empty):
                stop.get(timeout=_BEAT_SECONDS)
            if not self._loans:
                if self._heart is threading.current_thread():
                    self._heart = None
                # A loan that began just now has seen this thread, and counts on it.
                if not self._loans:
                    return
            for loan in list(self._loans.values()):
                if link := loan.link:
                    link.beat()

    def close(self) -> None:
        """A link that is lent is closed when it comes back."""
        self.is_open = False
        self._idle.close()
        self.rest()

    def rest(self) -> None:
        """Have the thread end now rather than in a moment, unless it is needed."""
        heart = self._heart
        if heart and not self._loans and heart.is_alive():
            self._stop_heart.put(None)
            heart.join(_BEAT_SECONDS)


_all: weakref.WeakSet[Connections] = weakref.WeakSet()


def _in_child() -> None:
    for connections in _all:
        connections._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
