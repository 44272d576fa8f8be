"""One event's turn with the policies, or the process managers, of one lane. Nothing is committed here."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from attrs import define, evolve

from bounda_core._model.cursors import Cursor
from bounda_core._model.handlers import POLICY, Subscription
from bounda_core._runtime.deliveries import NO_PROCESSES, UNMARKED, Processes, Ran, process_deliveries, run_delivery
from bounda_core._runtime.facts import Delivery, Failed
from bounda_core._runtime.invocation import is_failure
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.setbacks import FRONT, Place, after_failure, for_delivery, place_of, queue_of
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import EventRecord, Setback
from bounda_core._stores.standing import Standing


class Held(NamedTuple):
    """A delivery that was not done in its turn. It has no error if it only waits."""

    delivery: Delivery
    setback: Setback
    error: BaseException | None


@define(eq=False)
class Turn:
    """What the handlers made of one event. Nothing changes one, but a frozen class is slow to make."""

    acted: bool = False
    processes: Processes = NO_PROCESSES
    set_aside: tuple[Held, ...] = ()
    # What stopped the cursor, and the subscribers that are done with the event all the same.
    blocker: Held | None = None
    finished: Sequence[str] = ()

    @property
    def failed(self) -> bool:
        return self.blocker is not None or any(held.error is not None for held in self.set_aside)


# The handlers ran, and left nothing to keep.
QUIET = Turn()


class Turns:
    """Takes turns for one cursor, on top of what its earlier turns left uncommitted."""

    __slots__ = ("_cursor", "_reach", "_standing", "front", "has_backlog", "held", "occupied", "processes")

    def __init__(self, reach: Reach, cursor: Cursor, standing: Standing, has_backlog: bool) -> None:
        self._reach, self._cursor, self._standing = reach, cursor, standing
        self.has_backlog = has_backlog
        # The records of what blocks this cursor, or did until it was skipped.
        self.front: Mapping[Place, Setback] = {}
        if has_backlog:
            self.front = {place_of(s): s for s in reach.environment.storage.backlog.queue(cursor.name, FRONT)}
        self.processes: Processes = {}
        self.held: list[Held] = []
        self.occupied: set[str] = set()

    def keep(self, turn: Turn) -> None:
        self.processes.update(turn.processes)
        if turn.set_aside:
            self.held += turn.set_aside
            self.occupied.update(held.setback.queue for held in turn.set_aside)

    def committed(self, set_aside: bool) -> None:
        self.processes, self.held, self.occupied = {}, [], set()
        self.has_backlog |= set_aside

    def first_resting(self, pace: Pace, upto: int) -> int:
        """The position before the first blocking failure that is to be left alone, or else `upto`."""
        for setback in self.front.values():
            if setback.subscriber in self._cursor.tracked and setback.status != "skipped" and pace.rests(setback):
                upto = min(upto, setback.position - 1)
        return upto

    def take(self, record: EventRecord, pace: Pace) -> Turn:
        """Give one event to those who still need it."""
        take_turn = self._reach.environment.take_turn
        return take_turn(partial(self._give, record, pace)) if take_turn else self._give(record, pace)

    def _give(self, record: EventRecord, pace: Pace) -> Turn:
        listeners = self._cursor.listeners.get(record.name)
        handlers = self._cursor.subscriptions if listeners is None else listeners
        if self._standing.apart is not None:
            handlers = _behind(handlers, self._standing.apart, record.position)
        if not handlers or record.history:
            return QUIET
        try:
            # An event that the domain does not have is read all the same: if that fails, it may well have been wanted.
            recorded = self._reach.environment.codec.recorded(record)
        except StoreError as error:
            return self._unreadable(handlers[0], record, error)
        turn = QUIET
        for handler in handlers if listeners else ():
            if handler.kind == POLICY:
                turn = self._deliver(turn, Delivery(handler, recorded), pace)
            else:
                turn = self._deliver_to_processes(turn, Delivery(handler, recorded), pace)
            if turn.blocker:
                return _blocked(turn, handlers[: handlers.index(handler)], handler.name)
        return turn

    def _unreadable(self, first: Subscription, record: EventRecord, error: StoreError) -> Turn:
        # One skip passes it for the whole cursor, whichever handler it was listed under.
        if any((s.status, s.part, s.position) == ("skipped", 0, record.position) for s in self.front.values()):
            return QUIET
        return self._block_unrun(QUIET, Delivery(first, self._reach.environment.codec.recorded_to_show(record)), error)

    def _deliver_to_processes(self, turn: Turn, keyless: Delivery, pace: Pace) -> Turn:
        try:
            deliveries = process_deliveries(self._reach, keyless)
        except BaseException as error:
            if not is_failure(error):
                raise
            # With no key there is no queue to set it aside in, so this blocks even under a retry rule.
            known = self._known(keyless)
            return turn if known and known.status == "skipped" else self._block_unrun(turn, keyless, error)
        for delivery in deliveries:
            if not turn.blocker:
                turn = self._deliver(turn, delivery, pace)
        return turn

    def _deliver(self, turn: Turn, delivery: Delivery, pace: Pace) -> Turn:
        asked_for = False
        if self.has_backlog or self.held or turn.set_aside:
            known = self._known(delivery)
            if known and known.status == "skipped":
                return turn
            if (waiting := self._wait(turn, delivery)) is not None:
                return waiting
            if known and delivery.handler.retry is None:
                delivery = evolve(delivery, attempt=known.attempts + 1, failures=known.failures)
            asked_for = known is not None and known.status == "nudged"
        ran = run_delivery(self._reach, delivery, pace, asked_for, turn.processes, self.processes)
        return turn if ran is UNMARKED else self._after(turn, delivery, ran)

    def _after(self, turn: Turn, delivery: Delivery, ran: Ran) -> Turn:
        turn = Turn(turn.acted or ran.acted, turn.processes | ran.processes, turn.set_aside)
        if ran.error is None:
            return turn
        if (retry := delivery.handler.retry) is None or ran.looping:
            return self._block(turn, delivery, ran.error, ran.looping)
        now = self._reach.environment.clock.now()
        setback = after_failure(for_delivery(delivery, queue_of(delivery)), ran.error, now, retry)
        return evolve(turn, set_aside=(*turn.set_aside, Held(delivery, setback, ran.error)))

    def _known(self, delivery: Delivery) -> Setback | None:
        return self.front.get(place_of(for_delivery(delivery, FRONT))) if self.front else None

    def _wait(self, turn: Turn, delivery: Delivery) -> Turn | None:
        """Put the delivery at the end of its queue. None if that is empty, and it may run."""
        backlog, queue = self._reach.environment.storage.backlog, queue_of(delivery)
        last = backlog.last(self._cursor.name, queue) if self.has_backlog else None
        if not (last or queue in self.occupied or any(held.setback.queue == queue for held in turn.set_aside)):
            return None
        setback = for_delivery(delivery, queue)
        # Only a story's `redeliver` can bring it again while it is still in the queue. A handler that catches up after
        # a rollback is also behind the queue's end, and must not pay for a search of the queue with each event.
        may_be_there = self._reach.environment.instruments and last and last.position >= setback.position
        if may_be_there and place_of(setback) in map(place_of, backlog.queue(setback.cursor, queue)):
            return turn
        return evolve(turn, set_aside=(*turn.set_aside, Held(delivery, setback, None)))

    def _block_unrun(self, turn: Turn, delivery: Delivery, error: BaseException) -> Turn:
        if instruments := self._reach.environment.instruments:
            instruments.note(Failed(delivery, error))
        return self._block(turn, delivery, error, False)

    def _block(self, turn: Turn, delivery: Delivery, error: BaseException, looping: bool) -> Turn:
        setback = after_failure(for_delivery(delivery, FRONT), error, self._reach.environment.clock.now())
        return evolve(turn, blocker=Held(delivery, setback._replace(status="looping") if looping else setback, error))


def _behind(handlers: Sequence[Subscription], positions: Mapping[str, int], position: int) -> tuple[Subscription, ...]:
    return tuple(handler for handler in handlers if positions.get(handler.name, position) < position)


def _blocked(turn: Turn, earlier: Sequence[Subscription], culprit: str) -> Turn:
    """The handlers of a blocked event all run again, but for those with a retry rule: their attempts are counted."""
    finished = [handler for handler in earlier if handler.retry and handler.name != culprit]
    names, tables = [handler.name for handler in finished], {handler.table for handler in finished}
    processes = {place: data for place, data in turn.processes.items() if place[0] in tables}
    set_aside = tuple(held for held in turn.set_aside if held.setback.subscriber in names)
    return Turn(turn.acted, processes, set_aside, turn.blocker, names)
