"""Two releases on one store: in a rolling deploy, and after a rollback."""

import logging
from contextlib import ExitStack

import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    Domain,
    Event,
    HandlerFailed,
    ProcessManager,
    Projection,
    policy,
    upcast,
)
from tests.core.runtime.support import THRICE, Gauge, drip, wait_until
from tests.core.runtime.test_waiting_deliveries import Asker
from tests.core.stores.processes import store_at
from tests.lab import Emptied, Empty, Filled, Intake, Tank, a, b, lab, raises

BOTH = Filled | Emptied


def listener(takes, heard, kind="policy", key=None, **options):
    def hear(event):
        heard.append((type(event).__name__[0], getattr(event, "litres", 0)))

    if kind == "policy":

        @policy(**options)
        def listen(event: takes):
            hear(event)

        return listen
    manager = ProcessManager("listen", initial=int, **options)

    @manager.on(key=key)
    def note(state, event: takes):
        hear(event)
        return state + 1

    return manager


@pytest.mark.parametrize("kind", ["policy", "manager"])
@pytest.mark.parametrize("lane", [None, "moved"])
def test_events_that_only_a_newer_handler_takes_are_kept_for_it_and_hold_up_nothing(boot, kind, lane):
    by_old, by_new = [], []
    old, new = boot(listener(Filled, by_old, kind)), boot(listener(BOTH, by_new, kind, lane=lane))
    for litres in (1, 2):
        drip(new, a, litres)
        new.send(a, Empty())
    old.process_until_idle()
    assert (by_old, old.get_lag().max_lag) == ([("F", 1), ("F", 2)], 0)
    assert [(it.handler, it.event, it.status) for it in old.failures()] == [
        ("listen", Emptied(litres), "waiting") for litres in (1, 2)
    ]
    assert "only a newer release of listen takes Emptied" in old.failures()[0].error
    drip(new, a, 3)
    new.process_until_idle()
    assert (by_new, new.failures()) == ([("E", 1), ("E", 2), ("F", 3)], [])


@pytest.mark.parametrize("kind", ["policy", "manager"])
def test_a_rollback_keeps_what_the_newer_handler_had_set_aside(boot, clock, kind):
    by_old, by_new = [], Refusing()
    old, new = boot(listener(Filled, by_old, kind, retry=THRICE)), boot(listener(BOTH, by_new, kind, retry=THRICE))
    drip(new, a, 1)
    new.send(a, Empty())
    drip(new, a, 2)
    new.process_until_idle()
    clock.advance("1 hour")
    old.process_until_idle()
    assert (by_old, [(it.event, it.status) for it in old.failures()]) == ([("F", 2)], [(Emptied(1), "waiting")])
    by_new.refuses = None
    new.process_until_idle()
    assert (by_new, new.failures()) == ([("F", 1), ("E", 1)], [])


class Refusing(list):
    refuses = "E"

    def append(self, heard):
        assert heard[0] != self.refuses
        super().append(heard)


def test_after_a_rollback_nothing_waits_for_a_projection_that_is_gone(boot):
    gauge, asker = Gauge(), Asker(1)
    old = boot(gauge.policy("ask"))
    drip(new := boot(*asker.parts), a, 1, 2)
    new.poll()
    old.process_until_idle()
    assert gauge.seen == [1, 2]


def test_a_newer_release_that_drops_a_class_keeps_nothing_for_an_older_one(boot):
    boot(listener(BOTH, []))
    drip(new := boot(listener(Filled, [])), a, 1)
    new.send(a, Empty())
    new.process_until_idle()
    assert new.failures() == []


def test_after_a_rollback_for_good_a_handler_that_takes_the_class_again_ends_the_keeping(boot):
    old, _ = boot(listener(Filled, [])), boot(listener(BOTH, []))
    drip(old, a, 1)
    old.send(a, Empty())
    old.process_until_idle()
    assert [failure.status for failure in old.failures()] == ["waiting"]

    @policy(name="listen")
    def ignore(event: BOTH): ...

    mended = boot(ignore)
    mended.process_until_idle()
    assert mended.failures() == []


