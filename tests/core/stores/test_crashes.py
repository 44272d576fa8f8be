"""Real processes, killed at seeded random moments."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from bounda_core import App, ManualClock, ProcessManager, SQLiteStore, policy
from features.orders import Orders
from features.orders.orders import Order
from features.orders.summaries import orders_by_status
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
    with App(Busy, store=SQLiteStore(path)) as app:
        app.start()
        for number in range(first, first + 10_000, 2):
            app.send(a, Drip((number, number + 1)))
            os.write(acknowledgements, b"%d\n" % number)
            time.sleep(0.002)


def kill_again_and_again(path):
    """Runs in a process with no other thread, where a fork is safe and saves the time of starting Python."""
    chance = random.Random(1)
    SQLiteStore(f"{path}-warm-up").close()
    for life in range(KILLS):
        if not (child := os.fork()):
            try:
                work_until_killed(path, life * 10_000, sys.stdout.fileno())
            finally:
                os._exit(1)
        time.sleep(chance.uniform(0, 0.12))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def test_nothing_acknowledged_is_lost_and_nothing_happens_twice(tmp_path):
    path = tmp_path / "store.db"
    program = f"import sys, {__name__} as test; test.kill_again_and_again(sys.argv[1])"
    acknowledged = set(map(int, subprocess.check_output([sys.executable, "-c", program, path], cwd=ROOT).split()))

    with App(Busy, store=SQLiteStore(path), clock=ManualClock("2999-01-01T00:00:00Z")) as app:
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
