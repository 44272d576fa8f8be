"""The random search, under Hypothesis.

Hypothesis draws one seed for each run, which `steering` turns into an order, with the memory of the runs before it.
A seed cannot be made simpler, so `shrink` works on the moves instead.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, currently_in_test_context, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from bounda_core._model.declarations.signatures import name_of
from bounda_story._race.failure import Broken, Unrepeatable
from bounda_story._race.plan import Plan
from bounda_story._race.random.memory import Memory, Start
from bounda_story._race.random.outside import RaceOutside
from bounda_story._race.random.saved import Saved
from bounda_story._race.random.steering import steer
from bounda_story._race.runs.fakes import StartCheck
from bounda_story._race.runs.replay import RepeatCheck, confirm
from bounda_story._race.runs.run import Run
from bounda_story._race.runs.shrink import allowance, shrink
from bounda_story._race.tally import Tally
from bounda_story._story.failure import Problem

__tracebackhide__ = True

_SEED_BYTES = 8
_ORDERS = st.binary(min_size=_SEED_BYTES, max_size=_SEED_BYTES).map(bytes.hex)


def explore(plan: Plan, tally: Tally, max_examples: int | None, test_id: str) -> None:
    repeats = RepeatCheck()
    starts = StartCheck()
    memory = Memory()
    key = _key(plan, test_id)
    saved = Saved(None if currently_in_test_context() else settings().database, key)
    problems: list[Problem] = []

    def one_run(order: str) -> None:
        if problems:  # Hypothesis plays a failing example again, and the memory would now steer it elsewhere.
            raise problems[0]
        random = Random(order)
        moves = saved.take(order)
        try:
            with Run(plan) as run:
                starts.see(run)
                steer(
                    run,
                    RaceOutside(run, random),
                    random,
                    memory,
                    Start(moves) if moves else memory.start(random),
                    repeats,
                )
            tally.finished(run)
        except Problem as problem:
            problems.append(problem)
            if isinstance(problem, Broken):
                saved.put(order, problem.run.moves)
            raise

    draw_orders = _draw_from_key if currently_in_test_context() else _draw_with_hypothesis
    try:
        with suppress(Problem):
            draw_orders(one_run, key, max_examples)
    except Flaky as flaky:
        if not problems:
            raise Unrepeatable(["given failed in one run and not in another"]) from flaky
    if problems:
        raise _smallest(plan, problems[0], tally)


def _draw_from_key(one_run: Callable[[str], None], key: bytes, max_examples: int | None) -> None:
    """Inside the user's own `@given`, where Hypothesis refuses to start a second search.

    The orders depend on the key alone. With new ones, a failing example could pass when Hypothesis replays it.
    """
    random = Random(key)
    for _ in range(_loaded_profile().max_examples if max_examples is None else max_examples):
        one_run(random.randbytes(_SEED_BYTES).hex())


def _loaded_profile() -> settings:
    """Inside a test, `settings()` are that test's own, whose max_examples counts values and not orders."""
    return settings.get_profile(settings.get_current_profile_name())


def _draw_with_hypothesis(one_run: Callable[[str], None], key: bytes, max_examples: int | None) -> None:
    _set_database_key(one_run, key)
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
    ours(given(_ORDERS)(one_run))()


def _set_database_key(test: Callable[..., None], key: bytes) -> None:
    """Hypothesis keys its database and its fixed seeds on the test function, and all races share one function.

    The name is private to Hypothesis, whose own pytest plugin sets it for the same reason. It is only written, so a
    version that drops it breaks no search: races would share their saved examples.
    """
    vars(test)["_hypothesis_internal_add_digest"] = key


def play(plan: Plan, tally: Tally, data: Any) -> None:
    if not callable(getattr(data, "draw", None)):
        raise TypeError(f"play takes what hypothesis.strategies.data() gives a @given test, not {data!r}.")
    random = Random(data.draw(_ORDERS, label="the seed of the race's order"))
    try:
        with Run(plan) as run:
            steer(run, RaceOutside(run, random), random, Memory(), Start([]))
        tally.finished(run)
    except Broken as broken:
        raise _smallest(plan, broken, tally) from None


def _smallest(plan: Plan, problem: Problem, tally: Tally) -> Problem:
    if not isinstance(problem, Broken):
        return problem
    moves = problem.run.moves
    return shrink(plan, confirm(plan, moves, problem), allowance(tally.moves + len(moves)))


def _key(plan: Plan, test_id: str) -> bytes:
    functions = [name_of(function) for function in (plan.given, *plan.always, *plan.at_rest, *plan.at_end)]
    attempts = [(attempt.ref, type(attempt.command).__name__) for attempt in plan.attempts]
    text = repr((test_id, plan.domain, functions, attempts, plan.within, plan.times, plan.redeliveries))
    return re.sub(r"0x[0-9a-f]+", "", text).encode()
