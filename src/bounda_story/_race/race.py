"""The race that users build."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from bounda_core import Domain
from bounda_core._model.values.times import Duration, Time, to_time
from bounda_story._race.arguments import Reachable, at_least, check_attempt, common_fields, listed
from bounda_story._race.bounds import describe_bounds
from bounda_story._race.complete.exhaust import exhaust
from bounda_story._race.plan import Attempt, Check, Plan, Setup
from bounda_story._race.plays import note_play
from bounda_story._race.search import Searches
from bounda_story._race.tally import RaceResult, Tally
from bounda_story._race.thoroughness import check_thoroughness
from bounda_story._scope import Verdict, scopes
from bounda_story._story.outside.faults import Fault
from bounda_story._story.steps.operating import Named

__tracebackhide__ = True


class Race:
    """Looks for an order of attempts, deliveries, timers and clock moves that breaks a rule.

    `given` sets the scene for each run, and the clock may then move as far as `within`, stopping at deadlines and
    at `times`. `always` is checked after each move, `at_rest` whenever nothing waits, and `at_end` after each run.
    Every class in `reaches` must turn up in some run, and every function in it be true at some point of one.

    At most `redeliveries` deliveries of a run crash, and at most `interruptions` pause after one
    of their calls; left out, one may pause after a `ctx.state` or a `ctx.query`. Each of the `faults` may strike one
    call. Any other failure of a handler fails the race, and so does a parking unless its handler is in `may_park`.
    """

    def __init__(
        self,
        domain: Domain,
        *,
        given: Setup | None = None,
        attempts: Iterable[Attempt] = (),
        within: Duration | None = None,
        times: Iterable[Time] = (),
        always: Iterable[Check] = (),
        at_rest: Iterable[Check] = (),
        at_end: Iterable[Check] = (),
        reaches: Iterable[Reachable] = (),
        redeliveries: int = 1,
        faults: Iterable[Fault] = (),
        interruptions: int | None = None,
        may_park: Iterable[Named] = (),
    ) -> None:
        checks = {"always": always, "at_rest": at_rest, "at_end": at_end}
        self._plan = Plan(
            **common_fields("Race", domain, given, within, checks, reaches, faults, may_park),
            attempts=listed("attempts", attempts, lambda it: isinstance(it, Attempt), "Attempt(ref, command) objects"),
            times=tuple(map(to_time, listed("times", times, lambda item: True, "times"))),
            redeliveries=at_least(0, "redeliveries", redeliveries),
            pauses=1 if interruptions is None else at_least(0, "interruptions", interruptions),
            pauses_after_reads_only=interruptions is None,
        )
        for attempt in self._plan.attempts:
            check_attempt(domain, attempt)
        self._searches = Searches(self._plan, sys._getframe(1))

    def explore(self, max_examples: int | None = None) -> RaceResult:
        """Try random orders: as many as the Hypothesis profile says, unless `max_examples` is given."""
        from hypothesis import currently_in_test_context

        from bounda_story._race.random.explore import explore

        if max_examples is not None:
            at_least(1, "max_examples", max_examples)
        test_id = scopes[-1].test_id
        verdict = Verdict(self._plan.domain.name, "explore", in_an_example=currently_in_test_context())
        search = self._thorough(verdict, lambda tally: explore(self._plan, tally, max_examples, test_id))
        return _result(self._searches.run(verdict, search), verdict)

    def exhaust(self, max_states: int = 200_000) -> RaceResult:
        """Try every order. A failure has the fewest moves unless it says otherwise. To hit `max_states` is one."""
        at_least(1, "max_states", max_states)
        verdict = Verdict(self._plan.domain.name, "exhaust")
        search = self._thorough(verdict, lambda tally: exhaust(self._plan, tally, max_states))
        return _result(self._searches.run(verdict, search), verdict)

    def play(self, data: Any) -> None:
        """Try one order, drawn from `st.data()` in your own `@given` test. `reaches` is checked when that ends."""
        from bounda_story._race.random.explore import play

        verdict = Verdict(self._plan.domain.name, "play", in_an_example=True)
        caller = sys._getframe(1)

        def search(tally: Tally) -> None:
            play(self._plan, tally, data)
            note_play(scopes[-1], self._plan, tally, caller)
            verdict.bounds = describe_bounds(self._plan, tally)

        self._searches.run(verdict, search)

    def _thorough(self, verdict: Verdict, search: Callable[[Tally], None]) -> Callable[[Tally], None]:
        """The search, followed by the checks that it has tried what it was asked to."""

        def checked(tally: Tally) -> None:
            search(tally)
            check_thoroughness(self._plan, tally, verdict.search)
            verdict.complete = verdict.search == "exhaust"
            verdict.bounds = describe_bounds(self._plan, tally)

        return checked


def _result(tally: Tally, verdict: Verdict) -> RaceResult:
    return RaceResult(tally.runs, tally.reached, verdict.complete, verdict.bounds)
