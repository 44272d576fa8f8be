"""Each check can pass, can fail, and says why."""

from collections import namedtuple
from unittest.mock import ANY

import pytest
from attrs import frozen

from bounda_core import Aggregate, Rejection
from bounda_story import Story
from tests.lab import (
    HOUR,
    START,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Inspected,
    Lab,
    Overflow,
    a,
    b,
    intake,
    intakes,
    lab,
)

from .told import failure_of, heading_of


@pytest.fixture
def bounda_domain():
    return Lab


def test_every_check_passes_on_what_happened(story):
    story.when(a, Drip((1, 2, 3))).then(a, Filled(1), Filled(ANY), Filled(pytest.approx(3.0000001)), at=START)
    story.then(a).then(b).state(a, level=6).state(b, level=ANY)
    story.query(intake, 6, "a").query(intakes, {}, at_least=7)
    story.scheduled(a, (Empty(), "2026-01-01T02:00:00+01:00")).scheduled(b)
    story.when(a, Fill(95)).rejected(Overflow).rejected(Overflow(94)).rejected(Overflow(ANY))
    assert story.advance(HOUR).then(a, Emptied(6)) is story


def test_the_whole_text_of_a_failure():
    def steps(story):
        story.clock("2026-03-01T09:00:00Z")
        story.when(a, Fill(5)).then(a, Filled(5))
        story.advance("2 hours").then(a, Emptied(4))

    assert str(failure_of(steps)).splitlines() == [
        "step 5: Tank/a recorded other events than expected",
        "  Emptied.litres: expected 4, got 5",
        "",
        "  ✓ 1 clock   2026-03-01T09:00:00Z",
        "  ✓ 2 when    Tank/a  Fill(litres=5)",
        "                → Filled(litres=5)",
        "                → empty_in_an_hour armed 'empty' for 2026-03-01T10:00:00Z",
        "  ✓ 3 then    Tank/a  Filled(litres=5)",
        "  ✓ 4 advance 2 hours",
        "                → 'empty' fired Empty() at 2026-03-01T10:00:00Z → Emptied(litres=5)",
        "  ✗ 5 then    Tank/a  Emptied(litres=4)",
    ]


OTHER = "step 2: Tank/a recorded other events than expected"
AN_INSTANCE = "pass each as an instance; a field may be unittest.mock.ANY"


@pytest.mark.parametrize(
    ("drops", "expected", "heading"),
    [
        ((1, 2), [Filled(1)], [OTHER, "unexpected: Filled(litres=2)"]),
        ((1, 2), [Filled(2)], [OTHER, "unexpected: Filled(litres=1)"]),
        ((1,), [Filled(1), Filled(2)], [OTHER, "missing:    Filled(litres=2)"]),
        ((1, 2, 3), [Filled(1), Filled(5), Filled(3)], [OTHER, "event 2, Filled.litres: expected 5, got 2"]),
        (
            (1, 2, 3, 4),
            [Filled(1), Filled(7), Filled(3), Filled(8)],
            [OTHER, "event 2, Filled.litres: expected 7, got 2", "event 4, Filled.litres: expected 8, got 4"],
        ),
        ((1,), [], ["step 2: Tank/a recorded events, and none was expected", "unexpected: Filled(litres=1)"]),
        ((), [Filled(1)], ["step 2: Tank/a recorded nothing new", "missing:    Filled(litres=1)"]),
        (
            (1, 2),
            [Filled(2), Filled(1)],
            [
                OTHER,
                "the same events, in another order",
                *("expected: Filled(litres=2)", "expected: Filled(litres=1)"),
                *("got:      Filled(litres=1)", "got:      Filled(litres=2)"),
            ],
        ),
        (
            (1,),
            [Emptied(1)],
            [
                OTHER,
                "missing:    Emptied(litres=1)",
                "unexpected: Filled(litres=1)",
                "hint: the timer 'empty' is due later, at 2026-01-01T01:00:00Z; the clock is at 2026-01-01T00:00:00Z",
            ],
        ),
        ((1,), [Filled], ["step 2: then takes events, not Filled", AN_INSTANCE]),
        ((1,), [ANY], ["step 2: then takes events, not <ANY>", AN_INSTANCE]),
        ((), [Overflow(1)], [ANY, "use rejected(...) for a rejection; a field may be unittest.mock.ANY"]),
    ],
)
def test_then_is_exact(drops, expected, heading):
    assert heading_of(lambda story: story.when(a, Drip(drops)).then(a, *expected)) == heading


