"""What a store says to an app that it has not met."""

import enum

import pytest
from attrs import Factory, field, frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    DefinitionError,
    Domain,
    Event,
    ProcessManager,
    Projection,
    Retry,
    StoreError,
    policy,
    upcast,
)
from tests.core.runtime.support import ONCE, Gauge, drip
from tests.core.stores.processes import store_at
from tests.lab import Emptied, Empty, Filled, Tank, a, b, raises


def domain(*reactions, name="Lab", former=(), aggregates=(Tank,)):
    managers = [part for part in reactions if isinstance(part, ProcessManager)]
    policies = [part for part in reactions if part not in managers]
    return Domain(name, aggregates=aggregates, policies=policies, process_managers=managers, former=former)


def on_emptied(name, kind="policy"):
    if kind == "policy":
        return policy(name=name)(_ignore)
    manager = ProcessManager(name, initial=int)
    manager.on(_keep)
    return manager


def _ignore(event: Emptied):
    pass


def _keep(state, event: Emptied):
    return state


def test_another_domain_is_refused_unless_it_says_that_it_was_renamed(store):
    App(domain(), store=store)
    with raises(StoreError, "belongs to the domain Lab, not to Works") as caught:
        App(domain(name="Works"), store=store)
    assert "Domain('Works', former=['Lab'])" in str(caught.value)
    App(domain(name="Works", former=["Lab"]), store=store)
    for known in (domain(), domain(Gauge().policy(), name="Works")):
        App(known, store=store)


def test_a_reaction_that_takes_the_same_classes_under_a_new_name_looks_renamed(store):
    App(domain(Gauge().policy("old")), store=store)
    with raises(StoreError, "knows the policy old, which takes the same classes of events") as caught:
        App(domain(Gauge().policy("new")), store=store)
    assert all(remedy in str(caught.value) for remedy in ("@policy(name='old')", "former=['old']", "brings new"))
    App(domain(Gauge().policy("new"), former=["old"]), store=store)
    # The store remembers that, and the rollback opens.
    App(domain(Gauge().policy("new"), Gauge().policy("third")), store=store)
    App(domain(Gauge().policy("old")), store=store)


@pytest.mark.parametrize("state", ["unhandled", "parked"])
def test_so_does_one_with_other_classes_while_deliveries_wait(store, state):
    drip(app := App(domain(Gauge(1).policy("old", retry=ONCE)), store=store), a, 1)
    if state == "parked":
        app.poll()
    with raises(StoreError, "knows the policy old, which has deliveries waiting"):
        App(domain(on_emptied("new")), store=store)
    app.poll()
    app.skip(app.failures()[0].id)
    App(domain(on_emptied("new")), store=store)


def test_and_a_process_manager_while_instances_are_open(store):
    Old = ProcessManager("Old", initial=int)

    @Old.on
    def fill_twice(state, event: Filled, ctx):
        if state:
            ctx.complete()
        return 1

    drip(app := App(domain(Old), store=store), a, 1)
    app.poll()
    with raises(StoreError, "knows the process manager Old, which has open instances"):
        App(domain(on_emptied("New", "manager")), store=store)
    drip(app, a, 1)
    app.poll()
    App(domain(on_emptied("New", "manager")), store=store)


def test_fewer_handlers_another_kind_and_a_retired_name_are_no_renames(store):
    drip(App(domain(Gauge().policy("old")), store=store), a, 1)
    App(domain(Gauge().process_manager()), store=store)
    App(domain(), store=store).retire("old", force=True)
    App(domain(Gauge().policy("new")), store=store)


def test_the_events_of_an_aggregate_that_is_gone_on_purpose_block_nothing(store):
    drip(App(domain(), store=store), a, 1)
    Note, noted, made = release(size=int)
    Noted = type(App(made).send(noted, Note({"size": 1})).events[0])
    with raises(StoreError, "knows the aggregate Tank, which has events. The domain Lab lacks that and brings Pad"):
        App(domain(aggregates=[noted.aggregate]), store=store)
    Notes = Projection("Notes", row=int)

    @Notes.on
    def count(rows, event: Noted):
        rows[str(len(rows))] = 1

    app = App(Domain("Lab", aggregates=[noted.aggregate], projections=[Notes], former=["Tank"]), store=store)
    app.send(noted, Note({"size": 1}))
    app.process_until_idle()
    assert app.get_lag().max_lag == 0


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: domain(former="Old"), "former= takes a list of names. Write former=['Old']."),
        (lambda: domain(former=["Tank"]), "and also says with former= that it is gone"),
        (lambda: Projection("Rows", row=int, version=0), "version= of the projection Rows is a whole number from 1"),
    ],
)
def test_a_mistake_in_former_or_version_is_named(make, text):
    with raises(DefinitionError, text):
        make()


