import itertools

import pytest

from bounda_core import App, NotIdle, policy
from tests.lab import Drip, Emptied, Empty, Filled, Tank, a, lab, raises


def started(clock, *policies, drops=(1,)):
    app = App(lab(*policies), clock=clock)
    app.send(a, Drip(drops))
    return app


def test_a_loop_names_its_handlers(clock):
    @policy
    def ebb(event: Filled, ctx):
        ctx.send(a, Empty())

    @policy
    def flow(event: Emptied, ctx):
        ctx.send(a, Drip())

    with raises(NotIdle, "a chain of reactions is more than 100 deep. In the loop: ebb -> flow."):
        started(clock, ebb, flow).process_until_idle()


@policy
def count_down(event: Filled, ctx):
    if event.litres:
        ctx.send(a, Drip((event.litres - 1,)))


def test_a_chain_may_be_exactly_as_deep_as_the_limit(clock):
    assert started(clock, count_down, drops=(5,)).process_until_idle(max_iterations=5) == 6
    with pytest.raises(NotIdle):
        started(clock, count_down, drops=(6,)).process_until_idle(max_iterations=5)


@pytest.mark.long
def test_a_loop_that_multiplies_is_stopped_long_before_its_depth(clock):
    @policy
    def double(event: Filled, ctx):
        ctx.send(a, Drip((1, 1)))

    app = started(clock, double)
    with raises(NotIdle, "reactions multiply without end. In the loop: double"):
        app.process_until_idle()
    assert len(app.events()) < 100_000


def test_a_large_backlog_is_no_loop(clock):
    assert started(clock, count_down, drops=(3,) * 2000).process_until_idle(max_iterations=4) == 8000


def test_a_wide_fan_out_is_no_loop(clock):
    @policy
    def share(event: Filled, ctx):
        for number in range(4000 * (ctx.source == a)):
            ctx.send(Tank.ref(str(number)), Drip())

    assert started(clock, share).process_until_idle(max_iterations=1) == 4001


def test_a_timer_that_re_arms_for_later_is_no_loop(clock):
    due = (clock.now().replace(year=2000 + year) for year in itertools.count())

    @policy
    def again(event: Filled, ctx):
        ctx.schedule(a, Drip(), at=next(due))

    assert started(clock, again).process_until_idle(max_iterations=3) == 28


def test_a_timer_that_re_arms_for_the_same_time_is_a_loop(clock):
    @policy
    def again(event: Filled, ctx):
        ctx.schedule(a, Drip(), after="0s", command_id="x")

    with raises(NotIdle, "In the loop: again"):
        started(clock, again).process_until_idle()


def test_a_failing_handler_that_makes_a_new_call_each_time_is_a_loop(clock):
    ids = map(str, itertools.count())

    @policy
    def stray(event: Filled, ctx):
        ctx.send(Tank.ref(next(ids)), Drip())
        raise OSError

    with raises(NotIdle, "a failing handler makes a new call on every retry. In the loop: stray"):
        started(clock, stray).process_until_idle()
