"""What one search has come across."""

from collections import Counter, deque

from bounda_story._race.complete.states import Path

_RUNS_TO_REPEAT = 4


class Finds:
    def __init__(self) -> None:
        # The marks of each finished run, and the last few of those runs.
        self.finished: Counter[int] = Counter()
        self.runs = 0
        self.latest: deque[Path] = deque(maxlen=_RUNS_TO_REPEAT)
        # For each mark, the first moves that had it. They may have led to a state that was seen, and so to no end.
        self.marked = 0
        self.firsts: list[tuple[int, Path]] = []

    def note_marks(self, marks: int, path: Path) -> None:
        if news := marks & ~self.marked:
            self.marked |= news
            self.firsts.append((news, path))

    def note_end(self, marks: int, path: Path) -> None:
        self.finished[marks] += 1
        self.runs += 1
        self.latest.append(path)

    def unfinished(self) -> list[Path]:
        """Ways to the marks that no finished run had."""
        ended = 0
        for marks in self.finished:
            ended |= marks
        return [path for marks, path in self.firsts if marks & ~ended]
