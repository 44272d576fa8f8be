"""Async handlers in stories and races."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import suppress
from unittest.mock import ANY, AsyncMock, call

import anyio
import pytest

from bounda_core import DefinitionError, Service
from bounda_story import Attempt, Fault, Race, RaceFailure, Story, StoryFailure
from tests.core.runtime.support import THRICE
from tests.core.runtime.test_async_handlers import c, on_a
from tests.lab import Fill, Filled, Overflow, a, b, lab, raises


class Meter:
    """Like a real client, it belongs to the loop on which it was first used."""

    def __init__(self):
        self.readings = []
        self.loop = None

    async def read(self, tank: str, key: str = "") -> int:
        self.loop = self.loop or asyncio.get_running_loop()
        assert self.loop is asyncio.get_running_loop()
        await asyncio.sleep(0)
        self.readings.append(tank)
        return 4

    def label(self) -> str:
        return "m-1"


Meters = Service("Meters", Meter)


async def copy_the_reading(ctx):
    await ctx.send(b, Fill(await ctx[Meters].read("a", key=ctx.idempotency_key)))


async def read_both(ctx):
    async def one(tank):
        await ctx.send(tank, Fill(await ctx[Meters].read(tank.id, key=ctx.idempotency_key_for(tank.id))))

    async with asyncio.TaskGroup() as group:
        group.create_task(one(b))
        group.create_task(one(c))


def outage(**options):
    with Story(lab(on_a(copy_the_reading, retry=THRICE)), **options) as story:
        story.stub(Meters, Meter()).inject(Fault(Meters, "read", TimeoutError(), lost_reply=True))
        story.when(a, Fill()).failed(TimeoutError).then(a, Filled())
        story.restart().advance("1 minute").then(b, Filled(4)).called(Meters, call.read("a", key=ANY))


@pytest.mark.parametrize("options", [{}, {"chaos": True}, {"freeze": True}])
def test_an_async_policy_meets_stubs_and_faults(options):
    outage(**options)


@pytest.mark.parametrize("run", [lambda test: asyncio.run(test()), anyio.run])
def test_the_same_story_runs_in_an_async_test(run):
    async def test():
        task = asyncio.current_task()
        outage()
        await asyncio.sleep(0)
        assert asyncio.current_task() is task

    run(test)


async def an_answer(tank, key):
    return 4


@pytest.mark.parametrize("answer", [4, an_answer, AsyncMock(return_value=4), lambda tank, key: 4])
def test_an_answer_may_be_async_or_not(answer):
    with Story(lab(on_a(copy_the_reading))) as story:
        story.stub(Meters, read=answer).when(a, Fill()).then(a, Filled()).then(b, Filled(4))
        story.called(Meters, call.read("a", key=ANY))


class Returning:
    def read(self, tank: str, key: str) -> Awaitable[int]: ...


class Holding:
    read: Callable[[str, str], Awaitable[int]]


@pytest.mark.parametrize("cls", [Returning, Holding])
def test_a_method_that_is_annotated_as_awaitable_is_async(cls):
    service = Service("Meters", cls)

    async def work(ctx):
        await ctx.send(b, Fill(await ctx[service].read("a", "k")))

    with Story(lab(on_a(work))) as story:
        story.stub(service, read=4).given(a, Fill()).state(b, level=4)


def test_a_lost_reply_takes_effect_when_a_plain_method_returns_the_coroutine():
    class Decorated(Meter):
        def read(self, tank, key):
            return super().read(tank, key)

    meter = Decorated()
    with Story(lab(on_a(copy_the_reading, retry=THRICE))) as story:
        story.provide(Meters, meter).inject(Fault(Meters, "read", TimeoutError(), lost_reply=True))
        story.given(a, Fill()).failed(TimeoutError).advance("1 minute").then(b, Filled(4))
    assert meter.readings == ["a", "a"]


def test_a_fake_that_is_tied_to_the_storys_thread_works():
    connection = sqlite3.connect(":memory:")

    async def work(ctx):
        await ctx.send(b, Fill(*connection.execute("SELECT 3").fetchone()))

    with Story(lab(on_a(work))) as story:
        story.given(a, Fill()).state(b, level=3)
    connection.close()


async def spin():
    while True:
        await asyncio.sleep(0)


@pytest.mark.parametrize("hang", [lambda: asyncio.sleep(3600), spin])
def test_a_timeout_ends_a_call_that_hangs_even_in_frozen_time(hang):
    async def work(ctx):
        async with asyncio.timeout(0.002):
            await copy_the_reading(ctx)

    with Story(lab(on_a(work, retry=THRICE)), freeze=True) as story:
        story.stub(Meters, read=lambda tank, key: hang()).given(a, Fill()).failed(TimeoutError)
        story.stub(Meters, read=4).advance("1 minute").then(b, Filled(4))


def test_a_slow_machine_sets_off_no_timeout():
    async def work(ctx):
        async with asyncio.timeout(0.001):
            sum(range(300_000))
            await ctx.send(b, Fill())

    with Story(lab(on_a(work))) as story:
        story.given(a, Fill()).state(b, level=1)


def test_a_handler_may_wait_for_a_thread():
    async def work(ctx):
        await ctx.send(b, Fill(await asyncio.to_thread(len, "abc")))

    with Story(lab(on_a(work))) as story:
        story.given(a, Fill()).state(b, level=3)


def test_a_forgotten_await_fails_the_story():
    async def of_ctx(ctx):
        ctx.send(b, Fill())

    async def of_a_service(ctx):
        ctx[Meters].read("a")

    with raises(StoryFailure, "called ctx.send at line"), Story(lab(on_a(of_ctx))) as story:
        story.given(a, Fill())
    with raises(StoryFailure, "and never awaited it"), Story(lab(on_a(of_a_service))) as story:
        story.stub(Meters, read=4).given(a, Fill())


def test_a_task_that_gather_leaves_behind_shows_as_it_would_with_a_real_store():
    async def work(ctx):
        async def fill(litres):
            await ctx.send(b, Fill(litres))

        with suppress(Overflow):
            await asyncio.gather(fill(101), fill(1))

    with raises(StoryFailure, "fill could still use ctx"), Story(lab(on_a(work))) as story:
        story.given(a, Fill())


def test_calls_that_gather_leaves_behind_are_all_made():
    async def work(ctx):
        with suppress(Overflow):
            await asyncio.gather(ctx.send(b, Fill(101)), *(ctx.send(b, Fill()) for _ in range(100)))

    with Story(lab(on_a(work))) as story:
        story.given(a, Fill()).state(b, level=100)


def test_a_task_that_a_handler_leaves_ends_with_the_story():
    tasks = []

    async def work(ctx):
        tasks.append(asyncio.create_task(asyncio.sleep(3600)))

    with Story(lab(on_a(work))) as story:
        story.given(a, Fill())
        assert not tasks[0].done()
    assert tasks[0].cancelled()


def test_ctrl_c_in_a_task_comes_through_as_itself():
    async def interrupt():
        raise KeyboardInterrupt

    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(interrupt())

    with pytest.raises(KeyboardInterrupt), Story(lab(on_a(work))) as story:
        story.given(a, Fill())
    outage()


def test_a_pause_stops_every_task_of_its_handler_while_other_lanes_use_the_loop():
    meter = Meter()
    with Story(lab(on_a(read_both, lane="one"), on_a(copy_the_reading, name="copy", lane="two"))) as story:
        story.provide(Meters, meter).hold().when(a, Fill()).then(a, Filled())
        story.deliver("policy", lane="one", pause_after=1).deliver("policy", lane="two", pause_after=1)
        assert (meter.readings, story.app.events()) == (["b", "a"], [Filled()])
        story.resume(lane="one").then(b, Filled(4)).then(c, Filled(4))
        story.resume(lane="two").then(b, Filled(4))


def test_waiting_for_a_lock_of_a_paused_handler_fails_and_says_so(monkeypatch):
    lock = asyncio.Lock()

    async def work(ctx):
        async with lock:
            await ctx.state(b)

    monkeypatch.setattr("bounda_core._testing.event_loop._MOST_IDLE_SECONDS_IN_A_PAUSE", 0.01)
    domain = lab(on_a(work, lane="one"), on_a(work, name="other", lane="two"))
    with raises(StoryFailure, "while another was paused"), Story(domain) as story:
        story.hold().given(a, Fill()).deliver("policy", lane="one", pause_after=1).deliver("policy", lane="two")


def test_a_handler_pauses_after_a_plain_method_too():
    steps = []

    async def work(ctx):
        steps.append(ctx[Meters].label())

    with Story(lab(on_a(work))) as story:
        story.provide(Meters, Meter()).hold().given(a, Fill()).deliver("policy", pause_after=1)
        assert steps == []
    assert steps == ["m-1"]


@pytest.mark.parametrize("after", [1, 2, 3, 4])
def test_a_crash_gets_through_a_task_group_and_any_except(after):
    async def work(ctx):
        with suppress(BaseException):
            await read_both(ctx)
        await ctx.send(b, Fill(9))

    with Story(lab(on_a(work))) as story:
        story.provide(Meters, Meter()).hold().when(a, Fill()).then(a, Filled())
        story.deliver("policy", pause_after=after).resume(crash=True)
        assert len(story.app.events()) == 1 + max(0, after - 2)
        story.release().then(b, Filled(4), Filled(9)).then(c, Filled(4))


@pytest.mark.parametrize("search", ["exhaust", "explore"])
def test_a_race_finds_check_then_act(search):
    async def top_up(ctx):
        if not (await ctx.state(b)).level:
            await ctx.send(b, Fill(10))

    def only_when_empty(app):
        return app.events(b) != [Filled(5), Filled(10)]

    race = Race(lab(on_a(top_up)), attempts=[Attempt(a, Fill()), Attempt(b, Fill(5))], always=[only_when_empty])
    with pytest.raises(RaceFailure) as failure:
        getattr(race, search)()
    assert "pause_after=1" in failure.value.story


@pytest.mark.parametrize(("search", "size"), [("exhaust", 10_000), ("explore", 15)])
def test_a_race_with_crashes_pauses_and_faults_passes_a_sound_task_group(search, size):
    race = Race(
        lab(on_a(read_both, retry=THRICE)),
        given=lambda story: story.provide(Meters, Meter()),
        attempts=[Attempt(a, Fill())],
        faults=[Fault(Meters, "read", TimeoutError(), lost_reply=True)],
        interruptions=1,
        at_end=[lambda app: app.events(b) == app.events(c) == [Filled(4)]],
    )
    assert getattr(race, search)(size).runs > 1


def test_a_failure_shows_the_handlers_frames():
    async def broken(ctx):
        raise DefinitionError("no")

    with pytest.raises(StoryFailure) as failure, Story(lab(on_a(broken))) as story:
        story.given(a, Fill())
    frames = pytest.ExceptionInfo.from_exception(failure.value.__cause__).traceback
    assert [frame.name for frame in frames] == ["react", "broken"]
