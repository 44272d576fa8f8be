"""What counts as a handler's failure, which failures are not for its retry rule to judge, and where each is kept."""

import inspect
from datetime import timedelta

from bounda_core._model.declarations.messages import Command
from bounda_core._model.declarations.reactions import covers
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.times import to_duration
from bounda_core._model.wiring.handlers import Handler, Subscription
from bounda_core._runtime.backlog import for_blocker, for_delivery, is_queued, queue_of
from bounda_core._runtime.commands.repeats import RepeatDiffers
from bounda_core._runtime.dispatch.deaths import ProcessDied
from bounda_core._runtime.dispatch.units import Blockers
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Delivery, Interrupted, invoke, unwrap
from bounda_core._runtime.projections.queries import ProjectionBehind
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import Setback, Status

# A chain of causes may be a circle.
_MOST_CAUSES = 20


def verdict_on(environment: Environment, delivery: Delivery, error: BaseException) -> Status | None:
    """None if the handler's rule decides, or the delivery blocks for lack of one."""
    has_rule = delivery.handler.retry is not None
    if isinstance(error, ProjectionBehind):
        return "deferred"
    if isinstance(error, RepeatDiffers):
        return "parked"
    if isinstance(error, ProcessDied):
        return "parked" if has_rule else "deadly"
    if isinstance(error, Interrupted):
        return "stalled" if has_rule else None
    return "stalled" if has_rule and _lies_with_the_store(environment, error, _MOST_CAUSES) else None


def _lies_with_the_store(environment: Environment, error: BaseException | None, levels: int) -> bool:
    if error is None or not levels:
        return False
    if isinstance(error, StoreError) and error._cause:
        return error._cause == "unavailable" or bool(environment.deploys and environment.deploys.newer_stores_more())
    if isinstance(error, BaseExceptionGroup):
        return all(_lies_with_the_store(environment, member, levels - 1) for member in error.exceptions)
    return _lies_with_the_store(environment, error.__cause__, levels - 1)


def asked_pause(environment: Environment, delivery: Delivery, error: BaseException) -> timedelta | None:
    """What the rule's `after` makes of the error. If that goes wrong, the delivery still gets its usual retry."""
    retry = delivery.handler.retry
    if retry is None or retry.after is None or delivery.attempt >= retry.attempts or not covers(retry, error):
        return None
    after = Handler(retry.after, f"after= of the retry rule of {delivery.handler.name}")
    try:
        answer = unwrap(invoke(after, None, (error,)))
        if isinstance(answer, int | float) and not isinstance(answer, bool):
            answer = timedelta(seconds=answer)
        return None if answer is None else to_duration(answer)
    except Exception as mistake:
        message = "%s failed, so the usual pause is taken. It must return a duration, a number of seconds or None"
        environment.log.error(message, after.label, exc_info=mistake)
        return None


def place_for(environment: Environment, delivery: Delivery, known: Setback | None, verdict: Status | None) -> Setback:
    """A delivery that was taken from a queue stays there, and so holds up that queue alone."""
    if known and is_queued(known):
        return known
    # The worker takes all of a concurrent lane's deliveries from their queues, and a drain must leave the same.
    if environment.wiring.concurrency[delivery.handler.lane] > 1:
        return for_delivery(delivery, queue_of(delivery))
    blocks = verdict in ("looping", "deadly") or (verdict is None and delivery.handler.retry is None)
    return for_blocker(delivery) if blocks else for_delivery(delivery, queue_of(delivery))


def is_skipped(delivery: Delivery, blockers: Blockers | None) -> bool:
    if not blockers:
        return False
    own = for_blocker(delivery)
    # An event that could not be read was given up for the whole subscriber, even if this release can read it.
    places = own.place, own._replace(part=0, key=None).place
    return any(place in blockers and blockers[place].status == "skipped" for place in places)


def refuse_a_coroutine(handler: Subscription, returned: object) -> None:
    if inspect.iscoroutine(returned):
        returned.close()
        remedy = "Put await before it." if handler.is_async else "Make the handler an async def, and await it there."
        raise DefinitionError(
            f"{handler.label} returned the coroutine {returned.__qualname__}, which nothing would await, so its work "
            f"was not done. {remedy}"
        )


def check_returned(policy: Subscription, returned: object) -> None:
    refuse_a_coroutine(policy, returned)
    if any(isinstance(item, Command) for item in (returned if isinstance(returned, list | tuple) else [returned])):
        raise DefinitionError(
            f"{policy.label} returned {brief(returned)}, but nothing sends what a policy returns. "
            "Call ctx.send instead."
        )
