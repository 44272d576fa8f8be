"""Reading what an earlier release stored."""

import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    DefinitionError,
    Domain,
    Event,
    HandlerFailed,
    ProcessManager,
    Projection,
    Rejection,
    SQLiteStore,
    StoreError,
    policy,
    upcast,
)
from tests.core.stores.test_file import run_sql
from tests.core.stores.test_values import Box
from tests.lab import Fill, Filled, Overflow, Tank, a, lab, raises


@frozen
class Pour(Command):
    millilitres: int


@frozen
class Poured(Event):
    millilitres: int
    liquid: str


@frozen
class Spill(Rejection):
    room: int


@upcast(Poured, version=1, name="Filled")
def in_millilitres(data):
    return {"millilitres": data["litres"] * 1000}


@upcast(Poured, version=2)
def of_water(data):
    return {**data, "liquid": "water"}


@upcast(Pour, version=1, name="Fill")
def fill_in_millilitres(data):
    return {"millilitres": data["litres"] * 1000}


@upcast(Spill, version=1, name="Overflow")
def room_in_millilitres(data):
    return {"room": data["room"] * 1000}


ALL = [of_water, in_millilitres, fill_in_millilitres, room_in_millilitres]


def later(upcasters=ALL, name="Tank", **parts):
    """The lab, some releases on. Gives the domain and the tank a."""
    tank = Aggregate(name, initial=int)

    @tank.decide
    def pour(state, command: Pour) -> Poured | Spill:
        return Poured(command.millilitres, "oil")

    @tank.evolve
    def poured(state, event: Poured):
        return state + event.millilitres

    return Domain("Lab", aggregates=[tank], upcasters=upcasters, **parts), tank.ref("a")


def test_each_event_goes_through_the_upcasters_from_its_own_version_on(store):
    App(lab(), store=store).send(a, Fill(2))
    domain, tank = later()
    App(domain, store=store).send(tank, Pour(5))
    app = App(domain, store=store)
    assert app.events(tank) == [r.event for r in app.history(tank)] == [Poured(2000, "water"), Poured(5, "oil")]
    assert app.state(tank) == 2005


def test_nothing_stored_is_rewritten(tmp_path):
    with App(lab(), store=SQLiteStore(path := tmp_path / "s.db")) as app:
        app.send(a, Fill(2))
    domain, tank = later()
    with App(domain, store=SQLiteStore(path)) as app:
        app.send(tank, Pour(5))
    stored = [("Filled", '{"litres":2}'), ("Poured@3", '{"millilitres":5,"liquid":"oil"}')]
    assert run_sql(path, "SELECT name, data FROM events") == stored


def test_subscribers_get_old_and_new_events_alike(store):
    seen, liquids = [], Projection("Liquids", row=int)

    @liquids.on
    def note(rows, event: Poured):
        rows[event.liquid] = event.millilitres

    @policy
    def watch(event: Poured):
        seen.append(event.liquid)

    everything = liquids.query(lambda rows: dict(rows))
    App(lab(), store=store).send(a, Fill(2))
    domain, tank = later(projections=[liquids], policies=[watch])
    (app := App(domain, store=store)).send(tank, Pour(5))
    app.process_until_idle()
    assert (seen, app.query(everything)) == (["water", "oil"], {"oil": 5, "water": 2000})


def test_a_failure_on_an_old_event_counts_what_waits_behind_it(store):
    @policy
    def broken(event: Poured):
        raise OSError

    @policy
    def behind(event: Poured):
        pass

    App(lab(), store=store).send(a, Fill(2))
    domain, tank = later(policies=[broken, behind])
    (app := App(domain, store=store)).send(tank, Pour(5))
    app.poll()
    assert [(failure.event, failure.waiting) for failure in app.failures()] == [(Poured(2000, "water"), 3)]


def test_a_repeated_id_finds_its_old_command_and_its_old_rejection(store):
    old = App(lab(), store=store)
    old.send(a, Fill(2), command_id="first")
    with pytest.raises(Overflow):
        old.send(a, Fill(99), command_id="second")
    domain, tank = later()
    app = App(domain, store=store)
    assert app.send(tank, Pour(2000), command_id="first").events == [Poured(2000, "water")]
    with pytest.raises(Spill) as raised:
        app.send(tank, Pour(99_000), command_id="second")
    assert raised.value == Spill(98_000)
    assert app.send(tank, Pour(1), command_id="third") == app.send(tank, Pour(1), command_id="third")


def test_a_pending_timer_fires_its_upcast_command(store, clock):
    def release(command, **options):
        tank = Aggregate("Tank", initial=int)

        @tank.decide
        def decide(state, it: command) -> Filled:
            return Filled(getattr(it, "millilitres", 0))

        @tank.evolve
        def filled(state, event: Filled):
            return state

        return App(Domain("Lab", aggregates=[tank], **options), store=store, clock=clock), tank.ref("a")

    old, tank = release(Fill)
    old.schedule(tank, Fill(3), after="1 hour")
    new, tank = release(Pour, upcasters=[fill_in_millilitres])
    new.schedule(tank, Pour(4), after="2 hours")
    clock.advance("2 hours")
    new.process_until_idle()
    assert new.events() == [Filled(3000), Filled(4)]


@frozen
class Tally:
    fills: int = 0


@frozen
class Sum:
    count: int = 0
    litres: int = 0


@frozen
class Done:
    pass


