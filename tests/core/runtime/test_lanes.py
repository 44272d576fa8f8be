"""Named lanes, and deploys that add, remove and move handlers."""

import threading

import pytest

from bounda_core import HandlerFailed, Projection, policy
from tests.lab import Filled, Intake, Tank, a, b, intake, intakes, raises

from .support import NEVER, ONCE, THRICE, Gauge, drip, listed, wait_until

reactions = pytest.mark.parametrize("make", [Gauge.policy, Gauge.process_manager])
moves = pytest.mark.parametrize(("old", "new"), [(None, "mail"), ("mail", None), ("mail", "post")])


def lags(app):
    return {name: subscriber.lag for name, subscriber in app.get_lag().subscribers.items()}


@pytest.mark.parametrize("run", ["poll", "process_until_idle"])
def test_one_thread_takes_the_main_lane_and_then_the_others_as_first_declared(boot, run):
    order = []

    def noting(name):
        gauge = Gauge()
        gauge.read = lambda litres: order.append((name, threading.current_thread()))
        return gauge

    policies = [noting(str(lane)).policy(f"in_{lane}", lane=lane) for lane in ("z", None, "m")]
    drip(app := boot(*policies, noting("z too").process_manager(lane="z")), a, 1)
    getattr(app, run)()
    assert order == [(name, threading.current_thread()) for name in ("None", "z", "z too", "m")]


def test_a_blocked_lane_has_its_own_lag_and_stops_no_other(boot):
    main, other = Gauge(), Gauge()
    app = boot(Intake, Gauge(1).policy("mail", lane="mail"), main.policy(), other.process_manager(lane="pay"))
    drip(app, a, 1, 2)
    with raises(HandlerFailed, "mail failed on Filled(litres=1)"):
        app.process_until_idle()
    assert lags(app) == {"projection": 0, "policy": 0, "process-manager": 0, "policy:mail": 2, "process-manager:pay": 0}
    assert [failure.handler for failure in app.get_lag().subscribers["policy:mail"].failures] == ["mail"]
    assert main.seen == other.seen == [1, 2]


@pytest.mark.parametrize("slow_lane", ["slow", None])
def test_a_lane_runs_while_a_handler_of_another_does_not_return(boot, slow_lane):
    entered, leave, quick = threading.Event(), threading.Event(), Gauge()

    @policy(lane=slow_lane)
    def slow(event: Filled):
        entered.set()
        assert leave.wait(60)

    before = set(threading.enumerate())
    with boot(slow, quick.policy(lane=None if slow_lane else "quick")) as app:
        app.start(NEVER)
        drip(app, a, 1)
        assert entered.wait(60)
        drip(app, a, 2)
        wait_until(lambda: quick.seen == [1, 2])
        assert sum(thread.name.startswith("bounda-worker") for thread in set(threading.enumerate()) - before) == 2
        leave.set()
    assert set(threading.enumerate()) <= before


def test_a_named_lane_sees_no_event_before_the_healthy_projections(boot):
    broken, totals = Projection("Broken", row=int), []

    @broken.on
    def fail(rows, event: Filled):
        raise OSError

    @policy(lane="mail")
    def look(event: Filled, ctx):
        totals.append(ctx.query(intake, "a"))

    with boot(Intake, broken, look) as app:
        app.start(NEVER)
        for _ in range(50):
            drip(app, a, 1)
        wait_until(lambda: len(totals) == 50)
    assert all(total >= number for number, total in enumerate(totals, 1))


@pytest.mark.parametrize("rule", [None, ONCE])
def test_a_queue_in_a_named_lane_waits_for_a_projection_that_is_new(boot, rule):
    drip(app := boot(Gauge(1).policy(retry=ONCE, lane="mail"), Gauge(2).policy("look", lane="mail")), a, 1, 2)
    app.process_until_idle()
    app.skip(app.failures()[0].id)
    app.poll()
    boot(Gauge().policy(lane="mail"), Gauge(2).policy("look", retry=rule, lane="mail")).poll()
    app.retry(app.failures()[0].id)
    new, totals, looked = Projection("New", row=int), [], threading.Event()
    size = new.query(lambda rows: len(rows))

    @new.on
    def note(rows, event: Filled):
        # Only a lane that runs too early ends this wait before its time.
        looked.wait(0.05)
        rows[str(event.litres)] = 0

    @policy(retry=rule, lane="mail")
    def look(event: Filled, ctx):
        totals.append(ctx.query(size))
        looked.set()

    with boot(new, Gauge().policy(lane="mail"), look) as app:
        app.start(NEVER)
        wait_until(looked.is_set)
    assert totals == [2]


