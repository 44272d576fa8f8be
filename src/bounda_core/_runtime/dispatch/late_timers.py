"""Naming the slow reaction in the main lane for which timers have to wait."""

from datetime import timedelta

from bounda_core._runtime.backlog import TIMER
from bounda_core._runtime.dispatch.ready import due_timers
from bounda_core._runtime.dispatch.running import Runner
from bounda_core._runtime.environment import Environment
from bounda_core._stores.records import Overview

# In seconds: how late a timer must be, and how long one reaction must have run in that sweep to be blamed for it.
LATE = 1.0
# Quicker deliveries do not count, or a long backlog would get a harmless reaction blamed.
_SLOW_DELIVERY = 0.01
# Failing timers stay pending and are late for their own reasons. So many are looked through for a healthy one.
_MOST_TIMERS = 20

_MESSAGE = (
    "A timer is %.1f s late, because %s has run for %.1f s in the main lane, which also fires the timers. "
    'Give it a lane of its own, with lane="name" or lane=Lane("name", concurrency=8)'
)


class LateTimers:
    """It names each reaction once in a worker's life."""

    def __init__(self, environment: Environment, runner: Runner) -> None:
        self._environment = environment
        # By reaction, the seconds of its slow deliveries in this sweep.
        self._spent: dict[str, float] = {}
        self._named: set[str] = set()
        runner.on_timed = self._add

    def _add(self, name: str, seconds: float) -> None:
        if seconds >= _SLOW_DELIVERY:
            self._spent[name] = self._spent.get(name, 0.0) + seconds

    def start_sweep(self) -> None:
        self._spent.clear()

    def check(self, seen: Overview) -> None:
        slow = [name for name, seconds in self._spent.items() if seconds >= LATE and name not in self._named]
        if not slow or seen.first_timer_at is None:
            return
        storage = self._environment.storage
        now = self._environment.clock.now()
        for timer in due_timers(storage, now - timedelta(seconds=LATE), None, _MOST_TIMERS):
            if not (seen.has_backlog and storage.backlog.first(TIMER, str(timer.serial))):
                delay = (now - timer.at).total_seconds()
                for name in slow:
                    self._environment.log.warning(_MESSAGE, delay, name, self._spent[name])
                self._named.update(slow)
                return
