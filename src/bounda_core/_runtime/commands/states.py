"""The states of aggregate instances: folded from their events, and cached.

A command needs its instance's latest state inside its write, while other writers wait. So a transaction only folds in
the few events that a cached state lacks. For anything longer it raises FarBehind, and its caller leaves the
transaction, has the history replayed, and tries again.

A cached state is never changed. If it can change at all, each `decide`, each run of events and each reader gets a copy.
One whose events `forget` has rewritten since, in whichever process, is dropped when it is next loaded.
"""

import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from operator import attrgetter
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from attrs import define

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.messages import Event
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.copies import Copier, is_flat
from bounda_core._model.values.excerpts import brief
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Invoke, Raised, unwrap
from bounda_core._stores.interrupts import holding_lock
from bounda_core._stores.protocol import StoreError, is_full, next_batch
from bounda_core._stores.records import EventRecord

_MOST_CACHED = 100_000
_MOST_FOLDED_IN_A_TRANSACTION = 100
_EVENTS_IN_A_READ = 1000
_DATA = attrgetter("data")

# By process, app and instance. The process is part of it, since a fork may copy a lock that another thread holds.
_replay_locks: WeakValueDictionary[tuple[int, int, str], Any] = WeakValueDictionary()


@define(eq=False)
class Loaded:
    """An instance's state at one version."""

    ref: Ref
    version: int
    state: Any
    # True once it is known that nothing in the state can change, which spares looking through it again.
    is_constant: bool = False
    # When its last event was recorded.
    at: datetime | None = None
    # How often its events had been rewritten before the first was read, and a revision at which that still held.
    erasures: int = 0
    revision: int = -1

    def lend(self) -> Any:
        """The state, for somebody who may do anything to it."""
        if self.is_constant:
            return self.state
        copier = self.copier()
        state = copier.copy(self.state)
        self.is_constant = state is self.state and not copier.has_shared
        return state

    def copier(self) -> Copier:
        # A class that makes a new state for each instance has no instances that are known by their identity.
        initial = self.ref.aggregate.declared.initial
        return Copier(initial if isinstance(initial, type) else None)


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
        state = self.latest(ref).lend()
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
                    loaded = self._cached_or_first(ref)
                    with suppress(FarBehind):
                        return self._fold(loaded, [*storage.events.of(ref.key, loaded.version)])
                    continue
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
        storage = self._environment.storage
        most = None if replayed else _MOST_FOLDED_IN_A_TRANSACTION + 1
        news = [*islice(storage.events.of(ref.key, loaded.version), most)]
        revision = storage.erasing.revision() if self._environment.may_forget else loaded.revision
        if revision != loaded.revision:
            if self._environment.subjects.erasures_of(ref.key) != loaded.erasures:
                self.cache.pop(ref.key, None)
                raise FarBehind
            loaded.revision = revision
        if len(news) == most:
            raise FarBehind
        return self._fold(loaded, news) if news else loaded

    def _cached_or_first(self, ref: Ref) -> Loaded:
        loaded = self.cache.get(ref.key)
        if loaded is None:
            loaded = self._initial(ref)
            loaded.erasures = self._environment.subjects.erasures_so_far(ref.key)
        return loaded

    def replay(self, ref: Ref) -> None:
        """Bring the cached state up to date, outside any transaction. Threads that need one instance share the work."""
        lock = _replay_locks.setdefault((os.getpid(), id(self), ref.key), RLock())
        holding_lock(lock, self._replay, ref)

    def _replay(self, ref: Ref) -> None:
        storage = self._environment.storage
        loaded = self._cached_or_first(ref)
        records = storage.read(lambda: iter(storage.events.of(ref.key, loaded.version)))
        page = storage.read(next_batch, records, _EVENTS_IN_A_READ, _DATA)
        if loaded.version and len(page) <= _MOST_FOLDED_IN_A_TRANSACTION and not is_full(page, _DATA):
            return  # Another thread has done it meanwhile.
        with suppress(FarBehind):  # Another thread has taken the state. The caller will find that out.
            while page:
                loaded = self._fold(loaded, page)
                page = storage.read(next_batch, records, _EVENTS_IN_A_READ, _DATA)

    def _fold(self, loaded: Loaded, records: list[EventRecord]) -> Loaded:
        at = records[-1].at if records else loaded.at
        loaded = self.after(loaded, self._events(records))
        loaded.at = at
        self.keep(loaded)
        return loaded

    def _events(self, records: Iterable[EventRecord]) -> Iterator[Event]:
        read = self._environment.codec.read_message
        return (read(record.ref, record.name, record.data) for record in records)

    def _initial(self, ref: Ref) -> Loaded:
        environment = self._environment
        environment.codec.keep(ref)
        return Loaded(ref, 0, unwrap(environment.invoke(environment.wiring.initials[ref.aggregate], None, ())))

    def after(self, loaded: Loaded, events: Iterable[Event]) -> Loaded:
        """The state after these events, which nobody else may hold. `loaded` stays as it is, or leaves the cache."""
        state = loaded.state
        if not loaded.is_constant:
            copier = loaded.copier()
            state = copier.copy(state)
            if copier.has_shared and loaded.version:
                self._take(loaded)
        return self._evolve(loaded, state, events, self._environment.invoke)

    def _take(self, loaded: Loaded) -> None:
        """An `evolve` may change a part that could not be copied, so only one thread may go on from this state."""
        key = loaded.ref.key
        if self.cache.get(key) is not loaded or self.cache.pop(key, None) is not loaded:
            raise FarBehind

    def _evolve(self, loaded: Loaded, state: Any, events: Iterable[Event], invoke: Invoke) -> Loaded:
        wiring = self._environment.wiring
        version = loaded.version
        is_constant = loaded.is_constant
        for event in events:
            evolver = wiring.evolvers.get(event.__class__)
            if evolver is None:
                raise StoreError(
                    f"{loaded.ref} has recorded {brief(event)}, which the domain {wiring.name} no longer has."
                )
            result = invoke(evolver, None, (state, event))
            if type(result) is Raised:
                raise result.error
            if result is None:
                raise DefinitionError(
                    f"{evolver.label} returned None for {brief(event)}. It must return the next state."
                )
            if is_flat(result):
                state = result
                is_constant = True
            else:
                # It may hold a list that others hold too, such as a default, for the next `evolve` to change.
                copier = Copier()
                state = copier.copy_new_parts(result, state)
                is_constant = is_constant and state is result and not copier.has_shared
            version += 1
        return Loaded(loaded.ref, version, state, is_constant, None, loaded.erasures, loaded.revision)

    def keep(self, loaded: Loaded) -> None:
        cache = self.cache
        cache[loaded.ref.key] = loaded
        if len(cache) > _MOST_CACHED:
            with suppress(KeyError):  # Other threads have made room meanwhile.
                cache.popitem(last=False)

    def from_scratch(self, ref: Ref, invoke: Invoke) -> Any:
        """The state from the first event on, without the cache. The instance must have been loaded."""
        return self.fold_afresh(ref, self._environment.storage.events.of(ref.key, 0), invoke)

    def fold_afresh(self, ref: Ref, records: Iterable[EventRecord], invoke: Invoke) -> Any:
        first = Loaded(ref, 0, unwrap(invoke(self._environment.wiring.initials[ref.aggregate], None, ())))
        return self._evolve(first, first.lend(), self._events(records), invoke).state
