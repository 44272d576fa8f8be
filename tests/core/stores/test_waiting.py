"""Who waits for whom while another connection holds the file's write lock."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from bounda_core import App, SQLiteStore, StoreError
from bounda_core._stores.sqlite import storage
from tests.lab import Drip, Lab, a, intake, raises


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

    time = SimpleNamespace(now=0, asked=set(), changed=threading.Condition(), monotonic=monotonic, wait_for=wait_for)
    monkeypatch.setattr(storage, "time", time)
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
