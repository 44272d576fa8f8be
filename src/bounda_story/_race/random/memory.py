"""What the runs of one `explore` have tried, and the leads that they left for later runs."""

import heapq
from collections.abc import Hashable
from random import Random
from typing import NamedTuple

from bounda_story._race.moves import Move
from bounda_story._story.outside.faults import Use

# What is said of a move, in groups. A group's weight counts towards the move's novelty while any of it is untried.
Traits = list[tuple[float, list[Hashable]]]

# Runs come across most crashes by themselves, whereas an order needs the right moves before it.
_SHARE_OF_CRASHES = 0.2
LUCK = 1.5


class _Lead(NamedTuple):
    rank: float
    serial: int
    appeal: float
    moves: list[Move]
    traits: Traits


class Memory:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._tried: set[Hashable] = set()
        self._offered: set[Hashable] = set()
        self._orders: list[_Lead] = []
        self._crashes: list[_Lead] = []
        # What each kind of move was last seen to call, and the deliveries that a crash could make a difference to.
        self.uses: dict[Hashable, tuple[Use, ...]] = {}
        self.acting: set[Hashable] = set()

    def number(self, thing: Hashable) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def novelty(self, traits: Traits) -> float:
        return sum([weight for weight, group in traits if not self._tried.issuperset(group)])

    def note(self, traits: Traits) -> None:
        for _, group in traits:
            self._tried.update(group)

    def offer(self, before: list[Move], move: Move, traits: Traits, random: Random) -> None:
        """Keep the way to a move that could have been made, if it is the first to have one of its traits."""
        if all(self._offered.issuperset(group) for _, group in traits) or not (novelty := self.novelty(traits)):
            return
        for _, group in traits:
            self._offered.update(group)
        # The fewer moves and the less time a lead has used up, the more can still follow it.
        ticks = sum(other.verb == "clock" for other in before)
        appeal = random.uniform(1, LUCK) / (1 + len(before)) ** 0.3 / (1 + ticks) ** 0.5
        lead = _Lead(-novelty * appeal, len(self._offered), appeal, [*before, move], traits)
        heapq.heappush(self._crashes if move.verb in ("crash", "abort") else self._orders, lead)

    def lead(self, random: Random) -> list[Move]:
        """Moves that end in the newest one, if any is still new."""
        if random.random() < _SHARE_OF_CRASHES:
            return self._best(self._crashes) or self._best(self._orders)
        return self._best(self._orders) or self._best(self._crashes)

    def _best(self, leads: list[_Lead]) -> list[Move]:
        while leads:
            lead = heapq.heappop(leads)
            # Novelty only falls, so a lead that has kept its rank is still the best.
            if (rank := -self.novelty(lead.traits) * lead.appeal) == lead.rank:
                return lead.moves
            if rank:
                heapq.heappush(leads, lead._replace(rank=rank))
        return []
