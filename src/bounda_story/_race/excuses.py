"""Which failures and parkings are no failure of a race. A run claims those, as a story must."""

from bounda_core._testing.facts import Delivery, Failed, SetAside
from bounda_story._race.failure import Broken, FailedRun
from bounda_story._story.claims import identity_of
from bounda_story._story.effects import describe_failure, describe_stored, who
from bounda_story._story.step import Step

__tracebackhide__ = True


class Excuses:
    def __init__(self, run: FailedRun) -> None:
        self.claimed_in_given = run.runner.stage.ledger.claims.copy()

    def claim(self, run: FailedRun, step: Step) -> None:
        """Raises Broken for what this step did that has no excuse."""
        failures = [fact for fact in step.facts if type(fact) is Failed]
        for failed in failures:
            if not self._is_excused(run, failed):
                step.outcome = "failed"
                headline = f"{who(failed.by)} failed with {type(failed.error).__name__}"
                raise Broken(run, headline, headline, [describe_failure(failed)], cause=failed.error)
        for _, error_class in dict.fromkeys(map(identity_of, failures)):
            run.tell("failed", error_class)
        parkings = [fact for fact in step.facts if type(fact) is SetAside and fact.setback.status == "parked"]
        for parking in parkings:
            if parking.by.handler.name not in run.plan.may_park:
                step.outcome = "failed"
                raise _parked(run, parking)
        if run.plan.may_park:
            _claim_parkings(run, bool(parkings))

    def _is_excused(self, run: FailedRun, failed: Failed) -> bool:
        boundary = run.runner.stage.boundary
        if boundary and boundary.injections.caused(failed.error):
            return True
        # A delivery that `given` left retrying may go on failing as it did there.
        is_retried = isinstance(failed.by, Delivery) and failed.by.handler.retry is not None
        return is_retried and self.claimed_in_given.covers(failed)


def _parked(run: FailedRun, parking: SetAside) -> Broken:
    name, failures = parking.by.handler.name, run.runner.stage.harness.failures()
    details = [describe_stored(failure) for failure in failures if failure.id == parking.setback.id]
    details.append(f"hint: if that is acceptable, pass may_park=[{name}], and check app.failures() at the end")
    return Broken(run, f"{name} was parked", f"{name} was parked", details)


def _claim_parkings(run: FailedRun, any_is_new: bool) -> None:
    stage = run.runner.stage
    parked = [failure for failure in stage.harness.failures() if failure.status == "parked"]
    names, waiting = [who(failure.by) for failure in parked], sum(failure.waiting for failure in parked)
    if any_is_new or (waiting != stage.ledger.claims.waiting and run.plan.may_park.issuperset(names)):
        run.tell("parked", *names, **({"waiting": waiting} if waiting else {}))
