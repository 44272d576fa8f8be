"""Stories and races as builtin values, which is all that can cross from an xdist worker. They are the JSON report."""

from collections.abc import Sequence
from typing import TypedDict

from bounda_core._model.excerpts import shorten
from bounda_core._model.times import iso
from bounda_story._scope import Verdict
from bounda_story._story.display import line, printable
from bounda_story._story.runner import Runner
from bounda_story._story.step import Step
from bounda_story._story.timeline import effects

_LONGEST_SOURCE = 20_000


class StepFacts(TypedDict):
    kind: str
    text: str
    outcome: str
    at: str
    effects: list[str]


class Entry(TypedDict):
    id: str
    file: str
    title: str
    outcome: str
    domain: str | None
    steps: list[StepFacts]
    # Why it failed or was skipped: a headline, then details.
    message: list[str]


class StoryFacts(Entry):
    # The story's last checks, if they failed or released a hold.
    end: StepFacts | None


class RaceFacts(Entry):
    search: str
    runs: int
    complete: bool
    reached: dict[str, int]
    story: str


def _step(step: Step) -> StepFacts:
    return StepFacts(kind=step.kind, text=step.text, outcome=step.outcome, at=iso(step.at), effects=effects(step))


def entry(test_id: str, name: str) -> Entry:
    """Its outcome is filled in by whoever sees all of the test's reports."""
    words, bracket, parameters = name.partition("[")
    if words.startswith("test_"):
        words = words.removeprefix("test_").replace("_", " ")
        name = f"{words[:1].upper()}{words[1:]} {bracket}{parameters}".strip()
    file = printable(test_id.partition("::")[0])
    return Entry(id=test_id, file=file, title=line(name), outcome="", domain=None, steps=[], message=[])


def story_facts(base: Entry, story: Runner | None) -> StoryFacts:
    facts = StoryFacts(**base, end=None)
    if story is not None:
        steps, problem = story.steps(), story.problem
        facts["domain"] = printable(story.domain.name)
        facts["steps"] = [_step(step) for step in steps if step.number]
        facts["end"] = next((_step(step) for step in steps[-1:] if not step.number), None)
        facts["message"] = [] if problem is None else [line(text) for text in (problem.headline, *problem.details)]
    return facts


def race_facts(base: Entry, verdicts: Sequence[Verdict]) -> list[RaceFacts]:
    """An entry for each search. Those that Hypothesis repeats in a test, on one domain, count as one."""
    races: dict[object, RaceFacts] = {}
    for index, verdict in enumerate(verdicts):
        new = RaceFacts(**base, search=verdict.search, runs=0, complete=verdict.complete, reached={}, story="")
        race = races.setdefault((verdict.search, verdict.domain) if verdict.in_an_example else index, new)
        race["domain"] = printable(verdict.domain)
        race["runs"] += verdict.runs
        counts = race["reached"]
        race["reached"] = {n: counts.get(n, 0) + verdict.reached.get(n, 0) for n in sorted({*counts, *verdict.reached})}
        if verdict.problem:
            race["message"] = [line(text) for text in verdict.problem]
            race["steps"] = [] if verdict.story is None else [_step(step) for step in verdict.story.steps()]
            race["story"] = "\n".join(map(printable, shorten(verdict.source, _LONGEST_SOURCE).split("\n")))
    return list(races.values())
