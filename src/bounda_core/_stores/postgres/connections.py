"""Lending connections to threads, and keeping alive those that hold locks.

psycopg's pool is not used for this. Its threads and locks do not survive a fork or an interrupt, and while the server
is down it gives a timeout in place of the cause.
"""

import os
import threading
import time
import weakref
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import get_ident
from typing import Any

from bounda_core._stores.postgres.address import Address
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.turns import Turns
from bounda_core._stores.protocol import unavailable

# The server ends a connection that holds a lock and is silent for so long. That frees what a frozen process or a dead
# machine held, and since a lane's progress is written on the connection that holds the lane, it cannot commit later.
SILENCE_MILLISECONDS = 3500
# The last is for a server that is stuck in sending, and so does not count as idle.
SILENCE_TIMEOUTS = "idle_session_timeout", "idle_in_transaction_session_timeout", "tcp_user_timeout"
SET_SILENCE_TIMEOUTS = ", ".join(f"set_config('{name}', '{SILENCE_MILLISECONDS}', false)" for name in SILENCE_TIMEOUTS)
_BEAT_SECONDS = 0.5
# Besides one for each thread that runs a lane.
_MOST_LENT = 16
_PAUSE = 0.002


class Loan:
    """One thread's use of the store. It lasts while the thread is in a transaction or holds a lane."""

    def __init__(self) -> None:
        self.link: Link | None = None
        self.transaction: Any = None
        # Under the key of each lane's lock, the object that took it.
        self.lanes: dict[int, object] = {}


class Connections:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.is_open = False
        self._idle: list[Link] = []
        self._start_afresh()
        weakref.finalize(self, _close_all, self._idle)
        _all.add(self)

    def _start_afresh(self) -> None:
        self._idle.clear()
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
            if len(self._loans) > _MOST_LENT and not loan.lanes:
                self._wait_for_a_turn(loan)
            loan.link = self._idle_link() or Link(self.address)
        return loan.link

    def _idle_link(self) -> Link | None:
        while True:
            try:
                link = self._idle.pop()
            except IndexError:
                return None
            if link.is_alive():
                return link
            link.close()

    def _wait_for_a_turn(self, loan: Loan) -> None:
        # Loans are in the order in which they began, so the threads that wait form a line.
        for _ in range(int(self.address.milliseconds / 1000 / _PAUSE) + 1):
            if loan in [other for other in list(self._loans.values()) if not other.lanes][:_MOST_LENT]:
                return
            time.sleep(_PAUSE)
        cause = f"had all its {_MOST_LENT} connections in use for {self.address.timeout:g} s."
        raise unavailable(self.address.error(cause))

    def settle(self) -> None:
        """End this thread's transaction, and give its link back unless it holds a lane. It may run twice."""
        if (loan := self._loans.get(get_ident())) is None:
            return
        if loan.link:
            loan.link.end_transaction()
        loan.transaction = None
        if not loan.lanes:
            link, loan.link = loan.link, None
            if link and self.is_open and not link.closed:
                self._idle.append(link)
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
        _close_all(self._idle)
        self.rest()

    def rest(self) -> None:
        """Have the thread end now rather than in a moment, unless it is needed."""
        heart = self._heart
        if heart and not self._loans and heart.is_alive():
            self._stop_heart.put(None)
            heart.join(_BEAT_SECONDS)


def _close_all(links: list[Link]) -> None:
    while True:
        try:
            link = links.pop()
        except IndexError:
            return
        link.close()


_all: weakref.WeakSet[Connections] = weakref.WeakSet()


def _in_child() -> None:
    for connections in _all:
        connections._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
