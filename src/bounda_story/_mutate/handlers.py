"""Where mutants act: between one story's runtime and the functions of its domain."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from bounda_core import Event
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.masking import HIDDEN, secret_fields
from bounda_core._model.values.shapes import fields_of
from bounda_core._model.wiring.handlers import POLICY, PROJECTION, Decider, Evolver, Handler, Subscription
from bounda_core._testing.interceptors import (
    ActiveReaction,
    Call,
    Interceptor,
    Invoke,
    Proceed,
    Schedule,
    Send,
    Unschedule,
)
from bounda_story._mutate.calls import mutate_schedule, mutate_send, mutate_unschedule
from bounda_story._mutate.mutant import Site, site_of
from bounda_story._mutate.points import MutationPoints
from bounda_story._mutate.services import guard_read, mutate_call
from bounda_story._mutate.trials import Trial
from bounda_story._story.outside.boundary import CallService, ReadService
from bounda_story._story.stage import Stage

_MOST_FOLLOWED = 50


class Mutator(Interceptor):
    """It belongs to one story, so neither the domain nor any other app is changed."""

    def __init__(self, stage: Stage, trial: Trial, sites: dict[Handler, Site], story: int) -> None:
        self._story = story
        self._stage = stage
        self._trial = trial
        self._sites = sites
        self._reactions: WeakKeyDictionary[ActiveReaction, MutationPoints] = WeakKeyDictionary()
        # By id, the states that `evolve` gave during the latest step, with the fields changed since, for each event.
        self._step = 0
        self._evolved: dict[int, tuple[Any, list[set[str]]]] = {}

    def invoke(
        self, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
    ) -> Any:
        if not isinstance(handler, Decider | Evolver | Subscription):
            return proceed(handler, reaction, arguments)
        if handler not in self._sites:
            self._sites[handler] = site_of(handler, self._stage.harness.wiring.name)
        site = self._sites[handler]
        concerned = self._trial.concerns(site)
        # Any reaction may be led to a service by what a mutant did elsewhere.
        if not (concerned or reaction):
            return proceed(handler, reaction, arguments)
        points = MutationPoints(self._stage, self._trial, site, concerned, self._story)
        if reaction:
            points.reaction = reaction
            self._reactions[reaction] = points
        altered: Callable[..., Any] = self._evolve if isinstance(handler, Evolver) else _ALTERED[type(handler)]
        return proceed(Handler(partial(altered, points, handler), handler.label), reaction, arguments)

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        points = None if call.run is None else self._reactions.get(call.run)
        if points is not None:
            match call:
                case ReadService():
                    call = guard_read(points, call)
                case CallService():
                    return await mutate_call(points, proceed, call)
                case Send() if points.concerned:
                    return await mutate_send(points, proceed, call)
                case Schedule() if points.concerned:
                    return await mutate_schedule(points, proceed, call)
                case Unschedule() if points.concerned:
                    return await mutate_unschedule(points, proceed, call)
        return await proceed(call)

    def _evolve(self, points: MutationPoints, handler: Evolver, state: Any, event: Event) -> Any:
        evolved = handler.function(state, event)
        if evolved is state:
            return evolved
        # Ignoring an event that changes nothing is no change, and nothing could kill it.
        changes = not same_value(state, evolved)
        changed = _changed(state, evolved)
        later = set[str]()
        if self._step != len(self._stage.steps):
            self._step = len(self._stage.steps)
            self._evolved = {}
        _, earlier = self._evolved.pop(id(state), (None, []))
        for names in earlier:
            names.update(changed)
        self._evolved[id(evolved)] = evolved, [*earlier[:_MOST_FOLLOWED], later]
        if changes and points.meets("evolve", type(event).__name__, 0, "ignore", value=changed, result=later):
            return state
        return evolved


def _decide(points: MutationPoints, handler: Decider, *arguments: Any) -> Any:
    def altered(event: object) -> object:
        return points.alter("decide", type(event).__name__, 0, event) if isinstance(event, Event) else event

    outcome = handler.function(*arguments)
    return [*map(altered, outcome)] if isinstance(outcome, list | tuple) else altered(outcome)


def _changed(state: Any, evolved: Any) -> Mapping[str, Any]:
    before = fields_of(state)
    return {
        name: HIDDEN if name in secret_fields(type(evolved)) else value
        for name, value in fields_of(evolved).items()
        if name not in before or not same_value(before[name], value)
    }


def _subscribe(points: MutationPoints, handler: Subscription, *arguments: Any) -> Any:
    event = arguments[0 if handler.kind == POLICY else 1]
    if points.meets("project" if handler.kind == PROJECTION else "react", type(event).__name__, 0, "ignore"):
        # A process manager that does nothing keeps its state.
        return None if handler.kind in (POLICY, PROJECTION) else arguments[0]
    return handler.function(*arguments)


_ALTERED: dict[type, Callable[..., Any]] = {Decider: _decide, Subscription: _subscribe}
