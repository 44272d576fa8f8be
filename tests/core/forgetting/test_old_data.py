"""Data from before the mark, from other releases, and of earlier versions and formats."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event, Personal, SQLiteStore, StoreError, upcast
from bounda_core._codec.json_codec import JsonCodec
from bounda_core._runtime.app import runtime_of

from .shop import ADA, BOB, SHOP, close_what_was_read, is_whole, raw, release

OLD = release(marked=False)


def fill(app, shop, number, customer="ada", address=ADA):
    ref = shop.Order.ref(str(number))
    app.send(ref, shop.Place(customer, address), command_id="c" * 2000)
    app.schedule(ref, shop.Remind(customer, address), after="1 hour", command_id="off")
    app.unschedule(ref, "off")
    app.process_until_idle()


def test_data_from_before_the_mark_and_from_an_old_release_that_still_runs(opened, place):
    old = opened(OLD.domain)
    fill(old, OLD, 1)
    fill(old, OLD, 2, "bob", BOB)
    new = opened(SHOP.domain)
    fill(old, OLD, 3)

    assert new.forget("ada") == 18
    assert ADA.encode() not in raw(place)
    assert old.state(OLD.o1) == (("ada", None),)

    fill(old, OLD, 4)
    fill(opened(OLD.domain), OLD, 5)
    assert new.forget("ada") == 18
    assert ADA.encode() not in raw(place)
    assert new.forget("bob") == 9


def test_a_release_without_the_marks_may_be_the_newest(opened, place):
    marked = opened(SHOP.domain)
    fill(opened(OLD.domain), OLD, 1)
    assert marked.forget("ada") == 9
    assert ADA.encode() not in raw(place)


def test_only_the_first_forget_reads_other_subjects_data(opened, monkeypatch):
    old = opened(OLD.domain)
    for number in range(6):
        old.send(OLD.Order.ref(str(number)), OLD.Place(f"c{number}", BOB))
    app = opened(SHOP.domain)
    app.forget("c0")
    app.send(SHOP.Order.ref("new"), SHOP.Place("c1", BOB))
    read = []
    read_with = JsonCodec.read_with
    monkeypatch.setattr(JsonCodec, "read_with", lambda *arguments: read.append(1) or read_with(*arguments))
    assert (app.forget("c1"), len(read)) == (2, 2)


def test_a_domain_with_no_marks_files_nothing(opened):
    app = opened(OLD.domain)
    fill(app, OLD, 1)
    database = runtime_of(app).environment.storage.database
    assert database.ask("SELECT 1 FROM subjects UNION ALL SELECT 1 FROM notes WHERE kind = 'erasure'") == []


def test_nor_does_it_ask_about_erasures_before_a_replay(opened, monkeypatch):
    fill(opened(OLD.domain), OLD, 1)
    runtime = runtime_of(opened(OLD.domain))
    asked = []
    monkeypatch.setattr(type(runtime.environment.subjects), "erasures_of", lambda self, ref: asked.append(ref))
    runtime.states.replay(OLD.o1)
    assert (list(runtime.states.cache), asked) == (["Order/1"], [])


def test_an_older_release_that_marks_less_refuses(opened):
    def domain(**marks):
        fields = {name: Annotated[str | None, Personal()] if it else str | None for name, it in marks.items()}
        joined = frozen(type("Joined", (Event,), {"__annotations__": fields}))
        User = Aggregate("User", initial=int)

        @User.evolve
        def count(state, event: joined):
            return 1

        return Domain("Club", aggregates=[User])

    older = opened(domain(email=True, phone=False))
    opened(domain(email=True, phone=True))
    with pytest.raises(StoreError, match=r"marks Joined\.phone as Personal, and this one does not"):
        older.forget("ada")


def test_an_app_that_lacks_a_projection_erases_the_rest_and_names_the_row(opened, place):
    worker = opened(SHOP.domain)
    web = opened(release(with_labels=False).domain)
    fill(worker, SHOP, 1)
    with pytest.raises(StoreError, match=r"not the row '1' of Labels, which may be .* Use an app that has it"):
        web.forget("ada")
    assert worker.forget("ada") == 1
    assert ADA.encode() not in raw(place)


def club(version, with_command=True):
    """Version 1 has `SignedUp(mail)`, with no mark. Version 2 has renamed the class and the field."""
    if version == 1:

        @frozen
        class Join(Command):
            mail: str

        @frozen
        class SignedUp(Event):
            mail: str

        event, upcasters = SignedUp, []
    else:

        @frozen
        class Join(Command):
            email: Annotated[str | None, Personal()]

        @frozen
        class Joined(Event):
            email: Annotated[str | None, Personal()]

        def renamed(data):
            return {"email": data["mail"].lower()}

        event, upcasters = Joined, [upcast(Joined, version=1, name="SignedUp")(renamed)]
        upcasters += [upcast(Join, version=1)(renamed)] * with_command
    User = Aggregate("User", initial=tuple)

    @User.decide
    def join(state, command: Join) -> event:
        return event(command.mail if version == 1 else command.email)

    @User.evolve
    def joined(state, event: event):
        return (event,)

    return Domain("Club", aggregates=[User], upcasters=upcasters), User, Join, event


@pytest.mark.parametrize("with_command", [True, False], ids=["upcast", "unreadable command"])
def test_an_earlier_version_with_other_names(opened, place, with_command):
    domain, User, Join, _ = club(1)
    old = opened(domain)
    for id in ("ada", "bob"):
        old.send(User.ref(id), Join(f"{id}@Example.org"), command_id="c")
    old.schedule(User.ref("ada"), Join("ada@Example.org"), after="1 day", command_id="t")
    old.unschedule(User.ref("ada"), "t")

    domain, User, Join, Joined = club(2, with_command)
    app = opened(domain)
    assert (app.forget("ada"), app.forget("ada")) == (3, 0)
    assert app.events() == [Joined(None), Joined("bob@example.org")]
    assert app.send(User.ref("ada"), Join("ada@example.org"), command_id="c").events == [Joined(None)]
    assert (b"ada@" in raw(place), b"bob@Example.org" in raw(place)) == (False, True)


def test_a_pending_timer_that_cannot_be_read_is_named_only_if_it_may_be_the_subjects(opened):
    domain, User, Join, _ = club(1)
    opened(domain).schedule(User.ref("ada"), Join("ada@example.org"), after="1 day", command_id="t")
    app = opened(club(2, with_command=False)[0])
    assert [app.forget(other) for other in ("bob", "ad", "a")] == [0, 0, 0]
    with pytest.raises(StoreError, match=r"not the timer 't' of User/ada, .* cannot be read") as raised:
        app.forget("ada")
    assert "ada@" not in str(raised.value)


def test_data_that_is_larger_than_the_store_now_allows(opened, place):
    fill(opened(SHOP.domain), SHOP, 1, "ada" * 200)
    assert opened(SHOP.domain, max_size=100).forget("ada" * 200) == 9
    assert ADA.encode() not in raw(place)


@pytest.mark.parametrize("number", [1, 2])
def test_a_file_of_an_older_format_with_free_pages_that_were_not_zeroed(tmp_path, number):
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript((Path(__file__).parents[1] / f"stores/format_{number}.sql").read_text())
        [(last,)] = connection.execute("SELECT max(position) FROM events")
        connection.execute(
            "INSERT INTO events (position, ref, version, name, data, at, command_id, history) "
            "VALUES (?, 'User/ada', 1, 'SignedUp', ?, '2026-01-01T00:00:00+00:00', 'c', 0)",
            [last + 1, '{"mail":"ada@example.org"}'],
        )
        outcome = '{"version":1,"recorded":1,"command":["Join","{\\"mail\\":\\"ada@example.org\\"}"],"rejection":null}'
        connection.execute("INSERT INTO outcomes VALUES (0, 'User/ada', 'c', ?)", [outcome])
        if number == 2:
            connection.execute("INSERT INTO event_kinds VALUES ('User', 'SignedUp')")
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("INSERT INTO rows VALUES ('gone', 'ada', ?)", ["ada@example.org" * 9000])
        connection.execute("DELETE FROM rows WHERE owner = 'gone'")
        aggregates = [ref.partition("/")[0] for (ref,) in connection.execute("SELECT DISTINCT ref FROM events")]
    domain, User, Join, Joined = club(2)
    wiring = domain._wiring
    upcasters = [it for chain in wiring.versions.chains.values() for it in chain]
    domain = Domain("Club", aggregates=[User], upcasters=upcasters, former=set(aggregates) - {"User"})
    with App(domain, store=SQLiteStore(path)) as app:
        assert app.forget("ada") == 2
        assert app.send(User.ref("ada"), Join("ada@example.org"), command_id="c").events == [Joined(None)]
        assert b"ada@example" not in raw(path)
        assert is_whole(path)
    close_what_was_read()
