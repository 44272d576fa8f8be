"""Judging a run: the user's checks, and which failures and parkings are no failure of a race."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from bounda_core import Retry
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.excerpts import error_text
from bounda_core._testing.facts import Delivery, Failed, SetAside
from bounda_story._race.failure import Broken, FailedRun
from bounda_story._race.marks import Reached
from bounda_story._race.plan import Check
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.claims import Claims
from bounda_story._story.outside.calls import identity
from bounda_story._story.step import Step
from bounda_story._story.words.display import show, show_error
from bounda_story._story.words.effects import describe_failure, describe_stored, who

__tracebackhide__ = True


def check_always(run: FailedRun) -> None:
    for check in run.plan.always:
        before = _marks(run)
        judge(run, check, "always", "after a move")
        if _marks(run) != before:
            raise Problem(
                f"the check {name_of(check)} acted on the app, which would hide the orders that the race looks for",
                hints=["an always check may only read. To look at the app once it has caught up, use at_end="],
            )


def check_at_rest(run: FailedRun) -> None:
    """The run must be at rest."""
    for check in run.plan.at_rest:
        before = _marks(run)
        judge(run, check, "at_rest", "with nothing left waiting")
        if _marks(run) != before:
            raise Problem(f"the check {name_of(check)} acted on the app", hints=["an at_rest check may only read"])


def goals_met(run: FailedRun) -> list[Reached]:
    """The functions in `reaches` that are true now."""
    return [Reached(index) for index, goal in enumerate(run.plan.goals) if ask(run, goal, "reaches=")]


def _marks(run: FailedRun) -> object:
    """Changes when anything acts on the app."""
    stage = run.runner.stage
    return len(stage.ledger.step.facts) if stage.ledger.step else 0, stage.harness.clock.now()


def judge(run: FailedRun, check: Check, kind: str, when: str) -> None:
    stage = run.runner.stage
    name = name_of(check)
    cause = None
    try:
        verdict = stage.ledger.purity.watch(f"the check {name}", lambda: run.consult(check))
    except BaseException as error:
        if not _is_a_failure(error):
            raise
        cause = error
        verdict = False
    if verdict is None or verdict is True:
        return
    if verdict is not False:
        raise Problem(
            f"the check {name} returned {show(verdict)}, which is neither a bool nor None",
            hints=["a check must assert, or return True or False: write a comparison, such as len(...) == 1"],
        )
    stage.steps.append(step := Step(0, kind, str, (name,), stage.harness.clock.now(), stage.secrets))
    step.outcome = "failed"
    how = "returned False" if cause is None else "failed"
    details = [] if cause is None else error_text(cause).splitlines()
    signature = kind, id(check), type(cause)
    raise Broken(run, signature, f"{name} {how} {when}", details, cause=cause, check=check, at_rest=kind == "at_rest")


def ask(run: FailedRun, function: Callable[..., Any], role: str) -> Any:
    """What a function of an attempt, or one in `reaches`, makes of the app."""
    stage = run.runner.stage
    label = f"{name_of(function)}, " + ("in reaches=," if role == "reaches=" else f"the {role} of an attempt,")
    before = _marks(run)
    try:
        answer = stage.ledger.purity.watch(label, lambda: run.consult(function))
    except Exception as error:
        is_condition = role in ("when=", "reaches=")
        hint = "it is called in every state of the race" if is_condition else "say with when= when it can be sent"
        raise Problem(f"{label} raised {type(error).__name__}", [show_error(error)], [hint], cause=error) from None
    if _marks(run) != before:
        raise Problem(f"{label} acted on the app", hints=["it may only read"])
    return answer


def _is_a_failure(error: BaseException) -> bool:
    # What pytest.fail and pytest.raises raise is no Exception. Outside pytest, nothing can raise it.
    pytest = sys.modules.get("pytest")
    return isinstance(error, Exception) or (pytest is not None and isinstance(error, pytest.fail.Exception))


class Excuses:
    """Which failures and parkings are no failure of a run. A simulation's run sets `has_an_operator`."""

    def __init__(self) -> None:
        self.claimed_in_given = Claims()
        # An operator retries what faults have parked, and sees to whatever makes a handler in `may_park` fail.
        self.has_an_operator = False
        # By the id of each parked delivery that the operator is to retry, the name of its handler.
        self.for_the_operator: dict[int, str] = {}
        # The handlers that faults have parked, or would have, had the handler not caught their errors.
        self._worn_out: set[str] = set()
        self._strikes: Counter[str] = Counter()

    def may_be_parked(self, run: FailedRun) -> list[str]:
        return sorted(run.plan.may_park.union(self._worn_out, self.for_the_operator.values()))

    def claim(self, run: FailedRun, step: Step) -> None:
        """Raises Broken for what this step did that has no excuse."""
        stage = run.runner.stage
        failures = [fact for fact in step.facts if type(fact) is Failed]
        for failed in failures:
            if not self._is_excused(run, failed):
                step.outcome = "failed"
                headline = f"{who(failed.by)} failed with {type(failed.error).__name__}"
                raise Broken(run, headline, headline, [describe_failure(failed)], cause=failed.error)
        parkings = [fact for fact in step.facts if type(fact) is SetAside and fact.setback.status == "parked"]
        for parking in parkings:
            name = parking.by.handler.name
            if self.has_an_operator and _was_struck_last(run, parking.by, failures):
                self.for_the_operator[parking.setback.id] = name
                self._worn_out.add(name)
            elif name not in run.plan.may_park:
                step.outcome = "failed"
                raise _parked(run, parking)
        # Also where the handler caught the fault, since the mended one may not.
        struck = [use for use in stage.boundary.injections.uses if use.struck] if stage.boundary else []
        for use in struck if self.has_an_operator else ():
            self._count_a_strike(run, use.retry)
        may_be_parked = self.may_be_parked(run)
        if failures or parkings or struck or (may_be_parked and _has_more_waiting(run)):
            run.tell("excuse", *may_be_parked)
        for failed in stage.ledger.claims.unclaimed() if failures else ():
            run.tell("failed", type(failed.error))

    def _count_a_strike(self, run: FailedRun, rule: Retry | None) -> None:
        if rule is None:
            return
        names = {handler.name for handler in run.runner.stage.harness.wiring.subscriptions if handler.retry is rule}
        self._strikes.update(names)
        may_park_at_once = any(not isinstance(fault.error, rule.on) for fault in run.plan.faults)
        self._worn_out.update(name for name in names if may_park_at_once or self._strikes[name] >= rule.attempts)

    def _is_excused(self, run: FailedRun, failed: Failed) -> bool:
        if _is_by_a_fault(run, failed):
            return True
        if not isinstance(failed.by, Delivery) or failed.by.handler.retry is None:
            return False
        if self.has_an_operator and failed.by.handler.name in run.plan.may_park:
            return True
        # A delivery that `given` left retrying may go on failing as it did there.
        return self.claimed_in_given.covers(failed)


def _is_by_a_fault(run: FailedRun, failed: Failed) -> bool:
    boundary = run.runner.stage.boundary
    return boundary is not None and boundary.injections.caused(failed.error)


def _was_struck_last(run: FailedRun, delivery: Delivery, failures: list[Failed]) -> bool:
    """Whether the last of these failures that was this delivery's came from a fault."""
    own = [it for it in failures if isinstance(it.by, Delivery) and identity(it.by) == identity(delivery)]
    return bool(own) and _is_by_a_fault(run, own[-1])


def _parked(run: FailedRun, parking: SetAside) -> Broken:
    name = parking.by.handler.name
    failures = run.runner.stage.harness.failures()
    details = [describe_stored(failure) for failure in failures if failure.id == parking.setback.id]
    details.append(f"hint: if that is acceptable, pass may_park=[{name}], and check app.failures() at the end")
    return Broken(run, f"{name} was parked", f"{name} was parked", details)


def _has_more_waiting(run: FailedRun) -> bool:
    """Whether the number of deliveries behind parked ones is no longer the one that was claimed."""
    stage = run.runner.stage
    parked = [failure for failure in stage.harness.failures() if failure.status == "parked"]
    return sum(failure.waiting for failure in parked) != stage.ledger.claims.waiting
