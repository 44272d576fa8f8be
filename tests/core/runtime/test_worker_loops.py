"""The worker stops reactions that keep causing each other, and nothing else."""

from datetime import UTC, datetime

import pytest

from bounda_core import App, policy
from tests.lab import HOUR, Drip, Emptied, Empty, Filled, Intake, Tank, a, b, intake, lab, raises

from .support import NEVER, THRICE, Gauge, drip, wait_until

LIMIT = 10


def echo(**options):
    @policy(**options)
    def again(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(a, Drip())

    return [again]


def through_a_timer(**when):
    @policy
    def again(event: Filled, ctx):
        if ctx.source == a:
            ctx.schedule(a, Drip(), **{name: value(ctx) for name, value in when.items()})

    return [again]


def across_lanes():
    @policy(lane="ebb")
    def ebb(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(a, Empty())

    @policy(lane="flow")
    def flow(event: Emptied, ctx):
        ctx.send(a, Drip())

    return [ebb, flow]


LOOPS = {
    "direct": echo(),
    "with a retry rule": echo(retry=THRICE),
    "in a named lane": echo(lane="echo"),
    "through timers with no delay": through_a_timer(after=lambda ctx: "0s"),
    "through timers for now": through_a_timer(at=lambda ctx: ctx.now),
    "across lanes": across_lanes(),
}


def stopped(app):
    wait_until(lambda: app.failures() or len(app.events()) > 30 * LIMIT)
    [failure] = app.failures()
    return failure


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_is_stopped_logged_and_listed_and_a_skip_ends_it(store, caplog, loop):
    with App(lab(Intake, *LOOPS[loop]), store=store) as app:
        app.start(NEVER, max_iterations=LIMIT)
        drip(app, a, 1)
        failure = stopped(app)
        count = len(app.events())
        assert (failure.status, count < 2 * LIMIT) == ("blocking", True)
        assert failure.error.startswith(
            "NotIdle: The app never becomes idle: a chain of reactions is more than 10 deep"
        )
        app.schedule(b, Drip(), after="0s")
        wait_until(lambda: app.query(intake, "b"))
        assert [(found.id, found.attempts) for found in app.failures()] == [(failure.id, 1)]
        app.skip(failure.id)
        wait_until(lambda: app.get_lag().max_lag == 0)
        assert (len(app.events()), app.failures(), app.timers()) == (count + 1, [], [])
    assert caplog.text.count("failed on") == 1
    assert "In the loop: " in caplog.text


@pytest.mark.parametrize("how", ["retry", "new worker"])
def test_a_stopped_loop_gets_another_go_from_a_retry_or_a_new_worker(boot, how):
    with boot(*echo()) as app:
        app.start(NEVER, max_iterations=LIMIT)
        drip(app, a, 1)
        first = stopped(app)
        assert len(app.events()) == LIMIT + 2
        if how == "retry":
            app.retry(first.id)
        else:
            app.stop()
            app.start(NEVER, max_iterations=LIMIT)
        wait_until(lambda: [failure.id != first.id for failure in app.failures()] == [True])
        assert len(app.events()) == 2 * LIMIT + 3


def test_a_loop_that_multiplies_is_stopped(clock):
    @policy
    def double(event: Filled, ctx):
        ctx.send(a, Drip((1, 1)))

    with App(lab(double), clock=clock) as app:
        app.start(NEVER, max_iterations=30)
        drip(app, a, 1)
        wait_until(app.failures)
        assert "reactions multiply without end" in app.failures()[0].error


def test_the_limit_is_at_least_one(boot):
    with raises(ValueError, "max_iterations must be at least 1, not 0"):
        boot().start(max_iterations=0)


@pytest.mark.long
def test_a_large_backlog_of_short_chains_is_no_loop(boot):
    @policy
    def count_down(event: Filled, ctx):
        if event.litres:
            ctx.send(Tank.ref("c"), Drip((event.litres - 1,)))

    gauge = Gauge()
    with boot(count_down, gauge.policy(lane="mail")) as app:
        drip(app, a, *[2] * 200, *[0] * 4000)
        app.start(NEVER, max_iterations=2)
        wait_until(lambda: len(gauge.seen) == 4600 or app.failures())
        assert app.failures() == []


@pytest.mark.parametrize("overdue", [False, True])
def test_a_heartbeat_is_no_loop(store, overdue):
    @policy
    def beat(event: Filled, ctx):
        if overdue:
            ctx.schedule(a, Drip((event.litres + 1,)), at=datetime(2000, 1, 1, tzinfo=UTC) + event.litres * HOUR)
        else:
            ctx.schedule(a, Drip(), after="1 ms")

    with App(lab(beat), store=store) as app:
        app.start(NEVER, max_iterations=LIMIT)
        drip(app, a, 1)
        wait_until(lambda: len(app.events()) > 5 * LIMIT or app.failures())
        assert app.failures() == []
