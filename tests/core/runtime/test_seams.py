"""Observers, interceptors, and knowing which reaction is running."""

import asyncio
import contextvars
import logging
import sys
from pathlib import Path

import bounda_core
from bounda_core import App, Retry, policy
from bounda_core._testing.interceptors import Interceptor
from bounda_story import Attempt, Race, Story
from bounda_story._story.story import runner_of
from tests.lab import Drip, Empty, Fill, Filled, Intake, Lab, Outage, Siren, a, b, intake, lab


@policy(retry=Retry(attempts=1))
def give_up(event: Filled):
    Outage()()


def test_a_parking_is_logged_in_a_story_too(caplog):
    with caplog.at_level(logging.WARNING), Story(lab(give_up), strict=False) as story:
        story.when(a, Fill()).failed(ConnectionError).parked(give_up)
    assert ["It is parked, as failure 1" in message for message in caplog.messages] == [True]


def test_a_search_logs_nothing(caplog):
    def scene(story):
        story.given(a, Fill()).failed(ConnectionError).parked(give_up)

    with caplog.at_level(logging.WARNING):
        Race(lab(give_up), given=scene, attempts=[Attempt(a, Empty())], may_park=[give_up]).exhaust()
    assert caplog.messages == []


def test_every_call_goes_through_the_interceptors_as_a_value():
    class Listing(Interceptor):
        async def perform(self, proceed, call):
            calls.append(type(call).__name__)
            return await proceed(call)

    @policy
    def busy(event: Filled, ctx):
        if ctx.source == a and ctx.at == ctx.now:
            ctx.send(b, Drip())
            ctx.schedule(b, Empty(), after="1 hour", command_id="x")
            ctx.unschedule(b, "x")
            ctx[Siren](ctx.state(b).level + ctx.query(intake, "a"))

    calls, heard = [], []
    with Story(lab(Intake, busy), strict=False) as story:
        runner_of(story).stage.intercept_with(Listing())
        story.stub(Siren, heard.append).when(a, Fill())
    assert " ".join(calls) == "GetEventTime GetNow Send Schedule Unschedule GetService GetState RunQuery CallService"
    assert heard == [2]


def test_what_a_reaction_sends_from_a_task_of_its_own_has_it_as_its_cause():
    @policy
    def relay(event: Filled, ctx):
        if ctx.source == a:
            asyncio.run(asyncio.to_thread(app.send, b, Drip()))

    app = App(lab(relay))
    app.send(a, Drip())
    app.process_until_idle()
    assert app.history(b)[0].caused_by == ("relay", 1)


def test_a_context_that_outlives_its_reaction_is_no_longer_inside_it():
    @policy
    def start_a_task(event: Filled):
        contexts.append(contextvars.copy_context())

    app, contexts = App(lab(start_a_task)), []
    app.send(a, Drip())
    app.process_until_idle()
    contexts[0].run(app.send, b, Drip())
    assert (contexts[0].run(app.process_until_idle), app.history(b)[0].caused_by) == (1, None)


def test_a_drain_whose_policy_arms_a_timer_stays_within_sixteen_files(monkeypatch):
    # Other tests import it, and an app then looks whether it is set up.
    monkeypatch.delitem(sys.modules, "opentelemetry.sdk", raising=False)
    # The first use of a class works out how to copy it.
    (first := App(Lab)).send(a, Fill()), first.process_until_idle()
    app, files = App(Lab), set()
    app.send(a, Fill())
    usual = sys.getprofile()
    sys.setprofile(lambda frame, event, argument: files.add(Path(frame.f_code.co_filename)))
    try:
        app.process_until_idle()
    finally:
        sys.setprofile(usual)
    assert len(app.timers()) == 1
    assert len([file for file in files if file.is_relative_to(Path(bounda_core.__file__).parent)]) <= 16
