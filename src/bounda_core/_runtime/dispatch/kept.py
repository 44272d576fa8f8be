"""Events of a class that only a newer release of a reaction takes: keeping them, and taking them over."""

from bounda_core._model.wiring.cursors import Cursor
from bounda_core._model.wiring.handlers import POLICY
from bounda_core._runtime.backlog import (
    EVERY_PART,
    Unfinished,
    delivery_of,
    event_at,
    failed_try,
    for_delivery,
    for_kept,
    kept_queue,
    queue_of,
)
from bounda_core._runtime.dispatch.processes import for_each_instance
from bounda_core._runtime.dispatch.units import Changes, NewEvents, QueuedDelivery
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Failed
from bounda_core._runtime.invocation import Delivery
from bounda_core._stores.records import EventRecord, Setback


def to_keep(environment: Environment, unit: NewEvents, record: EventRecord) -> tuple[Unfinished, ...]:
    """For the subscribers that are about to pass this event."""
    takers = environment.deploys.notes.kept_for.get(record.name, ()) if environment.deploys else ()
    names = [name for name, at in unit.positions.items() if name in takers and at < record.position]
    now = environment.clock.now()
    return tuple(Unfinished(None, for_kept(unit.cursor.name, name, record, now)) for name in names)


def keep_for_newer(environment: Environment, queued: Setback) -> Unfinished | None:
    """For a delivery that a newer release has set aside, of a class that this one's handler does not take."""
    kept_for = environment.deploys.notes.kept_for if environment.deploys else None
    if not kept_for:
        return None
    record = event_at(environment, queued.position)
    if queued.subscriber not in kept_for.get(record.name, ()):
        return None
    kept = for_kept(queued.cursor, queued.subscriber, record, environment.clock.now())
    return Unfinished(None, kept._replace(part=queued.part, key=queued.key, identity=queued.identity))


def next_kept(environment: Environment, cursor: Cursor) -> QueuedDelivery | None:
    """The first of the events that another release has kept for this one."""
    may_be_kept = environment.deploys.notes.may_be_kept if environment.deploys else {}
    queues = [kept_queue(name, event) for name in cursor.subscribers for event in may_be_kept.get(name, ())]
    firsts = [environment.storage.backlog.first(cursor.name, queue) for queue in queues]
    first = min((found for found in firsts if found and found.status == "kept"), default=None)
    return QueuedDelivery(cursor, first) if first else None


def take_over(environment: Environment, cursor: Cursor, kept: Setback) -> Changes:
    """Put a kept event in the queues of its deliveries, ahead of any later event."""
    record = event_at(environment, kept.position)
    handlers = [handler for handler in cursor.listeners.get(record.name, ()) if handler.name == kept.subscriber]
    if not handlers:  # The release that takes it has failed on it, and has been rolled back.
        return Changes(unfinished=(Unfinished(None, kept._replace(status="kept")),))
    delivery = None if kept.part == EVERY_PART else delivery_of(environment, kept)
    if delivery and delivery.part:
        return Changes(unfinished=(Unfinished(delivery, for_delivery(delivery, queue_of(delivery))),))
    changes = Changes()
    for handler in handlers:
        try:
            keyless = Delivery(handler, environment.codec.recorded(record))
            deliveries = [keyless] if handler.kind == POLICY else for_each_instance(environment, keyless)
        except Exception as error:
            stand_in = Delivery(handler, environment.codec.recorded_to_show(record))
            environment.tell(Failed(stand_in, error))
            failure = failed_try(error, environment.clock.now(), "blocking")
            return Changes(unfinished=(Unfinished(stand_in, kept, failure),))
        changes.unfinished += tuple(Unfinished(each, for_delivery(each, queue_of(each))) for each in deliveries)
    return changes
