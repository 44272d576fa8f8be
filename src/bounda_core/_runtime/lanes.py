"""Being the only one, in any process, that runs the handlers of some lanes."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from bounda_core._model.cursors import kind_and_lane
from bounda_core._model.errors import DefinitionError
from bounda_core._runtime import subscribers
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import running
from bounda_core._stores.interrupts import surely
from bounda_core._stores.protocol import LaneLock

PAUSE_WHILE_ANOTHER_DISPATCHES = 0.005


class LaneIsTaken(Exception):
    """Somebody else is running a lane that is needed."""


def holding(environment: Environment, lanes: Sequence[str | None], work: Callable[..., Any], /, *arguments: Any) -> Any:
    """Wait for these lanes, and run `work`."""
    inside = running.invocation
    if inside is not None and (inside.effects is None or inside.effects.store is environment.store):
        raise DefinitionError(
            "A handler tried to run the dispatcher, but handlers never nest. "
            "Remove the call: what a handler sends is handled after it returns."
        )
    while True:
        try:
            return try_holding(environment, lanes, True, work, *arguments)
        except LaneIsTaken:
            time.sleep(PAUSE_WHILE_ANOTHER_DISPATCHES)


def try_holding(
    environment: Environment, lanes: Sequence[str | None], wait: bool, work: Callable[..., Any], /, *arguments: Any
) -> Any:
    """Run `work`, once the subscribers that have left these lanes are moved to their new ones."""
    locks: list[LaneLock] = []

    def take(lane: str | None, wait: bool) -> bool:
        locks.append(environment.storage.lane_lock(lane))
        return locks[-1].acquire(wait)

    def run() -> Any:
        # One order for everybody, so that no two wait for each other. The main lane is last, so that it keeps
        # running while a slow one is waited for.
        for lane in lanes if len(lanes) == 1 else sorted(lanes, key=lambda lane: (lane is None, lane)):
            if not take(lane, wait):
                raise LaneIsTaken
        if not _move_strays(environment, lanes, take) and wait:
            raise LaneIsTaken
        return work(*arguments)

    def release() -> None:
        while locks:
            try:  # noqa: SIM105 - `suppress` would cost each step of a story a microsecond
                locks[-1].release()
            except RuntimeError:  # It was never taken, or this is the second go after an interrupt.
                pass
            locks.pop()

    return surely(release, run)


def _move_strays(
    environment: Environment, lanes: Sequence[str | None], take: Callable[[str | None, bool], bool]
) -> bool:
    """False if one is in a lane that this domain lacks, and that another domain's worker is running just now."""
    storage, wiring, held, all_moved = environment.storage, environment.wiring, [*lanes], True
    for name, cursor, found_in in subscribers.strays(wiring, storage.progress.positions()):
        if found_in is None:  # Somebody whose domain lacks it has retired it.
            subscribers.register(storage, wiring)
            continue
        lane = kind_and_lane(found_in)[1]
        if lane not in held and lane not in wiring.lanes and None in lanes:
            if take(lane, False):
                held.append(lane)
            else:
                all_moved = False
        if lane in held:
            storage.write(subscribers.move, storage, name, found_in, cursor)
            if environment.wake:
                environment.wake()
    return all_moved
