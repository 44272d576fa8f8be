"""The simulation that users build."""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from attrs import frozen

from bounda_core import Command, Domain
from bounda_core._model.values.times import Duration
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.arguments import Reachable, at_least, check_attempt, common_fields, listed
from bounda_story._race.plan import Attempt, Check, Setup
from bounda_story._race.search import Searches
from bounda_story._race.simulation.commands import command_makers
from bounda_story._race.simulation.constants import Constants
from bounda_story._race.simulation.plan import SimulationPlan
from bounda_story._race.simulation.search import Search, fresh_seed
from bounda_story._race.tally import Tally
from bounda_story._race.thoroughness import check_commands_accepted, check_rested, check_thoroughness
from bounda_story._scope import Verdict, scopes
from bounda_story._story.outcomes import declared
from bounda_story._story.outside.faults import Fault
from bounda_story._story.steps.operating import Named

__tracebackhide__ = True


@frozen
class SimulationResult:
    """`reached` counts, for each event or rejection class, the runs that had it; others count 0.

    `missed` lists the domain's outcomes that no run had, as coverage spells them.
    """

    runs: int
    reached: Mapping[type, int]
    missed: list[str]
    seed: int


class Simulation:
    """Is given the rules alone, and looks for any history of commands, crashes, outages and delays that breaks one.

    `commands` are the classes that the outside world may send. Their values are made up, unless `values` lists some
    for a command class, a field's name, a type, a ContextKey or an aggregate. `always` is checked after each move,
    `at_rest` whenever nothing waits, and `at_end` once the timers have run out or the clock has reached `within`.
    Outages are derived for each method that a reaction calls, unless `faults` are listed.
    """

    def __init__(
        self,
        domain: Domain,
        *,
        commands: Iterable[type[Command] | Attempt],
        given: Setup | None = None,
        values: Mapping[Any, Any] | None = None,
        within: Duration | None = None,
        always: Iterable[Check] = (),
        at_rest: Iterable[Check] = (),
        at_end: Iterable[Check] = (),
        reaches: Iterable[Reachable] = (),
        faults: Iterable[Fault] | None = None,
        may_park: Iterable[Named] = (),
    ) -> None:
        checks = {"always": always, "at_rest": at_rest, "at_end": at_end}
        listed_faults = () if faults is None else faults
        fields = common_fields("Simulation", domain, given, within, checks, reaches, listed_faults, may_park)
        sendable = listed("commands", commands, _can_be_sent, "command classes, or Attempt(ref, command) objects")
        if not sendable:
            raise ValueError("commands= is empty, so nothing would happen. List what the outside world may send.")
        attempts = tuple(item for item in sendable if isinstance(item, Attempt))
        for attempt in attempts:
            check_attempt(domain, attempt)
        wiring = wiring_of(domain)
        handlers = [*wiring.deciders.values(), *wiring.evolvers.values(), *wiring.subscriptions]
        self._plan = SimulationPlan(
            **fields,
            attempts=attempts,
            times=(),
            redeliveries=sys.maxsize,
            pauses=sys.maxsize,
            pauses_after_reads_only=False,
            makers=tuple(command_makers(wiring, [item for item in sendable if isinstance(item, type)], values)),
            constants=Constants(handler.function for handler in handlers),
            derives_faults=faults is None,
        )
        self._searches = Searches(self._plan, sys._getframe(1), "simulation")

    def run(self, runs: int = 1000, *, seconds: float | None = None, seed: int | None = None) -> SimulationResult:
        """Make that many runs, or as many as fit in `seconds`. The same `seed` gives the same runs."""
        at_least(1, "runs", runs)
        if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
            raise ValueError(f"seconds must be a number above 0, not {seconds!r}.")
        if not isinstance(seed, int | None):
            raise TypeError(f"seed must be a whole number, not {seed!r}.")
        plan = self._plan
        search = Search(plan, scopes[-1].test_id)
        if nightly := scopes[-1].options.seconds_to_simulate:
            seconds = nightly
            seed = fresh_seed()
        verdict = Verdict(plan.domain.name, "simulation", seed=search.default_seed() if seed is None else seed)

        def simulate(tally: Tally) -> None:
            assert verdict.seed is not None
            search.run(tally, verdict.seed, runs, seconds)
            had = search.outcomes()
            verdict.missed = [it.label for it in declared(wiring_of(plan.domain)) if it.label not in had]
            check_commands_accepted([maker.cls for maker in plan.makers], plan, tally, search.experience.refusals)
            check_thoroughness(plan, tally, verdict.search)
            check_rested(plan, tally, search.has_rested)

        tally = self._searches.run(verdict, simulate)
        assert verdict.seed is not None
        return SimulationResult(tally.runs, tally.reached, verdict.missed, verdict.seed)


def _can_be_sent(item: object) -> bool:
    return isinstance(item, Attempt) or (isinstance(item, type) and issubclass(item, Command))
