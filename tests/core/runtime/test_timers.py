"""Every test here that boots an app runs on both stores."""

import pytest

from bounda_core import (
    Aggregate,
    AlreadyCancelled,
    AlreadyExecuted,
    App,
    ContextKey,
    DefinitionError,
    Domain,
    HandlerFailed,
    NotScheduled,
    Projection,
    Rejection,
    ScheduleReceipt,
    SQLiteStore,
    policy,
)
from bounda_core._runtime.app import runtime_of
from tests.lab import (
    HOUR,
    JAMMED,
    START,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Operator,
    Outage,
    Overflow,
    a,
    b,
    empty_in_an_hour,
    raises,
)


def pending(app, ref=None):
    return [(timer.ref, timer.command, timer.command_id, timer.at) for timer in app.timers(ref)]


def test_a_timer_fires_at_its_time_and_not_before(boot, clock):
    assert boot().schedule(a, Drip(), after="1 hour", command_id="x") == ScheduleReceipt("x", START + HOUR)
    app = boot()
    clock.set(START + HOUR - HOUR.resolution)
    assert (app.process_until_idle(), pending(app)) == (0, [(a, Drip(), "x", START + HOUR)])
    clock.set(START + HOUR)
    assert (app.process_until_idle(), pending(app), app.events(a)) == (1, [], [Filled()])


def test_the_earliest_fires_first_and_ties_go_in_the_order_armed(boot, clock):
    app = boot()
    for number, (ref, hours) in enumerate([(b, 2), (a, 1), (a, 2), (b, 1), (a, 1)]):
        app.schedule(ref, Drip((number,)), after=hours * HOUR, command_id=str(9 - number))
    app.schedule(a, Drip((5,)), after=HOUR, command_id="8")
    assert [timer.command.drops[0] for timer in app.timers()] == [3, 4, 5, 0, 2]
    assert [timer.command.drops[0] for timer in app.timers(b)] == [3, 0]
    clock.advance("1 day")
    app.process_until_idle()
    assert [event.litres for event in app.events()] == [3, 4, 5, 0, 2]


def bring_to(status, app, clock):
    if status != "none":
        app.schedule(a, Empty(), after="1 minute", command_id="x")
    if status == "ran":
        clock.advance("1 minute")
        app.process_until_idle()
    if status == "cancelled":
        app.unschedule(a, "x")


@pytest.mark.parametrize("status", ["none", "pending", "ran", "cancelled"])
def test_schedule_always_leaves_one_timer_that_fires(boot, clock, status):
    bring_to(status, boot(), clock)
    boot().schedule(a, Drip(), at=START + HOUR, command_id="x")
    assert pending(boot()) == [(a, Drip(), "x", START + HOUR)]
    clock.advance("1 day")
    boot().process_until_idle()
    assert boot().events() == [Filled()]


@pytest.mark.parametrize(
    ("status", "error"), [("none", NotScheduled), ("ran", AlreadyExecuted), ("cancelled", AlreadyCancelled)]
)
def test_unschedule_says_why_it_cannot(boot, clock, status, error):
    bring_to(status, boot(), clock)
    with pytest.raises(Rejection) as raised:
        boot().unschedule(a, "x")
    assert raised.value == error(command_id="x")


def test_a_cancelled_timer_never_fires_and_ids_are_per_instance(boot, clock):
    app = boot()
    app.schedule(a, Drip(), after=HOUR, command_id="x")
    app.schedule(b, Drip(), after=HOUR, command_id="x")
    app.unschedule(a, "x")
    clock.advance(HOUR)
    app.process_until_idle()
    assert (app.events(a), app.events(b)) == ([], [Filled()])


def test_timer_ids_and_command_ids_are_apart(boot):
    app = boot()
    app.send(a, Drip(), command_id="x")
    app.schedule(a, Drip(), at=START, command_id="x")
    app.process_until_idle()
    assert app.state(a).level == 2


def test_a_generated_id_never_replaces_a_timer(boot):
    app = boot()
    app.schedule(a, Drip(), after=HOUR, command_id="timer-2")
    ids = [app.schedule(a, Drip(), after=HOUR).command_id for _ in range(2)]
    assert [timer.command_id for timer in app.timers()] == ["timer-2", *ids] == ["timer-2", "timer-3", "timer-4"]


def test_a_timer_keeps_a_copy_of_its_context(boot):
    context = {Operator: "kim"}
    boot().schedule(a, Inspect(), at=START, context=context)
    context[Operator] = "someone else"
    boot().process_until_idle()
    assert boot().events() == [Inspected("kim")]


def test_lag_never_moves_a_deadline(boot, clock):
    app = boot(empty_in_an_hour)
    app.send(a, Fill())
    clock.advance("59 minutes")
    app.process_until_idle()
    assert pending(app) == [(a, Empty(), "empty", START + HOUR)]


def test_a_repeated_schedule_changes_nothing_and_gives_the_first_receipt(boot, clock):
    receipts, outage = [], Outage()

    @policy
    def arm(event: Filled, ctx):
        receipts.append(ctx.schedule(a, Empty(), at=ctx.now + HOUR, command_id="x"))
        outage()

    app = boot(arm)
    app.send(a, Fill())
    app.poll()
    app.unschedule(a, "x")
    outage.over = True
    clock.advance("1 minute")
    boot(arm).process_until_idle()
    assert (receipts, pending(app)) == ([ScheduleReceipt("x", START + HOUR)] * 2, [])


