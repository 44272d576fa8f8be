"""Reading all events in their order, a page at a time.

Positions have no gaps, and commit in their order on every store. So no event can turn up behind a reader.
"""

from bounda_core._model.recorded import Recorded
from bounda_core._model.values.copies import detached_record
from bounda_core._runtime.environment import Environment
from bounda_core._stores.records import EventRecord


def read_feed(environment: Environment, after: int, limit: int) -> list[Recorded]:
    records = environment.storage.read(_records, environment, after, limit)
    return [detached_record(environment.codec.recorded(record)) for record in records]


def _records(environment: Environment, after: int, limit: int) -> list[EventRecord]:
    """Subscribers pass over the events of an aggregate that is gone on purpose, and so does this."""
    events = environment.storage.events
    gone = environment.wiring.former.difference(environment.wiring.aggregates)
    last = events.last()
    found: list[EventRecord] = []
    while after < last and len(found) < limit:
        upto = min(last, after + limit)
        found += [record for record in events.between(after, upto) if record.ref.partition("/")[0] not in gone]
        after = upto
    return found[:limit]
