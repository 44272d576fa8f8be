"""A lane that runs several deliveries at once.

Its cursors run no handler. They only put each new delivery in its queue in the backlog, which already keeps the order
within a queue, and whatever fails or must wait. So a kill loses nothing, the memory holds only what is running, and a
long run of one queue's events hides no other queue. The lane's thread then goes round:

    commit  the deliveries that have ended, all in one write, which makes the next of each queue ready
    find    as many ready deliveries as there is room for, oldest event first; if they are too few, queue more events
    run     each on a thread of its own

All that finds and commits is on the thread that holds the lane, so on PostgreSQL it fails once the lane is lost. The
other threads only use the store for a handler's calls, and hold no connection in between. The lane is not given up
while any of them runs, or another worker could start the same queue beside it.
"""

from collections.abc import Callable, Mapping
from time import monotonic

from bounda_core._model.values.excerpts import error_text
from bounda_core._model.wiring.cursors import Cursor
from bounda_core._runtime.dispatch.deaths import note_name
from bounda_core._runtime.dispatch.dispatcher import commit_queued
from bounda_core._runtime.dispatch.in_flight import InFlight
from bounda_core._runtime.dispatch.lanes import LaneIsTaken
from bounda_core._runtime.dispatch.loops import WorkerLoopGuard
from bounda_core._runtime.dispatch.newcomers import newcomers_among, without_newcomers
from bounda_core._runtime.dispatch.ready import (
    awaited_positions,
    due_deliveries,
    events_at,
    new_events,
    no_longer_deferred,
    positions_of,
    projected,
)
from bounda_core._runtime.dispatch.running import Runner, slowest
from bounda_core._runtime.dispatch.units import BATCH, Changes, QueuedDelivery
from bounda_core._runtime.dispatch.watchdog import Rebuilder
from bounda_core._runtime.dispatch.worker_lane import WorkerLane
from bounda_core._runtime.parts import Runtime

# In seconds. While deliveries run, it goes round at least this often, for retries and to see that it has the lane.
_ROUND = 0.1
# There may be any number of blocked and deferred queues, so a look at them all gets a tenth of the time at most.
_TIMES_AS_LONG_WITHOUT_A_LOOK = 10
# How many old events a newcomer is given at a time, if the lane runs fewer than that at once.
_LEAST_OF_THE_PAST = 20


