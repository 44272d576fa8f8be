"""A reaction's call is never dropped in silence, and a `command_id` never gives one sender the outcome of another."""

from contextlib import suppress
from typing import Any
from uuid import UUID

import pytest
from attrs import field, frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    Event,
    MemoryStore,
    ProcessManager,
    Retry,
    policy,
)
from tests.core.runtime.support import THRICE, Gauge, drip, listed
from tests.lab import (
    HOUR,
    START,
    Drip,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Operator,
    Outage,
    Overflow,
    Tank,
    a,
    b,
    lab,
    raises,
)

c = Tank.ref("c")


def scripted(*runs, retry=None):
    """A policy on the events of `a`. It does the next of these in each run, and fails in all but the last."""
    left = list(runs)

    @policy(retry=retry)
    def script(event: Filled, ctx):
        if ctx.source == a:
            left[0](ctx)
            if len(left) > 1:
                del left[0]
                raise ConnectionError

    return script


def fills(*litres, ids=()):
    def run(ctx):
        for n in litres:
            ctx.send(b, Fill(n), command_id=f"fill-{n}" if n in ids else None)

    return run


def run_out(app):
    for _ in range(4):
        app.poll()
        app.clock.advance("5 minutes")
    return [event.litres for event in app.events(b)]


def started(boot, *parts):
    app = boot(*parts)
    drip(app, a, 1)
    return app


def test_an_equal_repeat_gives_the_first_outcome(boot):
    def overflows(ctx):
        fills(1, 1)(ctx)
        with pytest.raises(Overflow):
            ctx.send(b, Fill(99))

    app = started(boot, scripted(overflows, overflows))
    assert (run_out(app), app.failures()) == ([1, 1], [])


@pytest.mark.parametrize("retry", [None, THRICE])
def test_a_repeat_that_differs_is_parked_and_holds_up_its_own_queue_alone(boot, retry):
    gauge = Gauge()
    app = started(boot, scripted(fills(1), fills(2), retry=retry), gauge.policy())
    drip(app, c, 7)
    assert run_out(app) == [1]
    assert (listed(app), 7 in gauge.seen, app.get_lag().max_lag) == ([("script", 1, "parked", 1)], True, 0)
    error = app.failures()[0].error
    assert "this send of Fill to Tank/b has the place of one that an earlier run made" in error
    assert all(part in error for part in ("Fill.litres: first 1, then 2", "ctx.at", "command_id", "keep_first=True"))


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_a_handler_cannot_hide_a_repeat_that_differs(boot, caught):
    def careless(ctx):
        with suppress(caught):
            ctx.send(b, Fill(2))
        with suppress(caught):
            ctx.send(c, Fill(3))

    app = started(boot, scripted(fills(1), careless))
    assert (run_out(app), app.events(c), listed(app)) == ([1], [], [("script", 1, "parked", 0)])


def test_a_process_that_hides_it_keeps_its_old_state(boot):
    manager, outage = ProcessManager("Counter", initial=int), Outage()

    @manager.on(key=lambda recorded: "only" if recorded.source == a else None)
    def count(state, event: Filled, ctx):
        with suppress(BaseException):
            ctx.send(b, Fill(ctx.attempt))
        outage()
        return state + 1

    app = started(boot, manager)
    app.poll()
    outage.over = True
    assert (run_out(app), app.process(manager, "only"), app.failures()[0].status) == ([1], None, "parked")


def test_keep_first_lets_the_first_calls_stand(boot):
    app = started(boot, scripted(fills(1), fills(2, 3)))
    run_out(app)
    app.retry(app.failures()[0].id)
    assert (run_out(app), app.failures()[0].status) == ([1], "parked")
    app.retry(app.failures()[0].id, keep_first=True)
    assert (run_out(app), app.failures()) == ([1, 3], [])


@pytest.mark.parametrize(
    ("runs", "recorded"),
    [
        pytest.param([fills(1, ids=[1]), fills(2, ids=[2])], [1, 2], id="an id alone names a call"),
        pytest.param([fills(1, 2, ids=[1]), fills(2)], [1, 2], id="a call with an id takes no place"),
        pytest.param([fills(1, 2), fills(2, 3, ids=[2, 3])], [1, 2, 3], id="a call that has gained an id"),
        pytest.param([fills(1, 2), *[fills(1, 2, ids=[1])] * 2], [1, 2], id="which then leaves its place"),
    ],
)
def test_calls_with_a_command_id(boot, runs, recorded):
    app = started(boot, scripted(*runs))
    assert (run_out(app), app.failures()) == (recorded, [])


def test_an_id_does_not_take_over_an_equal_call_of_the_same_run(boot):
    def twice(ctx):
        ctx.send(b, Fill(1))
        ctx.send(b, Fill(1), command_id="again")

    assert run_out(started(boot, scripted(twice, twice))) == [1, 1]


