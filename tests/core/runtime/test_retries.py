"""Retries, parking, and the order within a queue."""

import logging
from datetime import timedelta

import pytest

from bounda_core import DefinitionError, HandlerFailed, ProcessManager, Retry, policy
from tests.lab import START, Drip, Emptied, Empty, Fill, Filled, Outage, Tank, a, b, raises

from .support import ONCE, THRICE, Gauge, drip, listed

MINUTE = timedelta(minutes=1)
reactions = pytest.mark.parametrize("make", [Gauge.policy, Gauge.process_manager])


@reactions
@pytest.mark.parametrize(
    ("rule", "pauses"),
    [
        (Retry(4, MINUTE), [1, 2, 4]),
        (Retry(4, MINUTE, factor=1), [1, 1, 1]),
        (Retry(5, MINUTE, factor=3, max_wait=10 * MINUTE), [1, 3, 9, 10]),
        (ONCE, []),
    ],
)
def test_each_pause_follows_the_rule_and_the_last_attempt_parks(boot, clock, make, rule, pauses):
    gauge = Gauge(1)
    part = make(gauge, retry=rule)
    drip(app := boot(part), a, 1)
    app.process_until_idle()
    for attempt, minutes in enumerate(pauses, 1):
        [failure] = app.failures()
        assert (failure.status, failure.next_at) == ("retrying", clock.now() + minutes * MINUTE)
        clock.advance(minutes * MINUTE - timedelta(microseconds=1))
        (app := boot(part)).process_until_idle()
        assert len(gauge.tried) == failure.attempts == attempt
        clock.set(failure.next_at)
        app.process_until_idle()
    clock.advance("52 weeks")
    app.process_until_idle()
    [failure] = app.failures()
    assert (failure.status, failure.next_at) == ("parked", None)
    assert len(gauge.tried) == failure.attempts == rule.attempts


def test_a_pause_counts_from_the_failure_and_not_from_when_the_attempt_was_due(boot, clock):
    drip(app := boot(Gauge(1).policy(retry=THRICE)), a, 1)
    app.process_until_idle()
    clock.advance(60 * MINUTE)
    app.process_until_idle()
    assert app.failures()[0].next_at == START + 62 * MINUTE


def test_a_pause_that_outgrows_the_calendar_ends_with_it(boot, clock):
    drip(app := boot(Gauge(1).policy(retry=Retry(3, MINUTE, factor=1e300))), a, 1)
    app.process_until_idle()
    clock.advance(MINUTE)
    app.process_until_idle()
    assert app.failures()[0].next_at.year == 9999


@pytest.mark.parametrize(
    ("on", "status"), [(OSError, "retrying"), ((KeyError, OSError), "retrying"), (KeyError, "parked")]
)
def test_only_the_listed_errors_and_their_subclasses_are_retried(boot, on, status):
    drip(app := boot(Gauge(1).policy(retry=Retry(3, MINUTE, on=on))), a, 1)
    app.process_until_idle()
    assert listed(app) == [("gauge", 1, status, 0)]


@reactions
def test_only_the_handler_that_failed_runs_again(boot, clock, make):
    before, flaky, after = Gauge(), Gauge(1), Gauge()
    app = boot(make(before, "before"), make(flaky, "flaky", retry=THRICE), make(after, "after"))
    drip(app, a, 1)
    app.process_until_idle()
    flaky.refuses.clear()
    clock.advance(MINUTE)
    app.process_until_idle()
    assert (before.tried, flaky.tried, after.tried, app.failures()) == ([1], [1, 1], [1], [])


@reactions
def test_a_queue_waits_in_order_while_the_cursor_and_other_queues_move_on(boot, clock, make):
    gauge = Gauge(1, 4)
    app = boot(make(gauge, "gauge", retry=THRICE))
    for ref, litres in ((a, 1), (b, 2), (a, 3), (a, 4), (a, 5), (b, 6)):
        drip(app, ref, litres)
    app.process_until_idle()
    assert (gauge.seen, listed(app), app.get_lag().max_lag) == ([2, 6], [("gauge", 1, "retrying", 3)], 0)
    gauge.refuses.remove(1)
    clock.advance(MINUTE)
    app.process_until_idle()
    assert (gauge.seen, listed(app)) == ([2, 6, 1, 3], [("gauge", 4, "retrying", 1)])
    gauge.refuses.clear()
    drip(app, a, 7)
    clock.advance(MINUTE)
    app.process_until_idle()
    assert (gauge.seen, app.failures()) == ([2, 6, 1, 3, 4, 5, 7], [])


