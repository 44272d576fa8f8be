"""What mutation and suggestions share: after a green run, its stories are rerun in the controlling process."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pytest

from bounda_story._mutate.candidates import Candidates, name_of
from bounda_story._mutate.reruns import Rerunner
from bounda_story._pytest.scopes import RunScope
from bounda_story._scope import Options
from bounda_story._story.words.display import line

_CANDIDATES = pytest.StashKey[Candidates]()
_MOST_TESTS_NAMED = 5


class Encore:
    def __init__(self, config: pytest.Config, run: RunScope) -> None:
        self._config = config
        self._run = run
        self._found = config.stash[_CANDIDATES].found

    @classmethod
    def of(cls, config: pytest.Config, run: RunScope) -> "Encore | None":
        """Has the plain run note which tests make a story. None in a process that will rerun nothing."""
        if config.option.collectonly:
            return None
        if _CANDIDATES not in config.stash:
            config.stash[_CANDIDATES] = run.watcher = candidates = Candidates()
            config.pluginmanager.register(candidates, "bounda-candidates")
        return None if hasattr(config, "workerinput") else cls(config, run)

    def obstacle(self, session: pytest.Session) -> str:
        """Why nothing can be rerun, if that is so."""
        if session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            return "the run is not green"
        if not self._found or self._config.getoption("setuponly", False):
            return "no story passed"
        return ""

    @contextmanager
    def rerunning(self, rerunner: Rerunner, options: Options) -> Iterator[None]:
        plugins = self._config.pluginmanager
        # What they gather is for the plain run alone.
        for name in filter(plugins.has_plugin, ("bounda-recorder", "bounda-candidates")):
            plugins.unregister(name=name)
        usual = self._run.options
        # A test that has a simulation beside its story must not take a nightly job's time in each rerun.
        self._run.options = options._replace(seconds_to_simulate=None)
        self._run.watcher = rerunner
        try:
            with rerunner.in_charge():
                yield
        finally:
            self._run.options = usual
            self._run.watcher = None
            self.show("")

    def tests(self, session: pytest.Session) -> dict[pytest.Item, str]:
        """Those that may be rerun, each with its id as the reports have it."""
        if not session.items:
            # xdist collects only in its workers.
            counted = session.testscollected
            session.perform_collect()
            session.testscollected = counted
        candidates = {item: self._found.get(name_of(item)) for item in session.items}
        return {item: known.id for item, known in candidates.items() if known and not known.left_a_store}

    def left_out(self, session: pytest.Session, writer: str, others: Mapping[str, Sequence[str]]) -> Iterator[str]:
        """Notes on the tests that were not used. `others` has more of their ids, each list under its reason."""
        names = {name_of(item) for item in session.items}
        left_out = {
            **others,
            f"keeps its store after the test, and {writer} must not write there. Put the file in tmp_path": [
                candidate.id for candidate in self._found.values() if candidate.left_a_store
            ],
            "was not collected a second time": [it.id for name, it in self._found.items() if name not in names],
        }
        for reason, ids in left_out.items():
            if ids:
                more = f" and {len(ids) - _MOST_TESTS_NAMED} more" if len(ids) > _MOST_TESTS_NAMED else ""
                yield line(f"Left out: {', '.join(sorted(ids)[:_MOST_TESTS_NAMED])}{more}. Such a test {reason}.")

    def show(self, text: str) -> None:
        if self._run.show_progress:
            self._run.show_progress(text and f" {text}")
