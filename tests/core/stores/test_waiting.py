"""Who waits for whom while another connection holds the file's write lock."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from time import sleep
from types import SimpleNamespace

import pytest

from bounda_core import App, SQLiteStore, StoreError, policy
from bounda_core._stores.protocol import open_store
from bounda_core._stores.sqlite import storage
from bounda_story import Story
from tests.core.stores.processes import store_at, wait_until
from tests.lab import Drip, Filled, Intake, Lab, a, intake, lab, raises


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def rival(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


@pytest.fixture
def time(monkeypatch):
    """Stands in for the store's clock, and knows which threads have asked it. It moves only when `now` is set."""

    def monotonic():
        now = time.now
        with time.changed:
            time.asked.add(threading.get_ident())
            time.changed.notify_all()
        return now

    def wait_for(threads):
        with time.changed:
            assert time.changed.wait_for(lambda: len(time.asked - {threading.get_ident()}) == threads, timeout=60)

    time = SimpleNamespace(now=0, asked=set(), changed=threading.Condition(), wait_for=wait_for)
    monkeypatch.setattr(storage, "steady_seconds", monotonic)
    return time


def test_threads_that_wait_together_give_up_together(path, rival, time):
    with App(Lab, store=SQLiteStore(path, timeout=100)) as app, ThreadPoolExecutor(8) as pool:
        rival.execute("BEGIN IMMEDIATE")
        sends = [pool.submit(app.send, a, Drip()) for _ in range(8)]
        time.wait_for(8)
        time.now = 101
        try:
            errors = [send.exception(timeout=30) for send in sends]
        finally:
            rival.rollback()
        assert all(isinstance(error, StoreError) and "is locked" in str(error) for error in errors)
        assert app.send(a, Drip()).version == 1


def test_reads_do_not_wait_behind_a_write_that_is_blocked(path, rival, time):
    with App(Lab, store=SQLiteStore(path, timeout=100)) as app, ThreadPoolExecutor(1) as pool:
        app.send(a, Drip((5,)))
        app.process_until_idle()
        rival.execute("BEGIN IMMEDIATE")
        send = pool.submit(app.send, a, Drip())
        time.wait_for(1)
        seen = app.state(a).level, app.query(intake, "a"), len(app.timers()), app.get_lag().max_lag, app.failures()
        with App(Lab, store=SQLiteStore(path)) as opened_meanwhile:
            assert len(opened_meanwhile.events()) == 1
        assert not send.done()
        rival.rollback()
        assert (seen, send.result().version) == ((5, 5, 1, 0, []), 2)


def test_an_app_that_fails_to_open_leaves_the_store_open_for_the_others(path, rival):
    store = SQLiteStore(path)
    with App(Lab, store=store) as app:
        rival.execute("PRAGMA user_version = 99")
        with raises(StoreError, "has format version 99"):
            App(Lab, store=store)
        rival.execute("PRAGMA user_version = 3")
        assert app.send(a, Drip()).version == 1


def test_threads_that_close_a_store_together_under_its_senders_lose_nothing(path):
    store, acknowledged, start = SQLiteStore(path), [], threading.Barrier(6)

    def send(app):
        start.wait()
        with suppress(StoreError):
            while True:
                acknowledged.append(app.send(a, Drip()).version)

    with ThreadPoolExecutor(6) as pool:
        for _ in range(30):
            app = App(Lab, store=store)
            acknowledged.append(app.send(a, Drip()).version)
            closers = [pool.submit(lambda: (start.wait(), store.close())) for _ in range(3)]
            for each in closers + [pool.submit(send, app) for _ in range(3)]:
                each.result()
    with App(Lab, store=store) as app:
        assert sorted(acknowledged) == [*range(1, app.state(a).level + 1)]


def test_a_locked_file_times_out_although_the_time_is_frozen(path, rival):
    with closing(SQLiteStore(path, timeout=0.05)) as store:
        story = Story(Lab, store=store, freeze=True)
        rival.execute("BEGIN IMMEDIATE")
        with raises(Exception, "is locked by another connection"), story:
            story.given(a, Drip())


def test_whoever_waits_for_a_lane_is_next(place):
    with closing(store_at(place)) as store, ThreadPoolExecutor(1) as pool:
        storage, done = open_store(store), threading.Event()
        ours, theirs = storage.lane_lock(None), storage.lane_lock(None)
        assert (ours.acquire(False), storage.is_lane_wanted(None)) == (True, False)
        pool.submit(lambda: (theirs.acquire(True), done.wait(60), theirs.release()))
        wait_until(lambda: storage.is_lane_wanted(None))
        assert not storage.is_lane_wanted("another")
        ours.release()
        overtook = ours.acquire(False)
        done.set()
        assert not overtook


def test_a_rebuild_gets_its_turn_in_the_middle_of_a_long_sweep(place):
    handled, rebuilt = [], threading.Event()

    @policy
    def slow(event: Filled):
        handled.append(event.litres)
        rebuilt.is_set() or sleep(0.1)

    with App(lab(Intake, slow), store=store_at(place)) as app:
        app.send(a, Drip(tuple(range(300))))
        app.start()
        wait_until(lambda: handled)
        app.rebuild(Intake)
        assert len(handled) < 300
        rebuilt.set()
        wait_until(lambda: app.get_lag().max_lag == 0)
        assert (handled, app.query(intake, "a")) == ([*range(300)], sum(range(300)))
