"""Bringing projections up to date."""

from collections.abc import Mapping, Sequence

from bounda_core._model.cursors import Table
from bounda_core._model.handlers import PROJECTION
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Delivery, Failed, Handled
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.invocation import Invocation
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reactor import BATCH
from bounda_core._runtime.rows import Rows
from bounda_core._runtime.setbacks import after_failure, block, for_delivery, place_of
from bounda_core._stores.protocol import Storage, StoreError
from bounda_core._stores.records import EventRecord, Setback


class Projecting:
    """One projection's work on one batch."""

    __slots__ = ("_environment", "_known", "_rows", "_table", "before", "failure", "reached")

    def __init__(self, environment: Environment, table: Table, before: int, known: Sequence[Setback] = ()) -> None:
        self._environment, self._table = environment, table
        self._rows: Rows | None = None
        # The records of what blocks it, or did until it was skipped.
        self._known = known
        self.before = self.reached = before
        self.failure: tuple[Delivery, BaseException] | None = None

    def take(self, record: EventRecord) -> None:
        if self.failure or record.position <= self.reached:
            return
        if self._table.listeners.get(record.name) != () and self._table.subscriptions:
            self._handle(record)
        if self.failure is None:
            self.reached = record.position

    def _handle(self, record: EventRecord) -> None:
        environment, table = self._environment, self._table
        instruments = environment.instruments
        skipped = [s.part for s in self._known if s.status == "skipped" and s.position == record.position]
        try:
            recorded = environment.codec.recorded(record)
        except StoreError as error:
            if 0 not in skipped:
                self._fail(Delivery(table.subscriptions[0], environment.codec.recorded_to_show(record)), error)
            return
        if self._rows is None:
            self._rows = Rows(environment, table)
        rows = self._rows
        for handler in table.listeners.get(record.name, ()):
            if skipped and Delivery(handler, recorded).part in skipped:
                continue
            if handler.takes_context:
                run = environment.invoke(Invocation(handler), rows, recorded.event, recorded)
            else:
                run = environment.invoke(Invocation(handler), rows, recorded.event)
            if run.error is not None:
                rows.take_back()
                self._fail(Delivery(handler, recorded), run.error)
                return
            if instruments:
                instruments.note(Handled(Delivery(handler, recorded)))
        rows.keep()

    def _fail(self, delivery: Delivery, error: BaseException) -> None:
        self.failure = delivery, error
        if self._environment.instruments:
            self._environment.instruments.note(Failed(delivery, error))

    def save(self) -> bool | Setback:
        """Gives the record of its failure, or else whether the cursor was still where it had been read."""
        storage, name = self._environment.storage, self._table.projection
        if not storage.progress.advance(PROJECTION, {name: self.before}, {name: self.reached}):
            return False
        if self._rows is not None:
            self._rows.save()
        new = None
        if self.failure:
            new = after_failure(for_delivery(self.failure[0], name), self.failure[1], self._environment.clock.now())
        for old in self._known:
            if old.position <= self.reached or (new and old.status != "skipped" and place_of(old) != place_of(new)):
                storage.backlog.remove(old)
        return True if new is None else block(storage, new)


def project(
    environment: Environment,
    log: FailureLog,
    tables: Sequence[Table],
    stored: Mapping[str, int],
    upto: int,
    pace: Pace,
    has_backlog: bool,
) -> bool:
    """Bring these projections to a position, event by event. False if one stopped short of it."""
    storage, finished = environment.storage, True
    behind = {table: stored[table.projection] for table in tables if stored.get(table.projection, upto) < upto}
    known: dict[Table, Sequence[Setback]] = {}
    for table in list(behind) if has_backlog else ():
        known[table] = storage.backlog.queue(PROJECTION, table.projection)
        if any(setback.status != "skipped" and pace.rests(setback) for setback in known[table]):
            finished = False
            del behind[table]
    while behind:
        if pace.stopping:
            return False
        after = min(behind.values())
        work = [Projecting(environment, table, before, known.get(table, ())) for table, before in behind.items()]
        for record in storage.events.between(after, min(upto, after + BATCH)):
            for projecting in work:
                projecting.take(record)
        saved, tables, behind = storage.write(_save, work, durable=False), list(behind), {}
        pace.projected()
        for table, projecting, outcome in zip(tables, work, saved, strict=True):
            if isinstance(outcome, Setback) and projecting.failure:
                log.add(projecting.failure[0], outcome, projecting.failure[1], pace)
            if outcome is not True:
                finished = False
            elif projecting.reached < upto:
                behind[table] = projecting.reached
    return finished


def _save(work: list[Projecting]) -> list[bool | Setback]:
    return [projecting.save() for projecting in work]


def reset(storage: Storage, table: Table) -> None:
    """Put a projection back before the first event, with no rows and no failure."""
    storage.rows.clear(table.name)
    storage.progress.advance(PROJECTION, {}, {table.projection: 0})
    for setback in storage.backlog.queue(PROJECTION, table.projection):
        storage.backlog.remove(setback)
