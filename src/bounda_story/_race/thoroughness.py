"""The checks that a search which met no failure has tried what it was asked to."""

from collections.abc import Iterable, Mapping

from bounda_core import Command, Domain, Ref
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.masking import secret_fields
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.marks import Answered, Reached, Struck
from bounda_story._race.plan import Attempt, Condition, Plan
from bounda_story._race.tally import Tally, count_runs
from bounda_story._story.failure import Problem
from bounda_story._story.outside.faults import describe_fault, kind_of
from bounda_story._story.words.display import show, show_error

__tracebackhide__ = True

_IF_RARE = {
    "explore": ["if it is only rare, raise max_examples or use exhaust()"],
    "simulation": ["if it is only rare, raise runs, or have given set a scene that is nearer to it"],
}


def check_thoroughness(plan: Plan, tally: Tally, search: str) -> None:
    if not tally.runs:
        raise Problem("no run was made", hints=["the Hypothesis profile must include Phase.generate"])
    if_rare = _IF_RARE.get(search, [])
    _check_sent(plan, tally, if_rare)
    _check_struck(plan, tally, if_rare)
    check_reached(plan.domain, plan.reaches, tally, if_rare)
    check_goals(plan.goals, tally, if_rare)
    _check_accepted(plan, tally, if_rare)


def _check_sent(plan: Plan, tally: Tally, if_rare: list[str]) -> None:
    for index, attempt in enumerate(plan.attempts):
        if _answers(tally, index):
            continue
        headline = f"no run sent {_describe(attempt)}"
        if attempt.when is None:
            raise Problem(headline, [f"in {count_runs(tally.runs)} it was never drawn"], ["raise runs"])
        raise Problem(
            headline,
            [f"its condition, {name_of(attempt.when)}, was never true in {count_runs(tally.runs)}"],
            ["add the attempt that makes it true, or widen within=", *if_rare],
        )


def _check_struck(plan: Plan, tally: Tally, if_rare: list[str]) -> None:
    if not plan.faults:
        return
    struck = {kind_of(plan.faults[mark.fault]) for mark in tally.marks if isinstance(mark, Struck)}
    if idle := [fault for fault in plan.faults if kind_of(fault) not in struck]:
        raise Problem(
            f"a fault struck in no run: {describe_fault(idle[0])}",
            [f"in {count_runs(tally.runs)}, no handler called {idle[0].service.name}.{idle[0].method}"],
            ["add the attempt that leads to the call, or widen within=; calls in given do not count", *if_rare],
        )


def check_reached(domain: Domain, reaches: Iterable[type], tally: Tally, if_rare: list[str]) -> None:
    if missing := [cls for cls in reaches if not tally.reached[cls]]:
        reached = sorted(f"{cls.__name__} ({count})" for cls, count in tally.reached.items())
        remedies = ["widen within= past the deadline, or add the attempt that leads there; given does not count"]
        if foreign := [cls for cls in missing if cls not in wiring_of(domain).outcome_classes()]:
            remedies = [f"the domain {domain.name} does not declare {foreign[0].__name__}"]
            if_rare = []
        raise Problem(
            f"no run reached {', '.join(cls.__name__ for cls in missing)}",
            [f"{count_runs(tally.runs)} reached: {', '.join(reached) or 'nothing'}"],
            [*remedies, *if_rare],
        )


def check_goals(goals: Iterable[Condition], tally: Tally, if_rare: list[str]) -> None:
    for index, goal in enumerate(goals):
        if Reached(index) not in tally.marks:
            code = getattr(goal, "__code__", None)
            where = f", at line {code.co_firstlineno}," if code and code.co_name == "<lambda>" else ""
            raise Problem(
                f"no run reached {name_of(goal)}",
                [f"that function in reaches={where} was never true in {count_runs(tally.runs)}"],
                ["widen within= past the deadline, or add the attempt that leads there", *if_rare],
            )


def _check_accepted(plan: Plan, tally: Tally, if_rare: list[str]) -> None:
    for index, attempt in enumerate(plan.attempts):
        answers = _answers(tally, index)
        if None not in answers and answers.isdisjoint(plan.reaches):
            names = sorted(rejection.__name__ for rejection in answers if rejection)
            raise Problem(
                f"no run accepted {_describe(attempt)}, so it raced with nothing",
                [f"attempts[{index}] was always rejected, with {' or '.join(names)}"],
                [f"check its ref, its context and given; if that is meant, add {names[0]} to reaches=", *if_rare],
            )


def check_commands_accepted(
    classes: Iterable[type], plan: Plan, tally: Tally, refusals: Mapping[type, BaseException]
) -> None:
    """Of a simulation. `refusals` has the last error of each class's validators."""
    for cls in classes:
        name = cls.__name__
        answers = _answers(tally, cls)
        if None in answers or not answers.isdisjoint(plan.reaches):
            continue
        names = sorted(rejection.__name__ for rejection in answers if rejection)
        if names:
            why = f"in {count_runs(tally.runs)} it was always rejected, with {' or '.join(names)}"
            hint = (
                "add the commands that lead up to it, set the scene in given, or list values= that it takes; "
                f"if that is meant, add {names[0]} to reaches="
            )
        elif cls in refusals:
            # A validator's error quotes the value.
            error = type(refusals[cls]).__name__ if secret_fields(cls) else show_error(refusals[cls])
            why = f"its class refused every value that was made up, last with {error}"
            hint = "list some in values=, under the name of the field"
        else:
            why = f"in {count_runs(tally.runs)} it was never sent"
            hint = "raise runs"
        raise Problem(f"no run accepted {name}, so the simulation says nothing about it", [why], [hint])


def check_rested(plan: Plan, tally: Tally, has_rested: bool) -> None:
    """Of a simulation."""
    if plan.at_rest and not has_rested:
        raise Problem(
            f"no run came to rest, so {name_of(plan.at_rest[0])} was never checked",
            [f"in {count_runs(tally.runs)}, something always waited or was parked, from the end of given on"],
            ["let given end with nothing parked, or move the check to at_end="],
        )


def _answers(tally: Tally, index: int | type) -> set[type | None]:
    """The rejections that this attempt met, and None if some run accepted it."""
    return {mark.rejection for mark in tally.marks if isinstance(mark, Answered) and mark.attempt == index}


def _describe(attempt: Attempt) -> str:
    command = show(attempt.command) if isinstance(attempt.command, Command) else name_of(attempt.command)
    ref = attempt.ref if isinstance(attempt.ref, Ref) else name_of(attempt.ref)
    return f"{command} to {ref}"