@pytest.mark.parametrize(
    ("expected", "details"),
    [
        (
            [Filled(1), Filled(7)],
            [
                "unexpected: Emptied(litres=1)",
                "event 3, Filled.litres: expected 7, got 2",
                "unexpected: Emptied(litres=2)",
            ],
        ),
        (
            [Filled(9), Emptied(1), Inspected("kim"), Inspected("lee"), Filled(7), Emptied(2)],
            [
                "event 1, Filled.litres: expected 9, got 1",
                "missing:    Inspected(by='kim')",
                "missing:    Inspected(by='lee')",
                "event 3, Filled.litres: expected 7, got 2",
            ],
        ),
        ([Filled(2), Emptied(2)], ["unexpected: Filled(litres=1)", "unexpected: Emptied(litres=1)"]),
        (
            [Emptied(1), Emptied(7), Filled(2), Emptied(2)],
            [
                "missing:    Emptied(litres=1)",
                "unexpected: Filled(litres=1)",
                "event 2, Emptied.litres: expected 7, got 1",
            ],
        ),
    ],
)
def test_events_of_several_classes_are_lined_up(expected, details):
    def steps(story):
        story.when(a, Fill(1)).when(a, Empty()).when(a, Fill(2)).when(a, Empty()).then(a, *expected)

    assert heading_of(steps, lab())[1:] == details


def test_a_wrong_field_gets_no_hint_about_a_missing_event():
    heading = heading_of(lambda story: story.when(a, Fill(1)).when(b, Fill(7)).then(a, Filled(7)))
    assert heading[1:] == ["Filled.litres: expected 7, got 1"]


def test_a_subclass_or_a_lenient_eq_is_no_match():
    @frozen(eq=False)
    class Lenient(Filled):
        def __eq__(self, other):
            return True

    assert heading_of(lambda story: story.when(a, Fill()).then(a, Lenient()))[0] == OTHER


@pytest.mark.parametrize(
    ("steps", "hint"),
    [
        (lambda s: s.when(a, Fill(101)).then(a, Filled(101)), "step 1 was rejected with Overflow(room=100)"),
        (lambda s: s.when(b, Fill(7)).then(a, Filled(7)), "Tank/b recorded Filled(litres=7)"),
        (lambda s: s.given(a, Fill(7)).then(a, Filled(7)), "but what a given causes counts as checked"),
        (lambda s: s.when(a, Fill()).then(a, Filled()).then(a, Filled()), "but an earlier then checked it"),
        (lambda s: s.given(a, Filled()).advance(HOUR).then(a, Emptied(1)), "given events arm no timers"),
        (lambda s: s.given(a, Filled()).scheduled(a, (Empty(), START + HOUR)), "empty_in_an_hour never saw Filled"),
        (lambda s: s.given(a, Fill()).hold().advance(HOUR).then(a, Emptied(1)), "the story is held"),
        (lambda s: s.hold().given(a, Fill()).query(intake, 1, "a"), "the story is held"),
        (lambda s: s.hold().given(a, Fill()).scheduled(a, (Empty(), START + HOUR)), "the story is held"),
        (lambda s: s.hold().given(a, Fill()).state(a, level=0), "the story is held"),
        (lambda s: s.hold().given(a, Fill()).failed(OSError), "the story is held"),
        (lambda s: s.given(b, Fill()).state(a, level=1), "Tank/a has recorded nothing, so this is its initial state"),
        (lambda s: s.state(a, levle=1), "did you mean level?"),
    ],
)
def test_a_failure_adds_its_likely_cause(steps, hint):
    assert hint in heading_of(steps)[-1]


