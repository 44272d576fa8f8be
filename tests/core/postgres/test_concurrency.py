"""Several machines on one schema."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, Event, ManualClock, ProcessManager, StoreError, policy
from bounda_core._stores.protocol import open_store
from tests.core.stores.processes import Gate, exit_code, fork, in_a_new_python, store_at, wait_until
from tests.lab import HOUR, JAMMED, ROOT, START, Drip, Empty, Filled, Intake, Lab, Tank, a, b, intake, lab, raises

NEVER = "1 week"
LISTENERS = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock' AND granted"


@frozen
class Pass(Command):
    pass


@frozen
class Passed(Event):
    pass


def gates(wait):
    """An aggregate whose decide calls `wait`."""
    Gates = Aggregate("Gate", initial=int)

    @Gates.decide
    def let_pass(state, command: Pass) -> Passed:
        wait()
        return Passed()

    @Gates.evolve
    def passed(state, event: Passed):
        return state + 1

    return Gates


def test_commands_on_different_instances_decide_at_the_same_time_while_the_worker_runs(start):
    meeting = threading.Barrier(3, timeout=60)
    Gates = gates(meeting.wait)
    app = start(lab(Gates, Intake))
    app.start()
    with ThreadPoolExecutor(2) as pool:
        sent = [pool.submit(app.send, Gates.ref(id), Pass()) for id in "xy"]
        wait_until(lambda: meeting.n_waiting == 2)
        app.send(a, Drip())
        wait_until(lambda: app.query(intake, "a") == 1)
        meeting.wait()
    assert [receipt.result().version for receipt in sent] == [1, 1]


def test_commands_on_one_instance_take_turns_and_wait_no_longer_than_the_timeout(start):
    entered, leave = threading.Event(), threading.Event()
    Gates = gates(lambda: (entered.set(), leave.wait(60)))
    first, second = start(lab(Gates)), start(lab(Gates), timeout=0.05)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.send, Gates.ref("x"), Pass())
        assert entered.wait(60)
        with raises(StoreError, "is locked by another connection (no turn came within 0.05 s)"):
            second.send(Gates.ref("x"), Pass())
        leave.set()
    assert second.send(Gates.ref("x"), Pass()).version == 2


@pytest.mark.parametrize("commits", [True, False])
def test_a_writer_that_ends_late_leaves_no_gap_and_is_not_passed(start, sql, postgres_url, schema, commits):
    app, late = start(lab(Intake)), store_at(f"{postgres_url}#{schema}")
    storage = open_store(late)

    def append_and_linger():
        assert storage.events.append("Tank/a", 0, [("Filled", '{"litres":5}')], START, "id", False)[0].position == 1
        sent.append(pool.submit(app.send, b, Drip((7,))))
        wait_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert app.process_until_idle() == 0
        return commits or 1 / 0

    with ThreadPoolExecutor(2) as pool:
        sent = []
        outcome = pool.submit(storage.write, append_and_linger, instance="Tank/a").exception()
    late.close()
    app.process_until_idle()
    assert (type(outcome), sent[0].exception()) == (type(None) if commits else ZeroDivisionError, None)
    assert [app.query(intake, id) for id in "ab"] == [5 if commits else None, 7]
    assert sql("SELECT position FROM events ORDER BY 1") == [(1,), (2,)][: 1 + commits]


def test_more_threads_than_connections_wait_for_their_turns(start, sql):
    app = start(Lab)
    with ThreadPoolExecutor(40) as pool:
        [*pool.map(lambda n: app.schedule(Tank.ref(str(n % 7)), Empty(), after=HOUR), range(120))]
    assert len({timer.serial for timer in app.timers()}) == 120
    assert sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'bounda'")[0][0] <= 17


def test_waiters_for_one_instance_hold_no_connection_and_keep_their_order(start, sql):
    entered, leave = threading.Event(), threading.Event()
    Gates = gates(lambda: (entered.set(), leave.wait(60)))
    app = start(lab(Gates), timeout=60)
    in_line = app._environment.storage.database.connections.turns._by_thread
    with ThreadPoolExecutor(30) as pool:
        sent = []
        for _ in range(30):
            sent.append(pool.submit(app.send, Gates.ref("x"), Pass()))
            wait_until(lambda: entered.is_set() and len(in_line) == len(in_line[min(in_line)].threads) == len(sent))
        assert app.send(a, Drip()).version == 1
        connections = sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'bounda'")
        leave.set()
    assert ([each.result().version for each in sent], connections) == ([*range(1, 31)], [(2,)])


def test_a_waiter_in_the_same_process_gives_up_after_the_timeout_and_holds_up_nobody(start):
    entered, leave = threading.Event(), threading.Event()
    Gates = gates(lambda: (entered.set(), leave.wait(60)))
    app = start(lab(Gates), timeout=0.2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(app.send, Gates.ref("x"), Pass())
        assert entered.wait(60)
        with raises(StoreError, "is locked by another connection (no turn came within 0.2 s)"):
            app.send(Gates.ref("x"), Pass())
        leave.set()
    assert app.send(Gates.ref("x"), Pass()).version == 2


def test_a_failing_timer_that_fires_meanwhile_cannot_be_retried_or_skipped(start, sql):
    entered, leave, jammed = threading.Event(), threading.Event(), [True]
    Gates = gates(lambda: 1 / 0 if jammed else (entered.set(), leave.wait(60)))
    app, operator = (start(lab(Gates), clock=ManualClock(START)) for _ in range(2))
    app.schedule(Gates.ref("x"), Pass(), at=START)
    app.poll()
    [failure] = operator.failures()
    jammed.clear()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(app.poll)
        assert entered.wait(60)
        retried = pool.submit(operator.retry, failure.id)
        wait_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        leave.set()
    assert (type(retried.exception()), operator.failures(), app.events()) == (LookupError, [], [Passed()])


def test_a_worker_wakes_for_another_apps_command_and_again_after_its_listener_was_cut_off(start, sql):
    worker, sender = start(Lab), start(Lab)
    worker.start(NEVER)
    for level in (1, 2, 3):
        sender.send(a, Drip())
        wait_until(lambda level=level: sender.query(intake, "a") == level)
        if level == 2:
            wait_until(lambda: sql(f"SELECT pg_terminate_backend(pid) FROM ({LISTENERS}) listeners"))


Seen = ProcessManager("Seen", initial=str, lane="slow")


@Seen.on
def note_the_worker(state, event: Filled) -> str:
    if event.litres == JAMMED and (name := os.environ.get("WORKER")):
        print("in the handler", flush=True)
        sys.stdin.readline()
        return f"{state} {name}"
    return f"{state} {event.litres}"


def work(place):
    with App(lab(Seen, Intake), store=store_at(place)) as app:
        app.start()
        signal.pause()


@pytest.fixture
def stuck_worker(start, postgres_url, schema):
    """A process that is in the middle of a handler, and an app whose worker waits for that lane."""
    app = start(lab(Seen, Intake))
    app.send(a, Drip((JAMMED,)))
    program = f"import logging, sys; from {__name__} import work; logging.basicConfig(); work(sys.argv[1])"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-c", program, f"{postgres_url}#{schema}"]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"WORKER": "old"}, text=True, **pipes) as worker:
        assert worker.stdout.readline() == "in the handler\n"
        app.start()
        yield worker, app
        worker.kill()


@pytest.mark.long
def test_a_slow_worker_keeps_its_lane_while_another_machine_runs_the_others(stuck_worker):
    worker, app = stuck_worker
    app.send(b, Drip())
    wait_until(lambda: app.query(intake, "b") == 1)
    time.sleep(4.5)  # Longer than the server lets a silent connection keep its locks.
    print(file=worker.stdin, flush=True)
    wait_until(lambda: app.process(Seen, "b"))
    assert app.process(Seen, "a") == " old"


def test_another_worker_takes_over_from_one_that_is_killed(stuck_worker):
    worker, app = stuck_worker
    worker.kill()
    wait_until(lambda: app.process(Seen, "a") == f" {JAMMED}")


@pytest.mark.long
def test_a_frozen_worker_loses_its_lane_and_commits_nothing_when_it_comes_back(stuck_worker):
    worker, app = stuck_worker
    worker.send_signal(signal.SIGSTOP)
    wait_until(lambda: app.process(Seen, "a"))
    app.stop()
    worker.send_signal(signal.SIGCONT)
    print(file=worker.stdin, flush=True)
    assert any("lost its connection" in line for line in iter(worker.stderr.readline, ""))
    app.send(a, Drip((2,)))
    wait_until(lambda: app.process(Seen, "a") == f" {JAMMED} 2")


def freeze_in_decide(place):
    Gates = gates(lambda: os.kill(os.getpid(), signal.SIGSTOP))
    with pytest.raises(StoreError, match="lost its connection"):
        App(lab(Gates), store=store_at(place)).send(Gates.ref("x"), Pass())


def freeze_a_sender(place):
    os.waitpid(child := fork(freeze_in_decide, place), os.WUNTRACED)
    Gates = gates(int)
    with App(lab(Gates), store=store_at(place, timeout=60)) as app:
        app.send(Gates.ref("x"), Pass())
        os.kill(child, signal.SIGCONT)
        print(exit_code(child), app.state(Gates.ref("x")))


@pytest.mark.long
def test_a_frozen_sender_loses_its_instance(postgres_url, schema):
    assert in_a_new_python(freeze_a_sender, f"{postgres_url}#{schema}").split() == ["0", "1"]


def start_eight_at_once(place):
    def send():
        gate.wait()
        with App(Lab, store=store_at(place)) as app:
            app.send(a, Drip())
            app.process_until_idle()

    gate = Gate()
    children = [fork(send) for _ in range(8)]
    gate.let_through(8)
    print(*map(exit_code, children))


@pytest.mark.long
def test_eight_processes_start_on_an_empty_schema(start, postgres_url, schema):
    assert in_a_new_python(start_eight_at_once, f"{postgres_url}#{schema}").split() == ["0"] * 8
    assert start(Lab).query(intake, "a") == 8


def fork_with_a_worker_running(place):
    def in_the_child():
        for _ in range(20):
            app.send(a, Drip())
        gate.wait()
        app.send(a, Drip())
        app.process_until_idle()
        app.__exit__()

    with App(Lab, store=store_at(place)) as app:
        app.start()
        gate = Gate()
        leavers, stayer = [fork(app.__exit__) for _ in range(3)], fork(in_the_child)
        for _ in range(20):
            app.send(a, Drip())
        assert [*map(exit_code, leavers)] == [0] * 3
        app.send(a, Drip())
    gate.let_through()
    print(exit_code(stayer))


def test_either_side_of_a_fork_may_close_first(start, postgres_url, schema):
    assert in_a_new_python(fork_with_a_worker_running, f"{postgres_url}#{schema}").split() == ["0"]
    assert start(Lab).query(intake, "a") == 42


def die_and_leave_a_child(place, done):
    @policy
    def fork_and_die(event: Filled):
        fork(lambda: (os.closerange(1, 3), wait_until(Path(done).exists)))
        os._exit(0)

    app = App(lab(fork_and_die), store=store_at(place))
    app.send(a, Drip())
    app.poll()


def test_a_child_does_not_keep_its_dead_parents_lane(sql, postgres_server, postgres_url, schema, tmp_path):
    log = postgres_server.folder / "log"
    before = log.read_text()
    in_a_new_python(die_and_leave_a_child, f"{postgres_url}#{schema}", tmp_path / "done")
    wait_until(lambda: not sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))
    (tmp_path / "done").touch()
    # Had the child kept the socket, only the server's timeout would have freed it.
    assert "idle-session timeout" not in log.read_text().removeprefix(before)
