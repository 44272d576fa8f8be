"""One run of a simulation. Unlike a race's, it has no fixed attempts, no limit on mishaps, and an operator.

Its story is only held while a move needs that, so that a shrunk failure has no more of the dispatcher in it than its
bug has.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from bounda_core import NotProvided
from bounda_core._model.values.times import later
from bounda_core._testing.harness import StoredFailure
from bounda_story._race.bounds import spell_duration
from bounda_story._race.failure import Broken, Generated
from bounda_story._race.moves import FIRE, RELEASE, Move, Told, written
from bounda_story._race.plan import Attempt
from bounda_story._race.runs.run import Run
from bounda_story._race.simulation.holdings import Holdings
from bounda_story._race.simulation.plan import Outage, SimulationPlan, error_name, errors_for, new_error
from bounda_story._race.simulation.recipes import Send, Unfit
from bounda_story._story.failure import Problem
from bounda_story._story.outside.faults import Fault
from bounda_story._story.outside.steps import check_fault
from bounda_story._story.steps.operating import name_in
from bounda_story._story.words.display import show

__tracebackhide__ = True

SETTLE = Move("settle", False)
SETTLE_WITH_RETRIES = Move("settle", True)
RESTART = Move("restart")

_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
# With no window, timers that still fire after this many deadlines are taken never to run out.
MOST_DEADLINES = 1_000
MOST_DEADLINES_IN_A_WINDOW = 10_000
_MOST_RETRIES_BY_AN_OPERATOR = 1_000
_NEEDS_A_HOLD = ("deliver", "crash", "resume", "abort", "fire", "send", "clock", "settle")
_RUN_OUT_THE_TIMERS = written("while timers := story.app.timers():", "    story.clock(timers[0].at)")


class SimulatedRun(Run):
    plan: SimulationPlan
    has_rested = False
    _built: tuple[Send, Attempt] | None = None

    def _set_the_scene(self) -> None:
        self.holdings = Holdings(self.stage)
        self.excuses.has_an_operator = True
        super()._set_the_scene()
        # Until one strikes, a counterexample needs no word about faults.
        self.has_faults = bool(self.stage.open_boundary().injections.pending or self.harness.failures())
        for failure in self._parked():
            self.excuses.for_the_operator[failure.id] = name_in(failure)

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

    def is_at_rest(self) -> bool:
        is_at_rest = super().is_at_rest()
        self.has_rested |= is_at_rest
        return is_at_rest

    def _parked(self) -> list[StoredFailure]:
        return [failure for failure in self.harness.failures() if failure.status == "parked"]

    def to_retry(self) -> list[str]:
        """The handler of each delivery that waits for the operator, since a fault or `given` has parked it."""
        names = self.excuses.for_the_operator
        return [names[failure.id] for failure in self._parked() if failure.id in names] if names else []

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
                return move.what in self.to_retry()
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
        elif move.verb == "clock" and move.calm and not move.strikes:
            self.moves.append(move)
            # A timer that is armed again each minute would make a jump of years take hours, so the jump may end early.
            self._run_the_clock(move.what, MOST_DEADLINES)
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
                told = _clock_step(self.harness.clock.now(), move.what)
                self._do(told.step, *told.args)
            case "settle":
                self._do("release", **({"retries": True} if move.what else {}))
            case "retry":
                self._retry(move.what)
            case "restart":
                self._do("restart")
            case _:
                super()._step(move)

    def _retry(self, name: str) -> None:
        failures = self.harness.failures()
        own = [failure for failure in failures if name_in(failure) == name]
        parked = next(it for it in own if it.status == "parked" and it.id in self.excuses.for_the_operator)
        del self.excuses.for_the_operator[parked.id]
        if parked is own[0]:
            self._do("retry", name)
            return
        # That step would take the handler's oldest failure, which is another.
        self.told.append(written(f"story.app.retry(story.app.failures()[{failures.index(parked)}].id)"))
        self.harness.app.retry(parked.id)
        self._do("advance", "0 seconds")

    def _sender(self, move: Move) -> int | type:
        return self.plan.makers[move.what.maker].cls if isinstance(move.what, Send) else super()._sender(move)

    def _guarded(self, action: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        try:
            super()._guarded(action, *args, **kwargs)
        except Broken as broken:
            told = self.told[-1] if self.told else None
            if isinstance(broken.cause, NotProvided) and told and told.step == "when":
                raise _no_value(told, broken.cause, isinstance(self.moves[-1].what, Send)) from None
            raise

    def _fault(self, name: Any) -> Fault | None:
        if not isinstance(name, Outage):
            return super()._fault(name)
        if name not in self.plan.outages:
            self.plan.outages[name] = self._derive(name) if self.plan.derives_faults else None
        return self.plan.outages[name]

    def _derive(self, outage: Outage) -> Fault | None:
        rules = [None, *[handler.retry for handler in self.harness.wiring.subscriptions]]
        errors = [cls for rule in rules for cls in errors_for(rule) if error_name(cls) == outage.error]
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
        if self.stage.held or self.harness.failures():
            self._work_off()
        first_told = len(self.told)
        for_a_mended_domain = self.coming_to_rest() if self.plan.at_end else []
        if self.plan.within is None:
            self._run_out_the_timers()
        else:
            self._reach_the_end_of_the_window()
        self.told[first_told:first_told] = for_a_mended_domain

    def _work_off(self) -> None:
        """Do all that waits, retries too, and as an operator retry what is parked through no fault of its own."""
        self._take_and_check(SETTLE_WITH_RETRIES if self.harness.failures() else SETTLE)
        for _ in range(_MOST_RETRIES_BY_AN_OPERATOR):
            if self.harness.retry_times():
                self._take_and_check(SETTLE_WITH_RETRIES)
            names = self.to_retry()
            if not names:
                return
            self._take_and_check(Move("retry", names[0]))
        raise Problem(
            f"a fault that given injected still strikes after an operator's {_MOST_RETRIES_BY_AN_OPERATOR:,} retries",
            hints=["a run can only end once the outage has: lower its times="],
        )

    def _take_and_check(self, move: Move) -> None:
        self._take(move)
        self.check()

    def _run_out_the_timers(self) -> None:
        first_told = len(self.told)
        while self._run_the_clock(None, MOST_DEADLINES):
            if not self.to_retry():
                break
            self._work_off()
        else:
            self._fail_for_endless_timers()
        steps = self.told[first_told:]
        may_have_timers = steps or self.harness.wiring.cursor_of
        if self.plan.at_end and may_have_timers and all(map(_is_of_the_clock, steps)):
            self.check()
            # The mended domain may have other timers than this one.
            self.told[first_told:] = [_RUN_OUT_THE_TIMERS]

    def _reach_the_end_of_the_window(self) -> None:
        if not self._run_the_clock(self.end, MOST_DEADLINES_IN_A_WINDOW):
            raise Problem(
                f"the window has more than {MOST_DEADLINES_IN_A_WINDOW:,} deadlines, and each run would pass them all",
                hints=["narrow within=, or have the timers come less often in this test"],
            )
        if self.harness.retry_times() or self.to_retry():
            self._work_off()

    def _run_the_clock(self, until: datetime | None, most: int) -> bool:
        """To that time, or else to the last deadline, with the checks at each. False if there are more than `most`."""
        clock = self.harness.clock
        start = clock.now()
        first_told = len(self.told)
        try:
            passed = 0
            while (deadline := self.harness.deadline_after(clock.now())) and deadline < (until or _NEVER):
                if passed == most:
                    return False
                self._take_and_check(Move("clock", deadline, calm=True))
                passed += 1
            if until and clock.now() < until:
                self._take(Move("clock", until, calm=True))
            return True
        finally:
            # A story that is not held stops at each deadline by itself.
            steps = self.told[first_told:]
            if len(steps) > 1 and all(map(_is_of_the_clock, steps)):
                self.told[first_told:] = [_clock_step(start, clock.now())]

    def coming_to_rest(self) -> list[Told]:
        """A fault that this domain swallowed may leave the mended one with a retry, or with a parked delivery."""
        if not self.has_faults:
            return []
        names = self.may_be_parked()
        excuse = Told("excuse", tuple(names), {})
        release = Told("release", (), {"retries": True})
        steps = []
        if self.told[-2:] != [release, excuse]:
            steps = [release, excuse] if self.stage.held else [Told("hold", (), {}), release, excuse]
        if self.plan.may_park.issuperset(names):
            return steps
        retry = ["story.retry(failure.handler)"]
        if self.plan.may_park:
            retry = [f"if failure.handler not in {sorted(self.plan.may_park)}:", f"    {retry[0]}"]
        return [*steps, written("for failure in story.app.failures():", *[f"    {line}" for line in retry])]

    def check_at_end(self) -> None:
        # A run need not make the call for which a fault of `given` waits.
        self.stage.open_boundary().injections.pending = ()
        super().check_at_end()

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


def _clock_step(now: datetime, time: datetime) -> Told:
    duration = time - now
    return Told("clock", (time,), {}) if duration.microseconds else Told("advance", (spell_duration(duration),), {})


def _is_of_the_clock(told: Told) -> bool:
    return told.step in ("clock", "advance")


def _no_value(told: Told, error: NotProvided, is_made_up: bool) -> Problem:
    key = str(error).partition(" was not provided")[0]
    remedy = f"list some in values={{{key}: [...]}}" if is_made_up else f"give the Attempt context={{{key}: ...}}"
    return Problem(
        f"the context key {key} has no value, and the decide of {type(told.args[1]).__name__} reads it",
        hints=[f"{remedy}, or call story.provide({key}, ...) in given"],
    )
