"""Set-ups, checks and domains for races. They stand at the top of a module, so that counterexamples can name them."""

import pytest

from bounda_core import policy
from bounda_story import Attempt, Race, RaceFailure
from tests.lab import Emptied, Fill, Filled, Lab, a

both_searches = pytest.mark.parametrize("search", [Race.explore, Race.exhaust])


def filled(story):
    story.given(a, Fill(60))


def top_up(domain=Lab, **options):
    """A second fill fits only after the timer has emptied the tank."""
    return Race(domain, **{"given": filled, "attempts": [Attempt(a, Fill(50))], "within": "90 minutes", **options})


def never_refilled(app):
    assert Filled(50) not in app.events(a), "it was refilled"


@policy
def careless_cancel(event: Emptied, ctx):
    ctx.unschedule(a, "empty")


def counted_as_run(race):
    """For a race whose plan is searched directly, or not at all. Its test would otherwise fail for not running it."""
    race._searches._scope.race_started(race._searches)
    return race


def failure_of(search, race):
    with pytest.raises(RaceFailure) as raised:
        search(race)
    return raised.value
