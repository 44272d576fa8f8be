"""What `exhaust` leaves out or works out must also hold for the queues of a concurrent lane."""

import os

import pytest

from .random_races import RaceWithQueues
from .test_reduction_pauses import checked_edges  # noqa: F401
from .test_reduction_random import Outcome, compare

# For a longer trial: QUEUE_SEEDS=500 RACE_MOVES=20000 pytest tests/story/race/test_reduction_queues.py
SEEDS = int(os.environ.get("QUEUE_SEEDS", "20"))
BATCH = 10


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_exhaust_agrees_with_a_plain_search(first_seed):
    outcomes = []
    for seed in range(first_seed, first_seed + BATCH):
        try:
            outcomes.append(compare(RaceWithQueues(seed), lambda views, seed=seed: [views[seed % len(views)]]))
        except BaseException as error:
            error.add_note(f"The race is RaceWithQueues({seed}).")
            raise
    assert outcomes.count(Outcome.COMPARED) >= 3, outcomes
