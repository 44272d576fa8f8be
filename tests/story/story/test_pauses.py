"""A delivery that stops between two of its calls."""

import asyncio
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest

from bounda_core import DefinitionError, ProcessManager, policy
from bounda_story import Story, StoryFailure
from tests.lab import Drip, Fill, Filled, Intake, Siren, Tank, a, b, empty_in_an_hour, lab, raises

from .outside import Bills, Books, biller, reacting
from .told import failure_of, heading_of

c = Tank.ref("c")


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


def copy_level(ctx):
    # It has an id, since a second run may see another level.
    ctx.send(c, Drip((ctx.state(b).level,)), command_id=ctx.idempotency_key)
    ctx.send(c, Fill(ctx.state(b).level))


Copying = reacting(copy_level)


def paused(story, after=1, **options):
    return story.hold().given(a, Fill()).deliver("policy", pause_after=after, **options)


@pytest.mark.parametrize("options", [{}, {"chaos": True}, {"freeze": True}])
@pytest.mark.parametrize("finish", [Story.resume, Story.release, lambda story: story.restart().deliver("policy")])
def test_a_command_lands_between_two_calls(store, options, finish):
    with Story(Copying, store=store, **options) as story:
        paused(story, 2).then(c, Filled(0)).given(b, Fill(5))
        finish(story).then(c, Filled(5))


def test_calls_are_counted_over_the_handlers_of_the_event_and_include_services():
    with Story(reacting(copy_level, biller(), empty_in_an_hour), strict=False) as story:
        paused(story.provide(Bills, books := Books()), 5).scheduled(a)
        assert len(books.bills) == 1
        assert len(story.resume().app.timers(a)) == 1


def test_the_frozen_clock_moves_during_a_pause():
    hours = []

    def tell_the_time(ctx):
        hours.append(datetime.now(UTC).hour)
        ctx.state(a)
        hours.append(datetime.now(UTC).hour)

    with Story(reacting(tell_the_time), freeze=True) as story:
        paused(story).advance("3 hours").resume()
    assert hours == [0, 3]


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_no_handler_gets_past_a_crash(store, caught):
    count = ProcessManager("Count", initial=int)

    @count.on
    def stubborn(state, event: Filled, ctx):
        for _ in range(2 if ctx.source == a else 0):
            with suppress(caught):
                ctx.send(b, Fill())
        return state + 1

    with Story(lab(count), store=store) as story:
        story.hold().given(a, Fill()).deliver("process-manager", pause_after=1).resume(crash=True).then(b, Filled())
        assert (story.app.process(count, "a"), story.app.failures()) == (None, [])
        story.deliver("process-manager").then(b, Filled())
        assert story.app.process(count, "a") == 1


def test_other_lanes_move_during_a_pause_and_can_pause_too(store):
    with Story(reacting(copy_level, biller(lane="bills")), store=store, strict=False) as story:
        paused(story.provide(Bills, Books())).deliver("policy", lane="bills", pause_after=1)
        assert story.resume(lane="bills").app.get_lag().subscribers["policy:bills"].lag == 0
        story.then(c).resume().then(c, Filled(0), Filled(0))


@pytest.mark.parametrize(
    ("steps", "headline"),
    [
        (lambda s: paused(s, 5), "step 3: the delivery made 4 calls, so it could not pause after call 5"),
        (lambda s: paused(s, 0), "step 3: pause_after= is the number of a call, from 1, not 0"),
        (lambda s: paused(s, crash=True), "step 3: deliver takes crash= or pause_after=, not both"),
        (
            lambda s: s.hold().given(a, Fill()).deliver("projection", pause_after=1),
            "step 3: a projection makes no calls",
        ),
        (lambda s: s.resume(), "step 1: nothing is paused, so there is nothing to resume"),
        (lambda s: paused(s).resume(lane="bills"), "step 4: nothing is paused in the lane 'bills'"),
        (lambda s: paused(s).deliver("projection"), "step 4: deliver must wait, because react is paused"),
        (lambda s: paused(s).fire(a, "x"), "step 4: fire must wait, because react is paused"),
        (lambda s: paused(s).redeliver(), "step 4: redeliver must wait, because react is paused"),
        (
            lambda s: (
                paused(s.provide(Bills, Books()))
                .given(b, Fill())
                .deliver("policy", lane="bills")
                .deliver("policy", lane="bills")
            ),
            "step 7: the lane 'bills' must wait: the projections have not had its next event",
        ),
    ],
)
def test_a_pause_that_is_used_wrongly(steps, headline):
    assert heading_of(steps, reacting(copy_level, Intake, biller(lane="bills")))[0].startswith(headline)


