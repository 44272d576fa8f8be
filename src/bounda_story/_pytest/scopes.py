"""The scope of a pytest run, of one test, and of one fixture that outlives tests."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import pytest

from bounda_story._pytest import options
from bounda_story._pytest.shared_races import SharedRaces, is_built_by_an_import
from bounda_story._scope import Options, Scope, Unfinished, Verdict, scopes

__tracebackhide__ = True


class Watcher(Protocol):
    """Hears of the stories that tests and fixtures make."""

    @property
    def on_step(self) -> Callable[[Any], None] | None:
        """If there is one, it hears of each step in place of the hook."""

    def story_opened(self, story: Any) -> None: ...


class RunScope(Scope):
    """What conftest files and test modules are imported in."""

    def __init__(self, root: Path) -> None:
        super().__init__(Options())
        self.shared_races = SharedRaces(root)
        self.watcher: Watcher | None = None

    def race_built(self, race: Unfinished, domain: str, maker: FrameType, kind: str) -> None:
        self.shared_races.add(race, domain, maker, kind)

    def race_started(self, race: Unfinished) -> None:
        self.shared_races.started(race)


class EndingScope(Scope):
    """Ends what was made in it and left open."""

    ends_stories = True

    def __init__(self, run: RunScope) -> None:
        self._run = run
        self._closers = None
        self.show_progress = run.show_progress
        self.unfinished: dict[Unfinished, None] = {}

    @cached_property
    def options(self) -> Options:  # type: ignore[override]
        return self._run.options

    def opened(self, thing: Unfinished) -> None:
        self.unfinished[thing] = None
        if self._run.watcher:
            self._run.watcher.story_opened(thing)

    def story_finished(self, thing: Unfinished, story: Any) -> None:
        self.unfinished.pop(thing, None)

    def race_started(self, race: Unfinished) -> None:
        self._run.race_started(race)

    def end(self, error: BaseException | None) -> None:
        """Raises the first failure, after everything has ended."""
        failure = None
        while self.unfinished:
            thing = next(iter(self.unfinished))
            del self.unfinished[thing]
            try:
                thing.end_with_test(error)
            except Exception as raised:
                failure = failure or raised
        if failure is not None:
            raise failure

    def close(self) -> None:
        try:
            # Whatever is still open was made by a test that never got to run.
            if self.unfinished:
                self.end(RuntimeError("the test did not run"))
        finally:
            super().close()


class SharedFixtureScope(EndingScope):
    """Its stories end with the fixture. Its races are judged with the whole run, as another worker may run them."""

    def __init__(self, run: RunScope, setup: str) -> None:
        super().__init__(run)
        self._setup = setup
        self._first_test = scopes[-1].test_id
        run.shared_races.begin_setup(setup)

    def race_built(self, race: Unfinished, domain: str, maker: FrameType, kind: str) -> None:
        self._run.shared_races.add(race, domain, maker, kind, "" if is_built_by_an_import(maker) else self._setup)

    def finish(self) -> None:
        try:
            self.end(None)
        except Exception as failure:
            # A rerun of the last test gets a new story, without what the earlier tests left unchecked in this one.
            if isinstance(test := scopes[-1], ItemScope) and test.test_id != self._first_test:
                test.lasting_failure = failure
            raise
        finally:
            self.close()


class ItemScope(EndingScope):
    _attempted = False
    _a_race_ran_in_an_example = False
    # Fails each rerun of the test that would otherwise pass.
    lasting_failure: Exception | None = None

    def __init__(self, run: RunScope, item: pytest.Item) -> None:
        super().__init__(run)
        # Weak, since a test may make thousands of stories.
        self.story_numbers: WeakKeyDictionary[Unfinished, int] = WeakKeyDictionary()
        self._stories_made = 0
        self.item = item
        self.test_id = item.nodeid
        self.verdicts: list[Verdict] = []
        self._last_checks: dict[object, Unfinished] = {}

    # Most tests make no story, so nothing is looked up until one does.
    @cached_property
    def options(self) -> Options:  # type: ignore[override]
        return options.of_test(self.item, self._run.options)

    @cached_property
    def on_step(self) -> Callable[[Any], None] | None:  # type: ignore[override]
        item = self.item
        watcher = self._run.watcher
        if watcher and watcher.on_step:
            return watcher.on_step
        if not item.config.hook.pytest_bounda_step_finished.get_hookimpls():
            return None
        return lambda step: item.ihook.pytest_bounda_step_finished(item=item, step=step)

    def begin_attempt(self) -> None:
        """A plugin may rerun a test within one protocol, and only the last attempt counts."""
        if self._attempted:
            self.close()
            self.verdicts = []
            self._stories_made = 0
            self._a_race_ran_in_an_example = False
            self._run.shared_races.forget_runs_in(self)
        self._attempted = True

    def opened(self, thing: Unfinished) -> None:
        self._stories_made += 1
        self.story_numbers[thing] = self._stories_made
        super().opened(thing)

    def namespace(self) -> dict[str, Any] | None:
        module = getattr(self.item, "module", None)
        return None if module is None else vars(module)

    def story_finished(self, thing: Unfinished, story: Any) -> None:
        self.unfinished.pop(thing, None)
        if self.item.config.hook.pytest_bounda_story_finished.get_hookimpls():
            self.item.ihook.pytest_bounda_story_finished(item=self.item, story=story)

    def race_built(self, race: Unfinished, domain: str, maker: FrameType, kind: str) -> None:
        # A module that this test happens to import first is there for the other tests too.
        if is_built_by_an_import(maker):
            self._run.race_built(race, domain, maker, kind)
        else:
            self.unfinished[race] = None

    def race_started(self, race: Unfinished) -> None:
        super().race_started(race)
        self.unfinished.pop(race, None)
        if getattr(getattr(self.item, "obj", None), "is_hypothesis_test", False):
            self._a_race_ran_in_an_example = True

    def race_finished(self, verdict: Verdict) -> None:
        self.verdicts.append(verdict)

    def at_the_end(self, key: object, check: Unfinished) -> Unfinished:
        check = self._last_checks.setdefault(key, check)
        self.unfinished[check] = None
        return check

    def end(self, error: BaseException | None) -> None:
        # Hypothesis may drop an example between the building of a race and its run.
        if self._a_race_ran_in_an_example:
            checks = self._last_checks.values()
            self.unfinished = {thing: None for thing in self.unfinished if _is_story(thing) or thing in checks}
        self._last_checks.clear()
        super().end(error)
        if error is None and self.lasting_failure is not None:
            raise self.lasting_failure


def story_number(story: Unfinished) -> int:
    """Which of the running test's stories this is, from 1. One that a fixture shares between tests has 0."""
    scope = scopes[-1]
    return scope.story_numbers.get(story, 0) if isinstance(scope, ItemScope) else 0


def _is_story(thing: Unfinished) -> bool:
    return hasattr(thing, "stage")
