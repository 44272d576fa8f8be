"""The whole report, as every writer gets it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from bounda_story._report.coverage import Coverage
from bounda_story._report.facts import Entry, RaceFacts, StoryFacts
from bounda_story._report.mutants import Mutation
from bounda_story._report.suggestions import Suggestions

E = TypeVar("E", bound=Entry)

_STATUSES = {
    3: "pytest itself, or a plugin, failed. Its output has the traceback.",
    4: "pytest refused its arguments or its configuration. Its output says why.",
    5: "No test ran.",
}


class Report(NamedTuple):
    stories: list[StoryFacts]
    races: list[RaceFacts]
    domains: list[Coverage]
    coverage: Coverage
    interrupted: bool
    # None unless it was asked for.
    mutation: Mutation | None = None
    # pytest's exit status.
    status: int = 0
    # The failures that no story or race tells: of collection, of a fixture, or of any other test.
    errors: Sequence[Entry] = ()
    # What stopped the run, and the gates that it failed.
    complaints: Sequence[str] = ()
    # None unless they were asked for.
    suggestions: Suggestions | None = None

    @property
    def searches(self) -> dict[str, list[RaceFacts]]:
        """`races` has both kinds. Here each is under its heading."""
        headings = {"Races": "race", "Simulations": "simulation"}
        return {name: [it for it in self.races if it["kind"] == kind] for name, kind in headings.items()}

    @property
    def failures(self) -> list[Entry]:
        uncollected = [error for error in self.errors if error["phase"] == "collect"]
        others = [error for error in self.errors if error["phase"] != "collect"]
        return [*uncollected, *failed([*self.stories, *self.races]), *others]

    @property
    def outcome(self) -> str:
        # A plugin can clear the exit status of a run that pytest's own summary shows in red.
        return "failed" if self.status or self.failures else "passed"

    @property
    def reasons(self) -> list[str]:
        """Why the run failed or is incomplete, in sentences. A run that failed has at least one."""
        uncollected = sum(error["phase"] == "collect" for error in self.errors)
        counts = [
            (uncollected, "file could not be collected", "files could not be collected"),
            (len(failed(self.stories)), "story failed", "stories failed"),
            (len(failed(self.searches["Races"])), "race failed", "races failed"),
            (len(failed(self.searches["Simulations"])), "simulation failed", "simulations failed"),
            (len(self.errors) - uncollected, "other test failed", "other tests failed"),
        ]
        counted = " ".join(f"{count:,} {one if count == 1 else many}." for count, one, many in counts if count)
        reasons = [*filter(None, [counted]), *self.complaints]
        if self.status and not (reasons or self.interrupted):
            unknown = f"pytest ended with exit status {self.status}, though no test failed. Its output says why."
            reasons.append(_STATUSES.get(self.status, unknown))
        if self.interrupted:
            reasons.append("The run was interrupted, so this is only part of it.")
        return reasons

    def by_file(self) -> dict[str, list[StoryFacts]]:
        files: dict[str, list[StoryFacts]] = {}
        for story in self.stories:
            files.setdefault(story["file"], []).append(story)
        return files


def failed(entries: Iterable[E]) -> list[E]:
    return [entry for entry in entries if entry["outcome"] == "failed"]


def tally(entries: Iterable[Entry]) -> str:
    counts = Counter(entry["outcome"] for entry in entries)
    return ", ".join(f"{counts[o]} {o}" for o in ("failed", "passed", "skipped") if counts[o]) or "none"


def verdict(race: RaceFacts) -> str:
    runs = f"{race['runs']:,} run{'s' * (race['runs'] != 1)}"
    if race["search"] == "none":
        return "never run"
    search = race["search"] if race["seed"] is None else f"seed {race['seed']}"
    if race["message"]:
        return f"{search}: {race['message'][0]}"
    bounds = f", with {race['bounds']}" if race["bounds"] else ""
    return f"{search}: no failure in {runs}{bounds}"
