"""The check that no work is left waiting behind a failure when a story ends."""

from bounda_core._model.wiring.handlers import POLICY, PROJECTION
from bounda_core._testing.facts import Delivery
from bounda_core._testing.harness import Harness, StoredFailure
from bounda_story._story.failure import Problem
from bounda_story._story.words.display import show
from bounda_story._story.words.effects import deliveries, describe_stored

__tracebackhide__ = True

_MEND = "mend the cause, with provide(...) say, and add a step that acts, so that the handler is retried"


def check_nothing_waits(harness: Harness, claimed: int) -> None:
    """`claimed` is how many deliveries the story said are waiting behind parked ones."""
    if not (failures := harness.failures()):
        return
    for failure in failures:
        if not isinstance(by := failure.by, Delivery) or failure.status == "parked":
            continue
        waiting = _behind_a_cursor(harness, by) if not failure.queued else []
        if failure.status == "deferred":
            raise Problem(f"{by.handler.name} is still waiting for a projection", [describe_stored(failure)], [_MEND])
        if failure.waiting:
            waiting.append(f"{deliveries(failure.waiting)} of the same queue")
        if waiting:
            raise Problem(
                f"work is still waiting behind the failure of {by.handler.name}",
                [describe_stored(failure), *(f"waiting: {work}" for work in waiting)],
                ["advance the clock until the retry succeeds or is parked" if failure.next_at else _MEND],
                cause=failure.error if failure.status == "blocking" else None,
            )
    _check_parked([failure for failure in failures if failure.status == "parked"], claimed)


def _behind_a_cursor(harness: Harness, by: Delivery) -> list[str]:
    handler = by.handler
    event = by.recorded.event
    if handler.kind == PROJECTION:
        listeners = next(table.listeners for table in harness.wiring.tables if table.projection == handler.name)
    else:
        listeners = harness.wiring.cursor_of[handler.name].listeners
    others = listeners.get(harness.wiring.versions.name_of(type(event)), (handler,))
    # The policies before it have done their work. Rows and process states only commit together, but for the states of
    # an earlier process manager with a retry rule.
    before = others[: others.index(handler)]
    after = others[others.index(handler) + 1 :]
    undone = [other for other in before if other.kind != POLICY and (other.retry is None or other.name == handler.name)]
    waiting = [f"{other.label} on {show(event)}" for other in (*undone, *after)]
    if behind := harness.event_behind(by):
        waiting.append(f"{show(behind.event)} of {behind.source}, and any later event")
    return waiting


def _check_parked(parked: list[StoredFailure], claimed: int) -> None:
    waiting = sum(failure.waiting for failure in parked)
    if waiting and waiting != claimed:
        names = ", ".join(failure.by.handler.name for failure in parked if isinstance(failure.by, Delivery))
        raise Problem(
            f"work is still waiting behind what is parked: {deliveries(waiting)}",
            [describe_stored(failure) for failure in parked if failure.waiting],
            [f"if that is meant, end with parked({names}, waiting={waiting}); if not, retry(...) or skip(...) it"],
        )
