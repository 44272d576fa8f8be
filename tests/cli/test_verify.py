"""`verify`. Each test fills a store with one checkout, and tries another on it."""

import json
import shutil
import sqlite3
import sys
import tracemalloc
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from attrs import field, make_class

from bounda_cli import _verify
from bounda_core import (
    Aggregate,
    App,
    Command,
    Domain,
    Event,
    ManualClock,
    ProcessManager,
    Projection,
    Rejection,
    policy,
    upcast,
)
from bounda_core._stores.sqlite import scratch
from tests.cli.conftest import on_a_terminal
from tests.core.forgetting.shop import ADA, BOB, SHOP
from tests.core.stores import test_format_1
from tests.core.stores.format_2 import Mail
from tests.core.stores.processes import store_at
from tests.core.stores.test_format_2 import format_2
from tests.core.stores.test_migration import format_1
from tests.lab import START, Fill, a

tried = SimpleNamespace(domain=None, place=None)


def checked_out():
    return App(tried.domain, store=store_at(tried.place))


def checkout(*, name="Club", aggregate="Member", version=1, former=(), upcasters=(), gains=None, **changed):
    """A club's domain. `gains` names a class that has one more field, and the other arguments replace its functions."""

    def declare(name, base, /, **fields):
        fields = {key: field(type=cls, repr=key != "pin") for key, cls in fields.items()}
        if gains and gains[0] == name:
            fields["extra"] = field(type=int, **gains[1])
        return make_class(name, fields, bases=(base,), frozen=True)

    Join = declare("Join", Command, names=tuple[str, ...], pin=str)
    Remind = declare("Remind", Command)
    Joined = declare("Joined", Event, name=str, pin=str)
    Full = declare("Full", Rejection)
    Card = declare("Card", object, name=str, pin=str)
    Progress = declare("Progress", object, count=int)
    Member = Aggregate(aggregate, initial=changed.get("initial", int))
    Cards = Projection("Cards", row=Card, indexes=["name"], version=version)
    Welcome = ProcessManager("Welcome", initial=lambda: Progress(*[0] * len(Progress.__attrs_attrs__)))
    reactions = []

    @Member.decide
    def join(state, command: Join) -> list[Joined] | Full:
        return [Joined(name, command.pin) for name in command.names] or Full()

    @Member.decide
    def remind(state, command: Remind) -> None:
        return None

    @Member.evolve
    def joined(state, event: Joined):
        return changed.get("evolve", lambda state, event: state + 1)(state, event)

    def put_card(rows, event, Card):
        rows[event.name] = Card(event.name, event.pin, *[0] * (len(Card.__attrs_attrs__) - 2))

    @Cards.on
    def card(rows, event: Joined):
        changed.get("project", put_card)(rows, event, Card)

    @policy
    def remind_later(event: Joined, ctx):
        reactions.append(event)
        ctx.schedule(ctx.source, Remind(), after="1 day", command_id="remind")

    @Welcome.on
    def welcome(state, event: Joined) -> Progress:
        reactions.append(event)
        return Progress(state.count + 1)

    domain = Domain(
        name,
        aggregates=[Member],
        projections=[Cards, *(make(Joined) for make in changed.get("projections", ()))],
        policies=[remind_later],
        process_managers=[Welcome],
        former=former,
        upcasters=[upcast(Joined, version=1)(function) for function in upcasters],
    )
    return SimpleNamespace(domain=domain, ref=Member.ref, Join=Join, Full=Full, reactions=reactions)


class Site:
    def __init__(self, bounda, place):
        self.bounda = bounda
        self.place = place

    def app(self, club):
        return App(club.domain, store=store_at(self.place), clock=ManualClock(START))

    def fill(self, club=None, names=("ada", "bob"), drains=True):
        club = club or checkout()
        with self.app(club) as app:
            for name in names:
                app.send(club.ref(name), club.Join((name,), "hunter2"), command_id=f"join-{name}")
            if drains:
                app.poll()
        return self

    def run(self, domain, *options):
        tried.domain = domain
        tried.place = self.place
        return self.bounda.run("--app", f"{__name__}:checked_out", "verify", *options)

    def verify(self, club=None, *options):
        status, out, err = self.run((club or checkout()).domain, "--json", *options)
        assert status in (0, 1), err
        report = json.loads(out)
        assert (status == 0) == report["ok"] == (not report["problems"])
        return report

    def problems(self, club=None):
        return [(problem["title"], problem["count"]) for problem in self.verify(club)["problems"]]


