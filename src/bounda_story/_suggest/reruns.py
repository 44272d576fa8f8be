"""Rerunning a test as far as one of its steps, and taking its story over there.

Nothing else could give the story as it would be in a copy of the test: with its fixtures, and its fakes as they were.
"""

import sys
import threading
from collections.abc import Callable, Generator, Hashable
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple, TypeVar

import pytest

from bounda_story._mutate.reruns import Limits, Rerunner
from bounda_story._pytest.scopes import story_number
from bounda_story._report.recorder import is_drawn
from bounda_story._report.scenarios import script_of
from bounda_story._story.runner import Runner
from bounda_story._suggest.scene import Scene
from bounda_story._suggest.services import KnownCalls, NeedsAStub

T = TypeVar("T")

# A story is not cut between a step and its checks.
_CHECKS = ("then", "rejected", "failed", "parked", "excuse", "called", "state", "query", "scheduled")
MOST_STEPS_KEPT = 100


@dataclass(eq=False)
class Test:
    """One that passes when it is rerun. `id` is as the reports have it."""

    item: pytest.Item
    id: str
    limits: Limits
    # How many stories it tells.
    stories: int
    # Whether it only passes on session fixtures that no test has used.
    needs_all_fresh: bool

    @property
    def is_a_scenario(self) -> bool:
        return script_of(self.item) is not None


class Cut(NamedTuple):
    """A place in a story from which to go on."""

    keep: int
    identity: int
    outline: Hashable


class Start(NamedTuple):
    test: Test
    story: int
    cut: Cut


class _TakenOver(BaseException):
    """Ends the test, whose own steps are not to run on."""


class Visitor(Rerunner):
    def __init__(self, session: pytest.Session) -> None:
        super().__init__(session)
        self.known = KnownCalls()
        self._scenes: list[Scene] = []
        self._learns = False
        # The steps that fixtures take are in any copy of the test, so nothing happens until they are done.
        self._is_in_the_test = False
        self._on_pause: Callable[[Scene], None] | None = None
        self._thread = threading.current_thread()

    def survey(self, item: pytest.Item, id: str) -> list[tuple[Scene, list[Start]]] | None:
        """Each story of the test, with its starts. None if the test does not pass when it is rerun."""
        cuts: dict[Scene, list[Cut]] = {}

        def note(scene: Scene) -> None:
            stage = scene.stage
            # The examples of a Hypothesis test are in no file, so there is nothing to copy.
            may_be_copied = scene.number and stage.ledger.strict and not is_drawn(item)
            if may_be_copied and len(stage.steps) <= MOST_STEPS_KEPT and not stage.has_pause():
                cuts.setdefault(scene, []).append(Cut(len(stage.steps), scene.identity(), scene.outline()))

        for fresh in (False, True):
            self._prepare(note, fresh, learns=True)
            rerun = self.run(item, None)
            if rerun.outcome == "passed":
                test = Test(item, id, Limits.beyond(rerun), rerun.stories, fresh)
                return [(scene, _starts(test, scene, cuts.get(scene, []))) for scene in self._scenes]
        return None

    def visit(self, start: Start, go_on: Callable[[Scene], T]) -> T | None:
        """What `go_on` gives. None if the rerun did not get that far, or `go_on` looped or met a guarded call."""
        results: list[T] = []
        errors: list[Exception] = []

        def take_over(scene: Scene) -> None:
            if scene.number != start.story or len(scene.stage.steps) != start.cut.keep:
                return
            self._on_pause = None
            # The test may have ended too, but its fixtures could still drive any of its stories.
            for each in self._scenes:
                each.guard.is_searching = True
            try:
                with suppress(NeedsAStub):
                    results.append(go_on(scene))
            except Exception as error:
                errors.append(error)
            raise _TakenOver

        self._prepare(take_over, start.test.needs_all_fresh, learns=False)
        self.run(start.test.item, None, start.test.limits)
        if errors:
            raise errors[0]
        return results[0] if results else None

    def _prepare(self, on_pause: Callable[[Scene], None], all_fresh: bool, learns: bool) -> None:
        if all_fresh:
            self.renew()
        self._scenes = []
        self._on_pause = on_pause
        self._learns = learns

    def story_opened(self, story: Runner) -> None:
        super().story_opened(story)
        self._scenes.append(scene := Scene(story, story_number(story), self.known, self._learns))
        self._pause(scene)

    def on_step(self, step: Any) -> None:
        super().on_step(step)
        for scene in self._scenes:
            if scene.stage.ledger.step is step:
                self._pause(scene)

    def _pause(self, scene: Scene) -> None:
        is_ours = self._is_in_the_test and threading.current_thread() is self._thread
        if self._on_pause and is_ours and scene.runner.problem is None and not scene.runner.ended:
            self._on_pause(scene)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        self._is_in_the_test = False
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._is_in_the_test = True
        for scene in self._scenes:
            self._pause(scene)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._is_in_the_test = False


def _starts(test: Test, scene: Scene, cuts: list[Cut]) -> list[Start]:
    steps = scene.stage.steps
    whole = [cut for cut in cuts if cut.keep == len(steps) or steps[cut.keep].kind not in _CHECKS]
    return [Start(test, scene.number, cut) for cut in whole] if scene.runner.problem is None else []


def names_in(test: Test) -> dict[str, Any]:
    """Call it from `go_on`. What steps that are added there could name: the test's variables, and its module's."""
    item = test.item
    if test.is_a_scenario or not isinstance(item, pytest.Function):
        return {}
    function: Any = getattr(item.function, "__wrapped__", item.function)
    code = function.__code__
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    arguments = {name: value for name, value in item.funcargs.items() if name in code.co_varnames}
    # A variable that the test sets further on hides the module's, and has no value yet.
    of_the_module = {name: value for name, value in function.__globals__.items() if name not in code.co_varnames}
    return {**of_the_module, **(frame.f_locals if frame else arguments)}
