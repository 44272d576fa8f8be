"""What an operator sees in `failures()`, and does with `retry` and `skip`."""

import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    AlreadyCancelled,
    App,
    Command,
    Event,
    HandlerFailed,
    SQLiteStore,
    policy,
)
from tests.lab import HOUR, JAMMED, START, Drip, Empty, Fill, Filled, Intake, a, b, intakes, lab, raises

from .support import NEVER, ONCE, THRICE, Gauge, drip, listed, wait_until

reactions = pytest.mark.parametrize("make", [Gauge.policy, Gauge.process_manager])


subscribers = pytest.mark.parametrize("make", [Gauge.policy, Gauge.process_manager, Gauge.projection])


def test_another_app_sees_all_about_a_failure(boot):
    part = Gauge(1).policy(retry=THRICE)
    drip(app := boot(part), a, 1, 2)
    app.process_until_idle()
    [failure] = boot(part).failures()
    assert (failure.handler, failure.event, failure.source) == ("gauge", Filled(1), a)
    assert (failure.error, failure.attempts, failure.waiting) == ("ConnectionError: cannot read 1", 1, 1)
    assert (failure.status, failure.next_at) == ("retrying", START + HOUR / 60)
    assert failure.traceback.startswith("Traceback (most recent call last):\n")
    assert failure.traceback.endswith(
        'raise ConnectionError(f"cannot read {litres}")\nConnectionError: cannot read 1\n'
    )
    assert "_runtime" not in failure.traceback
    assert app.get_lag().subscribers["policy"].failures == []


def test_a_traceback_shows_the_cause_and_the_members_of_a_group(boot):
    @policy(retry=ONCE)
    def wrap(event: Filled):
        raise ExceptionGroup("two tasks failed", [KeyError("first"), OSError("second")]) from ValueError("the root")

    drip(app := boot(wrap), a, 1)
    app.process_until_idle()
    for text in ("ValueError: the root", "KeyError: 'first'", "OSError: second"):
        assert text in app.failures()[0].traceback


def test_failures_are_listed_by_when_they_first_failed(boot, clock):
    app = boot(Gauge(1, 3).policy(retry=THRICE), Gauge(2).process_manager(retry=ONCE))
    for ref, litres in ((a, 1), (a, 2), (b, 3)):
        drip(app, ref, litres)
        app.process_until_idle()
        clock.advance("40 seconds")
    assert [failure.event.litres for failure in app.failures()] == [1, 2, 3]


@subscribers
def test_a_blocking_failure_keeps_its_id_and_skipping_it_gives_up_only_that_delivery(boot, make):
    gauge, other = Gauge(2), Gauge()
    app = boot(make(gauge, "gauge"), make(other, "other"))
    drip(app, a, 1, 2, 3)
    app.poll()
    [first] = app.failures()
    app.poll()
    [second] = app.failures()
    assert (second.id, second.status, second.attempts, second.next_at) == (first.id, "blocking", 2, None)
    app.skip(first.id)
    assert app.failures() == []
    app.process_until_idle()
    assert (gauge.seen, other.seen, len(app.events()), app.get_lag().max_lag) == ([1, 3], [1, 2, 3], 3, 0)


@reactions
def test_all_that_a_blocked_cursor_holds_up_is_counted_as_waiting(boot, make):
    before, after = Gauge(), Gauge()
    app = boot(make(before, "before"), make(Gauge(1), "blocker"), make(after, "after"))
    drip(app, a, 1)
    app.poll()
    assert (after.seen, listed(app)) == ([], [("blocker", 1, "blocking", 1)])
    drip(app, b, 2)
    app.send(b, Empty())
    assert listed(app) == [("blocker", 1, "blocking", 4)]


def test_a_blocked_projection_holds_up_only_its_own_deliveries(boot):
    drip(app := boot(Gauge(1).projection(), Intake), a, 1, 2, 3)
    app.poll()
    assert (listed(app), app.query(intakes)) == ([("Readings", 1, "blocking", 2)], {"a": 6})


def test_skipping_one_key_of_a_list_leaves_the_others_their_event(boot):
    tries = []

    class Picky(Gauge):
        def read(self, litres):
            tries.append(litres)
            if len(tries) == 2:
                raise OSError

    manager = Picky().process_manager(key=lambda recorded: ["x", "y", "z"])
    drip(app := boot(manager), a, 1, 2)
    app.poll()
    app.skip(app.failures()[0].id)
    app.process_until_idle()
    assert [app.process(manager, key) for key in "xyz"] == ["1 2", "2", "1 2"]


