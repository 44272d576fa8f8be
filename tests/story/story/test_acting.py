"""The steps that act."""

import traceback
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bounda_core import AlreadyCancelled, App, DefinitionError, NotIdle, NotProvided, ProcessManager, policy
from bounda_story import Story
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
    Intake,
    Lab,
    Operator,
    Siren,
    a,
    b,
    empty_in_an_hour,
    intake,
    lab,
    raises,
    sound_the_siren,
)

from .told import failure_of, heading_of

Tally = ProcessManager("Tally", initial=int)


@Tally.on
def add(state, event: Filled):
    return state + 1


@Tally.on(starts=False)
def close(state, event: Inspected, ctx):
    ctx.complete()
    return state


Everything = lab(Intake, empty_in_an_hour, sound_the_siren, Tally)


@pytest.fixture(params=[False, True], ids=["calm", "chaos"])
def story(request, store):
    with Story(Everything, store=store, chaos=request.param) as story:
        yield story.provide(Siren, id)


def test_history_reaches_projections_only_even_after_a_restart(story):
    story.hold().given(a, Filled(5)).restart().release().redeliver()
    story.query(intake, 5, "a").state(a, level=5).scheduled(a)
    assert story.app.process(Tally, "a") is None


def test_provided_context_lasts_and_a_commands_own_goes_over_it(story):
    story.provide(Operator, "kim").given(b, Inspect())
    story.when(a, Inspect(), context={Operator: "lee"}).restart().when(a, Inspect())
    story.then(a, Inspected("lee"), Inspected("kim"))
    assert story.app.events(b) == [Inspected("kim")]


def test_a_story_runs_on_the_store_that_it_is_given(story, store):
    story.given(a, Fill(5))
    assert App(Everything, store=store).events() == [Filled(5)]


def test_a_repeated_command_id_records_nothing(story):
    story.when(a, Fill(), command_id="x").then(a, Filled()).when(a, Fill(), command_id="x").then(a)


def test_a_timer_may_be_fired_at_its_very_instant(story):
    story.given(a, Fill()).hold().advance(HOUR).fire(a, "empty").then(a, Emptied(1))


def test_the_clock_may_go_back_while_nothing_has_happened(story):
    assert story.app.clock.now() == START
    assert story.clock("1999-01-01T00:00:00Z").app.clock.now().year == 1999


def test_a_restart_is_a_new_app_with_the_same_timers_and_services(story):
    keys, before = set(), story.app
    story.provide(Siren, keys.add).given(a, Fill()).restart().advance(HOUR).then(a, Emptied(1))
    assert (len(keys), story.app is before) == (1, False)


def test_a_held_story_moves_one_subscriber_by_one_event(story):
    story.hold().when(a, Drip((1, 2))).then(a, Filled(1), Filled(2)).query(intake, None, "a")
    story.deliver("process-manager").query(intake, 1, "a").scheduled(a)
    story.deliver("projection", crash=True).query(intake, 1, "a")
    story.deliver("process-manager", crash=True)
    assert story.app.process(Tally, "a") == 1
    story.deliver("policy", crash=True).advance("2 hours").then(a).scheduled(a, (Empty(), START + HOUR))
    story.fire(a, "empty").then(a, Emptied(3), at=START + 2 * HOUR)
    story.deliver("policy").scheduled(a).release().query(intake, 3, "a")


@given(st.lists(st.integers(1, 80), max_size=8))
def test_one_long_jump_equals_many_short_ones(minutes):
    @policy
    def refill(event: Emptied, ctx):
        ctx.send(a, Fill(ctx.now.hour + 1))

    def events_after(*jumps):
        with Story(lab(empty_in_an_hour, refill), strict=False) as story:
            story.given(a, Fill())
            for jump in jumps:
                story.advance(f"{jump} minutes")
        return story.app.events(), story.app.timers()

    assert events_after(*minutes) == events_after(sum(minutes))


def test_a_jump_stops_at_each_timer():
    @policy
    def refill(event: Emptied, ctx):
        ctx.send(a, Fill(ctx.now.hour))

    with Story(lab(empty_in_an_hour, refill)) as story:
        story.given(a, Fill(9)).advance("150 minutes").then(a, Emptied(9), Filled(1), Emptied(1), Filled(2))
    assert story.app.clock.now() == START + 2.5 * HOUR


def test_redeliver_counts_only_what_the_policies_handled():
    keys = []
    with Story(lab(sound_the_siren)) as story:
        story.provide(Siren, keys.append).given(a, Fill(), Empty(), Fill(), Empty(), Fill(), Empty(), Fill())
        story.given(b, Emptied(0)).redeliver(2).redeliver(99)
    assert [*map(keys.index, keys[3:])] == [1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    ("steps", "headline"),
    [
        (lambda s: s.given(a), "given needs an event or a command after the ref"),
        (lambda s: s.given(a, Fill(101)), "Tank/a rejected a command of given, which must be accepted"),
        (lambda s: s.given(a, Filled()).clock(START - HOUR), "cannot go back from 2026-01-01T00:00:00Z to 2025"),
        (lambda s: (s.app.schedule(a, Empty(), after=HOUR), s.clock(START - HOUR)), "the clock cannot go back"),
        (lambda s: s.deliver("policy"), "deliver needs a held story"),
        (lambda s: s.fire(a, "empty"), "fire needs a held story"),
        (lambda s: s.release(), "release needs a held story"),
        (lambda s: s.hold().hold(), "the story is already held"),
        (lambda s: s.hold().deliver("policies"), "deliver knows no subscriber 'policies'"),
        (lambda s: s.hold().given(a, Filled()).deliver("policy"), "no event is waiting for the policy subscriber"),
        (lambda s: s.hold().fire(a, "empty"), "the timer 'empty' of Tank/a was never armed"),
        (lambda s: s.given(a, Fill()).hold().fire(a, "empty"), "the timer 'empty' of Tank/a is not due"),
        (lambda s: s.given(a, Fill()).advance(HOUR).hold().fire(a, "empty"), "was already executed"),
        (lambda s: s.redeliver(0), "redeliver(0) would deliver nothing"),
    ],
)
def test_a_step_used_wrongly(steps, headline):
    assert headline in heading_of(steps, strict=False)[0]


