"""`rebuild`."""

from pathlib import Path

import pytest

from tests.cli.conftest import on_a_terminal
from tests.cli.deployed import break_down, fills
from tests.lab import Fill, a, b


@pytest.fixture(autouse=True)
def _changed_projection(app):
    for ref in (a, b, a):
        app.send(ref, Fill())
    app.process_until_idle()
    Path("tenfold").touch()


def test_a_rebuild_makes_new_rows_and_draws_nothing_in_a_pipe(bounda, app):
    assert bounda("rebuild", "Fills") == "Rebuilt Fills: 2 rows.\n"
    assert app.query(fills) == {"a": 20, "b": 10}


def test_a_terminal_gets_a_bar():
    shown = on_a_terminal("rebuild", "Fills")
    assert all(text in shown for text in ("Rebuilding Fills", "3/3", "Rebuilt Fills: 2 rows."))


def test_a_rebuild_that_fails_says_where_and_leaves_the_old_rows(bounda, app):
    break_down("Fills", "no such tank")
    line = bounda.refuses("rebuild", "Fills")
    assert line.startswith("Fills failed on Filled(litres=1) from Tank/a: KeyError: 'no such tank'.")
    assert "deployed.py:" in line
    assert app.query(fills) == {"a": 2, "b": 1}


def test_an_unknown_name_gets_the_choices(bounda):
    assert bounda.refuses("rebuild", "report") == "The domain Lab has no projection 'report'. It has Fills, Intake."
