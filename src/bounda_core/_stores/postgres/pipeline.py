"""Sending a batch in libpq's pipeline mode, which takes one round trip and keeps values out of the SQL.

The server ends a silent connection, and that frees the locks of a frozen process. But it only counts the silence from
a Sync message until it has read the next message in full. A process that froze anywhere else in a pipeline would keep
its locks for ever.

So a batch is cut into parts, and each part goes to the socket in one write that ends with a Sync. Most batches are one
part. No value may be larger than a part, since over TCP libpq writes a large message apart from the Sync behind it.

psycopg's own Pipeline writes after each statement, so it would leave such a gap after every one. These generators are
for `Connection.wait`, which resumes them when the socket is ready, and cancels the statement on Ctrl-C.
"""

from collections.abc import Sequence

from psycopg import errors
from psycopg.abc import PQGen
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult
from psycopg.waiting import Ready, Wait

from bounda_core._stores.postgres.batch import Part, Statement


def run(pgconn: PGconn, parts: Sequence[Part], results: list[PGresult]) -> PQGen[None]:
    """Adds one result for each statement to `results`, or those that came before the connection was lost."""
    pgconn.enter_pipeline_mode()
    for number, part in enumerate(parts):
        if number:
            # A socket that is nearly full would take only some of the part.
            yield from _until_writable(pgconn)
        for statement in part:
            _queue(pgconn, statement)
        yield from _sync(pgconn)
    yield from _finish(pgconn, results)


def abandon(pgconn: PGconn) -> PQGen[None]:
    """Leave a pipeline that was interrupted at any point, and drop its results."""
    yield from _sync(pgconn)
    yield from _finish(pgconn, [])


def raise_first_error(results: list[PGresult]) -> None:
    """Any later ones only say that the transaction has failed."""
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            raise errors.error_from_result(result)


def _queue(pgconn: PGconn, statement: Statement) -> None:
    # It is prepared under no name, so it ties the connection to no session behind a pooler.
    pgconn.send_query_params(statement.sql, statement.values, statement.types)


def _sync(pgconn: PGconn) -> PQGen[None]:
    pgconn.pipeline_sync()
    while pgconn.flush():
        yield from _until_writable(pgconn)


def _until_writable(pgconn: PGconn) -> PQGen[None]:
    while True:
        ready = yield Wait.RW
        if ready & Ready.R:
            # A server whose answers are not taken stops reading.
            pgconn.consume_input()
        if ready & Ready.W:
            return


def _finish(pgconn: PGconn, results: list[PGresult]) -> PQGen[None]:
    while pgconn.transaction_status == TransactionStatus.ACTIVE:
        while pgconn.is_busy():
            if (yield Wait.R):
                pgconn.consume_input()
        result = pgconn.get_result()
        if result is not None and result.status != ExecStatus.PIPELINE_SYNC:
            results.append(result)
    pgconn.exit_pipeline_mode()
