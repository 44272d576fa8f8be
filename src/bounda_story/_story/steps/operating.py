"""The steps about deliveries that are set aside: checking what is parked, and acting as an operator would."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from bounda_core import ProcessManager, Projection
from bounda_core._model.declarations.reactions import Policy
from bounda_core._model.timer import Timer
from bounda_core._testing.harness import StoredFailure
from bounda_story._story.failure import Problem
from bounda_story._story.stage import Stage
from bounda_story._story.words.display import show
from bounda_story._story.words.effects import deliveries, describe_stored
from bounda_story._story.words.hints import HELD

__tracebackhide__ = True

# A handler, or its name.
Named = Policy | ProcessManager[Any] | str


def name_of_handler(stage: Stage, step: str, handler: object, others: Sequence[str] = ()) -> str:
    wiring = stage.harness.wiring
    if not isinstance(handler, Policy | ProcessManager | Projection | str):
        raise Problem(f"{step} takes a policy or a process manager, or its name, not {show(handler)}")
    name = handler if isinstance(handler, str) else handler.name
    known = [*wiring.cursor_of, *others]
    if name not in known:
        near = [f"did you mean {match}?" for match in get_close_matches(name, known, 1)]
        raise Problem(f"the domain {wiring.name} has no policy or process manager named {name}", hints=near)
    return name


def name_in(failure: StoredFailure) -> str:
    return failure.by.command_id if isinstance(failure.by, Timer) else failure.by.handler.name


def parked(stage: Stage, handlers: Sequence[object], waiting: int) -> None:
    if isinstance(waiting, bool) or not isinstance(waiting, int) or waiting < 0:
        raise Problem(f"waiting= is a number of deliveries, not {show(waiting)}")
    expected = Counter(name_of_handler(stage, "parked", handler) for handler in handlers)
    failures = stage.harness.failures()
    found = [failure for failure in failures if failure.status == "parked"]
    actual = Counter(map(name_in, found))
    if expected != actual:
        missing = expected - actual
        unexpected = actual - expected
        hints = [describe_stored(t) for t in failures if t.status != "parked" and name_in(t) in missing]
        ruled = {handler.name for handler in stage.harness.wiring.subscriptions if handler.retry}
        hints += [f"{name} has no retry=, so it blocks and is never parked" for name in missing if name not in ruled]
        raise Problem(
            "other deliveries are parked than expected" if actual else "nothing is parked",
            [
                *(f"missing:    a parked delivery of {name}" for name in missing.elements()),
                *(f"parked:     {describe_stored(failure)}" for failure in found if name_in(failure) in unexpected),
            ],
            [*hints[:3], *[HELD] * stage.held, *["name a handler once for each"] * bool(unexpected.keys() & expected)],
        )
    # With no number, what waits may still be let through. The end of the story sees to it that it was.
    behind = sum(failure.waiting for failure in found)
    if waiting and waiting != behind:
        raise Problem(
            f"waiting behind what is parked: {deliveries(behind)}, not {waiting}", map(describe_stored, found)
        )
    stage.ledger.claims.claim_parkings(waiting)


def retry(stage: Stage, handler: object) -> None:
    stage.harness.app.retry(_oldest(stage, "retry", handler).id)
    stage.drain()


def skip(stage: Stage, handler: object) -> None:
    stage.harness.app.skip(_oldest(stage, "skip", handler).id)
    stage.drain()


def _oldest(stage: Stage, step: str, handler: object) -> StoredFailure:
    failures = stage.harness.failures()
    tables = stage.harness.wiring.tables
    name = name_of_handler(stage, step, handler, [*(table.projection for table in tables), *map(name_in, failures)])
    for failure in failures:
        if name_in(failure) == name:
            return failure
    raise Problem(f"{name} has no failure to {step}", [*map(describe_stored, failures)] or ["nothing is failing"])
