"""What a search has covered: shown while it runs, and checked when no run has failed."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from attrs import frozen

from bounda_core import Command
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.plan import Plan
from bounda_story._race.runs.run import Run
from bounda_story._scope import progress_text
from bounda_story._story.failure import Problem
from bounda_story._story.outside.faults import describe_fault, kind_of
from bounda_story._story.words.display import show

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES = 0.2


@frozen
class RaceResult:
    """`reached` counts, for each event or rejection class, the finished runs that had it; others count 0."""

    runs: int
    reached: Mapping[type, int]
    complete: bool


class Tally:
    def __init__(self, show: Callable[[str], None] | None) -> None:
        self._show = show
        self._next_line = time.monotonic() + _QUIET_SECONDS
        self._shown = False
        self.restart()

    def restart(self) -> None:
        self.runs = 0
        self.states = 0
        self.reached: Counter[type] = Counter()
        # The indexes of the attempts that some run sent, and of the faults that struck in some run.
        self.sent: set[int] = set()
        self.struck: set[int] = set()

    def finished(self, run: Run) -> None:
        sent = [index for index in range(len(run.plan.attempts)) if index not in run.left.attempts]
        struck = [index for index in range(len(run.plan.faults)) if index not in run.left.faults]
        self.count(1, run.reached, sent, struck)
        self.tick()

    def count(self, runs: int, reached: Iterable[type], sent: Iterable[int], struck: Iterable[int]) -> None:
        self.runs += runs
        self.reached.update(dict.fromkeys(reached, runs))
        self.sent.update(sent)
        self.struck.update(struck)

    def tick(self) -> None:
        if self._show and time.monotonic() >= self._next_line:
            states = f", {self.states:,} states" if self.states else ""
            self._show(f" racing: {self.runs:,} runs{states}")
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            self._shown = True

    def clear_line(self) -> None:
        if self._show and self._shown:
            self._show("")


def show_on_stderr() -> Callable[[str], None] | None:
    if sys.stderr is None or not sys.stderr.isatty():
        return None
    return lambda text: print(progress_text(text), end="", file=sys.stderr, flush=True)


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
            remedies = [f"the domain {plan.domain.name} does not declare {foreign[0].__name__}"]
            if_rare = []
        raise Problem(
            f"no run reached {', '.join(cls.__name__ for cls in missing)}",
            [f"{tally.runs} runs reached: {', '.join(reached) or 'nothing'}"],
            [*remedies, *if_rare],
        )
