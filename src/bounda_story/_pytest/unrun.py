"""Fails a run that left a shared race unrun, or warns if the test that runs it may have been left out."""

import warnings
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from bounda_story._pytest.shared_races import SharedRaces
from bounda_story._scope import UNRUN, SharedRace

_WORKER_OUTPUT = "bounda_shared_races"


class UnrunRaces:
    """Under xdist each worker sends what it knows when it ends, and the controller judges."""

    def __init__(self, config: pytest.Config, races: SharedRaces) -> None:
        self._config = config
        self._races = races
        self._ran_in_workers: set[SharedRace] = set()
        self._collected = 0
        self._left_out = False
        self._calls_tests = False
        self.failed: list[SharedRace] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        # Counted, because a conftest can drop tests without calling pytest_deselected.
        self._collected = len(items)
        return (yield)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._left_out |= len(session.items) < self._collected

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._left_out |= not report.passed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        # Runs such as --fixtures and --cache-show import conftest files too, and never get here.
        self._calls_tests = not any(self._config.getoption(name, None) for name in ("collectonly", "setuponly"))
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # A worker that crashed sends nothing, and may have run any race.
        built, ran, left_out = getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, ([], [], True))
        self._races.built.update(map(SharedRace._make, built))
        self._ran_in_workers.update(map(SharedRace._make, ran))
        self._left_out |= left_out

    # First, so that the reports are written after the verdict.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        config = self._config
        races = self._races
        if hasattr(config, "workeroutput"):
            built = [tuple(race) for race in races.built]
            ran = [tuple(race) for race in races.ran]
            config.workeroutput[_WORKER_OUTPUT] = built, ran, self._left_out
            return
        unrun = sorted(races.built.difference(races.ran, self._ran_in_workers))
        if not (unrun and self._calls_tests):
            return
        every_test_passed = (
            exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
            and _ran_every_test(session)
            and not (self._left_out or _picks_tests(config))
        )
        self.failed += [race for race in unrun if every_test_passed and _covers(config, race.file)]
        if self.failed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        for (file, line, kind), count in _by_line([race for race in unrun if race not in self.failed]):
            self._warn(file, line, f"{UNRUN[kind][0]}{count}. Its test may be one that was left out or did not finish.")

    def _warn(self, file: str, line: int, text: str) -> None:
        # Past the warning filters, or `filterwarnings = error` would fail every run of a single test.
        message = warnings.WarningMessage(pytest.PytestWarning(text), pytest.PytestWarning, file, line)
        self._config.hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": message, "when": "runtest", "nodeid": "", "location": None}
        )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for kind, (headline, hint) in UNRUN.items():
            if unrun := [race for race in self.failed if race.kind == kind]:
                terminalreporter.write_sep("=", f"{kind}s that never ran", red=True, bold=True)
                for (file, line, _), count in _by_line(unrun):
                    terminalreporter.write_line(f"{file}:{line}: {headline}{count}", red=True)
                terminalreporter.write_line(f"{hint} in a test")


def _by_line(races: list[SharedRace]) -> list[tuple[tuple[str, int, str], str]]:
    counts = Counter((race.file, race.line, race.kind) for race in races)
    return [(place, f" ({count} {place[2]}s)" if count > 1 else "") for place, count in counts.items()]


def _ran_every_test(session: pytest.Session) -> bool:
    """Read from the terminal's records, since a hook of our own would cost every test of every project some time."""
    stats = getattr(session.config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
    reports = [report for group in stats.values() for report in group if isinstance(report, pytest.TestReport)]
    passed = {report.nodeid for report in reports if report.when == "call" and report.passed}
    return len(passed) >= session.testscollected and not any(report.skipped for report in reports)


def _picks_tests(config: pytest.Config) -> bool:
    """These leave tests out before they are collected, so they are never counted."""
    options = ("lf", "ignore", "ignore_glob")
    return any(config.getoption(name, None) for name in options) or any("::" in path for path in config.args)


def _covers(config: pytest.Config, file: str) -> bool:
    """Whether the run's paths hold this file, or the whole suite. If not, its races may be for tests elsewhere."""
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        return True
    given = [(config.invocation_params.dir / path).resolve() for path in config.args]

    def is_given(path: str | Path) -> bool:
        return any((config.rootpath / path).resolve().is_relative_to(folder) for folder in given)

    return is_given(file) or all(map(is_given, config.getini("testpaths") or [config.rootpath]))
