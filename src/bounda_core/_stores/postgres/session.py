"""One app's statements and transactions.

A write holds an advisory lock until it ends: that of its instance, or else one that all other writes share. All writes
also hold a *gate* in shared mode, which `forget` takes for itself. Every setting is local to its transaction, so
all of this also works through a transaction pooler.
"""

import os
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import psycopg

from bounda_core._model.values.times import steady_seconds
from bounda_core._stores.erasing import EVERY_INSTANCE
from bounda_core._stores.interrupts import surely
from bounda_core._stores.postgres.batch import Batch, Receiver, Rows, Settings, unescaped
from bounda_core._stores.postgres.connections import SILENCE_MILLISECONDS, Connections, Loan
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.protocol import BATCH_BYTES, NESTED_WRITE, out_of_step
from bounda_core._stores.sql.database import Page

T = TypeVar("T")

# What the function `append_event` raises for an instance that is not at the version expected.
OUT_OF_STEP = "BN001"
# What the function `check_event` raises for an event that the store no longer has.
LOST_EVENT = "BN002"
# A large write goes in several batches, so that each is answered in time and takes little memory.
_MOST_WAITING_VALUES = 5000
_MOST_WAITING_PARTS = 500
_ROWS_AT_A_TIME = 500
# Where the statistics lag behind a table that has grown, the server would rather sort all of it for every page.
# A sort that cannot be avoided then looks so costly that the server would compile the query, which takes 0.3 s.
_BY_INDEX = {"enable_sort": "off", "jit": "off"}
# Decided by the server for each write, since its setting may change at any time. Every other value waits for the disk.
_WAIT_FOR_THE_DISK = (
    "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"
)
_DO_NOT_WAIT = "set_config('synchronous_commit', 'off', true)"
# listener.py explains the lock. The server cannot drop a frozen listener that it is stuck in sending to over a Unix
# socket, and a full queue would fail every commit that notifies. So workers are left to poll long before it is full.
_NOTIFY = (
    "SELECT pg_notify(?, ?) "
    "WHERE CASE WHEN pg_try_advisory_xact_lock(?) THEN false ELSE pg_notification_queue_usage() < ? END"
)
_FULLEST_QUEUE = 0.001
_CUT_SHORT = "cannot go on with this transaction, since a statement in it failed or was interrupted."


class Seen(NamedTuple):
    """The latest event that this app has read or written."""

    position: int
    ref: str
    version: int
    at: str


class Transaction:
    __slots__ = (
        "afterwards",
        "appends_to",
        "batch",
        "broken",
        "changed",
        "instances",
        "is_news",
        "is_quiet",
        "is_write",
        "revision",
    )

    def __init__(self, is_write: bool) -> None:
        self.is_write, self.batch, self.changed = is_write, Batch(), False
        # Whether it may give the workers of other apps something to do, and whether to let them sleep even so.
        self.is_news = False
        self.is_quiet = False
        self.instances: set[str] = set()
        self.appends_to = ""
        self.afterwards: list[Callable[[], None]] = []
        # Once a batch has failed, what it held is lost, and the rest must not commit.
        self.broken = False
        # That of the notes, once the first batch has been answered.
        self.revision: list[int] = []


def page_of(rows: Rows) -> Page:
    """From rows whose last column has the bytes so far."""
    return Page([row[:-1] for row in rows], bool(rows) and rows[-1][-1] >= BATCH_BYTES)


