"""One connection to the server."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import PipelineStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from bounda_core._stores.interrupts import is_held, surely
from bounda_core._stores.postgres import pipeline
from bounda_core._stores.postgres.address import Address
from bounda_core._stores.postgres.batch import Batch, Part, Rows

# A heartbeat that takes longer is too late to keep any lock, and the other connections are waiting for theirs.
_BEAT_PATIENCE = 3.5
# An interrupted batch may be waiting for a lock, and whoever interrupted it wants the call to end.
_INTERRUPTED_PATIENCE = 1.0


class _Connection(psycopg.Connection[Any]):
    patience: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """Every answer is waited for here. The system's keepalives do not notice a server that is there, but hangs."""
        try:
            return super().wait(gen, interval, self.patience if timeout is None else timeout)
        except psycopg.OperationalError as error:
            if timeout is not None or error.sqlstate or self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(
                f"no answer came within {self.patience:g} s; if the server is only slow, raise timeout="
            ) from None

    # psycopg warns of one that is left open, which is what a forked child must do with its parent's. This does nothing,
    # and is no Python function, since an interrupt that struck inside one would be swallowed.
    __del__ = object.__init__  # type: ignore[assignment]


class Link:
    def __init__(self, address: Address) -> None:
        try:
            self.connection = _Connection.connect(**address.options())
        except (psycopg.Error, UnicodeError) as error:
            # Not chained, as psycopg's error holds the connection's parameters.
            raise address.unreachable(error.with_traceback(None)) from None
        except BaseException as error:
            # Such as a test's timeout. psycopg's frames have the password among their arguments.
            raise error.with_traceback(None) from None
        self.connection.patience = self._patience = address.patience
        self._loader = Transformer(self.connection)
        # Between its user and the heartbeat.
        self._lock = threading.RLock()
        self.used = True
        # When it was last given back, in steady seconds.
        self.idle_since = 0.0
        # Whether it is known to keep one process of the server's, as it does not behind a transaction pooler.
        self.has_own_session = False
        _links.add(self)

    def server_process(self, patience: float | None = None) -> int:
        batch = Batch()
        batch.patience = patience
        batch.add("SELECT pg_backend_pid()", (), [].extend)
        [[(process,)]] = self.send(batch)
        return int(process)

    def send(self, batch: Batch) -> list[Rows]:
        """Run its statements. Gives the rows of each that has a receiver."""
        return surely(self._end_send, self._send, batch)

    def _send(self, batch: Batch) -> list[Rows]:
        self._lock.acquire()
        self.used = True
        self.connection.patience = None if batch.may_take_long else batch.patience or self._patience
        parts = batch.parts
        if len(parts) > 1 and self.connection.pgconn.transaction_status == TransactionStatus.IDLE:
            # The first part has the BEGIN. If that failed unheard, each later part would commit by itself.
            return self._round_trip(parts[:1]) + self._round_trip(parts[1:])
        return self._round_trip(parts)

    def _round_trip(self, parts: Sequence[Part]) -> list[Rows]:
        results: list[PGresult] = []
        try:
            self.connection.wait(pipeline.run(self.connection.pgconn, parts, results))
        except psycopg.Error:
            # A server that ends the connection says why first, which tells more than the end of the stream does.
            pipeline.raise_first_error(results)
            raise
        pipeline.raise_first_error(results)
        if self.closed:
            raise psycopg.OperationalError(self.connection.pgconn.get_error_message())
        pairs = zip(chain.from_iterable(parts), results, strict=True)
        return [self._rows(result) for statement, result in pairs if statement.has_receiver]

    def _rows(self, result: PGresult) -> Rows:
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def _end_send(self) -> None:
        """After an interrupt, hear the server out. Closing would free the locks only some time after the call ended."""
        if not is_held(self._lock):
            return
        if not self.closed and self.connection.pgconn.pipeline_status != PipelineStatus.OFF:
            self.connection.patience = _INTERRUPTED_PATIENCE
            try:
                self.connection.wait(pipeline.abandon(self.connection.pgconn))
            except psycopg.Error:
                self.connection.close()
        self._lock.release()

    def _unlock(self) -> None:
        if is_held(self._lock):
            self._lock.release()

    def beat(self) -> None:
        """Show the server that this process is alive. Whoever uses the link next hears of any failure."""
        if not self.used and self._lock.acquire(blocking=False):
            try:
                with suppress(psycopg.Error):
                    if self._is_ready():
                        self.connection.patience = _BEAT_PATIENCE
                        self.connection.execute("")
            finally:
                self._lock.release()
        self.used = False

    def _is_ready(self) -> bool:
        """An interrupt can leave a statement running, a pipeline open, or psycopg's lock held."""
        pgconn = self.connection.pgconn
        return (
            pgconn.transaction_status not in (TransactionStatus.ACTIVE, TransactionStatus.UNKNOWN)
            and pgconn.pipeline_status == PipelineStatus.OFF
            and not self.connection.lock.locked()
        )

    def end_transaction(self) -> None:
        """Undo what is open, or else close."""
        surely(self._unlock, self._end_transaction)

    def _end_transaction(self) -> None:
        self._lock.acquire()
        with suppress(psycopg.Error):
            if self._is_ready():
                if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
                    self.connection.patience = self._patience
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