@reactions
@pytest.mark.parametrize("lane", [None, "mail"])
def test_a_new_handler_starts_where_the_main_cursor_stood_when_its_domain_opened_the_store(boot, make, lane):
    old, gauge = boot(), Gauge()
    drip(old, a, 1)
    old.process_until_idle()
    drip(old, a, 2)
    new = boot(make(gauge, lane=lane))
    drip(old, a, 3)
    old.process_until_idle()
    assert (old.get_lag().max_lag, new.get_lag().max_lag) == (0, 2)
    new.process_until_idle()
    assert gauge.seen == [2, 3]


@reactions
@pytest.mark.parametrize("lane", [None, "mail"])
def test_after_a_rollback_a_handler_carries_on_where_it_stopped_and_others_repeat_nothing(boot, make, lane):
    steady, gauge = Gauge(), Gauge()
    old, new = boot(make(steady, "steady")), boot(make(steady, "steady"), make(gauge, lane=lane))
    for litres, app in enumerate([new, old, old, new, old, new]):
        drip(app, a, litres)
        app.process_until_idle()
    assert steady.seen == gauge.seen == list(range(6))


def test_a_delivery_whose_turn_has_come_and_whose_handler_is_missing_is_listed_as_blocking(boot):
    first, second = Gauge(1), Gauge()
    old, new = boot(first.policy(retry=ONCE)), boot(first.policy(retry=ONCE), second.policy("second"))
    drip(new, a, 1, 2)
    new.process_until_idle()
    old.skip(old.failures()[0].id)
    old.process_until_idle()
    assert (listed(old), new.failures()) == ([("second", 1, "blocking", 2)], [])
    assert "the domain Lab has no second" in old.failures()[0].error
    new.process_until_idle()
    assert (first.seen, second.seen) == ([2], [1, 2])


def test_retiring_a_handler_frees_what_waited_behind_it_and_forgets_its_place(boot):
    gone, stays = Gauge(1), Gauge()
    drip(app := boot(gone.policy("gone", retry=ONCE), stays.policy()), a, 1, 2)
    app.process_until_idle()
    drip(app := boot(stays.policy()), a, 3)
    app.retire("gone", force=True)
    app.process_until_idle()
    assert (stays.seen, app.failures()) == ([1, 2, 3], [])
    drip(app := boot(gone.policy("gone"), stays.policy()), a, 4)
    app.process_until_idle()
    assert gone.seen == [4]


def test_a_retired_projection_that_returns_counts_nothing_twice(boot):
    drip(app := boot(Intake), a, 1)
    app.process_until_idle()
    boot().retire("Intake")
    (app := boot(Intake)).process_until_idle()
    assert app.query(intakes) == {"a": 1}


def test_only_a_handler_that_the_store_knows_and_the_domain_lacks_can_be_retired(boot):
    boot(Gauge().policy("gone", lane="mail"), Gauge().policy())
    app = boot(Gauge().policy())
    with raises(LookupError, "The domain Lab still has gauge"):
        app.retire("gauge")
    for name in ("goon", ""):
        with raises(LookupError, "Those that it knows and the domain lacks: gone."):
            app.retire(name)


@reactions
@moves
@pytest.mark.parametrize("rule", [None, THRICE])
def test_a_handler_takes_its_failures_and_its_order_to_another_lane(boot, clock, make, old, new, rule):
    gauge = Gauge(2)
    drip(app := boot(make(gauge, "gauge", retry=rule, lane=old)), a, 1, 2, 3)
    app.poll()
    [before] = app.failures()
    drip(app := boot(make(gauge, "gauge", retry=rule, lane=new)), a, 4)
    app.poll()
    assert [(failure.id, failure.waiting) for failure in app.failures()] == [(before.id, 2)]
    gauge.refuses.clear()
    clock.advance("1 minute")
    app.process_until_idle()
    assert (gauge.seen, app.failures(), app.get_lag().max_lag) == ([1, 2, 3, 4], [], 0)


