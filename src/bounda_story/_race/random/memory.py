"""What the runs of one search have tried, and where later runs can go on from.

A search aims to make every *kind* of move beside every *feature* of a situation that it can meet, such as "the crash of
this delivery" beside "that timer has fired". A set of features is a number with one bit for each. When a run passes by
a move that would be such a new pair, the way there is kept as a *lead*.

Early in a life cycle there are more leads than a search can follow. So they are filed by *stage*, which is the last two
events of an instance, and each stage gets the same share of the runs, however hard it was to reach.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable
from random import Random
from typing import NamedTuple

from attrs import Factory, define

from bounda_story._race.moves import Move
from bounda_story._story.outside.faults import Use

# Runs that follow leads all descend from a few first ones, so others must start afresh.
_SHARE_FROM_THE_START = 0.35
# Nothing may have been passed by at a stage, and still much may follow it.
_SHARE_WITH_NO_LEAD = 0.1
# A set with one feature that every situation has. A move with just this is new only once.
ANYWHERE = 1


class Option(NamedTuple):
    """A move that a run could make. Moves that differ only in ids, values and exact times are of one kind."""

    move: Move
    kind: Hashable
    features: int = ANYWHERE
    stage: Hashable = None


class Start(NamedTuple):
    """Moves to make again, and perhaps an option to take after them."""

    moves: list[Move]
    option: Option | None = None


class _Lead(NamedTuple):
    rank: float
    serial: int
    appeal: float
    # The first `length` of these moves lead to the option. Many leads share one list.
    moves: list[Move]
    length: int
    option: Option


@define
class _Stage:
    # The fewest moves that have reached it, and how many runs have started there.
    way: list[Move] | None = None
    starts: int = 0
    leads: list[_Lead] = Factory(list)


class Memory:
    def __init__(self) -> None:
        self._bits: dict[Hashable, int] = {}
        # For each kind of move, the features beside which it was made, and those beside which it has had a lead.
        self._tried: dict[Hashable, int] = {}
        self._kept: dict[Hashable, int] = {}
        self._stages: defaultdict[Hashable, _Stage] = defaultdict(_Stage)
        self._serial = 0
        # What each kind of delivery was last seen to call, or None if no mishap could make a difference to it.
        self.uses: dict[Hashable, tuple[Use, ...] | None] = {}

    def bit(self, feature: Hashable) -> int:
        bit = self._bits.get(feature)
        if bit is None:
            bit = self._bits[feature] = 2 << len(self._bits)
        return bit

    def novelty(self, option: Option) -> float:
        """It grows with the number of new pairs, but slowly: many features only ever come together."""
        return float((option.features & ~self._tried.get(option.kind, 0)).bit_count() ** 0.25)

    def note_tried(self, option: Option) -> None:
        self._tried[option.kind] = self._tried.get(option.kind, 0) | option.features

    def note_reached(self, stage: Hashable, moves: list[Move]) -> None:
        known = self._stages[stage]
        if known.way is None or len(moves) <= len(known.way):
            known.way = moves.copy()

    def keep(self, moves: list[Move], length: int, option: Option, random: Random) -> None:
        """Keep the way to an option that a run passed by, unless other leads have all that is new in it."""
        kept = self._kept.get(option.kind, 0)
        if option.features & ~kept and (novelty := self.novelty(option)):
            self._kept[option.kind] = kept | option.features
            # The shorter the way, the more can still follow it.
            appeal = random.uniform(1, 2) / (1 + length) ** 0.5
            self._serial += 1
            lead = _Lead(-novelty * appeal, self._serial, appeal, moves, length, option)
            heapq.heappush(self._stages[option.stage].leads, lead)

    def start(self, random: Random) -> Start:
        if not self._stages or random.random() < _SHARE_FROM_THE_START:
            return Start([])
        stages = list(self._stages.values())
        if not any(stage.leads for stage in stages):
            # A pair may well need another try, since what follows it is left to chance.
            self._tried.clear()
            self._kept.clear()
        [stage] = random.choices(stages, [(1 if it.leads else 0.2) / (1 + it.starts) for it in stages])
        stage.starts += 1
        lead = None if random.random() < _SHARE_WITH_NO_LEAD else self._newest(stage.leads)
        return Start(stage.way or []) if lead is None else Start(lead.moves[: lead.length], lead.option)

    def _newest(self, leads: list[_Lead]) -> _Lead | None:
        while leads:
            lead = heapq.heappop(leads)
            rank = -self.novelty(lead.option) * lead.appeal
            # Novelty only falls, so a lead that has kept its rank is still the best.
            if rank == lead.rank:
                return lead
            if rank:
                heapq.heappush(leads, lead._replace(rank=rank))
        return None
