"""`copy`, and the commands on PostgreSQL."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from bounda_core import PostgresStore, SQLiteStore, _operator
from tests.cli import deployed
from tests.cli.conftest import dump, on_a_terminal
from tests.lab import ROOT, Empty, Fill, Tank, a, intakes

PASSWORD = "hunter2"


@pytest.fixture
def postgres_app(monkeypatch):
    """Gives the arguments that name an app there."""

    def at(url, schema="bounda"):
        monkeypatch.setenv("URL", url)
        monkeypatch.setenv("SCHEMA", schema)
        return "--app", "tests.cli.deployed:on_postgres"

    return at


def ask(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.description and cursor.fetchall()


def schemas(url):
    return {name for (name,) in ask(url, "SELECT nspname FROM pg_namespace")}


@pytest.fixture
def _in_mid_flight(app, parked):
    """Besides what is parked and waits, one report is done, one is retrying and one has not begun. Timers are armed."""
    app.send(Tank.ref("retrying"), Fill())
    app.process_until_idle()
    Path("report").unlink()
    app.send(Tank.ref("done"), Fill(), command_id="once")
    app.process_until_idle()
    app.send(Tank.ref("not begun"), Fill())
    assert deployed.calls() == ["report report:Tank/done@1"]


def carries_on(bounda, name, moved):
    for command in (["status"], ["failures"], ["timers"], ["history", "Tank/a"]):
        assert bounda.json(*name, *command) == bounda.json(*command)
    assert bounda(*name, "story", "Tank/a") == bounda("story", "Tank/a")
    bounda(*name, "retry", "--handler", "report")
    bounda(*name, "rebuild", "Intake")
    moved.send(Tank.ref("done"), Fill(), command_id="once")
    deployed.wait(moved, "1 day")
    moved.process_until_idle()
    fills = {"a": 2, "b": 1, "retrying": 1, "done": 1, "not begun": 1}
    reports = [f"report report:Tank/{id}@{n + 1}" for id, count in fills.items() for n in range(count)]
    audits = [f"audit audit:Tank/{id}@{count + 1}" for id, count in fills.items()]
    assert sorted(deployed.calls()) == sorted([*reports, *audits])
    assert moved.query(intakes) == moved.query(deployed.fills) == fills
    assert bounda.run(*name, "status", "--max-lag", 0).status == 0


def on_the_copy():
    return deployed.app(store=SQLiteStore("copy.db"))


@pytest.mark.usefixtures("_in_mid_flight")
def test_a_copy_in_a_file_carries_on_with_no_reaction_repeated_or_lost(bounda):
    before = dump("lab.db")
    assert bounda("copy", "copy.db").startswith("Copied 6 events (")
    with on_the_copy() as moved:
        carries_on(bounda, ("--app", f"{__name__}:on_the_copy"), moved)
    assert dump("lab.db") == before


@pytest.mark.long
@pytest.mark.usefixtures("_in_mid_flight")
def test_a_copy_on_postgresql_carries_on_with_no_reaction_repeated_or_lost(bounda, postgres_url, schema, postgres_app):
    assert f"schema='{schema}'), and verified the copy." in bounda("copy", postgres_url, "--schema", schema)
    name = postgres_app(postgres_url, schema)
    bounda(*name, "copy", "back.db")
    assert sorted(map(str, dump("back.db"))) == sorted(map(str, dump("lab.db")))
    with deployed.on_postgres() as moved:
        carries_on(bounda, name, moved)


def test_only_its_owner_may_read_a_copy_even_if_an_empty_file_was_there(bounda, parked):
    Path("empty.db").touch(0o644)
    before = set(os.listdir())
    for name in ("new.db", "empty.db"):
        bounda("copy", name)
        assert (Path(name).stat().st_mode & 0o777, dump(name)) == (0o600, dump("lab.db"))
    assert set(os.listdir()) - before == {"new.db"}


def copy_and_stop(how, *arguments):
    """Runs the command in a process that gets this signal in the middle of the copy."""
    program = (
        "import os, signal, sys; from bounda_cli._main import main; from bounda_core._stores.sql import copying;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"copying._text_of = lambda page: signal.raise_signal(signal.{how}); sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "--app", "tests.cli.deployed:app", "copy", *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == {"SIGINT": 130, "SIGKILL": -9}[how], ended.stderr


@pytest.mark.long
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_copy_that_is_cut_short_leaves_nothing_under_its_name(bounda, parked, postgres_url, schema, how):
    copy_and_stop(how, "backup.db")
    left = [path.name.partition("-")[0] for path in Path().glob("backup.db*")]
    assert left == ["backup.db.partial"] * (how == "SIGKILL")
    copy_and_stop(how, postgres_url, "--schema", schema)
    assert schema not in schemas(postgres_url)
    bounda("copy", "backup.db")
    bounda("copy", postgres_url, "--schema", schema)


@pytest.mark.parametrize(
    ("name", "line"),
    [("copy.db", "made by something else meanwhile"), ("copy.db-wal", "is the log of an earlier store")],
)
def test_a_file_that_is_in_the_way_at_the_end_is_left_as_it_is(bounda, parked, monkeypatch, name, line):
    real = _operator.copy_store
    monkeypatch.setattr(_operator, "copy_store", lambda *all: (real(*all), Path(name).write_text("theirs"))[0])
    status, _, err = bounda.run("copy", "copy.db")
    assert (status, line in err) == (2, True)
    assert [(path.name, path.read_text()) for path in Path().glob("copy.db*")] == [(name, "theirs")]


def test_a_copy_whose_log_is_left_over_is_not_kept(bounda, parked, monkeypatch):
    unclosed = []
    monkeypatch.setattr(SQLiteStore, "close", lambda store: unclosed.append(store))
    assert "The copy could not be finished" in bounda.refuses("copy", "copy.db")
    assert not list(Path().glob("copy.db*"))


def test_the_rights_of_an_app_are_enough_to_copy_to_its_schema(bounda, parked, postgres_server, postgres_app):
    url, mover = postgres_server.url, postgres_server.url_for("cli_mover")
    PostgresStore(url, schema="cli_moved").close()
    ask(url, "CREATE ROLE cli_mover LOGIN; GRANT USAGE ON SCHEMA cli_moved TO cli_mover")
    ask(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA cli_moved TO cli_mover")
    ask(url, "GRANT USAGE ON ALL SEQUENCES IN SCHEMA cli_moved TO cli_mover")
    bounda("copy", mover, "--schema", "cli_moved")
    postgres_app(mover, "cli_moved")
    with deployed.on_postgres() as moved:
        before = len(moved.timers())
        moved.schedule(a, Empty(), after="1 day")
        assert len(moved.timers()) == before + 1 > 1


@pytest.mark.long
def test_a_terminal_gets_a_bar(parked):
    assert all(text in on_a_terminal("copy", f"{text}.db") for text in ("Copying", "verified"))


def test_a_store_that_changes_meanwhile_is_warned_of(bounda, app, monkeypatch):
    real = _operator.copy_store
    monkeypatch.setattr(_operator, "copy_store", lambda *all: (real(*all), app.send(a, Fill()))[0])
    status, out, err = bounda.run("copy", "copy.db")
    assert (status, out.startswith("Copied 0 events"), "The store changed meanwhile." in err) == (0, True, True)


def test_a_file_that_holds_something_is_left_as_it_is(bounda, parked):
    bounda("copy", "copy.db")
    assert "copy.db is not empty" in bounda.refuses("copy", "copy.db")
    assert "is not empty" in bounda.refuses("copy", "./lab.db")
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript((ROOT / "tests/core/stores/format_1.sql").read_text())
    assert "old.db has format version 1" in bounda.refuses("copy", "old.db")
    Path("notes.db").write_text("Call the plumber.\n" * 10)
    assert "is not a bounda store" in bounda.refuses("copy", "notes.db")


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ([""], "neither the path of a file nor a URL"),
        ([f"mysql://ada:{PASSWORD}@db/shop"], "neither the path of a file nor a URL"),
        ([f"postgresql+psycopg://ada:{PASSWORD}@%2Fnowhere/shop"], "cannot be reached"),
        ([f"postgresql:/ada:{PASSWORD}@db/shop"], "neither the path of a file nor a URL"),
        ([f"dbname=shop password={PASSWORD}"], "neither the path of a file nor a URL"),
        ([f"postgresql://ada:{PASSWORD}@[/shop"], "cannot be read"),
        (["copy.db", f"postgresql://ada:my {PASSWORD}@db/shop"], "extra argument (postgresql://ada:***@db/shop)"),
        (["copy.db", f"postgresql:///shop?password={PASSWORD}"], "password=***"),
        (["copy.db", "--schema", "shop"], "--schema is for a postgresql:// target"),
        (["postgresql://%2Fnowhere/shop", "--schema", ""], "--schema is wrong"),
        (["nowhere/copy.db"], "in a folder that exists"),
        (["."], "it must be a file"),
    ],
)
def test_a_wrong_target_gets_one_line_with_no_password(bounda, app, arguments, line):
    files, said = os.listdir(), bounda.refuses("copy", *arguments)
    assert (line in said, PASSWORD in said, os.listdir()) == (True, False, files), said


def test_a_server_that_is_down_and_a_missing_extra_get_one_line(bounda, app, postgres_app, monkeypatch):
    url = f"postgres://ada:{PASSWORD}@/shop?host={os.getcwd()}"
    for arguments in (["copy", url], [*postgres_app(url), "status", "--check"]):
        line = bounda.refuses(*arguments)
        assert ("cannot be reached" in line, PASSWORD in line) == (True, False), line
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "psycopg", None)
            assert "pip install 'bounda-story[postgres]'" in bounda.refuses(*arguments)


def test_a_schema_that_is_missing_full_or_newer_is_left_as_it_is(bounda, parked, postgres_url, schema, postgres_app):
    name, copy = postgres_app(postgres_url, schema), ["copy", postgres_url, "--schema", schema]
    assert "does not exist" in bounda.refuses(*name, "status")
    assert schema not in schemas(postgres_url)
    bounda(*copy)
    bounda(*name, "skip", 1)
    assert "is not empty" in bounda.refuses(*copy)
    assert [failure["id"] for failure in bounda.json(*name, "failures")] == [2]
    ask(postgres_url, f"UPDATE {schema}.bounda_format SET version = 99")
    assert all("99, which is newer" in bounda.refuses(*arguments) for arguments in (copy, [*name, "status"]))


def test_a_role_that_only_reads_can_watch_and_nothing_more(bounda, parked, postgres_server, postgres_app):
    url, watcher = postgres_server.url, postgres_server.url_for("cli_watcher")
    bounda("copy", url, "--schema", "cli_watched")
    ask(url, "CREATE ROLE cli_watcher LOGIN")
    name = postgres_app(watcher, "cli_watched")
    assert "needs more rights" in bounda.refuses(*name, "status")
    ask(url, "GRANT USAGE ON SCHEMA cli_watched TO cli_watcher")
    ask(url, "GRANT SELECT ON ALL TABLES IN SCHEMA cli_watched TO cli_watcher")
    assert "needs more rights" in bounda.refuses(*name, "skip", 1)
    assert "needs more rights" in bounda.refuses("copy", watcher, "--schema", "cli_refused")
    assert "cli_refused" not in schemas(url)
    assert bounda.json(*name, "status")["failures"]["parked"] == 2
    assert len(bounda.json(*name, "history", "Tank/a")) == 2


def test_a_wrong_password_is_not_shown(bounda, app, postgres_server):
    line = bounda.refuses("copy", postgres_server.url_for(f"guarded:{PASSWORD}"))
    assert ("password authentication failed" in line, PASSWORD in line) == (True, False), line
