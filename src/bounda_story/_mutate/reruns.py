"""Running a test again, unseen by pytest's counts and by every report."""

import signal
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, cast

import pytest

from bounda_core._model.wiring.handlers import Handler
from bounda_story._mutate import private
from bounda_story._mutate.handlers import Mutator
from bounda_story._mutate.mutant import Site
from bounda_story._mutate.trials import Trial
from bounda_story._pytest.scopes import story_number
from bounda_story._story.runner import Runner

# Through these, plugins count, print and save what happens, or open a debugger.
_REPORTING_HOOKS = (
    *("pytest_runtest_logreport", "pytest_exception_interact", "pytest_warning_recorded"),
    *("pytest_collectstart", "pytest_collectreport", "pytest_deselected", "pytest_collection_finish"),
    *("pytest_bounda_story_finished", "pytest_bounda_step_finished"),
)


class Rerun(NamedTuple):
    # "passed", "failed" or "skipped".
    outcome: str
    steps: int
    seconds: float
    # How many of the test's own stories took a step.
    stories: int


class Limits(NamedTuple):
    steps: int
    seconds: float

    @classmethod
    def beyond(cls, plain: Rerun) -> "Limits":
        """Far enough that a busy machine does not make a test look as if it loops."""
        return cls(1000 + 10 * plain.steps, 5 + 20 * plain.seconds)


class Looping(BaseException):
    """Not an Exception, so that neither the test nor a handler takes it for a failure of its own."""


def _can_set_an_alarm() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


class Rerunner:
    """A pytest plugin while the reruns last, and the watcher of the stories that tests make."""

    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        self._sites: dict[Handler, Site] = {}
        self._trial: Trial | None = None
        self._limits: Limits | None = None
        self._stories: list[Runner] = []
        # Those that the test made for itself.
        self._own: list[Runner] = []
        self._reports: list[pytest.TestReport] = []
        self._steps = 0
        self._looped = False
        # Whether a fixture of the session made a story in this rerun.
        self._in_the_session = False
        # By id, the values of the session's fixtures.
        self._kept: dict[int, object] = {}

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        plugins = self._session.config.pluginmanager
        others = plugins.get_plugins()
        plugins.register(self)
        try:
            with pytest.MonkeyPatch.context() as patch:
                for name in _REPORTING_HOOKS:
                    muted = plugins.subset_hook_caller(name, others)
                    patch.setattr(plugins.hook, name, muted)
                try:
                    yield
                finally:
                    self.renew()
        finally:
            plugins.unregister(self)

    def run(self, item: pytest.Item, trial: Trial | None, limits: Limits | None = None) -> Rerun:
        """With no trial, nothing at all stands between the handlers and the runtime."""
        self._trial = trial
        self._limits = limits
        self._steps = 0
        self._looped = False
        self._stories = []
        self._own = []
        self._reports = []
        self._in_the_session = False
        began = time.perf_counter()
        with pytest.MonkeyPatch.context() as patch:
            private.steady_hypothesis(item, patch)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        outcomes = {report.outcome for report in self._reports}
        # A story that a session's fixture holds, or what it took from one, would carry this mutant into the next rerun.
        if (self._in_the_session or any(map(self._outlasts, self._stories))) and not self.renew():
            outcomes.add("failed")
        if not self._stories:
            outcomes.add("skipped")
        outcome = "failed" if self._looped or "failed" in outcomes else "skipped" if "skipped" in outcomes else "passed"
        return Rerun(outcome, self._steps, time.perf_counter() - began, sum(bool(s.stage.steps) for s in self._own))

    def _outlasts(self, story: Runner) -> bool:
        """Whether it is still open, or its store or one of its services is a fixture of the session."""
        reached = story.given_store, *story.stage.harness.services().values()
        return not story.ended or any(id(value) in self._kept for value in reached)

    def renew(self) -> bool:
        """End the session's fixtures too, so that the next rerun starts from nothing. False if one of them failed."""
        self._kept.clear()
        try:
            private.end_session_fixtures(self._session)
        except (private.Unsupported, KeyboardInterrupt):
            raise
        except BaseException:
            return False
        return True

    def story_opened(self, story: Runner) -> None:
        self._stories.append(story)
        number = story_number(story)
        if number:
            self._own.append(story)
        if self._trial:
            story.stage.open_boundary().stubs.want_all()
            story.stage.intercept_with(Mutator(story.stage, self._trial, self._sites, number))

    def on_step(self, step: Any) -> None:
        self._steps += 1
        if self._limits and self._steps > self._limits.steps:
            self._stop()

    def _stop(self, *signal_and_frame: object) -> None:
        self._looped = True
        raise Looping

    @contextmanager
    def _alarm(self) -> Iterator[None]:
        if not (self._limits and _can_set_an_alarm()):
            yield
            return
        usual = signal.signal(signal.SIGALRM, self._stop)
        # Again and again, since a bare `except` or a teardown may go on looping.
        signal.setitimer(signal.ITIMER_REAL, self._limits.seconds, self._limits.seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, usual)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        before = len(self._stories)
        value = None
        try:
            value = yield
            return value
        finally:
            if fixturedef.scope in ("package", "session"):
                self._in_the_session |= len(self._stories) > before
                if value is not None and not isinstance(value, str | int | float):
                    self._kept[id(value)] = value

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool | None:
        """The alarm stands in for pytest-timeout's, which could end the whole process over a mutant that loops."""
        return True if self._limits and _can_set_an_alarm() else None

    # First, so that no plugin that repeats tests, or forks them, takes over.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        # The filters stay, so a warning that is an error still fails the test.
        with warnings.catch_warnings(record=True), suppress(Looping), self._alarm():
            self._reports += private.run_phases(item)
        return True

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
        # pytest's own takes a hundred times as long as a story, to format a traceback that nobody will read.
        outcome: Any = "passed"
        if call.excinfo:
            outcome = "skipped" if call.excinfo.errisinstance(pytest.skip.Exception) else "failed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, cast(Any, call.when))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Only a subtest logs a report during a rerun.
        if report.failed:
            self._reports.append(report)
