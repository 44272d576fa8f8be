"""What a verification has found. It is grouped by cause as it comes, so a million failures take little room."""

import re
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

from attrs import define, field

from bounda_core._model.values.excerpts import error_text, shorten
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._stores.sqlite.scratch import ScratchFailed

Kind = Literal["refused", "unreadable", "raises", "differs"]
# It hears how much is done, and how much there is.
OnProgress = Callable[[int, int], None]
# It is given what is being done, and lasts as long as that does.
Stage = Callable[[str], AbstractContextManager[OnProgress]]

_MOST_PROBLEMS = 50
_MOST_EXAMPLES = 3
_LONGEST_PLACE = 300
_STEPS_BETWEEN_REPORTS = 1000
# What varies between the messages of one cause: the instance, quoted values and numbers.
_PARTICULARS = re.compile(r"""(?<= for ).*(?=, which )|holds .*(?=, of the aggregate )|'.*?'|".*?"|\d+""", re.DOTALL)


class Example(NamedTuple):
    where: str
    detail: str
    # The file and the line of the user's code that raised.
    raised_at: str | None = None


@define
class Problem:
    kind: Kind
    title: str
    # What it counts, such as "event".
    unit: str
    count: int = 0
    examples: list[Example] = field(factory=list)


class Findings:
    def __init__(self, reveal: bool, stage: Stage) -> None:
        self.reveal = reveal
        self.stage = stage
        self._by_cause: dict[tuple[str, object], Problem] = {}
        # How many failures have a cause for which there was no more room.
        self.unlisted = 0
        # What the user should know, and is no problem.
        self.notes: list[str] = []
        # How many of each unit were looked at.
        self.checked = Counter(dict.fromkeys(["event", "instance", "timer", "outcome", "process state", "row"], 0))

    @property
    def problems(self) -> list[Problem]:
        return [*self._by_cause.values()]

    def count(self, unit: str, total: int, on_progress: OnProgress) -> None:
        self.checked[unit] += 1
        done = self.checked[unit]
        if done == total or done % _STEPS_BETWEEN_REPORTS == 1:
            on_progress(done, total)

    def add(self, kind: Kind, title: str, unit: str, example: Callable[[], Example], cause: object = None) -> None:
        """`example` is only called for the first few, since masking takes time."""
        problem = self._by_cause.get((title, cause))
        if problem is None:
            if len(self._by_cause) == _MOST_PROBLEMS:
                self.unlisted += 1
                return
            problem = Problem(kind, title, unit)
            self._by_cause[title, cause] = problem
        problem.count += 1
        if len(problem.examples) < _MOST_EXAMPLES:
            found = example()
            problem.examples.append(found._replace(where=shorten(found.where, _LONGEST_PLACE)))

    def add_error(self, kind: Kind, title: str, unit: str, where: str, error: BaseException) -> None:
        if isinstance(error, ScratchFailed):
            raise error
        raised_at = _users_line(error)
        # Data that does not read always gives the same class of error, and only its words tell the causes apart.
        wording = _PARTICULARS.sub("", str(error)) if kind == "unreadable" and raised_at is None else None

        def example() -> Example:
            return Example(where, error_text(error, SecretTexts() if self.reveal else None), raised_at)

        self.add(kind, title, unit, example, (type(error), raised_at, wording))


def _users_line(error: BaseException) -> str | None:
    """The innermost one of the user's function that the runtime called, such as an `evolve` or an upcaster."""
    for raised in (error, error.__cause__):
        file = None
        line = None
        is_inside = False
        for frame, number in traceback.walk_tb(raised.__traceback__ if raised else None):
            is_ours = str(frame.f_globals.get("__name__")).startswith("bounda_")
            if is_inside and not is_ours and file in (None, frame.f_code.co_filename):
                file = frame.f_code.co_filename
                line = number
            is_inside = is_inside or (is_ours and frame.f_code.co_name == "invoke")
        if file:
            return f"{file}:{line}"
    return None
