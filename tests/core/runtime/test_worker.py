"""The background thread, and several threads or processes on one store. Waits are for conditions, never for speed."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import pytest

from bounda_core import App, Domain, SQLiteStore, policy
from features.bank.actors import CurrentActor, agent
from features.bank.approval import cancel_deadline
from features.bank.transfers import ApproveTransfer, ExpireTransfer, NotAwaitingApproval, RequestTransfer, Transfer
from tests.lab import ROOT, Drip, Fill, Filled, Intake, Lab, Tank, a, b, intake, intakes, lab, raises

from .support import NEVER, wait_until


def test_a_command_or_a_timer_wakes_the_worker_without_a_poll(store):
    with App(Lab, store=store) as app:
        app.start(poll_interval=NEVER)
        for litres in (1, 2):
            app.send(a, Fill())
            wait_until(lambda litres=litres: app.query(intake, "a") == litres)
        receipt = app.schedule(b, Drip(), after="30 ms")
        wait_until(lambda: app.query(intake, "b"))
        assert app.clock.now() >= receipt.at


def test_the_worker_polls_for_what_another_app_sends(store):
    with App(Lab, store=store) as app:
        app.start(poll_interval="5 ms")
        App(Lab, store=store).send(a, Fill())
        wait_until(lambda: app.query(intake, "a") == 1)


@pytest.mark.long
def test_a_failing_handler_is_logged_shown_and_retried_after_growing_pauses(store, caplog):
    tries, healed = [], threading.Event()

    @policy
    def flaky(event: Filled):
        tries.append(time.monotonic())
        if not healed.is_set():
            raise OSError("down")

    with App(lab(Intake, flaky), store=store) as app:
        app.start(poll_interval="1 ms")
        app.send(a, Fill())
        wait_until(lambda: len(tries) >= 4)
        assert [failure.handler for failure in app.get_lag().subscribers["policy"].failures] == ["flaky"]
        app.send(a, Fill())
        wait_until(lambda: app.query(intake, "a") == 2)
        healed.set()
        wait_until(lambda: app.get_lag().max_lag == 0)
    assert all(later - earlier >= 0.05 * 2**n for n, (earlier, later) in enumerate(pairwise(tries[:4])))
    assert "flaky failed on Filled(litres=1) from Tank/a: OSError: down" in caplog.text


def test_a_slow_policy_blocks_neither_send_nor_reads(store):
    entered, leave = threading.Event(), threading.Event()

    @policy
    def slow(event: Filled):
        entered.set()
        assert leave.wait(60)

    with App(lab(Intake, slow), store=store) as app:
        app.start()
        app.send(a, Fill())
        assert entered.wait(60)
        assert app.send(a, Fill()).version == 2
        assert (app.query(intake, "a"), app.get_lag().subscribers["policy"].lag) == (1, 2)
        leave.set()


def test_no_thread_outlives_stop(store):
    before = set(threading.enumerate())
    with App(Lab, store=store) as app:
        assert "bounda-worker" not in [thread.name for thread in set(threading.enumerate()) - before]
        app.start()
        app.start()
        assert [thread.name for thread in set(threading.enumerate()) - before].count("bounda-worker") == 1
        app.stop()
        app.stop()
        assert set(threading.enumerate()) <= before
        app.start()
    assert set(threading.enumerate()) <= before


def test_the_poll_interval_is_a_duration():
    with raises(ValueError, "poll_interval must be longer than '0s'"):
        App(Lab).start("0s")
    with raises(ValueError, "0.1 is a number with no unit"):
        App(Lab).start(0.1)


@policy
def echo(event: Filled, ctx):
    if ctx.source == a:
        ctx.send(b, Drip())
        ctx.schedule(Tank.ref("c"), Drip(), after="0s")


Busy = lab(Intake, echo)


def hammer(app, count):
    """Every caller sends the same ids as well as commands of its own."""
    for number in range(count):
        app.send(a, Drip())
        app.send(a, Drip(), command_id=str(number))
        if number % 10 == 0:
            app.process_until_idle()


@pytest.mark.long
@pytest.mark.usefixtures("hasty_threads")
def test_eight_threads_lose_and_double_nothing(store):
    with App(Busy, store=store) as app, ThreadPoolExecutor(8) as pool:
        app.start()
        list(pool.map(hammer, [app] * 8, [30] * 8))
        app.process_until_idle()
        assert app.query(intakes) == dict.fromkeys("abc", 9 * 30)
        assert (len(app.events()), app.state(a).level) == (3 * 9 * 30, 9 * 30)


SECOND_PROCESS = f"""
import sys
from {__name__} import App, Busy, SQLiteStore, hammer

print(flush=True)
input()
with App(Busy, store=SQLiteStore(sys.argv[1])) as app:
    app.start()
    hammer(app, 100)
"""


@pytest.mark.long
def test_two_processes_on_a_new_file_lose_and_double_nothing(tmp_path):
    command = [sys.executable, "-c", SECOND_PROCESS, tmp_path / "store.db"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        other.stdin.write(b"\n")
        other.stdin.flush()
        with App(Busy, store=SQLiteStore(tmp_path / "store.db")) as app:
            app.start()
            hammer(app, 100)
            assert other.wait(120) == 0
            app.process_until_idle()
            assert app.query(intakes) == dict.fromkeys("abc", 300)


@pytest.mark.usefixtures("hasty_threads")
def test_of_an_approval_and_an_expiry_exactly_one_wins(store):
    domain = Domain("Bank", aggregates=[Transfer], policies=[cancel_deadline])
    transfers = [Transfer.ref(str(number)) for number in range(60)]
    with App(domain, store=store) as app:
        app.start()
        for number, transfer in enumerate(transfers):
            app.send(transfer, RequestTransfer("ada", "bob", 50_000))
            app.schedule(transfer, ExpireTransfer(), after="1 ms", command_id="expire")
            time.sleep(number / 20_000)
            with suppress(NotAwaitingApproval):
                app.send(transfer, ApproveTransfer(), context={CurrentActor: agent("kim")})
        wait_until(lambda: not app.timers())
        assert [len(app.events(transfer)) for transfer in transfers] == [2] * 60
