"""One run of a race: a held story, the moves that are possible in it, and the checks after each."""

import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from bounda_core._model.cursors import kind_and_lane
from bounda_core._model.excerpts import error_text
from bounda_core._model.handlers import PROJECTION
from bounda_core._model.signatures import name_of
from bounda_core._model.times import iso, later
from bounda_core._testing.facts import Cancelled, Decided, Delivery, Failed, SetAside
from bounda_core._testing.snapshots import Snapshot, restore, snapshot
from bounda_story._race import moves
from bounda_story._race.failure import Broken
from bounda_story._race.moves import FIRE, RELEASE, Move, Told
from bounda_story._race.plan import Check, Plan
from bounda_story._scope import Options, Scope
from bounda_story._story.attempts import FirstCalls
from bounda_story._story.display import show, show_error
from bounda_story._story.effects import describe_failure, describe_trouble, who
from bounda_story._story.failure import Problem, StoryFailure
from bounda_story._story.runner import forget_timeline
from bounda_story._story.step import Step
from bounda_story._story.story import runner_of, story_in

__tracebackhide__ = True

TICK = timedelta(microseconds=1)
_NO_TEST = Scope(Options(strict=False))


class Position(NamedTuple):
    """All of a run but its services and its timeline."""

    snapshot: Snapshot
    unsent: tuple[int, ...]
    crashes_left: int
    reached: frozenset[type]
    first_calls: FirstCalls