@pytest.fixture
def site(bounda, tmp_path):
    """On SQLite. Once the copy is made, the kind of store makes no difference."""
    return Site(bounda, tmp_path / "store.db")


@pytest.fixture
def any_site(bounda, place):
    return Site(bounda, place)


def contents(place):
    url, _, schema = str(place).rpartition("#")
    if not url:
        return {path.name: path.read_bytes() for path in place.parent.glob("store.db*") if "-shm" not in path.name}
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema]).fetchall()
        # `xmin` would also show a row that was written again as it was.
        query = "SELECT xmin::text, t::text FROM {}.{} t ORDER BY 2"
        return {table: connection.execute(query.format(schema, table)).fetchall() for (table,) in tables}


def failing_on(name):
    def project(rows, event, Card):
        if event.name == name:
            raise KeyError(name)
        rows[event.name] = Card(event.name, event.pin)

    return project


def test_a_sound_checkout_passes_runs_no_reaction_and_changes_nothing(any_site):
    any_site.fill().fill(names=["eve"], drains=False)
    before = contents(any_site.place)
    club = checkout(gains=("Card", {"default": 0}))
    assert any_site.run(club.domain) == (
        0,
        "Club: no problems\n\nChecked 3 events, 3 instances, 2 timers, 5 outcomes, 2 process states and 2 rows. "
        "The store is unchanged.\n",
        "",
    )
    assert (contents(any_site.place), club.reactions) == (before, [])


def test_the_log_that_a_killed_process_left_is_read_and_left_alone(site, bounda, tmp_path):
    club = checkout()
    (tmp_path / "left").mkdir()
    with site.app(club) as app:
        app.send(club.ref("ada"), club.Join(("ada",), ""))
        for name in ("store.db", "store.db-wal"):
            shutil.copy(tmp_path / name, tmp_path / "left")
    left = Site(bounda, tmp_path / "left/store.db")
    before = contents(left.place)
    assert (left.verify()["checked"]["events"], contents(left.place)) == (1, before)


def test_a_role_that_may_only_read_will_do(bounda, postgres_server):
    owner = Site(bounda, f"{postgres_server.url}#verified").fill()
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute(
            "CREATE ROLE reader LOGIN; ALTER ROLE reader SET default_transaction_read_only = on; "
            "GRANT USAGE ON SCHEMA verified TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA verified TO reader"
        )
        try:
            reader = Site(bounda, f"{postgres_server.url_for('reader')}#verified")
            assert reader.verify(checkout(version=2)) == owner.verify(checkout(version=2))
            assert reader.verify()["checked"]["rows"] == 2
        finally:
            connection.execute("DROP SCHEMA verified CASCADE; DROP ROLE reader")


