"""Domains and checks that learn something by a way that `exhaust` could overlook."""

from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest

from bounda_core import ProcessManager, Projection, Recorded, Retry, policy
from bounda_story import Attempt, Fault, Race, RaceFailure
from tests.lab import (
    HOUR,
    START,
    Emptied,
    Empty,
    Fill,
    Filled,
    Intake,
    Overflow,
    Siren,
    Tank,
    a,
    b,
    empty_in_an_hour,
    intake,
    lab,
    raises,
)

TICK = START.resolution
TIMES = [START + ticks * TICK for ticks in range(6)]
c = Tank.ref("c")


@policy
def note_a(event: Filled, ctx):
    if ctx.source == a:
        ctx[Siren].append(ctx.state(b).level)


Reader = ProcessManager("Reader", initial=tuple)


@Reader.on
def read_b_twice(state, event: Filled, ctx):
    return (ctx.state(b).level, ctx.state(b).level) if ctx.source == a else ()


def test_a_check_may_hold_the_fake_that_given_built():
    held = SimpleNamespace()

    def given(story):
        held.notes = []
        story.provide(Siren, held.notes)

    attempts = [Attempt(a, Fill()), Attempt(b, Fill()), Attempt(c, Fill())]
    with raises(RaceFailure, "returned False"):
        Race(lab(note_a), given=given, attempts=attempts, at_end=[lambda app: held.notes != [0]]).exhaust()
    race = Race(lab(note_a), given=given, attempts=attempts, always=[lambda app: held.notes is app.services[Siren]])
    assert race.exhaust().complete


def test_the_command_of_an_attempt_may_hold_a_fake():
    held = SimpleNamespace()

    def given(story):
        held.notes = []
        story.provide(Siren, held.notes).hold().given(a, Fill())

    attempt = Attempt(c, lambda app: Fill(1 if held.notes else 200))
    assert Race(lab(note_a), given=given, attempts=[attempt], reaches=[Filled, Overflow]).exhaust().complete


def test_a_projection_that_crashes_shows_the_checks_what_given_left():
    race = Race(
        lab(Intake),
        given=lambda story: story.hold().given(a, Fill()),
        always=[lambda app: app.query(intake, "a") == 1],
    )
    with raises(RaceFailure, "story.deliver('projection', crash=True)"):
        race.exhaust()


def test_a_fake_may_take_time():
    @policy
    def wait(event: Filled, ctx):
        ctx[Siren]("1 hour")

    def given(story):
        story.provide(Siren, story.app.clock.advance)

    race = partial(Race, lab(wait, empty_in_an_hour), given=given, attempts=[Attempt(a, Fill())], within="0 seconds")
    assert race(reaches=[Emptied], at_end=[lambda app: app.clock.now() > START]).exhaust().complete
    # A release does not fire a timer that has come due while it ran.
    with raises(RaceFailure, "returned False"):
        race(at_end=[lambda app: app.state(a).level == 0]).exhaust()


@pytest.mark.parametrize("first", "ab")
def test_a_check_at_the_end_may_go_on_past_the_window(first):
    order = Projection("Order", row=str)

    @order.on
    def note(rows, event: Emptied, recorded):
        rows.setdefault("first", recorded.source.id)

    @order.query
    def emptied_first(rows) -> str:
        return rows["first"]

    def an_hour_later(app):
        app.clock.advance("1 hour")
        app.process_until_idle()
        return app.query(emptied_first) == first

    attempts = [Attempt(a, Fill()), Attempt(b, Fill())]
    with raises(RaceFailure, "an_hour_later returned False"):
        Race(lab(order, empty_in_an_hour), attempts=attempts, within="0 seconds", at_end=[an_hour_later]).exhaust()


def seen_after_a_pause(view, given, *parts, **options):
    """In the runs where the attempt lands while the last handler of an event is paused."""
    seen = set()

    def look(app):
        if app.process(Reader, "a") == (0, 1):
            seen.update(view(app))

    Race(
        lab(*parts, Reader),
        given=lambda story: given(story).hold().given(a, Fill()),
        attempts=[Attempt(b, Fill())],
        within=5 * TICK,
        times=TIMES,
        redeliveries=0,
        interruptions=1,
        always=[look],
        **options,
    ).exhaust()
    return seen


def test_a_pause_keeps_the_time_at_which_an_earlier_handler_failed():
    caller = ProcessManager("Caller", initial=int, retry=Retry(2, "1 hour"))

    @caller.on
    def call(state, event: Filled, ctx):
        return ctx[Siren].count(0) if ctx.source == a else 0

    assert seen_after_a_pause(
        lambda app: [failure.next_at for failure in app.failures()],
        lambda story: story.provide(Siren, []),
        caller,
        faults=[Fault(Siren, "count", OSError())],
    ) == {time + HOUR for time in TIMES}


def test_a_pause_keeps_the_time_that_a_fake_told():
    stamper = ProcessManager("Stamper", initial=int)

    @stamper.on
    def stamp(state, event: Filled, ctx):
        return ctx[Siren].clock.now().microsecond

    assert seen_after_a_pause(
        lambda app: [app.process(stamper, "a")],
        lambda story: story.provide(Siren, SimpleNamespace(clock=story.app.clock)),
        stamper,
    ) == {time.microsecond for time in TIMES}


def test_rows_can_be_matched_as_a_mapping():
    table = Projection("Table", row=int)

    @table.on
    def count(rows, event: Filled):
        match rows:
            case {"count": number}:
                rows["count"] = number + 1
            case _:
                rows["count"] = 1

    @table.query
    def counted(rows) -> int:
        return rows["count"]

    attempts = [Attempt(a, Fill()), Attempt(b, Fill())]
    assert Race(lab(table), attempts=attempts, at_end=[lambda app: app.query(counted) == 2]).exhaust().complete


@pytest.mark.parametrize("time", [START, START + TICK])
def test_a_row_may_keep_the_envelope(time):
    table = Projection("Table", row=Recorded)

    @table.on
    def keep(rows, event: Filled, recorded):
        rows["last"] = recorded

    @table.query
    def last(rows) -> Recorded:
        return rows["last"]

    race = Race(lab(table), attempts=[Attempt(a, Fill())], within=TICK, at_end=[lambda app: app.query(last).at == time])
    with raises(RaceFailure, "returned False"):
        race.exhaust()


def test_a_rejection_is_reached_that_takes_a_side_lane_during_a_pause_of_the_main_one():
    @policy
    def top_up_for_a_moment(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(b, Fill(100))
            ctx.send(b, Empty())

    @policy(lane="side")
    def try_b(event: Filled, ctx):
        if ctx.source == c and ctx.state(b).level:
            with suppress(Overflow):
                ctx.send(b, Fill())

    race = Race(
        lab(Intake, top_up_for_a_moment, try_b),
        given=lambda story: story.hold().given(a, Fill()).given(c, Fill()),
        interruptions=1,
        redeliveries=0,
        reaches=[Overflow],
    )
    assert race.exhaust().complete