@pytest.mark.parametrize(
    ("status", "first", "again"),
    [("pending", None, AlreadyCancelled), ("none", NotScheduled, NotScheduled), ("ran", *[AlreadyExecuted] * 2)],
)
def test_a_repeated_unschedule_spares_a_newer_timer(boot, clock, status, first, again):
    outcomes, outage = [], Outage()

    @policy
    def cancel(event: Filled, ctx):
        try:
            outcomes.append(ctx.unschedule(a, "x"))
        except Rejection as rejection:
            outcomes.append(type(rejection))
        outage()

    app = boot(cancel)
    bring_to(status, app, clock)
    app.send(b, Fill())
    app.poll()
    app.schedule(a, Drip(), at=START + HOUR, command_id="x")
    outage.over = True
    boot(cancel).process_until_idle()
    assert (outcomes, pending(app)) == ([first, again], [(a, Drip(), "x", START + HOUR)])


def test_an_unschedule_whose_rejection_escapes_is_decided_again(boot):
    @policy
    def cancel(event: Filled, ctx):
        ctx.unschedule(a, "x")

    app = boot(cancel)
    app.send(a, Fill())
    with raises(HandlerFailed, "NotScheduled: command_id='x'"):
        app.process_until_idle()
    app.schedule(a, Empty(), after=HOUR, command_id="x")
    app.process_until_idle()
    assert pending(app) == []


def test_a_timer_whose_decide_raises_stays_pending_and_blocks_no_other(boot):
    app = boot()
    app.send(a, Fill(JAMMED))
    app.schedule(a, Empty(), at=START, command_id="stuck")
    app.schedule(b, Drip(), at=START)
    with raises(HandlerFailed, "The timer 'stuck' failed on Empty() for Tank/a: OSError: the valve is jammed"):
        app.process_until_idle()
    [failure] = app.get_lag().timer_failures
    assert (failure.handler, failure.event, type(failure.error)) == ("stuck", Empty(), OSError)
    assert (len(app.timers()), app.events(b)) == (1, [Filled()])
    app.send(a, Fill())
    app.process_until_idle()
    assert (app.events(a)[-1], app.get_lag().timer_failures) == (Emptied(JAMMED + 1), [])


def test_a_stuck_timer_is_tried_again_after_a_later_one_fires(boot):
    app = boot()
    app.send(a, Fill(JAMMED))
    app.schedule(a, Empty(), at=START)
    app.schedule(a, Drip(), at=START)
    app.process_until_idle()
    assert app.state(a).level == 0


def test_cancelling_a_stuck_timer_clears_its_failure(boot):
    app = boot()
    app.send(a, Fill(JAMMED))
    app.schedule(a, Empty(), at=START, command_id="x")
    app.poll()
    app.unschedule(a, "x")
    assert app.get_lag().timer_failures == []


@pytest.mark.parametrize(
    ("command", "options", "error", "message"),
    [
        (Fill(), {"after": HOUR}, DefinitionError, "Fill cannot be scheduled: fill (a decide of Tank) can reject it"),
        (Empty(), {}, TypeError, "schedule takes exactly one of after="),
        (Empty(), {"after": HOUR, "at": START}, TypeError, "schedule takes exactly one of after="),
        (Empty(), {"after": HOUR, "command_id": ""}, ValueError, "command_id must not be empty"),
        (Empty(), {"after": HOUR, "context": {Operator: 1}}, TypeError, "Operator must be of class str"),
        (Empty(), {"after": HOUR, "context": {ContextKey("Who", str): ""}}, DefinitionError, "context=[Who]"),
    ],
)
def test_a_wrong_schedule_arms_nothing(boot, command, options, error, message):
    app = boot()
    with raises(error, message):
        app.schedule(a, command, **options)
    assert app.timers() == []


def test_the_events_of_a_timer_carry_its_id(boot):
    ids = Projection("Ids", row=str)

    @ids.on
    def note(rows, event: Filled, recorded):
        rows["last"] = recorded.command_id

    last = ids.query(lambda rows: rows["last"])
    app = boot(ids)
    app.schedule(a, Drip(), after="0s", command_id="x")
    app.process_until_idle()
    assert app.query(last) == "x"


def test_a_timer_that_is_replaced_just_as_it_comes_due_does_not_fire(boot):
    app = boot()
    app.schedule(a, Drip((1,)), after="0s", command_id="x")
    timers = runtime_of(app).timers
    [due] = runtime_of(app).environment.storage.timers.pending(None)
    boot().schedule(a, Drip((2,)), after=HOUR, command_id="x")
    timers.fire(due, print)
    assert (app.events(), pending(app)) == ([], [(a, Drip((2,)), "x", START + HOUR)])


def test_a_timer_whose_command_has_since_gained_a_rejection_stays_pending(tmp_path):
    old, new = Aggregate("Tank", initial=int), Aggregate("Tank", initial=int)

    @old.decide
    def ignore(state, command: Empty) -> None: ...

    @new.decide
    def refuse(state, command: Empty) -> Overflow:
        return Overflow(0)

    with App(Domain("Lab", aggregates=[old]), store=SQLiteStore(tmp_path / "store.db")) as app:
        app.schedule(old.ref("a"), Empty(), after="0s", command_id="x")
    with App(Domain("Lab", aggregates=[new]), store=SQLiteStore(tmp_path / "store.db")) as app:
        with raises(HandlerFailed, "The timer 'x' failed on Empty() for Tank/a: Overflow: room=0"):
            app.process_until_idle()
        assert len(app.timers()) == 1