@pytest.mark.parametrize(
    ("check", "heading"),
    [
        (
            lambda s: s.then(a, Filled(5), at=START + HOUR),
            [
                "Tank/a recorded Filled at another time than expected",
                "expected 2026-01-01T01:00:00Z, got 2026-01-01T00:00:00Z",
            ],
        ),
        (lambda s: s.then(b, at=START), ["then with at= and no events checks no time", ANY]),
        (
            lambda s: s.state(a, level=4),
            ["Tank/a has another state than expected", "TankState.level: expected 4, got 5"],
        ),
        (lambda s: s.state(a), ["state with no field checks nothing", "name some of: level"]),
        (lambda s: s.state(a, depth=ANY), ["the state of Tank/a has no field 'depth'", "its fields: level"]),
        (lambda s: s.query(intake, None, "a"), ["intake returned something else", "intake: expected None, got 5"]),
        (lambda s: s.query(intakes, {"a": 6}), ["intakes returned something else", "intakes['a']: expected 6, got 5"]),
        (
            lambda s: s.scheduled(a),
            [
                "Tank/a has other timers pending than expected",
                "unexpected: Empty() at 2026-01-01T01:00:00Z, as 'empty'",
            ],
        ),
        (lambda s: s.scheduled(a, (Empty(), START)), [ANY, "missing:    Empty() at 2026-01-01T00:00:00Z", ANY]),
        (
            lambda s: s.scheduled(a, (Drip(), START + HOUR)),
            [ANY, "missing:    Drip(drops=(1,)) at 2026-01-01T01:00:00Z", ANY],
        ),
        (
            lambda s: s.scheduled(a, *[(Empty(), START + HOUR)] * 2),
            [ANY, "missing:    Empty() at 2026-01-01T01:00:00Z"],
        ),
        (lambda s: s.scheduled(a, Empty()), ["scheduled takes pairs of (command, time), not Empty()"]),
        (
            lambda s: s.rejected(Overflow),
            ["Tank/a accepted the command of step 1", "expected it to be rejected with Overflow"],
        ),
        (lambda s: s.rejected(Rejection), ["rejected(Rejection) would accept any rejection", ANY]),
        (lambda s: s.rejected(Exception), ["rejected(Exception) would accept any rejection", ANY]),
        (lambda s: s.rejected(KeyError), ["rejected takes a rejection or its class, not KeyError"]),
        (lambda s: s.failed(Exception), ["failed(Exception) would accept any failure", ANY]),
        (lambda s: s.failed(OSError()), ["failed takes an exception class, not OSError()"]),
        (
            lambda s: s.failed(OSError),
            ["no handler or timer failed with OSError in the last step that acted", "nothing failed in it"],
        ),
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_a_check_that_fails_or_could_not_fail(check, heading, strict):
    first, *rest = heading_of(lambda story: check(story.when(a, Fill(5))), strict=strict)
    assert [first.removeprefix("step 2: "), *rest] == heading


@frozen
class Other(Rejection):
    pass


@pytest.mark.parametrize(
    ("expected", "detail"),
    [
        (Overflow(99), "Overflow.room: expected 99, got 100"),
        (Other, "rejection: expected Other, got Overflow(room=100)"),
        (Other(), "rejection: expected Other(), got Overflow(room=100)"),
    ],
)
def test_another_rejection(expected, detail):
    assert heading_of(lambda story: story.when(a, Fill(101)).rejected(expected)) == [
        "step 2: Tank/a rejected the command of step 1 for another reason",
        detail,
    ]


def test_rejected_is_about_the_last_when():
    assert heading_of(lambda story: story.rejected(Overflow)) == ["step 1: rejected needs a when before it"]
    heading = heading_of(lambda story: story.when(a, Fill(101)).rejected(Overflow).when(a, Empty()).rejected(Overflow))
    assert heading[0] == "step 4: Tank/a accepted the command of step 3"


def test_timers_match_in_any_order_even_with_wildcards(story):
    for drop in (1, 2):
        story.app.schedule(a, Drip((drop,)), after=HOUR)
    story.app.schedule(a, Empty(), after=2 * HOUR)
    story.scheduled(a, (Empty(), START + 2 * HOUR), (Drip(ANY), START + HOUR), (Drip((1,)), START + HOUR))
    assert len(story.app.timers(a)) == 3


def test_every_unexpected_timer_is_listed_and_history_is_not_blamed_for_it():
    def steps(story):
        story.given(a, Filled())
        story.app.schedule(a, Drip(), after=HOUR, command_id="first")
        story.app.schedule(a, Drip(), after=2 * HOUR, command_id="second")
        story.scheduled(a, (Empty(), START), (Empty(), START))

    assert [line.split()[-1] for line in heading_of(steps)[3:]] == ["'first'", "'second'"]


class Plain:
    def __init__(self):
        self.width, self.depth = 1, 2

    @property
    def area(self):
        return self.width * self.depth


@pytest.mark.parametrize(
    "initial",
    [lambda: {"width": 1, "depth": 2, "area": 2}, lambda: namedtuple("Size", "width depth area")(1, 2, 2), Plain],
)
def test_a_state_may_be_a_mapping_a_named_tuple_or_a_plain_object(initial):
    pool = Aggregate("Pool", initial=initial)
    domain, ref = lab(pool), pool.ref("p")
    with Story(domain) as story:
        story.state(ref, width=1, area=2)
    wrong = heading_of(lambda story: story.state(ref, width=5, area=6), domain)
    assert [line.partition(".")[2] for line in wrong[1:3]] == ["width: expected 5, got 1", "area: expected 6, got 2"]
    assert heading_of(lambda story: story.state(ref, height=1), domain)[1] == "its fields: width, depth, area"
