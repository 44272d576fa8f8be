"""Stores of format 2 that were left in mid-flight, on SQLite and on PostgreSQL."""

import os
import signal
import sqlite3
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from uuid import UUID

import psycopg
import pytest

from bounda_core import App, Domain, ManualClock, StoreError
from bounda_core._stores.opening import only_looking
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.protocol import open_store
from bounda_core._stores.sql.copying import copy_store
from bounda_core._stores.sqlite import connections
from tests.core.stores.format_2 import Courier, Labels, Mail, Parcel, Post, Tracking, labels
from tests.core.stores.processes import Gate, exit_code, fork, in_a_new_python, needs_fork, store_at
from tests.lab import raises

IDS = "parked", "retrying", "waiting"


@contextmanager
def raw(place):
    """A connection of its own, as a process of the old release has."""
    url, _, schema = str(place).rpartition("#")
    if url:
        with psycopg.connect(url, autocommit=True, options=f"-c search_path={schema}") as connection:
            yield connection
    else:
        with closing(sqlite3.connect(place)) as connection:
            yield connection


def format_2(place):
    url, _, schema = str(place).rpartition("#")
    with raw(place) as connection:
        if url:
            script = Path(__file__).with_name("format_2_postgres.sql").read_text()
            connection.execute(script.replace("SCHEMA format_2", f"SCHEMA {schema}").replace("format_2.", f"{schema}."))
        else:
            connection.executescript(Path(__file__).with_name("format_2.sql").read_text())
            connection.execute("PRAGMA journal_mode = WAL")
    return place


def carry_on(store, posted=()):
    """Gives the keys that the courier got for each parcel."""
    keys = {}

    def courier(ctx):
        keys[ctx.source.id] = ctx.idempotency_key, ctx.idempotency_key_for("label")

    with App(Mail, store=store, clock=ManualClock("2026-01-02T00:00:00Z"), services={Courier: courier}) as app:
        app.retry(app.failures()[0].id)
        for id in posted:
            app.send(Parcel.ref(id), Post())
        app.process_until_idle()
        assert [app.state(Parcel.ref(id)) for id in IDS] == [
            ("with an id", f"on day {day}", "collected") for day in (1, 1, 2)
        ]
        assert [timer.command.text[-1] for timer in app.timers()][:3] == ["1", "1", "2"]
        assert [app.process(Tracking, id) for id in IDS] == [4, 4, 4]
        app.rebuild(Labels)
        assert (app.query(labels), app.failures()) == (sorted([*posted, *IDS[1:]]), [])
    return keys


def test_work_in_flight_carries_on_with_the_ids_and_keys_that_it_had(place):
    keys = carry_on(store_at(format_2(place)), ["new"])
    assert [keys[id][0] for id in IDS] == [f"dispatch:Parcel/{id}@1" for id in IDS]
    assert len({UUID(key) for key in (*keys["new"], *(keys[id][1] for id in IDS))}) == 5


def test_an_event_keeps_its_keys_in_a_copy_and_one_that_follows_a_restore_has_others(place, tmp_path):
    backup = store_at(tmp_path / "backup.db")
    with App(Mail, store=(store := store_at(format_2(place)))) as app:
        app.send(Parcel.ref("before"), Post())
        copy_store(open_store(store), open_store(backup), lambda done, total: None)

    def keys_in(store):
        keys = {}
        services = {Courier: lambda ctx: keys.update({ctx.source.id: ctx.idempotency_key})}
        with App(Mail, store=store, clock=ManualClock("2026-01-02T00:00:00Z"), services=services) as app:
            app.send(Parcel.ref("after"), Post())
            app.process_until_idle()
        return keys

    lost, restored = keys_in(store), keys_in(backup)
    assert [id for id in lost if lost[id] != restored[id]] == ["after"]


def test_it_learns_its_domain_from_the_first_app(place):
    App(Mail, store=store_at(format_2(place))).__exit__()
    with closing(store_at(place)) as store, raises(StoreError, "belongs to the domain Mail, not to Post"):
        App(Domain("Post", aggregates=[Parcel]), store=store)


def test_a_command_that_only_looks_does_not_migrate_it(place):
    token = only_looking.set(True)
    try:
        with raises(StoreError, "has format version 2, and this command does not migrate it"):
            store_at(format_2(place))
    finally:
        only_looking.reset(token)


def test_a_process_of_the_old_release_is_told_to_stop(place):
    """These are what its transactions begin with."""
    questions = ["SELECT coalesce(max(serial), 0) FROM timers"]
    if "#" in str(place):
        questions += ["SELECT * FROM events_after('Parcel/x', 0)", "SELECT * FROM progress", "DELETE FROM backlog"]
    with raw(format_2(place)) as old:
        old.execute(questions[0]).fetchall()
        store_at(place).close()
        for question in questions:
            with raises((sqlite3.Error, psycopg.Error), "a newer release has migrated this store to format 3"):
                old.execute(question).fetchall()


def test_a_role_keeps_the_rights_that_it_needs(postgres_server, schema):
    place, role = f"{postgres_server.url}#{schema}", f"role_{schema}"
    with raw(format_2(place)) as owner:
        owner.execute(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {schema} TO {role}")
        owner.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}")
        owner.execute(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role}")
        with raises(StoreError, "needs more rights than this role has"):
            store_at(f"{postgres_server.url_for(role)}#{schema}")
        store_at(place).close()
        assert len(carry_on(store_at(f"{postgres_server.url_for(role)}#{schema}"))) == 3
        owner.execute(f"DROP SCHEMA {schema} CASCADE; DROP ROLE {role}")


def open_all_at_once(place):
    def open_it():
        gate.wait()
        App(Mail, store=store_at(place))

    gate = Gate()
    children = [fork(open_it) for _ in range(4)]
    gate.let_through(4)
    assert [exit_code(child) for child in children] == [0] * 4


@pytest.mark.long
@needs_fork
def test_several_processes_may_migrate_it_at_once(place):
    in_a_new_python(open_all_at_once, format_2(place))
    assert len(carry_on(store_at(place))) == 3


def kill_ever_later(place):
    """Each process gets one step further into opening the store than the last."""

    def open_and_die(last):
        steps = count(1)

        def doomed(method):
            def step(*arguments):
                if next(steps) == last:
                    os.kill(os.getpid(), signal.SIGKILL)
                return method(*arguments)

            return step

        connections.Connection.execute = doomed(sqlite3.Connection.execute)
        Link.send = doomed(Link.send)
        App(Mail, store=store_at(place))

    print(next(last for last in count(1) if exit_code(fork(open_and_die, last)) == 0))


@pytest.mark.long
@needs_fork
def test_kills_during_the_migration_and_the_first_opening_lose_nothing(place):
    assert int(in_a_new_python(kill_ever_later, format_2(place))) > 10
    assert len(carry_on(store_at(place))) == 3