class Run:
    """Raises Broken when the domain or a check fails. An error in `given` comes through as itself."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.story = story = story_in(_NO_TEST, plan.domain)
        self.runner = runner_of(story)
        self.stage = self.runner.stage
        self.harness, self.ledger = self.stage.harness, self.stage.ledger
        if plan.given:
            plan.given(story)
        # The steps after `given`.
        self.told: list[Told] = []
        if not self.stage.held:
            self._tell("hold")
        wiring = self.harness.wiring
        self._cursors = [PROJECTION] * bool(wiring.tables) + [c.name for c in wiring.cursors.values() if c.subscribers]
        self._has_retries = any(handler.retry for handler in wiring.subscriptions)
        self.unsent = tuple(range(len(plan.attempts)))
        self.crashes_left = plan.redeliveries
        self.reached: frozenset[type] = frozenset()
        # The moves so far, and what the last one produced.
        self.moves: list[Move] = []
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
        self._claimed_in_given = self.ledger.claims.copy()
        self._check_window()

    def _tell(self, step: str, *args: Any, **kwargs: Any) -> None:
        self.told.append(Told(step, args, kwargs))
        getattr(self.story, step)(*args, **kwargs)

    def _check_window(self) -> None:
        if self.plan.within is None and (timer := self.harness.timer_after(self.end)):
            raise Problem(
                f"the race has no window, so the timer {timer.id!r} could never fire",
                hints=["say with within= how far the clock may move; within='0 seconds' keeps it still"],
            )

    def possible(self) -> list[Move]:
        harness, now = self.harness, self.harness.clock.now()
        found = [moves.send(index) for index in self.unsent]
        waiting = [cursor for cursor in self._cursors if harness.waiting(cursor)]
        found += [moves.deliver(cursor) for cursor in waiting]
        if (timer := harness.timer_after(None)) and timer.at <= now:
            found.append(FIRE)
        if now < self.end:
            deadlines = [*harness.deadlines(), *self.plan.times]
            instants = {self.end, *deadlines, *[time - TICK for time in deadlines if time > now]}
            found += [moves.clock(time) for time in sorted(instants) if now < time <= self.end]
        elif not self.unsent:
            found.append(RELEASE)
        if self.crashes_left:
            found += [moves.deliver(cursor, crash=True) for cursor in waiting]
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
        parked = False
        for fact in step.facts:
            if type(fact) is Failed and not self._is_expected(fact):
                step.outcome = "failed"
                headline = f"{who(fact.by)} failed with {type(fact.error).__name__}"
                raise Broken(self, headline, headline, [describe_failure(fact)], cause=fact.error)
            if type(fact) is SetAside and fact.setback.status == "parked":
                parked = True
                self._check_may_park(fact, step)
            if type(fact) is Decided:
                self.produced += [type(recorded.event) for recorded in fact.records]
            if (type(fact) is Decided or type(fact) is Cancelled) and fact.rejection is not None:
                self.produced.append(type(fact.rejection))
        if self.produced:
            self.reached = self.reached.union(self.produced)
        if self.plan.may_park:
            self._claim_parkings(parked)
        self._check_window()

    def _is_expected(self, failed: Failed) -> bool:
        """A delivery that `given` left retrying may go on failing as it did there."""
        is_retried = isinstance(failed.by, Delivery) and failed.by.handler.retry is not None
        return is_retried and self._claimed_in_given.covers(failed)

    def _check_may_park(self, parking: SetAside, step: Step) -> None:
        if (name := parking.by.handler.name) not in self.plan.may_park:
            step.outcome = "failed"
            details = [describe_trouble(t) for t in self.harness.troubles() if t.id == parking.setback.id]
            details.append(f"hint: if that is acceptable, pass may_park=[{name}], and check app.failures() at the end")
            raise Broken(self, f"{name} was parked", f"{name} was parked", details)

    def _claim_parkings(self, is_new: bool) -> None:
        parked = [trouble for trouble in self.harness.troubles() if trouble.status == "parked"]
        names, waiting = [who(trouble.by) for trouble in parked], sum(trouble.waiting for trouble in parked)
        if is_new or (waiting != self.ledger.claims.waiting and self.plan.may_park.issuperset(names)):
            self._tell("parked", *names, **({"waiting": waiting} if waiting else {}))

    def _step(self, move: Move) -> None:
        match move.verb:
            case "send":
                attempt = self.plan.attempts[move.what]
                self.unsent = tuple([index for index in self.unsent if index != move.what])
                context = {"context": dict(attempt.context)} if attempt.context else {}
                self._tell("when", attempt.ref, attempt.command, **context)
            case "deliver" | "crash":
                self.crashes_left -= move.verb == "crash"
                kind, lane = kind_and_lane(move.what)
                options = {"crash": move.verb == "crash", "lane": lane}
                self._tell("deliver", kind, **{name: value for name, value in options.items() if value})
            case "fire":
                timer = self.harness.app.timers()[0]
                self._tell("fire", timer.ref, timer.command_id)
            case "clock":
                self._tell("clock", move.what)
            case "release":
                self._tell("release", **({"retries": True} if self._has_retries else {}))

    def _guarded(self, action: Callable[..., None], *args: Any) -> None:
        try:
            action(*args)
        except Exception as error:
            problem = self.runner.problem
            if isinstance(error, StoryFailure) and problem:
                raise Broken(self, problem.headline, problem.headline, problem.details, cause=problem.cause) from None
            headline = f"the domain raised {type(error).__name__}"
            # The failure of the race has a timeline of its own.
            forget_timeline(error)
            raise Broken(self, headline, headline, [show_error(error)], cause=error) from None

    def check_always(self) -> None:
        facts, now = self.stage.steps[-1].facts, self.harness.clock.now()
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
        self._guarded(self.runner.check_ending)

    def _check(self, check: Check, kind: str, when: str) -> None:
        name, cause = name_of(check), None
        try:
            verdict = self.ledger.purity.watch(f"the check {name}", lambda: check(self.harness.app))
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
        first_calls = self.ledger.first_calls.copy()
        return Position(snapshot(self.harness.app), self.unsent, self.crashes_left, self.reached, first_calls)

    def go_to(self, position: Position) -> None:
        """Jump to a position of any run of this plan. The timeline and the list of moves start afresh."""
        restore(self.harness.app, position.snapshot)
        _, self.unsent, self.crashes_left, self.reached, first_calls = position
        self.ledger.first_calls, self.ledger.claims = first_calls.copy(), self._claimed_in_given.copy()
        self.stage.held, self.harness.drained_to = True, 0
        for record in (self.stage.steps, self.moves, self.told, self.ledger.unchecked):
            record.clear()
        self.ledger.purity.forget_events()


def _is_a_failure(error: BaseException) -> bool:
    # What pytest.fail and pytest.raises raise is no Exception. Outside pytest, nothing can raise it.
    pytest = sys.modules.get("pytest")
    return isinstance(error, Exception) or (pytest is not None and isinstance(error, pytest.fail.Exception))
