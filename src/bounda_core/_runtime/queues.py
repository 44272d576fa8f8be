"""Running a delivery that was set aside, and committing how it ended."""

from datetime import datetime
from functools import partial

from bounda_core._codec.stored import Unreadable
from bounda_core._runtime.deliveries import Ran, run_delivery, save_processes
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Delivery, Failed
from bounda_core._runtime.failure_log import FailureLog, log
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.reaction import Reach
from bounda_core._runtime.setbacks import after_failure, attempts_used, dequeue
from bounda_core._stores.protocol import Storage, StoreError
from bounda_core._stores.records import Setback


def delivery_of(environment: Environment, setback: Setback) -> Delivery | None:
    """None if this domain has no handler for it. An event that cannot be read is given as a stand-in."""
    [record] = environment.storage.events.between(setback.position - 1, setback.position)
    recorded = environment.codec.recorded_to_show(record)
    readable = not isinstance(recorded.event, Unreadable)
    for handler in environment.wiring.subscriptions:
        if handler.name == setback.subscriber:
            attempt = attempts_used(setback, handler.retry) + 1
            delivery = Delivery(handler, recorded, setback.key, setback.identity, attempt, setback.failures)
            if delivery.part == setback.part or not readable:
                return delivery
    return None


def try_queued(reach: Reach, delivery: Delivery, setback: Setback, pace: Pace) -> Ran:
    """Run it, and commit nothing."""
    environment = reach.environment
    if not delivery.part:
        try:
            environment.codec.recorded(*environment.storage.events.between(setback.position - 1, setback.position))
        except StoreError as error:
            if environment.instruments:
                environment.instruments.note(Failed(delivery, error))
            return Ran(error, False)
    turn = partial(run_delivery, reach, delivery, pace, setback.status == "nudged")
    return environment.take_turn(turn) if environment.take_turn else turn()


def run_queued(reach: Reach, failures: FailureLog, setback: Setback, pace: Pace) -> bool:
    """True if it is done, and has left its queue."""
    environment = reach.environment
    delivery = delivery_of(environment, setback)
    if delivery is None:
        log.warning("%s no longer takes event %d, which was set aside for it", setback.subscriber, setback.position)
    ran = Ran(None, False) if delivery is None else try_queued(reach, delivery, setback, pace)
    now = environment.clock.now()
    left = environment.storage.write(_commit, environment.storage, setback, delivery, ran, now, durable=ran.acted)
    if left and delivery and ran.error is not None:
        failures.add(delivery, left, ran.error, pace)
    return left is None


def _commit(storage: Storage, before: Setback, delivery: Delivery | None, ran: Ran, now: datetime) -> Setback | None:
    setback = storage.backlog.get(before.id)
    if setback is None:  # Somebody skipped it meanwhile, or another dispatcher has done it.
        return None
    if ran.error is None or delivery is None:
        save_processes(storage, ran.processes)
        dequeue(storage, setback)
        return None
    setback = after_failure(setback, ran.error, now, None if ran.looping else delivery.handler.retry)
    return storage.backlog.put(setback._replace(status="looping") if ran.looping else setback)
