"""The random search, under Hypothesis.

Hypothesis draws one seed for each run, which `steering` turns into an order. A seed cannot be made simpler, so
`replay.shrink` works on the moves instead.
"""

import re
from contextlib import suppress
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from bounda_core._model.signatures import name_of
from bounda_story._race.failure import Broken, Unrepeatable
from bounda_story._race.plan import Plan
from bounda_story._race.replay import Witness, confirm, shrink
from bounda_story._race.steering import random_run
from bounda_story._race.tally import Tally
from bounda_story._story.failure import Problem

__tracebackhide__ = True

_ORDERS = st.binary(min_size=8, max_size=8).map(bytes.hex)


def explore(plan: Plan, tally: Tally, max_examples: int | None, test_id: str) -> None:
    witness = Witness()
    problems: list[Problem] = []

    def one_run(order: str) -> None:
        try:
            tally.finished(random_run(plan, Random(order), witness).reached)
        except Problem as problem:
            problems.append(problem)
            raise

    # Hypothesis keys its database and its fixed seeds on the test function; this is how its own plugin varies that.
    one_run._hypothesis_internal_add_digest = _key(plan, test_id)  # type: ignore[attr-defined]
    profile = settings()
    ours = settings(
        profile,
        max_examples=profile.max_examples if max_examples is None else max_examples,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[phase for phase in profile.phases if phase not in (Phase.shrink, Phase.explain)],
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    try:
        with suppress(Problem):
            ours(given(_ORDERS)(one_run))()
    except Flaky as flaky:
        if not problems:
            raise Unrepeatable(["given failed in one run and not in another"]) from flaky
    if problems:
        raise _smallest(plan, problems[0])


def play(plan: Plan, tally: Tally, data: Any) -> None:
    if not callable(getattr(data, "draw", None)):
        raise TypeError(f"play takes what hypothesis.strategies.data() gives a @given test, not {data!r}.")
    try:
        tally.finished(random_run(plan, Random(data.draw(_ORDERS, label="the seed of the race's order"))).reached)
    except Broken as broken:
        raise _smallest(plan, broken) from None


def _smallest(plan: Plan, problem: Problem) -> Problem:
    return shrink(plan, confirm(plan, problem.run.moves, problem)) if isinstance(problem, Broken) else problem


def _key(plan: Plan, test_id: str) -> bytes:
    functions = [name_of(function) for function in (plan.given, *plan.always, *plan.at_end)]
    attempts = [(attempt.ref, type(attempt.command).__name__) for attempt in plan.attempts]
    text = repr((test_id, plan.domain, functions, attempts, plan.within, plan.times, plan.redeliveries))
    return re.sub(r"0x[0-9a-f]+", "", text).encode()
