"""Bringing a file of format 1 up to date, whoever else opens it and whenever the process dies."""

import os
import signal
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from bounda_core import App, ManualClock, SQLiteStore, StoreError
from bounda_core._stores.sqlite import connections
from tests.core.stores.processes import Gate, exit_code, fork, in_a_new_python, needs_fork
from tests.core.stores.test_file import run_sql
from tests.core.stores.test_format_1 import LABEL, Chased, Mail, Parcel, Post, Posted, Tracking, prices, waiting
from tests.lab import raises


def format_1(path):
    """As the last release left it: its policy has acted on the sixth event, and has not saved its progress."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(Path(__file__).with_name("format_1.sql").read_text())
        connection.execute("PRAGMA journal_mode = WAL")
    return path


def opened(path):
    return App(Mail, store=SQLiteStore(path), clock=ManualClock("2026-01-03T00:00:00Z"))


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


def check_that_it_carries_on(path, parcels=3):
    with opened(path) as app:
        app.process_until_idle()
        assert app.events(waiting) == [Posted(LABEL), Chased("at once"), Chased("a day later")]
        assert app.query(prices) == {"total": parcels * LABEL.price}
        assert [app.process(Tracking, id) for id in ("chased", "cancelled", "waiting")] == [2, 1, 2]
        assert (len(app.events()), app.get_lag().max_lag) == (8 + 2 * (parcels - 3), 0)
    assert run_sql(path, "SELECT * FROM pragma_user_version, pragma_integrity_check") == [(3, "ok")]


@pytest.fixture
def path(tmp_path):
    return format_1(tmp_path / "store.db")


def test_each_subscriber_goes_on_from_its_cursor(path):
    with opened(path) as app:
        lags = {name: subscriber.lag for name, subscriber in app.get_lag().subscribers.items()}
    assert lags == {"projection": 1, "policy": 2, "process-manager": 2}
    check_that_it_carries_on(path)


def test_a_migrated_file_has_the_tables_of_a_new_one(path, tmp_path):
    def tables(path):
        SQLiteStore(path).close()
        return sorted(" ".join(sql.split()) for (sql,) in run_sql(path, "SELECT sql FROM sqlite_master WHERE sql > ''"))

    assert tables(path) == tables(tmp_path / "new.db")


def test_a_migration_that_fails_changes_nothing(path):
    run_sql(path, "CREATE TABLE counters (of_somebody_else)")
    before = dump(path)
    with raises(StoreError, "table counters already exists"):
        SQLiteStore(path)
    assert dump(path) == before


def open_all_at_once(*paths):
    def post(path, number):
        gate.wait()
        with opened(path) as app:
            app.send(Parcel.ref(f"new-{number}"), Post(LABEL))
            app.process_until_idle()

    for path in paths:
        gate = Gate()
        children = [fork(post, path, number) for number in range(4)]
        gate.let_through(4)
        assert [exit_code(child) for child in children] == [0] * 4


@pytest.mark.long
@needs_fork
def test_several_processes_may_open_an_old_or_a_missing_file_at_once(tmp_path):
    old = [format_1(tmp_path / f"old-{number}.db") for number in range(2)]
    new = [tmp_path / f"new-{number}.db" for number in range(2)]
    in_a_new_python(open_all_at_once, *old, *new)
    for path in old:
        check_that_it_carries_on(path, parcels=7)
    for path in new:
        with opened(path) as app:
            assert app.query(prices) == {"total": 4 * LABEL.price}


def kill_at_each_statement(folder):
    def open_and_die(path, last):
        statements = count(1)

        class Doomed(connections.Connection):
            def execute(self, *arguments):
                if next(statements) == last:
                    os.kill(os.getpid(), signal.SIGKILL)
                return super().execute(*arguments)

        connections.Connection = Doomed
        SQLiteStore(path)

    for last in count(1):
        if (code := exit_code(fork(open_and_die, format_1(Path(folder, f"killed-{last}.db")), last))) == 0:
            return
        assert code == -signal.SIGKILL


@pytest.mark.long
@needs_fork
def test_a_kill_at_any_statement_leaves_the_file_whole_in_one_format(path, tmp_path):
    whole = dict([dump(path)])
    SQLiteStore(path).close()
    whole.update([dump(path)])
    in_a_new_python(kill_at_each_statement, tmp_path)
    formats = set()
    for killed in tmp_path.glob("killed-*.db"):
        version, contents = dump(killed)
        assert contents == whole[version]
        formats.add(version)
        check_that_it_carries_on(killed)
    assert formats == {1, 3}
