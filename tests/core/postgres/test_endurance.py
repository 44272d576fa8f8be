"""Servers that hang or cannot write, large writes, and workers that have each other for company."""

import logging
import os
import signal
import threading

import psycopg
import pytest

from bounda_core import ManualClock, StoreError, policy
from bounda_core._runtime.app import runtime_of
from bounda_core._runtime.dispatch import worker
from bounda_core._runtime.dispatch.lanes import LaneIsTaken, holding
from bounda_core._stores.postgres import session
from bounda_core._stores.postgres.link import Link
from tests.core.postgres import stress
from tests.core.stores.processes import in_a_new_python, wait_until
from tests.lab import HOUR, START, Drip, Emptied, Empty, Filled, Intake, Lab, a, intake, lab, raises


@pytest.mark.parametrize("call", [lambda app: app.send(a, Drip()), lambda app: app.state(a), lambda app: app.poll()])
def test_a_server_that_hangs_is_given_up(start, sql, monkeypatch, call):
    app = start(Lab)
    app.send(a, Drip())
    [link] = runtime_of(app).environment.store._connections._idle
    monkeypatch.setattr(link, "_patience", 0.25)
    os.kill(backend := link.connection.info.backend_pid, signal.SIGSTOP)
    try:
        with raises(StoreError, "(no answer came within 0.25 s; if the server is only slow, raise timeout=). Nothing"):
            call(app)
    finally:
        os.kill(backend, signal.SIGCONT)
    assert app.send(a, Drip()).version == 2


def test_a_lane_is_waited_for_longer_than_an_answer(start, sql, monkeypatch):
    holder, waiter = start(Lab), start(Lab)
    [link] = runtime_of(waiter).environment.store._connections._idle
    monkeypatch.setattr(link, "_patience", 1)
    holder.send(a, Drip())
    thread = threading.Thread(target=waiter.process_until_idle)
    waited = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND now() - query_start > '1.2 s'"
    holding(runtime_of(holder).environment, [None], True, lambda: (thread.start(), wait_until(lambda: sql(waited))))
    thread.join()
    assert holder.query(intake, "a") == 1


def test_a_server_that_is_read_only_answers_queries_and_runs_no_handler(start, sql, postgres_url):
    @policy
    def note(event: Filled):
        ran.append(event)

    ran, domain = [], lab(note)
    start(domain).send(a, Drip())
    replica = start(domain, f"{postgres_url}?options=-cdefault_transaction_read_only%3Don")
    assert replica.state(a).level == 1
    for call in (replica.process_until_idle, lambda: replica.send(a, Drip())):
        with raises(StoreError, "is read-only on this server, as on a replica"):
            call()
        # Its next connection may reach a new primary.
        assert runtime_of(replica).environment.store._connections._idle == []
    assert ran == []


def test_a_large_write_goes_in_parts_and_is_kept_whole_or_not_at_all(start, monkeypatch):
    def measure(link, batch):
        sizes.append(batch.value_count)
        return send(link, batch)

    app, send, sizes = start(Lab), Link.send, []
    storage = runtime_of(app).environment.storage
    monkeypatch.setattr(session, "_MOST_WAITING_VALUES", 100)
    monkeypatch.setattr(Link, "send", measure)
    app.send(a, Drip(tuple(range(50))))
    assert max(sizes) <= 110
    assert [(r.position, r.event.litres) for r in app.history(a)] == [(n + 1, n) for n in range(50)]
    with pytest.raises(ZeroDivisionError):
        storage.write(lambda: (storage.rows.change("table", dict.fromkeys(map(str, range(1200)), "1")), 1 / 0))
    assert (max(sizes) <= 1600, storage.rows.count("table")) == (True, 0)