def test_the_timeline_shows_the_pause_and_the_crash():
    failure = str(failure_of(lambda story: paused(story).resume(crash=True).then(a, Filled()), Copying))
    assert "→ react is paused on Filled of Tank/a, after call 1" in failure
    assert "→ react crashed on Filled of Tank/a, which is still next" in failure


def test_the_end_of_a_story_resumes_and_checks_what_that_records():
    assert heading_of(paused, Copying)[0] == "at the end: 2 events were recorded that no then checked"


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_error_in_the_test_ends_the_paused_delivery(store, error):
    story = paused(Story(Copying, store=store))
    with pytest.raises(error), story:
        raise error
    assert story.app.events(c) == []
    assert story.app.process_until_idle() == 3


def test_what_a_paused_delivery_raises_reaches_the_test():
    @policy
    def quit(event: Filled, ctx):
        ctx.state(a)
        raise SystemExit

    with pytest.raises(SystemExit), Story(lab(quit)) as story:
        paused(story).resume()


def test_the_app_refuses_to_dispatch_rather_than_wait_for_ever():
    with Story(Copying, strict=False) as story:
        with raises(DefinitionError, "while a delivery is paused. Call story.resume() first"):
            paused(story).app.process_until_idle()
        assert story.resume().app.process_until_idle() == 3


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="It needs signals.")
@pytest.mark.parametrize("calls", [True, False])
def test_an_interrupt_ends_a_delivery_that_loops_on_its_way_to_a_pause(calls):
    def loop(ctx):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            if calls:
                ctx.state(a)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), Story(reacting(loop)) as story:
            story.hold().when(a, Fill()).deliver("policy", pause_after=10**9)
    finally:
        signal.signal(signal.SIGINT, usual)


def test_a_fake_that_is_tied_to_its_thread_works():
    def sound_twice(ctx):
        ctx[Siren]("INSERT INTO sounds VALUES (1)")
        ctx[Siren]("INSERT INTO sounds VALUES (2)")

    with closing(sqlite3.connect(":memory:")) as database, Story(reacting(sound_twice)) as story:
        database.execute("CREATE TABLE sounds (number)")
        paused(story.provide(Siren, database.execute))
        assert database.execute("SELECT * FROM sounds").fetchall() == [(1,)]
        story.resume()
        assert database.execute("SELECT * FROM sounds").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_deliveries_pause_inside_event_loops_of_their_own(crash, in_a_loop):
    async def sound(name):
        await asyncio.sleep(0)
        heard.append(name)

    def sounder(lane):
        @policy(name=lane, lane=lane)
        def sound_twice(event: Filled, ctx):
            async def both():
                await ctx[Siren](f"{lane} 1")
                await ctx[Siren](f"{lane} 2")

            asyncio.run(both())

        return sound_twice

    def tell():
        on_interrupt = signal.getsignal(signal.SIGINT)
        with Story(lab(sounder("x"), sounder("y"))) as story:
            paused(story.provide(Siren, sound), lane="x").deliver("policy", lane="y", pause_after=1)
            assert signal.getsignal(signal.SIGINT) is on_interrupt
            story.resume(lane="x").resume(crash, lane="y")
            assert heard == ["x 1", "y 1", "x 2", *["y 2"] * (not crash)]
            story.deliver("policy", lane="y", pause_after=2).resume() if crash else None

    async def tell_async():
        tell()
        await asyncio.sleep(0)

    heard = []
    asyncio.run(tell_async()) if in_a_loop else tell()


def test_after_a_call_from_another_thread_a_delivery_pauses_before_its_next():
    def sound_and_copy(ctx):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ctx[Siren], "sound").result()
        ctx.send(c, Fill(ctx.state(b).level))

    with Story(reacting(sound_and_copy)) as story:
        paused(story.provide(Siren, (heard := []).append)).given(b, Fill(5))
        assert heard == ["sound"]
        story.resume().then(c, Filled(5))


def test_a_delivery_is_resumed_on_the_thread_that_paused_it():
    with Story(Copying, strict=False) as story, ThreadPoolExecutor(1) as pool:
        with raises(StoryFailure, "a delivery must be resumed on the thread that paused it"):
            pool.submit(paused(story).resume).result()
        story.resume().then(c, Filled(0), Filled(0))
