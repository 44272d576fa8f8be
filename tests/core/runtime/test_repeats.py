"""A reaction's call is never dropped in silence, and a `command_id` never gives one sender the outcome of another."""

import dataclasses
from contextlib import suppress
from typing import Annotated, Any
from uuid import UUID

import pytest
from attrs import field, frozen

from bounda_core import (
    Aggregate,
    AlreadyCancelled,
    AlreadyExecuted,
    App,
    Command,
    ContextKey,
    Event,
    MemoryStore,
    Personal,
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


def drips(*litres, ids=(), after=HOUR):
    def run(ctx):
        for n in litres:
            ctx.schedule(b, Drip((n,)), after=after, command_id=f"drip-{n}" if n in ids else None)

    return run


@pytest.mark.parametrize(
    ("runs", "pending", "named"),
    [
        pytest.param([drips(1), drips(1, ids=[1])], [1], ["drip-1"], id="a call that has gained an id"),
        pytest.param([drips(1, 2), *[drips(1, 2, ids=[1])] * 2], [1, 2], ["drip-1"], id="which then leaves its place"),
        pytest.param([drips(1), drips(2, 1, ids=[1, 2])], [1, 2], ["drip-1", "drip-2"], id="one that differs is made"),
        pytest.param([lambda ctx: (drips(1)(ctx), drips(1, ids=[1])(ctx))] * 2, [1, 1], ["drip-1"], id="in one run"),
    ],
)
def test_schedules_with_a_command_id(boot, runs, pending, named):
    app = started(boot, scripted(*runs))
    run_out(app)
    assert (sorted(timer.command.drops[0] for timer in app.timers()), app.failures()) == (pending, [])
    assert sorted(timer.command_id for timer in app.timers() if timer.command_id.startswith("drip")) == named


def test_a_schedule_that_only_seems_to_have_gained_an_id_leaves_both_timers_at_their_times(boot):
    def with_an_earlier_one(ctx):
        drips(1, ids=[1])(ctx)
        drips(1, after=2 * HOUR)(ctx)

    app = started(boot, scripted(drips(1, after=2 * HOUR), with_an_earlier_one))
    run_out(app)
    assert [timer.at - START for timer in app.timers()] == [HOUR, 2 * HOUR]


@pytest.mark.parametrize(("ending", "recorded"), [(AlreadyExecuted, [1]), (AlreadyCancelled, [])])
def test_a_timer_that_ended_before_its_call_gained_an_id_stays_ended(boot, ending, recorded):
    after = "0 seconds" if ending is AlreadyExecuted else HOUR
    app = started(boot, scripted(drips(1, after=after), drips(1, ids=[1], after=after), retry=THRICE))
    app.poll()
    for timer in app.timers():
        app.unschedule(b, timer.command_id)
    assert (run_out(app), app.timers(), app.failures()) == (recorded, [], [])
    with pytest.raises(ending):
        app.unschedule(b, "drip-1")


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


@dataclasses.dataclass(frozen=True)
class Entry:
    memo: str = dataclasses.field(compare=False)


@frozen(eq=False)
class Lenient:
    memo: str

    def __eq__(self, other):
        return isinstance(other, Lenient)


@frozen
class File(Command):
    entries: tuple[Entry, ...] = ()
    by_name: dict[str, Lenient] = field(factory=dict)
    tags: frozenset[Entry] = frozenset()
    owner: Annotated[str | None, Personal()] = None


@Desk.decide
def file(state, command: File) -> Handed:
    return Handed()


FILINGS = {
    "File.entries[0].memo": lambda memo: File(entries=(Entry(memo),)),
    "File.by_name['k'].memo": lambda memo: File(by_name={"k": Lenient(memo)}),
    "File.tags": lambda memo: File(tags=frozenset([Entry(memo)])),
}


def files(command, command_id=None):
    return lambda ctx: ctx.send(desk, command, command_id=command_id)


@pytest.mark.parametrize("path", FILINGS)
def test_a_repeat_is_parked_if_it_differs_in_a_field_that_equality_leaves_out(boot, path):
    rent, tax = map(FILINGS[path], ("rent", "tax"))
    assert rent == tax
    app = started(boot, Desk, scripted(files(rent), files(rent), files(tax)))
    run_out(app)
    [failure] = app.failures()
    assert (failure.status, app.state(desk)) == ("parked", 1)
    assert all(part in failure.error for part in (f"{path}: first", "'rent'", "'tax'"))


def test_so_it_is_once_somebody_else_has_been_forgotten(boot):
    app = started(boot, Desk, scripted(files(File((Entry("rent"),))), files(File((Entry("tax"),)))))
    app.send(Desk.ref("other"), File(owner="Ada"), command_id="1")
    assert app.forget("other")
    run_out(app)
    assert [failure.status for failure in app.failures()] == ["parked"]


def test_and_with_an_id_of_its_own_it_is_made(boot):
    app = started(boot, Desk, scripted(files(File((Entry("rent"),))), files(File((Entry("tax"),)), "tax")))
    run_out(app)
    assert (app.state(desk), app.failures()) == (2, [])


def test_a_callers_id_says_that_commands_which_are_equal_are_one(boot):
    app = boot(Desk)
    assert [app.send(desk, File((Entry(memo),)), command_id="1").version for memo in ("rent", "tax")] == [1, 1]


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
