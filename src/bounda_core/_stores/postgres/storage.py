"""The open store."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from bounda_core._model.values.times import Clock, SystemClock
from bounda_core._stores.opening import only_copying
from bounda_core._stores.postgres.clock import ServerClock
from bounda_core._stores.postgres.connections import Connections
from bounda_core._stores.postgres.lanes import PostgresLane
from bounda_core._stores.postgres.listener import Listener
from bounda_core._stores.postgres.schema import bring_up_to_date, format_of, open_schema
from bounda_core._stores.postgres.session import Session
from bounda_core._stores.postgres.tables import (
    LONGEST_KEY,
    PostgresBacklog,
    PostgresEvents,
    PostgresProgress,
    PostgresTimers,
)
from bounda_core._stores.protocol import LaneLock, StoreError
from bounda_core._stores.records import Overview
from bounda_core._stores.sql.erasing import SqlErasing
from bounda_core._stores.sql.rows import SqlRows
from bounda_core._stores.sql.tables import SqlNotes, SqlOutcomes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class PostgresStorage:
    keeps_objects = False
    longest_key = LONGEST_KEY

    def __init__(self, connections: Connections, max_size: int, awaits_a_copy: bool) -> None:
        self.max_size = max_size
        self.database = session = Session(connections)
        was_open, connections.is_open = connections.is_open, True
        try:
            open_schema(session, awaits_a_copy)
        except BaseException:
            if not was_open:
                connections.close()
            raise
        self.read, self.write, self.in_transaction = session.read, session.write, session.in_transaction
        self.events = PostgresEvents(session, max_size)
        self.outcomes = SqlOutcomes(session, max_size)
        self.progress = PostgresProgress(session)
        self.rows = SqlRows(session)
        self.timers = PostgresTimers(session, max_size)
        self.backlog = PostgresBacklog(session)
        self.notes = SqlNotes(session)
        self.erasing = SqlErasing(session, self.events, self.timers)
        session.has_tables = not (awaits_a_copy or only_copying.get())

    def error(self, cause: str) -> StoreError:
        return self.database.error(cause)

    def overview(self) -> Overview:
        seen = self.progress.overview()
        self.database.last_revision = max(self.database.last_revision, seen.revision)
        return seen

    def format_version(self) -> int:
        return format_of(self.database)

    def before_copy(self) -> None:
        bring_up_to_date(self.database)

    def after_copy(self) -> None:
        # Without statistics, the first queries might walk whole tables. A role that does not own them is only warned.
        self.database.change("ANALYZE events, outcomes, rows, row_terms, deadlines, setbacks, subjects")

    def clock_for(self, clock: Clock) -> Clock:
        return ServerClock(clock, self._server_time) if isinstance(clock, SystemClock) else clock

    def _server_time(self) -> datetime:
        [(seconds,)] = self.database.ask("SELECT extract(epoch FROM clock_timestamp())::float8")
        return _EPOCH + timedelta(seconds=seconds)

    def lane_lock(self, lane: str | None) -> LaneLock:
        return PostgresLane(self.database, lane)

    def is_lane_wanted(self, lane: str | None) -> bool:
        return PostgresLane(self.database, lane).is_wanted()

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        return Listener(self.database, wake).stop
