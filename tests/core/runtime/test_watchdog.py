"""A worker whose handler hangs, and one with many failing timers."""

import time
from threading import Event, Thread

import pytest

from bounda_core import App, policy
from bounda_core._operator import Operator
from bounda_core._runtime.dispatch import watchdog, worker_lane
from tests.core.runtime.support import NEVER, Gauge, drip, wait_until
from tests.lab import HOUR, JAMMED, START, Drip, Empty, Filled, Tank, a, b, lab, raises


@pytest.fixture
def hanging(boot):
    """An app whose worker is in a handler, which returns once `app.go` is set."""
    begun, go = Event(), Event()

    @policy(lane="slow")
    def hang(event: Filled):
        begun.set()
        go.wait(60)

    with boot(hang) as app:
        app.go = go
        drip(app, Tank.ref("a\nb"), 1)
        app.start("5ms")
        begun.wait(60)
        yield app
        go.set()
        app.stop()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW", 0.05)
    monkeypatch.setattr(watchdog, "TICK", 0.01)


def test_a_delivery_that_runs_long_is_logged_once_and_noted_until_it_ends(impatient, caplog, hanging):
    wait_until(Operator(hanging).slow_deliveries)
    assert Operator(hanging).slow_deliveries()[0].what == r"hang on Filled from Tank/a\nb"
    hanging.go.set()
    wait_until(lambda: not Operator(hanging).slow_deliveries())
    [message] = [record.getMessage() for when in ("setup", "call") for record in caplog.get_records(when)]
    assert message.startswith(r"hang on Filled from Tank/a\nb has been running for")


@pytest.mark.parametrize("timeout", [0, "10 ms"])
def test_a_timeout_bounds_a_stop_and_names_what_still_runs(hanging, caplog, timeout):
    assert hanging.stop(timeout) == [r"hang on Filled from Tank/a\nb"]
    assert r"Still running: hang on Filled from Tank/a\nb" in caplog.text
    hanging.go.set()
    assert (hanging.stop(), hanging.get_lag().max_lag) == ([], 0)


def test_leaving_the_app_does_not_wait_again(hanging):
    hanging.stop(0)
    hanging.__exit__()
    assert hanging.stop(0)


def test_a_bad_timeout_is_named():
    with raises(ValueError, "timeout is a number of seconds, from 0, not -1"):
        App(lab()).stop(-1)


def test_a_slow_policy_in_a_domain_with_no_projection_keeps_its_pace(boot, caplog):
    seen = []

    @policy
    def slow(event: Filled):
        if len(seen) < 2:
            Thread(target=drip, args=[app, b, 1]).start()
            time.sleep(0.15)
        seen.append(event)

    with boot(slow) as app:
        drip(app, a, 1)
        app.start("5ms")
        wait_until(lambda: len(seen) == 3)
    assert caplog.messages == []


@pytest.mark.long
def test_a_failing_timer_whose_rest_ends_between_two_looks_is_tried_again_with_no_poll(boot, monkeypatch):
    monkeypatch.setattr(worker_lane, "_LONGEST_PAUSE", 0.3)
    monkeypatch.setattr(worker_lane, "_TIMES_AS_LONG_WITHOUT_A_WALK", 1e9)
    with boot() as app:
        drip(app, a, JAMMED)
        app.schedule(a, Empty(), at=START)
        app.start(NEVER)
        wait_until(lambda: [failure for failure in app.failures() if failure.attempts >= 4])


def test_failing_timers_are_not_read_for_each_command_and_a_new_timer_among_them_fires(boot, monkeypatch):
    # No rest ends, and no look at all timers comes due, while the test runs.
    monkeypatch.setattr(worker_lane, "_FIRST_PAUSE", 600)
    monkeypatch.setattr(worker_lane, "_LONGEST_PAUSE", 600)
    monkeypatch.setattr(worker_lane, "_TIMES_AS_LONG_WITHOUT_A_WALK", 1e9)
    gauge, tried = Gauge(), []
    app = boot(gauge.policy())
    drip(app, a, JAMMED)
    for _ in range(30):
        app.schedule(a, Empty(), at=START - HOUR)
    tries = worker_lane.WorkerLane._tries
    monkeypatch.setattr(worker_lane.WorkerLane, "_tries", lambda lane, due: tried.extend(due) or tries(lane, due))
    with app:
        app.start("5ms")
        wait_until(lambda: len(app.failures()) == 30)
        for litres in range(1, 21):
            drip(app, b, litres)
            wait_until(lambda litres=litres: litres in gauge.seen)
        assert len(tried) <= 90
        app.schedule(b, Drip((77,)), at=START - 2 * HOUR)
        wait_until(lambda: 77 in gauge.seen)
