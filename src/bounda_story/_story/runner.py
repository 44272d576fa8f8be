"""The life of a story: its options, what surrounds each step, and its end."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bounda_core import Domain, StoreError
from bounda_core._model.values.excerpts import error_text
from bounda_core._model.values.secret_texts import SecretTexts
from bounda_core._testing.harness import Store
from bounda_story._scope import Scope, scopes
from bounda_story._story.chaos import what_chaos_did
from bounda_story._story.failure import Problem, StoryFailure, without_our_frames
from bounda_story._story.ledger import coroutines
from bounda_story._story.stage import Stage
from bounda_story._story.step import Step, name
from bounda_story._story.temporary import temporary_store
from bounda_story._story.words.display import line
from bounda_story._story.words.timeline import render

__tracebackhide__ = True

ACTS = True
PASSIVE = False
_NOTE = "The story so far:\n"


class Runner:
    """`scope` is for a story that is out of reach of the test that is running. `story` is what hooks are given."""

    def __init__(
        self,
        story: object,
        domain: Domain,
        store: Store | None,
        strict: bool | None,
        freeze: bool | None,
        chaos: bool | None,
        scope: Scope | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"Story takes a Domain, not {domain!r}.")
        self._story = story if scope is None else None
        self._joins_a_test = scope is None and not scopes[-1].ends_stories
        self._scope = scope = scope or scopes[-1]
        options = scope.options
        if options.on_domain:
            options.on_domain(domain)
        self._freeze = options.freeze if freeze is None else freeze
        self._chaos = options.chaos if chaos is None else chaos
        self.given_store = store
        self._close_store: Callable[[], None] | None = None
        if store is None and options.store != "memory":
            store, self._close_store = temporary_store(options.store)
        self.domain = domain
        self.stage = Stage(domain, store, options.strict if strict is None else strict, self._chaos)
        self.ended = False
        # The pseudo-step of the last checks, and the last thing that went wrong.
        self._ending: Step | None = None
        self.problem: Problem | None = None
        # Held for each step and each call on the live app, which may come from any thread.
        self.lock = threading.RLock()
        scope.opened(self)

    def step(self, kind: str, acts: bool, text: Callable[..., str], action: Callable[..., None], *args: Any) -> None:
        """`text` words the arguments, and `action` takes the stage and them. Only a public method calls it."""
        with self.lock:
            self._step(kind, acts, text, action, args)

    def _step(
        self, kind: str, acts: bool, text: Callable[..., str], action: Callable[..., None], args: tuple[Any, ...]
    ) -> None:
        if self.ended:
            raise StoryFailure(f"{kind} was called on a story that has ended, so nothing would check what it causes")
        if self._joins_a_test and scopes[-1].ends_stories:
            # It was made outside any test, at the top of a module say, so the test that uses it must end it.
            self._scope = scopes[-1]
            self._joins_a_test = False
            self._scope.opened(self)
        stage = self.stage
        ledger = stage.ledger
        clock = stage.harness.clock
        ledger.step = step = Step(len(stage.steps) + 1, kind, text, args, clock.now(), stage.secrets)
        stage.steps.append(step)
        coroutines.listeners.append(ledger.purity.dropped_coroutine)
        try:
            if acts:
                caller = sys._getframe(3)
                step.origin = caller, caller.f_lasti, caller.f_lineno
                ledger.begin_acting()
            if self._freeze:
                with self._frozen():
                    action(stage, *args)
            else:
                action(stage, *args)
            if ledger.purity.problem:
                ledger.purity.check()
            if self._chaos and not stage.has_pause():
                stage.check_states()
                stage.harness.restart(keep_failures=True)
        except BaseException as error:
            step.at = clock.now()
            failure = self._failure(step, error)
            if failure is None:
                raise
        else:
            failure = None
            if acts:
                step.at = clock.now()
        finally:
            coroutines.listeners.pop()
            if self._scope.on_step:
                self._scope.on_step(step)
        if failure is not None:
            raise failure

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        from freezegun import freeze_time

        with freeze_time(self.stage.harness.clock.now()) as self.stage.frozen:
            try:
                yield
            finally:
                self.stage.frozen = None

    def _failure(self, step: Step, error: BaseException) -> StoryFailure | None:
        """What to raise for a Problem. Any other error gets the timeline as a note, and goes on as itself."""
        step.outcome = "failed"
        objection = self.stage.ledger.purity.problem
        if isinstance(error, StoreError) and objection:
            # A SQL store has refused the value that the story was about to object to.
            error = objection
        if not isinstance(error, Problem):
            self._note(without_our_frames(error))
            return None
        if self._chaos:
            error.details.append(f"hint: {what_chaos_did(self.stage.ledger)}")
        self.problem = self._masked(error).with_traceback(None)
        where = name(step) if step.number else "at the end"
        heading = "\n  ".join([line(f"{where}: {error.headline}"), *map(line, error.details)])
        failure = StoryFailure(f"{heading}\n\n{self.timeline(error.blame)}")
        failure.__cause__ = None if error.cause is None else without_our_frames(error.cause)
        return failure

    def _masked(self, problem: Problem) -> Problem:
        secrets = self.stage.secrets.texts()
        problem.headline = secrets.mask(problem.headline)
        problem.details = [*map(secrets.mask, problem.details)]
        return problem

    def _note(self, error: BaseException) -> None:
        if not isinstance(error, Exception) or isinstance(error, StoryFailure):
            return
        self.problem = self._masked(_as_problem(error))
        note = _NOTE + self.timeline() + (f"\nhint: {what_chaos_did(self.stage.ledger)}" if self._chaos else "")
        # A frozen dataclass refuses notes, and a note must never hide the error.
        with suppress(AttributeError):
            if self.stage.steps and note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def steps(self) -> list[Step]:
        ending = self._ending
        return [*self.stage.steps, *([ending] if ending and (ending.facts or ending.outcome == "failed") else [])]

    def timeline(self, blame: Step | None = None) -> str:
        return render(self.steps(), blame)

    def end(self, error: BaseException | None) -> None:
        # A request that is under way on another thread gets to finish its step.
        with self.lock:
            if self.ended:
                return
            self.ended = True
        try:
            if error is None:
                self.check_ending()
            else:
                self._note(error)
                self.problem = self.problem or self._masked(_as_problem(error))
        finally:
            self.stage.ledger.step = None
            self.stage.crash_pauses()
            self.stage.harness.app.stop()
            self.stage.harness.event_loop.close()
            if self._close_store:
                self._scope.close_later(self._close_store)
            # The story holds this object, and a cycle would leave both to the garbage collector.
            story = self._story
            self._story = None
            self._scope.story_finished(self, story)

    def check_ending(self) -> None:
        stage = self.stage
        text = "the held story is released" if stage.held else ""
        stage.ledger.step = self._ending = Step(0, "end", str, (text,), stage.harness.clock.now(), stage.secrets)
        coroutines.listeners.append(stage.ledger.purity.dropped_coroutine)
        try:
            if self._freeze and (stage.held or stage.harness.has_work()):
                with self._frozen():
                    stage.end()
            else:
                stage.end()
            # Never frozen, so that an `evolve` that reads the wall clock shows up.
            stage.check_states()
        except BaseException as error:
            failure = self._failure(self._ending, error)
            if failure is None:
                raise
        else:
            # The caller's frames hold the story, and a cycle would leave all of it to the garbage collector.
            for step in stage.steps:
                step.origin = None
            return
        finally:
            coroutines.listeners.pop()
        raise failure

    def end_with_test(self, error: BaseException | None) -> None:
        try:
            self.end(error)
        except StoryFailure as failure:
            # The test has returned, so none of its frames is left. Point at the step that led to this.
            steps = [*self.stage.steps, self.problem.blame if self.problem else None]
            origin = next((step for step in reversed(steps) if step and step.origin), None)
            failure.__traceback__ = origin.traceback() if origin else None
            raise


def _as_problem(error: BaseException) -> Problem:
    headline, *details = error_text(error, SecretTexts.near_in_a_story(error)).splitlines()
    return Problem(headline, details)


def forget_timeline(error: BaseException) -> None:
    notes = getattr(error, "__notes__", [])
    notes[:] = [note for note in notes if not note.startswith(_NOTE)]
