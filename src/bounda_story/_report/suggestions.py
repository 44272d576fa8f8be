"""The result of `--bounda-suggest`, as every writer gets it."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict


class Recipe(TypedDict):
    """Copy `test`, keep its first steps, and add `steps`."""

    domain: str
    test: str
    # Which of the test's stories, from 1, or 0 if it tells only one.
    story: int
    is_scenario: bool
    keep: int
    # As a timeline has it.
    last_kept: str
    steps: str


class SuggestionFacts(Recipe):
    outcome: str


class CrashFacts(Recipe):
    error: str


class Unfound(TypedDict):
    domain: str
    outcome: str
    hint: str


class Advice(NamedTuple):
    """One recipe, and all the outcomes that it is suggested for."""

    outcomes: list[str]
    recipe: Recipe


class Suggestions(NamedTuple):
    found: Sequence[SuggestionFacts] = ()
    crashes: Sequence[CrashFacts] = ()
    unfound: Sequence[Unfound] = ()
    notes: Sequence[str] = ()
    # Why there was no search.
    skipped: str = ""

    @property
    def summary(self) -> str:
        if self.skipped:
            return self.skipped
        missed = len(self.found) + len(self.unfound)
        text = f"steps for {len(self.found):,} of {missed:,} missed outcome{'s' * (missed != 1)}"
        crashes = len(self.crashes)
        return f"{text}, and {crashes} crash{'es' * (crashes != 1)}" if crashes else text

    @property
    def advice(self) -> list[Advice]:
        merged: dict[object, Advice] = {}
        for it in self.found:
            key = it["domain"], it["test"], it["story"], it["keep"], it["steps"]
            merged.setdefault(key, Advice([], it)).outcomes.append(it["outcome"])
        return list(merged.values())

    @property
    def unfound_lines(self) -> list[str]:
        return [it["outcome"] + (f" ({it['hint']})" if it["hint"] else "") for it in self.unfound]


def what_to_keep(recipe: Recipe) -> str:
    """The words that follow "Copy <the test>", and lead to the steps."""
    keep = recipe["keep"]
    whose = f"story {recipe['story']}'s" if recipe["story"] else "its"
    kept = f"none of {whose} steps" if keep == 0 else f"{whose} first " + ("step" if keep == 1 else f"{keep} steps")
    up_to = f" (up to: {recipe['last_kept']})" if keep else ""
    return f"Keep {kept}{up_to}, and add{' sentences for these steps' * recipe['is_scenario']}:"
