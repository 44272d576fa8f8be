"""Finding the app, and leaving its store as it is."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import threading
import tomllib
from contextlib import closing
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from bounda_cli._commands import bounda as group
from bounda_cli._main import main
from tests.cli import deployed
from tests.cli.conftest import stores
from tests.lab import ROOT, Fill, a

SHOWING = ["status", "failures", "history Tank/a", "timers", "story Tank/a"]
ACTING = ["retry 1", "retry --handler report", "skip 1", "retire report", "rebuild Fills", "copy other.db"]
HEADER = "from bounda_core import *\nfrom tests.cli import deployed\n"


def test_the_app_may_be_an_object_or_a_function_in_the_current_folder(bounda, app, pytester):
    pytester.makepyfile(**{"shop/main": HEADER + "app = deployed.app()\nclass Site: make = deployed.app"})
    assert bounda("--app", "shop.main:app", "failures") == "No failures.\n"
    assert bounda("--app", " shop.main:Site.make\r\n", "failures") == "No failures.\n"


def test_the_option_goes_before_the_variable_wherever_it_stands(bounda, app, monkeypatch):
    monkeypatch.setenv("BOUNDA_APP", "nowhere:app")
    assert bounda("--app", "tests.cli.deployed:app", "timers") == bounda("timers", "--app", "tests.cli.deployed:app")
    assert "no module nowhere" in bounda.refuses("timers")
    monkeypatch.setenv("BOUNDA_APP", "")
    assert bounda.refuses("timers").startswith("Name the app with --app or BOUNDA_APP")


@pytest.mark.parametrize(
    ("name", "source", "line"),
    [
        ("shop", "", "'shop' does not name an app. Write package.module:name"),
        (":app", "", "does not name an app"),
        (".shop:app", "", "does not name an app"),
        ("shop:app()", "", "does not name an app"),
        ("shop.py:app", "", "--app takes a module, not a file. Write shop:app."),
        ("shops.main:app", "", "There is no module shops in "),
        ("shop:ap", "app = deployed.app()", "shop.py) has no ap. Did you mean shop:app?"),
        ("shop:app", "import left_pad", "Importing shop raised ModuleNotFoundError: No module named 'left_pad' (at "),
        ("shop:app", "def (", "Importing shop raised SyntaxError: invalid syntax (shop.py, line 3)"),
        ("shop:app", "raise SystemExit(0)", "Importing shop raised SystemExit: 0 (at "),
        ("shop:app", "def app(): raise KeyError('URL')", "shop.py:3)"),
        ("shop:app", "def app(): raise OSError('one\\n  two')", "Calling shop:app raised OSError: one two"),
        ("shop:app", "def app(url): ...", "missing 1 required positional argument: 'url'"),
        ("shop:app", "def app(): ...", "What shop:app returns is None, not an App."),
        ("shop:app", "app = deployed.Works", "of the class Domain, not an App. Give it a store"),
        ("shop:app", "raise OSError('no postgresql://ada:s3/c@ret@db/x')", "no postgresql://ada:***@db/x"),
    ],
)
def test_a_wrong_app_gets_one_line(bounda, app, pytester, name, source, line):
    pytester.makepyfile(shop=HEADER + source)
    assert line in bounda.refuses("--app", name, "status")


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("--app x:y", "Missing command. See 'bounda --help'."),
        ("statsu", "No such command 'statsu'."),
        ("status --jsn", "--jsn"),
        ("status --max-delay 5", "'5' has a number with no unit."),
        ("status --max-lag -1", "--max-lag"),
        ("worker --poll-interval 0s", "It must be longer than '0s'. See 'bounda worker --help'."),
        ("failures one", "'one' is not a valid integer."),
        ("failures 1 --handler report", "not both"),
        ("retry", "Give either the ID of a failure, or --handler NAME."),
        ("retry 1 --handler report", "Give either"),
        ("skip", "Give the ID of a failure."),
        ("history", "Missing argument 'AGGREGATE/ID'."),
    ],
)
def test_wrong_usage_gets_one_line_before_the_app_is_loaded(bounda, arguments, line):
    assert line in bounda.refuses(*arguments.split())


@pytest.mark.parametrize("command", [*SHOWING, *ACTING])
def test_no_command_but_the_worker_makes_or_migrates_the_store(bounda, command):
    assert f"does not exist: there is no {Path('lab.db').resolve()}." in bounda.refuses(*command.split())
    assert os.listdir() == []
    Path("lab.db").touch()
    assert "is an empty file" in bounda.refuses(*command.split())
    with closing(sqlite3.connect("lab.db")) as connection:
        connection.executescript((ROOT / "tests/core/stores/format_1.sql").read_text())
    old = Path("lab.db").read_bytes()
    assert "has format version 1, and this command does not migrate it." in bounda.refuses(*command.split())
    assert (os.listdir(), Path("lab.db").read_bytes()) == (["lab.db"], old)


def test_a_newer_store_and_another_kind_of_file_are_refused(bounda):
    Path("lab.db").write_text("name,litres\n" * 100)
    assert "is not a bounda store" in bounda.refuses("status")
    Path("lab.db").unlink()
    with deployed.app(), closing(sqlite3.connect("lab.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "has format version 99, which is newer" in bounda.refuses("status")


@pytest.mark.parametrize("command", SHOWING)
def test_showing_changes_nothing_even_if_the_module_dispatches(bounda, app, command, monkeypatch):
    app.send(a, Fill())
    before, started = stores(), []
    monkeypatch.setattr(threading.Thread, "start", started.append)
    status, out, err = bounda.run("--app", "tests.cli.deployed:eager", *command.split())
    assert (status, err, "starting up" in out) == (0, "starting up\n", False)
    assert (stores(), deployed.calls(), started) == (before, [], [])


@pytest.mark.parametrize("command", [command for command in ACTING if "retire" not in command])
def test_acting_registers_no_handler_and_runs_no_reaction(bounda, parked, command):
    Path("report").unlink()
    assert bounda.run("--app", "tests.cli.deployed:eager", *command.split()).status == 0
    assert ("newcomer" in str(stores()), deployed.calls()) == (False, [])


def test_an_app_in_memory_is_pointed_out_and_cannot_pass_a_check(bounda, monkeypatch):
    monkeypatch.setenv("BOUNDA_APP", "tests.cli.deployed:in_memory")
    status, out, err = bounda.run("failures", "--json")
    assert (status, json.loads(out), "shares nothing with any other process" in err) == (0, [], True)
    assert "A check of it would always pass." in bounda.refuses("status", "--check")
    assert "There is nothing to copy." in bounda.refuses("copy", "other.db")


@pytest.mark.parametrize("name", group.commands)
def test_each_help_has_examples_that_parse_and_the_manual_has_each_option(bounda, name):
    text, manual = bounda(name, "--help"), (ROOT / "docs/operating.md").read_text(encoding="utf-8")
    examples = re.findall(r"bounda ([^|>\n]+)", text.partition("Examples:")[2])
    assert examples
    for first, *rest in map(str.split, examples):
        assert group.commands[name].make_context(name, rest).info_name == first
    options = [option for parameter in group.commands[name].params for option in parameter.opts if option[0] == "-"]
    assert [word for word in (f"`{name}", *options) if word not in manual] == []


def test_with_no_arguments_it_helps(bounda):
    assert bounda() == bounda("--help")
    assert "export BOUNDA_APP=" in bounda()


def test_the_script_leads_to_main():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    assert EntryPoint("bounda", scripts["bounda"], "console_scripts").load() is main


def loaded_by(code):
    code += "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return set(result.stdout.splitlines()[-1].split())


@pytest.mark.long
def test_the_command_line_and_the_testing_tools_do_not_load_each_other(bounda, app, pytester):
    pytester.makepyfile("from bounda_story import *\nfrom tests.lab import *\ndef test(): Story(Lab).given(a, Fill())")
    tests = loaded_by("import pytest; assert pytest.main(['-q']) == 0")
    assert tests & {"bounda_story", "bounda_cli", "click", "rich"} == {"bounda_story"}
    pytester.makepyfile(
        shop="from bounda_core import *\nfrom features.bank import Bank\napp = App(Bank, store=SQLiteStore('bank.db'))"
    )
    loaded_by("import shop")
    status = loaded_by("from bounda_cli._main import main; assert main(['--app', 'shop:app', 'status']) == 0")
    assert status & {"bounda_cli", "bounda_story", "pytest", "hypothesis", "rich", "psycopg"} == {"bounda_cli"}
