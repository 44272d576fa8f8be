"""Deciding commands."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from attrs import Factory, define, frozen

from bounda_core._codec.stored import Decision
from bounda_core._model.aggregate import Ref, check_id
from bounda_core._model.context import Context, ContextValues, check_context
from bounda_core._model.equality import same_message
from bounda_core._model.errors import DefinitionError
from bounda_core._model.excerpts import brief
from bounda_core._model.handlers import Decider
from bounda_core._model.messages import Command, Event, Rejection, fresh
from bounda_core._model.recorded import Recorded
from bounda_core._model.signatures import name_of
from bounda_core._model.values import detached, is_immutable
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Decided, Delivery
from bounda_core._runtime.invocation import Effects, Raised, effects_allowed, running
from bounda_core._runtime.states import Loaded, States
from bounda_core._stores.records import CallId, EventRecord, Origin

NO_CONTEXT: ContextValues = {}


@frozen
class Receipt:
    """The events that a command recorded, and the instance's version after them."""

    events: list[Event]
    version: int


@define(eq=False)
class Result:
    """What one write made of a command. If it was `repeated`, nothing is new and `events` are the first ones again."""

    version: int
    rejection: Rejection | None = None
    events: list[Event] = Factory(list)
    records: Sequence[EventRecord] = ()
    loaded: Loaded | None = None
    repeated: bool = False

    def receipt(self) -> Receipt:
        """What the sender gets. A rejection is raised."""
        if self.rejection is not None:
            raise fresh(detached(self.rejection))
        return Receipt(self.events, self.version)


