"""Concurrent lanes, and what idle ones cost. Handlers wait for a service, so rates are on the wall clock."""

import asyncio
import logging
import multiprocessing
import resource
import statistics
import sys
import threading
import time

from bounda_core import App, Domain, Lane, PostgresStore, Retry, Service, SQLiteStore, policy
from tests.postgres import NO_SERVER, Server, programs

from .ours import Add, Added, Meter

SERVICE_SECONDS = 0.2
Gateway = Service("Gateway", object)
AsyncGateway = Service("AsyncGateway", object)
RULE = Retry(attempts=5, wait="1 hour")


def meters(*policies):
    return Domain("Meters", aggregates=[Meter], policies=policies)


def plain_charge(lane, records):
    """Calls a service, and perhaps records its answer."""

    @policy(lane=lane, retry=RULE)
    def charge(event: Added, ctx):
        if event.amount == 1:
            ctx[Gateway](SERVICE_SECONDS)
            if records:
                ctx.send(ctx.source, Add(2))

    return charge


def async_charge(lane, records):
    @policy(lane=lane, retry=RULE)
    async def charge(event: Added, ctx):
        if event.amount == 1:
            await ctx[AsyncGateway](SERVICE_SECONDS)
            if records:
                await ctx.send(ctx.source, Add(2))

    return charge


def calls_a_second(store, concurrency, calls, records, make_charge):
    charge = make_charge(Lane("payments", concurrency=concurrency), records)
    with App(meters(charge), store=store, services={Gateway: time.sleep, AsyncGateway: asyncio.sleep}) as app:
        for number in range(calls):
            app.send(Meter.ref(str(number)), Add(1))
        start = time.perf_counter()
        app.start()
        while app.get_lag().max_lag:
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        assert not app.failures()
    return calls / seconds


def rates(new_store, concurrency, calls, make_charge=plain_charge):
    """Each command waits for the disk in its turn, so the second rate is also bound by the store's own."""
    alone = calls_a_second(new_store(f"alone_{concurrency}"), concurrency, calls, False, make_charge)
    recording = calls_a_second(new_store(f"recording_{concurrency}"), concurrency, calls, True, make_charge)
    return f"{alone:.0f} calls/s, and {recording:.0f} with a command after each"


def delay_beside_timeouts(store, queues):
    """From a command until its policy runs, while so many other queues each wait for a call that times out."""
    handled = []

    @policy(lane=Lane("payments", concurrency=32), retry=Retry(attempts=1000, wait="1 ms", factor=1))
    def charge(event: Added):
        if event.amount == 1:
            time.sleep(0.3)
            raise TimeoutError
        handled.append(time.perf_counter())

    with App(meters(charge), store=store) as app:
        for number in range(queues):
            app.send(Meter.ref(str(number)), Add(1))
        app.start()
        delays = []
        for count in range(20):
            time.sleep(0.05)
            start = time.perf_counter()
            app.send(Meter.ref("healthy"), Add(2))
            while len(handled) <= count:
                time.sleep(0.001)
            delays.append(handled[-1] - start)
    return statistics.median(delays)


def share_of_a_core(store, lanes, seconds=3):
    def ignore(event: Added):
        pass

    policies = [policy(ignore, name=f"in_{number}", lane=f"lane {number}") for number in range(lanes)]
    with App(meters(*policies), store=store) as app:
        app.start()
        time.sleep(0.5)
        start = time.process_time()
        time.sleep(seconds)
        return (time.process_time() - start) / seconds


def _figures(name, new_store):
    yield f"{name}, concurrency=32 and a service of 200 ms: {rates(new_store, 32, 1600)} (target 120, limit 160)"
    logging.disable(logging.WARNING)
    delay = delay_beside_timeouts(new_store("timeouts"), 30)
    logging.disable(logging.NOTSET)
    yield f"{name}, a healthy queue beside 30 that time out, with concurrency=32: {delay * 1000:.0f} ms"
    one, thirty = (share_of_a_core(new_store(f"idle_{lanes}"), lanes) for lanes in (1, 30))
    yield f"{name}, an idle worker: {one:.1%} of a core with one named lane, {thirty:.1%} with 30"


def concurrent_lanes(folder):
    yield from _figures("SQLite", lambda name: SQLiteStore(folder / f"{name}.db"))
    if not programs():
        yield NO_SERVER
        return
    with Server() as server:

        def new_store(name):
            return PostgresStore(server.url, schema=name)

        yield from _figures("PostgreSQL", new_store)
        many = rates(new_store, 500, 5000, async_charge)
        yield f"PostgreSQL, concurrency=500 and async handlers: {many} (target 500)"


def _work_off(path, deliveries, results):
    """No delivery ends before the very last event has had its turn, so all of them are queued at once."""
    seen = threading.Event()

    @policy(lane=Lane("payments", concurrency=32))
    def charge(event: Added):
        if event.amount == 2:
            seen.set()
        seen.wait()

    with App(meters(charge), store=SQLiteStore(path)) as app:
        for number in range(deliveries):
            app.send(Meter.ref(str(number % 31)), Add(1))
        app.send(Meter.ref("last"), Add(2))
        start = time.perf_counter()
        app.start()
        while app.get_lag().max_lag:
            time.sleep(0.2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    results.put((time.perf_counter() - start, peak))


def lane_backlog(folder, deliveries=100_000):
    spawn = multiprocessing.get_context("spawn")
    results = spawn.Queue()
    process = spawn.Process(target=_work_off, args=[folder / "backlog.db", deliveries, results])
    process.start()
    seconds, peak = results.get()
    process.join()
    yield (
        f"a concurrent lane's backlog of {deliveries:,} deliveries on SQLite: {seconds:.0f} s, "
        f"and {peak / 1e6:.0f} MB at the peak (limit 200 MB)"
    )
