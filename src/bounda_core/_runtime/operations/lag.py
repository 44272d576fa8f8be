"""How far the subscribers are behind, and what blocks them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import frozen

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.values.excerpts import brief, printable
from bounda_core._model.wiring.cursors import kind_and_lane
from bounda_core._runtime.backlog import BLOCKING, TIMER
from bounda_core._runtime.dispatch.lanes import position_of
from bounda_core._runtime.dispatch.ready import handled_upto
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.operations.failures import subject_of
from bounda_core._stores.records import Setback


class HandlerFailed(Exception):
    """A handler or a timer is still failing. Its exception is the cause of this one."""

    __module__ = "bounda_core"


@frozen
class BlockingFailure:
    """For a timer, `handler` is its id and `event` its command.

    If only another app has met the failure, `error` is a HandlerFailed with the text of that app's exception.
    """

    handler: str
    event: Any
    error: BaseException


@frozen
class SubscriberLag:
    current_position: int
    lag: int
    failures: list[BlockingFailure]


@frozen
class Lag:
    last_global_position: int
    max_lag: int
    subscribers: Mapping[str, SubscriberLag]
    timer_failures: list[BlockingFailure]


class Blocker(NamedTuple):
    setback: Setback
    # Where this domain has the subscriber, which the store may not have caught up with.
    cursor: str
    error: BaseException


def blockers(environment: Environment, log: FailureLog) -> list[Blocker]:
    """The blocking failures of this domain's handlers, and of timers, oldest first. Call it in a read."""
    backlog = environment.storage.backlog
    tracked = environment.wiring.tracked
    if backlog.is_empty():
        return []
    own = {(name, kind_and_lane(cursor)[0]): cursor for cursor, names in tracked.items() for name in names}
    found = []
    for setback in sorted(setback for status in BLOCKING for setback in backlog.with_status(status)):
        kind = kind_and_lane(setback.cursor)[0]
        if cursor := TIMER if kind == TIMER else own.get((setback.subscriber, kind)):
            error = log.error_of(setback)
            found.append(Blocker(setback, cursor, HandlerFailed(setback.error) if error is None else error))
    return found


def measure_lag(environment: Environment, log: FailureLog) -> Lag:
    last = environment.storage.events.last()
    positions = environment.storage.progress.positions()
    failures: dict[str, list[BlockingFailure]] = {cursor: [] for cursor in (TIMER, *environment.wiring.tracked)}
    for setback, cursor, error in blockers(environment, log):
        failures[cursor].append(BlockingFailure(setback.subscriber, subject_of(environment, setback)[0], error))
    subscribers = {}
    for cursor, names in environment.wiring.tracked.items():
        position = min((position_of(name, cursor, positions) for name in names), default=last)
        position = handled_upto(environment.storage, environment.wiring.all_cursors[cursor], position)
        subscribers[cursor] = SubscriberLag(position, last - position, failures[cursor])
    return Lag(last, max(subscriber.lag for subscriber in subscribers.values()), subscribers, failures[TIMER])


def raise_if_blocked(environment: Environment, log: FailureLog, only: str | None = None) -> None:
    """`only` names the one subscriber that matters."""
    found = [
        b for b in blockers(environment, log) if only is None or (b.setback.subscriber == only and b.cursor != TIMER)
    ]
    if found:
        setback, _, error = found[0]
        more = f" ({len(found) - 1} more are stuck: see get_lag())" if len(found) > 1 else ""
        raise HandlerFailed(printable(_describe(setback, *subject_of(environment, setback))) + more) from error


def _describe(setback: Setback, message: object, ref: Ref) -> str:
    if setback.cursor == TIMER:
        return f"The timer {setback.subscriber!r} failed on {brief(message)} for {ref}: {setback.error}"
    return f"{setback.subscriber} failed on {brief(message)} from {ref}: {setback.error}"