class Commands:
    __slots__ = ("_environment", "_states")

    def __init__(self, environment: Environment, states: States) -> None:
        self._environment = environment
        self._states = states

    def send(
        self,
        ref: Ref,
        command: Command,
        context: ContextValues | None,
        command_id: str | None,
        by: Delivery | None = None,
        call: CallId | None = None,
    ) -> Result:
        environment = self._environment
        decider = environment.wiring.decider(ref, command)
        effects = effects_allowed("send", environment.store) if running.inside else None
        values = check_context(context) if context else NO_CONTEXT
        if command_id is None and call is None:
            result = self.write(ref, partial(self.decide, decider, ref, command, values, None, effects))
        else:
            chosen = None if command_id is None else CallId(0, ref.key, check_id(command_id, "command_id"))
            work = partial(self._decide_once, decider, ref, command, values, chosen, call, effects, by)
            result = self.write(ref, work)
        if environment.instruments:
            records = [*map(environment.codec.recorded, result.records)]
            fact = Decided(by, ref, command, records, result.rejection, result.repeated, call and call.id)
            environment.instruments.note(fact)
        return result

    def write(self, ref: Ref, work: Callable[[], Result]) -> Result:
        """Commit work that may append to this instance, and only then cache its new state."""
        environment = self._environment
        try:
            result = environment.storage.write(work, instance=ref.key)
        except BaseException:
            # An `evolve` that works in place has changed the cached state, by events that were not kept.
            self._states.cache.pop(ref.key, None)
            raise
        if result.loaded is not None:
            self._states.cache[ref.key] = result.loaded
            if environment.wake:
                environment.wake()
        return result

    def _decide_once(
        self,
        decider: Decider,
        ref: Ref,
        command: Command,
        context: ContextValues,
        chosen: CallId | None,
        call: CallId | None,
        effects: Effects | None,
        by: Delivery | None,
    ) -> Result:
        """Decide unless the id that the sender chose, or that of a reaction's call, is known."""
        environment = self._environment
        if call and isinstance(known := environment.recall(call), Decision):
            return self._repeat(ref, known)
        if chosen and isinstance(known := environment.recall(chosen), Decision):
            if not same_message(known.command, command):
                raise ValueError(
                    f"The command_id {chosen.id!r} on {ref} already stands for {brief(known.command)}, "
                    f"not {brief(command)}. Give a different command a different id."
                )
            if call:
                environment.remember(call, known._replace(command=None))
            return self._repeat(ref, known)
        named = chosen or call
        result = self.decide(decider, ref, command, context, named and named.id, effects, by.origin if by else None)
        if chosen:
            environment.remember(
                chosen, Decision(detached(command), result.version, len(result.events), result.rejection)
            )
        if call:
            environment.remember(call, Decision(None, result.version, len(result.events), result.rejection))
        return result

    def _repeat(self, ref: Ref, known: Decision) -> Result:
        environment = self._environment
        records = islice(environment.storage.events.of(ref.key, known.version - known.recorded), known.recorded)
        events = [detached(environment.codec.recorded(record).event) for record in records]
        return Result(known.version, known.rejection, events, repeated=True)

    def decide(
        self,
        decider: Decider,
        ref: Ref,
        command: Command,
        context: ContextValues,
        command_id: str | None,
        effects: Effects | None = None,
        origin: Origin | None = None,
    ) -> Result:
        """Decide and append. Call it inside `write`."""
        environment = self._environment
        _, version, state = self._states.load(ref)
        now = environment.clock.now()
        arguments = (state, command, Context(ref.id, now, context)) if decider.takes_context else (state, command)
        outcome = environment.invoke(decider, None, arguments)
        if type(outcome) is Raised:
            if not isinstance(outcome.error, Rejection):
                raise outcome.error
            outcome = fresh(outcome.error)
        if outcome.__class__ in decider.rejections:
            return Result(version, detached(outcome))
        events = (outcome,) if outcome.__class__ in decider.events else _listed_events(decider, outcome)
        if not events:
            return Result(version)
        origin = origin if effects is None else effects.origin
        result = self._append(ref, version, state, events, now, command_id, origin)
        if effects is not None:
            effects.recorded(result.records)
        return result

    def _append(
        self,
        ref: Ref,
        version: int,
        state: Any,
        events: Sequence[Event],
        at: datetime,
        id: str | None = None,
        origin: Origin | None = None,
        history: bool = False,
    ) -> Result:
        environment = self._environment
        given, written = [], []
        for event in events:
            if is_immutable(event):
                given.append(event)
            else:  # The sender may still hold a list that is in the event, and may change one that is in the receipt.
                given.append(detached(event))
                event = detached(event)
            state = self._states.evolve(ref, state, event)
            written.append(environment.codec.write_message(event))
        id = id or f"{ref.key}@{version + 1}"
        records = environment.storage.events.append(ref.key, version, written, at, id, history, origin)
        version += len(records)
        return Result(version, None, given, records, (ref, version, state))

    def record_history(self, ref: Ref, event: Event) -> Recorded:
        """Append an event that no command decided, and that nothing will react to."""
        environment = self._environment
        environment.wiring.check_event(ref, event)
        result = self.write(
            ref, lambda: self._append(*self._states.load(ref), [event], environment.clock.now(), history=True)
        )
        return environment.codec.recorded(result.records[0])

    def record_stored(self, ref: Ref, name: str, text: str) -> Recorded:
        """As `record_history`, for an event as an earlier release would have stored it."""
        environment = self._environment
        event, written = environment.codec.history(ref.key, name, text)

        def append() -> Result:
            _, version, state = self._states.load(ref)
            loaded, id = (ref, version + 1, self._states.evolve(ref, state, event)), f"{ref.key}@{version + 1}"
            records = environment.storage.events.append(ref.key, version, [written], environment.clock.now(), id, True)
            return Result(version + 1, records=records, loaded=loaded)

        return environment.codec.recorded(self.write(ref, append).records[0])


def _listed_events(decider: Decider, outcome: object) -> Sequence[Event]:
    """The events of any outcome but a single declared event or rejection."""
    if isinstance(outcome, list | tuple):
        strays = [item for item in outcome if item.__class__ not in decider.events]
        if not strays and (outcome or decider.may_be_list or decider.may_be_none):
            return outcome
        if strays and isinstance(strays[0], Rejection):
            raise DefinitionError(
                f"{decider.label} returned {brief(strays[0])} in a list. Return a rejection by itself."
            )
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
        f"{decider.label} ended {decider.command.__name__} with {brief(outcome)}, "
        f"which its return annotation does not list. {remedy}"
    )
