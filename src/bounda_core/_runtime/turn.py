"""One event's turn with the policies, or the process managers, of one lane. Nothing is committed here."""

from collections.abc import Sequence
from typing import NamedTuple

from bounda_core._model.cursors import Cursor
from bounda_core._model.handlers import POLICY, Subscription
from bounda_core._model.recorded import Recorded
from bounda_core._runtime.deliveries import Processes, process_deliveries, run_delivery
from bounda_core._runtime.facts import Delivery, Failed
from bounda_core._runtime.invocation import is_failure
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.setbacks import FRONT, Place, after_failure, for_delivery, place_of, queue_of
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import EventRecord, Setback


class Held(NamedTuple):
    """A delivery that was not done in its turn. It has no error if it only waits."""

    delivery: Delivery
    setback: Setback
    error: BaseException | None


class Turn:
    __slots__ = ("acted", "blocker", "finished", "processes", "set_aside")

    def __init__(self) -> None:
        self.acted = False
        self.processes: Processes = {}
        self.set_aside: list[Held] = []
        # What stopped the cursor, and the subscribers that are done with the event all the same.
        self.blocker: Held | None = None
        self.finished: Sequence[str] = ()

    @property
    def failed(self) -> bool:
        return self.blocker is not None or any(held.error is not None for held in self.set_aside)


class Turns:
    """Takes turns for one cursor, on top of what its earlier turns left uncommitted."""

    __slots__ = ("_cursor", "_pace", "_reach", "front", "has_backlog", "occupied", "processes")

    def __init__(self, reach: Reach, cursor: Cursor, pace: Pace, has_backlog: bool) -> None:
        self._reach, self._cursor, self._pace = reach, cursor, pace
        self.has_backlog = has_backlog
        # The records of what blocks this cursor, or did until it was skipped.
        self.front: dict[Place, Setback] = {}
        if has_backlog:
            self.front = {place_of(s): s for s in reach.environment.storage.backlog.queue(cursor.name, FRONT)}
        self.processes: Processes = {}
        self.occupied: set[str] = set()

    def take(self, handlers: Sequence[Subscription] | None, behind: Subscription, record: EventRecord) -> Turn:
        """`handlers` is None for an event that the domain does not have. If it cannot be read, it blocks `behind`."""
        turn, codec = Turn(), self._reach.environment.codec
        try:
            recorded = codec.recorded(record)
        except StoreError as error:
            if not any(
                s.status == "skipped" and (s.part, s.position) == (0, record.position) for s in self.front.values()
            ):
                self._block_unrun(turn, Delivery(behind, codec.recorded_to_show(record)), error)
            return turn
        for index, handler in enumerate(handlers or ()):
            self._give(turn, handler, recorded)
            if turn.blocker:
                _keep_finished(turn, [done for done in (handlers or ())[:index] if done.name != handler.name])
                break
        return turn

    def _give(self, turn: Turn, handler: Subscription, recorded: Recorded) -> None:
        if handler.kind == POLICY:
            self._deliver(turn, Delivery(handler, recorded))
            return
        try:
            deliveries = process_deliveries(self._reach, handler, recorded)
        except BaseException as error:
            if not is_failure(error):
                raise
            # With no key there is no queue to set it aside in, so this blocks even under a retry rule.
            known = self._known(Delivery(handler, recorded))
            if known is None or known.status != "skipped":
                self._block_unrun(turn, Delivery(handler, recorded), error)
            return
        for delivery in deliveries:
            if not turn.blocker:
                self._deliver(turn, delivery)

    def _deliver(self, turn: Turn, delivery: Delivery) -> None:
        retry, known = delivery.handler.retry, self._known(delivery) if self.front else None
        if known is not None and known.status == "skipped":
            return
        if (self.has_backlog or turn.set_aside) and self._waits(turn, delivery):
            return
        if known is not None and retry is None:
            delivery = delivery._replace(attempt=known.attempts + 1, failures=known.failures)
        asked_for = known is not None and known.status == "nudged"
        ran = run_delivery(self._reach, delivery, self._pace, asked_for, turn.processes, self.processes)
        turn.acted |= ran.acted
        if ran.error is None:
            turn.processes.update(ran.processes)
        elif retry is None or ran.looping:
            self._block(turn, delivery, ran.error, ran.looping)
        else:
            now = self._reach.environment.clock.now()
            setback = after_failure(for_delivery(delivery, queue_of(delivery)), ran.error, now, retry)
            turn.set_aside.append(Held(delivery, setback, ran.error))

    def _known(self, delivery: Delivery) -> Setback | None:
        return self.front.get(place_of(for_delivery(delivery, FRONT)))

    def _waits(self, turn: Turn, delivery: Delivery) -> bool:
        """Put the delivery at the end of its queue, if anything is in that."""
        backlog, queue = self._reach.environment.storage.backlog, queue_of(delivery)
        last = backlog.last(self._cursor.name, queue) if self.has_backlog else None
        if not (last or queue in self.occupied or any(held.setback.queue == queue for held in turn.set_aside)):
            return False
        setback = for_delivery(delivery, queue)
        # A story's `redeliver` may bring it again while it is still in the queue.
        repeat = last and last.position >= setback.position
        if not (repeat and place_of(setback) in map(place_of, backlog.queue(setback.cursor, queue))):
            turn.set_aside.append(Held(delivery, setback, None))
        return True

    def _block_unrun(self, turn: Turn, delivery: Delivery, error: BaseException) -> None:
        if instruments := self._reach.environment.instruments:
            instruments.note(Failed(delivery, error))
        self._block(turn, delivery, error, False)

    def _block(self, turn: Turn, delivery: Delivery, error: BaseException, looping: bool) -> None:
        setback = after_failure(for_delivery(delivery, FRONT), error, self._reach.environment.clock.now())
        turn.blocker = Held(delivery, setback._replace(status="looping") if looping else setback, error)


def _keep_finished(turn: Turn, earlier: list[Subscription]) -> None:
    """The handlers of a blocked event all run again, but for those with a retry rule: their attempts are counted."""
    kept = [handler for handler in earlier if handler.retry is not None]
    turn.finished, tables = [handler.name for handler in kept], {handler.table for handler in kept}
    turn.processes = {place: data for place, data in turn.processes.items() if place[0] in tables}
    turn.set_aside = [held for held in turn.set_aside if held.setback.subscriber in turn.finished]
