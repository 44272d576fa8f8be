"""Moving a cursor of policies or process managers along the events, and committing how far it got."""

from collections.abc import Mapping
from time import monotonic

from bounda_core._model.cursors import Cursor
from bounda_core._runtime.deliveries import save_processes
from bounda_core._runtime.facts import SetAside
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.setbacks import FRONT, block, place_of, promote
from bounda_core._runtime.turn import QUIET, Held, Turn, Turns
from bounda_core._stores.records import EventRecord

BATCH = 500
# A policy may act without its `ctx`, and then only the time that it takes gives it away.
_MOST_UNSAVED_SECONDS = 0.05


class Reactor:
    """Only whoever holds the cursor's lane may use it."""

    __slots__ = ("_log", "_reach", "_save_at", "_storage", "_turns", "cursor", "standing")

    def __init__(self, reach: Reach, log: FailureLog, cursor: Cursor) -> None:
        self._reach, self._log, self.cursor = reach, log, cursor
        self._storage = reach.environment.storage
        self.standing = self._storage.progress.standing(cursor.name, cursor.tracked)
        # Kept from one pass to the next only while it holds nothing, which is the usual case.
        self._turns: Turns | None = None
        self._save_at = 0.0

    def advance(self, upto: int, pace: Pace, has_backlog: bool) -> bool:
        """Go on from where `standing` was last read. False if it stopped short."""
        standing = self.standing
        if not self.cursor.subscriptions:
            return self._commit(Turns(self._reach, self.cursor, standing, False), upto, pace)
        turns, self._turns, end = self._turns, None, upto
        if turns is None or has_backlog:
            turns = Turns(self._reach, self.cursor, standing, has_backlog)
            if has_backlog:
                end = turns.first_resting(pace, upto)
        while (after := standing.slowest) < end:
            reached = end if end - after < BATCH else after + BATCH
            for record in self._storage.events.between(after, reached):
                if pace.stopping:
                    self._commit(turns, record.position - 1, pace)
                    return False
                try:
                    turn = turns.take(record, pace)
                except BaseException:
                    # A loop was found, or the user pressed Ctrl-C. The events before this one need not run again.
                    self._commit(turns, record.position - 1, pace)
                    raise
                if (turn is not QUIET or record.position < reached) and not self._keep(turns, turn, record, pace):
                    return False
            if standing.slowest < reached and not self._commit(turns, reached, pace):
                return False
        if not turns.has_backlog:
            self._turns = turns
        return end == upto

    def _keep(self, turns: Turns, turn: Turn, record: EventRecord, pace: Pace) -> bool:
        """Commit now if the turn calls for it. False if the cursor is to stop here."""
        if turn is not QUIET:
            turns.keep(turn)
            if turn.blocker:
                self._commit(turns, record.position - 1, pace, turn)
                return False
        # Saving now means that a crash repeats the effects of one event at most.
        if (turn is not QUIET and (turn.acted or turn.failed)) or monotonic() > self._save_at:
            if not self._commit(turns, record.position, pace, turn):
                return False
            pace.between_reactions()
            self._save_at = monotonic() + _MOST_UNSAVED_SECONDS
        return True

    def _commit(self, turns: Turns, reached: int, pace: Pace, turn: Turn = QUIET) -> bool:
        """False if another dispatcher has moved the cursor meanwhile. Nothing is kept then."""
        storage, standing = self._storage, self.standing
        if standing.apart is None and not (turns.processes or turns.held or turns.front or turn.blocker):
            if turn.acted:
                if moved := storage.write(standing.advance, reached):
                    standing.slowest = reached
                return moved
            # This also fails if another subscriber has only joined the cursor. The slow way then succeeds.
            if standing.pass_over(reached):
                return True
        after = standing.at(reached) | dict.fromkeys(turn.finished, reached + 1)
        durable = turn.acted or (turn.failed and not turn.blocker)
        stored = storage.write(self._write, turns, after, turn.blocker, durable=durable)
        if stored is None:
            return False
        standing.moved(after)
        turns.committed(bool(stored))
        self._report(stored, pace)
        return True

    def _write(self, turns: Turns, after: Mapping[str, int], blocker: Held | None) -> list[Held] | None:
        storage, name = self._storage, self.cursor.name
        if not storage.progress.advance(name, self.standing.positions(), after):
            return None
        save_processes(storage, turns.processes)
        stored = [held._replace(setback=storage.backlog.put(held.setback)) for held in turns.held]
        for queue in turns.occupied:
            # Somebody may have skipped what these were to wait behind. A drain must then not end before they have run.
            self._log.news += promote(storage, name, queue)
        for old in storage.backlog.queue(name, FRONT) if turns.front or blocker else ():
            mended = blocker is not None and old.status != "skipped" and place_of(old) != place_of(blocker.setback)
            if old.subscriber in after and (mended or old.position <= after[old.subscriber]):
                storage.backlog.remove(old)
        if blocker:
            stored.append(blocker._replace(setback=block(storage, blocker.setback)))
        return stored

    def _report(self, stored: list[Held], pace: Pace) -> None:
        for delivery, setback, error in stored:
            if error is not None:
                self._log.add(delivery, setback, error, pace)
            elif instruments := self._reach.environment.instruments:
                first = self._storage.backlog.first(setback.cursor, setback.queue)
                instruments.note(SetAside(delivery, setback, first.subscriber if first else None))
