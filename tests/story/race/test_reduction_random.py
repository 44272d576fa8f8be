"""`exhaust` leaves out moves that commute, early releases, times that nobody reads and runs with fewer mishaps left.

A search that makes every move in every state, and merges only states that are the same in every bit, must agree with it
on all that the checks see, on what is reached, and on the length of the shortest failure.
"""

import itertools
import os
from collections import deque
from random import Random

import pytest

from bounda_story._race.complete.exhaust import exhaust
from bounda_story._race.failure import Broken
from bounda_story._race.moves import Strike
from bounda_story._race.run import Run
from bounda_story._race.tally import Tally

from .random_races import Outside, RandomRace

# For a longer trial: RACE_SEEDS=1000 pytest tests/story/race/test_reduction_random.py
SEEDS = int(os.environ.get("RACE_SEEDS", "80"))
MOST_MOVES = 3_000


def with_every_strike(run, move):
    if move.verb not in ("deliver", "crash", "release") or move.what == "projection":
        return [move]
    sizes = range(len(run.left.faults) + 1)
    afters = [chosen for size in sizes for chosen in itertools.combinations_with_replacement(range(3), size)]
    return [move._replace(strikes=tuple(map(Strike, run.left.faults, chosen))) for chosen in afters]


class Plain:
    """`views` has the fewest moves after which a check sees each. If the race is too large, `finished` is false."""

    def __init__(self, random_race):
        self.views, self.reached, self._length = {}, set(), 0
        run = Run(random_race.race(self._look)._plan)
        lines, lengths = run.harness.services()[Outside].lines, {}
        frontier = deque([(run.position(), run.left, [], 0, None)])
        for _ in range(MOST_MOVES):
            if not frontier:
                break
            position, left, lines[:], length, move = entry = frontier.popleft()
            run.go_to(position)
            run.left = left
            if move is None:
                frontier += [(*entry[:4], m) for plain in run.possible() for m in with_every_strike(run, plain)]
                continue
            self._length = length + 1 + len(move.strikes)
            run.make(move)
            self.reached |= run.reached
            key = repr((run.position()[0][::3], run.position()[1], run.left, lines))
            if move.verb != "release" and self._length < lengths.get(key, 999):
                lengths[key] = self._length
                frontier.append((run.position(), run.left, lines[:], self._length, None))
        self.finished = not frontier

    def _look(self, when, view):
        self.views[when, view] = min(self._length, self.views.get((when, view), 999))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_exhaust_agrees_with_a_plain_search(seed):
    race, views, tally = RandomRace(seed), set(), Tally(None)
    try:
        plain = Plain(race)
    except Broken:
        with pytest.raises(Broken):
            exhaust(race.race(lambda *view: None)._plan, tally, 100_000)
        return
    if not plain.finished:
        pytest.skip("the race is too large for a plain search")
    exhaust(race.race(lambda *view: views.add(view))._plan, tally, 100_000)
    assert (views, tally.reached.keys()) == (plain.views.keys(), plain.reached)
    forbidden = Random(seed).choice(sorted(views))
    with pytest.raises(Broken) as failure:
        exhaust(race.race(lambda *view: view != forbidden)._plan, tally, 100_000)
    assert sum(1 + len(move.strikes) for move in failure.value.run.moves) == plain.views[forbidden]
