"""Which commits notify, and what becomes of a listener that freezes."""

import os
import signal

import psycopg
import pytest

from bounda_core import App
from bounda_core._stores.postgres import session
from tests.core.postgres.test_concurrency import LISTENERS, NEVER
from tests.core.stores.processes import Gate, fork, in_a_new_python, store_at, wait_until
from tests.lab import HOUR, Drip, Empty, Lab, a, intake


@pytest.fixture
def app(start):
    return start(Lab)


@pytest.fixture
def ear(app, postgres_url):
    """A connection that hears the store's notices. `ask` is what a worker does to get some, and `count` takes them."""
    database = app._environment.storage.database
    with psycopg.connect(postgres_url, autocommit=True) as ear:

        def count():
            ear.execute(f"NOTIFY {database.channel}, 'end'")
            return [notice.payload for notice in ear.notifies(timeout=0.05)].index("end")

        ear.execute(f"LISTEN {database.channel}")
        ear.ask = lambda: ear.execute("SELECT pg_advisory_lock_shared(%s)", [database.listening_key])
        ear.count = count
        yield ear


def test_a_commit_notifies_only_if_a_worker_asks_and_would_have_work(app, ear):
    app.send(a, Drip())
    assert ear.count() == 0
    ear.ask()
    app.send(a, Drip())
    app.schedule(a, Empty(), after=HOUR)
    assert ear.count() == 2
    app.send(a, Drip(()), command_id="records nothing")
    storage = app._environment.storage
    storage.write(storage.progress.advance, "policy", {}, {"another": 1})
    storage.write(storage.rows.change, "table", {"key": "1"})
    assert ear.count() == 0


def test_no_commit_adds_to_a_queue_that_is_backing_up(app, ear, monkeypatch):
    monkeypatch.setattr(session, "_FULLEST_QUEUE", 0.0)
    ear.ask()
    app.send(a, Drip())
    assert ear.count() == 0


def test_a_worker_misses_no_command_of_a_burst(app, start):
    start(Lab).start(NEVER)
    for burst in range(1, 6):
        for _ in range(20):
            app.send(a, Drip())
        wait_until(lambda burst=burst: app.query(intake, "a") == 20 * burst)


def freeze_a_listener(place):
    def work():
        App(Lab, store=store_at(place)).start(NEVER)
        Gate().wait()

    child = fork(work)
    try:
        with psycopg.connect(place.partition("#")[0], autocommit=True) as connection:
            wait_until(lambda: connection.execute(LISTENERS).fetchall())
            [(pid,)] = connection.execute(LISTENERS).fetchall()
            os.kill(child, signal.SIGSTOP)
            wait_until(lambda: not connection.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [pid]).fetchall())
    finally:
        os.kill(child, signal.SIGKILL)


@pytest.mark.long
def test_the_server_drops_a_listener_that_is_frozen_and_keeps_one_that_is_idle(start, sql, postgres_url, schema):
    in_a_new_python(freeze_a_listener, f"{postgres_url}#{schema}")
    start(Lab).start(NEVER)
    wait_until(lambda: sql(LISTENERS))
    before = sql(LISTENERS)
    sql("SELECT pg_sleep(4.5)")  # Longer than the server lets a silent connection be.
    assert sql(LISTENERS) == before