@moves
@pytest.mark.parametrize(("earlier", "later"), ["ab", "ba"])
def test_policies_that_move_together_still_wait_for_each_other(boot, old, new, earlier, later):
    follower = Gauge()
    for litres, lane in enumerate((old, new), 1):
        drip(app := boot(Gauge(1).policy(earlier, retry=ONCE, lane=lane), follower.policy(later, lane=lane)), a, litres)
        app.process_until_idle()
    assert (follower.seen, listed(app)) == ([], [(earlier, 1, "parked", 3)])


def test_a_policy_that_leaves_a_lane_no_longer_waits_behind_its_old_neighbour(boot):
    stuck, mover = Gauge(1).policy("stuck", retry=ONCE), Gauge()
    drip(app := boot(stuck, mover.policy()), a, 1, 2)
    app.process_until_idle()
    (app := boot(stuck, mover.policy(lane="mail"))).process_until_idle()
    assert (mover.seen, listed(app)) == ([1, 2], [("stuck", 1, "parked", 1)])


def test_a_handler_that_blocks_and_is_then_given_a_rule_gets_all_its_attempts(boot):
    gauge = Gauge(1)
    drip(app := boot(gauge.policy()), a, 1)
    drip(app, b, 2)
    for _ in range(4):
        app.poll()
    (app := boot(gauge.policy(retry=THRICE))).process_until_idle()
    assert ([(failure.status, failure.attempts) for failure in app.failures()], gauge.seen) == ([("retrying", 1)], [2])


@pytest.mark.long
@reactions
@moves
def test_two_workers_that_disagree_about_lanes_and_handlers_lose_and_double_nothing(boot, clock, make, old, new):
    class Flaky(Gauge):
        def read(self, litres):
            self.refuses = {litres} if litres % 7 == 0 and litres not in self.tried else set()
            super().read(litres)

    mover, steady, added = Flaky(), Gauge(), Gauge()
    older = boot(Intake, make(mover, "mover", retry=THRICE, lane=old), make(steady, "steady", lane=old))
    newer = boot(
        Intake, make(mover, "mover", retry=THRICE, lane=new), make(steady, "steady", lane=old), make(added, "added")
    )
    try:
        older.start("1 ms")
        newer.start("1 ms")
        for litres in range(90):
            drip((older, newer)[litres % 2], Tank.ref(str(litres % 3)), litres)
            clock.advance("10 seconds")
            wait_until(lambda litres=litres: litres % 10 or litres in mover.tried or older.failures())
        wait_until(lambda: clock.advance("1 minute") or all(len(g.seen) >= 90 for g in (mover, steady, added)))
    finally:
        older.stop()
        newer.stop()
    newer.process_until_idle()
    for gauge in (mover, steady, added):
        assert sorted(gauge.seen, key=lambda litres: litres % 3) == sorted(range(90), key=lambda litres: litres % 3)
    assert newer.failures() == []


@pytest.mark.long
@moves
@pytest.mark.usefixtures("hasty_threads")
def test_policies_that_two_workers_move_to_and_fro_stay_in_step(boot, old, new):
    gauge = Gauge()
    older, newer = (boot(gauge.policy("one", lane=lane), gauge.policy("two", lane=lane)) for lane in (old, new))
    try:
        older.start("1 ms")
        newer.start("1 ms")
        for litres in range(0, 200, 2):
            drip((older, newer)[litres % 4 // 2], a, litres, litres + 1)
            wait_until(lambda litres=litres: len(gauge.seen) >= 2 * litres)
        wait_until(lambda: len(gauge.seen) >= 400)
    finally:
        older.stop()
        newer.stop()
    assert gauge.seen == sorted([*range(200)] * 2)
