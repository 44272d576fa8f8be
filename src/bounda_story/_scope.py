"""What a story or a race knows of the test that makes it. The plugin fills this in; without pytest it stays empty.

Every pytest run imports this module, so it imports nothing heavy.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, Protocol

# A test under Hypothesis makes hundreds of stories, and each temporary store holds files open.
_MOST_OPEN_STORES = 20

# For each kind of search: the failure, and its hint.
UNRUN = {
    "race": (
        "a race was built and never run, so it checked nothing",
        "hint: call its explore(), exhaust() or play(data)",
    ),
    "simulation": ("a simulation was built and never run, so it checked nothing", "hint: call its run()"),
}


class Options(NamedTuple):
    strict: bool = True
    freeze: bool = False
    chaos: bool = False
    # "memory", "sqlite" or the URL of a PostgreSQL database.
    store: str = "memory"
    # How long each simulation runs, whatever its test says.
    seconds_to_simulate: float | None = None
    # Hears of the domain of each story and race.
    on_domain: Callable[[Any], None] | None = None


@dataclass
class Verdict:
    """How one search ended. If it failed: why, and the story of the run to blame with its source."""

    domain: str
    search: str
    runs: int = 0
    complete: bool = False
    # What a green search did not go beyond, in words.
    bounds: str = ""
    # Of a simulation: its seed, and the labels of the outcomes that no run had.
    seed: int | None = None
    missed: list[str] = field(default_factory=list)
    reached: dict[str, int] = field(default_factory=dict)
    problem: list[str] = field(default_factory=list)
    story: Any = None
    source: str = ""
    # Hypothesis repeats such a search for each example of the test, and reports add the repeats up.
    in_an_example: bool = False
    # What the search raised. A test may catch it, and then fail for another reason.
    error: BaseException | None = None
    # If its search is "none": whether a "race" or a "simulation" was never run.
    unrun: str = ""

    @classmethod
    def of_unrun(cls, domain: str, kind: str, error: BaseException | None = None) -> "Verdict":
        return cls(domain, "none", problem=list(UNRUN[kind]), error=error, unrun=kind)

    @property
    def kind(self) -> str:
        return self.unrun or ("simulation" if self.search == "simulation" else "race")


class Heading(NamedTuple):
    name: str = ""
    description: str = ""


class Script(NamedTuple):
    """A scenario in its feature file's own words. Its test has it as `script`."""

    feature: Heading
    rule: Heading
    scenario: Heading
    tags: Sequence[str]
    # Each has a `line`, a `keyword`, a `text`, a `table` and a `doc_string`.
    sentences: Sequence[Any]


@dataclass
class Reading:
    """How far a scenario got, by the lines of its sentences."""

    # The steps that each sentence made. One that was not reached is missing.
    steps: dict[int, Sequence[Any]] = field(default_factory=dict)
    failed: int = 0


class SharedRace(NamedTuple):
    """Names a race alike in every xdist worker, since each builds its own copy and only one need run it."""

    # The statement that asked for the race, relative to pytest's root folder. It may have called a helper.
    file: str
    line: int
    domain: str
    # Which setup of which fixture built it, if any did.
    fixture: str
    # A loop builds several races on one line.
    number: int
    # "race" or "simulation".
    kind: str


class Unfinished(Protocol):
    def end_with_test(self, error: BaseException | None) -> None:
        """Run the last checks if the test passed so far, or else take note of its error."""


class Scope:
    """The whole run, or whatever else no test is in. It keeps no stories, and hears nothing."""

    ends_stories = False
    test_id = ""
    verdicts: Sequence[Verdict] = ()
    reading: Reading | None = None
    on_step: Callable[[Any], None] | None = None
    show_progress: Callable[[str], None] | None = None

    def __init__(self, options: Options) -> None:
        self.options = options
        self._closers: deque[Callable[[], None]] | None = None

    def namespace(self) -> dict[str, Any] | None:
        """The names of the test's module."""
        return None

    def opened(self, thing: Unfinished) -> None:
        """A story was made."""

    def story_finished(self, thing: Unfinished, story: Any) -> None:
        pass

    def race_built(self, race: Unfinished, domain: str, maker: FrameType, kind: str) -> None:
        pass

    def race_started(self, race: Unfinished) -> None:
        pass

    def race_finished(self, verdict: Verdict) -> None:
        pass

    def at_the_end(self, key: object, check: Unfinished) -> Unfinished:
        """Have this check end with the test. If one was given this key before, that one stands, and is returned."""
        return check

    def close_later(self, close: Callable[[], None]) -> None:
        """Keep a finished story's store open for now, since the test may still look at `story.app`."""
        if self._closers is None:
            self._closers = deque()
        self._closers.append(close)
        if len(self._closers) > _MOST_OPEN_STORES:
            self._closers.popleft()()

    def close(self) -> None:
        while self._closers:
            self._closers.pop()()


# A stack, because a pytest run may start another in the same process. Not per thread: a test's threads share its scope.
scopes = [Scope(Options())]


def progress_text(text: str) -> str:
    """Terminal codes that put text after the cursor, unwrapped, and leave the cursor where it was."""
    return f"\x1b7\x1b[?7l\x1b[K{text}\x1b[?7h\x1b8"
