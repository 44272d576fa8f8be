"""One pass over the timers that are due."""

from datetime import datetime

from bounda_core._model.timer import Timer
from bounda_core._runtime.facts import Failed
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.invocation import is_failure
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.reactor import BATCH
from bounda_core._runtime.setbacks import TIMER, after_failure, block, for_timer, is_pending, place_of
from bounda_core._stores.records import Setback, TimerRecord


class DueTimers:
    """A timer that fails stays pending, and the pass goes on to the next one."""

    __slots__ = ("_failed", "_log", "_nudged", "_pace", "_passed", "_reach", "fired", "fired_after_failure")

    def __init__(self, reach: Reach, log: FailureLog, pace: Pace) -> None:
        self._reach, self._log, self._pace = reach, log, pace
        # The time and the serial of the last timer that was left behind.
        self._passed: tuple[datetime, int] | None = None
        # Failures come in bursts, so they are written a batch at a time.
        self._failed: list[tuple[TimerRecord, Timer, BaseException]] = []
        self._nudged: set[str] | None = None
        self.fired = self.fired_after_failure = False

    def fire_next(self, *, once: bool) -> bool:
        """False if none is left. Unless `once`, a timer that fails for the first time gets a second try."""
        timers, pace, size = self._reach.environment.storage.timers, self._pace, 1
        while page := timers.following(self._passed, size):
            for record in page:
                if record.at > pace.now or pace.stopping:
                    self.save()
                    return False
                rests = pace.is_worker and self._rests(record)
                if not rests and (self.fire(record) or self._fire_again(record, once)):
                    self.save()
                    self.fired, self.fired_after_failure = True, self._passed is not None
                    return True
                self._passed = record.at, record.serial
            self.save()
            pace.between_reactions()
            size = min(BATCH, 2 * size)
        return False

    def _fire_again(self, record: TimerRecord, once: bool) -> bool:
        is_new = place_of(for_timer(record)) not in self._log.errors
        return is_new and not (once or self._pace.is_worker) and self.fire(record)

    def _rests(self, record: TimerRecord) -> bool:
        if not self._pace.rests(for_timer(record)):
            return False
        if self._nudged is None:
            self._nudged = {s.queue for s in self._reach.environment.storage.backlog.with_status("nudged", TIMER)}
        return str(record.serial) not in self._nudged

    def fire(self, record: TimerRecord) -> bool:
        """False if it failed, which `save` then records."""
        environment = self._reach.environment
        try:
            self._reach.timers.fire(record, self._pace.fired)
        except BaseException as error:
            if not is_failure(error):
                raise
            timer = environment.codec.timer_to_show(record)
            self._failed.append((record, timer, error))
            if environment.instruments:
                environment.instruments.note(Failed(timer, error))
            return False
        return True

    def save(self) -> None:
        if self._failed:
            failed, self._failed = self._failed, []
            for timer, setback, error in self._reach.environment.storage.write(self._write, failed, durable=False):
                self._log.add(timer, setback, error, self._pace)

    def _write(
        self, failed: list[tuple[TimerRecord, Timer, BaseException]]
    ) -> list[tuple[Timer, Setback, BaseException]]:
        storage, now = self._reach.environment.storage, self._reach.environment.clock.now()
        return [
            (timer, block(storage, after_failure(for_timer(record), error, now)), error)
            for record, timer, error in failed
            if is_pending(storage, record)
        ]
