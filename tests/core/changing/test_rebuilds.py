"""A rebuild happens beside the old rows."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from attrs import frozen

from bounda_core import App, HandlerFailed, Projection, SQLiteStore, policy
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._stores.protocol import open_store
from tests.core.runtime.support import NEVER, drip, wait_until
from tests.core.stores.processes import exit_code, fork, in_a_new_python, needs_fork
from tests.core.stores.test_file import run_sql
from tests.lab import Filled, a, b, lab, raises

MANY = 2 * BATCH + 100


@frozen
class Mark:
    release: str


def release(name, on_event=lambda litres: None):
    """A projection with a row for each event, and a query of how many rows each release made."""
    marks = Projection("Marks", row=Mark, indexes=["release"])

    @marks.on
    def mark(rows, event: Filled):
        assert str(event.litres) not in rows
        on_event(event.litres)
        rows[str(event.litres)] = Mark(name)

    return marks, marks.query(lambda rows: (len(rows.where(release="old")), len(rows.where(release="new"))))


def fill(store):
    drip(app := App(lab(release("old")[0]), store=store), a, *range(MANY))
    app.process_until_idle()


@pytest.mark.long
def test_readers_see_the_old_rows_and_everything_goes_on_until_the_new_ones_are_complete(store):
    halfway, go_on, reacted = threading.Event(), threading.Event(), []

    def stop_halfway(litres):
        if litres == BATCH + 1:
            halfway.set()
            assert go_on.wait(60)

    @policy
    def react(event: Filled):
        reacted.append(event.litres)

    fill(store)
    marks, counts = release("new", stop_halfway)
    other = App(lab(marks, react), store=store)
    with App(lab(marks, react), store=store) as app, ThreadPoolExecutor() as pool:
        app.start(NEVER)
        rebuilding = pool.submit(app.rebuild, marks)
        assert halfway.wait(60)
        assert app.query(counts) == other.query(counts) == (MANY, 0)
        drip(app, b, -1)
        wait_until(lambda: reacted == [-1])
        assert other.query(counts) == (MANY, 1)
        go_on.set()
        rebuilding.result()
        assert other.query(counts) == (0, MANY + 1)
        drip(app, b, -2)
        wait_until(lambda: app.query(counts) == (0, MANY + 2))
        assert (app.failures(), open_store(store).rows.count("spare-projection:Marks")) == ([], 0)


def test_a_rebuild_that_fails_leaves_the_old_rows_running(store):
    fill(store)
    marks, counts = release("new", lambda litres: 1 / (litres - BATCH - 1))
    app = App(lab(marks), store=store)
    with raises(HandlerFailed, "Marks failed on Filled(litres=501) from Tank/a: ZeroDivisionError") as raised:
        app.rebuild(marks)
    assert str(raised.value).endswith("The rebuild is given up, and the old rows stay.")
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    drip(app, b, -1)
    app.process_until_idle()
    assert (app.query(counts), app.failures()) == ((MANY, 1), [])
    assert open_store(store).rows.count("spare-projection:Marks") == 0


def test_a_rebuild_ends_the_failure_that_blocked_the_old_rows(store):
    broken = [True]
    marks, counts = release("new", lambda litres: broken and 1 / 0)
    drip(app := App(lab(marks), store=store), a, 1, 2)
    with pytest.raises(HandlerFailed):
        app.process_until_idle()
    broken.clear()
    app.rebuild(marks)
    assert (app.query(counts), app.failures(), app.get_lag().subscribers["projection"].lag) == ((0, 2), [], 0)


@pytest.mark.long
def test_rebuilds_at_the_same_time_take_turns(store):
    fill(store)
    marks, counts = release("new")
    apps = [App(lab(marks), store=store) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda app: app.rebuild(marks), apps))
    assert apps[0].query(counts) == (0, MANY)


def die_in_a_rebuild(path):
    def rebuild():
        marks, _ = release("new", lambda litres: litres == 2 * BATCH + 1 and os.kill(os.getpid(), signal.SIGKILL))
        App(lab(marks), store=SQLiteStore(path)).rebuild(marks)

    assert exit_code(fork(rebuild)) == -signal.SIGKILL


@needs_fork
def test_a_kill_leaves_the_old_rows_and_the_next_rebuild_starts_afresh(tmp_path):
    fill(store := SQLiteStore(path := tmp_path / "s.db"))
    in_a_new_python(die_in_a_rebuild, path)
    marks, counts = release("new")
    with App(lab(marks), store=store) as app:
        assert app.query(counts) == (MANY, 0)
        assert run_sql(path, "SELECT count(*) FROM rows") == [(MANY + 2 * BATCH,)]
        app.rebuild(marks)
        assert app.query(counts) == (0, MANY)
    assert run_sql(path, "SELECT (SELECT count(*) FROM rows), (SELECT count(*) FROM row_terms)") == [(MANY, MANY)]


def test_retiring_a_rebuilt_projection_leaves_none_of_its_rows(store):
    marks, counts = release("new")
    drip(app := App(lab(marks), store=store), a, 1, 2)
    app.rebuild(marks)
    App(lab(), store=store).retire("Marks")
    app = App(lab(marks), store=store)
    assert app.query(counts) == (0, 0)
    app.process_until_idle()
    assert app.query(counts) == (0, 2)