class ConcurrentLane(WorkerLane):
    def __init__(
        self,
        runtime: Runtime,
        lane: str | None,
        loops: WorkerLoopGuard,
        rebuilder: Rebuilder,
        wake_others: Callable[[WorkerLane], None],
    ) -> None:
        super().__init__(runtime, lane, loops, rebuilder, wake_others)
        self._concurrency = runtime.environment.wiring.concurrency[lane]
        self._in_flight = InFlight(f"bounda-delivery:{lane}", self.wake)
        # The blocked and deferred deliveries that could run at the last look, and have not begun. The oldest is last.
        self._to_try_again: list[QueuedDelivery] = []
        self._look_again_at = 0.0
        # The first deliveries of this sweep, as many as fill the lane. One that killed the last process is among them.
        self._suspects: list[QueuedDelivery] = []
        self._has_lacked_threads = False

    def runners(self) -> Mapping[str, Runner]:
        in_flight = self._in_flight.runners.copy()
        runners = {note_name(self.name, unit.setback.id): runner for unit, runner in in_flight.items()}
        return {**super().runners(), **runners}

    def close(self) -> None:
        self._in_flight.close()

    def sweep(self) -> bool:
        self._suspects = []
        self._look_again_at = 0.0
        try:
            try:
                self._keep_full()
            except LaneIsTaken:
                self._finish()
                raise
            self._finish()
        except BaseException as error:
            self._abandon(error)
            raise
        return True

    def _keep_full(self) -> None:
        """Until nothing runs and nothing is ready."""
        while not self.runner.stopping:
            self._commit_ended()
            self._look_at_the_store()
            upto = projected(self._environment, self.seen)
            has_looked = monotonic() >= self._look_again_at
            if has_looked:
                self._look_at_failures()
            if self._take_over_kept() or self._start_ready(upto) or (self._room() and self._queue_new_events(upto)):
                continue
            if self._in_flight.runners:
                self.wait(_ROUND)
            elif has_looked and not self._to_try_again:
                return
            else:
                # What has ended, or what woke the lane meanwhile, may have made a failure worth another try.
                self._look_again_at = 0.0

    def _room(self) -> int:
        return self._concurrency - len(self._in_flight.runners)

    def _look_at_the_store(self) -> None:
        self.now = self._environment.clock.now()
        self.seen = self._storage.overview()
        self._read_notes(self.seen)
        self._leave_to_a_newer_worker()
        self._giving_way.check()
        if any(self.seen.positions.get(cursor.name, {}).keys() != cursor.tracked for cursor in self._cursors):
            self.seen = self.mend_layout()

    def _between_commits(self, changes: Changes) -> None:
        """Each round looks at the store, once all that one write has kept is logged."""

    # Find

    def _look_at_failures(self) -> None:
        started = monotonic()
        units = [unit for unit in self._blocked_queues() if not self._rests(unit.setback)]
        if self.seen.has_backlog:
            reached = awaited_positions(self._environment, self.seen)
            units += [unit for cursor in self._cursors for unit in no_longer_deferred(self._storage, cursor, reached)]
        upto = projected(self._environment, self.seen)
        units = [unit for unit in units if unit.position <= upto]
        self._to_try_again = sorted(units, key=_age, reverse=True)
        self._forget_ended_rests(started)
        if self._failure_log.errors:
            self._failure_log.prune()
        self._look_again_at = monotonic() + max(_ROUND, _TIMES_AS_LONG_WITHOUT_A_LOOK * (monotonic() - started))

    def _ready(self, upto: int) -> list[QueuedDelivery]:
        """As many as there is room for, each of another queue. None has an event that the projections lack."""
        room = self._room()
        if not (room and self.seen.has_backlog):
            return []
        running = [unit.setback for unit in self._in_flight.runners]
        running_ids = {setback.id for setback in running}
        units = self._still_failing(room)
        for cursor in self._cursors:
            units += due_deliveries(self._storage, cursor, self.now, room, running_ids)
        # By queue and not by id, since an operator may skip a retry while it runs, which makes the next one ready.
        busy = {(setback.cursor, setback.queue) for setback in running}
        ready = []
        for unit in sorted(units, key=_age):
            queue = unit.setback.cursor, unit.setback.queue
            if queue not in busy and unit.position <= upto:
                busy.add(queue)
                ready.append(unit)
        return ready[:room]

    def _still_failing(self, most: int) -> list[QueuedDelivery]:
        """Takes the oldest of those to try again. Any that finds no room is found again by the next look."""
        units = self._to_try_again[-most:]
        del self._to_try_again[-most:]
        # Since the look, one may have run or been skipped.
        stored = self._storage.backlog.get_all([unit.setback.id for unit in units])
        unchanged = set(stored)
        return [unit for unit in units if unit.setback in unchanged and not self._rests(unit.setback)]

    def _take_over_kept(self) -> bool:
        """True if there were any. Before all else, or a later event of their queues could get ahead of them."""
        have_run = [self._run_kept(cursor) for cursor in self._cursors if self.seen.has_backlog]
        return any(have_run)

    def _queue_new_events(self, upto: int) -> bool:
        """A batch for each cursor, and some of the past for each newcomer. True if any has moved."""
        wiring = self._environment.wiring
        has_moved = False
        for cursor in self._cursors:
            positions = positions_of(cursor, self.seen)
            has_moved |= self._queue(cursor, without_newcomers(wiring, positions), upto, BATCH)
            # The others' next events get into the queues behind the past, so only a little of it may wait there.
            most = max(_LEAST_OF_THE_PAST, self._concurrency)
            for name, at in newcomers_among(wiring, positions).items():
                if not self._has_a_long_queue(name, most):
                    has_moved |= self._queue(cursor, {name: at}, min(upto, max(positions.values())), most)
        return has_moved

    def _queue(self, cursor: Cursor, positions: Mapping[str, int], upto: int, most: int) -> bool:
        """Put these subscribers' next events in their queues. True if the cursor has moved."""
        after = slowest(positions, upto)
        if after >= upto:
            return False
        unit = new_events(self._storage, cursor, positions, min(upto, after + most), self.seen.has_backlog)
        unit.only_queues = True
        self.do(self._without_resting(unit))
        reached = positions_of(cursor, self._storage.overview())
        return any(reached[name] != at for name, at in positions.items())

    def _has_a_long_queue(self, subscriber: str, length: int) -> bool:
        running = [unit.setback for unit in self._in_flight.runners if unit.setback.subscriber == subscriber]
        return any(self._storage.backlog.waiting_behind(setback) >= length for setback in running)

    # Run

    def _start_ready(self, upto: int) -> bool:
        """True if one was run here and now, so that the store has changed."""
        units = self._ready(upto)
        if not units:
            return False
        if self._marks and self._marks.inquest_of(self.name):
            # The last process died in this lane. If this one dies too, it must be clear which delivery was running.
            self._suspects.append(units[0])
            self.do(units[0])
            return True
        records = events_at(self._storage, [unit.position for unit in units])
        for unit in units:
            runner = Runner(self._runtime, loops=self._loops)
            work = runner.prepare(unit, records[unit.position])
            if self.runner.stopping or not self._start(unit, runner, work):
                break
            if len(self._suspects) < self._concurrency:
                self._suspects.append(unit)
        return False

    def _start(self, unit: QueuedDelivery, runner: Runner, work: Callable[[], Changes]) -> bool:
        """False if the system gives no thread for it, so that it must wait for one of those that are running."""
        try:
            self._in_flight.start(unit, runner, work)
        except RuntimeError as error:
            running = len(self._in_flight.runners)
            if not running:
                raise
            if not self._has_lacked_threads:
                message = "The lane %r can only run %d at once (%s). Lower its concurrency, or allow more threads"
                self._environment.log.warning(message, self.name, running, error)
                self._has_lacked_threads = True
            return False
        return True

    # Commit

    def _commit_ended(self) -> None:
        ended = self._in_flight.take_ended()
        done = {unit: outcome for unit, outcome in ended.items() if isinstance(outcome, Changes)}
        for changes in commit_queued(self._environment, done) if done else ():
            self._committed(changes)
        for outcome in ended.values():
            if isinstance(outcome, BaseException):
                raise outcome
        # A busy sweep never ends. If its mark stayed, every kill would make the next process run one at a time.
        has_all = len(self._suspects) == self._concurrency
        if self._marks and has_all and self._in_flight.runners.keys().isdisjoint(self._suspects):
            self._marks.remove(is_complete=True)

    def _finish(self) -> None:
        """Start nothing more, and commit each delivery as it ends."""
        self._commit_ended()
        while self._in_flight.runners:
            self.wait(_ROUND)
            self._commit_ended()

    def _abandon(self, error: BaseException) -> None:
        """The lane may be another worker's by now. What is running gets no more calls through, and will run again."""
        self._in_flight.take_ended()
        runners = self._in_flight.runners
        for runner in runners.values():
            runner.abandon()
        if runners:
            message = "The lane %r starts nothing until its running deliveries (%d) end, and then repeats them: %s"
            self._environment.log.warning(message, self.name, len(runners), error_text(error))
        while runners:
            self.wait(_ROUND)
            self._in_flight.take_ended()


def _age(unit: QueuedDelivery) -> tuple[int, int]:
    return unit.position, unit.setback.id
