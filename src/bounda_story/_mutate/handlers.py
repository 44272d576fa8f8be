"""Where mutants act: between one story's runtime and the functions of its domain."""

from collections.abc import Callable, Mapping
from typing import Any

from bounda_core import Event, Reaction
from bounda_core._model.equality import same_value
from bounda_core._model.handlers import POLICY, PROJECTION, Decider, Evolver, Handler, Subscription
from bounda_core._model.shapes import fields_of
from bounda_core._testing.facts import Effects, invoke
from bounda_story._mutate.calls import Calls
from bounda_story._mutate.meeting import Meeting
from bounda_story._mutate.mutant import Site, site_of
from bounda_story._mutate.trials import Trial
from bounda_story._story.stage import Stage

_MOST_FOLLOWED = 50


class Handlers:
    """It belongs to one story, so neither the domain nor any other app is changed."""

    def __init__(self, stage: Stage, trial: Trial, sites: dict[Handler, Site]) -> None:
        self._stage, self._trial, self._sites = stage, trial, sites
        # By id, the states that `evolve` gave during the latest step, with the fields changed since, for each event.
        self._step = 0
        self._evolved: dict[int, tuple[Any, list[set[str]]]] = {}

    def invoke(self, handler: Handler, effects: Effects | None, arguments: tuple[Any, ...]) -> Any:
        if not isinstance(handler, Decider | Evolver | Subscription):
            return invoke(handler, effects, arguments)
        if (site := self._sites.get(handler)) is None:
            site = self._sites[handler] = site_of(handler, self._stage.harness.wiring.name)
        concerned = self._trial.concerns(site)
        # Any reaction may be led to a service by what a mutant did elsewhere.
        if not (concerned or (effects and self._stage.harness.services())):
            return invoke(handler, effects, arguments)
        meeting = Meeting(self._stage, self._trial, site, concerned)
        altered: Callable[..., Any] = self._evolve if isinstance(handler, Evolver) else _ALTERED[type(handler)]
        return invoke(Handler(lambda *given: altered(meeting, handler, *given), handler.label), effects, arguments)

    def _evolve(self, meeting: Meeting, handler: Evolver, state: Any, event: Event) -> Any:
        evolved = handler.function(state, event)
        if evolved is state:
            return evolved
        # Ignoring an event that changes nothing is no change, and nothing could kill it.
        changes, changed, later = not same_value(state, evolved), _changed(state, evolved), set[str]()
        if self._step != len(self._stage.steps):
            self._step, self._evolved = len(self._stage.steps), {}
        _, earlier = self._evolved.pop(id(state), (None, []))
        for names in earlier:
            names.update(changed)
        self._evolved[id(evolved)] = evolved, [*earlier[:_MOST_FOLLOWED], later]
        if changes and meeting.meets("evolve", type(event).__name__, 0, "ignore", value=changed, result=later):
            return state
        return evolved


def _decide(meeting: Meeting, handler: Decider, *arguments: Any) -> Any:
    def altered(event: object) -> object:
        return meeting.alter("decide", type(event).__name__, 0, event) if isinstance(event, Event) else event

    outcome = handler.function(*arguments)
    return [*map(altered, outcome)] if isinstance(outcome, list | tuple) else altered(outcome)


def _changed(state: Any, evolved: Any) -> Mapping[str, Any]:
    before = fields_of(state)
    return {
        name: value
        for name, value in fields_of(evolved).items()
        if name not in before or not same_value(before[name], value)
    }


def _subscribe(meeting: Meeting, handler: Subscription, *arguments: Any) -> Any:
    event = arguments[0 if handler.kind == POLICY else 1]
    if meeting.meets("project" if handler.kind == PROJECTION else "react", type(event).__name__, 0, "ignore"):
        # A process manager that does nothing keeps its state.
        return None if handler.kind in (POLICY, PROJECTION) else arguments[0]
    if isinstance(ctx := arguments[-1], Reaction):
        arguments = *arguments[:-1], Calls(meeting, ctx).reaction()
    return handler.function(*arguments)


_ALTERED: dict[type, Callable[..., Any]] = {Decider: _decide, Subscription: _subscribe}
