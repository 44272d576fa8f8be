"""Every test here runs on both stores."""

from contextlib import suppress

import pytest
from attrs.exceptions import FrozenInstanceError

from bounda_core import DefinitionError, HandlerFailed, ProcessManager, Projection, Recorded, policy
from tests.lab import (
    HOUR,
    START,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Intake,
    Operator,
    Outage,
    Overflow,
    a,
    b,
    intake,
    intakes,
    raises,
)


def listener(kind, name, action):
    """A subscriber that calls `action(name, litres)` for each Filled."""
    if kind == "policy":

        def react(event: Filled):
            action(name, event.litres)

        return policy(react, name=name)
    part = Projection(name, row=int) if kind == "projection" else ProcessManager(name, initial=int)

    @part.on
    def handle(state, event: Filled):
        action(name, event.litres)
        return None if kind == "projection" else state + 1

    return part


KINDS = ["projection", "policy", "process-manager"]


def test_kinds_go_by_priority_and_handlers_event_by_event(boot):
    seen = []
    app = boot(*(listener(k, f"{k[:4]}{n}", lambda *s: seen.append(s)) for k in reversed(KINDS) for n in (2, 1)))
    app.send(a, Drip((7, 8)))
    assert seen == []
    assert app.process_until_idle() == 2
    assert seen == [(f"{kind[:4]}{n}", litres) for kind in KINDS for litres in (7, 8) for n in (2, 1)]


def test_poll_runs_one_cycle_and_then_the_due_timers(boot):
    @policy
    def pass_on(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(b, Fill(2))

    app = boot(Intake, pass_on)
    app.send(a, Fill(1))
    app.schedule(b, Empty(), at=START)
    app.poll()
    assert (app.events(), app.query(intakes)) == ([Filled(1), Filled(2), Emptied(2)], {"a": 1})
    assert app.process_until_idle() == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backlog", [2, 1200])
def test_a_failure_stops_one_cursor_before_its_event(boot, caplog, kind, backlog):
    seen, outage = {name: [] for name in KINDS}, Outage()

    def act(name, litres):
        if (name, litres) == (kind, 1):
            outage()
        seen[name].append(litres)

    app = boot(*(listener(name, name, act) for name in KINDS))
    app.send(a, Drip(tuple(range(backlog + 1))))
    app.poll()
    assert f"{kind} failed on Filled(litres=1) from Tank/a: ConnectionError: the line is down" in caplog.text
    with raises(HandlerFailed, f"{kind} failed on Filled(litres=1)") as raised:
        app.process_until_idle()
    assert isinstance(raised.value.__cause__, ConnectionError)

    lag = app.get_lag()
    assert (lag.last_global_position, lag.max_lag) == (backlog + 1, backlog)
    assert {name: s.lag for name, s in lag.subscribers.items()} == dict.fromkeys(KINDS, 0) | {kind: backlog}
    [failure] = lag.subscribers[kind].failures
    assert (failure.handler, failure.event, lag.subscribers[kind].current_position) == (kind, Filled(1), 1)

    outage.over = True
    assert app.process_until_idle() == backlog
    assert seen == {name: list(range(backlog + 1)) for name in KINDS}
    assert app.get_lag().subscribers[kind].failures == []


def test_a_failure_that_heals_within_the_call_is_not_raised(boot):
    errors = [OSError()]

    def act(*_):
        if errors:
            raise errors.pop()

    app = boot(listener("policy", "flaky", act))
    app.send(a, Fill())
    assert (app.process_until_idle(), errors, app.get_lag().max_lag) == (1, [], 0)


def test_a_failed_projection_leaves_no_half_written_rows_and_stops_no_other(boot):
    fragile, outage = Projection("Fragile", row=int), Outage()
    everything = fragile.query(dict)

    @fragile.on
    def first(rows, event: Filled):
        rows["sum"] = rows.pop("sum", 0) + event.litres
        rows[f"size {event.litres}"] = len(rows)

    @fragile.on
    def second(rows, event: Filled):
        if event.litres == 2:
            del rows["size 1"]
            outage()

    app = boot(fragile, Intake)
    app.send(a, Drip((1, 2)))
    app.poll()
    assert (app.query(everything), app.query(intake, "a")) == ({"size 1": 1, "sum": 1}, 3)
    outage.over = True
    app.process_until_idle()
    assert list(app.query(everything).items()) == [("size 2", 2), ("sum", 3)]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda rows, app: rows.update({1: 1}), "The key of a row must be a str"),
        (lambda rows, app: rows.update(x="text"), "are of class int, and 'text' is not"),
        (lambda rows, app: app.send(b, Fill()), "(a handler of the projection P) tried to send"),
        (lambda rows, app: app.process_until_idle(), "handlers never nest"),
    ],
)
def test_what_a_projection_may_not_do(boot, write, message):
    projection = Projection("P", row=int)

    @projection.on
    def handle(rows, event: Filled):
        write(rows, app)

    app = boot(projection)
    app.send(a, Fill())
    with raises(HandlerFailed, message):
        app.process_until_idle()
    assert app.events() == [Filled()]


