"""What `forget` erases, what it leaves, and what it refuses."""

import logging
from typing import Annotated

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
    Personal,
    ProcessManager,
    Projection,
    Ref,
    policy,
)
from bounda_core._runtime.forgetting import forget

from .shop import ADA, BOB, SHOP, release


@pytest.fixture
def run(store, clock):
    return lambda domain: App(domain, store=store, clock=clock)


def test_every_app_reads_none_everywhere_and_others_keep_theirs(run, clock):
    shop, web, operator = SHOP, run(SHOP.domain), run(SHOP.domain)
    web.send(shop.o1, shop.Place("ada", ADA))
    web.send(shop.o2, shop.Place("bob", BOB))
    with pytest.raises(shop.Taken):
        web.send(shop.o1, shop.Place("bob", BOB), command_id="late")
    web.process_until_idle()
    before = web.history(shop.o1)[0]

    assert operator.forget("ada") == 8
    assert operator.forget("ada") == 0

    assert (web.state(shop.o1), web.state(shop.o2)) == ((("ada", None),), (("bob", BOB),))
    after = web.history(shop.o1)[0]
    assert (after.event, after.position, after.at) == (shop.Placed("ada", None), before.position, before.at)
    [timer] = web.timers(shop.o1)
    assert (timer.command, timer.context) == (shop.Remind("ada", None), {shop.Caller: shop.Label("ada")})
    assert [web.query(shop.at, address) for address in (ADA, None, BOB)] == [[], ["1"], ["2"]]
    assert [web.process(shop.Shipping, key) for key in "12"] == [shop.Label("ada"), shop.Label("bob", BOB)]
    with pytest.raises(shop.Taken) as taken:
        web.send(shop.o1, shop.Place("bob", BOB), command_id="late")
    assert (taken.value, taken.value.args) == (shop.Taken("ada", None), ("ada", None))
    clock.advance("1 day")
    web.process_until_idle()
    assert web.events(shop.o1)[-1] == shop.Reminded("ada", None)


def test_a_repeated_command_id_gives_its_outcome_but_another_command_is_still_refused(run):
    shop, app = SHOP, run(SHOP.domain)
    context = {shop.Caller: shop.Label("ada", ADA)}
    app.send(shop.o1, shop.Place("ada", ADA), command_id="c")
    app.send(shop.o2, shop.Place("bob", None), command_id="c")
    app.send(shop.o3, shop.Place("guest", None), command_id="c", context=context)
    assert app.forget("ada") == 3

    assert app.send(shop.o1, shop.Place("ada", ADA), command_id="c").events == [shop.Placed("ada", None)]
    assert app.send(shop.o3, shop.Place("guest", None), command_id="c", context=context).version == 1
    for ref in (shop.o1, shop.o2):
        with pytest.raises(ValueError, match=r"already stands for Place\(customer='\w+', address=None\), not .*\*\*\*"):
            app.send(ref, shop.Place("bob", BOB), command_id="c")


def test_what_a_subject_gives_afterwards_is_kept_until_they_are_forgotten_again(run):
    shop, app = SHOP, run(SHOP.domain)
    app.send(shop.o1, shop.Place("ada", ADA))
    app.forget("ada")
    app.send(shop.o2, shop.Place("ada", BOB))
    app.process_until_idle()
    app.rebuild(shop.Labels)
    assert (app.query(shop.at, BOB), app.timers(shop.o2)[0].command.address) == (["2"], BOB)
    app.forget("ada")
    assert (app.query(shop.at, None), app.timers(shop.o2)[0].command.address) == (["1", "2"], None)


def test_a_subject_with_more_than_one_write_takes(run, monkeypatch):
    monkeypatch.setattr(forget, "_BATCH", 3)
    shop, app = SHOP, run(SHOP.domain)
    for number in range(9):
        app.send(shop.Order.ref(str(number)), shop.Place("ada", ADA))
    assert app.forget("ada") == 9
    assert set(app.events()) == {shop.Placed("ada", None)}


