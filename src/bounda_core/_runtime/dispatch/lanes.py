"""Lanes: being the only one that runs one, and which subscribers the store has in each."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple, TypeVar

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.times import steady_seconds
from bounda_core._model.wiring.cursors import MAIN_LANE, NEXT_SUBSCRIBER, kind_and_lane
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.backlog import promote
from bounda_core._runtime.environment import TELEMETRY_SDK, Environment
from bounda_core._runtime.invocation import handler_at_work
from bounda_core._stores.protocol import LaneLock, Storage
from bounda_core._stores.records import Positions

T = TypeVar("T")
Lanes = Sequence[str | None]

PAUSE_WHILE_ANOTHER_DISPATCHES = 0.005
_SECONDS_BETWEEN_LOOKS = 0.5
_NOBODY: dict[str, int] = {}


class LaneIsTaken(Exception):
    """Somebody else is running a lane that is needed."""


def holding(environment: Environment, lanes: Lanes, wait: bool, work: Callable[..., T], /, *arguments: Any) -> T:
    """Run `work` as the only one, in any process, that runs these lanes. Raises LaneIsTaken, unless it is to `wait`."""
    if handler_at_work(environment.store):
        raise DefinitionError(
            "A handler tried to run the dispatcher, but handlers never nest. "
            "Remove the call: what a handler sends is handled after it returns."
        )
    if environment.event_loop.was_used:
        environment.event_loop.check_may_wait("The dispatcher was run")
    if TELEMETRY_SDK in sys.modules:
        environment.look_for_telemetry()
    if len(lanes) == 1:
        lock = environment.storage.lane_lock(lanes[0])
    else:
        # One order for everybody, so that no two wait for each other. The main lane is last, so that it keeps
        # running while a slow one is waited for.
        in_order = sorted(lanes, key=lambda lane: (lane is MAIN_LANE, lane))
        lock = _Several([*map(environment.storage.lane_lock, in_order)])
    while True:
        # Twice, because an exception from a signal may strike in the first `except`.
        try:
            try:
                if not lock.acquire(wait):
                    raise LaneIsTaken
                result = work(*arguments)
                lock.release()
                return result
            except BaseException:
                _let_go(lock)
                raise
        except BaseException as error:
            _let_go(lock)
            if not (wait and isinstance(error, LaneIsTaken)):
                raise
        time.sleep(PAUSE_WHILE_ANOTHER_DISPATCHES)


class GivingWay:
    """Ends a worker's long sweep when somebody waits for its lane, as a rebuild does for its swap."""

    def __init__(self, storage: Storage, lane: str | None) -> None:
        self._storage = storage
        self._lane = lane
        self._look_at = 0.0

    def start(self) -> None:
        self._look_at = steady_seconds() + _SECONDS_BETWEEN_LOOKS

    def check(self) -> None:
        """Call it just after a commit, where a sweep may end. Raises LaneIsTaken."""
        if steady_seconds() > self._look_at:
            self.start()
            if self._storage.is_lane_wanted(self._lane):
                raise LaneIsTaken


class _Several:
    def __init__(self, locks: list[LaneLock]) -> None:
        self._locks = locks

    def acquire(self, blocking: bool, /) -> bool:
        return all(lock.acquire(blocking) for lock in self._locks)

    def release(self) -> None:
        for lock in self._locks:
            _let_go(lock)


def _let_go(lock: LaneLock) -> None:
    with suppress(RuntimeError):  # It was never taken, or this is the second go after an interrupt.
        lock.release()


class Stray(NamedTuple):
    """A subscriber that the store does not have under its cursor. `found_in` is None if the store lacks it."""

    name: str
    cursor: str
    found_in: str | None


def strays(wiring: Wiring, positions: Positions) -> Iterator[Stray]:
    for cursor, names in wiring.tracked.items():
        for name in sorted(names.difference(positions.get(cursor, _NOBODY))):
            yield Stray(name, cursor, _cursor_that_has(name, cursor, positions))


def _cursor_that_has(name: str, cursor: str, positions: Positions) -> str | None:
    kind = kind_and_lane(cursor)[0]
    return next((other for other in positions if name in positions[other] and kind_and_lane(other)[0] == kind), None)


def _start_of(cursor: str, positions: Positions) -> int:
    """A new projection starts from the first event, and a new reaction from its kind's main cursor."""
    return positions.get(kind_and_lane(cursor)[0], _NOBODY).get(NEXT_SUBSCRIBER, 0)


def position_of(name: str, cursor: str, positions: Positions) -> int:
    found_in = cursor if name in positions.get(cursor, _NOBODY) else _cursor_that_has(name, cursor, positions)
    return _start_of(cursor, positions) if found_in is None else positions[found_in][name]


def register(storage: Storage, wiring: Wiring) -> None:
    """From now on, events wait for each of this domain's subscribers, whichever domain dispatches."""
    positions = storage.progress.positions()
    if any(stray.found_in is None for stray in strays(wiring, positions)):
        storage.write(_register, storage, wiring)


def _register(storage: Storage, wiring: Wiring) -> None:
    positions = storage.progress.positions()
    for name, cursor, found_in in strays(wiring, positions):
        if found_in is None:
            start = 0 if name in wiring.from_the_beginning else _start_of(cursor, positions)
            storage.progress.advance(cursor, _NOBODY, {name: start})


def move_strays(environment: Environment, held: Lanes, wait: bool) -> None:
    """Move each subscriber that has left one of these lanes to its new one.

    The main lane also fetches those from lanes that this domain lacks. If another domain's worker is running one of
    those just now, it is left for later, or else, to `wait`, LaneIsTaken has `holding` begin again.
    """
    storage = environment.storage
    wiring = environment.wiring
    if not any(strays(wiring, storage.progress.positions())):
        return
    register(storage, wiring)  # Somebody whose domain lacks a subscriber may have retired it.
    leavers: dict[str, dict[str, str]] = {}
    for name, cursor, found_in in strays(wiring, storage.read(storage.progress.positions)):
        if found_in is not None:
            leavers.setdefault(found_in, {})[name] = cursor
    for old, new_cursors in leavers.items():
        lane = kind_and_lane(old)[1]
        if lane in held:
            storage.write(_move, storage, old, new_cursors)
        elif lane not in wiring.lanes and MAIN_LANE in held:
            with nullcontext() if wait else suppress(LaneIsTaken):
                holding(environment, [lane], False, storage.write, _move, storage, old, new_cursors)
        else:
            continue
        if environment.wake:
            environment.wake()


def _move(storage: Storage, old: str, new_cursors: Mapping[str, str]) -> None:
    """Move subscribers and all that is set aside for them. The caller holds the old lane, so none is running.

    They go in one write. One by one, a delivery would be first in its queue for a moment, and so overtake the one that
    it waits behind.
    """
    positions = storage.progress.positions().get(old, _NOBODY)
    queues = set()
    for name, new in new_cursors.items():
        if name in positions:
            storage.progress.remove(old, name)
            storage.progress.advance(new, _NOBODY, {name: positions[name]})
            for setback in storage.backlog.of(old, name):
                storage.backlog.put(setback._replace(cursor=new))
                queues |= {(old, setback.queue), (new, setback.queue)}
    for cursor, queue in queues:
        promote(storage, cursor, queue)