def test_a_projection_sees_what_another_app_projected_since_its_own_last_batch(boot):
    fills, seen = Projection("Fills", row=int), []

    @fills.on
    def count(rows, event: Filled, recorded):
        seen.append((len(rows), rows.get("all")))
        rows["all"], rows[str(recorded.position)] = rows.get("all", 0) + 1, event.litres

    ours, theirs = boot(fills), boot(fills)
    for app in (ours, ours, theirs, ours, ours):
        app.send(a, Drip((1,)))
        app.process_until_idle()
    assert seen == [(0, None), (2, 1), (3, 2), (4, 3), (5, 4)]


def test_an_envelope_is_a_plain_frozen_recorded(boot):
    app = boot()
    app.send(a, Drip((7,)))
    [recorded] = app.history(a)
    assert type(recorded) is Recorded
    assert recorded == Recorded(Filled(7), a, 1, 1, recorded.at, f"{a}@1")
    with pytest.raises(FrozenInstanceError):
        recorded.position = 2


def test_a_query_cannot_write_and_needs_its_projection(boot):
    projection = Projection("P", row=int)

    @projection.query
    def sneaky(rows):
        rows["x"] = 1

    with raises(TypeError, "does not support item assignment"):
        boot(projection).query(sneaky)
    with raises(DefinitionError, "The query intake reads Intake, which the domain Lab does not have"):
        boot().query(intake, "a")


def test_a_new_projection_starts_from_the_first_event_and_a_new_reaction_from_its_cursor(boot):
    seen = []
    boot().send(a, Fill(1))
    boot().process_until_idle()
    app = boot(*(listener(kind, kind, lambda *s: seen.append(s)) for kind in KINDS))
    app.send(a, Fill(2))
    app.process_until_idle()
    assert seen == [("projection", 1), *((kind, 2) for kind in KINDS)]


def test_rebuild_counts_each_event_once_and_reruns_no_reaction(boot):
    seen = []
    app = boot(Intake, listener("policy", "p", lambda *s: seen.append(s)))
    app.send(a, Drip((1, 2)))
    app.process_until_idle()
    app.rebuild(Intake)
    app.process_until_idle()
    assert (app.query(intake, "a"), len(seen)) == (3, 2)


def test_a_rebuild_that_fails_says_so(boot):
    broken = listener("projection", "Broken", Outage())
    app = boot(broken)
    app.send(a, Fill())
    with raises(HandlerFailed, "Broken failed on Filled"):
        app.rebuild(broken)


def test_a_retry_in_a_new_app_repeats_no_call(boot):
    outage, keys = Outage(), []

    @policy
    def top_up(event: Inspected, ctx):
        keys.append(ctx.idempotency_key)
        ctx.send(b, Fill())
        ctx.send(b, Fill())
        with suppress(Overflow):
            ctx.send(a, Fill(101))
        outage()

    boot().send(a, Inspect(), context={Operator: "kim"})
    boot(top_up).poll()
    outage.over = True
    boot(top_up).process_until_idle()
    assert (boot().events()[1:], keys) == ([Filled(1), Filled(1)], keys[:1] * 2)


