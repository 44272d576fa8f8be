"""What pytest says of each test and each file, joined with the facts that the recorder sent."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest

from bounda_story._report import facts
from bounda_story._report.coverage import Coverage
from bounda_story._report.facts import Entry, RaceFacts, StoryFacts
from bounda_story._report.recorder import ATTRIBUTE, FAILURE
from bounda_story._story.outcomes import Outcome
from bounda_story._story.words.display import line

_EXCEPTION = re.compile(r"E {3}((?:\w+\.)*[A-Z]\w*(?:: .*)?)$")


@dataclass
class _Test:
    """One attempt at a test. Its first failure, or else its skip, gives it its outcome."""

    outcome: str = "passed"
    message: list[str] = field(default_factory=list)
    # The failure as an entry of its own, and whether a search raised it.
    error: Entry | None = None
    by_search: bool = False
    # What the recorder sent. A test that crashed or was interrupted has nothing.
    facts: Any = None


class Results:
    """With `on_each_worker`, as under xdist's `--dist each`, a test has a result for each worker."""

    def __init__(self, on_each_worker: bool) -> None:
        self._on_each_worker = on_each_worker
        # Under a test's id and its worker, if that matters.
        self._running: dict[tuple[str, str], _Test] = {}
        self._tests: dict[tuple[str, str], _Test] = {}
        self._uncollected: list[Entry] = []
        self._declared: dict[str, tuple[str, list[Outcome]]] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._uncollected.append(_uncollected(report))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._forget((nodeid, ""))

    def _forget(self, key: tuple[str, str]) -> None:
        """Only a test's last attempt counts, even if that one makes no story."""
        self._running.pop(key, None)
        self._tests.pop(key, None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        attempt = report.nodeid, getattr(report, "worker_id", "") if self._on_each_worker else ""
        # The start of an attempt does not say on which worker it is.
        if self._on_each_worker and report.when == "setup":
            self._forget(attempt)
        test = self._running.setdefault(attempt, _Test())
        # pytest-rerunfailures has an outcome of its own for a failure that it will try again.
        if report.outcome not in ("passed", "skipped") and test.outcome != "failed":
            _fail(test, report)
            self._tests[attempt] = test
        # A subtest's report is of a subclass, and its skip does not skip the test.
        elif report.skipped and type(report) is pytest.TestReport and test.outcome != "failed":
            test.outcome = "skipped"
            test.message = _message(report)
        if report.when != "teardown":
            return
        del self._running[attempt]
        if sent := getattr(report, ATTRIBUTE, None):
            _join(test, sent)
            self._tests[attempt] = test
            for key, name, outcomes, _ in sent["coverage"]:
                if outcomes is not None:
                    self._declared[key] = name, [Outcome(*outcome) for outcome in outcomes]

    def _recorded(self) -> list[tuple[str, _Test]]:
        recorded = [(test.facts["order"], worker, id, test) for (id, worker), test in self._tests.items() if test.facts]
        return [(id, test) for _, _, id, test in sorted(recorded, key=lambda it: it[:2])]

    def stories(self) -> list[StoryFacts]:
        return [test.facts["story"] for _, test in self._recorded() if test.facts["story"]]

    def races(self) -> list[RaceFacts]:
        return [race for _, test in self._recorded() for race in test.facts["races"]]

    def errors(self) -> list[Entry]:
        """Sorted, since xdist's workers report in any order."""
        untold = [test.error for test in self._tests.values() if test.error and not _is_told(test)]
        return sorted([*self._uncollected, *untold], key=lambda error: error["id"])

    def domains(self) -> Iterator[Coverage]:
        seen: dict[str, dict[str, list[str]]] = {}
        for id, test in self._recorded():
            for key, _, _, labels in test.facts["coverage"] if test.outcome != "skipped" else ():
                shown_by = seen.setdefault(key, {})
                for label in labels if test.outcome == "passed" else ():
                    # A test may build the same domain twice.
                    if id not in shown_by.setdefault(label, [])[-1:]:
                        shown_by[label].append(id)
        names: Counter[str] = Counter()
        for key, shown_by in seen.items():
            name, outcomes = self._declared[key]
            names[name] += 1
            yield Coverage.of_domain(f"{name} ({names[name]})" if names[name] > 1 else name, outcomes, shown_by, key)


def _fail(test: _Test, report: pytest.TestReport) -> None:
    # xdist makes the report of a test whose worker crashed, so the recorder never saw that one.
    file, _, name = report.nodeid.partition("::")
    title, where, test.by_search = getattr(report, FAILURE, (line(name), line(file), False))
    test.outcome = "failed"
    test.message = _message(report)
    test.error = error = facts.entry(report.nodeid, title, (), where)
    error["outcome"] = "failed"
    error["message"] = test.message
    error["phase"] = report.when if report.when in ("setup", "teardown") else "call"


def _join(test: _Test, sent: Any) -> None:
    # A fixture of the user's own may be called `story`.
    story = sent["story"] if sent["made_a_story"] or test.outcome != "passed" else None
    test.facts = {**sent, "story": story}
    for entry in filter(None, [story, *sent["races"]]):
        # A search that found nothing is not at fault for what else failed in its test.
        is_sound = test.error and entry is not story and not entry["message"]
        entry["outcome"] = "passed" if is_sound else test.outcome
        if entry["outcome"] == "skipped" or (entry["outcome"] == "failed" and not entry["message"]):
            entry["message"] = test.message
        if test.error and not is_sound:
            entry["where"] = test.error["where"]
            entry["phase"] = test.error["phase"]


def _is_told(test: _Test) -> bool:
    return bool(test.facts and (test.facts["story"] or test.by_search))


def _uncollected(report: pytest.CollectReport) -> Entry:
    name = line(report.nodeid or ".")
    lines = report.longreprtext.splitlines()
    # Before the first frame in the file, or else the exception's lines, which pytest marks, are pytest's own frames.
    frame = re.compile(rf"(?:.*[/\\])?{re.escape(name.rpartition('/')[2])}:(\d+): ")
    start = next((index for index, text in enumerate(lines) if frame.match(text) or text.startswith("E ")), 0)
    lines = lines[start:] or ["pytest gave no reason"]
    where = f"{name}:{found[1]}" if (found := frame.match(lines[0])) else name
    headlines = [found[1] for text in lines if (found := _EXCEPTION.match(text))]
    error = facts.entry(report.nodeid, f"{name} could not be collected", (), where)
    error["outcome"] = "failed"
    error["phase"] = "collect"
    error["message"] = facts.message([*headlines[-1:], *lines])
    return error


def _message(report: pytest.TestReport) -> list[str]:
    if hasattr(report, "wasxfail"):
        text = f"expected to fail: {report.wasxfail}".removesuffix(": ")
    elif isinstance(report.longrepr, tuple):
        text = report.longrepr[2].removeprefix("Skipped: ")
    else:
        text = getattr(getattr(report.longrepr, "reprcrash", None), "message", None) or report.longreprtext
    return facts.message(text.splitlines())
