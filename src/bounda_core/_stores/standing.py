"""Where the subscribers of one cursor stand, for whoever holds its lane."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping


class Standing(ABC):
    """Nearly always they stand *together*: they have one position, and the cursor has no other subscribers.

    A store then moves them as one, which is much quicker. That fails, and changes nothing, if one of them is no longer
    at `slowest`.
    """

    __slots__ = ("apart", "cursor", "slowest", "tracked")
    cursor: str
    tracked: frozenset[str]
    # As last read or moved, and 0 at first.
    slowest: int
    # Each one's position, unless they stand together. One that is missing is on its way from another lane.
    apart: dict[str, int] | None

    @abstractmethod
    def read(self) -> bool:
        """False unless they stand together."""

    @abstractmethod
    def advance(self, position: int) -> bool:
        """Move them as one, in a write. Once that is committed, the caller sets `slowest`."""

    @abstractmethod
    def pass_over(self, position: int) -> bool:
        """Move them as one, outside a write, past events that left nothing to keep.

        If a write has changed this cursor since it was read, this may give False, whether or not the position was set.
        """

    def positions(self) -> dict[str, int]:
        return dict.fromkeys(self.tracked, self.slowest) if self.apart is None else self.apart

    def at(self, position: int) -> dict[str, int]:
        """Their positions once all have reached this one."""
        return {name: max(at, position) for name, at in self.positions().items()}

    def moved(self, stored: Mapping[str, int]) -> None:
        # The store may also know subscribers that this domain lacks. Those stay where they are.
        positions = {name: position for name, position in stored.items() if name in self.tracked}
        self.slowest, self.apart = min(positions.values(), default=sys.maxsize), positions
