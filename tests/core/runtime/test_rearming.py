"""A handler that cancels a timer, arms that id again and then fails ends with exactly that timer."""

from contextlib import suppress

import pytest

from bounda_core import AlreadyCancelled, AlreadyExecuted, NotScheduled, Retry, policy
from tests.lab import HOUR, START, Drip, Filled, a, b

from .support import drip

rules = pytest.mark.parametrize("rule", [None, Retry(5, "1 minute")])


def rearming(rule, caught, runs):
    @policy(retry=rule)
    def postpone(event: Filled, ctx):
        if ctx.source == a:
            runs.append("began")
            with suppress(*caught):
                ctx.unschedule(b, "drip")
            ctx.schedule(b, Drip((2,)), after="5 hours", command_id="drip")
            if runs == ["began"]:
                raise OSError
            runs.append("ended")

    return postpone


def poll_each_hour(app, times):
    for _ in range(times):
        app.poll()
        app.clock.advance(HOUR)


@rules
@pytest.mark.parametrize("before", ["pending", "cancelled", "executed", "never armed"])
def test_the_new_timer_outlives_the_repeat_whatever_was_under_its_id(boot, rule, before):
    app = boot(rearming(rule, (NotScheduled, AlreadyCancelled, AlreadyExecuted), runs := []))
    if before != "never armed":
        app.schedule(b, Drip(()), after="0s" if before == "executed" else "1 day", command_id="drip")
        app.unschedule(b, "drip") if before == "cancelled" else app.poll()
    drip(app, a, 1)
    poll_each_hour(app, 2)
    assert runs == ["began", "began", "ended"]
    assert [(timer.command, timer.at) for timer in app.timers()] == [(Drip((2,)), START + 5 * HOUR)]


@rules
def test_a_recalled_cancel_that_escapes_succeeds_in_the_next_run_and_spares_the_new_timer(boot, rule):
    app = boot(rearming(rule, (), runs := []))
    app.schedule(b, Drip(()), after="1 day", command_id="drip")
    drip(app, a, 1)
    poll_each_hour(app, 2)
    assert app.failures()[0].error.startswith("AlreadyCancelled")
    poll_each_hour(app, 1)
    assert (runs, app.failures()) == (["began", "began", "began", "ended"], [])
    assert [(timer.command, timer.at) for timer in app.timers()] == [(Drip((2,)), START + 5 * HOUR)]
