"""What an attempt may be, when it may land, and what a green search says of itself."""

import uuid

import pytest

from bounda_core import Retry, policy
from bounda_story import Attempt, Fault, Race, RaceFailure
from tests.lab import (
    HOUR,
    START,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Overflow,
    Tank,
    a,
    b,
    empty_in_an_hour,
    lab,
    raises,
)
from tests.story.story.outside import Bills, Books, biller, reacting

from .scenes import both_searches, failure_of, top_up

DOWN = Fault(Bills, "bill", ConnectionError())


def with_books(story):
    story.provide(Bills, Books())


@both_searches
def test_an_attempt_that_no_run_accepts_fails_unless_its_rejection_is_in_reaches(search):
    message = str(failure_of(search, top_up(within="0s")))
    assert message.startswith("no run accepted Fill(litres=50) to Tank/a")
    assert "if that is meant, add Overflow to reaches=" in message
    search(top_up(within="0s", reaches=[Overflow]))


def test_another_attempt_that_is_accepted_is_no_excuse():
    with raises(RaceFailure, "attempts[1] was always rejected, with Overflow"):
        top_up(within="0s", attempts=[Attempt(b, Fill(50)), Attempt(a, Fill(50))], reaches=[Filled]).exhaust()


@both_searches
def test_two_attempts_with_one_id_take_effect_once(search):
    attempts = [Attempt(a, Fill(), command_id="once")] * 2
    search(Race(lab(), attempts=attempts, at_end=[lambda app: app.state(a).level == 1]))
    failure = failure_of(search, Race(lab(), attempts=attempts, always=[lambda app: False]))
    assert "story.when(a, Fill(litres=1), command_id='once')" in failure.story


def a_new_tank(story):
    story.given(Tank.ref(str(uuid.uuid4())), Fill())


def the_new_tank(app):
    return app.timers()[0].ref


def has_one_event(app):
    return len(app.events()) == 1


Timed = lab(empty_in_an_hour)


@both_searches
def test_a_ref_may_be_a_function_of_the_app(search):
    race = Race(Timed, given=a_new_tank, attempts=[Attempt(the_new_tank, Empty())], within="0s", at_end=[has_one_event])
    story = failure_of(search, race).story
    assert "story.when(the_new_tank(story.app), Empty())" in story
    with pytest.raises(AssertionError):
        exec(story, dict(globals()))


def test_a_ref_that_a_function_gives_must_be_one():
    with raises(RaceFailure, "the domain raised"):
        Race(lab(), attempts=[Attempt(lambda app: "a", Fill())]).exhaust()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (Attempt(the_new_tank, Fill), "An Attempt takes a command"),
        (Attempt(a, Fill(), command_id=1), "command_id= of an Attempt takes text"),
    ],
)
def test_a_wrong_attempt_is_refused_at_once(attempt, message):
    with raises(TypeError, message):
        Race(lab(), attempts=[attempt])


@both_searches
def test_an_attempt_lands_after_a_retry_beyond_the_window(search):
    def was_billed_late(app):
        return app.clock.now() == START + HOUR and bool(app.services[Bills].bills)

    attempts = [Attempt(a, Fill()), Attempt(a, Empty(), when=was_billed_late)]
    domain = lab(biller(retry=Retry(2, "1 hour")))
    assert search(Race(domain, given=with_books, attempts=attempts, faults=[DOWN])).reached[Emptied]


@pytest.mark.parametrize(("wait", "fires"), [("59 minutes", False), ("2 hours", True)])
def test_timers_that_the_clock_passes_on_its_way_to_a_retry_fire(wait, fires):
    domain = lab(empty_in_an_hour, biller(retry=Retry(2, wait)))
    race = Race(domain, given=with_books, attempts=[Attempt(a, Fill())], faults=[DOWN], within="0s", redeliveries=0)
    assert bool(race.exhaust().reached[Emptied]) is fires


def test_a_race_with_no_window_may_arm_a_timer_that_is_due_at_its_retry():
    def bill_and_empty(ctx):
        ctx[Bills].bill("a")
        ctx.schedule(a, Empty(), at=ctx.now)

    domain = reacting(bill_and_empty, retry=Retry(2, "1 hour"))
    assert Race(domain, given=with_books, attempts=[Attempt(a, Fill())], faults=[DOWN]).exhaust().complete


@pytest.mark.long
@both_searches
def test_by_default_no_delivery_pauses_after_a_call_that_only_acts(search):
    @policy
    def drip_twice(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(b, Drip((2,)))
            ctx.send(b, Drip((3,)))

    def nothing_in_between(app):
        return app.events(b) != [Filled(2), Filled(1), Filled(3)]

    options = {"attempts": [Attempt(a, Fill()), Attempt(b, Fill())], "at_end": [nothing_in_between]}
    search(Race(lab(drip_twice), **options))
    assert "pause_after=1" in failure_of(search, Race(lab(drip_twice), interruptions=1, **options)).story


@both_searches
def test_a_green_search_gives_its_bounds_and_the_timers_beyond_them(search):
    assert search(top_up(attempts=[Attempt(a, Empty())], within="30 minutes")).bounds == (
        "1 attempt, a window of 30 minutes, and at most 1 crash, 0 faults and 1 pause after a read; "
        "timers beyond the window: Empty"
    )
    assert search(top_up(attempts=[], within="1 day", redeliveries=0, interruptions=2)).bounds == (
        "0 attempts, a window of 1 day, and at most 0 crashes, 0 faults and 2 pauses"
    )


def test_play_checks_reaches_over_all_the_examples_of_its_test(project):
    project.write("""
        from hypothesis import given, settings, strategies as st
        from bounda_story import Attempt, Race

        @pytest.mark.parametrize("amounts", [[1, 101], [1, 2]])
        @settings(max_examples=10, deadline=None, database=None, derandomize=True)
        @given(data=st.data())
        def test_it(data, amounts):
            for litres in amounts:
                Race(lab(), attempts=[Attempt(a, Fill(litres))], reaches=[Filled, Overflow]).play(data)
    """)
    result = project.runpytest()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*no run reached Overflow*", "FAILED*amounts1*"])


def test_play_checks_the_functions_in_reaches_over_all_the_examples_of_its_test(project):
    project.write("""
        from hypothesis import given, settings, strategies as st
        from bounda_story import Attempt, Race

        def is_empty(app):
            return app.state(a).level == 0

        def is_half_full(app):
            return app.state(a).level == 50

        @pytest.mark.parametrize("amounts", [[50, 1], [1, 2]])
        @settings(max_examples=3, deadline=None, database=None, derandomize=True)
        @given(data=st.data())
        def test_it(data, amounts):
            for litres in amounts:
                Race(lab(), attempts=[Attempt(a, Fill(litres))], reaches=[is_empty, is_half_full]).play(data)
    """)
    result = project.runpytest()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*RaceFailure*is_half_full*", "*raise the test's max_examples*", "FAILED*amounts1*"])
    result.stdout.no_fnmatch_line("*RaceFailure*is_empty*")
