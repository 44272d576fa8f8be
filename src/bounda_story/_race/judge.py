"""The user's checks of a run, and the user's other functions of the app."""

import sys
from collections.abc import Callable
from typing import Any

from bounda_core._model.excerpts import error_text
from bounda_core._model.signatures import name_of
from bounda_story._race.failure import Broken, FailedRun
from bounda_story._race.plan import Check
from bounda_story._story.display import show, show_error
from bounda_story._story.failure import Problem
from bounda_story._story.step import Step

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


def _marks(run: FailedRun) -> object:
    """Changes when anything acts on the app."""
    stage = run.runner.stage
    return len(stage.ledger.step.facts) if stage.ledger.step else 0, stage.harness.clock.now()


def judge(run: FailedRun, check: Check, kind: str, when: str) -> None:
    stage, name, cause = run.runner.stage, name_of(check), None
    try:
        verdict = stage.ledger.purity.watch(f"the check {name}", lambda: run.consult(check))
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
    stage.steps.append(step := Step(0, kind, str, (name,), stage.harness.clock.now()))
    step.outcome = "failed"
    how = "returned False" if cause is None else "failed"
    details = [] if cause is None else error_text(cause).splitlines()
    raise Broken(run, (kind, id(check), type(cause)), f"{name} {how} {when}", details, cause=cause, check=check)


def ask(run: FailedRun, function: Callable[..., Any], role: str) -> Any:
    """What a function of an attempt makes of the app."""
    stage, label, before = run.runner.stage, f"{name_of(function)}, the {role} of an attempt,", _marks(run)
    try:
        answer = stage.ledger.purity.watch(label, lambda: run.consult(function))
    except Exception as error:
        hint = "it is called in every state of the race" if role == "when=" else "say with when= when it can be sent"
        raise Problem(f"{label} raised {type(error).__name__}", [show_error(error)], [hint], cause=error) from None
    if _marks(run) != before:
        raise Problem(f"{label} acted on the app", hints=["it may only read"])
    return answer


def _is_a_failure(error: BaseException) -> bool:
    # What pytest.fail and pytest.raises raise is no Exception. Outside pytest, nothing can raise it.
    pytest = sys.modules.get("pytest")
    return isinstance(error, Exception) or (pytest is not None and isinstance(error, pytest.fail.Exception))
