"""The scope of one test, or of one fixture that outlives tests."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pytest

from bounda_story._pytest import options
from bounda_story._scope import Options, Scope, Unfinished, Verdict

__tracebackhide__ = True


class EndingScope(Scope):
    """Ends what was made in it and left open."""

    ends_stories = True

    def __init__(self, run: Scope) -> None:
        self._run = run
        self._closers = None
        self.show_progress = run.show_progress
        self.unfinished: dict[Unfinished, None] = {}

    @cached_property
    def options(self) -> Options:  # type: ignore[override]
        return self._run.options

    def opened(self, thing: Unfinished) -> None:
        self.unfinished[thing] = None

    def story_finished(self, story: Any) -> None:
        self.unfinished.pop(story, None)

    def end(self, error: BaseException | None) -> None:
        """Raises the first failure, after everything has ended."""
        failure = None
        while self.unfinished:
            thing = next(iter(self.unfinished))
            del self.unfinished[thing]
            try:
                thing._end_with_test(error)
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
    def opened(self, thing: Unfinished) -> None:
        # The tests that would run a shared race may be deselected. A shared story must still be checked.
        if _is_story(thing):
            super().opened(thing)

    def finish(self) -> None:
        try:
            self.end(None)
        finally:
            self.close()


class ItemScope(EndingScope):
    _a_race_ran_in_an_example = False

    def __init__(self, run: Scope, item: pytest.Item) -> None:
        super().__init__(run)
        self.item = item
        self.test_id = item.nodeid
        self.verdicts: list[Verdict] = []

    # Most tests make no story, so nothing is looked up until one does.
    @cached_property
    def options(self) -> Options:  # type: ignore[override]
        return options.of_test(self.item, self._run.options)

    @cached_property
    def on_step(self) -> Callable[[Any], None] | None:  # type: ignore[override]
        item = self.item
        if not item.config.hook.pytest_bounda_step_finished.get_hookimpls():
            return None
        return lambda step: item.ihook.pytest_bounda_step_finished(item=item, step=step)

    def namespace(self) -> dict[str, Any] | None:
        module = getattr(self.item, "module", None)
        return None if module is None else vars(module)

    def story_finished(self, story: Any) -> None:
        self.unfinished.pop(story, None)
        if self.item.config.hook.pytest_bounda_story_finished.get_hookimpls():
            self.item.ihook.pytest_bounda_story_finished(item=self.item, story=story)

    def race_started(self, race: Unfinished) -> None:
        self.unfinished.pop(race, None)
        if getattr(getattr(self.item, "obj", None), "is_hypothesis_test", False):
            self._a_race_ran_in_an_example = True

    def race_finished(self, verdict: Verdict) -> None:
        self.verdicts.append(verdict)

    def end(self, error: BaseException | None) -> None:
        # Hypothesis may drop an example between the building of a race and its run.
        if self._a_race_ran_in_an_example:
            self.unfinished = {thing: None for thing in self.unfinished if _is_story(thing)}
        super().end(error)


def _is_story(thing: Unfinished) -> bool:
    return hasattr(thing, "app")
