"""How many connections a store has."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bounda_core import PostgresStore, StoreError, policy
from bounda_core._stores.postgres import idle
from tests.core.postgres.test_concurrency import Pass, gates
from tests.core.stores.processes import wait_until
from tests.lab import Drip, Filled, Intake, Lab, Tank, a, b, intake, lab, raises


@pytest.fixture
def url(postgres_url, schema):
    """Its connections can be told from those that other tests have left."""
    return f"{postgres_url}?application_name={schema}"


@pytest.fixture
def connections(sql, schema):
    return lambda: sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = %s", schema)[0][0]


@pytest.mark.parametrize("most", [0, -1, 1.5, "4", True, None])
def test_a_bad_limit_is_refused_before_anything_connects(most):
    with raises(ValueError, f"max_connections is a whole number, from 1, not {most!r}."):
        PostgresStore("postgresql://%2Fno%2Fsuch%2Ffolder/db", max_connections=most)


def test_calls_wait_in_order_for_the_connections_that_there_are(start, url, connections):
    entered = []
    leave = threading.Semaphore(0)
    Gates = gates(lambda: (entered.append(threading.get_ident()), leave.acquire(timeout=60)))
    app = start(lab(Gates), url, max_connections=2, timeout=60)
    in_line = app._environment.store._connections._borrowers.threads
    with ThreadPoolExecutor(6) as pool:
        for number in range(1, 7):
            pool.submit(app.send, Gates.ref(str(number)), Pass())
            wait_until(lambda number=number: (len(in_line), len(entered)) == (number, min(number, 2)))
        came = list(in_line)
        for number in range(3, 7):
            leave.release()
            wait_until(lambda number=number: len(entered) == number)
        leave.release(2)
    assert (entered, len(app.events()), connections()) == (came, 6, 2)


def test_a_wait_ends_in_the_busy_error_and_holds_up_nobody_afterwards(start, url):
    entered = threading.Event()
    leave = threading.Event()
    Gates = gates(lambda: (entered.set(), leave.wait(60)))
    app = start(lab(Gates), url, max_connections=1, timeout=0.05)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(app.send, Gates.ref("x"), Pass())
        assert entered.wait(60)
        for call in (lambda: app.send(a, Drip()), lambda: app.state(a)):
            with raises(StoreError, "has all its connections in use (no turn came within 0.05 s).") as caught:
                call()
            assert ("raise max_connections=, which is 1" in str(caught.value), caught.value._cause) == (
                True,
                "unavailable",
            )
        leave.set()
    assert app.send(a, Drip()).version == 1


def test_one_connection_serves_more_lanes_whose_handlers_send_and_wait_for_threads_that_send(start, url, connections):
    meeting = threading.Barrier(3, timeout=60)

    def in_lane(name):
        @policy(name=name, lane=name)
        def relay(event: Filled, ctx):
            if ctx.source == a:
                meeting.wait()
                ctx.send(b, Drip())
                with ThreadPoolExecutor(10) as pool:
                    [*pool.map(lambda n: app.send(Tank.ref(f"{name}{n}"), Drip()), range(10))]

        return relay

    app = start(lab(Intake, *map(in_lane, "xyz")), url, max_connections=1, timeout=60)
    app.start()
    app.send(a, Drip())
    wait_until(lambda: len(app.events()) == 34 and app.query(intake, "b") == 3)
    # The one, a connection for each of four lanes, and the worker's two.
    assert (connections() <= 7, app.failures()) == (True, [])


@pytest.mark.long
def test_500_threads_commit_at_once_through_two_connections(start, url, connections):
    app = start(Lab, url, max_connections=2, timeout=120)
    meeting = threading.Barrier(500, timeout=120)
    with ThreadPoolExecutor(500) as pool:
        [*pool.map(lambda n: (meeting.wait(), app.send(Tank.ref(str(n)), Drip())), range(500))]
    assert (len(app.events()), connections()) == (500, 2)


def test_idle_connections_are_closed_and_one_in_use_is_not(start, url, connections, monkeypatch):
    monkeypatch.setattr(idle, "_LONGEST_IDLE_SECONDS", 0.05)
    meeting = threading.Barrier(3, timeout=60)
    leave = threading.Event()
    Gates = gates(lambda: meeting.wait() or leave.wait(60))
    app = start(lab(Gates), url, timeout=60)
    with ThreadPoolExecutor(3) as pool:
        for id in "xyz":
            pool.submit(app.send, Gates.ref(id), Pass())
        wait_until(lambda: len(app.events()) == 2)
        wait_until(lambda: connections() == 1)
        leave.set()
    wait_until(lambda: connections() == 0)
    assert len(app.events()) == 3


def test_closing_the_store_ends_the_thread_that_closes_idle_connections(start, url):
    before = set(threading.enumerate())
    with start(Lab, url) as app:
        app.send(a, Drip())
    wait_until(lambda: set(threading.enumerate()) <= before)
