"""How SQLite's log gets to the disk, and into the main file."""

import sqlite3
from contextlib import closing

import pytest

from bounda_core import App, SQLiteStore
from bounda_core._stores.protocol import open_store
from bounda_core._stores.sqlite.checkpoints import LOG_BYTES, Checkpoints
from tests.lab import Inspect, Lab, Operator, a, raises

LARGE = {Operator: "x" * 50_000}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def log_size(path):
    return path.with_name("store.db-wal").stat().st_size


def test_a_write_flushes_the_drives_cache_and_never_checkpoints_by_itself(path):
    with closing(SQLiteStore(path)) as store:
        session = open_store(store).database
        settings = ["fullfsync", "synchronous", "wal_autocheckpoint"]
        assert session.write(lambda: [session.ask(f"PRAGMA {name}")[0][0] for name in settings]) == [1, 2, 0]


def test_nobody_can_write_during_a_checkpoint_and_the_log_stays_short(path, monkeypatch):
    def run(checkpoints):
        with closing(sqlite3.connect(path, timeout=0)) as rival, raises(sqlite3.OperationalError, "is locked"):
            rival.execute("BEGIN IMMEDIATE")
        sizes.append(log_size(path))
        real(checkpoints)

    real, sizes = Checkpoints.run, []
    monkeypatch.setattr(Checkpoints, "run", run)
    with App(Lab, store=SQLiteStore(path)) as app:
        for _ in range(300):
            app.send(a, Inspect(), context=LARGE)
        assert len(sizes) >= 2
        assert max(*sizes, log_size(path)) < 2 * LOG_BYTES < path.stat().st_size


def test_apps_that_each_write_once_keep_the_log_short_too(path):
    with App(Lab, store=SQLiteStore(path)) as reader:
        for _ in range(30):
            with App(Lab, store=SQLiteStore(path)) as app:
                app.send(a, Inspect(), context={Operator: "x" * 500_000})
        assert log_size(path) < 2 * LOG_BYTES
        assert len(reader.events()) == 30
