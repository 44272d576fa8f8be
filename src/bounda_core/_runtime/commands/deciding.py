"""Deciding a command: load the state, decide, and append with the version expected, all in one write."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from attrs import frozen

from bounda_core._codec.stored import Decision
from bounda_core._model.declarations.aggregate import Ref, check_id
from bounda_core._model.declarations.context import Context, ContextValues, check_context
from bounda_core._model.declarations.messages import Command, Event, Rejection, fresh
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.metadata import Metadata
from bounda_core._model.recorded import Recorded
from bounda_core._model.values.copies import detached
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.handlers import Decider
from bounda_core._runtime.commands.repeats import Series, WatchedContext, recall_by_id, recall_by_place
from bounda_core._runtime.commands.states import FarBehind, Loaded, States
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Decided
from bounda_core._runtime.invocation import (
    FROM_OUTSIDE,
    ActiveReaction,
    Lineage,
    Raised,
    effects_allowed,
    lineage_of,
    running,
)
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import FROM_A_CALLER, CallId, EventRecord

NO_CONTEXT: ContextValues = {}


@frozen(slots=False)
class Receipt:
    """The events that a command recorded, and the instance's version after them."""

    events: list[Event]
    version: int
    # Of the instance's event at that version, among all events. 0 if it has none.
    position: int = 0


