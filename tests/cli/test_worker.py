"""`worker`, in real processes that get real signals."""

import logging
import signal
import subprocess
import time
from pathlib import Path

import pytest

from bounda_core import App, SQLiteStore, policy
from tests.cli import deployed
from tests.cli.conftest import COMMAND
from tests.lab import Fill, Filled, a, b, lab


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, logged()
        time.sleep(0.01)


def logged():
    return Path("log").read_bytes().decode()


def hold():
    Path("begun").touch()
    until(Path("go").exists)


@policy(lane="slow")
def slow(event: Filled, ctx):
    hold()
    deployed.call("slow", ctx)


def busy():
    return App(lab(slow), store=SQLiteStore("lab.db"))


def started():
    app = busy()
    app.start()
    return app


def slow_to_load():
    hold()
    return deployed.app()


def with_logging():
    logging.basicConfig(format="ours: %(message)s")
    return deployed.app()


@pytest.fixture
def start(bounda):
    processes = []

    def start(name=None, *options):
        with Path("log").open("a") as log:
            app = ["--app", f"{__name__}:{name}"] if name else []
            processes.append(subprocess.Popen([*COMMAND, *app, "worker", *options], stderr=log))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_a_worker_makes_the_store_and_runs_what_others_send_and_retry(bounda, start):
    deployed.break_down("report")
    worker = start(None, "--poll-interval", "10ms")
    until(lambda: f"Running Lab on SQLiteStore('lab.db') as process {worker.pid}: main, mail.\n" in logged())
    assert bounda.json("status")["new_handlers"] == []
    with deployed.app() as app:
        app.send(a, Fill())
        until(app.failures)
    Path("report").unlink()
    bounda("retry", 1)
    until(lambda: deployed.calls() == ["report report:Tank/a@1"])
    worker.terminate()
    assert worker.wait(60) == 0
    assert " WARNING report failed on Filled(litres=1) from Tank/a: ConnectionError" in logged()


@pytest.mark.long
@pytest.mark.parametrize(("name", "number"), [("busy", signal.SIGINT), ("started", signal.SIGTERM)])
def test_signals_let_the_running_handler_finish_and_no_other_begin(start, name, number):
    with busy() as app:
        app.send(a, Fill()), app.send(b, Fill())
        worker = start(name)
        until(lambda: Path("begun").exists() and "Running" in logged())
        worker.send_signal(number)
        until(lambda: f"Got {number.name}. Stopping once" in logged())
        for _ in range(20):
            worker.send_signal(number)
            time.sleep(0.01)
        assert worker.poll() is None
        Path("go").touch()
        assert worker.wait(60) == 0
        assert (deployed.calls(), app.get_lag().subscribers["policy:slow"].lag) == (["slow slow:Tank/a@1"], 1)
    assert logged().endswith("Stopped.\n")


@pytest.mark.long
@pytest.mark.parametrize("grace", ["0.2", "200ms"])
def test_a_handler_that_outlasts_the_grace_is_named_and_runs_again(start, grace):
    with busy() as app:
        app.send(a, Fill())
        worker = start("busy", "--grace", grace)
        until(lambda: Path("begun").exists() and "Running" in logged())
        worker.terminate()
        assert worker.wait(60) == 1
        assert "in the middle of: slow on Filled from Tank/a. The next worker runs that again." in logged()
        Path("go").touch()
        app.process_until_idle()
        assert deployed.calls() == ["slow slow:Tank/a@1"]


def test_another_worker_takes_over_from_one_that_is_killed(start):
    with busy() as app:
        app.send(a, Fill())
    first = start("busy")
    until(Path("begun").exists)
    start("busy")
    first.kill()
    first.wait()
    Path("go").touch()
    until(lambda: deployed.calls() == ["slow slow:Tank/a@1"])


def test_a_worker_on_postgresql_makes_the_schema_and_hears_of_a_retry(bounda, start, postgres_url, schema, monkeypatch):
    monkeypatch.setenv("URL", postgres_url)
    monkeypatch.setenv("SCHEMA", schema)
    monkeypatch.setenv("BOUNDA_APP", "tests.cli.deployed:on_postgres")
    deployed.break_down("report")
    worker = start(None, "--poll-interval", "1 hour")
    until(lambda: "Running Lab on PostgresStore(" in logged())
    with deployed.on_postgres() as app:
        app.send(a, Fill())
        until(app.failures)
    Path("report").unlink()
    bounda("retry", "--handler", "report")
    until(lambda: deployed.calls() == ["report report:Tank/a@1"])
    worker.terminate()
    assert worker.wait(60) == 0


def test_a_signal_while_the_app_loads_stops_it_before_any_work(app, start):
    app.send(a, Fill())
    worker = start("slow_to_load")
    until(Path("begun").exists)
    worker.terminate()
    Path("go").touch()
    assert (worker.wait(60), deployed.calls()) == (0, [])


def test_more_signals_end_an_app_that_never_loads(start):
    worker = start("slow_to_load")
    until(Path("begun").exists)
    until(lambda: worker.terminate() or worker.poll() is not None)
    assert worker.returncode == -signal.SIGTERM


def test_the_log_has_no_control_characters_even_through_the_users_handlers(app, start):
    deployed.break_down("Fills", deployed.UNRULY)
    deployed.break_down("report", deployed.UNRULY)
    app.send(a, Fill())
    worker = start("with_logging")
    until(lambda: "ours: report failed" in logged() and "Traceback" in logged())
    worker.terminate()
    worker.wait(60)
    assert r"ConnectionError: \x1b[2J" in logged()
    assert logged().replace("\n", "").isprintable()


def test_a_wrong_app_gets_one_line(start):
    assert (start("missing").wait(60), logged().count("\n")) == (2, 1)
