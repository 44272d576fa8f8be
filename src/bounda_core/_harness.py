"""What bounda_story needs beyond the public API: history, single deliveries, snapshots and the observer.

It is private to this distribution, and may change in any release.
"""

from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from math import inf
from typing import Any, NamedTuple, cast

from bounda_core._model.aggregate import Ref
from bounda_core._model.context import Service
from bounda_core._model.domain import Domain
from bounda_core._model.handlers import POLICY, PROCESS_MANAGER, PROJECTION, Kind
from bounda_core._model.messages import Event
from bounda_core._model.recorded import Recorded
from bounda_core._runtime.app import MAX_ITERATIONS, App
from bounda_core._runtime.clock import ManualClock
from bounda_core._runtime.observer import (
    Armed,
    Cancelled,
    Decided,
    Delivery,
    Fact,
    Failed,
    Handled,
    Observer,
    PassedOver,
    Reading,
)
from bounda_core._runtime.projector import project
from bounda_core._runtime.rows import Rows
from bounda_core._stores.memory import MemoryStorage
from bounda_core._stores.protocol import Store, Timer

__all__ = [
    "Armed",
    "Cancelled",
    "Decided",
    "Delivery",
    "Fact",
    "Failed",
    "Handled",
    "Harness",
    "PassedOver",
    "Reading",
    "Rows",
    "Snapshot",
    "Store",
    "Timer",
]


class Snapshot(NamedTuple):
    storage: MemoryStorage
    states: dict[str, tuple[Ref, int, Any]]
    now: datetime


