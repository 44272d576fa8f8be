"""Why a race has too many states, judged from those that the search got to."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from bounda_story._race.complete.states import Space, State
from bounda_story._race.complete.worlds import PARTS
from bounda_story._race.tally import count_runs
from bounda_story._story.failure import Problem

_LEAST_FACTOR = 1.2
_MOST_CAUSES = 4
_READERS = {
    "order": "reads a receipt's position, or calls app.events() with no ref",
    "envelopes": "calls app.history, app.read or app.rebuild",
    "lag": "calls app.get_lag",
    "timers": "calls app.timers() with no ref",
    "places": "reads the position, the command_id, the metadata or the cause of a Recorded",
    "clock": "moves the clock",
    "rows": "runs a query before the end of a run",
}


class _Cause(NamedTuple):
    factor: float
    what: str
    remedy: str


def cut_short(space: Space, max_states: int, states: list[State], runs: int) -> Problem:
    causes = sorted(_causes(space, set(states)), reverse=True)
    causes = [cause for cause in causes if cause.factor >= _LEAST_FACTOR][:_MOST_CAUSES]
    details = [f"{count_runs(runs)} had finished, none with a failure"]
    if causes:
        details.append("what multiplied the states so far, and what to cut:")
        details += [f"  x{cause.factor:.1f}  {cause.what}: {cause.remedy}" for cause in causes]
    hints = [
        f"a check or a handler {what}, so states that differ only in that are not merged"
        for detail, what in _READERS.items()
        if detail in space.graph.details
    ]
    hints.append(
        "cut one of those, raise max_states, or use explore()" if causes else "raise max_states, or use explore()"
    )
    return Problem(f"the search was cut short at max_states={max_states}, so it proves nothing", details, hints)


def _causes(space: Space, states: set[State]) -> Iterator[_Cause]:
    plan = space.graph.plan
    full = space.first.budget
    total = len(states)

    def ignoring(*names: str) -> float:
        """How many states there are for each that would be left if these parts of a state did not count."""
        kept = [index for index, name in enumerate(PARTS) if name not in names]
        worlds = {
            world: (*[world.stored.parts[index] for index in kept], None if "services" in names else world.services)
            for world in {state.world for state in states}
        }
        timed = "now" not in names
        alike = {(worlds[s.world], s.world.way.tail and s.world, timed and s.now, s.attempts, s.budget) for s in states}
        return total / len(alike)

    def only(keep: Callable[[State], Hashable]) -> float:
        """The same, if the states that this does not keep were gone."""
        return total / max(1, sum(map(bool, map(keep, states))))

    instants = len({state.now for state in states})
    yield _Cause(
        ignoring("now", "stamps", "deadlines", "later_timers"),
        f"the clock, with {instants} instants to stop at",
        "shorten within=" + ", list fewer times=" * bool(plan.times) + ", or move the clock in given",
    )
    yield _Cause(
        ignoring("queues", "outcomes", "rows", "ended_timers"),
        "the order of the events that wait, and how far each subscriber has got",
        "race the attempts on each instance apart, or use a domain without the subscribers that do not matter",
    )
    if space.graph.has_hidden_services:
        what = "a service whose state cannot be seen"
        remedy = "keep its state in attributes, lists and dicts"
    else:
        what = "the state of the services"
        remedy = "let the fakes keep less: a set or a total, not a log of calls"
    yield _Cause(ignoring("services"), what, remedy)
    if plan.redeliveries:
        factor = only(lambda state: state.budget.crashes == full.crashes)
        yield _Cause(factor, "crashes", f"pass redeliveries={plan.redeliveries - 1}")
    if plan.faults:
        yield _Cause(only(lambda state: state.budget.faults == full.faults), "faults", "list fewer in each race")
    if plan.pauses:
        factor = only(lambda state: state.budget.pauses == full.pauses)
        yield _Cause(factor, "interruptions", f"pass interruptions={plan.pauses - 1}")
    if len(plan.attempts) > 1:
        # The search may not have got to some attempts at all, so this is the one that did the most.
        factor, index = max((only(lambda s, i=i: i in s.attempts), i) for i in space.first.attempts)  # type: ignore[misc]
        yield _Cause(factor, f"each attempt, such as attempts[{index}]", "move one into given, or to a race of its own")