class Session:
    def __init__(self, connections: Connections) -> None:
        self.connections = connections
        self.address = address = connections.address
        self.error = address.error
        self.seen: Seen | None = None
        self.channel, self._token = f"bounda_{address.key('channel'):x}", secrets.token_hex(8)
        self._path = {"search_path": address.quoted_schema}
        self.listening_key = address.key("listening")
        self._shared_key = address.key("writes")
        # In two halves, which sets it apart from the other locks in `pg_locks`.
        self._gate_key = "{}, {}".format(*divmod(address.key("gate") >> 1, 1 << 31))
        self.has_tables = False
        self.last_revision = 0

    @property
    def name(self) -> str:
        """Marks its own notices, which its worker need not hear. A forked child has another."""
        return f"{self._token}-{os.getpid()}"

    def ask(self, sql: str, parameters: Sequence[object] = ()) -> Rows:
        return self._ask(sql, parameters, {})

    def ask_by_index(self, sql: str, parameters: Sequence[object] = ()) -> Rows:
        return self._ask(sql, parameters, _BY_INDEX)

    def ask_page(self, sql: str, parameters: Sequence[object], order: str, large: Sequence[str] = ("data",)) -> Page:
        # The server knows the length of a long text without reading it, and only reads those that it sends.
        size = " + ".join(f"octet_length({column})" for column in large)
        counted = f"SELECT *, sum({size}) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS bytes FROM ({sql}) page"
        sql = f"SELECT * FROM ({counted}) counted WHERE bytes - ({size}) < {BATCH_BYTES} ORDER BY {order}"
        return page_of(self.ask_by_index(sql, parameters))

    def _ask(self, sql: str, parameters: Sequence[object], settings: Settings) -> Rows:
        if not self.in_transaction():
            return surely(self.connections.settle, self._ask_alone, sql, parameters, settings)
        found: Rows = []
        batch = self.writing().batch
        if settings:
            batch.set_locally(settings)
        batch.add(sql, parameters, found.extend)
        self.flush()
        return found

    def _ask_alone(self, sql: str, parameters: Sequence[object], settings: Settings) -> Rows:
        found: Rows = []
        batch = Batch()
        batch.set_locally({**self._path, **settings})
        self._check_nothing_is_lost(batch)
        batch.add(sql, parameters, found.extend)
        if len(batch.parts) > 1:
            # Outside a transaction, the settings would end with the first part.
            return self._read(self._ask, (sql, parameters, settings))
        self.send(self.connections.loan(), batch)
        return found

    def change(self, sql: str, parameters: Sequence[object] = (), receiver: Receiver | None = None) -> None:
        self._batch_for_a_change().add(sql, parameters, receiver)
        self._flush_if_full()

    def change_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.change(sql, row)

    def insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str = "") -> None:
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            self._batch_for_a_change().add_insert(table, rows[start : start + _ROWS_AT_A_TIME], on_conflict)
            self._flush_if_full()

    def _batch_for_a_change(self) -> Batch:
        transaction = self.writing()
        transaction.changed = True
        return transaction.batch

    def _flush_if_full(self) -> None:
        batch = self.writing().batch
        if batch.value_count > _MOST_WAITING_VALUES or len(batch.parts) > _MOST_WAITING_PARTS:
            self.flush()

    def writing(self) -> Transaction:
        loan = self.connections.current()
        if loan is None or loan.transaction is None:
            raise self.error("was in the middle of a write when this process was forked. Only the parent goes on.")
        transaction: Transaction = loan.transaction
        return transaction

    def hold_instance(self, ref: str) -> None:
        """If this is a write, no other touches that instance from now on."""
        loan = self.connections.current()
        if loan and (transaction := loan.transaction) and transaction.is_write and ref not in transaction.instances:
            transaction.instances.add(ref)
            transaction.batch.add("SELECT pg_advisory_xact_lock(?)", (self.address.key("instance", ref),))

    def once_committed(self, action: Callable[[], None]) -> None:
        """Now, unless this thread has changes that may yet be undone."""
        loan = self.connections.current()
        if loan and loan.transaction and loan.transaction.changed:
            loan.transaction.afterwards.append(action)
        else:
            action()

    def flush(self, committing: bool = False) -> None:
        transaction = self.writing()
        if transaction.broken:
            raise self.error(_CUT_SHORT)
        transaction.broken = True
        batch, transaction.batch = transaction.batch, Batch()
        self.send(self.connections.loan(), batch, committing)
        transaction.broken = False

    def send(self, loan: Loan, batch: Batch, committing: bool = False) -> None:
        link = self.connections.link_of(loan)
        if link.closed:
            raise self.address.lost(None, False)
        results = self._attempt(link, batch, committing)
        for receive, rows in zip(batch.receivers, results, strict=True):
            receive(unescaped(rows))

    def _attempt(self, link: Link, batch: Batch, committing: bool) -> list[Rows]:
        if batch.error:
            raise self.address.refused(batch.error)
        try:
            return link.send(batch)
        except psycopg.Error as error:
            if link.closed or link.connection.broken:
                raise self.address.lost(error, committing) from None
            if error.sqlstate == OUT_OF_STEP:
                expected, found = map(int, (error.diag.message_primary or "").split())
                # The server logs its errors, so this one does not name the instance.
                raise self.error(out_of_step(self.writing().appends_to, expected, found)) from None
            if error.sqlstate == LOST_EVENT:
                raise self.error(
                    f"no longer has event {error.diag.message_primary}, which this app has seen, so it was restored "
                    "from a backup or taken over by a replica that was behind. Make a new App on it."
                ) from None
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                link.close()  # After a failover, a new connection may reach the new primary.
            raise self.address.refused(error) from None

    def _check_nothing_is_lost(self, batch: Batch) -> None:
        """A restored backup, or a replica that was behind, would not fit the states that this app has cached.

        Once for each connection would not do: one to a pooler outlives the server behind it. Reads check too, or they
        could move `seen` on to an event that was recorded after the restore.
        """
        if seen := self.seen:
            batch.add("SELECT check_event(?, ?, ?, ?)", seen)

    def _check_and_ask_revision(self, transaction: Transaction) -> None:
        """In one statement, so that knowing the revision costs no other."""
        if not self.has_tables:
            return
        revision = transaction.revision

        def receive(rows: Rows) -> None:
            revision.append(rows[0][0])
            self.last_revision = max(self.last_revision, revision[0])

        seen = self.seen
        check = ", check_event(?, ?, ?, ?)" if seen else ""
        transaction.batch.add(f"SELECT value{check} FROM counters WHERE name = 'notes'", seen or (), receive)

    def revision(self) -> int:
        revision = self.writing().revision
        if not revision:
            self.flush()
        return revision[0]

    def in_transaction(self) -> bool:
        loan = self.connections.current()
        return loan is not None and loan.transaction is not None

    def read(self, work: Callable[..., T], /, *arguments: Any) -> T:
        if self.in_transaction():
            return work(*arguments)
        return surely(self.connections.settle, lambda: self._read(work, arguments))

    def _read(self, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        self.connections.loan().transaction = transaction = Transaction(False)
        transaction.batch.add("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        transaction.batch.set_locally(self._path)
        self._check_and_ask_revision(transaction)
        return work(*arguments)

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True, instance: str | None = None) -> T:
        if self.in_transaction() or self.connections.turns.is_in_line():
            raise self.error(NESTED_WRITE)
        return surely(self._end_write, lambda: self._write(work, arguments, durable, instance))

    def _end_write(self) -> None:
        self.connections.settle()
        self.connections.turns.leave()

    def _wait_for_a_turn(self, instance: str | None) -> int:
        """For the instance, and then for a connection. Gives the milliseconds that are left for the server's lock."""
        connections = self.connections
        seconds = self.address.milliseconds / 1000
        deadline = steady_seconds() + seconds
        if instance is not None and not connections.turns.wait(instance, seconds):
            raise self.address.locked()
        connections.wait_for_room(connections.loan(), deadline - steady_seconds())
        return max(1, int((deadline - steady_seconds()) * 1000))

    def _write(self, work: Callable[..., T], arguments: tuple[Any, ...], durable: bool, instance: str | None) -> T:
        milliseconds = self._wait_for_a_turn(instance)
        self.connections.loan().transaction = transaction = Transaction(True)
        self.connections.keep_alive()
        batch = transaction.batch
        # Each statement then sees all that was committed before it, and so all that its lock's last holder did.
        batch.add("BEGIN ISOLATION LEVEL READ COMMITTED")
        settings = {
            **self._path,
            "lock_timeout": str(milliseconds),
            "idle_in_transaction_session_timeout": str(SILENCE_MILLISECONDS),
        }
        # It comes last in this statement, so that the timeout is set by then.
        gate = f"pg_advisory_xact_lock{'' if instance == EVERY_INSTANCE else '_shared'}({self._gate_key})"
        batch.set_locally(settings, _WAIT_FOR_THE_DISK if durable else _DO_NOT_WAIT, gate)
        if instance is None:
            batch.add("SELECT pg_advisory_xact_lock(?)", (self._shared_key,))
        else:
            self.hold_instance(instance)
        self._check_and_ask_revision(transaction)
        result = work(*arguments)
        if self.writing().changed:
            if transaction.is_news and not transaction.is_quiet:
                transaction.batch.add(_NOTIFY, (self.channel, self.name, self.listening_key, _FULLEST_QUEUE))
            transaction.batch.add("COMMIT")
            self.flush(committing=True)
            for action in transaction.afterwards:
                action()
        return result
