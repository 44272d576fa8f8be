"""A receipt's position, and waiting for the projections to reach it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bounda_core import App, DefinitionError, HandlerFailed, Projection, StoreError, policy
from bounda_core._runtime.app import runtime_of
from bounda_core._runtime.operations import waiting
from bounda_core._runtime.operations.rebuild import rebuild
from tests.core.stores.processes import store_at
from tests.lab import Drip, Emptied, Empty, Fill, Filled, Intake, a, b, intake, lab, raises

from .support import NEVER, Gauge, wait_until

LONG = "1 minute"


def has_waiters(app, count):
    return len(waiting._poller_of(runtime_of(app).environment)._goals) == count


def intake_of_version(version):
    projection = Projection("Intake", row=int, version=version)

    @projection.on
    def count(rows, event: Filled):
        rows["all"] = rows.get("all", 0) + event.litres

    return projection


def test_a_receipt_has_the_position_of_its_instances_last_event(boot):
    app = boot()
    assert app.send(a, Empty()).position == 0
    assert app.send(a, Drip((1, 2))).position == 2
    assert app.send(b, Fill()).position == 3
    assert app.send(a, Drip(())).position == 2
    assert boot().send(a, Drip(())).position == 2


@pytest.mark.parametrize(("drops", "position"), [((1, 2), 4), ((), 2)])
def test_a_repeat_has_the_first_position(boot, drops, position):
    app = boot()
    app.send(b, Fill())
    app.send(a, Fill())
    first = app.send(a, Drip(drops), command_id="x")
    app.send(a, Fill())
    assert first.position == position
    assert boot().send(a, Drip(drops), command_id="x") == first


def test_a_reaction_gets_the_position_too(boot):
    positions = []

    @policy
    def pass_on(event: Filled, ctx):
        if ctx.source == a:
            positions.append(ctx.send(b, Drip((1, 1))).position)

    app = boot(pass_on)
    app.send(a, Fill())
    app.process_until_idle()
    assert positions == [3]


def test_it_returns_once_another_app_has_projected_the_write(boot):
    web, worker = boot(Intake), boot(Intake)
    receipt = web.send(a, Fill(7))
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(web.wait_for, receipt, timeout=LONG)
        wait_until(lambda: has_waiters(web, 1))
        worker.process_until_idle()
        waited.result()
    assert web.query(intake, "a") == 7
    wait_until(lambda: "bounda-poller" not in [thread.name for thread in threading.enumerate()])


def test_a_projection_that_takes_no_such_event_reaches_it_too(boot):
    empties = Projection("Empties", row=int)

    @empties.on
    def note(rows, event: Emptied): ...

    with boot(empties) as app:
        app.start(NEVER)
        app.wait_for(app.send(a, Fill()), empties, timeout=LONG)
        assert app.get_lag().subscribers["projection"].current_position == 1


@pytest.mark.parametrize("timeout", [0, "0 seconds", "5 milliseconds"])
def test_a_timeout_says_what_is_behind(boot, timeout):
    app = boot(Intake)
    app.wait_for(app.send(a, Empty()), timeout=timeout)
    with raises(TimeoutError, "Intake is at 0. The events are stored. See that a worker runs"):
        app.wait_for(app.send(a, Fill()), timeout=timeout)
    app.process_until_idle()
    app.wait_for(1, timeout=timeout)
    with raises(TimeoutError, "The store's last event is at 1, so check where that position came from"):
        app.wait_for(10**30, timeout=timeout)


def test_only_a_failure_of_those_projections_at_or_before_the_position_counts(boot):
    gauge = Gauge(2)
    readings = gauge.projection()
    app = boot(Intake, readings, Gauge(1).policy())
    app.send(a, Drip((1, 2, 3)))
    app.poll()
    app.wait_for(1, timeout=0)
    app.wait_for(3, Intake, timeout=0)
    for position in (2, 3):
        with raises(HandlerFailed, "Readings failed on Filled(litres=2) from Tank/a") as failure:
            app.wait_for(position, timeout=NEVER)
        assert isinstance(failure.value.__cause__, ConnectionError)
    # It may be about to get through.
    app.retry(app.failures()[0].id)
    with pytest.raises(TimeoutError):
        app.wait_for(3, readings, timeout=0)


def test_a_failure_ends_a_wait_that_is_under_way(boot):
    readings = Gauge(1).projection()
    web, worker = boot(readings), boot(readings)
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(web.wait_for, web.send(a, Fill()), timeout=LONG)
        wait_until(lambda: has_waiters(web, 1))
        worker.poll()
        with raises(HandlerFailed, "ConnectionError: cannot read 1"):
            waited.result()


def test_waiters_share_their_looks_and_each_leaves_at_its_own_position(boot, monkeypatch):
    app = boot(Intake)
    lookers = []
    look = waiting._look
    monkeypatch.setattr(waiting, "_look", lambda it: lookers.append(threading.current_thread().name) or look(it))
    with ThreadPoolExecutor(40) as pool:
        waits = [pool.submit(app.wait_for, 1 + number % 2, timeout=LONG) for number in range(40)]
        wait_until(lambda: has_waiters(app, 40))
        for left in (20, 0):
            app.send(a, Fill())
            app.process_until_idle()
            wait_until(lambda left=left: has_waiters(app, left))
    assert [wait.result() for wait in waits] == [None] * 40
    assert len([name for name in lookers if name != "bounda-poller"]) == 40


def test_closing_the_store_ends_a_wait(place):
    with ThreadPoolExecutor() as pool:
        with App(lab(Intake), store=store_at(place)) as app:
            waited = pool.submit(app.wait_for, 1, timeout=LONG)
            wait_until(lambda: has_waiters(app, 1))
        with raises(StoreError, "is closed"):
            waited.result()


def test_the_old_rows_count_during_a_rebuild_by_hand(boot):
    app = boot(Intake)
    app.send(a, Drip((1, 2)))
    app.process_until_idle()
    looks = []
    runtime = runtime_of(app)
    rebuild(runtime, runtime.environment.wiring.tables[0], lambda *_: looks.append(app.wait_for(2, timeout=0)))
    assert looks == [None]


def test_rows_of_an_older_form_count_only_once_they_are_rebuilt(boot):
    old = boot(intake_of_version(1))
    old.send(a, Fill())
    old.process_until_idle()
    new = boot(intake_of_version(2))
    with raises(TimeoutError, "Intake has rows of another release, which a worker of this one must rebuild"):
        new.wait_for(1, timeout=0)
    new.process_until_idle()
    new.wait_for(1, timeout=0)


def test_a_rebuild_that_fails_at_a_later_event_ends_the_wait(boot):
    old = boot(Gauge().projection("Intake"))
    old.send(a, Drip((1, 2)))
    old.process_until_idle()
    failing = Projection("Intake", row=int, version=2)

    @failing.on
    def note(rows, event: Filled):
        rows["x"] = 1 // (2 - event.litres)

    new = boot(failing)
    new.poll()
    with raises(HandlerFailed, "ZeroDivisionError"):
        new.wait_for(1, timeout=NEVER)


def test_rows_of_a_newer_form_count_while_its_worker_runs(boot):
    old = boot(intake_of_version(1))
    old.send(a, Fill())
    old.process_until_idle()
    new = boot(intake_of_version(2))
    new.process_until_idle()
    new.start("5 milliseconds")
    try:
        old.wait_for(old.send(a, Fill()), timeout=LONG)
    finally:
        new.stop()
    with raises(TimeoutError, "has rows of another release"):
        old.wait_for(2, timeout=0)


def test_a_handler_may_not_wait(boot):
    @policy
    def impatient(event: Filled):
        app.wait_for(app.send(b, Fill()), timeout=NEVER)

    app = boot(Intake, impatient)
    app.send(a, Fill())
    app.poll()
    assert "impatient (a policy) called wait_for" in app.failures()[0].error


def test_wrong_arguments():
    app = App(lab(Intake))
    with raises(TypeError, "takes the receipt of a send, or a position, not ScheduleReceipt"):
        app.wait_for(app.schedule(a, Empty(), after="1 hour"))
    with raises(TypeError, "A position must be a whole number, not True"):
        app.wait_for(True)
    with raises(ValueError, "A position must be at least 0, not -1"):
        app.wait_for(-1)
    with raises(DefinitionError, "does not have '1 second' in projections="):
        app.wait_for(0, "1 second")
    with raises(ValueError, "timeout is a number of seconds, from 0, not -1"):
        app.wait_for(0, timeout=-1)