@pytest.mark.parametrize("where", ["policy's end", "process", "projection"])
def test_the_error_of_a_delivery_that_held_a_value_is_blanked(run, where):
    def hook(at, address):
        if at == where and address:
            raise OSError(f"cannot reach {address.upper()}")

    shop = release(hook=hook)
    worker, operator = run(shop.domain), run(shop.domain)
    worker.send(shop.o1, shop.Place("ada", ADA))
    worker.poll()
    assert ADA.upper() in worker.failures()[0].error

    operator.forget("ada")

    [failure] = worker.failures()
    assert failure.traceback == "OSError: (erased, since it may have held personal data)\n"
    assert ADA.upper() not in repr(worker.get_lag())
    # Its calls now have None, and are not parked for that.
    worker.retry(failure.id)
    worker.process_until_idle()
    assert (worker.failures(), len(worker.events())) == ([], 2)


def test_a_timers_error_is_blanked_and_another_subjects_is_not(run, clock):
    def hook(at, address):
        if at == "decide":
            raise OSError(address.upper())

    shop = release(hook=hook)
    app = run(shop.domain)
    app.schedule(shop.o1, shop.Remind("ada", ADA), after="1 day")
    app.schedule(shop.o2, shop.Remind("bob", BOB), after="1 day")
    clock.advance("1 day")
    with pytest.raises(HandlerFailed):
        app.process_until_idle()
    app.forget("ada")
    assert [failure.error[:16] for failure in app.failures()] == ["OSError: (erased", "OSError: 1 OTHER"]


def test_an_error_that_quotes_a_value_which_it_got_from_a_state_is_blanked(run):
    shop = release()

    @policy
    def nosy(event: shop.Placed, ctx):
        if event.customer == "bob":
            raise OSError(f"lives near {ctx.state(shop.o1)[0][1]}")

    app = run(Domain("Shop", aggregates=[shop.Order], policies=[nosy]))
    app.send(shop.o1, shop.Place("ada", ADA))
    app.send(shop.o2, shop.Place("bob", BOB))
    app.poll()
    assert ADA in app.failures()[0].error
    app.forget("ada")
    assert ADA not in app.failures()[0].traceback


@frozen
class Name(Command):
    name: Annotated[str | None, Personal()]


@frozen
class Label(Command):
    name: str | None


@frozen
class Named(Event):
    name: Annotated[str | None, Personal()]


@frozen
class Labelled(Event):
    name: Annotated[str | None, Personal()]


@frozen
class Card:
    name: Annotated[str | None, Personal()] = None


User, Pet = Aggregate("User", initial=tuple), Aggregate("Pet", initial=tuple)
Users, Pets = Projection("Users", row=Card), Projection("Pets", row=Card)
users, pets = Users.query(lambda rows: dict(rows)), Pets.query(lambda rows: dict(rows))


@User.decide
def name(state, command: Name) -> Named:
    return Named(command.name)


@Pet.decide
def label(state, command: Label) -> Labelled:
    return Labelled(command.name)


@User.evolve
def named(state, event: Named):
    return (event.name,)


@Pet.evolve
def labelled(state, event: Labelled):
    return (event.name,)


@Users.on
def add_user(rows, event: Named, recorded):
    rows[recorded.source.id] = Card(event.name)


@Pets.on
def add_pet(rows, event: Labelled, recorded):
    rows[recorded.source.id] = Card(event.name)


def test_a_ref_spares_another_aggregates_instance_and_text_that_names_both_is_refused(run):
    app = run(Domain("Home", aggregates=[User, Pet], projections=[Users, Pets]))
    app.send(User.ref("7"), Name("Ada"))
    app.send(Pet.ref("7"), Label("Rex"))
    app.send(Pet.ref("8"), Label("Tom"))
    app.process_until_idle()

    assert app.forget(User.ref("7")) == 2
    with pytest.raises(ValueError, match=r"'7' is the id of instances of User and Pet.* User.ref\('7'\)"):
        app.forget("7")
    assert app.forget("8") == 2

    assert app.events() == [Named(None), Labelled("Rex"), Labelled(None)]
    assert (app.query(users), app.query(pets)) == ({"7": Card()}, {"7": Card("Rex"), "8": Card()})


