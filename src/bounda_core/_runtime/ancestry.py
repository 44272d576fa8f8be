"""Following a chain of reactions through the steps that other workers took.

Workers take turns with each lane, so in a loop through two lanes none of them would otherwise see a long chain.
"""

from functools import reduce

from bounda_core._model.recorded import Recorded
from bounda_core._runtime.loops import Link, LoopGuard
from bounda_core._stores.protocol import Storage

# Each step is a read. A worker that takes no part in so many steps of a loop leaves it to those that do.
_MOST_STEPS = 20
_MOST_REMEMBERED = 10_000


class Ancestry:
    """The lanes of a worker share one."""

    def __init__(self, storage: Storage, guard: LoopGuard) -> None:
        self._storage, self._guard = storage, guard
        # By position, the links of the events that this worker has delivered lately, and of those before them.
        self._newer: dict[int, Link] = {}
        self._older: dict[int, Link] = {}

    def trace(self, recorded: Recorded, restarted: bool) -> None:
        """Call it before a delivery. It tells the guard if the event goes on with a chain that this worker knows."""
        position = recorded.position
        if not restarted and self._known(position):
            return
        link = self._guard.link_of(position)
        if not (restarted or link.depth) and (found := self._chain_to(recorded)):
            self._guard.adopt(position, link := found)
        if len(self._newer) >= _MOST_REMEMBERED:
            self._older, self._newer = self._newer, {}
        self._newer[position] = link

    def _known(self, position: int) -> Link | None:
        return self._newer.get(position) or self._older.get(position)

    def _chain_to(self, recorded: Recorded) -> Link | None:
        cause, handlers = recorded.caused_by, list[str]()
        ref, id, origin = recorded.source.key, recorded.command_id, cause and (cause.handler, cause.position)
        # A timer may have waited for a later time, which is progress, so no chain is followed through one.
        while origin and len(handlers) < _MOST_STEPS and not self._storage.timers.get(ref, id):
            handler, position = origin
            handlers.append(handler)
            if link := self._known(position):
                return reduce(Link.through, reversed(handlers), link)
            [parent] = self._storage.events.between(position - 1, position)
            ref, id, origin = parent.ref, parent.command_id, parent.origin
        return None
