import itertools
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bounda_core import AlreadyExecuted, DefinitionError, policy
from bounda_story import Attempt, Race, RaceFailure, StoryFailure
from tests.benchmarks.planted import BUGS, SOUND, planted
from tests.lab import (
    HOUR,
    JAMMED,
    START,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Lab,
    Operator,
    Overflow,
    Siren,
    a,
    b,
    empty_in_an_hour,
    intake,
    lab,
    raises,
    sound_the_siren,
)

from .scenes import both_searches, careless_cancel, failure_of, never_refilled, top_up

Careless = lab(empty_in_an_hour, careless_cancel)


def drains(app):
    app.process_until_idle()


@both_searches
def test_a_sound_race_says_what_it_covered(search):
    result = search(top_up(reaches=[Filled, Emptied, Overflow]))
    assert result.complete is (search is Race.exhaust)
    assert result.reached[Filled] + result.reached[Overflow] == result.reached[Emptied] == result.runs
    assert result.reached[Inspected] == 0


def test_explore_makes_as_many_runs_as_asked():
    assert (top_up().explore().runs, top_up().explore(max_examples=7).runs) == (100, 7)


def explore_at_length(race):
    """How often the default is enough is for `make detection` to say."""
    return race.explore(max_examples=1_000)


@pytest.mark.long
@pytest.mark.parametrize("search", [explore_at_length, Race.exhaust])
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_each_planted_bug_is_found_and_its_story_fails(bug, search, tmp_path):
    with planted(bug, tmp_path) as race:
        source = failure_of(search, race()).story
        with pytest.raises(AssertionError):
            exec(source, dict(globals()))


@pytest.mark.long
@both_searches
@pytest.mark.parametrize("sound", SOUND, ids=lambda bug: bug.name)
def test_no_alarm_without_a_bug(sound, search, tmp_path):
    with planted(sound, tmp_path) as race:
        assert search(race()).runs


@both_searches
def test_a_failure_has_the_fewest_moves_and_reads_as_a_story(search):
    failure = failure_of(search, top_up(always=[never_refilled], within="1 hour"))
    assert isinstance(failure, StoryFailure)
    assert str(failure).startswith("never_refilled failed after a move\n  AssertionError: it was refilled\n")
    assert "  ✓ 4 fire   Tank/a  'empty'\n" in str(failure)
    assert failure.story.splitlines() == [
        "from bounda_story import Story",
        f"from {never_refilled.__module__} import filled",
        "",
        "with Story(Lab, strict=False, freeze=False, chaos=False) as story:",
        "    filled(story)",
        "    story.hold()",
        "    story.clock('2026-01-01T01:00:00Z')",
        "    story.fire(a, 'empty')",
        "    story.when(a, Fill(litres=50))",
        "    assert never_refilled(story.app) is not False",
    ]


@both_searches
@pytest.mark.parametrize(
    ("race", "headline"),
    [
        (lambda: top_up(at_end=[lambda app: app.state(a).level == 0]), "<lambda> returned False at the end of a run"),
        (lambda: top_up(at_end=[lambda app: pytest.fail("no")]), "<lambda> failed at the end of a run"),
        (lambda: top_up(Careless), "careless_cancel failed with AlreadyExecuted"),
        (lambda: top_up(attempts=[Attempt(b, Fill(JAMMED))]), "the timer 'empty' failed with OSError"),
        (lambda: top_up(attempts=[Attempt(b, Inspect())]), "the domain raised NotProvided"),
    ],
)
def test_failures_with_a_run_to_blame(search, race, headline):
    failure = failure_of(search, race())
    assert str(failure).splitlines()[0] == headline
    with pytest.raises((AssertionError, LookupError, pytest.fail.Exception)):
        exec(failure.story, dict(globals()))


@both_searches
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reaches": [Emptied], "within": "59 minutes"}, "no run reached Emptied"),
        ({"reaches": [Filled], "attempts": []}, "given does not count"),
        ({"reaches": [AlreadyExecuted, Emptied]}, "no run reached AlreadyExecuted\n"),
        ({"at_end": [lambda app: app.events(a)[:1]]}, "returned [Filled(litres=60)], which is neither a bool nor None"),
        ({"always": [lambda app: 1]}, "returned 1, which is neither"),
        ({"within": None}, "the race has no window, so the timer 'empty' could never fire"),
        ({"within": None, "given": None}, "the race has no window"),
        ({"always": [drains]}, "the check drains acted on the app"),
        ({"always": [lambda app: app.clock.advance("1s")]}, "the check <lambda> acted on the app"),
        ({"times": [START + 2 * HOUR]}, "2026-01-01T02:00:00Z in times= is outside the window"),
    ],
)
def test_no_empty_green(search, options, message):
    failure = failure_of(search, top_up(**options))
    assert (message in str(failure), "hint: " in str(failure), failure.story) == (True, True, "")


