"""The lag and the failures of each open app, which are read from its store whenever the SDK collects its metrics."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from weakref import WeakKeyDictionary

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Observation

from bounda_core._runtime.dispatch.lanes import position_of
from bounda_core._runtime.dispatch.ready import handled_upto
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.operations.failures import failing, public_status
from bounda_core._stores.protocol import StoreError

SCOPE = "bounda_core"

# Only its keys count. Unlike a WeakSet, it can list them while another thread adds one.
_watched: WeakKeyDictionary[Environment, None] = WeakKeyDictionary()


def watch(environment: Environment) -> None:
    _watched[environment] = None
    _create_gauges()


def forget(environment: Environment) -> None:
    _watched.pop(environment, None)


@cache
def _create_gauges() -> None:
    """Once for all apps, since an SDK only keeps the first callback for a name."""
    meter = metrics.get_meter(SCOPE)
    meter.create_observable_gauge(
        "bounda.lag", [partial(_observe, _lag)], "{event}", "Events that a subscriber has yet to reach"
    )
    meter.create_observable_gauge(
        "bounda.failures", [partial(_observe, _failures)], "{failure}", "Failed deliveries and timers in the store"
    )


def _observe(measure: Callable[[Environment], list[Observation]], options: CallbackOptions) -> Iterator[Observation]:
    for reference in _watched.keyrefs():
        if environment := reference():
            # A store that is closed or away gives no reading, and must not cost the other apps theirs.
            with suppress(StoreError):
                yield from environment.storage.read(measure, environment)


def _lag(environment: Environment) -> list[Observation]:
    seen = environment.storage.overview()
    lags = []
    for cursor in environment.wiring.all_cursors.values():
        for name in cursor.subscribers:
            reached = handled_upto(environment.storage, cursor, position_of(name, cursor.name, seen.positions))
            lags.append(Observation(seen.last - reached, _labels(environment, name)))
    return lags


def _failures(environment: Environment) -> list[Observation]:
    # Each status is always given, or a gauge would keep its last value once the failures are gone.
    counts = Counter(dict.fromkeys(["blocking", "retrying", "parked", "waiting"], 0))
    counts.update(map(public_status, failing(environment)))
    domain = environment.wiring.name
    return [Observation(count, {"bounda.domain": domain, "bounda.status": status}) for status, count in counts.items()]


def _labels(environment: Environment, subscriber: str) -> dict[str, str]:
    return {"bounda.domain": environment.wiring.name, "messaging.consumer.group.name": subscriber}
