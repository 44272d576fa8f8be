"""The store's files are deleted, replaced or restored while an app has them open."""

import os
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from bounda_core import App, ProcessManager, Projection, Retry, SQLiteStore, StoreError, policy
from tests.core.stores.processes import in_a_new_python, wait_until
from tests.core.stores.test_file import events_in, run_sql
from tests.lab import Drip, Filled, Intake, Lab, a, b, intakes, lab, raises

pytestmark = pytest.mark.skipif(os.name != "posix", reason="elsewhere an open file cannot be removed")

SWAPPED = "was deleted, replaced or restored from a backup"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def app(path, clock):
    with App(Lab, store=SQLiteStore(path), clock=clock) as app:
        app.send(a, Drip((1,)))
        yield app


@pytest.fixture
def backup(app, path):
    back_up(path, path.with_name("backup.db"))
    return path.with_name("backup.db")


def back_up(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def copy(source, target):
    # By another process: when one closes a file, it loses all the locks that SQLite holds on it.
    subprocess.run(["cp", source, target], check=True)


def checkpoint(path):
    assert run_sql(path, "PRAGMA wal_checkpoint(FULL)")[0][0] == 0


def remove(path, *suffixes):
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink()


def start_afresh(backup, path):
    remove(path, "", "-wal", "-shm")
    copy(backup, path)


SWAPS = {
    "deleted": lambda backup, path: remove(path, ""),
    "its log deleted": lambda backup, path: remove(path, "-wal"),
    "its index deleted": lambda backup, path: remove(path, "-shm"),
    "moved away": lambda backup, path: path.rename(backup),
    "replaced": lambda backup, path: backup.rename(path),
    "all deleted and restored": start_afresh,
    "restored by SQLite": back_up,
    "copied over": lambda backup, path: (checkpoint(path), copy(backup, path)),
    "emptied": lambda backup, path: (checkpoint(path), copy(os.devnull, path)),
}


@pytest.mark.parametrize("swap", SWAPS.values(), ids=SWAPS)
def test_an_app_refuses_everything_once_its_file_is_swapped(app, path, backup, swap):
    app.send(a, Drip((2,)))
    swap(backup, path)
    for call in (
        lambda: app.send(b, Drip()),
        lambda: app.schedule(b, Drip(), after="1 hour"),
        lambda: app.state(a),
        app.process_until_idle,
    ):
        with raises(StoreError, f"The store at {path} {SWAPPED}"):
            call()


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_a_file_beside_the_store_is_missed_although_their_folder_had_long_been_still(app, path, suffix):
    wait_until(lambda: time.time() > path.parent.stat().st_ctime + 0.05)
    app.send(a, Drip())
    remove(path, suffix)
    Path(f"{path}{suffix}").touch()
    with raises(StoreError, SWAPPED):
        app.send(a, Drip())


def test_a_copy_is_noticed_although_the_log_still_has_the_last_event(app, path, backup):
    app.send(a, Drip((2,)), command_id="only in the main file")
    checkpoint(path)
    app.send(a, Drip((3,)))
    copy(backup, path)
    with raises(StoreError, SWAPPED):
        app.send(a, Drip((2,)), command_id="only in the main file")


def test_a_restore_is_noticed_although_others_have_written_as_much_since(app, path, backup):
    app.send(a, Drip((2,)))
    back_up(backup, path)
    with App(Lab, store=SQLiteStore(path)) as other:
        other.send(a, Drip((3, 4)))
    with raises(StoreError, SWAPPED):
        app.send(a, Drip())


def test_a_restore_that_loses_only_a_timer_is_noticed(app, path, backup):
    app.schedule(a, Drip(), after="1 hour")
    back_up(backup, path)
    with raises(StoreError, SWAPPED):
        app.schedule(b, Drip(), after="1 hour")


@pytest.mark.parametrize("restore", [back_up, start_afresh])
def test_a_new_app_on_the_same_store_carries_on_from_the_backup(path, restore):
    store, backup = SQLiteStore(path), path.with_name("backup.db")
    with App(Lab, store=store) as old:
        old.send(a, Drip((1,)))
        back_up(path, backup)
        old.send(a, Drip((2,)))
        restore(backup, path)
        App(Lab, store=store).send(a, Drip((3,)))
        with raises(StoreError, SWAPPED):
            old.send(a, Drip((4,)))
    assert events_in(path) == [Filled(1), Filled(3)]


def test_an_app_that_starts_after_a_restore_carries_on_when_that_reaches_the_main_file(app, path, backup):
    app.send(a, Drip((2,)))
    checkpoint(path)
    back_up(backup, path)
    with App(Lab, store=SQLiteStore(path)) as new:
        new.send(a, Drip((3,)))
        checkpoint(path)
        new.send(a, Drip((4,)))
        assert new.events() == [Filled(1), Filled(3), Filled(4)]


def open_and_close(path):
    SQLiteStore(path).close()


def test_looking_into_the_main_file_costs_no_lock_and_no_descriptor(app, path):
    descriptors = []
    for _ in range(5):
        checkpoint(path)
        app.send(a, Drip())
        descriptors.append(len(os.listdir("/dev/fd")))
    assert descriptors[-1] <= descriptors[1]
    # Without this app's lock, the other process would take itself for the last user and remove the log.
    in_a_new_python(open_and_close, path)
    assert app.send(a, Drip()).version == 7


def test_a_worker_reports_a_swapped_file_and_makes_no_new_one(app, path, caplog):
    app.start(poll_interval="1 ms")
    remove(path, "", "-wal", "-shm")
    wait_until(lambda: SWAPPED in caplog.text)
    app.stop()
    assert not path.exists()


def test_upkeep_is_not_taken_for_a_swap(app, path, backup):
    run_sql(path, "CREATE TABLE scratch AS SELECT zeroblob(500000)")
    upkeep = ["DROP TABLE scratch", "VACUUM", "ANALYZE", "PRAGMA wal_checkpoint(TRUNCATE)"]
    for statement in upkeep:
        checkpoint(path)
        app.send(a, Drip())
        run_sql(path, statement)
        os.utime(path)
        app.send(a, Drip())
    assert len(events_in(path)) == 1 + 2 * len(upkeep)


def test_checkpoints_under_busy_senders_are_not_taken_for_a_swap(app, path):
    def send(ref):
        with App(Lab, store=SQLiteStore(path)) as own:
            for _ in range(60):
                own.send(ref, Drip((1,) * 40))

    with ThreadPoolExecutor(2) as pool:
        senders = [pool.submit(send, ref) for ref in (a, b)]
        while not all(sender.done() for sender in senders):
            run_sql(path, "PRAGMA wal_checkpoint(PASSIVE)")
            app.timers()
    assert ([sender.result() for sender in senders], app.state(b).level) == ([None, None], 2400)


@pytest.mark.parametrize("held_in", ["projection", "policy", "retry", "process"])
def test_two_dispatchers_count_nothing_twice_when_the_lock_file_is_deleted(path, clock, held_in):
    first, overtaken = threading.current_thread(), []
    Held, Count = Projection("Held", row=int), ProcessManager("Count", initial=int)

    def overtake(place):
        """The other dispatcher does all the work while this one is in the middle of it."""
        if place == held_in and threading.current_thread() is first and not overtaken:
            remove(path, "-dispatch")
            with ThreadPoolExecutor(1) as pool:
                overtaken.append(pool.submit(other.process_until_idle).result())

    @Held.on
    def hold(rows, event: Filled):
        overtake("projection")

    @policy(retry=Retry(attempts=2, wait="0 seconds"))
    def echo(event: Filled, ctx):
        if ctx.source == a:
            overtake("policy" if ctx.attempt == 1 else "retry")
            if event.litres == 2 and ctx.attempt == 1:
                raise ConnectionError
            ctx.send(b, Drip((event.litres,)))

    @Count.on
    def count(state, event: Filled):
        overtake("process")
        return state + 1

    domain = lab(Held, Intake, echo, Count)
    app, other = (App(domain, store=SQLiteStore(path), clock=clock) for _ in range(2))
    with app, other:
        app.send(a, Drip((1, 2, 3)))
        app.process_until_idle()
        assert overtaken
        assert app.events(b) == app.events(a)
        assert app.query(intakes) == {"a": 6, "b": 6}
        assert (app.process(Count, "a"), app.process(Count, "b"), app.failures()) == (3, 3, [])
