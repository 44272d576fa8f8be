"""The command line's one door into the core. It is private, and may change in any release.

`Operator` does all that touches a store. The other names describe a domain, or put its values into words.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from bounda_core._codec.stored import Unreadable
from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.messages import Event
from bounda_core._model.declarations.part import Part
from bounda_core._model.declarations.reactions import Policy
from bounda_core._model.declarations.upcasters import Upcaster, name_and_version
from bounda_core._model.metadata import read_metadata
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import Timer
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief, error_text, printable, shorten
from bounda_core._model.values.masking import MASK, hiding_personal, holds_secret, masked_data, secret_fields
from bounda_core._model.values.shapes import field_names
from bounda_core._model.values.times import iso, to_duration
from bounda_core._model.values.tracebacks import printable_lines, traceback_text
from bounda_core._model.wiring.cursors import NEXT_SUBSCRIBER
from bounda_core._model.wiring.domain import wiring_of
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.app import App, runtime_of
from bounda_core._runtime.backlog import TIMER, event_at
from bounda_core._runtime.dispatch.lanes import strays
from bounda_core._runtime.dispatch.watchdog import SlowDelivery, read_slow
from bounda_core._runtime.environment import withheld_writes
from bounda_core._runtime.forgetting.forget import Forget
from bounda_core._runtime.invocation import invoke
from bounda_core._runtime.operations import failures
from bounda_core._runtime.operations.failures import Failure, public_status
from bounda_core._runtime.operations.rebuild import rebuild
from bounda_core._runtime.operations.retiring import absent, count_waiting, retire
from bounda_core._runtime.projections.queries import usable_positions
from bounda_core._runtime.verifying.findings import Findings, Problem
from bounda_core._runtime.verifying.verify import verify
from bounda_core._stores.opening import only_copying, only_looking
from bounda_core._stores.protocol import Store, open_store
from bounda_core._stores.records import EventRecord, Origin, Setback, TimerRecord
from bounda_core._stores.sql.copying import copy_store

__all__ = [
    "MASK",
    "EventRecord",
    "Failure",
    "Findings",
    "Operator",
    "Origin",
    "Part",
    "Policy",
    "Problem",
    "Setback",
    "Store",
    "TimerRecord",
    "Unreadable",
    "Upcaster",
    "Wiring",
    "brief",
    "error_text",
    "field_names",
    "hiding_personal",
    "holds_secret",
    "is_of_a_timer",
    "iso",
    "looking",
    "masked_data",
    "name_and_version",
    "printable",
    "printable_lines",
    "public_status",
    "read_metadata",
    "same_value",
    "secret_fields",
    "shorten",
    "taking_as_it_is",
    "to_duration",
    "traceback_text",
    "wiring_of",
]

T = TypeVar("T")
OnProgress = Callable[[int, int], None]

_EVENTS_IN_A_READ = 1000
_TIMERS_IN_A_READ = 1000
# So many are retried in one write, so that commands get their turns in between.
_RETRIES_IN_A_WRITE = 500


@contextmanager
def looking() -> Iterator[list[str]]:
    """Meanwhile no store is made or migrated, and a new app neither registers its handlers, dispatches nor writes.

    The list that it gives gets the name of each method of such an app that was called to write, and did not.
    """
    withheld: list[str] = []
    token = only_looking.set(True)
    withheld_token = withheld_writes.set(withheld)
    try:
        yield withheld
    finally:
        withheld_writes.reset(withheld_token)
        only_looking.reset(token)


@contextmanager
def taking_as_it_is() -> Iterator[None]:
    """While `looking`, an app also opens on a store of an older format, or one that refuses it. It is for `verify`."""
    token = only_copying.set(True)
    try:
        yield
    finally:
        only_copying.reset(token)


def is_of_a_timer(setback: Setback) -> bool:
    return setback.cursor == TIMER


class AbsentHandler(NamedTuple):
    """One that the store knows and the domain lacks."""

    name: str
    cursor: str
    position: int
    # How many events wait for it.
    waiting: int


class Operator:
    def __init__(self, app: App) -> None:
        self._runtime = runtime_of(app)
        self._environment = self._runtime.environment
        self._storage = self._environment.storage
        self._codec = self._environment.codec
        self.app = app
        self.wiring = self._environment.wiring
        self.store = self._environment.store
        self.in_memory = self._storage.keeps_objects

    def read(self, work: Callable[..., T], /, *arguments: Any) -> T:
        """All that `work` asks is answered from one moment of the store."""
        return self._storage.read(work, *arguments)

    # Events and timers

    def ref(self, key: str) -> Ref:
        return self._codec.ref(key)

    def has_events(self, key: str) -> bool:
        return any(self._storage.events.of(key, 0))

    def last_position(self) -> int:
        return self.read(self._storage.events.last)

    def events_of(self, key: str, upto: int) -> Iterator[EventRecord]:
        """Up to that position. Each page is a read of its own, so a slow reader keeps no transaction open."""
        version = 0
        while True:
            page = self.read(self._page_of, key, version)
            yield from (record for record in page if record.position <= upto)
            if len(page) < _EVENTS_IN_A_READ or page[-1].position >= upto:
                return
            version = page[-1].version

    def _page_of(self, key: str, after_version: int) -> list[EventRecord]:
        return [*islice(self._storage.events.of(key, after_version), _EVENTS_IN_A_READ)]

    def state_after(self, ref: Ref, records: Iterable[EventRecord]) -> Any:
        """From the initial state, and past every cache."""
        return self._runtime.states.fold_afresh(ref, records, invoke)

    def event_at(self, position: int) -> EventRecord:
        return event_at(self._environment, position)

    def recorded(self, record: EventRecord) -> Recorded:
        return self._codec.recorded(record)

    def event_to_show(self, record: EventRecord) -> Any:
        """An `Unreadable` if this domain cannot read it."""
        return self._codec.recorded_to_show(record).event

    def record_history(self, ref: Ref, event: Event) -> None:
        self._runtime.commands.record_history(ref, event)

    def pending_timers(self, key: str | None) -> list[TimerRecord]:
        return self._storage.timers.pending(key)

    def timer_to_show(self, record: TimerRecord) -> Timer:
        return self._codec.timer_to_show(record)

    def times_of_due_timers(self, now: datetime) -> Iterator[datetime]:
        after = None
        while page := self._storage.timers.following(after, _TIMERS_IN_A_READ):
            yield from (timer.at for timer in page if timer.at <= now)
            if page[-1].at > now:
                return
            after = page[-1].at, page[-1].serial

    # Handlers and their failures

    def handlers(self) -> set[str]:
        """Those of the domain, and those that the store knows."""
        cursors: list[Iterable[str]] = [*self.wiring.tracked.values(), *self._storage.progress.positions().values()]
        return {name for names in cursors for name in names} - {NEXT_SUBSCRIBER}

    def absent_handlers(self) -> list[AbsentHandler]:
        positions = self._storage.progress.positions()
        return [
            AbsentHandler(name, cursor, positions[cursor][name], count_waiting(self._environment, name, cursor))
            for name, cursor in absent(self.wiring, positions)
        ]

    def stale_projections(self) -> list[str]:
        """Those whose rows have another form than this domain gives them, and so are to be rebuilt."""
        usable = usable_positions(self._environment, seen := self._storage.overview())
        stored = seen.positions.get(PROJECTION, {})
        return [table.projection for table in self.wiring.tables if table.projection in stored.keys() - usable.keys()]

    def slow_deliveries(self) -> list[SlowDelivery]:
        return sorted(map(read_slow, self._storage.notes.of("slow").values()))

    def new_handlers(self) -> list[str]:
        """Those of the domain that the store does not know yet."""
        found = strays(self.wiring, self._storage.progress.positions())
        return [stray.name for stray in found if stray.found_in is None and stray.name != NEXT_SUBSCRIBER]

    def failing(self) -> list[Setback]:
        """Unlike `App.failures`, it does not read the events that wait behind a blocked cursor."""
        return self.read(failures.failing, self._environment)

    def ready_since(self) -> datetime | None:
        """If a delivery that was set aside has its turn and has not run, the time of the oldest such event."""
        first = min((setback.position for setback in self._storage.backlog.with_status("ready")), default=None)
        return None if first is None else self.event_at(first).at

    def failure(self, id: int) -> Failure | None:
        return self.read(failures.find_failure, self._environment, id)

    def retire(self, name: str, force: bool) -> None:
        self._storage.write(retire, self._environment, name, force)

    def subject_of(self, setback: Setback) -> tuple[Any, Ref]:
        return failures.subject_of(self._environment, setback)

    def act(self, verb: Literal["retry", "skip"], ids: Iterable[int], keep_first: bool = False) -> list[Setback]:
        """On all of them, which it gives as they were, or else on none: LookupError has the id that is no failure."""

        def act_on(id: int) -> Setback:
            try:
                if verb == "retry":
                    return failures.retry(self._environment, id, keep_first)
                return failures.skip(self._environment, id)
            except LookupError:
                raise LookupError(id) from None

        return self._storage.write(lambda: [*map(act_on, dict.fromkeys(ids))])

    def retry_those_left(self, ids: list[int], keep_first: bool) -> int:
        """Gives how many there were. A worker may have got some through meanwhile."""

        def is_retried(id: int) -> bool:
            try:
                failures.retry(self._environment, id, keep_first)
            except LookupError:
                return False
            return True

        batches = (ids[start : start + _RETRIES_IN_A_WRITE] for start in range(0, len(ids), _RETRIES_IN_A_WRITE))
        return sum(self._storage.write(sum, map(is_retried, batch)) for batch in batches)

    # The whole store

    def rebuild(self, projection: str, on_progress: OnProgress) -> tuple[int, list[Recorded]]:
        """Gives the number of its rows, and the events that were left out because they were skipped for it."""
        [table] = [table for table in self.wiring.tables if table.projection == projection]
        skipped = rebuild(self._runtime, table, on_progress)
        return self.read(self._storage.rows.count, table.name), skipped

    def forgetting(self, subject: str | Ref) -> Forget:
        """It has checked the subject, and changes nothing until it is run."""
        return Forget(self._runtime, subject)

    def copy_to(self, target: Store, on_progress: OnProgress) -> dict[str, int]:
        """Gives the number of rows in each table."""
        return copy_store(self._storage, open_store(target), on_progress)

    def verify(self, findings: Findings) -> None:
        verify(self._environment, findings)

    def mark(self) -> object:
        """It changes when anything is recorded, armed or handled."""
        return self.read(lambda: (self._storage.overview(), self._storage.timers.last_serial()))
