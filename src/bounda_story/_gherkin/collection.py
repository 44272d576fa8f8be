"""Feature files and their scenarios as pytest nodes."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest

from bounda_core._model.values.excerpts import printable, shorten
from bounda_story._gherkin.document import Feature, Scenario, read_feature
from bounda_story._gherkin.interpreter import possible_steps
from bounda_story._gherkin.scenario import Place, run_scenario
from bounda_story._gherkin.steps import Steps
from bounda_story._gherkin.tags import Tags
from bounda_story._scope import Heading, Script
from bounda_story._story.story import Story

__tracebackhide__ = True

_LONGEST_CELL_IN_AN_ID = 40


class ScenarioItem(pytest.Function):
    line = 0
    script: Script

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int | None, str]:
        return self.path, self.line - 1, self.name


class FeatureFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        place = Place(self.path, self.nodeid or self.path.name)
        try:
            feature = read_feature(self.path)
        except ExceptionGroup as refusal:
            mistakes: Any = refusal.exceptions
            lines = [printable(f"{place.label}:{mistake.line}: {mistake}") for mistake in mistakes]
            raise self.CollectError("\n".join(lines)) from None
        scenarios = feature.scenarios
        # A mistyped heading turns a whole scenario into description, and something must fail for it.
        if not scenarios and any(any(possible_steps(prose.text, feature.keywords)) for prose in feature.prose):
            scenarios = [Scenario("description", feature.prose[0].line, [], [], feature.prose)]
        taken: Counter[str] = Counter()
        for scenario in scenarios:
            name = base = _name(scenario)
            while taken[name]:
                taken[base] += 1
                name = f"{base} #{taken[base]}"
            taken[name] = 1
            yield self._item(name, scenario, feature, place)

    def _item(self, name: str, scenario: Scenario, feature: Feature, place: Place) -> ScenarioItem:
        def run(story: Story, bounda_steps: Steps) -> None:
            run_scenario(story, bounda_steps, scenario, feature.keywords, place)
            if not feature.scenarios:
                pytest.skip("this feature file has no scenario")

        item = ScenarioItem.from_parent(self, name=name, callobj=run)
        item.line = scenario.line
        heading = Heading(_title(scenario), scenario.description)
        item.script = Script(feature.heading, scenario.rule, heading, scenario.tags, scenario.sentences)
        for tag in dict.fromkeys(scenario.tags):
            Tags.of(self.config).add(item, tag)
        return item


def _title(scenario: Scenario) -> str:
    title = " ".join(scenario.name.split()) or "scenario"
    if scenario.example:
        title += f" ({', '.join(shorten(cell, _LONGEST_CELL_IN_AN_ID) for cell in scenario.example)})"
    return title


def _name(scenario: Scenario) -> str:
    """Free of line numbers, so that `--lf` still finds a scenario after the file is edited."""
    # pytest reads "::" and square brackets as parts of an id, and `--lf` would not know the scenario again.
    return re.sub(":{2,}", ":", printable(_title(scenario))).replace("[", "(").replace("]", ")")
