"""What surrounds any search: its place in the test, its verdict for the reports, and its failure."""

import sys
import textwrap
from collections.abc import Callable
from types import FrameType, TracebackType

from bounda_core._model.values.excerpts import error_text
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.failure import Broken, RaceFailure, Unrepeatable
from bounda_story._race.plan import Plan
from bounda_story._race.tally import Tally, show_on_stderr
from bounda_story._race.telling.counterexample import as_story
from bounda_story._race.telling.source import Source
from bounda_story._race.telling.stand_ins import StandIns
from bounda_story._scope import UNRUN, Scope, Verdict, scopes
from bounda_story._story.failure import Problem, without_our_frames
from bounda_story._story.words.display import line

__tracebackhide__ = True


class Searches:
    """Those of one race or simulation. It fails the test that built that, unless one has started by the end of it."""

    def __init__(self, plan: Plan, maker: FrameType, kind: str = "race") -> None:
        self._plan = plan
        self._kind = kind
        self._scope: Scope = scopes[-1]
        self._origin = maker, maker.f_lasti, maker.f_lineno
        if on_domain := self._scope.options.on_domain:
            on_domain(plan.domain)
        self._scope.race_built(self, plan.domain.name, maker, kind)

    def run(self, verdict: Verdict, search: Callable[[Tally], None]) -> Tally:
        """Call it from the method that the user called. `search` may add to the verdict, and raises any Problem."""
        scope = scopes[-1]
        self._scope.race_started(self)
        activity = "simulating" if verdict.search == "simulation" else "racing"
        tally = Tally(scope.show_progress if len(scopes) > 1 else show_on_stderr(), activity)
        try:
            search(tally)
        except Problem as problem:
            verdict.error = failure = self._failure(problem, verdict, sys._getframe(2))
        except BaseException as error:
            verdict.error = error
            # Hypothesis stops an example with a BaseException, which says nothing about the race.
            if isinstance(error, Exception):
                verdict.problem = error_text(error).splitlines()
            raise
        else:
            return tally
        finally:
            tally.clear_line()
            verdict.runs = tally.runs
            verdict.reached = {cls.__name__: n for cls, n in tally.reached.items()}
            scope.race_finished(verdict)
        raise failure

    def _failure(self, problem: Problem, verdict: Verdict, caller: FrameType) -> RaceFailure:
        run = problem.run if isinstance(problem, Broken | Unrepeatable) else None
        secrets = run.runner.stage.secrets.texts() if run else SecretTexts()
        verdict.problem = [line(secrets.mask(text)) for text in (problem.headline, *problem.details)]
        parts = ["\n  ".join(verdict.problem)]
        if run:
            verdict.story = run.runner
            parts.append(run.runner.timeline())
        if isinstance(problem, Broken):
            namespace = scopes[-1].namespace() or caller.f_globals
            local_names = {} if caller.f_locals is caller.f_globals else caller.f_locals
            source = Source(namespace, local_names, wiring_of(self._plan.domain).types, StandIns(secrets))
            verdict.source = as_story(problem, source)
            parts += ["To replay it, paste this into a test:", textwrap.indent(verdict.source, "    ").rstrip()]
        failure = RaceFailure("\n\n".join(parts))
        failure.story = verdict.source
        failure.__cause__ = None if problem.cause is None else without_our_frames(problem.cause)
        return failure

    def end_with_test(self, error: BaseException | None) -> None:
        if error is None:
            problem = list(UNRUN[self._kind])
            failure = RaceFailure("\n  ".join(problem))
            self._scope.race_finished(Verdict.of_unrun(self._plan.domain.name, self._kind, failure))
            raise failure.with_traceback(TracebackType(None, *self._origin))
