"""What stories and races make of values that `==` or pickle would misjudge."""

import functools
import math
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from attrs import frozen

from bounda_core import Aggregate, Command, Event, Projection, policy
from bounda_story import Attempt, Race, RaceFailure, Story
from tests.lab import Fill, Filled, Siren, a, lab

from .told import heading_of

EARLY = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Oslo"))
LATE = EARLY.replace(fold=1)


@frozen
class Note(Command):
    value: Any


@frozen
class Noted(Event):
    value: Any


Pad = Aggregate("Pad", initial=dict)
Notes = Projection("Notes", row=tuple)
pad = Pad.ref("p")


@Pad.decide
def note(state, command: Note) -> Noted:
    return Noted(command.value)


@Pad.evolve
def noted(state, event: Noted):
    return {"last": event.value}


@Notes.on
def keep(rows, event: Noted):
    rows["last"] = (event.value,)


@Notes.query
def last(rows):
    return rows["last"][0]


Pads = lab(Pad, Notes)
CHECKS = [
    lambda story, sent, expected: story.when(pad, Note(sent)).then(pad, Noted(expected)),
    lambda story, sent, expected: story.given(pad, Note(sent)).state(pad, last=expected),
    lambda story, sent, expected: story.given(pad, Note(sent)).query(last, expected),
]


@pytest.mark.parametrize("check", CHECKS)
def test_the_two_times_of_a_repeated_hour_do_not_match(check):
    heading = heading_of(lambda story: check(story, EARLY, LATE), Pads)
    assert heading[1].endswith("expected 2026-10-25T02:30:00+01:00, got 2026-10-25T02:30:00+02:00")


def test_a_fold_that_no_offset_shows_is_spelled_out():
    heading = heading_of(lambda story: CHECKS[0](story, EARLY.replace(tzinfo=None), LATE.replace(tzinfo=None)), Pads)
    assert "fold=1" in heading[1]


@pytest.mark.parametrize("check", CHECKS)
def test_a_nan_matches_a_nan(check):
    with Story(Pads) as story:
        check(story, math.nan, float("nan"))


@pytest.mark.parametrize("levels_seen", [1, 2])
def test_exhaust_tells_apart_orders_that_differ_only_inside_a_cache(levels_seen):
    @policy
    def look_up(event: Filled, ctx):
        ctx[Siren](ctx.state(a).level)

    race = Race(
        lab(look_up),
        given=lambda story: story.provide(Siren, functools.cache(str)),
        attempts=[Attempt(a, Fill()), Attempt(a, Fill())],
        at_end=[lambda app: app.services[Siren].cache_info().currsize == levels_seen],
        redeliveries=0,
    )
    with pytest.raises(RaceFailure):
        race.exhaust()
