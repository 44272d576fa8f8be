"""How a race says that it failed."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from bounda_core import App
from bounda_story._race.moves import Move, Told
from bounda_story._race.plan import Check, Plan
from bounda_story._story.failure import Problem, StoryFailure
from bounda_story._story.runner import Runner

_QUOTED_OR_ID = re.compile(r"'[^']*'|/\S+")


class Generated(NamedTuple):
    """A value that may be another in each run, such as a new id, and source that gives it in a story."""

    value: object
    source: str


class FailedRun(Protocol):
    """What it takes to judge a run and, if it is to blame, to shrink it, show it and write it as a story."""

    moves: list[Move]
    told: list[Told]
    end: datetime
    has_faults: bool

    @property
    def plan(self) -> Plan: ...
    @property
    def runner(self) -> Runner: ...
    def consult(self, function: Callable[[App], Any]) -> Any: ...
    def may_be_parked(self) -> list[str]: ...
    def generated(self) -> Sequence[Generated]: ...
    def coming_to_rest(self) -> list[Told]: ...
    def tell(self, step: str, *args: Any, **kwargs: Any) -> None: ...


class RaceFailure(StoryFailure):
    """A race failed. `story` is source that replays the run to blame; it is empty where no single run is."""

    __module__ = "bounda_story"

    story: str = ""


class Broken(Problem):
    """One run went wrong. Two runs went wrong in the same way if their signatures are equal."""

    def __init__(
        self,
        run: FailedRun,
        signature: object,
        headline: str,
        details: Iterable[str] = (),
        *,
        cause: BaseException | None = None,
        check: Check | None = None,
        at_rest: bool = False,
    ) -> None:
        super().__init__(headline, details, cause=cause)
        self.run = run
        # A headline may quote a generated id, which is another in each run.
        self.signature = _QUOTED_OR_ID.sub("", signature) if isinstance(signature, str) else signature
        self.check = check
        # Whether that check is one of `at_rest`.
        self.at_rest = at_rest
        # The values of its run that were other ones when it was played again.
        self.generated: list[Generated] = []


class Unrepeatable(Problem):
    """The same moves had different effects. `run` is the later of the two runs, if its timeline helps."""

    def __init__(self, details: Iterable[str], run: FailedRun | None = None) -> None:
        hint = (
            "look for chance, the wall clock, or state kept in globals. Use ctx.now, and build each fake "
            "afresh in given and provide it as a service"
        )
        super().__init__("the domain is not deterministic: it behaved differently on the same moves", details, [hint])
        self.run = run