def test_an_evolve_that_raises_is_told_once_with_a_few_of_its_instances(site):
    status, out, _ = site.fill(names="abcde").run(checkout(evolve=lambda state, event: 1 // state).domain)
    assert status == 1
    lines = out.splitlines()
    assert lines[:3] == ["Club: 1 problem", "", "Replaying Member raises on Joined: 5 instances"]
    assert lines[3].startswith("  Member/a, version 1 (position 1): ZeroDivisionError: ")
    assert f"(at {__file__}:" in lines[3]
    assert lines[5:7] == ["  Member/c, version 1 (position 3): the same", "  and 2 more"]


def test_an_initial_state_that_raises_is_told(site):
    assert site.fill().problems(checkout(initial=lambda: 1 // 0)) == [("The initial state of Member raises", 2)]


@pytest.mark.parametrize(
    ("cls", "problems"),
    [
        (
            "Joined",
            [("The event Joined does not read", 2), ("The projection Cards stops at an event that does not read", 1)],
        ),
        ("Remind", [("The scheduled command Remind does not read", 2)]),
        ("Join", [("The outcome of a command to Member does not read", 3)]),
        ("Full", [("The outcome of a command to Member does not read", 1)]),
        ("Progress", [("The state of Welcome does not read", 2)]),
        ("Card", [("The rows of Cards do not read", 2)]),
    ],
)
def test_each_kind_of_data_that_does_not_read_is_found(site, cls, problems):
    club = checkout()
    with site.fill().app(club) as app, pytest.raises(club.Full):
        app.send(club.ref("ada"), club.Join((), ""), command_id="refused")
    report = site.verify(checkout(gains=(cls, {})))
    assert [(problem["title"], problem["count"]) for problem in report["problems"]] == problems
    assert "extra" in report["problems"][0]["examples"][0]["detail"]
    assert any("is not compared with it" in note for note in report["notes"]) == (cls == "Remind")


def test_events_after_a_failure_are_still_read_and_causes_are_kept_apart(site):
    def upcaster(data):
        if data["name"] == "b":
            raise ValueError
        return {**data, "name": 5} if data["name"] == "c" else data

    club = checkout()
    with site.app(club) as app:
        app.send(club.ref("x"), club.Join(tuple("abcbcc"), ""))
    assert site.problems(checkout(evolve=lambda state, event: None, upcasters=[upcaster]))[:3] == [
        ("Replaying Member raises on Joined", 1),
        ("The event Joined does not read", 2),
        ("The event Joined does not read", 3),
    ]


def test_rows_that_differ_are_missing_or_are_left_over(any_site):
    def project(rows, event, Card):
        rows[event.name.replace("b", "B")] = Card(event.name.upper(), event.pin)

    found = any_site.fill().verify(checkout(project=project))["problems"]
    assert [(problem["title"], *problem["examples"][0].values()) for problem in found] == [
        ("Cards lacks rows that a fresh build has", "key 'BoB'", "afresh Card(name='BOB', pin=***)", None),
        ("The rows of Cards differ from a fresh build in name", "key 'ada'", "name: stored 'ada', afresh 'ADA'", None),
        ("Cards has rows that a fresh build lacks", "key 'bob'", "stored Card(name='bob', pin=***)", None),
    ]


def test_a_field_that_equality_leaves_out_is_compared_too(site):
    site.fill(checkout(gains=("Card", {"eq": False})))
    club = checkout(
        gains=("Card", {"eq": False}),
        project=lambda rows, event, Card: rows.update({event.name: Card(event.name, event.pin, 7)}),
    )
    assert site.problems(club) == [("The rows of Cards differ from a fresh build in extra", 2)]


def test_a_projection_that_will_be_rebuilt_is_built_and_not_compared(site):
    report = site.fill().verify(checkout(version=2, gains=("Card", {})))
    assert (report["ok"], report["checked"]["rows"]) == (True, 0)
    assert report["notes"][0].startswith("This checkout will rebuild Cards")
    assert site.problems(checkout(version=2, project=failing_on("bob"))) == [
        ("The projection Cards raises on Joined", 1)
    ]


def test_a_new_projection_is_built(site):
    def broken(Joined):
        projection = Projection("Broken", row=int)

        @projection.on
        def fail(rows, event: Joined):
            rows["a"] += 1

        return projection

    assert site.fill().problems(checkout(projections=[broken])) == [("The projection Broken raises on Joined", 1)]


def test_a_projection_that_lags_is_compared_where_it_stands_and_then_built_on(site):
    site.fill().fill(names=["eve"], drains=False)
    assert site.problems() == []
    report = site.verify(checkout(project=failing_on("eve")))
    assert (report["checked"]["rows"], report["problems"][0]["examples"][0]["where"]) == (
        2,
        "Member/eve, version 1 (position 3)",
    )


def test_a_blocked_projection_passes_once_it_is_mended_or_the_event_is_skipped(any_site):
    broken = checkout(project=failing_on("bob"))
    any_site.fill(broken, names=["ada", "bob", "eve"])
    assert (any_site.problems(broken), any_site.problems()) == ([("The projection Cards raises on Joined", 1)], [])
    with any_site.app(broken) as app:
        app.skip(app.failures()[0].id)
        assert any_site.problems(broken) == []
        app.process_until_idle()
    assert (any_site.problems(broken), any_site.problems()) == ([], [])
    assert any_site.verify()["notes"] == ["Cards was built without the events that were skipped for it: 1."]


def test_writes_go_on_at_every_step_and_it_sees_one_moment(any_site, monkeypatch):
    club = checkout()
    any_site.fill()
    with any_site.app(club) as app:

        def write(done, total):
            name = f"late-{len(app.events())}"
            app.send(club.ref(name), club.Join((name,), ""))
            app.process_until_idle()

        monkeypatch.setattr(_verify, "progress", lambda doing: nullcontext(write))
        report = any_site.verify()
        assert len(app.events()) > 10
    assert (report["ok"], report["checked"]["events"], report["checked"]["rows"]) == (True, 2, 2)


def test_a_refusal_is_a_problem_and_the_rest_is_still_tried(any_site):
    before = contents(any_site.fill().place)
    refusal, replay = any_site.verify(checkout(name="Guild", evolve=lambda state, event: 1 // state))["problems"]
    assert (refusal["kind"], replay["kind"], contents(any_site.place)) == ("refused", "raises", before)
    assert "belongs to the domain Club, not to Guild" in refusal["examples"][0]["detail"]
    assert Path(str(any_site.place).rpartition("#")[2]).name in refusal["examples"][0]["detail"]


def test_an_aggregate_that_is_gone_is_a_problem_unless_it_is_gone_on_purpose(site):
    site.fill(drains=False)
    assert site.problems(checkout(aggregate="Person"))[:2] == [
        ("The store would refuse this checkout", 1),
        ("The event Joined does not read", 2),
    ]
    report = site.verify(checkout(aggregate="Person", former=["Member"]))
    assert (report["ok"], report["notes"][0]) == (
        True,
        "Member is in former=, so its events and outcomes were not read.",
    )


def test_a_store_of_format_2_is_tried_as_it_will_be_and_stays_as_it_is(any_site):
    before = contents(format_2(any_site.place))
    report = any_site.verify(SimpleNamespace(domain=Mail))
    assert (report["problems"], contents(any_site.place)) == ([], before)
    assert [*report["checked"].values()] == [7, 3, 2, 8, 2, 0]
    assert report["notes"][0].startswith("The store has format 2, and was tried as it will be")
    assert ("The event Posted does not read", 3) in any_site.problems()


def test_so_is_a_file_of_format_1(site):
    before = contents(format_1(site.place))
    report = site.verify(SimpleNamespace(domain=test_format_1.Mail))
    assert (report["problems"], contents(site.place)) == ([], before)
    assert min(report["checked"].values()) > 0
    assert report["notes"][0].startswith("The store has format 1, and was tried as it will be")
    assert "The event Posted does not read" in dict(site.problems())


def test_what_a_handler_makes_of_a_forgotten_field_is_no_difference(site):
    def shop(spell):
        Letters = Projection("Letters", row=SHOP.Label)

        @Letters.on
        def letter(rows, event: SHOP.Placed, recorded):
            rows[recorded.source.id] = SHOP.Label(event.customer, spell(event.address))

        return SimpleNamespace(domain=Domain("Shop", aggregates=[SHOP.Order], projections=[Letters]))

    deployed = shop(lambda address: address or "(deleted)")
    with site.app(deployed) as app:
        app.send(SHOP.o1, SHOP.Place("ada", ADA))
        app.send(SHOP.o2, SHOP.Place("bob", BOB))
        app.process_until_idle()
        app.forget("ada")
    assert site.problems(deployed) == []
    changed = shop(lambda address: f"To {address}")
    assert site.problems(changed) == [("The rows of Letters differ from a fresh build in address", 1)]
    assert BOB not in json.dumps(site.verify(changed))


def test_secrets_are_masked_unless_revealed(site):
    def project(rows, event, Card):
        rows[event.name] = Card(event.name, event.pin + "!")

    def evolve(state, event):
        raise ValueError(f"{event.pin} is weak")

    site.fill(names=["ada"])
    domain = checkout(project=project, evolve=evolve).domain
    masked = site.run(domain).out + site.run(domain, "--json").out
    assert ("hunter2" in masked, "*** is weak" in masked, "pin differs, and is secret" in masked) == (False, True, True)
    revealed = site.run(domain, "--reveal").out
    assert "hunter2 is weak" in revealed
    assert "pin: stored 'hunter2', afresh 'hunter2!'" in revealed


def test_users_text_starts_no_line_and_stays_out_of_the_json(site):
    def evolve(state, event):
        print("noise")
        raise ValueError("one\nClub: no problems")

    site.fill()
    assert "\nClub" not in site.run(checkout(evolve=evolve).domain).out
    assert site.problems(checkout(evolve=evolve)) == [("Replaying Member raises on Joined", 2)]


def test_the_causes_that_are_listed_are_bounded(site):
    def evolve(state, event):
        raise type(event.name, (Exception,), {})

    club = checkout()
    with site.app(club) as app:
        for number in range(53):
            app.send(club.ref(str(number)), club.Join((f"Error{number}",), ""))
    out = site.run(checkout(evolve=evolve).domain).out
    assert out.startswith("Club: more than 50 problems\n")
    assert "Not listed: 3 failures with other causes." in out


def test_a_handler_that_exits_gives_no_verdict(site):
    status, out, err = site.fill().run(checkout(evolve=lambda state, event: sys.exit(0)).domain)
    assert (status, out, "A handler called sys.exit" in err) == (2, "", True)


def test_a_full_disk_is_not_blamed_on_the_checkout(site, monkeypatch):
    def project(rows, event, Card):
        rows[event.name] = Card(event.name, "x" * 500_000)

    monkeypatch.setattr(scratch, "_START", ("PRAGMA max_page_count = 100", *scratch._START))
    status, out, err = site.fill().run(checkout(project=project).domain)
    assert (status, out, "Set TMPDIR to a folder" in err) == (2, "", True)


def test_a_store_that_is_missing_or_in_memory_is_refused(bounda):
    assert "does not exist" in bounda.refuses("verify")
    assert "nothing to verify" in bounda.refuses("--app", "tests.cli.deployed:in_memory", "verify")


@pytest.mark.long
def test_memory_does_not_grow_with_instances_rows_or_failures(site):
    def peak(count):
        with closing(sqlite3.connect(site.place)) as connection, connection:
            connection.executemany(
                "INSERT OR IGNORE INTO events (position, ref, version, name, data, at, command_id, history) "
                "VALUES (?, ?, 1, 'Joined', ?, ?, '', 0)",
                [
                    (n, f"Member/{n}", json.dumps({"name": str(n), "pin": "x" * 100_000}), START.isoformat())
                    for n in range(1, count + 1)
                ],
            )
            connection.execute("UPDATE positions SET position = ?", [count])
        tracemalloc.start()
        try:
            assert site.problems() == [("Cards lacks rows that a fresh build has", count)]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    site.fill(names=())
    assert peak(130) * 1.3 > peak(330)


def test_a_terminal_gets_bars(app):
    app.send(a, Fill())
    app.process_until_idle()
    shown = on_a_terminal("verify")
    assert all(text in shown for text in ("Copying the store", "Replaying instances", "Comparing Fills", "no problems"))


def test_a_store_with_metadata_and_a_forgotten_person_is_sound(site):
    with site.app(SHOP) as app:
        app.send(SHOP.o1, SHOP.Place("ada", ADA), metadata={"request": "r-1"})
        app.send(SHOP.o2, SHOP.Place("bob", BOB))
        app.process_until_idle()
        app.forget("ada")
    report = site.verify(SHOP)
    assert (report["problems"], report["checked"]["events"], report["checked"]["timers"]) == ([], 4, 2)
