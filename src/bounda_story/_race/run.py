"""One run of a race: a held story, the moves that are possible in it, and the checks after each."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from bounda_core._harness import Cancelled, Decided, Failed, Snapshot, Timer
from bounda_core._model.excerpts import error_text
from bounda_core._model.handlers import KINDS
from bounda_core._model.signatures import name_of
from bounda_core._model.times import iso, later
from bounda_story._race import moves
from bounda_story._race.failure import Broken
from bounda_story._race.moves import FIRE, RELEASE, Move
from bounda_story._race.plan import Check, Plan
from bounda_story._scope import Options, Scope
from bounda_story._story.display import show, show_error
from bounda_story._story.effects import describe_failure, who
from bounda_story._story.failure import Problem, StoryFailure
from bounda_story._story.runner import forget_timeline
from bounda_story._story.story import Story
from bounda_story._story.timeline import Step

__tracebackhide__ = True

TICK = timedelta(microseconds=1)
_NO_TEST = Scope(Options(strict=False))


class _RaceStory(Story):
    """Out of reach of the run's options, hooks and reports."""

    @staticmethod
    def _find_scope() -> Scope:
        return _NO_TEST


class Position(NamedTuple):
    """All of a run but its services and its timeline."""

    snapshot: Snapshot
    unsent: tuple[int, ...]
    crashes_left: int
    reached: frozenset[type]