@pytest.mark.long
def test_a_queue_longer_than_a_batch_catches_up_ahead_of_a_new_event(boot):
    gauge = Gauge(0)
    drip(app := boot(gauge.policy(retry=ONCE)), a, *range(700))
    app.process_until_idle()
    app.skip(app.failures()[0].id)
    drip(app, a, 700)
    app.process_until_idle()
    assert gauge.seen == list(range(1, 701))


def test_a_cancel_waits_behind_the_policy_that_arms(boot, clock):
    outage = Outage()

    @policy(retry=THRICE)
    def arm(event: Filled, ctx):
        outage()
        ctx.schedule(b, Drip(), after="1 day", command_id="drip")

    @policy
    def cancel(event: Emptied, ctx):
        ctx.unschedule(b, "drip")

    app = boot(arm, cancel)
    app.send(a, Fill())
    app.send(a, Empty())
    app.process_until_idle()
    assert listed(app) == [("arm", 1, "retrying", 1)]
    outage.over = True
    clock.advance(MINUTE)
    app.process_until_idle()
    assert (app.timers(), app.failures()) == ([], [])


def test_process_managers_do_not_wait_for_each_other_or_for_policies(boot):
    healthy = Gauge()
    app = boot(Gauge(1).policy(retry=ONCE), Gauge(1).process_manager(retry=ONCE), healthy.process_manager("Healthy"))
    drip(app, a, 1, 2)
    app.process_until_idle()
    assert (healthy.seen, listed(app)) == ([1, 2], [("gauge", 1, "parked", 1), ("Gauge", 1, "parked", 1)])


def test_a_handler_with_no_rule_that_fails_while_its_queue_catches_up_blocks_that_queue_alone(boot):
    plain = Gauge(2)
    app = boot(Gauge(1).policy(retry=ONCE), plain.policy("plain"))
    drip(app, a, 1, 2, 3)
    app.process_until_idle()
    app.skip(app.failures()[0].id)
    drip(app, b, 4)
    with raises(HandlerFailed, "plain failed on Filled(litres=2) from Tank/a"):
        app.process_until_idle()
    assert (plain.seen, listed(app)) == ([1, 4], [("plain", 2, "blocking", 2)])
    lag = app.get_lag().subscribers["policy"]
    assert (lag.lag, [failure.handler for failure in lag.failures]) == (0, ["plain"])
    plain.refuses.clear()
    app.process_until_idle()
    assert (plain.seen, app.failures()) == ([1, 4, 2, 3], [])


@reactions
def test_a_handler_with_a_rule_is_not_repeated_for_a_later_one_that_blocks(boot, make):
    careful, blocker = Gauge(), Gauge(1)
    drip(app := boot(make(careful, "careful", retry=THRICE), make(blocker, "blocker")), a, 1, 2)
    app.poll()
    app.poll()
    blocker.refuses.clear()
    app.process_until_idle()
    assert (careful.tried, blocker.seen) == ([1, 2], [1, 2])


@pytest.mark.long
@pytest.mark.parametrize("run", ["poll", "process_until_idle"])
@pytest.mark.parametrize("count", [1, 600])
def test_retries_go_before_a_timer_that_is_due_with_them(boot, clock, run, count):
    outage, timers_left = Outage(), []

    @policy(retry=THRICE)
    def look(event: Filled, ctx):
        if ctx.source == a:
            outage()
            timers_left.append(len(app.timers()))

    drip(app := boot(look), a, *[1] * count)
    app.schedule(b, Drip(), after=MINUTE)
    app.process_until_idle()
    outage.over = True
    clock.advance(MINUTE)
    getattr(app, run)()
    assert (timers_left, app.timers()) == ([1] * count, [])


def test_attempts_count_recorded_failures_under_one_idempotency_key(boot, clock):
    runs, errors = [], [OSError(), KeyboardInterrupt(), OSError(), OSError(), OSError()]

    @policy(retry=THRICE)
    def pump(event: Filled, ctx):
        if ctx.source == a:
            runs.append((ctx.attempt, ctx.last_attempt, ctx.idempotency_key))
            ctx.send(b, Drip())
            raise errors.pop(0)

    drip(app := boot(pump), a, 1)
    app.process_until_idle()
    clock.advance(MINUTE)
    with pytest.raises(KeyboardInterrupt):
        app.process_until_idle()
    app.process_until_idle()
    clock.advance(2 * MINUTE)
    app.process_until_idle()
    app.retry(app.failures()[0].id)
    app.process_until_idle()
    assert [run[:2] for run in runs] == [(1, False), (2, False), (2, False), (3, True), (1, False)]
    assert (len({run[2] for run in runs}), app.events(b)) == (1, [Filled(1)])


