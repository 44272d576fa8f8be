"""What a search has covered: counted, and shown while it runs."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from attrs import frozen

from bounda_story._race.marks import Mark
from bounda_story._race.runs.run import Run
from bounda_story._scope import progress_text

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES = 0.2


@frozen
class RaceResult:
    """`reached` counts, for each event or rejection class, the finished runs that had it; others count 0.

    `bounds` says in words what the search did not go beyond.
    """

    runs: int
    reached: Mapping[type, int]
    complete: bool
    bounds: str


class Tally:
    def __init__(self, show: Callable[[str], None] | None, activity: str = "racing") -> None:
        self._show = show
        self._activity = activity
        # What the line of progress ends with.
        self.remark = ""
        self._next_line = time.monotonic() + _QUIET_SECONDS
        self._shown = False
        self.restart()

    def restart(self) -> None:
        self.runs = 0
        self.states = 0
        self.reached: Counter[type] = Counter()
        # Those that some finished run had.
        self.marks: set[Mark] = set()
        self.moves = 0

    def finished(self, run: Run) -> None:
        self.count(1, run.marks)
        self.moves += len(run.moves)
        self.tick()

    def count(self, runs: int, marks: Collection[Mark]) -> None:
        self.runs += runs
        self.reached.update({mark: runs for mark in marks if isinstance(mark, type)})
        self.marks.update(marks)

    def tick(self) -> None:
        if self._show and time.monotonic() >= self._next_line:
            states = f", {self.states:,} states" if self.states else ""
            self._show(f" {self._activity}: {count_runs(self.runs)}{states}{self.remark}")
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            self._shown = True

    def clear_line(self) -> None:
        if self._show and self._shown:
            self._show("")


def show_on_stderr() -> Callable[[str], None] | None:
    if sys.stderr is None or not sys.stderr.isatty():
        return None
    return lambda text: print(progress_text(text), end="", file=sys.stderr, flush=True)


def count_runs(runs: int) -> str:
    return "1 run" if runs == 1 else f"{runs:,} runs"
