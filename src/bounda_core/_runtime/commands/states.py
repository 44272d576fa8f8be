"""The states of aggregate instances: folded from their events, and cached.

A command needs its instance's latest state inside its write, while other writers wait. So a transaction only folds in
the few events that a cached state lacks. For anything longer it raises FarBehind, and its caller leaves the
transaction, has the history replayed, and tries again.
"""

import os
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from attrs import define

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.messages import Event
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.copies import is_immutable
from bounda_core._model.values.excerpts import brief
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Invoke, Raised, unwrap
from bounda_core._stores.interrupts import holding_lock
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import EventRecord

_MOST_CACHED = 100_000
_MOST_FOLDED_IN_A_TRANSACTION = 100
_EVENTS_IN_A_READ = 1000

# By process, app and instance. The process is part of it, since a fork may copy a lock that another thread holds.
_replay_locks: WeakValueDictionary[tuple[int, int, str], Any] = WeakValueDictionary()


@define(eq=False)
class Loaded:
    """An instance's state at one version."""

    ref: Ref
    version: int
    state: Any


class FarBehind(Exception):
    """The instance has more events to fold than others should have to wait for."""


class States:
    """The cache holds only what is committed. An entry may be stale, since loading reads the events after it."""

    __slots__ = ("_environment", "cache")

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        # The entry that was used longest ago is first.
        self.cache: OrderedDict[str, Loaded] = OrderedDict()

    def current(self, ref: Ref) -> Any:
        environment = self._environment
        environment.wiring.check_ref(ref)
        state = self.latest(ref).state
        for observer in environment.observers:
            observer.lend(state)
        return state

    def latest(self, ref: Ref) -> Loaded:
        storage = self._environment.storage
        replayed = False
        while True:
            try:
                return storage.read(self.load, ref, replayed)
            except FarBehind:
                if storage.in_transaction():  # It is the caller's, as when `decide` asks for a state, so it must wait.
                    loaded = self.cache.get(ref.key) or self._initial(ref)
                    return self._fold(loaded, storage.events.of(ref.key, loaded.version))
            self.replay(ref)
            replayed = True

    def load(self, ref: Ref, replayed: bool) -> Loaded:
        """Call it in a transaction that has not appended to this instance.

        Once the caller has `replayed`, any number of new events is folded. Otherwise a busy instance could outrun it.
        """
        try:
            self.cache.move_to_end(ref.key)
            loaded = self.cache[ref.key]
        except KeyError:
            if any(self._environment.storage.events.of(ref.key, 0)):
                raise FarBehind from None
            return self._initial(ref)
        news = []
        for record in self._environment.storage.events.of(ref.key, loaded.version):
            news.append(record)
            if len(news) > _MOST_FOLDED_IN_A_TRANSACTION and not replayed:
                raise FarBehind
        return self._fold(loaded, news) if news else loaded

    def replay(self, ref: Ref) -> None:
        """Bring the cached state up to date, outside any transaction. Threads that need one instance share the work."""
        lock = _replay_locks.setdefault((os.getpid(), id(self), ref.key), RLock())
        holding_lock(lock, self._replay, ref)

    def _replay(self, ref: Ref) -> None:
        storage = self._environment.storage
        loaded = self.cache.get(ref.key) or self._initial(ref)
        records = storage.read(lambda: iter(storage.events.of(ref.key, loaded.version)))
        page: list[EventRecord] = storage.read(list, islice(records, _EVENTS_IN_A_READ))
        if loaded.version and len(page) <= _MOST_FOLDED_IN_A_TRANSACTION:
            return  # Another thread has done it meanwhile.
        # An `evolve` may work in place, so no other thread may fold this state until it is back in the cache.
        self.cache.pop(ref.key, None)
        try:
            while page:
                for record in page:
                    loaded = self._with(loaded, record)
                page = storage.read(list, islice(records, _EVENTS_IN_A_READ))
        except BaseException:
            if loaded.version and is_immutable(loaded.state):
                self.keep(loaded)
            raise
        self.keep(loaded)

    def _fold(self, loaded: Loaded, records: Iterable[EventRecord]) -> Loaded:
        try:
            for record in records:
                loaded = self._with(loaded, record)
                self.keep(loaded)
        except BaseException:
            self.forget_if_mutable(loaded.ref)
            raise
        return loaded

    def _initial(self, ref: Ref) -> Loaded:
        environment = self._environment
        environment.codec.keep(ref)
        return Loaded(ref, 0, unwrap(environment.invoke(environment.wiring.initials[ref.aggregate], None, ())))

    def _with(self, loaded: Loaded, record: EventRecord) -> Loaded:
        event = self._environment.codec.read_message(record.ref, record.name, record.data)
        return Loaded(loaded.ref, record.version, self.evolve(loaded.ref, loaded.state, event))

    def evolve(self, ref: Ref, state: Any, event: Event) -> Any:
        environment = self._environment
        evolver = environment.wiring.evolvers.get(event.__class__)
        if evolver is None:
            domain = environment.wiring.name
            raise StoreError(f"{ref} has recorded {brief(event)}, which the domain {domain} no longer has.")
        state = environment.invoke(evolver, None, (state, event))
        if type(state) is Raised:
            raise state.error
        if state is None:
            raise DefinitionError(f"{evolver.label} returned None for {brief(event)}. It must return the next state.")
        return state

    def keep(self, loaded: Loaded) -> None:
        cache = self.cache
        cache[loaded.ref.key] = loaded
        if len(cache) > _MOST_CACHED:
            with suppress(KeyError):  # Other threads have made room meanwhile.
                cache.popitem(last=False)

    def forget_if_mutable(self, ref: Ref) -> None:
        """An `evolve` ran for an event that does not count. If it works in place, it has spoiled the cached state."""
        loaded = self.cache.get(ref.key)
        if loaded is not None and not is_immutable(loaded.state):
            self.cache.pop(ref.key, None)

    def from_scratch(self, ref: Ref, invoke: Invoke) -> Any:
        """The state from the first event on, without the cache. The instance must have been loaded."""
        environment = self._environment
        state = unwrap(invoke(environment.wiring.initials[ref.aggregate], None, ()))
        for record in environment.storage.events.of(ref.key, 0):
            event = environment.codec.read_message(record.ref, record.name, record.data)
            state = unwrap(invoke(environment.wiring.evolvers[event.__class__], None, (state, event)))
        return state
