"""What the lock says of a mark that comes, changes or goes."""

from typing import Annotated

import attrs

from bounda_core import Aggregate, Domain, Event, Personal, Projection, upcast
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._schema.changes import compare
from bounda_story._schema.defaults import shapes_of

PLAIN, OWN, NAMED = str | None, Annotated[str | None, Personal()], Annotated[str | None, Personal("who")]


def made(name, base=object, **fields):
    return attrs.make_class(name, {key: attrs.field(type=it) for key, it in fields.items()}, (base,), frozen=True)


def event(upcaster=None, **fields):
    joined = made("Joined", Event, who=str, **fields)
    User = Aggregate("User", initial=int)

    @User.evolve
    def count(state, event: joined):
        return 1

    upcasters = [upcast(joined, version=1)(upcaster)] if upcaster else []
    return shapes_of(wiring_of(Domain("Club", aggregates=[User], upcasters=upcasters)))


def row(annotation, version):
    projection = Projection("Users", row=made("Row", email=annotation), version=version)
    return shapes_of(wiring_of(Domain("Club", projections=[projection])))


def change(old, new):
    [found] = compare(old, new).changes
    return found.what, found.losses


def test_a_mark_may_come_or_change():
    assert change(event(email=PLAIN), event(email=OWN)) == ("email is now marked Personal()", [])
    assert change(event(email=OWN), event(email=NAMED)) == (
        "email was marked Personal(), and is now marked Personal('who')",
        [],
    )
    assert compare(event(email=OWN), event(email=OWN)).changes == []


def test_a_mark_may_not_go_while_its_field_stays():
    lost = "holds personal data, which forget would no longer erase"
    assert change(event(email=OWN), event(email=PLAIN)) == ("email is no longer marked Personal", [f"email {lost}"])
    old, new = (event(homes=list[made("Home", street=it)]) for it in (OWN, PLAIN))
    assert change(old, new)[1] == [f"homes.street {lost}"]
    assert change(event(email=OWN), event(lambda data: data, email=PLAIN))[1] == [f"email {lost}"]
    assert change(row(OWN, 1), row(PLAIN, 2))[1] == [f"email {lost}"]
    assert compare(old, new).changes[0].remedy.startswith("keep its mark")


def test_a_mark_may_move_with_its_field_or_to_the_field_that_holds_it():
    assert change(event(mail=OWN), event(lambda data: data, email=OWN))[1] == []
    whole = Annotated[made("Home", street=PLAIN) | None, Personal()]
    assert change(event(home=made("Home", street=OWN) | None), event(home=whole))[1] == []
