"""A scenario in its feature file's own words, as builtin values."""

from typing import Any, TypedDict

import pytest

from bounda_core._model.values.secret_texts import SecretTexts
from bounda_story._report.words import lines, words
from bounda_story._scope import Heading, Reading, Script
from bounda_story._story.runner import Runner


class HeadingFacts(TypedDict):
    name: str
    description: list[str]


class SentenceFacts(TypedDict):
    line: int
    keyword: str
    text: str
    table: list[list[str]]
    doc_string: list[str]
    # "skipped" if the scenario did not get as far.
    outcome: str
    # The numbers of the steps that it made. Sentences that make one check together have the same.
    steps: list[int]


class ScenarioFacts(TypedDict):
    feature: HeadingFacts
    rule: HeadingFacts
    tags: list[str]
    sentences: list[SentenceFacts]


def script_of(item: pytest.Item) -> Script | None:
    script = getattr(item, "script", None)
    return script if isinstance(script, Script) else None


def of_test(item: pytest.Item, reading: Reading | None, story: Runner | None) -> ScenarioFacts | None:
    if (script := script_of(item)) is None:
        return None
    # A sentence of the team's own may make a second story, and if that one fails it is the one that is told.
    told = set(story.steps() if story else ())
    secrets = story.stage.secrets.texts() if story else SecretTexts()
    return ScenarioFacts(
        feature=_heading(script.feature),
        rule=_heading(script.rule),
        tags=[words(tag) for tag in dict.fromkeys(script.tags)],
        sentences=[_sentence(sentence, reading or Reading(), told, secrets) for sentence in script.sentences],
    )


def _heading(heading: Heading) -> HeadingFacts:
    return HeadingFacts(name=words(heading.name), description=lines(heading.description))


def _sentence(sentence: Any, reading: Reading, told: set[Any], secrets: SecretTexts) -> SentenceFacts:
    reached = sentence.line in reading.steps and not 0 < reading.failed < sentence.line
    return SentenceFacts(
        line=sentence.line,
        keyword=sentence.keyword,
        text=words(secrets.mask(sentence.text)),
        table=[[words(secrets.mask(cell)) for cell in row.cells] for row in sentence.table or ()],
        doc_string=lines(secrets.mask(sentence.doc_string or "")),
        outcome="failed" if sentence.line == reading.failed else "passed" if reached else "skipped",
        steps=[step.number for step in reading.steps.get(sentence.line, ()) if step in told],
    )
