"""How soon `wait_for` returns, what its waiters cost, and what tracing costs."""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

from bounda_core import App, PostgresStore
from bounda_core._runtime.app import runtime_of
from bounda_core._runtime.environment import TELEMETRY_SDK
from tests.postgres import NO_SERVER, Server, programs

from . import ours
from .measure import in_turn

_fork = multiprocessing.get_context("fork")
_meter = ours.Meter.ref("m")


def project_on_request(url, pipe):
    """Answers with the time of the commit, on a clock that all processes share."""
    with App(ours.Meters, store=PostgresStore(url)) as app:
        progress = runtime_of(app).environment.storage.progress
        advance = progress.advance
        times = []

        def timed(*arguments):
            # Taken just before the commit, so the figure errs on the slow side.
            times.append(time.monotonic())
            return advance(*arguments)

        progress.advance = timed
        while (delay := pipe.recv()) is not None:
            time.sleep(delay)
            times.clear()
            app.poll()
            pipe.send(times[0])


def latency(app, pipe, delay, rounds):
    """From the projection's commit, which comes about so many seconds into the wait."""
    seconds = []
    for number in range(rounds):
        receipt = app.send(_meter, ours.Add(1))
        pipe.send(delay * (1 + number / rounds))
        app.wait_for(receipt, timeout="1 minute")
        returned = time.monotonic()
        seconds.append(returned - pipe.recv())
    return statistics.median(seconds)


def share_of_a_core(app, pipe, waiters):
    receipt = app.send(_meter, ours.Add(1))
    with ThreadPoolExecutor(waiters) as pool:
        waits = [pool.submit(app.wait_for, receipt, timeout="1 minute") for _ in range(waiters)]
        time.sleep(1)
        began = time.process_time()
        time.sleep(2)
        share = (time.process_time() - began) / 2
        pipe.send(0)
        for wait in waits:
            wait.result()
    pipe.recv()
    return share


def wait_for(folder, rounds=51):
    if not programs():
        yield NO_SERVER
        return
    with Server(durable=True) as server:
        pipe, theirs = _fork.Pipe()
        worker = _fork.Process(target=project_on_request, args=[server.url, theirs], daemon=True)
        worker.start()
        with App(ours.Meters, store=PostgresStore(server.url)) as app:
            for name, delay in (("short", 0.002), ("long", 0.1)):
                milliseconds = 1000 * latency(app, pipe, delay, rounds)
                yield f"PostgreSQL, a {name} wait_for ends {milliseconds:.1f} ms after the commit (limit 20 ms)"
            for waiters in (1, 500):
                yield f"PostgreSQL, {waiters} waiting: {share_of_a_core(app, pipe, waiters):.1%} of a core"
        pipe.send(None)
        worker.join()


def costs_of_tracing(count):
    """It sets the global providers, so it needs a process of its own."""
    commands = partial(ours.commands, count, 100)
    environment = runtime_of(App(ours.Meters)).environment

    def looks():
        # Until there is an SDK, tracing is one look in `send` and one in the drain, beside a few tests for None.
        for _ in range(2 * count):
            if TELEMETRY_SDK in sys.modules:
                environment.look_for_telemetry()

    plain, looking = in_turn(commands, looks, rounds=11)
    figures = [f"tracing with no SDK: {looking / plain:.1%} of a drained command in memory (limit 2%)"]

    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider

    [looking] = in_turn(looks, rounds=11)
    figures.append(f"tracing with an SDK that is imported and not set up: {looking / plain:.1%} (limit 2%)")
    trace.set_tracer_provider(TracerProvider())
    metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))
    [traced] = in_turn(commands, rounds=3)
    figures.append(f"tracing with an SDK, and no exporter: {(traced - plain) / (3 * count) * 1e6:.0f} us a span")
    return figures


def tracing(folder, count=5000):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield from pool.submit(costs_of_tracing, count).result()
