"""Checks that hold whenever nothing waits, and functions of the app that some run must make true."""

from contextlib import suppress

import pytest

from bounda_core import Retry, policy
from bounda_story import Attempt, Fault, Race
from tests.lab import (
    HOUR,
    START,
    Emptied,
    Empty,
    Fill,
    Filled,
    Intake,
    Lab,
    a,
    b,
    intake,
    lab,
    raises,
)
from tests.story.story.outside import Bills, Books

from .scenes import both_searches, failure_of, top_up

DOWN = Fault(Bills, "bill", ConnectionError())


@policy
def mirror(event: Filled, ctx):
    if ctx.source == a and ctx.state(b).level < 100:
        ctx.send(b, Fill(event.litres))


@policy
def empty_both(event: Emptied, ctx):
    ctx.send(b, Empty())


def levels_agree(app):
    return app.state(a).level == app.state(b).level


def the_row_is_right(app):
    return (app.query(intake, "a") or 0) == sum(event.litres for event in app.events(a) if isinstance(event, Filled))


def with_books(story):
    story.provide(Bills, Books())


def each_fill_is_billed(app):
    return len(app.services[Bills].bills) == len(app.events(a))


def biller(*swallowed, retry=None):
    @policy(retry=retry)
    def bill(event: Filled, ctx):
        with suppress(*swallowed):
            ctx[Bills].bill("a", key=ctx.idempotency_key)

    return bill


def paste(failure, domain):
    exec(failure.story, {**globals(), "Lab_": domain})


@both_searches
def test_a_rule_may_be_broken_while_an_event_waits_or_a_delivery_is_paused(search):
    attempts = [Attempt(a, Fill(1)), Attempt(a, Fill(2))]
    search(Race(lab(mirror, Intake), attempts=attempts, at_rest=[levels_agree, the_row_is_right]))
    assert "after a move" in str(failure_of(search, Race(lab(mirror), attempts=attempts, always=[levels_agree])))


@both_searches
def test_a_rule_may_be_broken_while_a_timer_is_due(search):
    def nothing_is_overdue(app):
        return not (app.state(a).level and app.clock.now() >= app.history(a)[-1].at + HOUR)

    search(top_up(at_rest=[nothing_is_overdue]))
    assert "after a move" in str(failure_of(search, top_up(always=[nothing_is_overdue])))


@both_searches
def test_a_rule_may_be_broken_while_a_delivery_is_retried_or_parked(search):
    bill = biller(retry=Retry(2, "1 hour"))
    options = {"attempts": [Attempt(a, Fill())], "faults": [DOWN, DOWN], "may_park": [bill]}
    search(Race(lab(bill), given=with_books, at_rest=[each_fill_is_billed], **options))


@both_searches
@pytest.mark.parametrize("tables", [(), (Intake,)])
def test_a_fault_that_a_later_attempt_clears_up_is_found_and_its_story_passes_once_mended(search, tables):
    attempts = [Attempt(a, Fill(5)), Attempt(a, Empty(), when=lambda app: app.state(a).level)]
    failure = failure_of(search, Race(lab(empty_both, *tables), attempts=attempts, at_rest=[levels_agree]))
    assert str(failure).startswith("levels_agree returned False with nothing left waiting")
    with pytest.raises(AssertionError):
        paste(failure, lab(empty_both, *tables))
    paste(failure, lab(empty_both, mirror, *tables))


@both_searches
@pytest.mark.parametrize("retry", [Retry(1), Retry(2, "1 hour")])
def test_the_story_passes_where_the_mended_handler_is_retried_or_parked(search, retry):
    careless = biller(OSError, retry=retry)
    options = {"attempts": [Attempt(a, Fill())], "faults": [DOWN], "may_park": [careless]}
    failure = failure_of(search, Race(lab(careless), given=with_books, at_rest=[each_fill_is_billed], **options))
    with pytest.raises(AssertionError):
        paste(failure, lab(careless))
    paste(failure, lab(biller(retry=retry)))


def a_is_filled(story):
    story.given(a, Fill())


@both_searches
def test_the_state_that_given_leaves_is_checked(search):
    race = Race(lab(), given=a_is_filled, attempts=[Attempt(a, Empty())], at_rest=[levels_agree])
    failure = failure_of(search, race)
    assert "story.when" not in failure.story
    with pytest.raises(AssertionError):
        paste(failure, lab())
    paste(failure, lab(mirror))


def test_a_state_of_rest_before_an_unrelated_attempt_is_not_skipped():
    def b_is_not_first(app):
        return app.state(a).level > 0 or app.state(b).level == 0

    race = Race(lab(), attempts=[Attempt(a, Fill()), Attempt(b, Fill())], at_rest=[b_is_not_first])
    assert failure_of(Race.exhaust, race).story.count("story.when") == 1


@both_searches
def test_a_check_at_rest_may_only_read(search):
    race = Race(lab(), at_rest=[lambda app: app.send(a, Fill()) and None])
    assert "an at_rest check may only read" in str(failure_of(search, race))


@pytest.mark.long
@both_searches
def test_a_function_that_is_true_in_one_state_is_reached(search):
    def b_is_ahead(app):
        return app.state(b).level > app.state(a).level

    def the_row_is_behind(app):
        return not the_row_is_right(app)

    attempts = [Attempt(a, Fill()), Attempt(b, Fill())]
    search(Race(lab(Intake), attempts=attempts, reaches=[b_is_ahead, Filled]))
    search(Race(lab(Intake), attempts=attempts, reaches=[the_row_is_behind]))
    search(top_up(reaches=[lambda app: app.clock.now() == START + HOUR and app.state(a).level == 60]))


@both_searches
def test_a_function_that_is_never_true_fails_the_race(search):
    def it_overflows(app):
        return app.state(a).level > 100

    message = str(failure_of(search, top_up(reaches=[lambda app: True, it_overflows])))
    assert message.startswith("no run reached it_overflows\n  that function in reaches= was never true in ")


@both_searches
def test_a_function_that_raises_is_named(search):
    def last_is_emptied(app):
        return isinstance(app.events(b)[-1], Emptied)

    message = str(failure_of(search, top_up(reaches=[last_is_emptied])))
    assert message.startswith("last_is_emptied, in reaches=, raised IndexError")


def test_reaches_takes_no_other_class():
    with raises(TypeError, "reaches= takes classes of events or rejections, or functions of the app, not"):
        Race(Lab, reaches=[Fill])
