"""The server's time, so that machines whose own clocks differ agree on when a timer is due."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from bounda_core._model.values.times import SystemClock, steady_seconds

# In seconds. Two clocks drift apart by less than a millisecond in this time.
_TRUSTED_FOR = 10.0
# The machine's clock counts as having been set if it is this far from where the time that has passed would put it.
_JUMP = 0.02
# A slower answer says too little about the moment at which the server read its clock.
_QUICK = timedelta(milliseconds=50)
_TRIES = 3


class _Comparison(NamedTuple):
    local: datetime
    steady: float
    # What to add to the machine's time.
    offset: timedelta

    def holds_at(self, local: datetime) -> bool:
        passed = steady_seconds() - self.steady
        return passed < _TRUSTED_FOR and abs((local - self.local).total_seconds() - passed) < _JUMP


class ServerClock(SystemClock):
    """The machine's clock, corrected by its difference from the server's. Reading it may raise StoreError."""

    def __init__(self, machine: SystemClock, ask_server: Callable[[], datetime]) -> None:
        self._machine = machine
        self._ask_server = ask_server
        self._latest = self._compare(timedelta())

    def now(self) -> datetime:
        local = self._machine.now()
        latest = self._latest
        if latest.holds_at(local):
            return local + latest.offset
        self._latest = latest = self._compare(latest.offset)
        return latest.local + latest.offset

    def without_asking(self) -> Callable[[], datetime]:
        """For a reader that must not wait for the server. It keeps the difference that holds now."""
        self.now()
        offset = self._latest.offset
        return lambda: self._machine.now() + offset

    def _compare(self, offset: timedelta) -> _Comparison:
        for _ in range(_TRIES):
            before = self._machine.now()
            server = self._ask_server()
            after = self._machine.now()
            if after - before < _QUICK:
                break
        # The offset only changes if the answer rules it out, so the time does not jitter. The new one is the least
        # that the answer allows, which cannot put this clock ahead of the server's.
        if not before + offset <= server <= after + offset:
            offset = server - after
        return _Comparison(after, steady_seconds(), offset)
