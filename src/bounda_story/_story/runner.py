"""The life of a story: its options, what surrounds each step, and its end."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from bounda_core import Domain, SQLiteStore
from bounda_core._harness import Store
from bounda_core._model.excerpts import error_text
from bounda_story._scope import Scope, scopes
from bounda_story._story.display import line
from bounda_story._story.failure import Problem, StoryFailure, without_our_frames
from bounda_story._story.stage import Stage
from bounda_story._story.timeline import Step, name, render, traceback_of

__tracebackhide__ = True

ACTS, PASSIVE = True, False
_NOTE = "The story so far:\n"


class Runner:
    def __init__(
        self,
        domain: Domain,
        *,
        store: Store | None = None,
        strict: bool | None = None,
        freeze: bool | None = None,
        chaos: bool | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"Story takes a Domain, not {domain!r}.")
        self._scope = scope = self._find_scope()
        options = scope.options
        self._freeze = options.freeze if freeze is None else freeze
        self._chaos = options.chaos if chaos is None else chaos
        self._close_store: Callable[[], None] | None = None
        if store is None and options.sqlite:
            store, self._close_store = _temporary_store()
        self._domain = domain
        self._stage = Stage(domain, store, options.strict if strict is None else strict, self._chaos)
        self._ended = False
        # The pseudo-step of the last checks, and the last thing that went wrong.
        self._ending: Step | None = None
        self._problem: Problem | None = None
        scope.opened(self)

    @staticmethod
    def _find_scope() -> Scope:
        return scopes[-1]

    def __repr__(self) -> str:
        return f"<Story of {self._domain.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._end(error)

    def _step(self, kind: str, acts: bool, text: Callable[..., str], action: Callable[..., None], *args: Any) -> Self:
        """`text` words the arguments, and `action` takes the stage and them."""
        if self._ended:
            raise StoryFailure(f"{kind} was called on a story that has ended, so nothing would check what it causes")
        if not self._scope.ends_stories and self._find_scope().ends_stories:
            # It was made outside any test, at the top of a module say, so the test that uses it must end it.
            self._scope = self._find_scope()
            self._scope.opened(self)
        stage = self._stage
        ledger, clock = stage.ledger, stage.harness.clock
        ledger.step = step = Step(len(stage.steps) + 1, kind, text, args, clock._now)
        stage.steps.append(step)
        try:
            if acts:
                caller = sys._getframe(2)
                step._origin = caller, caller.f_lasti, caller.f_lineno
                ledger.begin_acting()
            if self._freeze:
                with self._frozen():
                    action(stage, *args)
            else:
                action(stage, *args)
            if ledger.purity.problem:
                ledger.purity.check()
            if self._chaos:
                ledger.purity.check_states(stage.harness)
                stage.harness.restart(keep_failures=True)
        except BaseException as error:
            step._at = clock._now
            failure = self._failure(step, error)
            if failure is None:
                raise
        else:
            step._at, failure = clock._now, None
        finally:
            if self._scope.on_step:
                self._scope.on_step(step)
        if failure is not None:
            raise failure
        return self

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        from freezegun import freeze_time

        with freeze_time(self._stage.harness.clock.now()) as self._stage.frozen:
            try:
                yield
            finally:
                self._stage.frozen = None

    def _failure(self, step: Step, error: BaseException) -> StoryFailure | None:
        """What to raise for a Problem. Any other error gets the timeline as a note, and goes on as itself."""
        step.outcome = "failed"
        if not isinstance(error, Problem):
            self._note(without_our_frames(error))
            return None
        self._problem = error.with_traceback(None)
        where = name(step) if step._number else "at the end"
        heading = "\n  ".join([line(f"{where}: {error.headline}"), *map(line, error.details)])
        failure = StoryFailure(f"{heading}\n\n{self._timeline(error.blame)}")
        failure.__cause__ = None if error.cause is None else without_our_frames(error.cause)
        return failure

    def _note(self, error: BaseException) -> None:
        if not isinstance(error, Exception) or isinstance(error, StoryFailure):
            return
        self._problem = _as_problem(error)
        note = _NOTE + self._timeline()
        # A frozen dataclass refuses notes, and a note must never hide the error.
        with suppress(AttributeError):
            if self._stage.steps and note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def _steps(self) -> list[Step]:
        ending = self._ending
        return [*self._stage.steps, *([ending] if ending and (ending._facts or ending.outcome == "failed") else [])]

    def _timeline(self, blame: Step | None = None) -> str:
        return render(self._steps(), blame)

    def _end(self, error: BaseException | None) -> None:
        if self._ended:
            return
        self._ended = True
        try:
            if error is None:
                self._check_ending()
            else:
                self._note(error)
                self._problem = self._problem or _as_problem(error)
        finally:
            self._stage.ledger.step = None
            self._stage.harness.app.stop()
            if self._close_store:
                self._scope.close_later(self._close_store)
            self._scope.story_finished(self)

    def _check_ending(self) -> None:
        stage = self._stage
        text = "the held story is released" if stage.held else ""
        stage.ledger.step = self._ending = Step(0, "end", str, (text,), stage.harness.clock._now)
        try:
            if self._freeze and stage.held:
                with self._frozen():
                    stage.end()
            else:
                stage.end()
            # Never frozen, so that an `evolve` that reads the wall clock shows up.
            stage.ledger.purity.check_states(stage.harness)
        except BaseException as error:
            failure = self._failure(self._ending, error)
            if failure is None:
                raise
        else:
            # The caller's frames hold the story, and a cycle would leave all of it to the garbage collector.
            for step in stage.steps:
                step._origin = None
            return
        raise failure

    def _end_with_test(self, error: BaseException | None) -> None:
        try:
            self._end(error)
        except StoryFailure as failure:
            # The test has returned, so none of its frames is left. Point at the step that led to this.
            steps = [*self._stage.steps, self._problem.blame if self._problem else None]
            origin = next((step for step in reversed(steps) if step and step._origin), None)
            failure.__traceback__ = traceback_of(origin) if origin else None
            raise


def _as_problem(error: BaseException) -> Problem:
    headline, *details = error_text(error).splitlines()
    return Problem(headline, details)


def forget_timeline(error: BaseException) -> None:
    notes = getattr(error, "__notes__", [])
    notes[:] = [note for note in notes if not note.startswith(_NOTE)]


def _temporary_store() -> tuple[SQLiteStore, Callable[[], None]]:
    folder = tempfile.TemporaryDirectory(prefix="bounda-")
    store = SQLiteStore(Path(folder.name, "story.db"))

    def close() -> None:
        store.close()
        folder.cleanup()

    return store, close
