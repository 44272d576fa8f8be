"""Every test here runs on both stores."""

import pytest

from bounda_core import (
    Aggregate,
    App,
    DefinitionError,
    HandlerFailed,
    MemoryStore,
    NotProvided,
    Projection,
    SystemClock,
    policy,
)
from tests.lab import (
    START,
    Drip,
    Empty,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Lab,
    Operator,
    Overflow,
    Siren,
    TankState,
    a,
    b,
    raises,
)

from ..model.test_declaring import Rang, Ring, annotated, bell, ring


def test_send_stores_the_events_and_gives_a_receipt(boot):
    app = boot()
    app.send(b, Fill(5))
    receipt = app.send(a, Drip((1, 2)))
    assert (receipt.events, receipt.version) == ([Filled(1), Filled(2)], 2)
    assert app.events(a) == [Filled(1), Filled(2)]
    assert boot().events() == [Filled(5), Filled(1), Filled(2)]
    assert boot().state(a) == TankState(3)


@pytest.mark.parametrize("command", [Empty(), Drip(())])
def test_a_command_may_record_nothing(boot, command):
    receipt = boot().send(a, command)
    assert (receipt.events, receipt.version) == ([], 0)


def test_a_rejection_is_raised_and_records_nothing(boot):
    app = boot()
    with pytest.raises(Overflow) as raised:
        app.send(a, Fill(101))
    assert (raised.value, app.events()) == (Overflow(100), [])


def test_events_are_stored_all_or_none(boot):
    app = boot()
    with pytest.raises(TypeError):
        app.send(a, Drip((1, "two")))
    assert (app.events(), app.state(a)) == ([], TankState(0))


def test_the_envelope(boot, clock):
    seen, log = [], Projection("Log", row=int)

    @log.on
    def note(rows, event: Filled, recorded):
        seen.append((recorded.event, recorded.source, recorded.version, recorded.position, recorded.at))
        rows[recorded.command_id] = 1

    ids = log.query(list)
    app = boot(log)
    app.send(b, Fill(3))
    app.send(a, Drip((1, 2)), command_id="mine")
    clock.advance("1 hour")
    app.process_until_idle()
    assert seen == [(Filled(3), b, 1, 1, START), (Filled(1), a, 1, 2, START), (Filled(2), a, 2, 3, START)]
    assert app.query(ids) == ["Tank/b@1", "mine"]


def test_a_repeated_id_gives_the_first_outcome_even_after_a_restart(boot):
    first = boot().send(a, Drip((1, 2)), command_id="x")
    boot().send(a, Fill(9))
    assert boot().send(a, Drip((1, 2)), command_id="x") == first
    assert boot().state(a).level == 12


def test_a_repeated_id_gives_the_first_rejection_without_deciding(boot):
    app = boot()
    app.send(a, Fill(60))
    for _ in range(2):
        with raises(Overflow, "room=40"):
            boot().send(a, Fill(60), command_id="x")
        app.send(a, Empty())


def test_an_id_belongs_to_one_command_of_one_instance(boot):
    app = boot()
    app.send(a, Fill(1), command_id="x")
    app.send(b, Fill(2), command_id="x")
    with raises(ValueError, "The command_id 'x' on Tank/a already stands for Fill(litres=1), not Fill(litres=2)"):
        app.send(a, Fill(2), command_id="x")
    assert app.events() == [Filled(1), Filled(2)]


def test_two_apps_on_one_store_see_each_others_events(boot):
    one, other = boot(), boot()
    one.send(a, Fill(50))
    other.send(a, Fill(50))
    with raises(Overflow, "room=0"):
        one.send(a, Fill(1))


def test_a_loaded_instance_evolves_only_by_its_new_events(boot):
    calls = []

    def rang(state, event: Rang):
        calls.append(state)
        return state + 1

    aggregate = bell(ring, evolvers=[rang])
    app = boot(aggregate)
    for _ in range(5):
        app.send(aggregate.ref("x"), Ring())
    assert calls == [0, 1, 2, 3, 4]


def test_context_comes_with_one_command(boot):
    @policy
    def inspect_again(event: Inspected, ctx):
        ctx.send(b, Inspect())

    app = boot(inspect_again)
    assert app.send(a, Inspect(), context={Operator: "kim"}).events == [Inspected("kim")]
    with raises(NotProvided, "Operator was not provided with this command. Pass context={Operator: ...}"):
        app.send(a, Inspect())
    with raises(HandlerFailed, "A command never inherits the context of its cause"):
        app.process_until_idle()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda app: app.send(a, Ring()), DefinitionError, "Tank does not decide Ring. Add an @Tank.decide"),
        (lambda app: app.send(a, Filled()), DefinitionError, "Tank does not decide Filled. It is not a command"),
        (lambda app: app.send(a, Fill), DefinitionError, "Fill is a class. Pass an instance: Fill(...)"),
        (lambda app: app.send("a", Fill()), TypeError, "Expected a ref"),
        (lambda app: app.state(Aggregate("Pond", initial=int).ref("p")), DefinitionError, "Add Pond to aggregates="),
        (lambda app: app.send(a, Fill(), context={Operator: 7}), TypeError, "Operator must be of class str"),
        (lambda app: app.send(a, Fill(), context={Siren: 7}), TypeError, "must be ContextKey objects"),
        (lambda app: app.send(a, Fill(), command_id=7), TypeError, "command_id must be a str"),
        (lambda app: app.services[Siren], NotProvided, "The service Siren was not provided. Pass services="),
        (lambda app: app.process_until_idle(0), ValueError, "max_iterations must be at least 1"),
        (lambda app: App("Lab"), TypeError, "Expected a Domain"),
        (lambda app: App(Lab, store=MemoryStore), TypeError, "store= takes MemoryStore()"),
        (lambda app: App(Lab, clock=SystemClock), TypeError, "clock= takes SystemClock()"),
    ],
)
def test_a_wrong_call_is_refused_and_records_nothing(boot, call, error, message):
    app = boot()
    with raises(error, message):
        call(app)
    assert app.events() == []


def test_a_command_for_another_aggregate_names_its_owner(boot):
    with raises(DefinitionError, "Tank does not decide Ring. It belongs to Bell"):
        boot(bell(ring)).send(a, Ring())


@pytest.mark.parametrize(
    ("verb", "effect"),
    [
        ("send", lambda app: app.send(a, Fill())),
        ("schedule", lambda app: app.schedule(a, Empty(), after="1s")),
        ("unschedule", lambda app: app.unschedule(a, "x")),
    ],
)
def test_decide_may_have_no_effects(boot, verb, effect):
    aggregate = bell(annotated(body=lambda: effect(app)))
    app = boot(aggregate)
    with raises(DefinitionError, f"decide (a decide of Bell) tried to {verb}, but it must have no effects"):
        app.send(aggregate.ref("x"), Ring())
    assert (app.events(), app.timers()) == ([], [])


def test_evolve_may_not_send(boot):
    def rang(state, event: Rang):
        return app.send(a, Fill())

    aggregate = bell(ring, evolvers=[rang])
    app = boot(aggregate)
    with raises(DefinitionError, "rang (an evolve of Bell) tried to send"):
        app.send(aggregate.ref("x"), Ring())
    assert app.send(a, Fill()).version == 1


def test_decide_may_not_use_a_service(boot):
    def decide(state, command: Ring, ctx) -> Rang:
        return ctx[Siren]

    aggregate = bell(decide)
    with raises(DefinitionError, "Call services from a policy or a process manager"):
        boot(aggregate, services={Siren: print}).send(aggregate.ref("x"), Ring())