def test_the_first_outcome_of_an_id_stands_within_its_delivery_alone(boot):
    @policy
    def stamp(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(b, Fill(event.litres + ctx.attempt), command_id="once")
            assert ctx.attempt > 1

    app = started(boot, stamp)
    assert (run_out(app), app.failures()) == ([2], [])
    drip(app, a, 50)
    app.poll()
    assert "The command_id 'once' on Tank/b already stands for Fill(litres=2)" in app.failures()[0].error


@pytest.mark.parametrize("command_id", [None, "later"])
def test_a_repeated_schedule_keeps_its_first_time_and_is_parked_if_its_command_differs(boot, command_id):
    def arms(litres):
        return lambda ctx: ctx.schedule(b, Drip((litres,)), at=ctx.now + HOUR, command_id=command_id)

    app = started(boot, scripted(arms(1), arms(1), arms(2)))
    run_out(app)
    assert [(timer.command, timer.at) for timer in app.timers()] == [(Drip((1,)), START + HOUR)]
    assert "this schedule of Drip to Tank/b has the place" in app.failures()[0].error


@frozen
class Hand(Command):
    thing: Any = None
    password: str = field(default="", repr=False)


@frozen
class Handed(Event):
    pass


Desk = Aggregate("Desk", initial=int)
Visitor = ContextKey("Visitor", str)


@Desk.decide
def hand(state, command: Hand, ctx) -> Handed:
    if command.thing == "ask":
        ctx[Visitor]
    return Handed()


@Desk.evolve
def handed(state, event: Handed):
    return state + 1


desk = Desk.ref("d")


def test_a_command_that_cannot_be_stored_is_not_compared(boot):
    app = started(boot, Desk, scripted(*[lambda ctx: ctx.send(desk, Hand(object()))] * 2))
    run_out(app)
    assert (app.state(desk), app.failures()) == (1, [])


def test_a_secret_that_differs_is_not_shown(boot):
    words = "open", "sesame"
    runs = [lambda ctx, word=word: ctx.send(desk, Hand(password=word)) for word in words]
    app = started(boot, Desk, scripted(*runs))
    run_out(app)
    assert "Hand.password: differs, and is secret" in app.failures()[0].error
    assert "sesame" not in app.failures()[0].traceback


def test_a_command_id_is_bound_to_the_listed_context_that_decide_read(boot):
    boot().send(a, Inspect(), context={Operator: "kim"}, command_id="1")
    assert boot().send(a, Inspect(), context={Operator: "kim"}, command_id="1").events == [Inspected("kim")]
    for context in ({Operator: "lee"}, None):
        with raises(ValueError, "already stands for that command with another value of Operator") as caught:
            boot().send(a, Inspect(), context=context, command_id="1")
        assert "kim" not in str(caught.value)


def test_context_that_is_not_read_or_not_listed_may_differ(boot):
    app = boot(Desk)
    for name in ("kim", "lee"):
        assert app.send(a, Fill(), context={Operator: name}, command_id="1").version == 1
        assert app.send(desk, Hand("ask"), context={Visitor: name}, command_id="1").version == 1


def test_a_policy_that_is_done_does_not_run_again_for_a_later_ones_failure(boot):
    first, second = Gauge(), Gauge(1)
    app = started(boot, first.policy("first"), second.policy("second"))
    run_out(app)
    second.refuses.clear()
    run_out(app)
    assert (first.tried, second.seen) == ([1], [1])


@pytest.mark.parametrize(
    ("leaves", "status"), [([OSError()], "retrying"), ([OSError(), KeyError()], "parked")], ids=["all", "some"]
)
def test_a_rule_covers_a_group_if_it_covers_all_of_its_leaves(boot, leaves, status):
    @policy(retry=Retry(attempts=2, wait="1 hour", on=OSError))
    def gather(event: Filled):
        raise ExceptionGroup("tasks", [TimeoutError(), ExceptionGroup("inner", leaves)])

    app = started(boot, gather)
    app.poll()
    assert app.failures()[0].status == status


def keys_of(store, parts=(None,), runs=1):
    keys = []

    def read(ctx):
        keys.append([ctx.idempotency_key if part is None else ctx.idempotency_key_for(part) for part in parts])

    app = App(lab(scripted(*[read] * runs)), store=store)
    drip(app, a, 1)
    for _ in range(runs):
        app.poll()
    return keys


def test_keys_are_uuids_that_hold_for_each_run_and_differ_by_part(store):
    first, second = keys_of(store, [None, "buyer", "seller", "", "\udc80"], runs=2)
    assert first == second == [str(UUID(key)) for key in first]
    assert len(set(first)) == 5


def test_the_same_event_has_other_keys_in_another_store():
    assert len({keys_of(store)[0][0] for store in (None, None, MemoryStore(), MemoryStore())}) == 4


def test_a_part_must_be_text(boot):
    app = started(boot, scripted(lambda ctx: ctx.idempotency_key_for(7)))
    app.poll()
    assert "idempotency_key_for takes a str that is the same in every run, not 7" in app.failures()[0].error


def test_an_instances_events_never_go_back_in_time(boot, store):
    class Behind:
        def now(self):
            return START - HOUR

    boot().send(a, Fill())
    late = App(lab(), store=store, clock=Behind())
    for ref in (a, a, b):
        late.send(ref, Fill())
    assert [recorded.at for recorded in (*late.history(a), *late.history(b))] == [START] * 3 + [START - HOUR]
