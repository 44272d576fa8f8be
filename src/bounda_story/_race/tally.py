"""What a search has covered, and telling the user while it runs."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from attrs import frozen

from bounda_story._race.run import Run
from bounda_story._scope import progress_text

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
            self._next_line, self._shown = time.monotonic() + _SECONDS_BETWEEN_LINES, True

    def clear_line(self) -> None:
        if self._show and self._shown:
            self._show("")


def show_on_stderr() -> Callable[[str], None] | None:
    if sys.stderr is None or not sys.stderr.isatty():
        return None
    return lambda text: print(progress_text(text), end="", file=sys.stderr, flush=True)
