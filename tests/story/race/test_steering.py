"""The parts of `explore` that carry something from one run to another."""

from datetime import UTC, datetime

import pytest
from hypothesis import Phase, settings
from hypothesis.database import InMemoryExampleDatabase

from bounda_story import Race
from bounda_story._race.moves import RELEASE, Move, Strike, clock, send
from bounda_story._race.random.saved import Saved
from tests.benchmarks.planted import BUGS, planted

from .scenes import failure_of


def test_saved_moves_come_back_once():
    moves = [send(1), clock(datetime(2026, 1, 1, tzinfo=UTC)), Move("deliver", "policy", (Strike(0, 2),), 1), RELEASE]
    saved = Saved(InMemoryExampleDatabase(), b"race")
    saved.put("seed", moves)
    assert [saved.take("other"), saved.take("seed"), saved.take("seed")] == [[], moves, []]


@pytest.mark.parametrize("damaged", [b"", b"\xff", b"[1]", b'[["clock", "noon", [], null]]'])
def test_damaged_moves_count_as_none(damaged):
    database = InMemoryExampleDatabase()
    database.save(b"raceseed", damaged)
    assert Saved(database, b"race").take("seed") == []


@pytest.mark.long
def test_a_failure_that_needed_the_runs_before_it_comes_back_from_the_database(tmp_path):
    [bug] = [bug for bug in BUGS if bug.name == "the mail of an offer goes to whoever has the seat now"]
    settings.register_profile("remembering", derandomize=False, database=InMemoryExampleDatabase(), max_examples=2_000)
    settings.register_profile("replaying", settings.get_profile("remembering"), phases=[Phase.reuse])
    try:
        with planted(bug, tmp_path) as race:
            stories = []
            for profile in ("remembering", "replaying", "replaying"):
                settings.load_profile(profile)
                stories.append(failure_of(Race.explore, race()).story)
    finally:
        settings.load_profile("seeded")
    assert "story.inject(" in stories[0]
    assert stories == [stories[0]] * 3