def test_a_ref_reaches_rows_under_its_id_that_another_aggregates_events_feed(run):
    @frozen
    class Adopted(Event):
        owner: str
        name: Annotated[str | None, Personal("owner")]

    Shelter = Aggregate("Shelter", initial=int)
    Owners = Projection("Owners", row=Card)

    @Shelter.decide
    def adopt(state, command: Label) -> list[Adopted | Labelled]:
        return [Adopted("7", "Ada"), Labelled(command.name)]

    @Shelter.evolve
    def count(state, event: Adopted | Labelled):
        return 1

    @Owners.on
    def owner(rows, event: Adopted):
        rows[event.owner] = Card(event.name)

    @Owners.query
    def owners(rows):
        return dict(rows)

    app = run(Domain("Home", aggregates=[User, Shelter], projections=[Owners]))
    app.send(Shelter.ref("7"), Label("Rex"))
    app.process_until_idle()
    app.forget(User.ref("7"))
    assert (app.events(), app.query(owners)) == ([Adopted("7", None), Labelled("Rex")], {"7": Card()})


@frozen
class Keep(Command):
    anything: object


@frozen
class Kept(Event):
    anything: object


@frozen
class Owned:
    owner: Ref
    name: Annotated[str | None, Personal("owner")]


def test_in_memory_a_mark_that_no_annotation_shows_is_erased_and_a_ref_to_another_aggregate_is_spared():
    Chest = Aggregate("Chest", initial=int)

    @Chest.decide
    def keep(state, command: Keep) -> Kept:
        return Kept(command.anything)

    @Chest.evolve
    def kept(state, event: Kept):
        return 1

    app = App(Domain("Home", aggregates=[User, Pet, Chest]))
    app.send(Chest.ref("c"), Keep([Owned(User.ref("7"), "Ada"), Owned(Pet.ref("7"), "Rex")]))
    app.forget(User.ref("7"))
    assert app.events() == [Kept([Owned(User.ref("7"), None), Owned(Pet.ref("7"), "Rex")])]


def test_a_repeat_is_not_parked_for_an_unmarked_field_that_its_event_has_lost(run):
    @policy
    def name_the_pet(event: Named, ctx):
        ctx.send(Pet.ref("pet"), Label(event.name))
        if event.name:
            raise OSError

    app = run(Domain("Home", aggregates=[User, Pet], policies=[name_the_pet]))
    app.send(User.ref("7"), Name("Ada"))
    app.poll()
    app.forget("7")
    app.process_until_idle()
    assert (app.failures(), app.events()) == ([], [Named(None), Labelled("Ada")])


def test_a_key_that_was_made_from_a_forgotten_field_does_not_keep_an_app_from_opening(run):
    def home(key):
        Greeting = ProcessManager("Greeting", initial=int)

        @Greeting.on(key=key)
        def greet(state, event: Named) -> int:
            return 1

        return Domain("Home", aggregates=[User], process_managers=[Greeting]), Greeting

    domain, _ = home(lambda recorded: recorded.event.name)
    app = run(domain)
    app.send(User.ref("7"), Name("Ada"))
    app.process_until_idle()
    app.forget("7")
    run(domain)
    domain, manager = home(lambda recorded: recorded.event.name or None)
    assert run(domain).process(manager, "Ada") == 1


def test_bad_subjects(run, caplog):
    app = run(SHOP.domain)
    with pytest.raises(ValueError, match="must not be empty"):
        app.forget("")
    with pytest.raises(TypeError, match="takes text or a Ref, not 7"):
        app.forget(7)
    with pytest.raises(DefinitionError, match="does not have"):
        app.forget(User.ref("7"))
    with caplog.at_level(logging.WARNING):
        assert app.forget("nobody") == 0
    assert caplog.messages == ["forget found nothing of the subject that it was given, and erased nothing"]


def test_a_domain_with_no_marks_has_nothing_to_forget(run):
    with pytest.raises(DefinitionError, match="has no personal fields"):
        run(release(marked=False).domain).forget("ada")


def test_logs_and_failures_mask_marked_fields(run, caplog):
    def hook(at, address):
        if at == "process":
            raise OSError(f"cannot reach {address}")

    shop = release(hook=hook)
    app = run(shop.domain)
    app.send(shop.o1, shop.Place("ada", ADA))
    app.process_until_idle()
    assert (
        "Shipping failed on Placed(customer='ada', address=***) from Order/1: OSError: cannot reach ***" in caplog.text
    )
    assert ADA not in caplog.text + repr(app.failures()) + app.failures()[0].traceback
    assert str(shop.Taken("ada", ADA)) == "customer='ada', address=***"