def test_a_skipped_event_leaves_no_rows_even_after_a_rebuild(boot):
    projection = (gauge := Gauge(2)).projection()
    keys = projection.query(lambda rows: list(rows))
    drip(app := boot(projection), a, 1, 2, 3)
    app.poll()
    app.skip(app.failures()[0].id)
    app.process_until_idle()
    assert app.query(keys) == ["1", "3"]
    gauge.refuses.clear()
    app.rebuild(projection)
    assert app.query(keys) == ["1", "3"]


@reactions
@pytest.mark.parametrize("rule", [ONCE, THRICE])
@pytest.mark.parametrize(("action", "seen"), [("retry", [1, 2]), ("skip", [2])])
def test_the_dispatcher_carries_out_what_another_app_asks_for(boot, make, rule, action, seen):
    part = make(gauge := Gauge(1), retry=rule)
    drip(app := boot(part), a, 1, 2)
    app.process_until_idle()
    gauge.refuses.clear()
    getattr(boot(part), action)(app.failures()[0].id)
    assert gauge.seen == []
    app.process_until_idle()
    assert (gauge.seen, app.failures()) == (seen, [])


@subscribers
@pytest.mark.parametrize(("action", "seen"), [("retry", [1, 2]), ("skip", [2])])
def test_the_worker_carries_out_an_operators_wish_without_a_poll(boot, make, action, seen):
    gauge = Gauge(1)
    with boot(make(gauge) if make is Gauge.projection else make(gauge, retry=ONCE)) as app:
        app.start(NEVER)
        drip(app, a, 1, 2)
        wait_until(app.failures)
        [failure] = app.failures()
        if action == "skip":
            app.skip(failure.id)
        else:
            app.stop()
            gauge.refuses.clear()
            app.retry(failure.id)
            app.start(NEVER)
        wait_until(lambda: 2 in gauge.seen)
    assert gauge.seen == seen


@pytest.mark.parametrize("rule", [None, THRICE])
def test_a_skip_that_comes_while_the_handler_runs_stands(boot, clock, rule):
    tried = []

    @policy(retry=rule)
    def slow(event: Filled):
        tried.append(event.litres)
        if event.litres == 1:
            for failure in operator.failures():
                operator.skip(failure.id)
            raise OSError

    app, operator = boot(slow), boot(slow)
    drip(app, a, 1, 2)
    for _ in range(3):
        app.poll()
        clock.advance(HOUR)
    assert (tried, app.failures()) == ([1, 1, 2], [])


@pytest.mark.parametrize("action", ["retry", "skip"])
def test_only_the_id_of_a_listed_failure_is_known(boot, action):
    drip(app := boot(Gauge(1, 3).policy(retry=ONCE)), a, 1, 2, 3)
    app.process_until_idle()
    [failure] = app.failures()
    for id in (failure.id + 1, 0, -1, 2**70, str(failure.id), True, None):
        with raises(LookupError, "There is no failure with the id"):
            getattr(app, action)(id)
    app.skip(failure.id)
    app.process_until_idle()
    with raises(LookupError, "It may have been mended or skipped"):
        getattr(app, action)(failure.id)


@pytest.fixture
def jammed(boot):
    app = boot()
    app.send(a, Fill(JAMMED))
    app.schedule(a, Empty(), after="0s", command_id="drain")
    app.poll()
    return app


def test_a_failing_timer_is_listed_and_skipping_it_cancels_it(jammed):
    [failure] = jammed.failures()
    assert (failure.handler, failure.event, failure.source) == ("drain", Empty(), a)
    assert (failure.status, failure.error, failure.waiting) == ("blocking", "OSError: the valve is jammed", 0)
    jammed.skip(failure.id)
    assert (jammed.timers(), jammed.failures()) == ([], [])
    with pytest.raises(AlreadyCancelled):
        jammed.unschedule(a, "drain")


def test_retrying_a_timer_starts_its_count_again(jammed):
    jammed.poll()
    assert jammed.failures()[0].attempts == 2
    jammed.retry(jammed.failures()[0].id)
    jammed.poll()
    assert jammed.failures()[0].attempts == 1


