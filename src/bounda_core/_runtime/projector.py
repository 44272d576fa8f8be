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

    __slots__ = ("_environment", "_log", "_storage", "_wiring", "standing")

    def __init__(self, environment: Environment, log: FailureLog) -> None:
        self._environment, self._log = environment, log
        self._storage, self._wiring = environment.storage, environment.wiring
        self.standing = self._storage.progress.standing(PROJECTION, self._wiring.tracked[PROJECTION])

    def advance(self, upto: int, pace: Pace, has_backlog: bool) -> bool:
        """Bring them to a position, event by event, from where `standing` was last read. False if one fell short."""
        storage, standing, finished = self._storage, self.standing, True
        tables: Sequence[Table] = self._wiring.tables
        while not pace.stopping:
            work, after = [], upto
            for table in tables:
                reached = standing.slowest if standing.apart is None else standing.apart.get(table.projection, upto)
                if reached < upto:
                    projecting = Projecting(self._environment, table, reached)
                    if has_backlog and self._rests(projecting, pace):
                        finished = False
                        continue
                    work.append(projecting)
                    if reached < after:
                        after = reached
            if not work:
                return finished
            end = upto if upto - after < BATCH else after + BATCH
            usual = not has_backlog and standing.apart is None and len(work) == len(standing.tracked)
            for record in storage.events.between(after, end):
                for projecting in work:
                    if not projecting.take(record):
                        usual = finished = False
            if usual and storage.write(self._save_together, work, end, durable=False):
                standing.slowest = end
            elif usual or not self._save_apart(work, pace):
                return False
            for table in self._wiring.indexed:
                extend_indexes(self._environment, table)
            if pace.is_worker:
                pace.projected()
            if end == upto:
                return finished
            tables = _healthy(work)
        return False

    def _rests(self, projecting: Projecting, pace: Pace) -> bool:
        projecting.known = self._storage.backlog.queue(PROJECTION, projecting.table.projection)
        return any(setback.status != "skipped" and pace.rests(setback) for setback in projecting.known)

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