def test_releases_that_disagree_on_a_lane_do_not_wake_each_other(start, postgres_url):
    def release(lane):
        @policy(lane=lane)
        def note(event: Filled):
            pass

        return start(lab(note))

    old, new = release(None), release("mail")
    with psycopg.connect(postgres_url, autocommit=True) as listener:
        listener.execute(f"LISTEN {(channel := runtime_of(old).environment.storage.database.channel)}")
        for app in (new, old, new, old):
            app.poll()
        listener.execute(f"NOTIFY {channel}, 'the end'")
        assert [notice.payload for notice in listener.notifies(stop_after=1)] == ["the end"]


def pauses_of_a_worker(app, monkeypatch, error, count):
    """Those that it asks for while every try at its lane ends in this error. None of them takes any time."""

    def fail(*arguments):
        raise error

    def sleep(lane, seconds):
        pauses.append(seconds)
        lane.runner.stopping = len(pauses) == count

    pauses = []
    monkeypatch.setattr(worker, "holding", fail)
    monkeypatch.setattr(worker, "monotonic", lambda: sum(pauses))
    monkeypatch.setattr(worker.WorkerLane, "sleep", sleep)
    app.start()
    wait_until(lambda: len(pauses) == count)
    app.stop()
    return pauses


def test_a_standby_asks_for_the_lane_ten_times_a_second(start, monkeypatch):
    assert pauses_of_a_worker(start(Lab), monkeypatch, LaneIsTaken, 8) == [0.005, 0.01, 0.02, 0.04, 0.08, 0.1, 0.1, 0.1]


def test_in_a_long_outage_a_worker_tries_every_second_and_logs_less_often(start, monkeypatch, caplog):
    with caplog.at_level(logging.ERROR):
        assert max(pauses_of_a_worker(start(Lab), monkeypatch, StoreError("down"), 120)) == 1
    assert 10 <= len(caplog.records) <= 14


def take_turns(apps, rounds, limit):
    """Each app's worker sweeps one lane only, so no two steps of a chain in a row are on one machine."""
    lanes = []
    for number, app in enumerate(apps):
        runtime = runtime_of(app)
        lanes.append((runtime.environment, worker.Worker(runtime, 1, limit)._lanes[number]))
    for _ in range(rounds):
        for environment, lane in lanes:
            holding(environment, lane.lanes, True, lane.sweep_once)


@policy(lane="pump")
def pump_out(event: Filled, ctx):
    ctx.send(a, Empty())


def test_a_loop_is_stopped_although_its_steps_are_on_different_machines(start):
    @policy
    def refill(event: Emptied, ctx):
        ctx.send(a, Drip())

    apps = [start(lab(refill, pump_out)) for _ in range(2)]
    apps[0].send(a, Drip())
    take_turns(apps, 12, limit=6)
    [failure] = apps[0].failures()
    assert "a chain of reactions is more than 6 deep. In the loop: pump_out -> refill" in failure.error
    assert len(apps[0].events()) == 9


def test_a_chain_through_later_timers_is_no_loop_on_several_machines_either(start):
    class Hurried(ManualClock):
        def now(self):
            self.advance(HOUR)
            return super().now()

    @policy(lane="pump")
    def refill_later(event: Emptied, ctx):
        ctx.schedule(a, Drip(), after=HOUR)

    clock = Hurried(START)
    apps = [start(lab(refill_later, pump_out, Intake), clock=clock) for _ in range(2)]
    apps[0].send(a, Drip())
    take_turns(apps, 16, limit=4)
    assert apps[0].failures() == []
    assert len(apps[0].events()) > 12


def stress_briefly():
    logging.disable()
    commands, blows = stress.main(1, 2)
    assert commands >= stress.COMMANDS_BEFORE + stress.COMMANDS_AFTER
    assert blows.keys() == stress.BLOWS.keys()


@pytest.mark.long
def test_no_command_or_reaction_is_lost_doubled_or_reordered_under_random_blows(postgres_server):
    assert "acknowledged commands came through" in in_a_new_python(stress_briefly)
