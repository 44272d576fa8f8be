"""The subscribers that the store knows and the domain no longer has."""

from bounda_core._model.wiring.cursors import NEXT_SUBSCRIBER, kind_and_lane
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.backlog import is_queued, promote
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.projections.indexes import spare_table
from bounda_core._stores.records import Positions


def absent(wiring: Wiring, positions: Positions) -> list[tuple[str, str]]:
    """The name and the cursor of each subscriber that the store knows and this domain lacks."""
    own = {(name, kind_and_lane(cursor)[0]) for cursor, names in wiring.tracked.items() for name in names}
    known = [(name, cursor) for cursor, names in positions.items() for name in names]
    return sorted((name, cursor) for name, cursor in known if (name, kind_and_lane(cursor)[0]) not in own)


def count_waiting(environment: Environment, name: str, cursor: str) -> int:
    """The events that a reaction which this domain lacks has yet to handle. None wait for a projection."""
    storage = environment.storage
    kind = kind_and_lane(cursor)[0]
    if kind == PROJECTION or name in environment.wiring.former:
        return 0
    takes = environment.deploys.taken_by(name, kind) if environment.deploys else None
    # Format 2 did not keep what a handler takes, so any event may be one of its own.
    names = {stored for _, stored in storage.events.kinds()} if takes is None else takes
    set_aside = {setback.position for setback in storage.backlog.of(cursor, name) if is_queued(setback)}
    after = storage.progress.positions()[cursor][name]
    return len(set_aside) + storage.events.count(names, after, storage.events.last())


def retire(environment: Environment, name: str, force: bool) -> None:
    storage = environment.storage
    wiring = environment.wiring
    gone = absent(wiring, storage.progress.positions())
    cursors = [cursor for other, cursor in gone if other == name]
    if not cursors:
        if name != NEXT_SUBSCRIBER and any(name in names for names in wiring.tracked.values()):
            raise LookupError(f"The domain {wiring.name} still has {name}, so it cannot be retired. Remove it first.")
        choices = ", ".join(other for other, _ in gone) or "none"
        raise LookupError(f"The store knows no handler {name!r}. Those that it knows and the domain lacks: {choices}.")
    waiting = 0 if force else sum(count_waiting(environment, name, cursor) for cursor in cursors)
    if waiting:
        raise storage.error(
            f"has {'1 event' if waiting == 1 else f'{waiting} events'} waiting for {name}, which retiring it would "
            "give up for good. Run a release that has it until it has caught up, or else pass force=True, or --force."
        )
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
            storage.notes.put("form", name, None)
            storage.notes.put("skipped", name, None)
            # What asked it can only find out by running again that it is gone.
            for setback in [*storage.backlog.with_status("deferred")]:
                if setback.awaits == name:
                    storage.backlog.put(setback._replace(status="retrying", due=environment.clock.now(), awaits=None))
