"""The runs of one simulation."""

import re
from itertools import count
from random import Random, SystemRandom

from attrs import evolve
from hypothesis import Phase, currently_in_test_context, settings

from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.times import steady_seconds
from bounda_story._race.failure import Broken
from bounda_story._race.random.memory import Memory, Start
from bounda_story._race.random.saved import Saved
from bounda_story._race.random.steering import steer
from bounda_story._race.runs.fakes import StartCheck
from bounda_story._race.runs.replay import confirm, replay
from bounda_story._race.simulation.outside import Experience, SimulatedOutside
from bounda_story._race.simulation.plan import SimulationPlan
from bounda_story._race.simulation.run import SimulatedRun
from bounda_story._race.simulation.simpler import smallest
from bounda_story._race.tally import Tally
from bounda_story._story.outcomes import had_in, label
from bounda_story._story.outside.faults import describe_fault

__tracebackhide__ = True

# A search forgets all after this many runs. That bounds its memory, and frees it from a start that led nowhere.
_RUNS_OF_AN_ERA = 2_000
_LONGEST_LEAD = 150
_LARGEST_SEED = 10**9


def fresh_seed() -> int:
    return SystemRandom().randrange(_LARGEST_SEED)


class Search:
    def __init__(self, plan: SimulationPlan, test_id: str) -> None:
        self._plan = plan
        self._key = _key(plan, test_id)
        # Inside a `@given` test, `settings()` are that test's own.
        self._profile = settings.get_profile(settings.get_current_profile_name())
        self._starts = StartCheck()
        self._outcomes: set[tuple[str, str, str]] = set()
        self.experience = Experience()
        self.has_rested = False

    def default_seed(self) -> int:
        """A `@given` test must fail again when Hypothesis replays it, and a derandomized profile asks for no change."""
        is_fixed = self._profile.derandomize or currently_in_test_context()
        return Random(self._key).randrange(_LARGEST_SEED) if is_fixed else fresh_seed()

    def outcomes(self) -> set[str]:
        """The labels of those that some run had."""
        return {label(*outcome) for outcome in self._outcomes}

    def run(self, tally: Tally, seed: int, runs: int, seconds: float | None) -> None:
        saved = Saved(self._profile.database if Phase.reuse in self._profile.phases else None, self._key)
        moves = saved.take("")
        found = replay(self._plan, moves) if moves else None
        origin = "this run failed before, and was tried first"
        try:
            if found is None:
                self._search(tally, seed, runs, seconds)
                return
        except Broken as broken:
            found = broken
            origin = (
                f"found in run {tally.runs + 1:,}; to search in the same way, call run({tally.runs + 1}, seed={seed})"
            )
        saved.put("", found.run.moves)
        tally.remark = ", shrinking a failure"
        tally.tick()
        with SimulatedRun(self._plan) as run:
            self._starts.see(run)
        # Checks often read every event, and a run with endless timers has a thousand moments to make them at.
        plan = self._plan if found.check else evolve(self._plan, always=(), at_rest=(), goals=())
        failure = smallest(plan, confirm(plan, found.run.moves, found))
        saved.take("")
        saved.put("", failure.run.moves)
        failure.details.append(origin)
        raise failure

    def _search(self, tally: Tally, seed: int, runs: int, seconds: float | None) -> None:
        random = Random(seed)
        end = steady_seconds() + (seconds or 0)
        for number in count() if seconds else range(runs):
            if number % _RUNS_OF_AN_ERA == 0:
                memory = Memory()
                era = random.randrange(_LARGEST_SEED)
            start = memory.start(random)
            with SimulatedRun(self._plan) as run:
                if number < 10 or number % 100 == 0:
                    self._starts.see(run)
                outside = SimulatedOutside(run, random, era, self.experience)
                steer(run, outside, random, memory, start if len(start.moves) <= _LONGEST_LEAD else Start([]))
            self._outcomes.update(*map(had_in, run.stage.steps))
            self.has_rested |= run.has_rested
            seconds_left = end - steady_seconds()
            tally.remark = f", {max(0, seconds_left):.0f} s to go" if seconds else ""
            tally.finished(run)
            if seconds and seconds_left <= 0:
                return


def _key(plan: SimulationPlan, test_id: str) -> bytes:
    functions = [name_of(function) for function in (plan.given, *plan.always, *plan.at_rest, *plan.at_end)]
    commands = [maker.cls.__name__ for maker in plan.makers]
    attempts = [(attempt.ref, type(attempt.command).__name__) for attempt in plan.attempts]
    faults = plan.derives_faults or [*map(describe_fault, plan.faults)]
    text = repr(("simulation", test_id, plan.domain, functions, commands, attempts, faults, plan.within))
    return re.sub(r"0x[0-9a-f]+", "", text).encode()
