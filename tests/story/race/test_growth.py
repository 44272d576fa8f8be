"""What a search says when it is cut short."""

import functools
import re

import pytest

from bounda_story import Attempt, Race
from features.tickets.test_races import a_declined_card, a_return_and_a_rush
from tests.lab import Fill, a, b, lab
from tests.story.story.outside import Bills, Books, biller

from .scenes import failure_of, top_up


def cut_short(race, max_states):
    return str(failure_of(lambda race: race.exhaust(max_states=max_states), race))


def causes(message):
    return {what: (float(factor), remedy) for factor, what, remedy in re.findall(r" x([\d.]+)  (.+?): (.+)", message)}


@pytest.mark.long
def test_it_names_what_multiplies_the_states_with_the_worst_first():
    found = causes(cut_short(a_declined_card(), 1_000))
    factors = [factor for factor, _ in found.values()]
    assert factors == sorted(factors, reverse=True)
    assert found["crashes"][1] == "pass redeliveries=0"
    assert found["faults"][1] == "list fewer in each race"
    assert any(what.startswith("the clock") and "shorten within=" in remedy for what, (_, remedy) in found.items())


@pytest.mark.long
def test_it_blames_nothing_that_the_race_lacks():
    found = causes(cut_short(a_return_and_a_rush(), 300))
    assert found["interruptions"][1] == "pass interruptions=0"
    assert not [what for what in found if what.startswith(("the clock", "faults"))]


@pytest.mark.parametrize(
    ("check", "hint"),
    [
        (lambda app: app.events() is not None, "calls app.events() with no ref"),
        (lambda app: app.get_lag() is not None, "calls app.get_lag"),
        (lambda app: app.timers() is not None, "calls app.timers() with no ref"),
    ],
)
def test_it_names_a_reading_that_keeps_states_apart(check, hint):
    attempts = [Attempt(a, Fill(1)), Attempt(b, Fill(2)), Attempt(a, Fill(3))]
    assert hint in cut_short(top_up(attempts=attempts, always=[check]), 30)
    assert hint not in cut_short(top_up(attempts=attempts), 30)


def test_it_names_a_service_that_cannot_be_looked_into():
    def with_a_cache(story):
        books = Books()
        books.cache = functools.cache(str)
        story.provide(Bills, books)

    attempts = [Attempt(ref, Fill(litres)) for ref in (a, b) for litres in (1, 2)]
    message = cut_short(Race(lab(biller()), given=with_a_cache, attempts=attempts), 300)
    assert "a service whose state cannot be seen" in causes(message)
