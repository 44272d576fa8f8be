"""The store's list of subscribers: who is new to it, who has changed lanes, and who has gone."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bounda_core._model.cursors import NEWCOMERS, kind_and_lane
from bounda_core._model.handlers import PROJECTION
from bounda_core._model.wiring import Wiring
from bounda_core._runtime.setbacks import promote
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import Positions

_NOBODY: dict[str, int] = {}


class Stray(NamedTuple):
    """A subscriber that the store does not have under its cursor. `found_in` is None if the store lacks it."""

    name: str
    cursor: str
    found_in: str | None


def strays(wiring: Wiring, positions: Positions) -> Iterator[Stray]:
    for cursor, names in wiring.tracked.items():
        here = positions.get(cursor, _NOBODY)
        if not here.keys() >= names:
            for name in sorted(names.difference(here)):
                yield Stray(name, cursor, _cursor_that_has(name, cursor, positions))


def _cursor_that_has(name: str, cursor: str, positions: Positions) -> str | None:
    kind = kind_and_lane(cursor)[0]
    return next((other for other in positions if name in positions[other] and kind_and_lane(other)[0] == kind), None)


def _start_of(cursor: str, positions: Positions) -> int:
    """A new projection starts from the first event, and a new reaction from its kind's main cursor."""
    return positions.get(kind_and_lane(cursor)[0], _NOBODY).get(NEWCOMERS, 0)


def position_of(name: str, cursor: str, positions: Positions) -> int:
    found_in = cursor if name in positions.get(cursor, _NOBODY) else _cursor_that_has(name, cursor, positions)
    return _start_of(cursor, positions) if found_in is None else positions[found_in][name]


def slowest(wiring: Wiring, positions: Positions, last: int) -> int:
    """The position that all of this domain's subscribers have reached."""
    for cursor, names in wiring.tracked.items():
        here = positions.get(cursor, _NOBODY)
        for name in names:
            position = here[name] if name in here else position_of(name, cursor, positions)
            if position < last:
                last = position
    return last


def register(storage: Storage, wiring: Wiring) -> None:
    """From now on, events wait for each of this domain's subscribers, whichever domain dispatches."""
    positions = storage.progress.positions()
    if any(stray.found_in is None for stray in strays(wiring, positions)):
        storage.write(_register, storage, wiring)


def _register(storage: Storage, wiring: Wiring) -> None:
    positions = storage.progress.positions()
    for name, cursor, found_in in strays(wiring, positions):
        if found_in is None:
            storage.progress.advance(cursor, _NOBODY, {name: _start_of(cursor, positions)})


def move(storage: Storage, old: str, new_cursors: Mapping[str, str]) -> None:
    """Move subscribers and all that is set aside for them. The caller holds the old lane, so none is running.

    They go in one write. One by one, a delivery would be first in its queue for a moment, and so overtake the one that
    it waits behind.
    """
    positions, queues = storage.progress.positions().get(old, _NOBODY), set()
    for name, new in new_cursors.items():
        if name in positions:
            storage.progress.remove(old, name)
            storage.progress.advance(new, _NOBODY, {name: positions[name]})
            for setback in storage.backlog.of(old, name):
                storage.backlog.put(setback._replace(cursor=new))
                queues |= {(old, setback.queue), (new, setback.queue)}
    for cursor, queue in queues:
        promote(storage, cursor, queue)


def absent(wiring: Wiring, positions: Positions) -> list[tuple[str, str]]:
    """The name and the cursor of each subscriber that the store knows and this domain lacks."""
    own = {(name, kind_and_lane(cursor)[0]) for cursor, names in wiring.tracked.items() for name in names}
    known = [(name, cursor) for cursor, names in positions.items() for name in names]
    return sorted((name, cursor) for name, cursor in known if (name, kind_and_lane(cursor)[0]) not in own)


def retire(storage: Storage, wiring: Wiring, name: str) -> None:
    gone = absent(wiring, storage.progress.positions())
    cursors = [cursor for other, cursor in gone if other == name]
    if not cursors:
        if name != NEWCOMERS and any(name in names for names in wiring.tracked.values()):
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


def spare_table(table: str) -> str:
    """Where a rebuild puts the new rows, and then the old ones."""
    return f"spare-{table}"
