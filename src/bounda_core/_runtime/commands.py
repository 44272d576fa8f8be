"""Deciding commands, and loading the states that they are decided on."""

from collections.abc import Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

from attrs import frozen

from bounda_core._model.aggregate import Ref, check_id
from bounda_core._model.context import Context, ContextValues, check_context
from bounda_core._model.equality import same_message
from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import Decider
from bounda_core._model.messages import Command, Event, Rejection, fresh
from bounda_core._model.recorded import Recorded
from bounda_core._model.signatures import name_of
from bounda_core._runtime.environment import Environment, refuse_inside, running
from bounda_core._runtime.observer import Decided, Delivery
from bounda_core._stores.protocol import Call, Decision, StoreError

# The cache is emptied at this size, which bounds its memory. A state is then loaded again on its next use.
_MOST_CACHED_STATES = 100_000

NO_CONTEXT: ContextValues = {}
_EVENT = attrgetter("event")


@frozen
class Receipt:
    """The events that a command recorded, and the instance's version after them."""

    events: list[Event]
    version: int


class Commands:
    __slots__ = ("_environment", "states")

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        # Each loaded instance as (ref, version, state). Only touched under the storage's lock.
        self.states: dict[str, tuple[Ref, int, Any]] = {}

    def send(
        self,
        ref: Ref,
        command: Command,
        context: ContextValues | None,
        command_id: str | None,
        by: Delivery | None = None,
        call: Call | None = None,
    ) -> Receipt:
        environment = self._environment
        storage = environment.storage
        decider = environment.wiring.decider(ref, command)
        inside = running.handler
        if isinstance(inside, str):
            raise refuse_inside(inside, "send")
        values = check_context(context) if context else NO_CONTEXT
        chosen = None if command_id is None else Call(0, ref, check_id(command_id, "command_id"))
        known = None
        records: Sequence[Recorded] = ()
        with storage.lock:
            try:
                with storage.writing:
                    if call or chosen:
                        known = self._recall(call, chosen, command)
                    if known is None:
                        named = chosen or call
                        records, version, rejection = self.decide(decider, ref, command, values, named and named.id)
                        if chosen:
                            storage.remember(chosen, Decision(command, version, len(records), rejection))
                        if call:
                            storage.remember(call, Decision(None, version, len(records), rejection))
            except BaseException:
                self.states.pop(ref._key, None)
                raise
            if known is None:
                events = [*map(_EVENT, records)]
            else:
                version, rejection = known.version, known.rejection
                events = [*map(_EVENT, islice(storage.stream(ref, version - known.recorded), known.recorded))]
        if inside is not None and inside._environment.store is environment.store:
            inside._positions += [recorded.position for recorded in records]
        if environment.wake and records:
            environment.wake.set()
        if environment.observer:
            environment.observer.note(Decided(by, ref, command, records, rejection, known is not None))
        if rejection is not None:
            raise fresh(rejection)
        return Receipt(events, version)

    def _recall(self, call: Call | None, chosen: Call | None, command: Command) -> Decision | None:
        storage = self._environment.storage
        if call and isinstance(known := storage.recall(call), Decision):
            return known
        if not (chosen and isinstance(known := storage.recall(chosen), Decision)):
            return None
        if not same_message(known.command, command):
            raise ValueError(
                f"The command_id {chosen.id!r} on {chosen.ref} already stands for {known.command!r}, "
                f"not {command!r}. Give a different command a different id."
            )
        if call:
            storage.remember(call, known._replace(command=None))
        return known

    def decide(
        self, decider: Decider, ref: Ref, command: Command, context: ContextValues, command_id: str | None
    ) -> tuple[Sequence[Recorded], int, Rejection | None]:
        """Decide and append. The caller is writing, and drops the cached state if the write fails."""
        environment = self._environment
        outer = running.handler
        try:
            version, state = self._load(ref)
            now = environment.clock.now()
            running.handler = decider.label
            try:
                if decider.takes_context:
                    outcome = environment.run(decider.function, state, command, Context(ref.id, now, context))
                else:
                    outcome = environment.run(decider.function, state, command)
            except Rejection as raised:
                outcome = fresh(raised)
            if outcome.__class__ in decider.events:
                events: Sequence[Event] = (outcome,)
            elif outcome.__class__ in decider.rejections:
                return (), version, outcome
            else:
                events = _listed_events(decider, outcome)
                if not events:
                    return (), version, None
            position = environment.storage.last_position()
            command_id = command_id or f"{ref._key}@{version + 1}"
            records = []
            for event in events:
                state = self._evolve(ref, state, event)
                version += 1
                position += 1
                records.append(Recorded(event, ref, version, position, now, command_id))
        finally:
            running.handler = outer
        environment.storage.append(records)
        self.states[ref._key] = ref, version, state
        return records, version, None

    def record_history(self, ref: Ref, event: Event) -> Recorded:
        """Append an event that no command decided, and that nothing will react to."""
        environment = self._environment
        storage = environment.storage
        environment.wiring.check_event(ref, event)
        outer = running.handler
        with storage.lock:
            try:
                with storage.writing:
                    version, state = self._load(ref)
                    state = self._evolve(ref, state, event)
                    position, now = storage.last_position() + 1, environment.clock.now()
                    recorded = Recorded(event, ref, version + 1, position, now, f"{ref._key}@{version + 1}", True)
                    storage.append([recorded])
            finally:
                running.handler = outer
            self.states[ref._key] = ref, version + 1, state
        return recorded

    def state(self, ref: Ref) -> Any:
        environment = self._environment
        environment.wiring.check_ref(ref)
        outer = running.handler
        with environment.storage.reading:
            try:
                state = self._load(ref)[1]
            finally:
                running.handler = outer
        if environment.observer:
            environment.observer.lend(state)
        return state

    def replay(self, ref: Ref) -> Any:
        """The state from the first event on, unobserved, leaving the cache alone. The instance must be loaded."""
        evolvers, state = self._environment.wiring.evolvers, ref.aggregate._initial()
        for recorded in self._environment.storage.stream(ref, 0):
            state = evolvers[recorded.event.__class__].function(state, recorded.event)
        return state

    def _load(self, ref: Ref) -> tuple[int, Any]:
        if cached := self.states.get(ref._key):
            _, version, state = cached
        else:
            version, state = 0, ref.aggregate._initial()
            if len(self.states) >= _MOST_CACHED_STATES:
                self.states.clear()
        # Another app on the same store may have appended since.
        for recorded in self._environment.storage.stream(ref, version):
            state = self._evolve(ref, state, recorded.event)
            version += 1
            self.states[ref._key] = ref, version, state
        return version, state

    def _evolve(self, ref: Ref, state: Any, event: Event) -> Any:
        """Leaves `running.handler` for the caller to put back."""
        environment = self._environment
        evolver = environment.wiring.evolvers.get(event.__class__)
        if evolver is None:
            raise StoreError(f"{ref} has recorded {event!r}, which the domain {environment.wiring.name} no longer has.")
        running.handler = evolver.label
        state = environment.run(evolver.function, state, event)
        if state is None:
            raise DefinitionError(f"{evolver.label} returned None for {event!r}. It must return the next state.")
        return state


def _listed_events(decider: Decider, outcome: object) -> Sequence[Event]:
    """The events of any outcome but a single declared event or rejection."""
    if isinstance(outcome, list | tuple):
        strays = [item for item in outcome if item.__class__ not in decider.events]
        if not strays and (outcome or decider.may_be_list or decider.may_be_none):
            return outcome
        if strays and isinstance(strays[0], Rejection):
            raise DefinitionError(f"{decider.label} returned {strays[0]!r} in a list. Return a rejection by itself.")
        outcome = strays[0] if strays else outcome
    elif outcome is None and decider.may_be_none:
        return ()
    if isinstance(outcome, type):
        remedy = f"That is a class: return an instance, {outcome.__name__}(...)."
    elif outcome is None or outcome == [] or isinstance(outcome, Event | Rejection):
        remedy = f"Add {name_of(type(outcome)) if isinstance(outcome, Event | Rejection) else None} to the annotation."
    else:
        remedy = "Return an event, a list of events, a rejection or None."
    raise DefinitionError(
        f"{decider.label} ended {decider.command.__name__} with {outcome!r}, "
        f"which its return annotation does not list. {remedy}"
    )
