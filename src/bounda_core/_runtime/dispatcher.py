"""The order in which subscribers get events and timers fire."""

from collections.abc import Callable, Container, Sequence
from datetime import datetime

from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import POLICY, PROCESS_MANAGER, PROJECTION
from bounda_core._model.recorded import Recorded
from bounda_core._runtime.commands import Commands
from bounda_core._runtime.environment import Environment, running
from bounda_core._runtime.failures import Failures
from bounda_core._runtime.projector import project
from bounda_core._runtime.reactor import Reactor
from bounda_core._runtime.timers import Timers
from bounda_core._stores.protocol import Timer

BATCH = 500
_REACTIONS = (POLICY, PROCESS_MANAGER)


class Dispatcher:
    """`with dispatcher:` makes this thread the only one, in any process, that runs the store's handlers."""

    __slots__ = ("_environment", "_timers", "failures", "reactor")

    def __init__(self, environment: Environment, commands: Commands, timers: Timers) -> None:
        self._environment = environment
        self._timers = timers
        self.failures = Failures(environment)
        self.reactor = Reactor(environment, commands, timers, self.failures)

    def __enter__(self) -> None:
        inside = running.handler
        if inside is not None and (isinstance(inside, str) or inside._environment.store is self._environment.store):
            raise DefinitionError(
                "A handler tried to run the dispatcher, but handlers never nest. "
                "Remove the call: what a handler sends is handled after it returns."
            )
        self._environment.storage.dispatching.acquire()

    def __exit__(self, *exception: object) -> None:
        self._environment.storage.dispatching.release()

    def drain(self, max_iterations: int) -> int:
        """Run cycles and fire timers until nothing moves. Gives the number of events that were pending or arose."""
        environment, failures, reactor = self._environment, self.failures, self.reactor
        storage = environment.storage
        with self:
            last, slowest = storage.last_position(), environment.wiring.slowest(storage.cursors())
            # Read once: on a real clock, a timer that keeps re-arming would otherwise keep this call from returning.
            now = environment.clock.now()
            reactor.guard = max_iterations, last
            try:
                while slowest < last and self.cycle():
                    pass
                # The stuck timers up to `passed` wait, and get another try if a later one fires.
                passed, fired_since = None, False
                while True:
                    timer = storage.next_timer(passed)
                    if timer is None or timer.at > now:
                        if not fired_since:
                            break
                        passed, fired_since = None, False
                        continue
                    news = failures.news
                    if self.fire(timer):
                        fired_since = passed is not None
                        while self.cycle():
                            pass
                    elif failures.news == news:
                        passed = timer.at, timer._serial
            finally:
                reactor.guard = reactor.chains = None
                if failures.stuck:
                    failures.prune()
            return storage.last_position() - slowest

    def poll(self, resting: Container[str | int] = (), stopping: Callable[[], bool] | None = None) -> bool:
        """One cycle, then the due timers, logging failures. Leaves out the cursors and timers that are `resting`.

        The caller is dispatching. True if there may be more to do at once.
        """
        self.failures.logging = True
        try:
            busy = self.cycle(resting, stopping)
            now = self._environment.clock.now()
            passed: tuple[datetime, float] | None = None
            while (timer := self._environment.storage.next_timer(passed)) and timer.at <= now:
                if stopping and stopping():
                    break
                passed = timer.at, timer._serial
                if timer._serial not in resting:
                    busy |= self.fire(timer)
            return busy
        finally:
            self.failures.logging = False
            self.failures.prune()

    def cycle(self, resting: Container[str | int] = (), stopping: Callable[[], bool] | None = None) -> bool:
        """Give the events that exist now to every subscriber. True if another cycle may get further."""
        environment, failures = self._environment, self.failures
        storage, tables = environment.storage, environment.wiring.cursors[PROJECTION]
        last, news, before = storage.last_position(), failures.news, {**storage.cursors()}
        start = environment.wiring.slowest(before)
        if start < last <= start + BATCH and not resting:
            # Nobody is far behind, as is usual, so one read serves them all.
            batch = storage.read(start, last)
            finished = not tables or project(environment, failures, batch, tables) is tables
            for kind in _REACTIONS:
                if own := batch[before.get(kind, 0) - start :]:
                    finished &= self.reactor.react(kind, own, stopping)
        else:
            finished = self.project([table for table in tables if table not in resting], last, stopping)
            for kind in _REACTIONS:
                if kind not in resting:
                    finished &= self.react(kind, before.get(kind, 0), last, stopping)
        if storage.last_position() > last:
            return True
        return not finished and (failures.news > news or storage.cursors() != before)

    def project(self, tables: Sequence[str], upto: int, stopping: Callable[[], bool] | None = None) -> bool:
        """Bring these projections to a position. False if one stopped short of it."""
        environment = self._environment
        storage = environment.storage
        cursors = storage.cursors()
        behind: Sequence[str] = [table for table in tables if cursors.get(table, 0) < upto]
        finished = True
        while behind:
            if stopping and stopping():
                return False
            after = min([cursors.get(table, 0) for table in behind])
            end = min(upto, after + BATCH)
            healthy = project(environment, self.failures, storage.read(after, end), behind)
            finished &= healthy is behind
            if end == upto:
                break
            behind, cursors = healthy, storage.cursors()
        return finished

    def react(self, kind: str, after: int, upto: int, stopping: Callable[[], bool] | None = None) -> bool:
        """Bring the policies or the process managers from their cursor to a position. False if they stopped short."""
        storage = self._environment.storage
        if after < upto and not self._environment.wiring.listeners[kind]:
            after = upto - 1  # With no handlers, only the cursor moves.
        for start in range(after, upto, BATCH):
            if stopping and stopping():
                return False
            if not self.reactor.react(kind, storage.read(start, min(upto, start + BATCH)), stopping):
                return False
        return True

    def fire(self, timer: Timer) -> bool:
        """False if its `decide` raised, which leaves it pending."""
        try:
            positions = self._timers.fire(timer)
        except Exception as error:
            self.failures.add(timer, error)
            return False
        if self.reactor.chains:
            self.reactor.chains.fired(timer, positions)
        return True

    def waiting(self, cursor: str, after: int) -> Recorded | None:
        """The first event after a position that this cursor's handlers listen to."""
        storage, listening = self._environment.storage, self._environment.wiring.listeners[cursor]
        last, size = storage.last_position(), 8
        while listening and after < last:
            for recorded in storage.read(after, min(last, after + size)):
                if recorded.event.__class__ in listening and not (recorded._history and cursor in _REACTIONS):
                    return recorded
            after, size = after + size, min(BATCH, size * 2)
        return None