def test_a_search_that_is_cut_short_fails():
    with raises(RaceFailure, "the search was cut short at max_states=5, so it proves nothing"):
        top_up().exhaust(max_states=5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"attempts": [Fill()]}, TypeError, "attempts= takes Attempt(ref, command) objects"),
        ({"attempts": [Attempt(a, Filled())]}, DefinitionError, "Tank does not decide Filled"),
        ({"at_end": never_refilled}, TypeError, "Write at_end=[never_refilled]"),
        ({"reaches": [Filled()]}, TypeError, "reaches= takes classes of events or rejections"),
        ({"redeliveries": -1}, ValueError, "redeliveries must be a whole number of at least 0"),
        ({"within": 5}, ValueError, "5 is a number with no unit"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(options, error, message):
    with raises(error, message):
        top_up(**options)


@both_searches
def test_the_clock_stops_at_and_just_before_each_deadline_and_time(search):
    stops = set()
    search(top_up(attempts=[], times=[START + HOUR / 2], always=[lambda app: stops.add(app.clock.now() - START)]))
    tick = HOUR.resolution
    assert stops == {HOUR / 2 - tick, HOUR / 2, HOUR - tick, HOUR, HOUR * 1.5}


@both_searches
def test_an_attempts_context_goes_over_what_given_provided(search):
    race = Race(
        Lab,
        given=lambda story: story.provide(Operator, "kim"),
        attempts=[Attempt(a, Inspect()), Attempt(b, Inspect(), context={Operator: "lee"})],
        at_end=[lambda app: app.events(a) + app.events(b) == [Inspected("kim"), Inspected("lee")]],
    )
    assert search(race).reached[Inspected]


class Counting:
    __slots__ = ("calls",)

    def __init__(self):
        self.calls = 0

    def __call__(self, key):
        self.calls += 1


def closure():
    keys = []

    def siren(key):
        keys.append(key)

    siren.count = lambda: len(keys)
    return siren


def generator():
    """Its state is in a frame, which no search can look into."""
    numbers = (number for number in itertools.count())
    return lambda key: next(numbers)


@both_searches
@pytest.mark.parametrize(
    ("fake", "calls"),
    [
        (Counting, lambda siren: siren.calls),
        (Mock, lambda siren: siren.call_count),
        (closure, lambda siren: siren.count()),
        (generator, lambda siren: siren("")),
    ],
)
def test_state_in_any_kind_of_fake_is_never_merged_away(search, fake, calls):
    def race(redeliveries, most):
        return Race(
            lab(sound_the_siren),
            given=lambda story: story.provide(Siren, fake()).given(a, Fill()),
            attempts=[Attempt(a, Empty()), Attempt(b, Fill())],
            at_end=[lambda app: 1 <= calls(app.services[Siren]) <= most],
            redeliveries=redeliveries,
        )

    search(race(redeliveries=0, most=1))
    search(race(redeliveries=2, most=3))
    assert failure_of(search, race(redeliveries=2, most=2)).story.count("crash=True") == 2


@both_searches
@pytest.mark.parametrize(
    "check",
    [
        lambda app: app.events() != [Filled(2), Filled(1)],
        lambda app: (app.query(intake, "a") or 0) == app.state(a).level,
        lambda app: app.get_lag().subscribers["projection"].lag < 2,
    ],
)
def test_a_check_may_depend_on_order_rows_or_lag(search, check):
    race = Race(Lab, attempts=[Attempt(a, Fill(1)), Attempt(b, Fill(2))], within="0s", always=[check])
    assert "returned False after a move" in str(failure_of(search, race))


@both_searches
def test_a_domain_that_does_not_repeat_itself_is_called_that(search):
    turns = itertools.count()

    @policy
    def fickle(event: Filled, ctx):
        if ctx.source == a and next(turns) % 3 == 0:
            ctx.send(b, Drip())

    race = Race(lab(fickle), attempts=[Attempt(a, Fill())], at_end=[lambda app: not app.events(b)])
    failure = failure_of(search, race)
    assert (str(failure).startswith("the domain is not deterministic"), failure.story) == (True, "")


@both_searches
def test_a_mistake_in_given_comes_through_as_itself(search):
    with raises(StoryFailure, "rejected a command of given"):
        search(top_up(given=lambda story: story.given(a, Fill(101))))


@pytest.mark.long
def test_play_makes_one_run_in_the_users_own_test():
    @given(st.integers(20, 49), st.data())
    def refills_by_less(litres, data):
        top_up(attempts=[Attempt(a, Fill(litres))], always=[never_refilled]).play(data)

    @given(st.data())
    def refills_by_fifty(data):
        top_up(always=[never_refilled]).play(data)

    refills_by_less()
    with raises(RaceFailure, "never_refilled failed after a move"):
        refills_by_fifty()
    with raises(TypeError, "play takes what hypothesis.strategies.data() gives"):
        top_up().play(None)


@both_searches
def test_a_window_is_needed_even_if_every_run_cancels_the_timer(search):
    @policy
    def cancel(event: Inspected, ctx):
        ctx.unschedule(a, "empty")

    inspection = Attempt(a, Inspect(), {Operator: "kim"})
    race = top_up(lab(empty_in_an_hour, cancel), attempts=[inspection], within=None, redeliveries=0)
    assert "the race has no window" in str(failure_of(search, race))


def test_a_given_that_yields_is_refused():
    def like_a_fixture(story):
        yield

    with raises(DefinitionError, "given=like_a_fixture uses yield, so calling it runs nothing"):
        top_up(given=like_a_fixture)


def test_explore_gets_to_the_end_of_a_chain_of_deadlines_before_the_attempt():
    @policy
    def refill(event: Emptied, ctx):
        ctx.send(a, Fill())

    def no_inspection_in_the_sixth_hour(app):
        events = app.events(a)
        return Inspected("kim") not in events or events[: events.index(Inspected("kim"))].count(Filled()) != 5

    race = top_up(
        lab(empty_in_an_hour, refill),
        attempts=[Attempt(a, Inspect(), {Operator: "kim"})],
        within="390 minutes",
        at_end=[no_inspection_in_the_sixth_hour],
    )
    assert "no_inspection_in_the_sixth_hour returned False" in str(failure_of(explore_at_length, race))
