"""The step `excuse`. Unlike `failed` and `parked`, it holds whether or not the handler lets a fault escape."""

from collections.abc import Sequence

from bounda_story._story.ledger.claims import identity_of
from bounda_story._story.stage import Stage
from bounda_story._story.steps.operating import name_in, name_of_handler
from bounda_story._story.words.wording import handler

__tracebackhide__ = True


def wording(may_park: Sequence[object]) -> str:
    return "what the faults caused" + "".join(f", a parking of {handler(one)}" for one in may_park)


def excuse(stage: Stage, may_park: Sequence[object]) -> None:
    names = {name_of_handler(stage, "excuse", one) for one in may_park}
    claims = stage.ledger.claims
    for failed in claims.failures:
        if stage.boundary and stage.boundary.injections.caused(failed.error):
            claims.claim(identity_of(failed), type(failed.error))
    parked = [failure for failure in stage.harness.failures() if failure.status == "parked"]
    excused = [failure for failure in parked if name_in(failure) in names]
    if excused:
        claims.excuse_parkings(names)
    if len(excused) == len(parked):
        claims.waiting = sum(failure.waiting for failure in parked)
