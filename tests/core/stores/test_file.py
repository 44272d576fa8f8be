"""Files that are not what they should be."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from bounda_core import App, HandlerFailed, SQLiteStore, StoreError
from tests.lab import ROOT, Drip, Fill, Filled, Lab, a, raises


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def events_in(path):
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]
    with App(Lab, store=SQLiteStore(path)) as app:
        return app.events()


def with_one_event(path):
    with App(Lab, store=SQLiteStore(path)) as app:
        app.send(a, Fill())
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("my shopping list\n" * 20), "is not a bounda store"),
        (lambda path: path.write_text("x"), "is not a bounda store"),
        (lambda path: run_sql(path, "CREATE TABLE events (id)"), "is not a bounda store: it holds something else"),
        (lambda path: run_sql(with_one_event(path), "PRAGMA user_version = 4"), "has format version 4, which is newer"),
        (lambda path: os.truncate(with_one_event(path), 5000), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_as_it_was(path, make, message):
    make(path)
    before = path.read_bytes()
    with raises(StoreError, f"The store at {path} {message}"):
        App(Lab, store=SQLiteStore(path)).events()
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", [".", "missing/store.db"])
def test_a_path_that_cannot_be_a_file(tmp_path, name):
    with raises(StoreError, "cannot be opened: it must be a file, in a folder that exists"):
        SQLiteStore(tmp_path / name)


def test_an_empty_file_becomes_a_durable_store(path):
    path.touch()
    assert events_in(with_one_event(path)) == [Filled()]
    assert run_sql(path, "SELECT * FROM pragma_user_version, pragma_journal_mode") == [(3, "wal")]


def test_a_closed_store_says_so_and_opens_again(path):
    store = SQLiteStore(path)
    with App(Lab, store=store) as app:
        app.send(a, Fill())
    with raises(StoreError, "is closed. Make a new App on it"):
        app.events()
    with App(Lab, store=store) as app:
        assert app.events() == [Filled()]


def test_a_locked_file_refuses_a_write_and_takes_it_later(path):
    with App(Lab, store=SQLiteStore(path, timeout=0.05)) as app:
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with raises(StoreError, f"{path} is locked by another connection"):
                app.send(a, Fill(1))
            assert app.state(a).level == 0
        app.send(a, Fill(2))
    assert events_in(path) == [Filled(2)]


@contextmanager
def without_root():
    """Root may write to any file."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_read_only_file_refuses_a_write():
    with tempfile.TemporaryDirectory() as folder:
        path = with_one_event(Path(folder, "store.db"))
        os.chmod(folder, 0o777)
        path.chmod(0o444)
        with without_root(), raises(StoreError, f"{path} is read-only"), App(Lab, store=SQLiteStore(path)) as app:
            app.send(a, Drip())
        assert events_in(path) == [Filled()]


FILL_THE_DISK = """
import resource, sys
from bounda_core import App, HandlerFailed, SQLiteStore, StoreError
from tests.lab import Drip, Drip, Lab, a

with App(Lab, store=SQLiteStore(sys.argv[1])) as app:
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, most))
    try:
        for sent in range(10_000):
            app.send(a, Drip((1,) * 50))
    except StoreError as error:
        print(sent, app.state(a).level, error)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    app.send(a, Drip((2,)))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_loses_only_the_command_that_was_refused(path):
    output = subprocess.check_output([sys.executable, "-c", FILL_THE_DISK, path], cwd=ROOT, text=True)
    sent, level, message = output.split(" ", 2)
    assert f"The store at {path}" in message
    assert "full" in message
    assert int(level) == 50 * int(sent) > 0
    assert events_in(path) == [Filled(1)] * int(level) + [Filled(2)]


def test_opening_a_store_reads_no_event(path):
    run_sql(with_one_event(path), "UPDATE events SET data = 'unreadable'")
    with App(Lab, store=SQLiteStore(path)) as app:
        assert app.get_lag().last_global_position == 1
        with raises(StoreError, "holds a Filled that the domain cannot read"):
            app.state(a)


def test_a_timer_whose_write_fails_leaves_the_state_as_it_was(path):
    with App(Lab, store=SQLiteStore(path)) as app:
        app.schedule(a, Drip(), after="0s")
        run_sql(path, "CREATE TRIGGER jam BEFORE UPDATE ON deadlines BEGIN SELECT raise(ABORT, 'jammed'); END")
        with raises(HandlerFailed, "jammed"):
            app.process_until_idle()
        assert (app.state(a).level, app.events(), len(app.timers())) == (0, [], 1)


@pytest.mark.parametrize("name", [":memory:", "file::memory:", "file:store.db?mode=memory"])
def test_a_name_that_means_memory_to_sqlite_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with raises(StoreError, "For a store in memory use MemoryStore()"):
        SQLiteStore(name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs odd names of files")
@pytest.mark.parametrize("name", ["./:memory:", "a?b#c%20 é.db"])
def test_a_path_is_taken_as_it_is_written(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert events_in(tmp_path / with_one_event(name)) == [Filled()]


@pytest.mark.parametrize("version", [-1, 0])
def test_a_format_that_never_existed_is_refused(path, version):
    run_sql(with_one_event(path), f"PRAGMA user_version = {version}")
    with raises(StoreError, f"is damaged: there is no format version {version}"):
        SQLiteStore(path)
