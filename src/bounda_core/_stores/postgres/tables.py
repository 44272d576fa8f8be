"""The jobs that differ from the shared SQL, because writes to different instances go on at the same time."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, overload

from bounda_core._model.metadata import NO_METADATA
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._stores.postgres.batch import Rows
from bounda_core._stores.postgres.session import Seen, Session, page_of
from bounda_core._stores.protocol import BATCH_BYTES, too_long
from bounda_core._stores.records import Ending, EventRecord, Origin, Setback, TimerRecord
from bounda_core._stores.sql.backlog import SqlBacklog
from bounda_core._stores.sql.database import Page, stamp
from bounda_core._stores.sql.progress import SqlProgress
from bounda_core._stores.sql.tables import SqlEvents, SqlTimers

# In bytes. An entry of an index may have about 2,700, and some hold three ids or keys.
LONGEST_KEY = 800
# A reaction's timer that is given no id gets one that holds the ref of its event, and may hold a process's key.
_LONGEST_TIMER_ID = 1800

# Gives the last that it drew, and the highest that is stored.
_DRAW_SERIALS = (
    "SELECT max(nextval('timer_serials')), (SELECT serial FROM deadlines ORDER BY serial DESC LIMIT 1) "
    "FROM generate_series(1, ?)"
)
_MOST_SERIALS_AT_A_TIME = 100_000


def _check_length(session: Session, key: str, longest: int) -> None:
    if len(key) > longest // 4 and len(key.encode(errors="replace")) > longest:
        raise session.error(too_long(key, longest))


class Appended(Sequence[EventRecord]):
    """Events get their positions under a lock that all appends share, and which lasts until the commit.

    So they are sent together with the commit, and the lock is never held while this process has to answer. Only if
    somebody asks for the positions sooner are they sent sooner.
    """

    def __init__(self, session: Session, unplaced: list[EventRecord]) -> None:
        self._session, self._unplaced = session, unplaced
        self._records: list[EventRecord] = []

    def place_next(self, rows: Rows) -> None:
        self._records.append(EventRecord(rows[0][0], *self._unplaced[len(self._records)][1:]))

    def __len__(self) -> int:
        return len(self._unplaced)

    @overload
    def __getitem__(self, index: int) -> EventRecord: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[EventRecord]: ...
    def __getitem__(self, index: int | slice) -> EventRecord | Sequence[EventRecord]:
        if len(self._records) < len(self._unplaced):
            self._session.flush()
        return self._records[index]


class PostgresEvents(SqlEvents):
    def __init__(self, session: Session, max_size: int) -> None:
        super().__init__(session, max_size)
        self._session = session
        self._key = session.address.key("positions")

    def _page_between(self, after: int, upto: int) -> Page:
        sql = "SELECT (event).*, bytes_so_far FROM events_between(?, ?, ?)"
        return page_of(self._ask(sql, (after, upto, BATCH_BYTES)))

    def _page_of(self, ref: str, after_version: int) -> Page:
        # The function has its own settings, which make it walk the index.
        sql = "SELECT (event).*, bytes_so_far FROM events_of(?, ?, ?)"
        return page_of(self._ask(sql, (ref, after_version, BATCH_BYTES)))

    def _records(self, rows: Rows) -> list[EventRecord]:
        records = super()._records(rows)
        if records:
            self._session.once_committed(lambda: self._note(records[-1]))
        return records

    def _note(self, record: EventRecord) -> None:
        seen = self._session.seen
        if seen is None or record.position > seen.position:
            self._session.seen = Seen(record.position, record.ref, record.version, stamp(record.at))

    def once_placed(self, action: Callable[[Sequence[EventRecord]], None], records: Sequence[EventRecord]) -> None:
        self._session.once_committed(lambda: action(records))

    def append(
        self,
        ref: str,
        version: int,
        events: Sequence[tuple[str, Any]],
        at: datetime,
        command_id: str,
        history: bool,
        origin: Origin | None = None,
        salt: str | None = None,
        metadata: str = NO_METADATA,
        trace: str | None = None,
    ) -> Sequence[EventRecord]:
        session = self._session
        _check_length(session, ref, LONGEST_KEY)
        self._check_sizes(ref, events)
        session.writing().appends_to = ref
        unplaced = [
            EventRecord(0, ref, version + n, name, data, at, command_id, history, origin, salt, metadata, trace)
            for n, (name, data) in enumerate(events, 1)
        ]
        appended = Appended(session, unplaced)
        rest = stamp(at), command_id, int(history), *(origin or (None, None)), salt, metadata, trace
        for record in unplaced:
            sql = "SELECT append_event(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            session.change(sql, (self._key, *record[1:5], *rest), appended.place_next)
        if unplaced:
            session.writing().is_news = True
            session.once_committed(lambda: self._note(appended[-1]))
        return appended


class PostgresProgress(SqlProgress):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        # Other lanes wait for the projections. Nobody waits for a reaction.
        if cursor == PROJECTION:
            self._session.writing().is_news = True
        return super().advance(cursor, before, after)

    def remove(self, cursor: str, subscriber: str) -> None:
        # Two releases that have a handler in different lanes each move it back, and would wake each other for ever.
        self._session.writing().is_quiet = True
        super().remove(cursor, subscriber)


class PostgresBacklog(SqlBacklog):
    """A retry or a skip gives a worker something to do."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session

    def put(self, setback: Setback) -> Setback:
        self._session.writing().is_news = True
        return super().put(setback)

    def remove(self, setback: Setback) -> None:
        self._session.writing().is_news = True
        super().remove(setback)


class PostgresTimers(SqlTimers):
    # Disguised, or statistics from a time with few pending timers would make the server walk all that are pending now.
    pending_of_an_instance = "status || '' = 'pending' AND ref = ?"

    def __init__(self, session: Session, max_size: int) -> None:
        super().__init__(session, max_size)
        self._session = session

    def new_serial(self) -> int:
        [(serial, last)] = self._ask_by_index(_DRAW_SERIALS, (1,))
        # A copy or a logical replica has the timers without the state of the sequence. Setting that would take more
        # rights than an app has, and could put it back behind what another process has drawn.
        while last is not None and serial <= last:
            [(serial, last)] = self._ask_by_index(_DRAW_SERIALS, (min(last - serial + 1, _MOST_SERIALS_AT_A_TIME),))
        return int(serial)

    def get(self, ref: str, id: str) -> TimerRecord | Ending | None:
        # A write that is about something else, such as a skip, must not miss that this timer is firing just now.
        self._session.hold_instance(ref)
        return super().get(ref, id)

    def arm(self, timer: TimerRecord) -> None:
        _check_length(self._session, timer.ref, LONGEST_KEY)
        _check_length(self._session, timer.id, _LONGEST_TIMER_ID)
        self._session.writing().is_news = True
        super().arm(timer)