def keyed(key):
    return domain(Gauge().process_manager(key=key))


def test_a_key_that_gives_other_keys_is_refused_and_one_that_is_only_rewritten_is_not(store):
    drip(app := App(keyed(None), store=store), a, 1)
    app.poll()
    with raises(StoreError, "whose key= now gives other keys than before for the Filled at position 1") as caught:
        App(keyed(lambda recorded: str(recorded.source)), store=store)
    assert "a process manager of a new name" in str(caught.value)
    App(keyed(lambda recorded: [recorded.source.id]), store=store)


def test_so_is_one_that_differs_only_in_what_it_calls(store):
    def release(prefix):
        return keyed(lambda recorded: prefix + recorded.source.id)

    drip(app := App(release("x"), store=store), a, 1)
    app.poll()
    with raises(StoreError, "gives other keys than before"):
        App(release("y"), store=store)


def test_so_is_one_that_differs_only_for_rare_keys(store):
    drip(app := App(keyed(None), store=store), a, *[0] * 600)
    drip(app, Tank.ref("bb"), 1)
    drip(app, Tank.ref("B"), 1)
    app.poll()
    with raises(StoreError, "gives other keys than before for the Filled at position 602"):
        App(keyed(lambda recorded: recorded.source.id.lower()), store=store)
    with raises(StoreError, "gives no stored event the key of 1 of its open instances"):
        App(keyed(lambda recorded: recorded.source.id[0]), store=store)
    App(keyed(lambda recorded: recorded.source.id.strip()), store=store)


def test_a_rollback_opens_whatever_keys_the_newer_release_gave(store):
    App(keyed(None), store=store)
    drip(app := App(keyed(lambda recorded: "all"), store=store), b, 1)
    app.poll()
    App(keyed(None), store=store)


def test_even_if_only_a_function_that_the_key_calls_has_changed(store):
    def release(tidy):
        return keyed(lambda recorded: tidy(recorded.source.id))

    old, new = release(lambda id: id), release(lambda id: id.lower())
    App(old, store=store)
    drip(app := App(new, store=store), Tank.ref("B"), 1)
    app.poll()
    App(old, store=store)


def release(*, upcasters=False, handlers=(), **fields):
    """A command, a ref, and a domain whose one event has these fields, each a type or a type with its default."""
    fields = {name: spec if isinstance(spec, tuple) else (spec,) for name, spec in fields.items()}
    body = {name: spec[1] for name, spec in fields.items() if len(spec) > 1}
    Noted = frozen(type("Noted", (Event,), {**body, "__annotations__": {n: spec[0] for n, spec in fields.items()}}))
    Pad = Aggregate("Pad", initial=tuple)

    @frozen
    class Note(Command):
        values: dict

    @Pad.decide
    def note(state, command: Note) -> Noted:
        return Noted(**command.values)

    @Pad.evolve
    def noted(state, event: Noted):
        return (*state, event)

    chain = [upcast(Noted, version=1)(lambda data: data)] if upcasters else []
    policies = [make(Noted, Note, Pad) for make in handlers]
    return Note, Pad.ref("p"), Domain("Lab", aggregates=[Pad], upcasters=chain, policies=policies)


@pytest.fixture
def start(place):
    stores = []

    def start(**options):
        Note, pad, made = release(**options)
        stores.append(store_at(place))
        app = App(made, store=stores[-1])
        app.note = lambda id="p", **values: app.send(pad.aggregate.ref(id), Note(values))
        app.notes = lambda id="p": app.state(pad.aggregate.ref(id))
        return app

    yield start
    for store in stores:
        store.close()


