"""What came of mutating the domain, as every writer gets it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypedDict


class MutantFacts(TypedDict):
    domain: str
    handler: str
    kind: str
    # What the mutant does, as in "approval_deadline could arm ExpireTransfer a minute late".
    text: str
    # "killed", "survived" or "ignored".
    outcome: str
    # Where the handler is written.
    file: str
    line: int
    # The ids of the tests that reached it. The one that killed it, or that the advice is for, leads.
    stories: list[str]
    # If that test tells several stories, the number of the one that reached it. Otherwise 0.
    story: int
    # For a survivor: the step that would kill it, and in which story.
    advice: str


class Mutation(NamedTuple):
    mutants: Sequence[MutantFacts] = ()
    # Why nothing was mutated, if nothing was.
    skipped: str = ""
    # What the user should know besides, such as a line of bounda_mutate_ignore that matches no mutant.
    notes: Sequence[str] = ()

    @property
    def survivors(self) -> list[MutantFacts]:
        return [mutant for mutant in self.mutants if mutant["outcome"] == "survived"]

    @property
    def percent(self) -> float:
        """The share that was killed of those that count. Having no mutant at all shows nothing, so it is 0."""
        counts = Counter(mutant["outcome"] for mutant in self.mutants)
        counted = counts["killed"] + counts["survived"]
        return 100 * counts["killed"] / counted if counted else 100.0 * bool(self.mutants)

    @property
    def summary(self) -> str:
        if self.skipped:
            return self.skipped
        counts = Counter(mutant["outcome"] for mutant in self.mutants)
        # Rounded down, so that only the whole is 100%.
        percent = math.floor(round(self.percent * 10, 6)) / 10
        ignored = f", {counts['ignored']} ignored" if counts["ignored"] else ""
        return f"{percent:g}% ({counts['killed']} of {counts['killed'] + counts['survived']} mutants killed{ignored})"