@pytest.mark.parametrize(
    ("steps", "detail"),
    [
        (lambda s: s.given(a, Fill(101)), "Fill(litres=101) was rejected with Overflow(room=100)"),
        (lambda s: s.given(a, Fill(101)), "hint: to show a rejection, use when(...) and rejected(...)"),
        (lambda s: s.given(a, Filled()).clock(START - HOUR), "set it in the first step"),
        (lambda s: s.deliver("policy"), "hint: call hold() first"),
        (lambda s: s.hold().deliver("policies"), "pass one of 'projection', 'policy', 'process-manager'"),
        (lambda s: s.hold().given(a, Filled()).deliver("policy"), "hint: an event is waiting for 'projection'"),
        (lambda s: s.given(b, Fill()).hold().fire(a, "empty"), "pending there: none"),
        (lambda s: s.given(a, Fill()).hold().fire(a, "emtpy"), "pending there: 'empty'"),
        (lambda s: s.given(a, Fill()).hold().fire(a, "empty"), "it is due later, at 2026-01-01T01:00:00Z"),
        (lambda s: s.redeliver(0), "pass a count of at least 1"),
    ],
)
def test_a_step_used_wrongly_says_what_to_change(steps, detail):
    assert detail in "\n".join(heading_of(steps)[1:])


@policy
def forever(event: Emptied, ctx):
    ctx.send(a, Fill())
    ctx.send(a, Empty())


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        (lambda s: s.when(b, Inspect()), NotProvided, "call story.provide(Operator, ...)"),
        (lambda s: s.provide(Operator, 7), TypeError, "Operator must be of class str"),
        (lambda s: s.provide("Operator", "kim"), TypeError, "provide takes a ContextKey or a Service"),
        (lambda s: s.advance("1 month"), ValueError, "counts months or years"),
        (lambda s: s.when(a, Filled()), DefinitionError, "It is not a command"),
        (lambda s: s.then("a"), TypeError, "Expected a ref"),
        (lambda s: s.given(b, Fill(), Empty()), NotIdle, "In the loop: forever"),
    ],
)
def test_any_other_error_comes_through_with_the_timeline(steps, error, message):
    with raises(error, message) as raised, Story(lab(forever)) as story:
        steps(story.given(a, Filled(0)))
    [note] = raised.value.__notes__
    assert note.startswith("The story so far:\n  ✓ 1 given")
    assert "✗ 2" in note


def test_the_domains_own_error_keeps_its_frames():
    with pytest.raises(OSError, match="jammed") as raised, Story(Lab) as story:
        story.given(a, Filled(JAMMED)).when(a, Empty())
    names = [frame.name for frame in traceback.extract_tb(raised.tb)]
    assert names[-1] == "empty"
    assert "decide" not in names


def test_the_timeline_tells_what_reactions_did():
    @policy
    def cancel(event: Inspected, ctx):
        with suppress(AlreadyCancelled):
            ctx.unschedule(a, "empty")
        ctx.send(b, Empty())

    def steps(story):
        story.provide(Operator, "kim").when(a, Drip((1, 1))).when(b, Inspect()).when(a, Inspect()).when(a, Fill())

    text = str(failure_of(steps, lab(empty_in_an_hour, cancel, Tally)))
    for effect in (
        "Filled(litres=1) (2 times)",
        "empty_in_an_hour re-armed 'empty' for 2026-01-01T01:00:00Z",
        "cancel cancelled 'empty'",
        "cancel sent Empty() to Tank/b → nothing recorded",
        "cancel could not cancel 'empty': AlreadyCancelled",
        "Tally passed over Inspected of Tank/b: its instance 'b' never started",
        "Tally completed on Inspected of Tank/a",
        "Tally passed over Filled of Tank/a: its instance 'a' has completed",
    ):
        assert f"→ {effect}\n" in text + "\n"


def test_chaos_shows_a_side_effect_that_is_not_idempotent():
    def calls(chaos):
        with Story(Everything, chaos=chaos) as story:
            story.provide(Siren, (keys := []).append).given(a, Fill(), Empty())
        return len(keys), story.app.process(Tally, "a")

    assert (calls(chaos=False), calls(chaos=True)) == ((1, 1), (2, 1))


@pytest.mark.parametrize("freeze", [True, False])
def test_freeze_makes_the_wall_clock_follow_the_story_only_during_steps(freeze):
    seen = []
    with Story(Everything, freeze=freeze) as story:
        story.provide(Siren, lambda key: seen.append(datetime.now(UTC))).clock("1999-01-01T00:00:00Z")
        story.given(a, Fill()).advance("1 day").then(a, Emptied(1))
        assert datetime.now(UTC).year > 2000
    assert (seen == [datetime(1999, 1, 1, 1, tzinfo=UTC)]) is freeze