@pytest.mark.parametrize(
    "wrap", [lambda it: it, lambda it: (it | None, None), lambda it: list[it], lambda it: dict[str, it] | int]
)
def test_an_enum_whose_names_have_traded_values_is_refused(start, wrap):
    start(kind=wrap(enum.Enum("Kind", "CREDIT DEBIT")))
    with raises(StoreError, "has the value 1 in Noted.kind as the enum member CREDIT, which the domain Lab would read"):
        start(kind=wrap(enum.Enum("Kind", "FEE CREDIT DEBIT")))
    start(kind=wrap(enum.Enum("Kind", "PAID_IN DEBIT FEE")))
    start(kind=wrap(enum.Enum("Kind", "FEE CREDIT DEBIT")), upcasters=True)


def test_so_is_one_whose_field_became_optional_at_the_same_time(start):
    start(kind=enum.Enum("Kind", "CREDIT DEBIT"))
    with raises(StoreError, "write the old values out"):
        start(kind=(enum.Enum("Kind", "DEBIT CREDIT") | None, None))


def test_a_field_that_is_lacking_is_ignored_while_it_holds_its_default(start):
    old = start()
    new = start(unit=(str, "kg"), tags=(list[str], Factory(list)), sealed=(bool, False))
    new.note("usual")
    assert len(old.notes("usual")) == 1
    for id, values in enumerate([{"unit": "lb"}, {"tags": ["x"]}, {"sealed": True}]):
        new.note(str(id), **values)
        with raises(StoreError, "A newer release wrote it"):
            old.notes(str(id))


def test_but_not_if_releases_disagree_on_that_default(start):
    old, _ = start(), start(unit=(str, "kg"))
    start(unit=(str, "lb")).note(unit="kg")
    with raises(StoreError, "A newer release wrote it"):
        old.notes()


def test_opening_a_store_calls_no_factory_of_the_users(start):
    numbers = iter(range(10))
    app = start(number=(int, field(factory=lambda: next(numbers))))
    assert app.note().events[0].number == 0


def test_data_that_only_a_newer_release_can_read_uses_up_no_attempt(start):
    seen = []

    def peek(Noted, Note, Pad):
        @policy(retry=Retry(attempts=1))
        def peek(event: Noted, ctx):
            if ctx.source.id == "old":
                seen.append((ctx.attempt, len(ctx.state(Pad.ref("new")))))

        return peek

    old, new = start(handlers=[peek]), start(handlers=[peek], size=(int, 1))
    new.note("new", size=2)
    new.poll()
    old.note("old")
    old.poll()
    assert [(failure.status, failure.attempts) for failure in old.failures()] == [("blocking", 0)]
    new.process_until_idle()
    assert (seen, new.failures()) == ([(1, 1)], [])


def test_an_app_with_fewer_handlers_is_no_excuse_for_data_that_nobody_can_read(start):
    def peek(Noted, Note, Pad):
        @policy(retry=ONCE)
        def peek(event: Noted, ctx):
            ctx.state(Pad.ref("first"))

        return peek

    first = start(size=int)
    first.note("first", size=2)
    first.poll()
    worker, _ = start(handlers=[peek], unit=(str, "")), start(unit=(str, ""))
    worker.note()
    worker.poll()
    assert [failure.status for failure in worker.failures()] == ["parked"]


def test_a_skip_of_an_unreadable_event_gives_up_the_listed_handler_alone(start):
    ran = []

    def named(name):
        def make(Noted, Note, Pad):
            @policy(name=name)
            def note_name(event: Noted):
                ran.append(name)

            return note_name

        return make

    handlers = [named("one"), named("two")]
    old, new = start(handlers=handlers), start(handlers=handlers, size=int)
    new.note(size=2)
    old.poll()
    [failure] = old.failures()
    old.skip(failure.id)
    new.process_until_idle()
    assert (failure.handler, ran) == ("one", ["two"])


def test_retire_refuses_while_events_of_its_classes_wait(store):
    drip(full := App(domain(Gauge(1).policy("old", retry=ONCE)), store=store), a, 1)
    full.poll()
    drip(bare := App(domain(), store=store), b, 2, 3)
    bare.send(b, Empty())
    with raises(StoreError, "has 3 events waiting for old, which retiring it would give up for good"):
        bare.retire("old")
    App(domain(former=["old"]), store=store).retire("old")
    assert bare.failures() == []