@pytest.mark.parametrize("command_id", [None, "mine"])
def test_a_send_whose_rejection_escapes_is_decided_again(boot, command_id):
    @policy
    def refill(event: Inspected, ctx):
        ctx.send(a, Fill(60), command_id=command_id)

    app = boot(refill)
    app.send(a, Fill(60))
    app.send(a, Inspect(), context={Operator: "kim"})
    with raises(HandlerFailed, "Overflow: room=40"):
        app.process_until_idle()
    app.send(a, Empty())
    app.process_until_idle()
    assert app.state(a).level == 60


def test_what_a_reaction_knows(boot, clock):
    seen = []

    @policy
    def look(event: Filled, ctx):
        seen.append((ctx.source, ctx.at, ctx.now, ctx.state(a).level, ctx.query(intake, "a")))

    app = boot(Intake, look)
    app.send(a, Drip((1, 2)))
    clock.advance(HOUR)
    app.process_until_idle()
    assert seen == [(a, START, START + HOUR, 3, 3)] * 2


def test_a_process_starts_only_where_declared_and_never_reopens(boot):
    batch = ProcessManager("Batch", initial=int)

    @batch.on
    def add(state, event: Filled):
        return state + event.litres

    @batch.on(starts=False, key=lambda recorded: recorded.event.by)
    def sign_off(state, event: Inspected, ctx):
        ctx.complete()
        return -state

    app = boot(batch)
    app.send(b, Inspect(), context={Operator: "a"})
    app.process_until_idle()
    assert app.process(batch, "a") is None
    app.send(a, Drip((1, 2)))
    app.send(b, Inspect(), context={Operator: "a"})
    app.send(a, Fill())
    app.process_until_idle()
    assert (boot(batch).process(batch, "a"), app.process(batch, "b")) == (-3, None)


def test_the_process_states_of_one_event_commit_together(boot):
    outage = Outage()
    first, second = listener("process-manager", "First", print), listener("process-manager", "Second", outage)
    app = boot(first, second)
    app.send(a, Fill())
    app.poll()
    assert app.process(first, "a") is None
    outage.over = True
    app.process_until_idle()
    assert (app.process(first, "a"), app.process(second, "a")) == (1, 1)


def test_two_handlers_of_one_process_make_calls_of_their_own(boot):
    manager = ProcessManager("M", initial=int)

    def handle(state, event: Emptied, ctx):
        ctx.send(b, Fill())
        return state + 1

    manager.on(handle)
    manager.on(handle)
    app = boot(manager)
    app.send(a, Fill())
    app.send(a, Empty())
    app.process_until_idle()
    assert (app.state(b).level, app.process(manager, "a")) == (2, 2)


@pytest.mark.parametrize(
    ("key", "message"), [(None, "returned None. It must return the next state"), (id, "must return a str")]
)
def test_a_wrong_process_handler_fails(boot, key, message):
    manager = ProcessManager("M", initial=int)

    @manager.on(key=key)
    def forgets(state, event: Filled): ...

    app = boot(manager)
    app.send(a, Fill())
    with raises(HandlerFailed, message):
        app.process_until_idle()
    assert app.process(manager, "a") is None


def test_a_policy_cannot_complete(boot):
    @policy
    def finish(event: Filled, ctx):
        ctx.complete()

    app = boot(finish)
    app.send(a, Fill())
    with raises(HandlerFailed, "finish (a policy) called complete()") as raised:
        app.process_until_idle()
    assert isinstance(raised.value.__cause__, DefinitionError)


@pytest.mark.parametrize("returned", [Empty(), [Empty()]])
def test_a_command_that_a_policy_returns_is_not_dropped_in_silence(boot, returned):
    @policy
    def decides(event: Filled):
        return returned

    app = boot(decides)
    app.send(a, Fill())
    with raises(HandlerFailed, "but nothing sends what a policy returns. Call ctx.send"):
        app.process_until_idle()


def test_a_policy_may_return_its_receipt(boot):
    @policy
    def sends(event: Filled, ctx):
        return ctx.send(a, Empty())

    app = boot(sends)
    app.send(a, Fill())
    assert app.process_until_idle() == 2


def test_calling_a_query_says_how_to_run_it():
    with raises(TypeError, "intake is a query, so it needs an app's rows. Run it with app.query(intake, ...)"):
        intake({}, "a")