def test_with_no_rule_no_attempt_is_the_last(boot):
    runs = []

    @policy
    def plain(event: Filled, ctx):
        runs.append((ctx.attempt, ctx.last_attempt))
        raise OSError

    drip(app := boot(plain), a, 1)
    app.poll()
    app.poll()
    assert runs == [(1, False), (2, False)]


def test_each_key_of_a_list_is_a_delivery_with_its_own_queue_and_idempotency_key(boot, clock):
    outage, done = Outage(), []
    keys = {1: ["x", "y/z", "x"], 2: None, 3: [], 4: ("y/z", "x")}
    manager = ProcessManager("Shares", initial=int, retry=THRICE)

    @manager.on(key=lambda recorded: keys[recorded.event.litres])
    def add(state, event: Filled, ctx):
        ctx.send(Tank.ref("c"), Empty())
        if ctx.key == "x":
            outage()
        done.append((ctx.key, ctx.idempotency_key))
        return state + event.litres

    drip(app := boot(manager), a, 1, 2, 3, 4)
    app.process_until_idle()
    assert (app.process(manager, "x"), app.process(manager, "y/z")) == (None, 5)
    assert listed(app) == [("Shares", 1, "retrying", 1)]
    outage.over = True
    clock.advance(MINUTE)
    boot(manager).process_until_idle()
    assert (app.process(manager, "x"), app.process(manager, "a")) == (5, None)
    assert ([key for key, _ in done], len({key for _, key in done})) == (["y/z", "y/z", "x", "x"], 4)


def test_what_waits_behind_the_delivery_that_completes_a_process_is_passed_over(boot, clock):
    outage, manager = Outage(), ProcessManager("Once", initial=int, retry=THRICE)

    @manager.on
    def finish(state, event: Filled, ctx):
        ctx.complete()
        outage()
        return state + event.litres

    drip(app := boot(manager), a, 1, 2)
    app.process_until_idle()
    outage.over = True
    clock.advance(MINUTE)
    app.process_until_idle()
    assert (app.process(manager, "a"), app.failures()) == (1, [])


@pytest.mark.parametrize(("bad", "error"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: ["x", 7], "TypeError")])
def test_a_key_function_that_fails_blocks_even_under_a_rule(boot, bad, error):
    manager = Gauge().process_manager(key=lambda recorded: bad() if recorded.position == 1 else "x", retry=THRICE)
    drip(app := boot(manager), a, 1, 2)
    with raises(HandlerFailed, error):
        app.process_until_idle()
    assert listed(app) == [("Gauge", 1, "blocking", 1)]
    app.skip(app.failures()[0].id)
    app.process_until_idle()
    assert app.process(manager, "x") == "2"


def test_a_policy_has_no_key(boot):
    @policy
    def curious(event: Filled, ctx):
        print(ctx.key)

    drip(app := boot(curious), a, 1)
    with raises(HandlerFailed, "curious (a policy) read ctx.key") as caught:
        app.process_until_idle()
    assert isinstance(caught.value.__cause__, DefinitionError)


def test_a_retry_is_logged_as_a_warning_and_a_parking_as_an_error_with_its_traceback(boot, clock, caplog):
    drip(app := boot(Gauge(1).policy(retry=Retry(2, MINUTE))), a, 1)
    app.process_until_idle()
    clock.advance(MINUTE)
    app.process_until_idle()
    what = "gauge failed on Filled(litres=1) from Tank/a: ConnectionError: cannot read 1"
    assert caplog.record_tuples == [
        ("bounda_core", logging.WARNING, f"{what}. Attempt 2 is due at 2026-01-01T00:01:00Z"),
        ("bounda_core", logging.ERROR, f"{what}. It is parked, as failure {app.failures()[0].id}"),
    ]
    assert caplog.records[1].exc_info[0] is ConnectionError


def test_a_queue_keeps_its_order_when_its_front_is_skipped_in_the_middle_of_a_batch(boot):
    class Meddling(Gauge):
        def read(self, litres):
            super().read(litres)
            if litres == 4:
                app.skip(app.failures()[0].id)

    gauge = Meddling(1)
    drip(app := boot(gauge.policy(retry=ONCE)), a, 1)
    app.process_until_idle()
    for ref, litres in ((b, 2), (a, 3), (b, 4), (a, 5)):
        drip(app, ref, litres)
    app.process_until_idle()
    assert (gauge.seen, app.failures()) == ([2, 4, 3, 5], [])
