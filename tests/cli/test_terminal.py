"""Users' text stays text, in a pipe and on a real terminal."""

import os
import re
import subprocess

import pytest

from bounda_cli import _status
from tests.cli.conftest import COMMAND, on_a_terminal
from tests.cli.deployed import UNRULY, break_down
from tests.lab import Fill, Tank

SPELLED = r"\x1b[2J\x1b]0;title\x07\r\x9b\u202e[/bold][red]:smile:"
REF = f"Tank/{UNRULY}"


def is_harmless(text):
    return text.replace("\n", "").isprintable()


def unstyled(text):
    return re.sub(r"\x1b\[[01]m", "", text)


@pytest.fixture(autouse=True)
def _unruly(app):
    break_down("report", UNRULY)
    app.send(Tank.ref(UNRULY), Fill())
    app.process_until_idle()


@pytest.mark.parametrize(
    "arguments",
    [
        ["failures"],
        ["failures", 1],
        ["retry", 1],
        ["skip", 1],
        ["timers"],
        ["history", f"{REF}2"],
        ["story", REF],
        ["retire", UNRULY],
        ["rebuild", UNRULY],
        ["status", UNRULY],
        ["--app", UNRULY, "status"],
    ],
    ids=lambda arguments: f"{arguments[0]}-{len(arguments)}",
)
def test_control_characters_are_spelled_out(bounda, arguments):
    _, out, err = bounda.run(*arguments)
    assert SPELLED in out + err
    assert is_harmless(out + err)


def test_json_keeps_the_very_text(bounda):
    assert is_harmless(bounda("failures", "--json"))
    assert bounda.json("failures")[0]["source"] == REF


def test_even_an_unforeseen_error_is_harmless_and_is_not_a_failed_check(bounda, monkeypatch):
    def fail(*arguments):
        raise RuntimeError(UNRULY)

    monkeypatch.setattr(_status, "measure", fail)
    status, _, err = bounda.run("status", "--check")
    assert (status, err.startswith("Traceback"), SPELLED in err, is_harmless(err)) == (2, True, True, True)


def test_a_terminal_gets_a_table_with_no_markup_read(bounda):
    heading, row = unstyled(on_a_terminal("failures", columns=250)).splitlines()
    assert (heading.split()[:2], row.count(SPELLED), is_harmless(row)) == (["ID", "STATUS"], 2, True)


def test_a_narrow_terminal_gets_a_block_for_each_row(bounda):
    shown = unstyled(on_a_terminal("failures", columns=80))
    assert [line.split() for line in shown.splitlines()[:3]] == [
        ["ID", "1"],
        ["STATUS", "retrying"],
        ["HANDLER", "report"],
    ]
    assert (shown.count(SPELLED), is_harmless(shown)) == (2, True)


def test_text_that_the_locale_lacks_is_spelled_out(bounda, app):
    app.send(Tank.ref("blå-水"), Fill())
    app.process_until_idle()
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert b"Tank/bl\xe5-\\u6c34" in subprocess.check_output([*COMMAND, "timers"], env=environment)
    assert "blå-水" in subprocess.check_output([*COMMAND, "story", "Tank/blå-水"], env=environment).decode()


def test_a_reader_that_has_left_causes_no_traceback(bounda):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*COMMAND, "failures"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert result.stderr == b""
