"""The subscribers that the store knows and the domain no longer has."""

from bounda_core._model.wiring.cursors import NEXT_SUBSCRIBER, kind_and_lane
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.backlog import promote
from bounda_core._runtime.operations.rebuild import spare_table
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import Positions


def absent(wiring: Wiring, positions: Positions) -> list[tuple[str, str]]:
    """The name and the cursor of each subscriber that the store knows and this domain lacks."""
    own = {(name, kind_and_lane(cursor)[0]) for cursor, names in wiring.tracked.items() for name in names}
    known = [(name, cursor) for cursor, names in positions.items() for name in names]
    return sorted((name, cursor) for name, cursor in known if (name, kind_and_lane(cursor)[0]) not in own)


def retire(storage: Storage, wiring: Wiring, name: str) -> None:
    gone = absent(wiring, storage.progress.positions())
    cursors = [cursor for other, cursor in gone if other == name]
    if not cursors:
        if name != NEXT_SUBSCRIBER and any(name in names for names in wiring.tracked.values()):
            raise LookupError(f"The domain {wiring.name} still has {name}, so it cannot be retired. Remove it first.")
        choices = ", ".join(other for other, _ in gone) or "none"
        raise LookupError(f"The store knows no handler {name!r}. Those that it knows and the domain lacks: {choices}.")
    for cursor in cursors:
        storage.progress.remove(cursor, name)
        setbacks = storage.backlog.of(cursor, name)
        for setback in setbacks:
            storage.backlog.remove(setback)
        for queue in {setback.queue for setback in setbacks}:
            promote(storage, cursor, queue)
        if cursor == PROJECTION:  # If it came back, it would count every event a second time.
            storage.rows.clear(table := f"{PROJECTION}:{name}")
            storage.rows.clear(spare_table(table))