def test_a_kept_event_can_be_skipped_and_one_whose_key_fails_is_listed(boot):
    heard, broken = [], [True]

    def key(recorded):
        assert not (broken and isinstance(recorded.event, Emptied)), "no key"
        return recorded.source.id

    old, new = boot(listener(Filled, [], "manager")), boot(listener(BOTH, heard, "manager", key))
    for litres in (1, 2):
        drip(new, a, litres)
        new.send(a, Empty())
    old.poll()
    old.skip(old.failures()[0].id)
    with raises(HandlerFailed, "listen failed on Emptied(litres=2) from Tank/a: AssertionError: no key"):
        new.process_until_idle()
    broken.clear()
    new.process_until_idle()
    assert (heard, new.failures()) == ([("E", 2)], [])


@frozen
class Turn(Command):
    pass


@frozen
class Turned(Event):
    pass


Valve = Aggregate("Valve", initial=int)


@Valve.decide
def turn(state, command: Turn) -> Turned:
    return Turned()


@Valve.evolve
def turned(state, event: Turned):
    return state + 1


def test_a_class_that_the_older_release_does_not_know_blocks_nothing(boot):
    by_old, by_new, gauge = [], [], Gauge()
    old = boot(Intake, gauge.policy(), listener(Filled, by_old))
    new = boot(Valve, Intake, gauge.policy(), listener(Filled | Turned, by_new))
    new.send(Valve.ref("v"), Turn())
    drip(new, a, 1)
    old.process_until_idle()
    new.process_until_idle()
    assert (by_old, gauge.seen, by_new, new.failures()) == ([("F", 1)], [1], [("T", 0)], [])


def test_a_later_version_blocks_only_the_handlers_that_take_its_class(place):
    def app(*parts, **options):
        return App(Domain("Lab", aggregates=[Tank, Valve], policies=parts, **options), store=store_at(place))

    by_old, by_new, gauge = [], [], Gauge()
    upcasters = [upcast(cls, version=1)(lambda data: data) for cls in (Turned, Emptied)]
    with (
        app(gauge.policy(), listener(Emptied, by_old, lane="other")) as old,
        app(gauge.policy(), listener(Emptied | Turned, by_new, lane="other"), upcasters=upcasters) as new,
    ):
        new.send(Valve.ref("v"), Turn())
        drip(new, a, 1)
        new.send(a, Empty())
        drip(new, b, 2)
        old.poll()
        assert (gauge.seen, [it.status for it in old.failures()]) == ([1, 2], ["waiting", "blocking"])
        new.process_until_idle()
        assert (by_old, by_new) == ([], [("T", 0), ("E", 1)])


class Totals:
    """One release of a projection, which adds up the litres of what it takes."""

    def __init__(self, takes=Filled, version=1, factor=1, refuses=()):
        self.projection, self.calls = Projection("Totals", row=int, version=version), 0
        self.total = self.projection.query(lambda rows: rows.get("all"))

        @self.projection.on
        def add(rows, event: takes):
            self.calls += 1
            assert event.litres not in refuses, "refused"
            rows["all"] = rows.get("all", 0) + factor * event.litres * (1 if isinstance(event, Filled) else -1)


def total_after_a_drain(boot, totals, *litres):
    app = boot(totals.projection)
    drip(app, a, *litres)
    app.process_until_idle()
    return app.query(totals.total)


def test_another_version_is_rebuilt_once_and_so_is_the_old_one_after_a_rollback(boot):
    first, second = Totals(), Totals(version=2, factor=10)
    assert total_after_a_drain(boot, first, 1, 2) == 3
    assert boot(second.projection).query(second.total) == 3
    assert [total_after_a_drain(boot, second, litres) for litres in (3, 4)] == [60, 100]
    assert (second.calls, total_after_a_drain(boot, first, 5)) == (4, 15)


