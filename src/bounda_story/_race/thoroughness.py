"""A search with no failing run still fails if a part of the race never came into play."""

from bounda_core import Command
from bounda_core._model.domain import wiring_of
from bounda_core._model.signatures import name_of
from bounda_story._race.plan import Plan
from bounda_story._race.tally import Tally
from bounda_story._story.display import show
from bounda_story._story.failure import Problem
from bounda_story._story.outside.faults import describe_fault, kind_of

__tracebackhide__ = True


def check_thoroughness(plan: Plan, tally: Tally, search: str) -> None:
    if not tally.runs:
        raise Problem("no run was made", hints=["the Hypothesis profile must include Phase.generate"])
    if_rare = ["if it is only rare, raise max_examples or use exhaust()"] * (search == "explore")
    for index, attempt in enumerate(plan.attempts):
        if index not in tally.sent:
            what = show(attempt.command) if isinstance(attempt.command, Command) else name_of(attempt.command)
            raise Problem(
                f"no run sent {what} to {attempt.ref}",
                [f"its condition, {name_of(attempt.when)}, was never true in {tally.runs} runs"],
                ["add the attempt that makes it true, or widen within=", *if_rare],
            )
    struck = {kind_of(plan.faults[index]) for index in tally.struck}
    if idle := [fault for fault in plan.faults if kind_of(fault) not in struck]:
        raise Problem(
            f"a fault struck in no run: {describe_fault(idle[0])}",
            [f"in {tally.runs} runs, no handler called {idle[0].service.name}.{idle[0].method}"],
            ["add the attempt that leads to the call, or widen within=; calls in given do not count", *if_rare],
        )
    if missing := [cls for cls in plan.reaches if not tally.reached[cls]]:
        reached = sorted(f"{cls.__name__} ({count})" for cls, count in tally.reached.items())
        remedies = ["widen within= past the deadline, or add the attempt that leads there; given does not count"]
        if foreign := [cls for cls in missing if cls not in wiring_of(plan.domain).outcome_classes()]:
            remedies, if_rare = [f"the domain {plan.domain.name} does not declare {foreign[0].__name__}"], []
        raise Problem(
            f"no run reached {', '.join(cls.__name__ for cls in missing)}",
            [f"{tally.runs} runs reached: {', '.join(reached) or 'nothing'}"],
            [*remedies, *if_rare],
        )