class Harness:
    """An observed app on a manual clock, with the controls that a test needs. No method raises a handler's failure."""

    def __init__(self, domain: Domain, store: Store | None, start: datetime, observer: Observer, twice: bool) -> None:
        self.clock = ManualClock(start)
        self._domain, self._observer, self._twice = domain, observer, twice
        self._boot(App(domain, clock=self.clock, store=store))
        self.wiring = domain._wiring

    def _boot(self, app: App[ManualClock]) -> None:
        self.app = app
        self._environment, self._dispatcher, self._storage = app._environment, app._dispatcher, app._environment.storage
        self._environment.observe(self._observer)
        self._dispatcher.reactor.twice = self._twice

    def restart(self, *, keep_failures: bool = False) -> None:
        environment, failures = self._environment, self._dispatcher.failures
        self.app.stop()
        self._boot(App(self._domain, clock=self.clock, store=environment.store))
        self._environment.services = environment.services
        if keep_failures:
            self._dispatcher.failures.take_over(failures)

    def provide(self, service: Service[Any], value: object) -> None:
        self._environment.provide(service, value)

    def services(self) -> dict[Service[Any], object]:
        return self._environment.services

    def is_blank(self) -> bool:
        """Nothing was ever recorded or scheduled."""
        return not (self._storage.last_position() or self._storage.armings())

    def set_time(self, time: datetime) -> None:
        """Backwards too."""
        self.clock._now = time

    def record_history(self, ref: Ref, event: Event) -> Recorded:
        return self.app._commands.record_history(ref, event)

    def has_work(self) -> bool:
        """An event is waiting, or a timer is due."""
        timer = self._storage.next_timer(None)
        if timer is not None and timer.at <= self.clock._now:
            return True
        return self.wiring.slowest(self._storage.cursors()) < self._storage.last_position()

    def drain(self) -> None:
        self._dispatcher.drain(MAX_ITERATIONS)

    def stuck(self) -> list[Failed]:
        return list(self._dispatcher.failures.current().values())

    def first_timer(self) -> Timer | None:
        return self._storage.next_timer(None)

    def first_timer_after(self, time: datetime) -> Timer | None:
        return self._storage.next_timer((time, inf))

    def timer(self, ref: Ref, command_id: str) -> Timer | str | None:
        """The pending timer, or "executed" or "cancelled"."""
        self.wiring.check_ref(ref)
        return self._storage.timer(ref, command_id)

    def fire(self, timer: Timer) -> None:
        with self._dispatcher:
            self._dispatcher.fire(timer)

    def waiting(self, kind: Kind) -> Recorded | None:
        """The next event that this kind of subscriber listens to."""
        cursors, first = self._storage.cursors(), None
        for cursor in self.wiring.cursors[kind]:
            found = self._dispatcher.waiting(cursor, cursors.get(cursor, 0))
            if found and (first is None or found.position < first.position):
                first = found
        return first

    def waiting_behind(self, delivery: Delivery) -> Recorded | None:
        """The next event after this one for the same cursor."""
        return self._dispatcher.waiting(delivery.handler.cursor, delivery.recorded.position)

    def deliver(self, kind: Kind, recorded: Recorded, *, crash: bool = False) -> None:
        """Bring a kind of subscriber up to this event. With `crash`, run its handlers on it and keep no progress."""
        dispatcher, tables = self._dispatcher, self.wiring.cursors[PROJECTION]
        with dispatcher:
            if kind == PROJECTION and crash:
                project(self._environment, dispatcher.failures, [recorded], tables, commit=False)
                return
            dispatcher.project(tables, recorded.position)
            if kind == PROJECTION:
                return
            if crash:
                dispatcher.reactor.attempt(self.wiring.listeners[kind][type(recorded.event)], recorded, {})
            else:
                dispatcher.react(kind, self._storage.cursors().get(kind, 0), recorded.position)

    def catch_up_projections(self) -> None:
        with self._dispatcher:
            self._dispatcher.project(self.wiring.cursors[PROJECTION], self._storage.last_position())

    def redeliver(self, count: int) -> None:
        """Put the policies' cursor back before the last `count` events that they handled, and bring it forward."""
        storage, listening = self._storage, self.wiring.listeners[POLICY]
        with self._dispatcher:
            start = cursor = storage.cursors().get(POLICY, 0)
            for position in range(cursor, 0, -1):
                if not (count and listening):
                    break
                [recorded] = storage.read(position - 1, position)
                if type(recorded.event) in listening and not recorded._history:
                    start, count = position - 1, count - 1
            if start < cursor:
                storage.advance(POLICY, start)
                self._dispatcher.react(POLICY, start, cursor)

    def loaded_states(self) -> Iterator[tuple[Ref, Any, Any]]:
        """Each instance that the app holds a current state of, with that state and the state that a replay gives."""
        commands = self.app._commands
        for ref, _, _ in list(commands.states.values()):
            yield ref, commands.state(ref), commands.replay(ref)

    # The rest works only on a MemoryStore.

    def snapshot(self) -> Snapshot:
        copy = MemoryStorage()
        copy.copy_from(cast(MemoryStorage, self._storage))
        return Snapshot(copy, self.app._commands.states.copy(), self.clock.now())

    def restore(self, snapshot: Snapshot) -> None:
        cast(MemoryStorage, self._storage).copy_from(snapshot.storage)
        self.app._commands.states = snapshot.states.copy()
        self.set_time(snapshot.now)

    def contents(self, since: int, readings: set[Reading], digest: Callable[[Any], Hashable]) -> list[Hashable]:
        """All in the store that can still have an effect, beyond its first `since` events.

        How the events of different instances interleave, and when handled ones were recorded, is left out unless
        it is among the `readings`, since nothing else can show it.
        """
        storage = cast(MemoryStorage, self._storage)
        fresh, timers = storage.log[since:], storage.timers(None)
        if "envelopes" in readings:
            past: Hashable = tuple([(r.source._key, digest(r.event), r.at, r.command_id) for r in fresh])
        elif "order" in readings:
            past = tuple([(r.source._key, digest(r.event)) for r in fresh])
        else:
            past = frozenset([(r.source._key, r.version, digest(r.event)) for r in fresh])
        # The calls of a reaction can only be repeated while its event is next. Those of senders, at 0, at any time.
        repeatable = {0}
        queues = []
        for cursor, listening in self.wiring.listeners.items():
            ahead = storage.log[storage.positions.get(cursor, 0) :] if listening else []
            queue = [r for r in ahead if type(r.event) in listening]
            if cursor in (POLICY, PROCESS_MANAGER):
                queue = [r for r in queue if not r._history]
                repeatable.update(r.position for r in queue[:1])
            queues.append(tuple([(r.source._key, r.version, r.position, r.at, r.command_id) for r in queue]))
        return [
            past,
            tuple(queues),
            frozenset(storage.positions.items()) if "lag" in readings else None,
            frozenset([(key, digest(outcome)) for key, outcome in storage.outcomes.items() if key[0] in repeatable]),
            frozenset([(name, key, digest(row)) for name, rows in storage.tables.items() for key, row in rows.items()]),
            tuple([(t.ref._key, t.command_id, t.at, digest(t.command), digest(t._context)) for t in timers]),
            frozenset(storage.ended.items()),
        ]

    def last_position(self) -> int:
        return self._storage.last_position()
