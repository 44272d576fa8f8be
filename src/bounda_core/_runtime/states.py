"""The states of aggregate instances: folded from their events, and cached."""

from typing import Any

from bounda_core._model.aggregate import Ref
from bounda_core._model.errors import DefinitionError
from bounda_core._model.excerpts import brief
from bounda_core._model.messages import Event
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Invoke, Raised, unwrap
from bounda_core._stores.protocol import StoreError

# The cache is emptied at this size, which bounds its memory. A state is then loaded again on its next use.
_MOST_CACHED = 100_000

# An instance, a version of it, and its state at that version.
Loaded = tuple[Ref, int, Any]


class States:
    """The cache holds only what is committed. An entry may be stale, since loading reads the events after it."""

    __slots__ = ("_environment", "cache")

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.cache: dict[str, Loaded] = {}

    def current(self, ref: Ref) -> Any:
        environment = self._environment
        environment.wiring.check_ref(ref)
        state = environment.storage.read(self.load, ref)[2]
        if environment.instruments:
            environment.instruments.lend(state)
        return state

    def load(self, ref: Ref) -> Loaded:
        """Call it in a transaction that has not appended to this instance."""
        environment = self._environment
        loaded = self.cache.get(ref.key)
        if loaded is None:
            loaded = ref, 0, unwrap(environment.invoke(environment.wiring.initials[ref.aggregate], None, ()))
            environment.codec.keep(ref)
            if len(self.cache) >= _MOST_CACHED:
                self.cache.clear()
        for record in environment.storage.events.of(ref.key, loaded[1]):
            event = environment.codec.read_message(record.ref, record.name, record.data)
            self.cache[ref.key] = loaded = ref, record.version, self.evolve(ref, loaded[2], event)
        return loaded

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

    def replay(self, ref: Ref, invoke: Invoke) -> Any:
        """The state from the first event on, past the cache and the instruments. The instance must be loaded."""
        environment = self._environment
        state = unwrap(invoke(environment.wiring.initials[ref.aggregate], None, ()))
        for record in environment.storage.events.of(ref.key, 0):
            event = environment.codec.read_message(record.ref, record.name, record.data)
            state = unwrap(invoke(environment.wiring.evolvers[event.__class__], None, (state, event)))
        return state
