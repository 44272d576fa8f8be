import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from typing import NamedTuple

import pytest

from bounda_cli._main import main
from tests.cli import deployed
from tests.lab import ROOT, Fill, a, b

COMMAND = [sys.executable, "-m", "bounda_cli"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Bounda:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, *arguments):
        self._capsys.readouterr()
        return Result(main([*map(str, arguments)]), *self._capsys.readouterr())

    def __call__(self, *arguments):
        status, out, err = self.run(*arguments)
        assert (status, err) == (0, "")
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refuses(self, *arguments):
        """Gives the one line."""
        before = stores()
        status, out, err = self.run(*arguments)
        assert (status, out, err.count("\n"), stores()) == (2, "", 1, before), err
        return err.removeprefix("bounda: ").removesuffix("\n")


def stores():
    """All that the stores in the current folder hold."""
    return {name: dump(name) for name in os.listdir() if name.endswith(".db")}


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        try:
            return [*connection.iterdump(), connection.execute("PRAGMA user_version").fetchall()]
        except sqlite3.DatabaseError:
            return os.path.getsize(path)


def on_a_terminal(*arguments, columns=200):
    """What a real process writes to one."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": str(columns)}
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        written = b""
        with suppress(OSError):  # Linux says so when the other end is closed.
            while chunk := os.read(ours, 65536):
                written += chunk
        os.close(ours)
    assert process.returncode == 0, written
    return written.decode().replace("\r\n", "\n")


@pytest.fixture
def bounda(pytester, monkeypatch, capsys):
    """In an empty folder. pytester also puts back the modules and the path that a command loads its app with."""
    monkeypatch.setenv("BOUNDA_APP", "tests.cli.deployed:app")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    return Bounda(capsys)


@pytest.fixture
def app(bounda):
    with deployed.app() as app:
        yield app


@pytest.fixture
def parked(app):
    """The reports of both tanks are parked, and one more waits behind the first. Gives their ids."""
    deployed.break_down("report")
    for ref in (a, b, a):
        app.send(ref, Fill())
    app.process_until_idle()
    deployed.wait(app, "1 minute")
    app.process_until_idle()
    return [failure.id for failure in app.failures()]
