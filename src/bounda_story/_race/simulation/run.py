"""One run of a simulation. Unlike a race's, it has no fixed attempts, no limit on mishaps, and an operator.

Its story is only held while a move needs that, so that a shrunk failure has no more of the dispatcher in it than its
bug has.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from bounda_core import NotProvided
from bounda_core._model.values.times import later
from bounda_story._race.bounds import spell_duration
from bounda_story._race.failure import Broken, Generated
from bounda_story._race.moves import FIRE, RELEASE, Move, Told, written
from bounda_story._race.plan import Attempt
from bounda_story._race.runs.run import Run
from bounda_story._race.simulation.holdings import Holdings
from bounda_story._race.simulation.plan import Outage, SimulationPlan, errors_for, new_error
from bounda_story._race.simulation.recipes import Send, Unfit
from bounda_story._story.failure import Problem
from bounda_story._story.outside.faults import Fault
from bounda_story._story.outside.steps import check_fault
from bounda_story._story.words.display import show

__tracebackhide__ = True

SETTLE = Move("settle", False)
SETTLE_WITH_RETRIES = Move("settle", True)
RESTART = Move("restart")

_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
# With no window, timers that still fire after this many deadlines are taken never to run out.
MOST_DEADLINES = 1_000
# The checks often read every event, so to make them at each deadline of a long ending would take quadratic time.
_MOST_CHECKED_DEADLINES = 50
_NEEDS_A_HOLD = ("deliver", "crash", "resume", "abort", "fire", "send", "clock", "settle")
_RUN_OUT_THE_TIMERS = written("while timers := story.app.timers():", "    story.clock(timers[0].at)")


class SimulatedRun(Run):
    plan: SimulationPlan
    _built: tuple[Send, Attempt] | None = None

    def _set_the_scene(self) -> None:
        self.holdings = Holdings(self.stage)
        self.excuses.has_an_operator = True
        super()._set_the_scene()
        # Until one strikes, a counterexample needs no word about faults.
        self.has_faults = bool(self.stage.open_boundary().injections.pending)

    def _open_the_window(self) -> None:
        self.start = self.harness.clock.now()
        self.end = _NEVER if self.plan.within is None else later(self.start, self.plan.within)

    def _check_window(self) -> None:
        """Timers need none, as long as they run out."""

    def generated(self) -> Sequence[Generated]:
        self.holdings.catch_up()
        return self.holdings.generated

    def look_up(self, number: int) -> object:
        generated = self.generated()
        if not 0 <= number < len(generated):
            raise Unfit
        return generated[number].value

    def attempt_of(self, move: Move) -> Attempt:
        """Raises Unfit if its recipe gives no command in this run."""
        if isinstance(move.what, Send):
            if self._built is None or self._built[0] is not move.what:
                self._built = move.what, self.plan.makers[move.what.maker].build(move.what.recipe, self.look_up)
            return self._built[1]
        attempt: Attempt = self.plan.attempts[move.what]
        return attempt

    def parked_by_faults(self) -> list[str]:
        """The names of the handlers, one for each such delivery."""
        by_faults = self.excuses.parked_by_faults
        failures = self.harness.failures() if by_faults else ()
        return [by_faults[it.id] for it in failures if it.status == "parked" and it.id in by_faults]

    def allows(self, move: Move) -> bool:
        match move.verb:
            case "send" if isinstance(move.what, Send):
                try:
                    self.attempt_of(move)
                except Unfit:
                    return False
                return True
            case "send":
                return Move("send", move.what) in self.sends()
            case "clock":
                return bool(self.harness.clock.now() < move.what <= self.end)
            case "retry":
                return move.what in self.parked_by_faults()
            case "settle":
                return self.stage.held or (move.what and bool(self.harness.failures()))
            case "restart" | "release":
                return True
        possible = self.options()
        if move == FIRE:
            return possible.timer is not None and possible.timer <= self.harness.clock.now()
        return self.own(move).plain in (*possible.work, *possible.crashes)

    def closing_moves(self, release: Move = RELEASE) -> list[Move]:
        return [RELEASE]

    def act(self, move: Move) -> None:
        if move.calm and self.stage.held:
            # Its command may be another once the work that waits is done, so that is a move of its own.
            self.make(SETTLE)
            if not self.allows(move):
                return
        if move.verb == "release":
            self.moves.append(move)
            self._wind_down()
        else:
            super().act(move)

    def _take(self, move: Move) -> None:
        if move.verb in _NEEDS_A_HOLD and not (move.calm or self.stage.held):
            self.tell("hold")
        self.has_faults |= bool(move.strikes)
        super()._take(move)

    def _step(self, move: Move) -> None:
        match move.verb:
            case "send":
                self._send(self.attempt_of(move))
            case "clock":
                self._move_the_clock(move.what)
            case "settle":
                self._do("release", **({"retries": True} if move.what else {}))
            case "retry":
                self._do("retry", move.what)
            case "restart":
                self._do("restart")
            case _:
                super()._step(move)

    def _move_the_clock(self, time: datetime) -> None:
        duration = time - self.harness.clock.now()
        if duration.microseconds:
            self._do("clock", time)
        else:
            self._do("advance", spell_duration(duration))

    def _sender(self, move: Move) -> int | type:
        return self.plan.makers[move.what.maker].cls if isinstance(move.what, Send) else super()._sender(move)

    def _guarded(self, action: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        try:
            super()._guarded(action, *args, **kwargs)
        except Broken as broken:
            told = self.told[-1] if self.told else None
            if isinstance(broken.cause, NotProvided) and told and told.step == "when":
                raise _no_value(told, broken.cause) from None
            raise

    def _fault(self, name: Any) -> Fault | None:
        if not isinstance(name, Outage):
            return super()._fault(name)
        if name not in self.plan.outages:
            self.plan.outages[name] = self._derive(name) if self.plan.derives_faults else None
        return self.plan.outages[name]

    def _derive(self, outage: Outage) -> Fault | None:
        rules = [None, *[handler.retry for handler in self.harness.wiring.subscriptions]]
        errors = [cls for rule in rules for cls in errors_for(rule) if cls.__qualname__ == outage.error]
        services = [service for service in self.harness.services() if service.name == outage.service]
        if not (errors and services):
            return None
        fault = Fault(services[0], outage.method, new_error(errors[0]), lost_reply=outage.lost_reply)
        try:
            check_fault(self.stage, fault)
        except Problem:
            return None
        return fault

    def _wind_down(self) -> None:
        """The outside has stopped. All work is done, and the clock goes from deadline to deadline."""
        harness = self.harness
        if self.stage.held or harness.failures():
            self._take(SETTLE_WITH_RETRIES if harness.failures() else SETTLE)
            self.check()
        for _ in self.parked_by_faults():
            for name in self.parked_by_faults()[:1]:
                self._take(Move("retry", name))
                self.check()
        first_told = len(self.told)
        start = harness.clock.now()
        try:
            has_run_out = self._pass_the_deadlines()
        finally:
            is_only_the_clock = self._tell_in_one_step(first_told, start)
        if not has_run_out:
            self._fail_for_endless_timers()
        if self.plan.within is None and self.plan.at_end and is_only_the_clock:
            self.check()
            # The mended domain may have other timers than this one.
            self.told[first_told:] = [_RUN_OUT_THE_TIMERS] * self._may_have_timers()

    def _may_have_timers(self) -> bool:
        return bool(self.harness.wiring.cursor_of)

    def _pass_the_deadlines(self) -> bool:
        """False if there is no end to them."""
        clock = self.harness.clock
        count = 0
        while (deadline := self.harness.deadline_after(clock.now())) and deadline <= self.end:
            if count == MOST_DEADLINES and self.plan.within is None:
                return False
            self._take(Move("clock", deadline, calm=True))
            count += 1
            if count <= _MOST_CHECKED_DEADLINES:
                self.check()
        if self.plan.within is not None and clock.now() < self.end:
            self._take(Move("clock", self.end, calm=True))
        return True

    def _tell_in_one_step(self, first: int, start: datetime) -> bool:
        """A story that is not held stops at each deadline by itself. False if there are other steps, too."""
        if any(told.step not in ("clock", "advance") for told in self.told[first:]):
            return False
        if len(self.told) > first + 1:
            now = self.harness.clock.now()
            duration = now - start
            one = (
                Told("clock", (now,), {}) if duration.microseconds else Told("advance", (spell_duration(duration),), {})
            )
            self.told[first:] = [one]
        return True

    def _fail_for_endless_timers(self) -> None:
        timer = self.harness.first_timer()
        self.told.append(written("assert not story.app.timers()"))
        headline = "the timers never run out"
        details = [
            f"after {MOST_DEADLINES:,} deadlines with no command from outside, "
            f"{show(timer.command)} is pending for {timer.ref}",
            "hint: if that is meant, say with within= how far the clock may move, as in within='30 days'",
        ]
        raise Broken(self, headline, headline, details)


def _no_value(told: Told, error: NotProvided) -> Problem:
    key = str(error).partition(" was not provided")[0]
    return Problem(
        f"the context key {key} has no value, and the decide of {type(told.args[1]).__name__} reads it",
        hints=[f"list some in values={{{key}: [...]}}, or call story.provide({key}, ...) in given"],
    )
