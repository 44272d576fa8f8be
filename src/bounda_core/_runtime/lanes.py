"""Being the only one, in any process, that runs the handlers of some lanes."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from bounda_core._model.cursors import kind_and_lane
from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import Handler
from bounda_core._runtime import subscribers
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import running
from bounda_core._stores.protocol import LaneLock

T = TypeVar("T")

PAUSE_WHILE_ANOTHER_DISPATCHES = 0.005


class LaneIsTaken(Exception):
    """Somebody else is running a lane that is needed."""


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


def holding(
    environment: Environment, lanes: Sequence[str | None], wait: bool, work: Callable[..., T], /, *arguments: Any
) -> T:
    """Run `work` while these lanes are this thread's. Raises LaneIsTaken, unless it is to `wait`."""
    inside = running.inside
    if inside is not None and (isinstance(inside, Handler) or inside.store is environment.store):
        raise DefinitionError(
            "A handler tried to run the dispatcher, but handlers never nest. "
            "Remove the call: what a handler sends is handled after it returns."
        )
    if len(lanes) == 1:
        lock = environment.storage.lane_lock(lanes[0])
    else:
        # One order for everybody, so that no two wait for each other. The main lane is last, so that it keeps
        # running while a slow one is waited for.
        lock = _Several([*map(environment.storage.lane_lock, sorted(lanes, key=lambda lane: (lane is None, lane)))])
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


def move_strays(environment: Environment, held: Sequence[str | None]) -> bool:
    """Move each subscriber that has left one of these lanes to its new one.

    The main lane also fetches those from lanes that this domain lacks. False if another domain's worker is running one
    of those just now.
    """
    storage, wiring, all_moved = environment.storage, environment.wiring, True
    subscribers.register(storage, wiring)  # Somebody whose domain lacks a subscriber may have retired it.
    leavers: dict[str, dict[str, str]] = {}
    for name, cursor, found_in in subscribers.strays(wiring, storage.read(storage.progress.positions)):
        if found_in is not None:
            leavers.setdefault(found_in, {})[name] = cursor
    for old, new_cursors in leavers.items():
        lane, move = kind_and_lane(old)[1], (subscribers.move, storage, old, new_cursors)
        try:
            if lane in held:
                storage.write(*move)
            elif lane not in wiring.lanes and None in held:
                holding(environment, [lane], False, storage.write, *move)
            else:
                continue
        except LaneIsTaken:
            all_moved = False
        if environment.wake:
            environment.wake()
    return all_moved
