"""A lane is an advisory lock of a session. Whoever holds it does all its work on that connection."""

import psycopg

from bounda_core._stores.postgres.batch import Batch, Rows
from bounda_core._stores.postgres.connections import SET_SILENCE_TIMEOUTS, SILENCE_TIMEOUTS, Loan
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.postgres.poolers import shares_sessions
from bounda_core._stores.postgres.session import Session
from bounda_core._stores.protocol import StoreError

_ONCE_TAKEN = f"SELECT pg_backend_pid(), current_setting('transaction_read_only')::boolean, {SET_SILENCE_TIMEOUTS}"
_WAITERS = (
    "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND classid::bigint = ? AND objid::bigint = ? "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_POOLED = (
    "is reached through a transaction pooler, which cannot hold a lane's lock. "
    "Give whatever runs the dispatcher a direct connection, or a session pooler."
)


class PostgresLane:
    def __init__(self, session: Session, lane: str | None) -> None:
        self._session, self._connections = session, session.connections
        self._key = session.address.key("main lane") if lane is None else session.address.key("lane", lane)
        # The server's process that has the lock.
        self._backend: Rows = []

    def acquire(self, blocking: bool, /) -> bool:
        loan, batch, backend = self._connections.loan(), Batch(), list[tuple[int, ...]]()
        if self._key in loan.lanes:
            return False
        # Noted first, so that `release` lets go even if an interrupt keeps this thread from hearing the answer.
        loan.lanes[self._key] = self
        self._connections.keep_alive()
        self._refuse_a_transaction_pooler(self._connections.link_of(loan))
        batch.add(f"{_ONCE_TAKEN} WHERE pg_try_advisory_lock(?)", (self._key,), backend.extend)
        self._session.send(loan, batch)
        if blocking and not backend:
            batch = Batch()
            batch.may_take_long = True
            batch.set_locally({"lock_timeout": "0", "statement_timeout": "0"})
            batch.add("SELECT pg_advisory_lock(?)", (self._key,))
            batch.add(_ONCE_TAKEN, (), backend.extend)
            self._session.send(loan, batch)
        if not backend:
            self._forget(loan)
            return False
        process, is_read_only, *_ = backend[0]
        if is_read_only and loan.link:
            # A replica has locks of its own. Handlers would run there too, and again after each failed commit.
            loan.link.close()
            self._forget(loan)
            raise self._session.address.read_only()
        self._backend = [(process,)]
        return True

    def release(self) -> None:
        loan, batch, backend = self._connections.current(), Batch(), list[tuple[int, ...]]()
        if loan is None or loan.lanes.get(self._key) is not self:
            if loan and not loan.transaction:
                self._connections.settle()  # An interrupt may have cut the last release short.
            raise RuntimeError("this thread does not hold the lane")
        if link := loan.link:
            link.end_transaction()
            batch.add("SELECT pg_backend_pid()", (), backend.extend)
            batch.add("SELECT pg_advisory_unlock(?)", (self._key,))
            for name in SILENCE_TIMEOUTS if len(loan.lanes) == 1 else ():
                batch.add(f"RESET {name}")
            try:
                self._session.send(loan, batch)
            except StoreError:
                link.close()  # That frees it too.
        self._forget(loan)
        if backend and self._backend and backend != self._backend:
            raise self._session.error(_POOLED)

    def is_wanted(self) -> bool:
        # The server shows a key as its two halves.
        return bool(self._session.ask(_WAITERS, divmod(self._key, 2**32)))

    def _refuse_a_transaction_pooler(self, link: Link) -> None:
        """Asked once for each link, before it takes a lock that such a pooler would hand to other clients."""
        if link.has_own_session:
            return
        address = self._session.address
        try:
            shares = shares_sessions(link, address)
        except psycopg.Error as error:
            link.close()
            raise address.lost(error, False) from None
        if shares:
            raise address.error(_POOLED)
        link.has_own_session = True

    def _forget(self, loan: Loan) -> None:
        del loan.lanes[self._key]
        self._connections.settle()