def counting(cls, step, returns=None, upcasters=()):
    manager = ProcessManager("Count", initial=cls)

    @manager.on
    def count(state, event: Filled) -> returns or cls:
        return step(state)

    return Domain("Lab", aggregates=[Tank], process_managers=[manager], upcasters=upcasters), manager


@pytest.mark.parametrize(("returns", "name"), [(Sum, "Tally"), (Sum, None), (Sum | Done, "Tally")])
def test_a_process_state_is_upcast_once(store, returns, name):
    def fill(domain, manager):
        (app := App(domain, store=store)).send(a, Fill())
        app.process_until_idle()
        return app.process(manager, "a")

    upcaster = upcast(Sum, version=1, name=name)(lambda data: {"count": data["fills"] * 10})
    fill(*counting(Tally, lambda state: Tally(state.fills + 1)))
    new = counting(Sum, lambda state: Sum(state.count + 1), returns, [upcaster])
    assert [fill(*new), fill(*new)] == [Sum(11), Sum(12)]


def test_a_process_state_of_a_later_version_is_refused(tmp_path):
    domain, _ = counting(Sum, lambda state: state, upcasters=[upcast(Sum, version=1)(lambda data: data)])
    with App(domain, store=SQLiteStore(tmp_path / "s.db")) as app:
        app.send(a, Fill())
        app.process_until_idle()
    domain, manager = counting(Sum, lambda state: state)
    with App(domain, store=SQLiteStore(tmp_path / "s.db")) as app, raises(StoreError, "version 2 of Sum, but the"):
        app.process(manager, "a")


@pytest.mark.parametrize(("upcasters", "known"), [([], 1), ([in_millilitres], 2)])
def test_an_event_of_a_later_version_is_refused_and_no_subscriber_passes_it(store, upcasters, known):
    @policy
    def watch(event: Poured):
        pass

    domain, tank = later(policies=[watch])
    App(domain, store=store).send(tank, Pour(5))
    app = App(later(upcasters, policies=[watch])[0], store=store)
    with raises(StoreError, f"version 3 of Poured, but the domain Lab only knows up to version {known}. A later"):
        app.events()
    with raises(HandlerFailed, "version 3 of Poured"):
        app.process_until_idle()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda data: data["ml"],
            "which takes Poured from version 2 to version 3, raised KeyError: 'ml'. It is stored",
        ),
        (lambda data: None, "to version 3, returned None. It is stored with the field litres. It must return a dict"),
        (lambda data: data, "required field missing @ $.liquid"),
        (lambda data: data, "gave the field millilitres, and must give the fields of version 3 of Poured"),
    ],
)
def test_an_upcaster_that_fails_is_named_with_the_class_and_the_versions(store, function, message):
    App(lab(), store=store).send(a, Fill(2))
    domain, tank = later([in_millilitres, upcast(Poured, version=2)(function)])
    with raises(StoreError, message) as raised:
        App(domain, store=store).send(tank, Pour(1))
    assert "holds a Filled of version 1 that the domain cannot read" in str(raised.value)
    assert len(App(lab(), store=store).events()) == 1


def test_a_version_with_no_name_of_its_own_had_that_of_the_next(store):
    App(lab(), store=store).send(a, Fill(2))
    first = upcast(Poured, version=1)(lambda data: in_millilitres(data))
    domain, _ = later([first, upcast(Poured, version=2, name="Filled")(lambda data: of_water(data))])
    assert App(domain, store=store).events() == [Poured(2000, "water")]


def unchanged(data):
    return data


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: later([of_water]), "Poured has an upcaster from version 2, of_water, but none from version 1"),
        (lambda: later([*ALL, of_water]), "Poured has two upcasters from version 2, of_water and of_water"),
        (lambda: later([unchanged]), "unchanged does not belong in upcasters=. Put @upcast"),
        (lambda: later([upcast(Tally, version=1)(unchanged)]), "Tally is no event, command, rejection or process st"),
        (
            lambda: later([upcast(Sum, version=1)(unchanged)], projections=[Projection("P", row=Sum)]),
            "Rows are made anew, by app.rebuild",
        ),
        (lambda: later([upcast(Poured, version=1, name="Pour")(unchanged)]), "could be read as Pour or as Poured"),
        (lambda: upcast("Poured", version=1), "@upcast takes a class, not 'Poured'"),
        (lambda: upcast(Poured, version=0), "has version=0"),
        (lambda: upcast(Poured, version=1, name=Filled), "Give the old name, in quotes"),
        (lambda: upcast(Poured, version=1)(lambda: {}), "It must take (data)"),
        (lambda: upcast(Pour, version=1)(of_water), "of_water has two @upcast above it"),
    ],
)
def test_a_mistake_in_declaring_is_named(declare, message):
    with raises(DefinitionError, message):
        declare()


def test_a_renamed_aggregate_is_refused_on_opening_even_if_its_events_were_renamed_too(store):
    App(lab(), store=store).send(a, Fill(2))
    with raises(StoreError, "has Filled events of the aggregate Tank, but the domain Lab has them under Vat"):
        App(later(name="Vat")[0], store=store)
    assert App(later([], name="Vat")[0], store=store).get_lag().last_global_position == 1


def test_an_optional_field_can_be_rolled_back_until_it_is_used(tmp_path):
    Box(path := tmp_path / "s.db", size=int, note=str | None).write(size=1, note=None)
    assert [event.size for event in Box(path, size=int).read()] == [1]
    Box(path, size=int, note=str | None).write(size=2, note="")
    with raises(StoreError, "extra fields found (note)"):
        Box(path, size=int).read()
