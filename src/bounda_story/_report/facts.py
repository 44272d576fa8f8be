"""Stories and races as builtin values, which is all that can cross from an xdist worker. They are the JSON report."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from bounda_core._model.values.excerpts import printable
from bounda_core._model.values.times import iso
from bounda_story._report.scenarios import ScenarioFacts
from bounda_story._scope import Verdict
from bounda_story._story.failure import capped
from bounda_story._story.runner import Runner
from bounda_story._story.words.display import line
from bounda_story._story.words.timeline import effects

_MOST_MESSAGE_LINES = 40


class StepFacts(TypedDict):
    # From 1, as messages name it. A story's last checks, and a race's checks, have 0.
    number: int
    kind: str
    text: str
    outcome: str
    # Whether the failure is this step's doing. A later step may be the one that noticed.
    blamed: bool
    at: str
    effects: list[str]


class Entry(TypedDict):
    id: str
    file: str
    title: str
    description: list[str]
    # As "file:line": where it failed, or else where its test is written.
    where: str
    outcome: str
    # If it failed: "collect", "setup", "call" or "teardown".
    phase: str
    domain: str | None
    steps: list[StepFacts]
    # Why it failed or was skipped: a headline, then details.
    message: list[str]


class PartFacts(TypedDict):
    """One of the stories of a test that tells several."""

    # From 1, in the order in which the test made them.
    number: int
    domain: str
    steps: list[StepFacts]
    end: StepFacts | None


class StoryFacts(Entry):
    # The story's last checks, if they failed or released a hold.
    end: StepFacts | None
    scenario: ScenarioFacts | None
    # Empty unless the test tells several stories.
    parts: list[PartFacts]


class RaceFacts(Entry):
    # "race" or "simulation".
    kind: str
    search: str
    runs: int
    complete: bool
    bounds: str
    reached: dict[str, int]
    story: str
    # Of a simulation: its seed, and the outcomes that no run had.
    seed: int | None
    missed: list[str]


def _steps(story: Runner) -> list[StepFacts]:
    steps = story.steps()
    # The last checks, and a race's, only notice what a step did.
    last_failed = next((step for step in reversed(steps) if step.outcome == "failed" and step.number), None)
    blame = (story.problem and story.problem.blame) or last_failed
    return [
        StepFacts(
            number=step.number,
            kind=step.kind,
            text=step.text,
            outcome=step.outcome,
            blamed=step is blame,
            at=iso(step.at),
            effects=effects(step),
        )
        for step in steps
    ]


def message(lines: Sequence[str]) -> list[str]:
    return [line(text) for text in capped(list(lines), _MOST_MESSAGE_LINES)]


def entry(test_id: str, title: str, description: Sequence[str], where: str) -> Entry:
    """Its outcome is filled in by whoever sees all of the test's reports."""
    return Entry(
        id=test_id,
        file=printable(test_id.partition("::")[0]),
        title=title,
        description=list(description),
        where=where,
        outcome="",
        phase="",
        domain=None,
        steps=[],
        message=[],
    )


def _part(number: int, story: Runner) -> PartFacts:
    steps = _steps(story)
    return PartFacts(
        number=number,
        domain=printable(story.domain.name),
        steps=[step for step in steps if step["number"]],
        end=next((step for step in steps[-1:] if not step["number"]), None),
    )


def story_facts(
    base: Entry, story: Runner | None, scenario: ScenarioFacts | None, numbered: Mapping[int, Runner]
) -> StoryFacts:
    """`story` is the one that stands for the test, and `numbered` are all that it tells."""
    parts = [_part(number, numbered[number]) for number in sorted(numbered)] if len(numbered) > 1 else []
    facts = StoryFacts(**base, end=None, scenario=scenario, parts=parts)
    if story is not None:
        part = _part(0, story)
        problem = story.problem
        facts["domain"] = part["domain"]
        facts["steps"] = part["steps"]
        facts["end"] = part["end"]
        facts["message"] = [] if problem is None else message([problem.headline, *problem.details])
    return facts


def race_facts(base: Entry, verdicts: Sequence[Verdict]) -> list[RaceFacts]:
    """An entry for each search. Those that Hypothesis repeats in a test, on one domain, count as one."""
    races: dict[object, RaceFacts] = {}
    for index, verdict in enumerate(verdicts):
        new = RaceFacts(
            **base,
            kind=verdict.kind,
            seed=verdict.seed,
            missed=verdict.missed,
            search=verdict.search,
            runs=0,
            complete=verdict.complete,
            bounds="",
            reached={},
            story="",
        )
        race = races.setdefault((verdict.search, verdict.domain) if verdict.in_an_example else index, new)
        race["domain"] = printable(verdict.domain)
        race["runs"] += verdict.runs
        race["bounds"] = printable(verdict.bounds)
        race["missed"] = [outcome for outcome in race["missed"] if outcome in verdict.missed]
        counts = race["reached"]
        race["reached"] = {n: counts.get(n, 0) + verdict.reached.get(n, 0) for n in sorted({*counts, *verdict.reached})}
        if verdict.problem:
            race["seed"] = verdict.seed
            race["message"] = message(verdict.problem)
            race["steps"] = [] if verdict.story is None else _steps(verdict.story)
            race["story"] = "\n".join(map(printable, verdict.source.split("\n")))
    return list(races.values())
