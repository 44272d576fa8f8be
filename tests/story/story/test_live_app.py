import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient

from bounda_core import App, AsyncApp, NotProvided, policy
from bounda_story import Story, StoryFailure
from bounda_story._report.coverage import shown
from bounda_story._story.story import runner_of
from tests.core.runtime.support import ONCE, Gauge
from tests.core.runtime.test_async_handlers import on_a
from tests.lab import (
    HOUR,
    START,
    Emptied,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Intake,
    Lab,
    Operator,
    Overflow,
    a,
    b,
    intake,
    lab,
    raises,
)


def test_a_send_is_a_when_that_drains_and_counts_in_coverage():
    with Story(Lab) as story:
        app = story.live_app
        assert isinstance(app, App)
        assert (app.send(a, Fill(3)).events, app.query(intake, "a")) == ([Filled(3)], 3)
        with pytest.raises(Overflow):
            app.send(a, Fill(99))
        story.then(a, Filled(3)).restart().advance("1 hour").then(a, Emptied(3))
        assert (app.clock.now(), app.state(a).level, story.live_app) == (START + HOUR, 0, app)
    runner = runner_of(story)
    assert [(step.kind, step.outcome) for step in runner.steps()[:2]] == [("when", "passed")] * 2
    assert {"Fill -> Filled", "Fill -> Overflow"} <= set(shown(runner))


def test_its_rejection_may_still_be_checked():
    with Story(Lab) as story:
        with suppress(Overflow):
            story.live_app.send(a, Fill(101))
        story.rejected(Overflow(100))


def test_its_events_must_be_checked():
    with raises(StoryFailure, "Filled(litres=1)  (from step 1)"), Story(Lab) as story:
        story.live_app.send(a, Fill())


def test_a_context_that_the_story_provides_does_not_hide_one_that_the_code_forgets():
    with Story(Lab) as story:
        story.provide(Operator, "kim")
        with pytest.raises(NotProvided):
            story.live_app.send(a, Inspect())
        story.live_app.send(a, Inspect(), context={Operator: "ada"})
        story.then(a, Inspected("ada"))
    assert runner_of(story).problem is None
    assert "the sender got NotProvided" in runner_of(story).timeline()


def test_failures_of_sends_in_a_row_are_claimed_after_the_last():
    with Story(lab(Gauge(1).policy(retry=ONCE))) as story:
        story.live_app.send(a, Fill(1))
        story.live_app.send(b, Fill(2))
        story.failed(ConnectionError).parked("gauge").then(a, Filled(1)).then(b, Filled(2))


def test_a_failed_step_fails_the_story_even_if_the_framework_swallows_it():
    with raises(StoryFailure, "was rejected, and nothing claimed that"), Story(Lab) as story:
        story.when(a, Fill(101))
        with suppress(Exception):
            story.live_app.send(b, Fill())
        story.rejected(Overflow)


def test_start_stop_and_with_do_nothing(store):
    with Story(Lab, store=store) as story:
        with story.hold().live_app as app:
            app.start()
            app.send(a, Fill())
            assert (story.app._worker, app.query(intake, "a"), app.stop()) == (None, None, [])
        story.release().then(a, Filled()).query(intake, 1, "a")


def test_waiting_never_sleeps():
    with Story(Lab) as story:
        app = story.live_app
        app.wait_for(app.send(a, Fill(), metadata={"request": "r-1"}), Intake, timeout="1 week")
        assert app.read()[0].metadata == {"request": "r-1"}
        story.then(a, Filled()).hold()
        with pytest.raises(TimeoutError, match="Intake is at 1"):
            app.wait_for(app.send(a, Fill()), Intake, timeout="1 week")
        story.release().then(a, Filled())


def test_a_timeout_that_production_would_refuse_is_refused():
    with Story(Lab) as story, raises(TypeError, "None is not a duration"):
        story.live_app.wait_for(0, timeout=None)


def test_threads_take_turns_across_restarts():
    def endpoint(number):
        story.live_app.send(a, Fill())
        return story.live_app.query(intake, "a")

    with Story(lab(Intake, on_a(lambda ctx: ctx.send(b, Fill()))), chaos=True) as story:
        with ThreadPoolExecutor(4) as pool:
            assert max(pool.map(endpoint, range(20))) == 20
        story.then(a, *[Filled()] * 20).then(b, *[Filled()] * 20)


def test_a_handler_may_call_back_through_it():
    @policy
    async def webhook(event: Filled, ctx):
        if ctx.source == a:
            await AsyncApp(story.live_app).send(b, Fill(2))

    with Story(lab(Intake, webhook)) as story:
        story.live_app.send(a, Fill())
        story.then(a, Filled()).then(b, Filled(2)).query(intake, 2, "b")


def web_for(plain):
    app = AsyncApp(plain)

    @asynccontextmanager
    async def lifespan(web):
        async with app:
            await app.start()
            yield

    web = FastAPI(lifespan=lifespan)

    @web.post("/fill/{litres}")
    async def fill(litres: int):
        try:
            await app.send(a, Fill(litres))
        except Overflow:
            raise HTTPException(409) from None
        return await app.query(intake, "b")

    return web


Copying = lab(Intake, on_a(lambda ctx: ctx.send(b, Fill(2))))


def test_async_endpoints_under_a_test_client():
    with Story(Copying, chaos=True) as story:
        with TestClient(web_for(story.live_app)) as client:
            assert (client.post("/fill/3").json(), client.post("/fill/99").status_code) == (2, 409)
        story.then(a, Filled(3)).then(b, Filled(2))


def test_async_endpoints_in_an_async_test():
    async def test():
        with Story(Copying) as story:
            transport = httpx2.ASGITransport(web_for(story.live_app))
            async with httpx2.AsyncClient(transport=transport, base_url="http://test") as client:
                await asyncio.gather(client.post("/fill/3"), client.post("/fill/3"))
            story.when(a, Fill()).then(a, Filled(3), Filled(3), Filled()).then(b, *[Filled(2)] * 3)

    asyncio.run(test())
