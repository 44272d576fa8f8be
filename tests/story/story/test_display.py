"""How values and differences read."""

import enum
from datetime import date, timedelta
from decimal import Decimal

import pytest
from attrs import field, frozen, make_class

from bounda_core import Event
from bounda_story._story.steps.matching import differences
from bounda_story._story.words.display import line, show
from tests.lab import START, Drip, Fill, Filled, a

from .told import failure_of


class Mood(enum.Enum):
    CALM = 1


@frozen
class Secretive(Event):
    mood: Mood
    password: str = field(repr=False)


class Lookalike:
    def __repr__(self):
        return "it"


class Unprintable:
    def __repr__(self):
        raise OSError


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Secretive(Mood.CALM, "hunter2"), "Secretive(mood=Mood.CALM, password=***)"),
        ((START,), "(2026-01-01T00:00:00Z,)"),
        ([date(2026, 1, 2), Decimal("1.0")], "[2026-01-02, Decimal('1.0')]"),
        (timedelta(days=1, minutes=30, milliseconds=100), "1d30m0.1s"),
        (timedelta(seconds=10), "10s"),
        (timedelta(), "0s"),
        (Unprintable(), "<Unprintable, whose repr raised OSError>"),
    ],
)
def test_a_value_reads_as_people_write_it(value, text):
    assert show(value) == text


def test_a_line_cannot_steer_the_terminal():
    assert line("a\nb\x1b[2J\u202eé") == r"a\nb\x1b[2J\u202eé"


def test_a_difference_is_found_at_any_depth():
    assert differences("x", {"k": [Drip((1, 2)), 5]}, {"k": [Drip((1, 3)), 6]}) == [
        "x['k'][0].drops[1]: expected 2, got 3",
        "x['k'][1]: expected 5, got 6",
    ]


@pytest.mark.parametrize(
    ("expected", "actual", "text"),
    [
        ([1], [1, 2], "x: expected [1], got [1, 2]"),
        ([1], (1,), "x: expected [1], got (1,)"),
        ({"a": 1}, {"b": 1}, "x: expected {'a': 1}, got {'b': 1}"),
        (Lookalike(), Lookalike(), "x: expected it, got it (it looks the same, but is not ==)"),
        (
            "a" * 500 + "1" + "b" * 500,
            "a" * 500 + "2" + "b" * 500,
            f"x: expected ...{'a' * 40}1{'b' * 39}..., got ...{'a' * 40}2{'b' * 39}...",
        ),
        (
            Filled(),
            make_class("Filled", ["litres"], (Event,))(1),
            f"x: expected Filled(litres=1) of tests.lab.Filled, got Filled(litres=1) of {__name__}.Filled",
        ),
    ],
)
def test_two_values_that_differ_never_read_the_same(expected, actual, text):
    assert differences("x", expected, actual) == [text]


def test_a_long_story_keeps_its_start_its_end_and_the_step_to_blame():
    def steps(story):
        for _ in range(50):
            story.advance("1s")
        story.when(a, Fill(77))
        for _ in range(200):
            story.advance("1s")

    text = str(failure_of(steps))
    assert "... 40 more steps\n  ✓  51 when    Tank/a  Fill(litres=77)" in text
    assert len(text.splitlines()) < 80


def test_a_flood_of_events_is_shortened():
    text = str(failure_of(lambda story: story.when(a, Drip(tuple(range(3000)))).then(a)))
    assert "Filled(litres=2999)" in text
    assert len(text) < 4000
