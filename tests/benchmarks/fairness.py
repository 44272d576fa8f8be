"""Whether one kind of work keeps the worker from another. Threads wait for each other, so these use the wall clock."""

import multiprocessing
import statistics
import threading
import time
from datetime import UTC, datetime

from bounda_core import App, Domain, MemoryStore, Projection, SQLiteStore, policy

from .ours import Add, Added, Meter, Total, count

PROBE = Meter.ref("probe")
Readings = Projection("Readings", row=Total)
Readings.on(count)


@Readings.query
def reading(rows, id):
    return rows[id].value if id in rows else 0


@policy
def forward(event: Added, ctx):
    if event.amount == 1:
        ctx.send(Meter.ref(f"copy-of-{ctx.source.id}"), Add(2))


@policy(lane="slow")
def dawdle(event: Added):
    time.sleep(1)


def meters(*policies):
    return Domain("Meters", aggregates=[Meter], projections=[Readings], policies=policies)


def seconds_until_projected(app):
    """From the return of a command until a query shows its event."""
    expected = app.send(PROBE, Add(3)).version * 3
    start = time.perf_counter()
    while app.query(reading, PROBE.id) < expected:
        time.sleep(0.0002)
    return time.perf_counter() - start


def burst(folder):
    with App(meters(forward), store=SQLiteStore(folder / "burst.db")) as app:
        due = datetime.now(UTC)
        for number in range(20_000):
            app.schedule(last := Meter.ref(str(number)), Add(2), at=due)
        start, delays = time.perf_counter(), []
        app.start()
        while app.timers(last):
            delays.append(seconds_until_projected(app))
            time.sleep(0.05)
        seconds = time.perf_counter() - start
    yield (
        f"a projection follows a command while 20,000 timers fire on SQLite in {seconds:.0f} s: "
        f"median {statistics.median(delays) * 1000:.0f} ms, at worst {max(delays) * 1000:.0f} ms (limit 500 ms)"
    )


def send_until(app, name, end):
    while time.time() < end:
        app.send(Meter.ref(name), Add(1))


def send_from_a_process(path, name, end):
    with App(meters(forward), store=SQLiteStore(path)) as app:
        send_until(app, name, end)


def senders(folder):
    for kind, seconds in (("threads", 6), ("processes", 7)):
        path, end = folder / f"{kind}.db", time.time() + seconds
        with App(meters(forward), store=SQLiteStore(path)) as app:
            if kind == "threads":
                four = [threading.Thread(target=send_until, args=(app, name, end)) for name in "abcd"]
            else:
                process = multiprocessing.get_context("spawn").Process
                four = [process(target=send_from_a_process, args=(path, name, end)) for name in "abcd"]
            app.start()
            for sender in four:
                sender.start()
            time.sleep(end - time.time())
            app.stop()
            for sender in four:
                sender.join()
            amounts = [event.amount for event in app.events()]
        sent, done = amounts.count(1), amounts.count(2)
        yield (
            f"under four busy {kind} on SQLite the worker does {done:,} of {sent:,} reactions as they come: "
            f"{done / sent:.0%} (target 50%)"
        )


def main_lane_latency(store, *others):
    """The median seconds from a command's start until a policy of the main lane has its event."""
    reacted, delays = threading.Semaphore(0), []

    @policy
    def answer(event: Added):
        reacted.release()

    with App(meters(answer, *others), store=store) as app:
        app.start()
        for _ in range(200):
            start = time.perf_counter()
            app.send(PROBE, Add(1))
            reacted.acquire()
            delays.append(time.perf_counter() - start)
            time.sleep(0.01)
    return statistics.median(delays)


def slow_lane(folder):
    for name, store in (("in memory", lambda _: MemoryStore()), ("on SQLite", SQLiteStore)):
        usual = main_lane_latency(store(folder / "usual.db"))
        beside = main_lane_latency(store(folder / "beside.db"), dawdle)
        yield (
            f"the main lane's latency {name}: {usual * 1000:.2f} ms, beside a lane that sleeps a second for each event "
            f"{beside * 1000:.2f} ms: {beside / usual:.1f}x (limit 2x)"
        )
