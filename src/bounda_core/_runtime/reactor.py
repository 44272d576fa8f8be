"""Moving a cursor of policies or process managers along the events, and committing how far it got."""

from collections.abc import Mapping, Sequence
from functools import partial
from time import monotonic

from bounda_core._model.cursors import Cursor
from bounda_core._runtime.deliveries import save_processes
from bounda_core._runtime.facts import SetAside
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.setbacks import FRONT, block, place_of, promote
from bounda_core._runtime.turn import Held, Turn, Turns
from bounda_core._stores.records import EventRecord

BATCH = 500
# A policy may act without its `ctx`, and then only the time that it takes gives it away.
_MOST_UNSAVED_SECONDS = 0.05


class Reactor:
    """One pass of one cursor, from the positions that were read before it was made."""

    __slots__ = ("_cursor", "_held", "_log", "_pace", "_reach", "_saved", "_turns")

    def __init__(
        self, reach: Reach, log: FailureLog, cursor: Cursor, stored: Mapping[str, int], pace: Pace, has_backlog: bool
    ) -> None:
        self._reach, self._log, self._cursor, self._pace = reach, log, cursor, pace
        # The store may also know subscribers that this domain lacks. Those stay where they are.
        own = cursor.tracked
        self._saved = stored if stored.keys() <= own else {name: at for name, at in stored.items() if name in own}
        self._turns = Turns(reach, cursor, pace, has_backlog)
        self._held: list[Held] = []

    def advance(self, upto: int) -> bool:
        """False if it stopped short."""
        start, end = min(self._saved.values(), default=upto), upto
        for setback in self._turns.front.values():
            if setback.subscriber in self._saved and setback.status != "skipped" and self._pace.rests(setback):
                end = min(end, setback.position - 1)
        if start < end and not self._cursor.subscriptions:
            return self._commit(end)
        events = self._reach.environment.storage.events
        for after in range(start, end, BATCH):
            if self._pace.stopping or not self._take(events.between(after, min(end, after + BATCH))):
                return False
        return max(start, end) >= upto

    def turn(self, record: EventRecord) -> Turn | None:
        """Give one event to those who still need it, and commit nothing. None if nobody does."""
        handlers = self._cursor.listeners.get(record.name)
        if handlers == () or record.history:
            return None
        saved, position = self._saved, record.position
        behind = [h for h in handlers or self._cursor.subscriptions if saved.get(h.name, position) < position]
        if not behind:
            return None
        if instruments := self._reach.environment.instruments:
            return instruments.take_turn(partial(self._turns.take, handlers and behind, behind[0], record))
        return self._turns.take(handlers and behind, behind[0], record)

    def _take(self, batch: Sequence[EventRecord]) -> bool:
        turns, pace, save_at = self._turns, self._pace, monotonic() + _MOST_UNSAVED_SECONDS
        saved = reached = batch[0].position - 1
        for record in batch:
            if pace.stopping:
                break
            try:
                turn = self.turn(record)
            except BaseException:
                # A loop was found, or the user pressed Ctrl-C. The events before this one need not run again.
                self._commit(reached)
                raise
            reached = record.position
            if turn is None:
                continue
            turns.processes.update(turn.processes)
            if turn.set_aside:
                self._held += turn.set_aside
                turns.occupied.update(held.setback.queue for held in turn.set_aside)
                turns.has_backlog = True
            if turn.blocker:
                self._commit(reached - 1, turn)
                return False
            # Saving now means that a crash repeats the effects of one event at most.
            if turn.acted or turn.failed or monotonic() > save_at:
                if not self._commit(reached, turn):
                    return False
                pace.between_reactions()
                saved, save_at = reached, monotonic() + _MOST_UNSAVED_SECONDS
        return (reached == saved or self._commit(reached)) and reached == batch[-1].position

    def _commit(self, reached: int, turn: Turn | None = None) -> bool:
        """False if another dispatcher has moved the cursor meanwhile. Nothing is kept then."""
        after = {name: max(at, reached) for name, at in self._saved.items()}
        blocker = None
        if turn is not None:
            after.update(dict.fromkeys(turn.finished, reached + 1))
            blocker = turn.blocker
        durable = turn is not None and (turn.acted or (turn.failed and not blocker))
        stored = self._reach.environment.storage.write(self._write, after, blocker, durable=durable)
        if stored is None:
            return False
        self._saved = after
        self._turns.processes.clear()
        if stored:
            self._held = []
            self._turns.occupied.clear()
            self._report(stored)
        return True

    def _write(self, after: Mapping[str, int], blocker: Held | None) -> list[Held] | None:
        storage, turns, name = self._reach.environment.storage, self._turns, self._cursor.name
        if not storage.progress.advance(name, self._saved, after):
            return None
        if turns.processes:
            save_processes(storage, turns.processes)
        if not (self._held or blocker or turns.front):
            return []
        stored = [held._replace(setback=storage.backlog.put(held.setback)) for held in self._held]
        for queue in turns.occupied:
            promote(storage, name, queue)
        for old in storage.backlog.queue(name, FRONT):
            mended = blocker is not None and old.status != "skipped" and place_of(old) != place_of(blocker.setback)
            if old.subscriber in after and (mended or old.position <= after[old.subscriber]):
                storage.backlog.remove(old)
                turns.front.pop(place_of(old), None)
        if blocker:
            stored.append(blocker._replace(setback=block(storage, blocker.setback)))
        return stored

    def _report(self, stored: list[Held]) -> None:
        environment = self._reach.environment
        for delivery, setback, error in stored:
            if error is not None:
                self._log.add(delivery, setback, error, self._pace)
            elif environment.instruments:
                first = environment.storage.backlog.first(setback.cursor, setback.queue)
                environment.instruments.note(SetAside(delivery, setback, first and first.subscriber))
