"""A lane is an advisory lock of a session. Whoever holds it does all its work on that connection."""

from bounda_core._stores.postgres.batch import Batch, Rows
from bounda_core._stores.postgres.connections import SILENCE_MILLISECONDS, Loan
from bounda_core._stores.postgres.session import Session
from bounda_core._stores.protocol import StoreError

_TIMEOUTS = "idle_session_timeout", "idle_in_transaction_session_timeout"
_SET_TIMEOUTS = ", ".join(f"set_config('{name}', '{SILENCE_MILLISECONDS}', false)" for name in _TIMEOUTS)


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
        if blocking:
            batch.add("SET LOCAL lock_timeout = 0")
            batch.add("SET LOCAL statement_timeout = 0")
            batch.add("SELECT pg_advisory_lock(?)", (self._key,))
            batch.add(f"SELECT pg_backend_pid(), {_SET_TIMEOUTS}", (), backend.extend)
        else:
            sql = f"SELECT pg_backend_pid(), {_SET_TIMEOUTS} WHERE pg_try_advisory_lock(?)"
            batch.add(sql, (self._key,), backend.extend)
        self._session.send(loan, batch)
        if backend:
            self._backend = [backend[0][:1]]
        else:
            self._forget(loan)
        return bool(backend)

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
            for name in _TIMEOUTS if len(loan.lanes) == 1 else ():
                batch.add(f"RESET {name}")
            try:
                self._session.send(loan, batch)
            except StoreError:
                link.close()  # That frees it too.
        self._forget(loan)
        if backend and self._backend and backend != self._backend:
            raise self._session.error(
                "is reached through a transaction pooler, which cannot hold a lane's lock. "
                "Give whatever runs the dispatcher a direct connection, or a session pooler."
            )

    def _forget(self, loan: Loan) -> None:
        del loan.lanes[self._key]
        self._connections.settle()
