"""Where the subscribers of one cursor stand, for whoever holds its lane."""

import sys

from bounda_core._stores.protocol import Storage


class Standing:
    """Nearly always they stand together, and the store then moves them as one, which is much quicker."""

    __slots__ = ("_progress", "_storage", "apart", "cursor", "slowest", "tracked")

    def __init__(self, storage: Storage, cursor: str, tracked: frozenset[str]) -> None:
        self._storage, self._progress, self.cursor, self.tracked = storage, storage.progress, cursor, tracked
        self.slowest = 0
        # Each one's position, unless they stand together. One that is missing is on its way from another lane.
        self.apart: dict[str, int] | None = None

    def read(self) -> bool:
        """False unless they stand together."""
        position = self._progress.together(self.cursor, self.tracked)
        if position is not None:
            self.slowest, self.apart = position, None
            return True
        # In a read, or it might see only some of those that are arriving together, and let them overtake the others.
        stored = self._storage.read(self._progress.positions).get(self.cursor, {})
        # The store may also know subscribers that this domain lacks. Those stay where they are.
        self.moved({name: position for name, position in stored.items() if name in self.tracked})
        return False

    def pass_over(self, position: int) -> bool:
        """Move them past events that left nothing to keep. False unless they still stood together, as last read."""
        if self.apart is None and self._progress.pass_over(self.cursor, self.tracked, self.slowest, position):
            self.slowest = position
            return True
        return False

    def positions(self) -> dict[str, int]:
        return dict.fromkeys(self.tracked, self.slowest) if self.apart is None else self.apart

    def at(self, position: int) -> dict[str, int]:
        """Their positions once all have reached this one."""
        return {name: max(at, position) for name, at in self.positions().items()}

    def moved(self, positions: dict[str, int]) -> None:
        self.slowest, self.apart = min(positions.values(), default=sys.maxsize), positions
