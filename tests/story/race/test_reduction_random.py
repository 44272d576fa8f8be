"""`exhaust` leaves out moves that commute, early releases, times that nobody reads and runs with fewer mishaps left.

A search that makes every move in every state, and merges only states that are the same in every bit, must agree with it
on all that the checks see, on what is reached, and on the length of the shortest failure.
"""

import itertools
import os
from collections import deque
from enum import Enum, auto
from random import Random

import pytest

from bounda_story._race.complete.exhaust import exhaust
from bounda_story._race.failure import Broken
from bounda_story._race.moves import Strike
from bounda_story._race.runs.run import Run
from bounda_story._race.tally import Tally

from .random_races import RandomRace

# For a longer trial: RACE_SEEDS=1000 RACE_MOVES=20000 pytest tests/story/race/test_reduction_random.py
SEEDS = int(os.environ.get("RACE_SEEDS", "80"))
MOST_MOVES = int(os.environ.get("RACE_MOVES", "3000"))
# Some races are too large for the plain search. Each test takes a batch of seeds, and fails if too few were compared.
# The search is bounded in moves, so the count is the same on every machine. SEEDS is rounded up to whole batches.
BATCH = 20
FEWEST_COMPARED = 10


def with_every_strike(run, move):
    if move.verb not in ("deliver", "crash", "resume", "release") or move.what == "projection":
        return [move]
    sizes = range(len(run.left.faults) + 1)
    afters = [chosen for size in sizes for chosen in itertools.combinations_with_replacement(range(3), size)]
    return [move._replace(strikes=tuple(map(Strike, run.left.faults, chosen))) for chosen in afters]


def bits(position, *others):
    return position.snapshot.storage, position.snapshot.now, others


class Plain:
    """`views` has the fewest moves after which a check sees each. If the race is too large, `finished` is false."""

    def __init__(self, random_race):
        self.views, self._length = {}, 0
        with Run(random_race.race(self._look)._plan) as run:
            self.reached = set(run.marks)
            self._search(run, random_race.lines)

    def _search(self, run, lines):
        # A paused delivery cannot be copied, so its state is an earlier one and the moves since.
        frontier, lengths = deque([((run.position(), run.left, []), (), 0, None)]), {}
        budget = MOST_MOVES
        while frontier and budget > 0:
            start, since, length, move = frontier.popleft()
            budget -= 1 + 2 * len(since)
            run.go_to(start[0])
            run.left, lines[:] = start[1:]
            for earlier in since:
                run.act(earlier)
            if move is None:
                frontier += [(start, since, length, m) for p in run.possible() for m in with_every_strike(run, p)]
                continue
            self._length = length + 1 + len(move.strikes)
            run.make(move)
            self.reached |= run.marks
            may_pause = move.verb == "deliver" and move.what != "projection" and start[1].pauses
            # By default a delivery does not pause after every call, so one that did not may have made later ones.
            if may_pause and len(run.stage.boundary.injections.uses) >= (move.pause_after or 0):
                frontier.appendleft((start, since, length, move._replace(pause_after=(move.pause_after or 0) + 1)))
            if move.verb == "release" or run.moves[-1] != move:
                continue
            here = run.position(), run.left, lines[:]
            start, since = (start, (*since, move)) if run.stage.has_pause() else (here, ())
            pauses = [pause.state() for pause in run.stage.pauses.by_lane.values()] if since else ()
            key = repr((bits(*here), since and (bits(*start), since[0], pauses)))
            if self._length < lengths.get(key, 999):
                lengths[key] = self._length
                frontier.append((start, since, self._length, None))
        self.finished = not frontier

    def _look(self, when, view):
        self.views[when, view] = min(self._length, self.views.get((when, view), 999))


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_exhaust_agrees_with_a_plain_search(first_seed):
    outcomes = {seed: compare_seed(seed) for seed in range(first_seed, first_seed + BATCH)}
    assert list(outcomes.values()).count(Outcome.COMPARED) >= FEWEST_COMPARED, outcomes


def compare_seed(seed):
    try:
        return compare(RandomRace(seed), lambda views: [Random(seed).choice(views)])
    except BaseException as error:  # What `pytest.raises` raises is no Exception.
        error.add_note(f"The race is RandomRace({seed}).")
        raise


class Outcome(Enum):
    COMPARED = auto()
    # Both searches fail with no view forbidden, so there are no views to compare.
    BOTH_FAIL = auto()
    TOO_LARGE = auto()


def compare(race, to_forbid):
    """Fails if the two searches disagree. The caller must check the outcome, since there may be nothing to compare."""
    views, tally = set(), Tally(None)
    try:
        plain = Plain(race)
    except Broken:
        with pytest.raises(Broken):
            exhaust(race.race(lambda *view: None)._plan, tally, 100_000)
        return Outcome.BOTH_FAIL
    if not plain.finished:
        return Outcome.TOO_LARGE
    exhaust(race.race(lambda *view: views.add(view))._plan, tally, 100_000)
    assert (views, tally.marks) == (plain.views.keys(), plain.reached)
    for forbidden in to_forbid(sorted(views)):
        with pytest.raises(Broken) as failure:
            exhaust(race.race(lambda *view, forbidden=forbidden: view != forbidden)._plan, tally, 100_000)
        assert sum(1 + len(move.strikes) for move in failure.value.run.moves) == plain.views[forbidden]
    return Outcome.COMPARED
