"""The queues of a concurrent lane that a held story could deliver from.

The worker puts new events in their queues as it looks for work. A search must be able to list its moves without
changing the store, so this only works out where they would go.
"""

from collections.abc import Iterator
from typing import NamedTuple

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.wiring.cursors import Cursor
from bounda_core._model.wiring.handlers import POLICY
from bounda_core._runtime.backlog import event_at, is_kept, queue_of
from bounda_core._runtime.dispatch.processes import keys_for
from bounda_core._runtime.dispatch.ready import (
    awaited_positions,
    blocked_queues,
    due_deliveries,
    new_events,
    no_longer_deferred,
    positions_of,
)
from bounda_core._runtime.dispatch.units import NewEvents
from bounda_core._runtime.dispatch.verdicts import is_skipped
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Delivery
from bounda_core._stores.records import Overview, Setback

# What `queue=` takes: for policies the events' source, and for process managers a key, alone or after a manager's name.
QueueArgument = Ref | str | tuple[str, str]


class ReadyQueue(NamedTuple):
    """A queue whose first delivery could run now."""

    cursor: Cursor
    # As the backlog has it.
    name: str
    # What `queue=` is given for it. That names the process manager only if the cursor has several.
    queue: QueueArgument
    # That of the delivery's event.
    position: int


def ready_queues(environment: Environment, cursor: Cursor, seen: Overview) -> list[ReadyQueue]:
    """By the positions of their events, but with the blocked ones last."""
    storage = environment.storage
    found: dict[str, ReadyQueue] = {}
    blocked = []
    if seen.has_backlog:
        units = due_deliveries(storage, cursor, environment.clock.now())
        units += no_longer_deferred(storage, cursor, awaited_positions(environment, seen))
        for unit in blocked_queues(storage, [cursor]):
            if unit.setback.status == "nudged":
                units.append(unit)
            else:
                blocked.append(unit)
        found = {unit.setback.queue: _of_setback(environment, cursor, unit.setback) for unit in units}
    events = new_events(storage, cursor, positions_of(cursor, seen), seen.last, seen.has_backlog)
    for delivery in _deliveries(environment, events):
        name = queue_of(delivery)
        if name not in found and not (seen.has_backlog and storage.backlog.first(cursor.name, name)):
            queue = _argument(cursor, delivery.handler.name, delivery.key, delivery.recorded.source)
            found[name] = ReadyQueue(cursor, name, queue, delivery.recorded.position)
    ready = sorted(found.values(), key=lambda queue: queue.position)
    return ready + [_of_setback(environment, cursor, unit.setback) for unit in blocked if not is_kept(unit.setback)]


def _of_setback(environment: Environment, cursor: Cursor, setback: Setback) -> ReadyQueue:
    source = environment.codec.recorded_to_show(event_at(environment, setback.position)).source
    queue = _argument(cursor, setback.subscriber, setback.key, source)
    return ReadyQueue(cursor, setback.queue, queue, setback.position)


def _argument(cursor: Cursor, subscriber: str, key: str | None, source: Ref) -> QueueArgument:
    if key is None:
        return source
    return key if len(cursor.subscribers) == 1 else (subscriber, key)


def _deliveries(environment: Environment, events: NewEvents) -> Iterator[Delivery]:
    """They end at an event that cannot be read or whose `key=` raises, since that blocks the cursor."""
    for record in environment.storage.events.between(events.after, events.upto):
        for handler in () if record.history else events.cursor.listeners.get(record.name, ()):
            keyless = Delivery(handler, environment.codec.recorded_to_show(record))
            if events.positions[handler.name] >= record.position or is_skipped(keyless, events.blockers):
                continue
            if not keyless.part:
                return
            if handler.kind == POLICY:
                yield keyless
                continue
            try:
                keys = keys_for(environment, handler, keyless.recorded)
            except Exception:
                return
            for key in [keys] if isinstance(keys, str) else keys:
                delivery = Delivery(handler, keyless.recorded, key)
                if not is_skipped(delivery, events.blockers):
                    yield delivery