def test_a_new_class_needs_a_rebuild_only_if_the_rows_have_passed_over_one(boot):
    first, second = Totals(), Totals(BOTH)
    total_after_a_drain(boot, first, 1, 2)
    boot(second.projection).send(a, Empty())
    assert (total_after_a_drain(boot, second, 4), second.calls) == (4, 2)
    assert total_after_a_drain(boot, first) == 7
    assert (total_after_a_drain(boot, second), second.calls) == (4, 6)


def test_a_reaction_gets_no_answer_from_rows_of_another_form(boot):
    total_after_a_drain(boot, Totals(), 1)
    second, answers = Totals(version=2, factor=10, refuses=(refuses := [1])), []

    @policy
    def ask(event: Filled, ctx):
        answers.append(ctx.query(second.total))

    drip(app := boot(second.projection, ask), a, 2)
    with raises(HandlerFailed, "Totals failed on Filled(litres=1) from Tank/a: AssertionError: refused"):
        app.process_until_idle()
    assert (app.query(second.total), answers) == (1, [])
    assert [(it.handler, it.status) for it in app.failures()] == [("Totals", "blocking"), ("ask", "waiting")]
    refuses.clear()
    app.process_until_idle()
    assert (answers, app.failures()) == ([30], [])


def test_an_event_that_was_skipped_stays_skipped_in_each_rebuild_which_names_it(boot, caplog):
    total_after_a_drain(boot, Totals(), 1, 2)
    app = boot(Totals(version=2, refuses=[1]).projection)
    app.poll()
    app.skip(app.failures()[0].id)
    with caplog.at_level(logging.WARNING):
        assert total_after_a_drain(boot, Totals(version=3)) == 2
    assert caplog.messages[-1] == "Totals was rebuilt without Filled from Tank/a at position 1, which was skipped"


@pytest.fixture
def worker(place):
    """Gives a new app that is running, with connections of its own."""
    with ExitStack() as stack:

        def worker(*parts):
            app = stack.enter_context(App(lab(*parts), store=store_at(place)))
            app.start("5ms")
            return app

        yield worker


def test_an_older_worker_leaves_the_lanes_to_a_newer_one_and_works_on_without_it(worker):
    by_old, by_new, first, second = [], [], Totals(), Totals(version=2, factor=10)
    old = worker(first.projection, listener(Filled, by_old, lane="mail"))
    drip(old, a, 1)
    wait_until(lambda: by_old)
    new = worker(second.projection, listener(BOTH, by_new, lane="mail"))
    for litres in range(2, 8):
        drip(old, b, litres)
        wait_until(lambda litres=litres: ("F", litres) in by_old + by_new)
    wait_until(lambda: old.query(first.total) == 280)
    assert (by_old, first.calls) == ([("F", 1)], 1)
    new.stop()
    drip(old, a, 8)
    wait_until(lambda: (by_old[-1], old.query(first.total)) == (("F", 8), 36))


def test_a_newer_worker_with_fewer_handlers_takes_nothing_from_an_older_one(worker):
    gauge, first, second = Gauge(), Totals(), Totals(version=2, factor=10)
    old = worker(first.projection, gauge.policy())
    drip(old, a, 1)
    wait_until(lambda: gauge.seen)
    worker(second.projection)
    wait_until(lambda: old.query(first.total) == 10)
    drip(old, a, 2)
    wait_until(lambda: (gauge.seen, old.query(first.total)) == ([1, 2], 30))
    assert first.calls == 1


def test_the_worker_goes_on_reacting_while_it_rebuilds(place, worker):
    with App(lab(Totals().projection), store=store_at(place)) as old:
        drip(old, a, 1)
        old.process_until_idle()
    gauge, Slow = Gauge(), Projection("Totals", row=int, version=2)
    keys = Slow.query(list)

    @Slow.on
    def wait_for_the_policy(rows, event: Filled):
        wait_until(lambda: gauge.seen)
        rows[str(event.litres)] = 1

    new = worker(Slow, gauge.policy())
    assert new.query(keys) == ["all"]
    drip(new, a, 2)
    wait_until(lambda: new.query(keys) == ["1", "2"])
