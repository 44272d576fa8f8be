"""Bringing projections up to date."""

from collections.abc import Sequence

from bounda_core._model.cursors import Table
from bounda_core._model.handlers import PROJECTION
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Delivery, Failed, Handled
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.indexes import extend_indexes
from bounda_core._runtime.invocation import Raised
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reactor import BATCH
from bounda_core._runtime.rows import Rows
from bounda_core._runtime.setbacks import after_failure, block, for_delivery, place_of
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import EventRecord, Setback


class Projecting:
    """One projection's work on one batch."""

    __slots__ = ("_environment", "failure", "known", "reached", "rows", "table")

    def __init__(self, environment: Environment, table: Table, reached: int) -> None:
        self._environment, self.table, self.reached = environment, table, reached
        self.rows = Rows(environment, table)
        # The records of what blocks it, or did until it was skipped; and what stopped it in this batch.
        self.known: Sequence[Setback] = ()
        self.failure: tuple[Delivery, BaseException] | None = None

    def take(self, record: EventRecord) -> bool:
        """False once it has failed."""
        if self.failure or record.position <= self.reached:
            return not self.failure
        environment, rows = self._environment, self.rows
        handlers = self.table.listeners.get(record.name)
        # An event that the domain does not have is read all the same: if that fails, it may well have been wanted.
        if handlers or (handlers is None and self.table.subscriptions):
            try:
                recorded = environment.codec.recorded(record)
            except StoreError as error:
                stand_in = Delivery(self.table.subscriptions[0], environment.codec.recorded_to_show(record))
                if not self._is_skipped(stand_in):
                    return self._fail(stand_in, error)
                handlers = None
            for handler in handlers or ():
                if self.known and self._is_skipped(Delivery(handler, recorded)):
                    continue
                arguments = (rows, recorded.event, recorded) if handler.takes_context else (rows, recorded.event)
                result = environment.invoke(handler, None, arguments)
                if type(result) is Raised:
                    rows.take_back()
                    return self._fail(Delivery(handler, recorded), result.error)
                if environment.instruments:
                    environment.instruments.note(Handled(Delivery(handler, recorded)))
            rows.undo = []
        self.reached = record.position
        return True

    def _is_skipped(self, delivery: Delivery) -> bool:
        place = place_of(for_delivery(delivery, self.table.projection))
        return any(setback.status == "skipped" and place_of(setback) == place for setback in self.known)

    def _fail(self, delivery: Delivery, error: BaseException) -> bool:
        self.failure = delivery, error
        if self._environment.instruments:
            self._environment.instruments.note(Failed(delivery, error))
        return False

    def save_failure(self) -> Setback | None:
        storage, new = self._environment.storage, None
        if self.failure:
            delivery, error = self.failure
            new = after_failure(for_delivery(delivery, self.table.projection), error, self._environment.clock.now())
        for old in self.known:
            if old.position <= self.reached or (new and old.status != "skipped" and place_of(old) != place_of(new)):
                storage.backlog.remove(old)
        return new and block(storage, new)


class Projector:
    """Only whoever holds the main lane may use it."""

    __slots__ = ("_environment", "_log", "_saved", "_storage", "_wiring", "standing")

    def __init__(self, environment: Environment, log: FailureLog) -> None:
        self._environment, self._log = environment, log
        self._storage, self._wiring = environment.storage, environment.wiring
        self.standing = self._storage.progress.standing(PROJECTION, self._wiring.tracked[PROJECTION])
        # The work of the last batch, if all of it was saved. It is as good as new for the next.
        self._saved: list[Projecting] = []

    def advance(self, upto: int, pace: Pace, has_backlog: bool) -> bool:
        """Bring them to a position, event by event, from where `standing` was last read. False if one fell short."""
        storage, standing, finished = self._storage, self.standing, True
        tables: Sequence[Table] = self._wiring.tables
        while not pace.stopping:
            if together := standing.apart is None and not has_backlog:
                work, after, self._saved = self._saved, standing.slowest, []
                if not work or work[0].reached != after:
                    work = self._all_at(after)
            else:
                behind = self._behind(tables, upto)
                work = self._awake(behind, pace) if has_backlog else behind
                finished, after = finished and len(work) == len(behind), _slowest(work, upto)
            if after >= upto:
                return finished
            end = upto if upto - after < BATCH else after + BATCH
            for record in storage.events.between(after, end):
                for projecting in work:
                    if not projecting.take(record):
                        together = finished = False
            if together and storage.write(self._save_together, work, end, durable=False):
                standing.slowest, self._saved = end, work
            elif together or not self._save_apart(work, pace):
                return False
            for table in self._wiring.indexed:
                extend_indexes(self._environment, table)
            if pace.is_worker:
                pace.projected()
            if end == upto:
                return finished
            tables = _healthy(work)
        return False

    def _all_at(self, position: int) -> list[Projecting]:
        return [Projecting(self._environment, table, position) for table in self._wiring.tables]

    def _behind(self, tables: Sequence[Table], upto: int) -> list[Projecting]:
        positions = self.standing.positions()
        reached = {table: positions.get(table.projection, upto) for table in tables}
        return [Projecting(self._environment, table, at) for table, at in reached.items() if at < upto]

    def _awake(self, work: list[Projecting], pace: Pace) -> list[Projecting]:
        """Those that no failure keeps resting. Each is told what it has in the backlog."""
        for projecting in work:
            projecting.known = self._storage.backlog.queue(PROJECTION, projecting.table.projection)
        return [each for each in work if not any(s.status != "skipped" and pace.rests(s) for s in each.known)]

    # Both give False, and keep nothing, if another dispatcher has moved a projection meanwhile.

    def _save_together(self, work: list[Projecting], end: int) -> bool:
        if not self.standing.advance(end):
            return False
        for projecting in work:
            projecting.rows.save()
        return True

    def _save_apart(self, work: list[Projecting], pace: Pace) -> bool:
        storage, before = self._storage, self.standing.positions()
        after = before | {projecting.table.projection: projecting.reached for projecting in work}

        def save() -> list[Setback | None] | None:
            if not storage.progress.advance(PROJECTION, before, after):
                return None
            for projecting in work:
                projecting.rows.save()
            return [projecting.save_failure() for projecting in work]

        if (setbacks := storage.write(save, durable=False)) is None:
            return False
        self.standing.moved(after)
        for projecting, setback in zip(work, setbacks, strict=True):
            if setback and projecting.failure:
                self._log.add(projecting.failure[0], setback, projecting.failure[1], pace)
        return True


def _healthy(work: list[Projecting]) -> list[Table]:
    return [projecting.table for projecting in work if not projecting.failure]


def _slowest(work: list[Projecting], upto: int) -> int:
    return min((projecting.reached for projecting in work), default=upto)
