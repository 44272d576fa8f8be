"""`reaches` for `play`. One run cannot show it, so the runs of all of a test's examples are added up."""

from types import FrameType, TracebackType

from bounda_core import Domain
from bounda_story._race.failure import RaceFailure
from bounda_story._race.plan import Condition, Plan
from bounda_story._race.tally import Tally
from bounda_story._race.thoroughness import check_goals, check_reached
from bounda_story._scope import Scope, Verdict
from bounda_story._story.failure import Problem

__tracebackhide__ = True


def note_play(scope: Scope, plan: Plan, tally: Tally, caller: FrameType) -> None:
    # Each example may build the race anew, so it is known by the line that plays it.
    key = caller.f_code, caller.f_lineno, plan.domain.name
    plays = scope.at_the_end(key, _Plays(scope, plan.domain, caller))
    assert isinstance(plays, _Plays)
    plays.wanted.update(dict.fromkeys(plan.reaches))
    plays.goals = plan.goals
    plays.tally.count(tally.runs, tally.marks)


class _Plays:
    def __init__(self, scope: Scope, domain: Domain, caller: FrameType) -> None:
        self._scope = scope
        self._domain = domain
        self._origin = caller, caller.f_lasti, caller.f_lineno
        self.wanted: dict[type, None] = {}
        self.goals: tuple[Condition, ...] = ()
        self.tally = Tally(None)

    def end_with_test(self, error: BaseException | None) -> None:
        if error is not None:
            return
        if_rare = ["if it is only rare, raise the test's max_examples"]
        try:
            check_reached(self._domain, self.wanted, self.tally, if_rare)
            check_goals(self.goals, self.tally, if_rare)
        except Problem as problem:
            lines = [problem.headline, *problem.details]
            failure = RaceFailure("\n  ".join(lines))
            verdict = Verdict(self._domain.name, "play", problem=lines, in_an_example=True, error=failure)
            self._scope.race_finished(verdict)
            raise failure.with_traceback(TracebackType(None, *self._origin)) from None
