"""Gathers each test's facts where the test runs, and puts them on its last report."""

from collections.abc import Callable, Generator
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from bounda_core._model.values.excerpts import error_text, printable
from bounda_core._model.wiring.domain import wiring_of
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._report import coverage, facts, places, scenarios, titles
from bounda_story._scope import scopes
from bounda_story._story.outcomes import declared
from bounda_story._story.runner import Runner
from bounda_story._story.story import Story, runner_of

ATTRIBUTE = "bounda_facts"
# On a report that failed: the title of its test, where it failed, and whether a search raised the error.
FAILURE = "bounda_failure"
_MOST_STORIES_OF_A_TEST = 20


def is_drawn(item: pytest.Item) -> bool:
    """Whether Hypothesis runs this test, so that its stories are examples of one story."""
    return bool(getattr(getattr(item, "obj", None), "is_hypothesis_test", False))


class Recorder:
    def __init__(self, story_number: Callable[[Runner], int]) -> None:
        self._story_number = story_number
        self._order: dict[pytest.Item, int] = {}
        self._story: Runner | None = None
        self._numbered: dict[int, Runner] = {}
        self._shown: dict[Wiring, set[str]] = {}
        self._keys: WeakKeyDictionary[Wiring, str] = WeakKeyDictionary()
        # The keys of the domains whose outcomes the reporter has, so that each test need not carry them again.
        self._delivered: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._order = {item: index for index, item in enumerate(session.items)}

    def pytest_runtest_logstart(self) -> None:
        # This comes after the plugin's own hook, which ends the stories that an earlier attempt left open.
        self._story = None
        self._numbered = {}
        self._shown = {}
        scopes[-1].reading = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Making a report does not deliver it: a plugin that reruns a test may drop the reports of an attempt.
        if payload := getattr(report, ATTRIBUTE, None):
            self._delivered.update(key for key, *_ in payload["coverage"])

    def pytest_bounda_story_finished(self, item: pytest.Item, story: Story) -> None:
        runner = runner_of(story)
        # The `story` fixture ends last, and a test that makes its own stories may have left it unused.
        is_told = self._story is None or (self._story.problem is None and runner.stage.steps)
        if is_told or runner.problem is not None:
            self._story = runner
        number = self._story_number(runner)
        has_room = number <= _MOST_STORIES_OF_A_TEST or runner.problem is not None
        if number and has_room and runner.stage.steps and not is_drawn(item):
            self._numbered[number] = runner
        self._shown.setdefault(wiring_of(runner.domain), set()).update(coverage.shown(runner))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        verdicts = scopes[-1].verdicts
        if report.failed:
            error = call.excinfo.value if call.excinfo else None
            search = next((verdict for verdict in verdicts if error is not None and verdict.error is error), None)
            if search and search.error and not search.problem:
                search.problem = error_text(search.error).splitlines()
            where = places.of_failure(item, error, self._story)
            setattr(report, FAILURE, (titles.title(item), where, search is not None))
        if report.when == "teardown":
            has_story = self._story is not None or "story" in getattr(item, "fixturenames", ())
            if has_story or verdicts:
                base = facts.entry(item.nodeid, titles.title(item), titles.description(item), places.of_test(item))
                scenario = scenarios.of_test(item, scopes[-1].reading, self._story)
                payload: dict[str, Any] = {
                    "order": self._order.get(item, 0),
                    "story": facts.story_facts(base, self._story, scenario, self._numbered) if has_story else None,
                    "made_a_story": self._story is not None,
                    "races": facts.race_facts(base, verdicts),
                    "coverage": [(*self._describe(wiring), sorted(seen)) for wiring, seen in self._shown.items()],
                }
                setattr(report, ATTRIBUTE, payload)
        return report

    def _describe(self, wiring: Wiring) -> tuple[str, str, list[tuple[str, ...]] | None]:
        name = printable(wiring.name)
        if self._keys.get(wiring) in self._delivered:
            return self._keys[wiring], name, None
        outcomes = [tuple(outcome) for outcome in declared(wiring)]
        self._keys[wiring] = coverage.key_of(wiring)
        return self._keys[wiring], name, outcomes
