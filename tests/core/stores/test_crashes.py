"""Real processes, killed at seeded random moments."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg  # noqa: F401  Or each forked child would spend its short life importing it.
import pytest

from bounda_core import App, Lane, ManualClock, ProcessManager, Retry, SQLiteStore, policy
from bounda_core._stores.protocol import open_store
from bounda_core._stores.sql.copying import copy_store
from features.orders import Orders
from features.orders.orders import Order
from features.orders.summaries import orders_by_status
from tests.core.stores.processes import exit_code, fork, in_a_new_python, store_at, wait_until
from tests.core.stores.test_file import run_sql
from tests.core.stores.test_migration import format_1
from tests.core.styles import STYLES, sleep
from tests.lab import ROOT, Drip, Filled, Intake, Tank, a, intakes, lab

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")

KILLS = 60
copies, echoes = Tank.ref("copies"), Tank.ref("echoes")
Count = ProcessManager("Count", initial=int)


@policy
def copy_and_echo(event: Filled, ctx):
    if ctx.source == a:
        ctx.send(copies, Drip((event.litres,)))
        ctx.schedule(echoes, Drip((event.litres,)), after="2 ms")


@Count.on
def count(state, event: Filled):
    return state + 1


Busy = lab(Intake, copy_and_echo, Count)


def work_until_killed(path, first, acknowledgements):
    with App(Busy, store=store_at(path)) as app:
        app.start()
        for number in range(first, first + 10_000, 2):
            app.send(a, Drip((number, number + 1)))
            os.write(acknowledgements, b"%d\n" % number)
            time.sleep(0.002)


def seconds_to_start(place, domain):
    """A new process takes a while to get going on a server, and most kills should come after that."""
    if not place.startswith("postgres"):
        return 0
    App(domain, store=store_at(place)).__exit__()
    began = time.monotonic()
    assert exit_code(fork(lambda: App(domain, store=store_at(place)).get_lag())) == 0
    return time.monotonic() - began


def kill_again_and_again(path, folder):
    """Runs in a process with no other thread, where a fork is safe and saves the time of starting Python."""
    chance = random.Random(1)
    SQLiteStore(Path(folder, "warm-up.db")).close()
    longest = 0.12 + 2 * seconds_to_start(path, Busy)
    for life in range(KILLS):
        child = fork(work_until_killed, path, life * 10_000, sys.stdout.fileno())
        time.sleep(chance.uniform(0, longest))
        os.kill(child, signal.SIGKILL)
        assert exit_code(child) == -signal.SIGKILL


@pytest.mark.long
def test_nothing_acknowledged_is_lost_and_nothing_happens_twice(place, tmp_path):
    acknowledged = set(map(int, in_a_new_python(kill_again_and_again, place, tmp_path).split()))

    with App(Busy, store=store_at(place), clock=ManualClock("2999-01-01T00:00:00Z")) as app:
        app.process_until_idle()
        numbers = [event.litres for event in app.events(a)]
        assert acknowledged
        assert acknowledged <= set(numbers)
        assert numbers == [half for number in sorted(set(numbers[::2])) for half in (number, number + 1)]
        assert app.events(copies) == app.events(a)
        assert (Counter(app.events(echoes)), app.timers()) == (Counter(app.events(a)), [])
        assert [app.process(Count, ref.id) for ref in (a, copies, echoes)] == [len(numbers)] * 3
        rows = app.query(intakes)
        app.rebuild(Intake)
        assert rows == app.query(intakes) == dict.fromkeys(["a", "copies", "echoes"], sum(numbers))


# A number's last digit seals its fate. That is all that a handler knows, so the fates do not depend on the kills.
FLAKY, PARKED_AND_SKIPPED, PARKED_AND_RETRIED = 3, 5, 7
sources = [Tank.ref(id) for id in "xyz"]


LANES = [None, "slow", Lane("slow", concurrency=3), Lane("slower", concurrency=2)]


def deploy(lane, folder, style="plain"):
    """The same handlers in every release, in this lane and style."""
    retry = Retry(attempts=3, wait="2 ms", on=ConnectionError)
    Ledger = ProcessManager("Ledger", initial=str, retry=retry, lane=lane)

    def meet_fate(handler, number, attempt):
        if number % 10 == FLAKY and attempt < 3:
            raise ConnectionError
        if number % 10 == PARKED_AND_SKIPPED:
            raise ConnectionError
        if number % 10 == PARKED_AND_RETRIED and not Path(folder, f"mended-{handler}-{number}").exists():
            raise ValueError

    @policy(retry=retry, lane=lane)
    @STYLES[style]
    def forward(event: Filled, ctx):
        if ctx.source in sources:
            yield ctx.send(Tank.ref(f"tried-{ctx.source.id}"), Drip((event.litres,)))
            meet_fate("forward", event.litres, ctx.attempt)
            yield ctx.send(Tank.ref(f"done-{ctx.source.id}"), Drip((event.litres,)))

    @Ledger.on
    def enter(state, event: Filled, ctx) -> str:
        if ctx.source not in sources:
            return state
        meet_fate("Ledger", event.litres, ctx.attempt)
        return f"{state} {event.litres}"

    return lab(Intake, forward, Ledger), Ledger


def operate(app, folder):
    """Deal with what is parked. False if nothing failed."""
    failures = app.failures()
    for failure in failures:
        if failure.status == "parked" and failure.event.litres % 10 == PARKED_AND_SKIPPED:
            assert failure.attempts == 3
            app.skip(failure.id)
        elif failure.status == "parked":
            Path(folder, f"mended-{failure.handler}-{failure.event.litres}").touch()
            app.retry(failure.id)
    return bool(failures)


def deploy_and_kill_again_and_again(place, folder):
    def live(domain, first):
        with App(domain, store=store_at(place)) as app:
            app.start(poll_interval="2 ms")
            for number in range(first, first + 1000):
                if number < first + 8:
                    app.send(sources[number % 3], Drip((number,)))
                    os.write(sys.stdout.fileno(), b"%d\n" % number)
                operate(app, folder)
                time.sleep(0.002)
            signal.pause()

    chance = random.Random(2)
    App(deploy(None, folder)[0], store=SQLiteStore(Path(folder, "warm-up.db"))).send(a, Drip())
    extra = 4 * seconds_to_start(place, deploy(None, folder)[0])
    for life in range(KILLS):
        domain, _ = deploy(chance.choice(LANES), folder, chance.choice([*STYLES]))
        child = fork(live, domain, life * 1001 + 1000)
        # The first lives are short, so that some end inside the migration.
        time.sleep(chance.uniform(0, extra + min(0.1, 0.002 * life)))
        os.kill(child, signal.SIGKILL)
        assert exit_code(child) == -signal.SIGKILL


@pytest.mark.long
def test_no_queue_loses_repeats_or_reorders_across_retries_skips_lane_moves_and_the_migration(place, tmp_path):
    path, (domain, Ledger) = format_1(tmp_path / "store.db"), deploy("last", tmp_path)
    # An old store whose dispatcher never ran, with events of this domain in place of its own.
    for table in ("events", "outcomes", "cursors", "rows", "timers"):
        run_sql(path, f"DELETE FROM {table}")
    for n in range(1, 10):
        at = "2026-01-01T00:00:00.000000+00:00"
        run_sql(
            path, f"""INSERT INTO events VALUES ({n}, 'Tank/x', {n}, 'Filled', '{{"litres":{n}}}', '{at}', '', 0)"""
        )
    if place != path:
        with closing(SQLiteStore(path)) as old, closing(store_at(place)) as new:
            copy_store(open_store(old), open_store(new), lambda done, total: None)
    acknowledged = {*map(int, in_a_new_python(deploy_and_kill_again_and_again, place, tmp_path).split())}

    with App(domain, store=store_at(place), clock=ManualClock("2999-01-01T00:00:00Z")) as app:
        app.process_until_idle()
        while operate(app, tmp_path):
            app.clock.advance("1 second")
            app.process_until_idle()
        sent = {ref.id: [event.litres for event in app.events(ref)] for ref in sources}
        assert {*range(1, 10)} < {*range(1, 10), *acknowledged} <= {n for numbers in sent.values() for n in numbers}
        for id, numbers in sent.items():
            kept = [number for number in numbers if number % 10 != PARKED_AND_SKIPPED]
            assert [event.litres for event in app.events(Tank.ref(f"tried-{id}"))] == numbers
            assert [event.litres for event in app.events(Tank.ref(f"done-{id}"))] == kept
            assert [*map(int, app.process(Ledger, id).split())] == kept
            assert app.query(intakes)[f"done-{id}"] == sum(kept)
        assert app.get_lag().max_lag == 0


QUEUES = [Tank.ref(f"queue-{number}") for number in range(12)]


def crowded(calls, style):
    """A concurrent lane, whose policy notes each call to a service that takes a while."""
    lane = Lane("crowded", concurrency=5)
    Ledger = ProcessManager("Ledger", initial=str, lane=lane)

    @policy(lane=lane)
    @STYLES[style]
    def forward(event: Filled, ctx):
        if ctx.source in QUEUES:
            with open(calls, "a") as file:
                file.write(f"{ctx.source.id} {event.litres}\n")
            yield sleep(ctx, random.uniform(0, 0.01))
            yield ctx.send(Tank.ref(f"done-{ctx.source.id}"), Drip((event.litres,)))

    @Ledger.on(key=lambda recorded: recorded.source.id if recorded.source in QUEUES else None)
    @STYLES[style]
    def enter(state, event: Filled, ctx) -> str:
        yield ctx.state(ctx.source)
        return f"{state} {event.litres}"

    return lab(forward, Ledger), Ledger


def kill_two_workers_again_and_again(place, calls, style):
    """Each kill follows some new calls, so that it meets deliveries in flight however slow the machine is."""

    def work():
        App(crowded(calls, style)[0], store=store_at(place)).start(poll_interval="2 ms")
        signal.pause()

    def kill(worker):
        os.kill(worker, signal.SIGKILL)
        assert exit_code(worker) == -signal.SIGKILL

    def made():
        return len(set(Path(calls).read_text().splitlines()))

    chance = random.Random(3)
    workers = [fork(work), fork(work)]
    try:
        while (so_far := made()) < 100:
            enough = so_far + chance.randint(1, 10)
            wait_until(lambda enough=enough: made() >= enough)
            kill(workers.pop(chance.randrange(2)))
            workers.append(fork(work))
    finally:
        for worker in workers:
            kill(worker)


@pytest.mark.long
@pytest.mark.parametrize("style", STYLES)
def test_no_queue_of_a_concurrent_lane_loses_repeats_or_reorders_when_its_workers_are_killed(place, tmp_path, style):
    calls = tmp_path / "calls"
    calls.touch()
    domain, Ledger = crowded(calls, style)
    numbers = [*range(10)]
    with App(domain, store=store_at(place)) as app:
        for ref in QUEUES:
            app.send(ref, Drip(tuple(numbers)))
    in_a_new_python(kill_two_workers_again_and_again, place, calls, style)

    with App(domain, store=store_at(place)) as app:
        app.process_until_idle()
        for ref in QUEUES:
            # A kill may repeat a queue's last call, and never an earlier one.
            called = [int(litres) for id, litres in map(str.split, calls.read_text().splitlines()) if id == ref.id]
            assert (called, set(called)) == (sorted(called), set(numbers))
            assert [event.litres for event in app.events(Tank.ref(f"done-{ref.id}"))] == numbers
            assert [*map(int, app.process(Ledger, ref.id).split())] == numbers


def with_poison():
    @policy(lane=Lane("crowded", concurrency=4), retry=Retry(1))
    def drink(event: Filled):
        time.sleep(0.01 if event.litres == 13 else 0.03)
        if event.litres == 13:
            os.kill(os.getpid(), signal.SIGKILL)

    return lab(drink)


def count_deaths_by_poison(place):
    def live():
        with App(with_poison(), store=store_at(place)) as app:
            app.start("5ms")
            wait_until(lambda: app.failures() and not app.get_lag().max_lag)

    print(next(deaths for deaths in range(30) if exit_code(fork(live)) == 0))


@pytest.mark.long
def test_of_the_deliveries_that_ran_together_only_the_one_that_kills_its_process_is_set_aside(place):
    with App(with_poison(), store=store_at(place)) as app:
        for ref, litres in zip(QUEUES, [1, 2, 13, 3, 4, 5, 6, 7], strict=False):
            app.send(ref, Drip((litres,)))
    assert int(in_a_new_python(count_deaths_by_poison, place)) == 10
    with App(with_poison(), store=store_at(place)) as app:
        assert [(failure.event.litres, failure.status) for failure in app.failures()] == [(13, "parked")]


@pytest.mark.long
def test_the_shop_carries_on_after_it_is_killed(tmp_path):
    path, placed = tmp_path / "orders.db", []
    command = [sys.executable, "-m", "features.orders.shop", path, "--seconds=0.02"]
    for _ in range(2):
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as shop:
            found, *lines = (shop.stdout.readline() for _ in range(5))
            shop.kill()
        assert int(found.split()[1]) >= len(placed)
        placed += [line.split()[1].removeprefix("Order/").rstrip(":") for line in lines]

    with App(Orders, store=SQLiteStore(path), clock=ManualClock("2999-01-01T00:00:00Z")) as app:
        app.process_until_idle()
        assert len(set(placed)) == 8
        assert [len(app.events(Order.ref(id))) for id in placed] == [2] * 8
        assert app.query(orders_by_status).keys() == {"paid", "cancelled"}
