"""What a move read and wrote, as bits, so that those of all the moves below a state are quick to join and compare."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

# Every move reads the first, so that it clashes with one that may have written anything.
ALWAYS = 1
CLOCK = 2
DEADLINES = 4
SERVICES = 8
# Only strict footprints have these. The first three keep an order, so any two writes to one of them clash.
LOG = 16
TIMERS = 32
BACKLOG = 64
ROWS = 128
_FIXED_BITS = 8


class Footprint(NamedTuple):
    read: int
    written: int

    def join(self, other: "Footprint") -> "Footprint":
        return Footprint(self[0] | other[0], self[1] | other[1])

    def clashes(self, other: "Footprint") -> bool:
        """Whether the order of the two could matter."""
        return bool(self[1] & (other[0] | other[1]) or self[0] & other[1])


NOTHING = Footprint(0, 0)
EVERYTHING = Footprint(-1, -1)


class Bits:
    """Gives each name a bit of its own."""

    def __init__(self) -> None:
        self._bits: dict[Hashable, int] = {}

    def of(self, names: Iterable[Hashable]) -> int:
        bits = self._bits
        found = 0
        for name in names:
            found |= bits.get(name) or bits.setdefault(name, 1 << len(bits) + _FIXED_BITS)
        return found

    def names(self, bits: int) -> list[Hashable]:
        return [name for name, bit in self._bits.items() if bit & bits]
