"""The whole report, as every writer gets it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bounda_story._report.coverage import Coverage
from bounda_story._report.facts import Entry, RaceFacts, StepFacts, StoryFacts
from bounda_story._report.mutants import Mutation

_MOST_STEPS_SHOWN = 200


class Report(NamedTuple):
    stories: list[StoryFacts]
    races: list[RaceFacts]
    domains: list[Coverage]
    coverage: Coverage
    interrupted: bool
    # None unless it was asked for.
    mutation: Mutation | None = None

    def by_file(self) -> dict[str, list[StoryFacts]]:
        files: dict[str, list[StoryFacts]] = {}
        for story in self.stories:
            files.setdefault(story["file"], []).append(story)
        return files


def failed(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry["outcome"] == "failed"]


def tally(entries: Iterable[Entry]) -> str:
    counts = Counter(entry["outcome"] for entry in entries)
    return ", ".join(f"{counts[o]} {o}" for o in ("failed", "passed", "skipped") if counts[o]) or "none"


def verdict(race: RaceFacts) -> str:
    runs = f"{race['runs']:,} run{'s' * (race['runs'] != 1)}"
    if race["search"] == "none":
        return "never run"
    if race["message"]:
        return f"{race['search']}: {race['message'][0]}"
    return f"{race['search']}: " + (f"every order holds ({runs})" if race["complete"] else f"no failure in {runs}")


def timeline(entry: Entry) -> Sequence[StepFacts]:
    """The steps to show, with the ending. The middle of a very long story is left to the JSON."""
    end: StepFacts | None = entry.get("end")  # type: ignore[assignment]
    steps = [*entry["steps"], *([end] if end else [])]
    if len(steps) <= _MOST_STEPS_SHOWN:
        return steps
    half = _MOST_STEPS_SHOWN // 2
    gap = StepFacts(kind="...", text=f"{len(steps) - 2 * half} more steps", outcome="passed", at="", effects=[])
    return [*steps[:half], gap, *steps[-half:]]


def timeline_lines(entry: Entry, with_effects: bool) -> Iterable[tuple[str, bool]]:
    """Each line of text, and whether it is a step that failed."""
    steps = timeline(entry)
    width = max([6, *(len(step["kind"]) for step in steps)])
    for step in steps:
        failing = step["outcome"] == "failed"
        yield f"{'✗' if failing else ' '} {step['kind']:<{width}} {step['text']}".rstrip(), failing
        if with_effects:
            yield from ((f"{'':{width + 5}}→ {effect}", False) for effect in step["effects"])