@pytest.mark.parametrize(
    "end",
    [
        lambda app: app.unschedule(a, "drain"),
        lambda app: app.schedule(a, Empty(), after=HOUR, command_id="drain"),
        lambda app: (app.send(a, Fill()), app.poll()),
    ],
    ids=["cancelled", "replaced", "fired"],
)
def test_a_timers_failure_ends_with_the_timer(jammed, end):
    end(jammed)
    assert (jammed.failures(), jammed.get_lag().timer_failures) == ([], [])


@frozen
class Turn(Command):
    pass


@frozen
class Turned(Event):
    pass


Valve = Aggregate("Valve", initial=int)
valve = Valve.ref("v")


@Valve.decide
def turn(state, command: Turn) -> Turned:
    return Turned()


@Valve.evolve
def turned(state, event: Turned):
    return state


@pytest.fixture
def boot_on_file(tmp_path, clock):
    """Only a store that encodes can hold what a domain cannot read."""
    store = SQLiteStore(tmp_path / "store.db")
    yield lambda *parts: App(lab(*parts), clock=clock, store=store)
    store.close()


def test_an_unreadable_event_blocks_each_subscriber_until_it_is_skipped_for_that(boot_on_file):
    first, second, mail = Gauge(), Gauge(), Gauge()
    parts = Intake, first.policy("first", retry=THRICE), second.policy("second"), mail.policy("mail", lane="mail")
    boot_on_file(Valve, *parts).send(valve, Turn())
    app = boot_on_file(*parts)
    app.schedule(a, Drip((7,)), after="0s")
    with raises(HandlerFailed, "which the domain Lab no longer has"):
        app.process_until_idle()
    assert app.events(a) == [Filled(7)]
    found = [(failure.handler, failure.status, str(failure.source)) for failure in app.failures()]
    assert found == [(name, "blocking", "Valve/v") for name in ("Intake", "first", "mail")]
    for failure in app.failures():
        app.skip(failure.id)
    app.poll()
    [failure] = app.failures()
    assert failure.handler == "second"
    app.skip(failure.id)
    app.process_until_idle()
    assert (app.query(intakes), first.seen, second.seen, mail.seen) == ({"a": 7}, [7], [7], [7])


def test_an_unreadable_event_passes_once_the_domain_can_read_it(boot_on_file):
    part = (gauge := Gauge()).policy()
    newer, older = boot_on_file(Valve, Intake, part), boot_on_file(Intake, part)
    newer.send(valve, Turn())
    drip(newer, a, 1)
    older.poll()
    assert len(newer.failures()) == 2
    newer.process_until_idle()
    assert (newer.failures(), gauge.seen, newer.query(intakes)) == ([], [1], {"a": 1})


def test_an_unreadable_timer_is_listed_and_later_ones_fire(boot_on_file):
    boot_on_file(Valve).schedule(valve, Turn(), after="0s", command_id="turn")
    app = boot_on_file()
    app.schedule(a, Drip(), after="0s")
    app.poll()
    [failure] = app.failures()
    assert (failure.handler, "Turn" in repr(failure.event), app.events(a)) == ("turn", True, [Filled()])
    app.skip(failure.id)
    assert app.timers() == []


def test_a_delivery_that_was_set_aside_never_gives_a_handler_an_event_that_it_does_not_take(boot):
    @policy(name="gauge", retry=ONCE)
    def newer(event: Turned):
        raise OSError

    app, got = boot(Valve, newer), []
    app.send(valve, Turn())
    app.process_until_idle()

    @policy(name="gauge", retry=ONCE)
    def older(event: Filled):
        got.append(event)

    app.retry(app.failures()[0].id)
    boot(older).process_until_idle()
    assert got == []


def test_a_delivery_that_was_set_aside_is_kept_while_its_event_cannot_be_read(boot_on_file):
    got = []

    @policy(retry=ONCE)
    def watch(event: Turned):
        got.append(event)
        if len(got) == 1:
            raise OSError

    newer = boot_on_file(Valve, watch)
    newer.send(valve, Turn())
    for app in (newer, boot_on_file(Gauge().policy("watch", retry=ONCE))):
        app.process_until_idle()
        [failure] = app.failures()
        app.retry(failure.id)
    assert failure.error.startswith("StoreError")
    newer.process_until_idle()
    assert (got, newer.failures()) == ([Turned(), Turned()], [])
