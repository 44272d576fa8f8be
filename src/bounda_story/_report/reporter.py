"""Gathers the facts of all tests, in the process that reports, and hands them to the writers."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from bounda_story._report import facts, json_report, markdown, terminal
from bounda_story._report.coverage import Coverage, Outcome
from bounda_story._report.model import Report
from bounda_story._report.mutants import Mutation
from bounda_story._report.recorder import ATTRIBUTE, Recorder
from bounda_story._scope import UNRUN, SharedRace, Verdict
from bounda_story._story.display import line

# Whoever mutates the domain leaves the result here, before the session finishes.
MUTATION = pytest.StashKey[Mutation]()

_MOST_MESSAGE_LINES = 12


def _html(report: Report) -> str:
    from bounda_story._report.html import render

    return render(report)


_WRITERS: dict[str, Callable[[Report], str]] = {"html": _html, "markdown": markdown.render, "json": json_report.render}


def register(config: pytest.Config, paths: Mapping[str, str | None], unrun: Sequence[SharedRace]) -> None:
    """`unrun` is filled with the shared races that fail the run, before the reports are written."""
    if config.option.collectonly:
        return
    config.pluginmanager.register(Recorder(), "bounda-recorder")
    if not hasattr(config, "workerinput"):
        wanted = {name: path for name, path in paths.items() if path is not None}
        config.pluginmanager.register(Reporter(config, wanted, unrun), "bounda-reporter")


class Reporter:
    def __init__(self, config: pytest.Config, paths: Mapping[str, str], unrun: Sequence[SharedRace]) -> None:
        self._config = config
        self._unrun = unrun
        self._paths = {name: config.invocation_params.dir / Path(path).expanduser() for name, path in paths.items()}
        self._running: dict[str, tuple[str, list[str]]] = {}
        self._tests: dict[str, Any] = {}
        self._declared: dict[str, tuple[str, list[Outcome]]] = {}
        self._report: Report | None = None
        self._notices: list[str] = []
        self._complaints: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if len({path.resolve() for path in self._paths.values()}) < len(self._paths):
            raise pytest.UsageError("Two --bounda-* reports have the same path, so one would overwrite the other.")
        for name, path in self._paths.items():
            # Without its "=", the option swallows the test file that was meant to come after it.
            if path.suffix in (".py", ".feature"):
                raise pytest.UsageError(f"--bounda-{name} would overwrite {path}. Write --bounda-{name}=PATH.")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                existed = path.is_symlink() or path.exists()
                path.open("a").close()
                if not existed:
                    path.unlink()
            except OSError as error:
                raise pytest.UsageError(f"--bounda-{name} cannot write to {path}: {error}") from None

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        # Only a test's last attempt counts, even if that one makes no story.
        self._running.pop(nodeid, None)
        self._tests.pop(nodeid, None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcome, message = self._running.get(report.nodeid, ("passed", []))
        # A subtest's report is of a subclass, and its skip does not skip the test.
        skipped = report.skipped and type(report) is pytest.TestReport
        # pytest-rerunfailures has an outcome of its own for a failure that it will try again.
        failed = report.outcome not in ("passed", "skipped")
        if (failed or skipped) and outcome != "failed":
            outcome, message = self._running[report.nodeid] = "failed" if failed else "skipped", _message(report)
        if report.when != "teardown":
            return
        self._running.pop(report.nodeid, None)
        test = getattr(report, ATTRIBUTE, None)
        if test is None:
            return
        # A fixture of the user's own may be called `story`.
        if not test["made_a_story"] and outcome == "passed":
            test["story"] = None
        for entry in filter(None, [test["story"], *test["races"]]):
            entry["outcome"] = outcome
            if outcome == "skipped" or (outcome == "failed" and not entry["message"] and entry is test["story"]):
                entry["message"] = message
        for key, name, outcomes, _ in test["coverage"]:
            if outcomes is not None:
                self._declared[key] = name, [Outcome(*outcome) for outcome in outcomes]
        self._tests[report.nodeid] = {**test, "outcome": outcome}

    def _gather(self, interrupted: bool) -> Report:
        tests = sorted(self._tests.values(), key=lambda test: test["order"])
        seen: dict[str, set[str]] = {}
        for test in tests:
            for key, _, _, labels in test["coverage"] if test["outcome"] != "skipped" else ():
                seen.setdefault(key, set()).update(labels if test["outcome"] == "passed" else ())
        domains = []
        names: Counter[str] = Counter()
        for key, labels in seen.items():
            name, outcomes = self._declared[key]
            names[name] += 1
            domains.append(Coverage.of_domain(f"{name} ({names[name]})" if names[name] > 1 else name, outcomes, labels))
        stories = [test["story"] for test in tests if test["story"]]
        races = [race for test in tests for race in test["races"]]
        races += self._unrun_races()
        mutation = self._config.stash.get(MUTATION, None)
        return Report(stories, races, domains, Coverage.of_all(domains), interrupted, mutation)

    def _unrun_races(self) -> Iterator[facts.RaceFacts]:
        for race in self._unrun:
            entry = facts.entry(f"{race.file}::line {race.line}", f"The race at {race.file}:{race.line}")
            entry["outcome"] = "failed"
            yield from facts.race_facts(entry, [Verdict(race.domain, "none", problem=[UNRUN])])

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        self._report = report = self._gather(exitstatus == pytest.ExitCode.INTERRUPTED)
        for name, path in self._paths.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(_WRITERS[name](report), encoding="utf-8")
                self._notices.append(f"bounda {name} report: {path}")
            except OSError as error:
                self._complaints.append(f"--bounda-{name} cannot write to {path}: {error}")
        least = self._config.option.bounda_fail_under
        if least is not None and not report.domains:
            self._complaints.append(f"--bounda-fail-under={least:g} failed: no story ran")
        elif least is not None and report.coverage.percent < least:
            self._complaints.append(
                f"--bounda-fail-under={least:g} failed: outcome coverage is {report.coverage.summary}"
            )
        least = self._config.option.bounda_mutate_fail_under
        if least is not None and (mutation := report.mutation) and (mutation.skipped or mutation.percent < least):
            self._complaints.append(f"--bounda-mutate-fail-under={least:g} failed: {mutation.summary}")
        if self._complaints and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report is None:
            return
        option, out = self._config.option, terminal.Terminal(terminalreporter)
        if option.bounda_report:
            out.stories(self._report, option.verbose)
            out.races(self._report, option.verbose)
        if option.bounda_report or option.bounda_fail_under is not None:
            out.coverage(self._report, option.verbose)
        if self._report.mutation is not None:
            out.mutation(self._report.mutation, option.verbose)
        for notice in self._notices:
            out.line(notice)
        for complaint in self._complaints:
            out.line(complaint, red=True, bold=True)


def _message(report: pytest.TestReport) -> list[str]:
    if hasattr(report, "wasxfail"):
        text = f"expected to fail: {report.wasxfail}".removesuffix(": ")
    elif isinstance(report.longrepr, tuple):
        text = report.longrepr[2].removeprefix("Skipped: ")
    else:
        text = getattr(getattr(report.longrepr, "reprcrash", None), "message", None) or report.longreprtext
    return [line(part) for part in text.splitlines()[:_MOST_MESSAGE_LINES]]
