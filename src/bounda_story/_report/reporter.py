"""Makes the report in the process that reports, judges the gates, and hands it to the writers."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from bounda_core._model.values.excerpts import error_text
from bounda_story._report import facts, json_report, markdown, terminal
from bounda_story._report.coverage import Coverage
from bounda_story._report.model import Report
from bounda_story._report.mutants import Mutation
from bounda_story._report.recorder import Recorder
from bounda_story._report.results import Results
from bounda_story._report.suggestions import Suggestions
from bounda_story._scope import SharedRace, Verdict
from bounda_story._story.runner import Runner
from bounda_story._story.words.display import line

# Whoever mutates the domain leaves the result here, before the session finishes.
MUTATION = pytest.StashKey[Mutation]()
# Likewise for suggestions, which are for the outcomes that the results lack.
SUGGESTIONS = pytest.StashKey[Suggestions]()
RESULTS = pytest.StashKey[Results]()

_UNFINISHED = "pytest has not finished: it is still running, or it was killed."
_UNSTARTED = (
    "pytest stopped before its session began, as it does on a wrong option or a conftest.py that cannot be imported. "
    "Its output says why."
)
# Set once the reporter has taken charge of the files.
_STARTED = pytest.StashKey[bool]()
# Without its "=", an option swallows the test file that was meant to come after it.
_SUFFIXES_OF_TESTS = (".py", ".feature")


def _html(report: Report) -> str:
    from bounda_story._report.html import render

    return render(report)


_WRITERS: dict[str, Callable[[Report], str]] = {"html": _html, "markdown": markdown.render, "json": json_report.render}


def _absolute(config: pytest.Config, paths: Mapping[str, str]) -> dict[str, Path]:
    return {name: config.invocation_params.dir / Path(path).expanduser() for name, path in paths.items()}


def guard_the_start(config: pytest.Config, paths: Mapping[str, str]) -> None:
    """If pytest fails before its session begins, an earlier run's green report must not pass for this run's."""

    def replace_earlier_reports() -> None:
        option = config.known_args_namespace
        only_asks = any(getattr(option, name, None) for name in ("collectonly", "help", "markers", "version"))
        if only_asks or _STARTED in config.stash or hasattr(config, "workerinput"):
            return
        report = Report([], [], [], Coverage.of_all([]), False, None, pytest.ExitCode.USAGE_ERROR, (), [_UNSTARTED])
        for name, path in _absolute(config, paths).items():
            # The run has failed already, and another error would hide why.
            with suppress(OSError):
                if path.is_file() and path.suffix not in _SUFFIXES_OF_TESTS:
                    path.write_text(_WRITERS[name](report), encoding="utf-8")

    config.add_cleanup(replace_earlier_reports)


def register(
    config: pytest.Config,
    paths: Mapping[str, str],
    unrun: Sequence[SharedRace],
    refusals: Sequence[str],
    story_number: Callable[[Runner], int],
) -> None:
    """`unrun` gets the shared races that fail the run, and `refusals` other reasons, before the reports are written."""
    if config.option.collectonly:
        return
    config.pluginmanager.register(Recorder(story_number), "bounda-recorder")
    if not hasattr(config, "workerinput"):
        config.stash[RESULTS] = results = Results(config.getoption("dist", None) == "each")
        config.pluginmanager.register(results, "bounda-results")
        config.pluginmanager.register(Reporter(config, paths, results, unrun, refusals), "bounda-reporter")


class Reporter:
    def __init__(
        self,
        config: pytest.Config,
        paths: Mapping[str, str],
        results: Results,
        unrun: Sequence[SharedRace],
        refusals: Sequence[str],
    ) -> None:
        self._config = config
        self._results = results
        self._unrun = unrun
        self._refusals = refusals
        self._paths = _absolute(config, paths)
        self._session: pytest.Session | None = None
        self._report: Report | None = None
        self._interrupted = False
        # Why the run stopped early, which pytest prints itself; and what is ours to print.
        self._stops: list[str] = []
        self._notices: list[str] = []
        self._complaints: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if len({path.resolve() for path in self._paths.values()}) < len(self._paths):
            raise pytest.UsageError("Two --bounda-* reports have the same path, so one would overwrite the other.")
        for name, path in self._paths.items():
            if path.suffix in _SUFFIXES_OF_TESTS:
                raise pytest.UsageError(f"--bounda-{name} would overwrite {path}. Write --bounda-{name}=PATH.")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                existed = path.is_symlink() or path.exists()
                path.open("a").close()
                if not existed:
                    path.unlink()
            except OSError as error:
                raise pytest.UsageError(f"--bounda-{name} cannot write to {path}: {error}") from None
        self._session = session
        self._config.stash[_STARTED] = True
        # If this process is killed, an earlier run's green report must not pass for its own.
        unfinished = Report([], [], [], Coverage.of_all([]), True, None, pytest.ExitCode.INTERRUPTED, (), [_UNFINISHED])
        self._write(unfinished, [name for name, path in self._paths.items() if path.is_file() and path.stat().st_size])

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = True
        if isinstance(excinfo.value, pytest.exit.Exception):
            self._stops.append(line(f"pytest.exit was called: {excinfo.value.msg}"))

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._crashed(excinfo.value)

    def _crashed(self, error: BaseException) -> None:
        self._stops.append(line(f"pytest itself, or a plugin, failed: {error_text(error).splitlines()[0]}"))

    def _gather(self, session: pytest.Session) -> Report:
        results = self._results
        domains = list(self._results.domains())
        stop = session.shouldfail or session.shouldstop
        return Report(
            results.stories(),
            [*results.races(), *self._unrun_races()],
            domains,
            Coverage.of_all(domains),
            self._interrupted or session.exitstatus == pytest.ExitCode.INTERRUPTED,
            self._config.stash.get(MUTATION, None),
            int(session.exitstatus),
            results.errors(),
            [
                *self._stops,
                *([line(f"pytest ended early: {stop}")] if stop else []),
                *self._refusals,
                *self._complaints,
            ],
            self._config.stash.get(SUGGESTIONS, None),
        )

    def _unrun_races(self) -> Iterator[facts.RaceFacts]:
        for race in self._unrun:
            where = line(f"{race.file}:{race.line}")
            entry = facts.entry(f"{race.file}::line {race.line}", f"The {race.kind} at {where}", (), where)
            entry["outcome"] = "failed"
            yield from facts.race_facts(entry, [Verdict.of_unrun(race.domain, race.kind)])

    def _failed_gates(self, report: Report) -> Iterator[str]:
        least = self._config.option.bounda_fail_under
        if least is not None and not report.domains:
            yield f"--bounda-fail-under={least:g} failed: no story ran"
        elif least is not None and report.coverage.percent < least:
            yield f"--bounda-fail-under={least:g} failed: outcome coverage is {report.coverage.summary}"
        least = self._config.option.bounda_mutate_fail_under
        if least is not None and (mutation := report.mutation) and (mutation.skipped or mutation.percent < least):
            yield f"--bounda-mutate-fail-under={least:g} failed: {mutation.summary}"

    def _write(self, report: Report, names: Sequence[str]) -> dict[str, str]:
        """Returns a complaint for each that could not be written."""
        unwritten = {}
        for name in names:
            path = self._paths[name]
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(_WRITERS[name](report), encoding="utf-8")
            except OSError as error:
                unwritten[name] = f"--bounda-{name} cannot write to {path}: {error}"
        return unwritten

    def _complain(self, session: pytest.Session, complaints: Sequence[str]) -> None:
        self._complaints += complaints
        if complaints and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus != pytest.ExitCode.USAGE_ERROR:
            self._complain(session, list(self._failed_gates(self._gather(session))))
        self._report = self._gather(session)
        unwritten = self._write(self._report, list(self._paths))
        self._notices += [
            f"bounda {name} report: {path}" for name, path in self._paths.items() if name not in unwritten
        ]
        self._complain(session, list(unwritten.values()))

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_of_every_plugin(self, session: pytest.Session) -> Generator[None, None, None]:
        try:
            return (yield)
        except Exception as error:
            # pytest lets this end the process, and leaves its exit status as it was.
            if not isinstance(error, pytest.exit.Exception):
                self._crashed(error)
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            raise

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        # Other plugins, and pytest's own --max-warnings, fail a run after the reports are written.
        if self._session and (self._report is None or self._report.status != self._session.exitstatus):
            report = self._gather(self._session)
            if self._report is None:
                report = report._replace(interrupted=True, status=report.status or pytest.ExitCode.INTERRUPTED)
            self._write(report, list(self._paths))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report is None:
            return
        option = self._config.option
        out = terminal.Terminal(terminalreporter)
        if self._report.status != pytest.ExitCode.USAGE_ERROR:
            if option.bounda_report:
                out.stories(self._report, option.verbose)
                out.races(self._report, option.verbose)
            elif option.bounda_simulate is not None:
                out.seeds(self._report)
            if option.bounda_report or option.bounda_fail_under is not None:
                out.coverage(self._report, option.verbose)
        if self._report.mutation is not None:
            out.mutation(self._report.mutation, option.verbose)
        if self._report.suggestions is not None:
            out.suggestions(self._report.suggestions, option.verbose)
        for notice in self._notices:
            out.line(notice)
        for complaint in self._complaints:
            out.line(complaint, red=True, bold=True)
