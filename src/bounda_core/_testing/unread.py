"""The next event that subscribers have not had, for a held story to deliver."""

from bounda_core._model.cursors import Cursor
from bounda_core._model.handlers import PROJECTION
from bounda_core._model.wiring import Wiring
from bounda_core._runtime.scheduler import Scheduler
from bounda_core._runtime.subscribers import position_of
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import EventRecord


def projections_have(storage: Storage, wiring: Wiring, position: int) -> bool:
    """True only if they all stand together, at this position or past it."""
    reached = storage.progress.together(PROJECTION, wiring.tracked[PROJECTION])
    return reached is not None and reached >= position


def next_for_projections(scheduler: Scheduler, storage: Storage, wiring: Wiring) -> EventRecord | None:
    if projections_have(storage, wiring, storage.events.last()):
        return None
    positions, first = storage.progress.positions(), None
    for table in wiring.tables:
        after = position_of(table.projection, PROJECTION, positions)
        found = scheduler.next_event(table.listeners, after, history=True)
        if found and (first is None or found.position < first.position):
            first = found
    return first


def next_for_reactions(scheduler: Scheduler, storage: Storage, cursor: Cursor) -> EventRecord | None:
    if not cursor.subscribers:
        return None
    if (after := storage.progress.together(cursor.name, cursor.tracked)) is not None:
        return scheduler.next_event(cursor.listeners, after, history=False)
    positions = storage.progress.positions()
    reached = {name: position_of(name, cursor.name, positions) for name in cursor.subscribers}
    after = min(reached.values())
    while record := scheduler.next_event(cursor.listeners, after, history=False):
        if any(reached[handler.name] < record.position for handler in cursor.listeners[record.name]):
            break
        after = record.position
    return record
