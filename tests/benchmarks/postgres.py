"""Beside the peer on one server, which flushes each commit to the disk. Both wait for it, so these are wall times."""

import itertools
import multiprocessing
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import psycopg
from eventsourcing.postgres import PostgresDatastore  # noqa: F401  So that no timed process imports it.

from bounda_core import App, PostgresStore
from tests.lab import ROOT
from tests.postgres import NO_SERVER, Server, programs

from . import large_store, ours, peer
from .fairness import meters, seconds_until_projected

COMMANDS, INSTANCES, ROUNDS = 2000, 100, 5
_numbers = itertools.count()
_fork = multiprocessing.get_context("fork")


def our_sender(server, schema, name):
    """Each sender gives a function that sends so many commands."""
    app = App(ours.Meters, store=PostgresStore(server.url, schema=schema))
    refs = [ours.Meter.ref(f"{name}-{number}") for number in range(INSTANCES)]
    for ref in refs:
        app.send(ref, ours.Add(0))
    return lambda count: [app.send(refs[number % INSTANCES], ours.Add(1)) for number in range(count)]


def peer_settings(server, schema):
    place = {"DBNAME": "postgres", "HOST": str(server.folder), "USER": "postgres", "PASSWORD": "", "SCHEMA": schema}
    named = {f"POSTGRES_{name}": value for name, value in place.items()}
    return {**peer.SETTINGS, "PERSISTENCE_MODULE": "eventsourcing.postgres", **named}


def peer_sender(server, schema, name):
    app, instances = peer.Meters(peer_settings(server, schema)), [peer.Meter() for _ in range(INSTANCES)]
    app.save(*instances)

    def send(count):
        for number in range(count):
            meter = app.repository.get(instances[number % INSTANCES].id)
            meter.add(1)
            app.save(meter)

    return send


def new_schema(server):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {(schema := f'bench_{next(_numbers)}')}")
    return schema


def seconds_to_send(server, sender, processes, schema=None):
    schema, ready, together = schema or new_schema(server), _fork.Semaphore(0), _fork.Barrier(processes + 1)

    def run(name):
        send = sender(server, schema, name)
        ready.release()
        together.wait()
        send(COMMANDS // processes)
        together.wait()

    children = [_fork.Process(target=run, args=[name]) for name in range(processes)]
    for child in children:
        child.start()
        # One by one, since the peer cannot make its tables from several processes at once.
        assert ready.acquire(timeout=60)
    together.wait()
    began = time.perf_counter()
    together.wait(600)
    seconds = time.perf_counter() - began
    for child in children:
        child.join()
    return seconds


def our_catching_up(server):
    seconds_to_send(server, our_sender, 1, schema := new_schema(server))
    with App(ours.Meters, store=PostgresStore(server.url, schema=schema)) as app:
        began = time.perf_counter()
        app.process_until_idle()
        assert app.query(ours.total) == COMMANDS
        return time.perf_counter() - began


def peer_catching_up(server):
    seconds_to_send(server, peer_sender, 1, schema := new_schema(server))
    leader, *followers = (
        cls(peer_settings(server, schema)) for cls in (peer.Meters, peer.Totals, peer.WatchForLargeAmounts)
    )
    began = time.perf_counter()
    for follower in followers:
        follower.follow(leader.name, leader.notification_log)
        follower.pull_and_process(leader.name)
    seconds = time.perf_counter() - began
    assert sum(followers[0].rows.values()) == COMMANDS
    for app in (leader, *followers):
        app.close()
    return seconds


def compared(name, our_side, peer_side):
    us, them = map(statistics.median, zip(*[(our_side(), peer_side()) for _ in range(ROUNDS)], strict=True))
    return f"PostgreSQL, {name}: {COMMANDS / us:,.0f}/s, peer {COMMANDS / them:,.0f}/s: {them / us:.1f}x (target 1x)"


def work(server, schema):
    with App(meters(), store=PostgresStore(server.url, schema=schema)) as app:
        app.start(poll_interval="10 seconds")
        time.sleep(600)


def latency(server):
    (worker := _fork.Process(target=work, args=[server, schema := new_schema(server)])).start()
    with App(meters(), store=PostgresStore(server.url, schema=schema)) as app:
        delays = sorted(time.sleep(0.02) or seconds_until_projected(app) for _ in range(101))
    worker.kill()
    return f"PostgreSQL, a projection in another process follows in {delays[50] * 1000:.1f} ms (limit 50 ms)"


def one_busy_instance(server, threads):
    with App(ours.Meters, store=PostgresStore(server.url, schema=new_schema(server), timeout=60)) as app:
        busy, quiet, reads = ours.Meter.ref("busy"), ours.Meter.ref("quiet"), []

        def send():
            for _ in range(COMMANDS // threads):
                app.send(busy, ours.Add(1))

        began = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            senders = [pool.submit(send) for _ in range(threads)]
            while wait(senders, timeout=0.05).not_done:
                asked = time.perf_counter()
                app.state(quiet)
                reads.append(time.perf_counter() - asked)
        rate = COMMANDS / (time.perf_counter() - began)
        for sender in senders:
            sender.result()
    read = statistics.median(reads) * 1000
    return f"PostgreSQL, {threads} threads on one instance: {rate:,.0f}/s, and another is read in {read:.1f} ms"


def postgres(folder):
    if not programs():
        yield NO_SERVER
        return
    with Server(durable=True) as server:
        for processes, name in ((1, "commands from one process"), (4, "commands from four")):
            sides = (partial(seconds_to_send, server, sender, processes) for sender in (our_sender, peer_sender))
            yield compared(name, *sides)
        yield compared("events caught up on", partial(our_catching_up, server), partial(peer_catching_up, server))
        yield latency(server)
        for threads in (8, 100):
            yield one_busy_instance(server, threads)


def postgres_million(folder):
    if programs():
        with Server(durable=True) as server:
            large_store.fill(place := f"{server.url}#large", 1_000_000)
            command = [sys.executable, "-m", large_store.__name__, place, "1000000"]
            outcome = subprocess.check_output(command, cwd=ROOT, text=True).strip()
            yield f"PostgreSQL, 1,000,000 events: {outcome} (limit 200 MB)"