class Write:
    """One write to one instance. The work fills in how it ended."""

    __slots__ = ("events", "loaded", "position", "records", "ref", "rejection", "repeated", "replayed", "version")

    def __init__(self, ref: Ref) -> None:
        self.ref = ref
        self.version = 0
        # For a command that recorded nothing new. PostgreSQL only gives new events their positions as they commit.
        self.position = 0
        self.rejection: Rejection | None = None
        self.events: list[Event] = []
        self.records: Sequence[EventRecord] = ()
        # If so, nothing is new, and `events` are the first ones again.
        self.repeated = False
        # For the cache: whether the history was replayed for this write, and the state after the new events.
        self.replayed = False
        self.loaded: Loaded | None = None

    def receipt(self) -> Receipt:
        """What the sender gets. A rejection is raised."""
        if self.rejection is not None:
            raise fresh(detached(self.rejection))
        return Receipt(self.events, self.version, self.records[-1].position if self.records else self.position)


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
        by: ActiveReaction | None = None,
        series: Series | None = None,
        metadata: Metadata | None = None,
    ) -> Write:
        """`by` and `series` are given for a reaction's `ctx.send`."""
        environment = self._environment
        decider = environment.wiring.decider(ref, command)
        inside = effects_allowed("send", environment.store) if running.get() else None
        reaction = by or inside
        values = check_context(context) if context else NO_CONTEXT
        lineage = lineage_of(reaction, metadata)
        telemetry = environment.telemetry
        commit = self.write if telemetry is None else partial(telemetry.send, decider, self.write)
        if command_id is None and reaction is None:
            write = commit(ref, self.decide, decider, command, values, None, lineage)
        else:
            chosen = None if command_id is None else CallId(FROM_A_CALLER, ref.key, check_id(command_id, "command_id"))
            write = commit(ref, self._decide_once, decider, command, values, chosen, series, reaction, lineage)
        if environment.observers:
            records = [*map(environment.codec.recorded, write.records)]
            sender = by.delivery if by else None
            environment.tell(Decided(sender, ref, command, records, write.rejection, write.repeated))
        return write

    def write(self, ref: Ref, work: Callable[..., None], *arguments: Any) -> Write:
        """Commit work that may append to this instance, and only then cache its new state."""
        environment = self._environment
        write = Write(ref)
        while True:
            try:
                environment.storage.write(work, write, *arguments, instance=ref.key)
                if write.loaded is not None:
                    self._states.keep(write.loaded)
                break
            except FarBehind:
                write.replayed = True
            self._states.replay(ref)
        if environment.wake and write.loaded is not None:
            environment.wake()
        return write

    def _decide_once(
        self,
        write: Write,
        decider: Decider,
        command: Command,
        context: ContextValues,
        chosen: CallId | None,
        series: Series | None,
        reaction: ActiveReaction | None,
        lineage: Lineage,
    ) -> None:
        """Decide, unless the command is a repeat."""
        environment = self._environment
        if chosen:
            known = recall_by_id(environment, command, context, chosen, series)
            context = WatchedContext(context)
        else:
            known = recall_by_place(environment, command, series, Decision) if series else None
        if known:
            self._repeat(write, known)
            return
        call = chosen or (series.place if series else None)
        sent = detached(command) if call else None
        self.decide(write, decider, command, context, call and call.id, lineage)
        if reaction and write.records:
            environment.storage.events.once_placed(reaction.recorded, write.records)
        if call:
            decision = Decision(sent, write.version, len(write.events), write.rejection)
            if isinstance(context, WatchedContext):
                maker = series.maker if series else None
                decision = decision._replace(context=context.to_keep(environment), maker=maker)
            environment.known_calls.remember(call, decision)
        if reaction and environment.may_forget:
            position = reaction.delivery.recorded.position
            environment.subjects.after_send(position, write.ref.key, write.version, len(write.events), call)

    def _repeat(self, write: Write, known: Decision) -> None:
        environment = self._environment
        records = environment.storage.events.of(write.ref.key, known.version - known.recorded)
        write.events = [detached(environment.codec.recorded(r).event) for r in islice(records, known.recorded)]
        write.version = known.version
        write.position = self._position_at(write.ref, known.version) if known.rejection is None else 0
        write.rejection = known.rejection
        write.repeated = True

    def _position_at(self, ref: Ref, version: int) -> int:
        if not version:
            return 0
        return next(iter(self._environment.storage.events.of(ref.key, version - 1))).position

    def decide(
        self,
        write: Write,
        decider: Decider,
        command: Command,
        context: ContextValues,
        command_id: str | None,
        lineage: Lineage,
    ) -> None:
        """Decide and append. Call it inside `write`."""
        environment = self._environment
        loaded = self._states.load(write.ref, write.replayed)
        write.version = loaded.version
        now = environment.clock.now()
        # This clock may have been set back, or be behind another machine's.
        if loaded.at is not None and now < loaded.at and not environment.may_go_back_in_time:
            now = loaded.at
        arguments = loaded.lend(), detached(command)
        if decider.takes_context:
            outcome = environment.invoke(decider, None, (*arguments, Context(write.ref.id, now, context)))
        else:
            outcome = environment.invoke(decider, None, arguments)
        if type(outcome) is Raised:
            if not isinstance(outcome.error, Rejection):
                raise outcome.error
            outcome = fresh(outcome.error)
        if outcome.__class__ in decider.events:
            self._append(write, loaded, (outcome,), now, command_id, lineage)
        elif outcome.__class__ in decider.rejections:
            write.rejection = detached(outcome)
        elif events := _listed_events(decider, outcome):
            self._append(write, loaded, events, now, command_id, lineage)
        else:
            write.position = self._position_at(write.ref, loaded.version)

    def _append(
        self,
        write: Write,
        loaded: Loaded,
        events: Sequence[Event],
        at: datetime,
        command_id: str | None,
        lineage: Lineage,
        history: bool = False,
        stored_as: tuple[str, Any] | None = None,
    ) -> None:
        environment = self._environment
        ref = write.ref
        written = []
        # `evolve` gets each event as a replay will, or the state would be another one after a restart.
        as_read = []
        for_the_sender = []
        try:
            for event in events:
                stored, event = (stored_as, detached(event)) if stored_as else environment.codec.write_event(event)
                written.append(stored)
                as_read.append(event)
                for_the_sender.append(detached(event))
        except StoreError:
            # If `evolve` cannot use the event either, its error says more.
            self._states.after(loaded, map(detached, events))
            raise
        evolved = self._states.after(loaded, as_read)
        command_id = command_id or f"{ref.key}@{loaded.version + 1}"
        # A system that was given this event's idempotency keys must not know them from another store, or from an
        # event that a restore has taken away.
        salt = environment.fixed_salt or os.urandom(12).hex()
        origin, metadata = lineage
        trace = environment.telemetry.current_trace() if environment.telemetry else None
        write.records = environment.storage.events.append(
            ref.key, loaded.version, written, at, command_id, history, origin, salt, metadata, trace
        )
        if environment.may_forget:
            environment.subjects.file_events(ref.key, loaded.version, as_read)
        write.events = for_the_sender
        write.version = evolved.version
        evolved.at = at
        write.loaded = evolved

    def record_history(self, ref: Ref, event: Event, stored_as: tuple[str, Any] | None = None) -> Recorded:
        """Append an event that no command decided, and that nothing will react to."""
        environment = self._environment
        environment.wiring.check_event(ref, event)

        def append(write: Write) -> None:
            loaded = self._states.load(ref, write.replayed)
            self._append(write, loaded, [event], environment.clock.now(), None, FROM_OUTSIDE, True, stored_as)

        return environment.codec.recorded(self.write(ref, append).records[0])

    def record_stored(self, ref: Ref, name: str, text: str) -> Recorded:
        """As `record_history`, for an event as an earlier release would have stored it."""
        return self.record_history(ref, *self._environment.codec.history(ref.key, name, text))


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