class Run:
    """Raises Broken when the domain or a check fails. An error in `given` comes through as itself."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.story = story = _RaceStory(plan.domain)
        self.stage = story._stage
        self.harness, self.ledger = self.stage.harness, self.stage.ledger
        if plan.given:
            plan.given(story)
        self.holds = not self.stage.held
        if self.holds:
            story.hold()
        self.unsent = tuple(range(len(plan.attempts)))
        self.crashes_left = plan.redeliveries
        self.reached: frozenset[type] = frozenset()
        # The moves so far, the timer that each "fire" fired, and what the last move produced.
        self.moves: list[Move] = []
        self.fired: list[Timer] = []
        self.produced: list[type] = []
        start = self.harness.clock.now()
        self.end = later(start, plan.within or timedelta())
        for time in plan.times:
            if not start <= time <= self.end:
                raise Problem(
                    f"{iso(time)} in times= is outside the window, so no run could stop there",
                    [f"the window is from {iso(start)} to {iso(self.end)}"],
                    ["widen within=, or set the clock in given"],
                )
        try:
            self.ledger.check_claims()
        except Problem as problem:
            raise Broken(self, "given", problem.headline, problem.details, cause=problem.cause) from None
        self._check_window()

    def _check_window(self) -> None:
        if self.plan.within is None and (timer := self.harness.first_timer_after(self.end)):
            raise Problem(
                f"the race has no window, so the timer {timer.command_id!r} could never fire",
                hints=["say with within= how far the clock may move; within='0 seconds' keeps it still"],
            )

    def possible(self) -> list[Move]:
        harness, now = self.harness, self.harness.clock.now()
        found = [moves.send(index) for index in self.unsent]
        waiting = [kind for kind in KINDS if harness.waiting(kind)]
        found += [moves.deliver(kind) for kind in waiting]
        deadlines = [timer.at for timer in harness.app.timers()]
        if deadlines and deadlines[0] <= now:
            found.append(FIRE)
        if now < self.end:
            instants = {self.end, *deadlines, *self.plan.times}
            instants.update([time - TICK for time in (*deadlines, *self.plan.times) if time > now])
            found += [moves.clock(time) for time in sorted(instants) if now < time <= self.end]
        elif not self.unsent:
            found.append(RELEASE)
        if self.crashes_left:
            found += [moves.deliver(kind, crash=True) for kind in waiting]
        return found

    def closing_moves(self) -> list[Move]:
        """The fewest that end the run."""
        to_end = [moves.clock(self.end)] if self.harness.clock.now() < self.end else []
        return [*map(moves.send, self.unsent), *to_end, RELEASE]

    def make(self, move: Move) -> None:
        """One move with all of its checks."""
        self.act(move)
        self.check_always()
        if move is RELEASE:
            self.check_at_end()

    def act(self, move: Move) -> None:
        self.moves.append(move)
        self._guarded(self._step, move)
        self.produced = []
        step = self.stage.steps[-1]
        for fact in step._facts:
            if type(fact) is Failed:
                step.outcome = "failed"
                headline = f"{who(fact.by)} failed with {type(fact.error).__name__}"
                raise Broken(self, headline, headline, [describe_failure(fact)], cause=fact.error)
            if type(fact) is Decided:
                self.produced += [type(recorded.event) for recorded in fact.records]
            if (type(fact) is Decided or type(fact) is Cancelled) and fact.rejection is not None:
                self.produced.append(type(fact.rejection))
        if self.produced:
            self.reached = self.reached.union(self.produced)
        self._check_window()

    def _step(self, move: Move) -> None:
        story = self.story
        match move.verb:
            case "send":
                attempt = self.plan.attempts[move.what]
                self.unsent = tuple([index for index in self.unsent if index != move.what])
                story.when(attempt.ref, attempt.command, context=attempt.context)
            case "deliver" | "crash":
                self.crashes_left -= move.verb == "crash"
                story.deliver(move.what, crash=move.verb == "crash")
            case "fire":
                self.fired.append(timer := self.harness.app.timers()[0])
                story.fire(timer.ref, timer.command_id)
            case "clock":
                story.clock(move.what)
            case "release":
                story.release()

    def _guarded(self, action: Callable[..., None], *args: Any) -> None:
        try:
            action(*args)
        except Exception as error:
            problem = self.story._problem
            if isinstance(error, StoryFailure) and problem:
                raise Broken(self, problem.headline, problem.headline, problem.details, cause=problem.cause) from None
            headline = f"the domain raised {type(error).__name__}"
            # The failure of the race has a timeline of its own.
            forget_timeline(error)
            raise Broken(self, headline, headline, [show_error(error)], cause=error) from None

    def check_always(self) -> None:
        facts, now = self.stage.steps[-1]._facts, self.harness.clock.now()
        before = len(facts)
        for check in self.plan.always:
            self._check(check, "always", "after a move")
            if len(facts) > before or self.harness.clock.now() != now:
                raise Problem(
                    f"the check {name_of(check)} acted on the app, which would hide the orders that the race looks for",
                    hints=["an always check may only read. To look at the app once it has caught up, use at_end="],
                )

    def check_at_end(self) -> None:
        for check in self.plan.at_end:
            self._check(check, "at_end", "at the end of a run")
        self._guarded(self.story._check_ending)

    def _check(self, check: Check, kind: str, when: str) -> None:
        name, cause = name_of(check), None
        try:
            verdict = self.ledger.run(lambda: check(self.harness.app))
        except BaseException as error:
            if not _is_a_failure(error):
                raise
            cause, verdict = error, False
        if verdict is None or verdict is True:
            return
        if verdict is not False:
            raise Problem(
                f"the check {name} returned {show(verdict)}, which is neither a bool nor None",
                hints=["a check must assert, or return True or False: write a comparison, such as len(...) == 1"],
            )
        self.stage.steps.append(step := Step(0, kind, str, (name,), self.harness.clock.now()))
        step.outcome = "failed"
        how = "returned False" if cause is None else "failed"
        details = [] if cause is None else error_text(cause).splitlines()
        signature = kind, id(check), type(cause)
        raise Broken(self, signature, f"{name} {how} {when}", details, cause=cause, check=check)

    def position(self) -> Position:
        return Position(self.harness.snapshot(), self.unsent, self.crashes_left, self.reached)

    def go_to(self, position: Position) -> None:
        """Jump to a position of any run of this plan. The timeline and the list of moves start afresh."""
        snapshot, self.unsent, self.crashes_left, self.reached = position
        self.harness.restore(snapshot)
        self.stage.held = True
        for record in (self.stage.steps, self.moves, self.fired, self.ledger.unchecked):
            record.clear()
        self.ledger.purity.forget_events()


def _is_a_failure(error: BaseException) -> bool:
    # What pytest.fail and pytest.raises raise is no Exception.
    return isinstance(error, Exception) or type(error).__name__ == "Failed"
