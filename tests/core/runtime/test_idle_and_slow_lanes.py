"""What a worker does about lanes that have nothing to do, and about a reaction that should have a lane."""

import time

import pytest

from bounda_core import App, Lane, ManualClock, policy
from bounda_core._runtime.dispatch import late_timers, lookout, worker_lane
from tests.lab import HOUR, JAMMED, START, Drip, Empty, Filled, a, b, lab

from .support import ONCE, THRICE, Gauge, drip, wait_until


def count_calls(monkeypatch, cls, name):
    calls = []
    method = getattr(cls, name)
    monkeypatch.setattr(cls, name, lambda self: calls.append(self) or method(self))
    return calls


def test_an_idle_lane_does_not_poll_even_with_deliveries_that_are_parked_or_due_later(boot, monkeypatch):
    sweeps = count_calls(monkeypatch, worker_lane.WorkerLane, "sweep_once")
    polls = count_calls(monkeypatch, lookout.Lookout, "_lanes_with_work")
    pair = Lane("later", concurrency=2)
    with boot(Gauge(1).policy("p", lane="parked", retry=ONCE), Gauge(1).policy("q", lane=pair, retry=THRICE)) as app:
        drip(app, a, 1)
        app.process_until_idle()
        app.start("1 ms")
        wait_until(lambda: len(polls) > 30)
    # Each sweeps as it starts, and again once PostgreSQL's listener has begun.
    assert len([lane for lane in sweeps if lane.name]) <= 4


@pytest.mark.parametrize("lane", ["mail", Lane("mail", concurrency=2)])
def test_an_idle_lane_hears_of_another_apps_event_and_retry_and_of_a_clock_that_moves(boot, clock, lane):
    gauge = Gauge(1)
    parts = [gauge.policy(lane=lane, retry=THRICE)]
    with boot(*parts) as app:
        app.start("2 ms")
        other = boot(*parts)
        drip(other, a, 1)
        wait_until(app.failures)
        clock.advance("1 minute")
        wait_until(lambda: app.failures()[0].attempts == 2)
        gauge.refuses.clear()
        other.retry(app.failures()[0].id)
        wait_until(lambda: gauge.seen == [1])


def log_of_a_slow_policy(monkeypatch, caplog, timer, at, lane=None):
    monkeypatch.setattr(late_timers, "LATE", 0.01)
    monkeypatch.setattr(worker_lane, "_MOST_PROJECTION_DELAY", 0)

    @policy(lane=lane)
    def dawdle(event: Filled, ctx):
        if ctx.source == a:
            time.sleep(0.03)

    with App(lab(dawdle), clock=ManualClock(START)) as app:
        drip(app, b, JAMMED)
        app.schedule(b, timer, at=at)
        if timer == Empty():
            app.poll()
        drip(app, a, 1, 2, 3)
        app.start()
        wait_until(lambda: not app.get_lag().max_lag)
    return [message for message in caplog.messages if "dawdle" in message]


def test_a_slow_policy_that_makes_a_timer_late_is_named_once_with_the_remedy(monkeypatch, caplog):
    [message] = log_of_a_slow_policy(monkeypatch, caplog, Drip(()), START - HOUR)
    assert message.startswith("A timer is 3600.0 s late, because dawdle has run for")
    assert 'Give it a lane of its own, with lane="name"' in message


@pytest.mark.parametrize(
    ("timer", "at", "lane"),
    [(Drip(()), START + HOUR, None), (Empty(), START - HOUR, None), (Drip(()), START - HOUR, "own")],
)
def test_it_is_not_blamed_for_a_timer_that_is_not_due_or_fails_or_is_in_another_lane(
    monkeypatch, caplog, timer, at, lane
):
    assert log_of_a_slow_policy(monkeypatch, caplog, timer, at, lane) == []
