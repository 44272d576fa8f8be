"""How far the subscribers are behind."""

from collections.abc import Mapping

from attrs import frozen

from bounda_core._model.handlers import KINDS
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.failures import Failure, Failures


@frozen
class SubscriberLag:
    current_position: int
    lag: int
    failures: list[Failure]


@frozen
class Lag:
    last_global_position: int
    max_lag: int
    subscribers: Mapping[str, SubscriberLag]
    timer_failures: list[Failure]


def measure_lag(environment: Environment, failures: Failures) -> Lag:
    storage = environment.storage
    with storage.reading:
        cursors, last, stuck = dict(storage.cursors()), storage.last_position(), failures.current()
    subscribers: dict[str, SubscriberLag] = {}
    for kind in KINDS:
        names = environment.wiring.cursors[kind]
        position = min((cursors.get(name, 0) for name in names), default=last)
        failing = [Failure.of(stuck[name]) for name in names if name in stuck]
        subscribers[kind] = SubscriberLag(position, last - position, failing)
    timers = [Failure.of(failed) for key, failed in stuck.items() if isinstance(key, int)]
    return Lag(last, max(subscriber.lag for subscriber in subscribers.values()), subscribers, timers)
