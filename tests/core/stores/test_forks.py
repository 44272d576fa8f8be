"""A fork while a store is open. Each scenario runs in a Python of its own, and prints what it was told is stored."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bounda_core import App, Projection, SQLiteStore, StoreError, SystemClock, policy
from tests.core.stores.processes import Gate, exit_code, fork, in_a_new_python, needs_fork, wait_until
from tests.lab import Drip, Filled, Intake, a, b, intakes, lab, raises

pytestmark = needs_fork


@policy(lane="copying")
def copy(event: Filled, ctx):
    if ctx.source == a:
        ctx.send(b, Drip((event.litres,)))


Copying = lab(Intake, copy)


def opened(path, domain=Copying):
    return App(domain, store=SQLiteStore(path))


def send(app, *numbers):
    for number in numbers:
        app.send(a, Drip((number,)))
        os.write(1, b"%d\n" % number)


def parent_closes_first(path, app_of_child):
    ready, closed = Gate(), Gate()

    def child():
        own = app_of_child(app)
        send(own, 2)
        ready.let_through()
        closed.wait()
        send(own, 3)

    with opened(path) as app:
        send(app, 1)
        pid = fork(child)
        ready.wait()
        send(app, 4)
    closed.let_through()
    assert exit_code(pid) == 0


def the_child_uses_the_app_of_its_parent(path):
    parent_closes_first(path, lambda app: app)


def the_child_opens_a_store_of_its_own(path):
    parent_closes_first(path, lambda app: opened(path))


def the_child_closes_first(path):
    def child():
        with app:
            send(app, 2)

    with opened(path) as app:
        send(app, 1)
        assert exit_code(fork(child)) == 0
        send(app, 3)
        os._exit(0)


def a_worker_and_a_sender_are_busy_at_each_fork(path):
    def child(number):
        with app:
            send(app, number)
            app.start()
            wait_until(lambda: Filled(number) in app.events(b))

    def keep_sending():
        for number in range(1000, 1300):
            if not done.is_set():
                send(app, number)

    with opened(path) as app:
        app.start()
        done, sender = threading.Event(), threading.Thread(target=keep_sending)
        sender.start()
        children = [fork(child, number) for number in range(6)]
        done.set()
        sender.join()
    assert [exit_code(pid) for pid in children] == [0] * 6


def a_handler_forks(path):
    @policy
    def hand_over(event: Filled):
        if event.litres == 1:
            assert exit_code(fork(lambda: send(opened(path), 2))) == 0

    with opened(path, lab(copy, hand_over)) as app:
        send(app, 1)
        app.process_until_idle()
        send(app, 3)


def the_parent_dies_while_it_holds_the_lanes(path):
    done = Gate()

    def orphan():
        try:
            with opened(path) as app:
                app.process_until_idle()
                send(app, 2)
        finally:
            done.let_through()

    @policy
    def die(event: Filled):
        # On a new thread, since the one that forks is still inside this handler.
        fork(lambda: ThreadPoolExecutor().submit(orphan).result())
        os.kill(os.getpid(), signal.SIGKILL)

    def parent():
        app = opened(path, lab(copy, die))
        send(app, 1)
        app.process_until_idle()

    assert exit_code(fork(parent)) == -signal.SIGKILL
    done.wait()
    assert Filled(2) in opened(path).events(a)


def a_fork_inside_a_query_is_refused_in_the_child_alone(path):
    def child():
        with raises(StoreError, "was in the middle of a transaction when this process was forked"):
            opened(path)

    Nothing = Projection("Nothing", row=int)

    @Nothing.query
    def forking(rows):
        return exit_code(fork(child))

    with opened(path, lab(copy, Nothing)) as app:
        send(app, 1)
        assert app.query(forking) == 0
        send(app, 2)


def a_child_that_returns_from_decide_commits_nothing(path):
    class Forking(SystemClock):
        def now(self):
            if child := os.fork():
                assert exit_code(child) == 0
            return super().now()

    parent, app = os.getpid(), App(Copying, store=SQLiteStore(path), clock=Forking())
    try:
        send(app, 1)
    finally:
        if os.getpid() != parent:
            os._exit(not isinstance(sys.exception(), StoreError))


def send_from_a_pool(number):
    send(preloaded, number)


def multiprocessing_forks_a_pool(path):
    global preloaded
    with opened(path) as preloaded:
        send(preloaded, 100)
        pool = multiprocessing.get_context("fork").Pool(3)
    with pool:
        pool.map(send_from_a_pool, range(30), chunksize=1)


@pytest.mark.long
@pytest.mark.parametrize(
    "scenario",
    [
        the_child_uses_the_app_of_its_parent,
        the_child_opens_a_store_of_its_own,
        the_child_closes_first,
        a_worker_and_a_sender_are_busy_at_each_fork,
        a_handler_forks,
        the_parent_dies_while_it_holds_the_lanes,
        a_fork_inside_a_query_is_refused_in_the_child_alone,
        a_child_that_returns_from_decide_commits_nothing,
        multiprocessing_forks_a_pool,
    ],
)
def test_what_either_side_of_a_fork_acknowledged_is_stored_once(tmp_path, scenario):
    acknowledged = sorted(map(int, in_a_new_python(scenario, path := tmp_path / "store.db").split()))
    with opened(path) as app:
        app.process_until_idle()
        assert sorted(event.litres for event in app.events(a)) == acknowledged != []
        assert app.events(b) == app.events(a)
        assert app.query(intakes) == dict.fromkeys("ab", sum(acknowledged))
