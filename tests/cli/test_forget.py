"""`bounda forget`, and marked fields in the other commands."""

import io

import pytest

from bounda_core import App, Domain, SQLiteStore
from tests.core.forgetting import shop
from tests.core.forgetting.shop import ADA, SHOP
from tests.core.forgetting.test_forget import Label, Name, Pet, User


def home():
    return App(Domain("Home", aggregates=[User, Pet]), store=SQLiteStore("home.db"))


@pytest.fixture(autouse=True)
def _filled(bounda, monkeypatch):
    monkeypatch.setenv("BOUNDA_APP", "tests.core.forgetting.shop:app")
    with shop.app() as app:
        app.send(SHOP.o1, SHOP.Place("ada", ADA))
        app.process_until_idle()


def test_it_says_what_it_did(bounda):
    assert bounda("forget", "ada", "--yes") == "Forgot 'ada': 7 records changed.\n"
    assert bounda("forget", "ada", "--yes") == "'ada' was forgotten before, and nothing is left to erase.\n"
    assert bounda("forget", "Ada", "--yes").startswith("Nothing matches 'Ada', so nothing was erased.")
    assert "address=None" in bounda("history", "Order/1")


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("n\n", 2), ("\n", 2), ("", 2)])
def test_it_asks_first(bounda, monkeypatch, answer, status):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    result = bounda.run("forget", "ada")
    assert "Erase the personal fields of 'ada' in SQLiteStore('shop.db'), for good?" in result.err
    assert (result.status, "Nothing was erased" in result.err) == (status, bool(status))
    assert (ADA in bounda("history", "Order/1", "--reveal")) == bool(status)


def test_bad_subjects(bounda, monkeypatch):
    assert bounda.refuses("forget", "", "--yes") == "The subject to forget must not be empty."
    monkeypatch.setenv("BOUNDA_APP", f"{__name__}:home")
    with home() as app:
        app.send(User.ref("7"), Name("Ada"))
        app.send(Pet.ref("7"), Label("Rex"))
    assert bounda.refuses("forget", "7", "--yes").endswith("Name the one to forget, as AGGREGATE/ID.")
    assert bounda("forget", "User/7", "--yes") == "Forgot User/7: 1 record changed.\n"


@pytest.mark.parametrize("command", ["history Order/1", "history Order/1 --json", "timers", "timers --json"])
def test_only_reveal_shows_a_marked_field(bounda, command):
    assert ADA not in bounda(*command.split())
    assert ADA in bounda(*command.split(), "--reveal")


def test_a_printed_story_has_a_stand_in(bounda, monkeypatch):
    monkeypatch.setenv("BOUNDA_APP", f"{__name__}:home")
    with home() as app:
        app.send(User.ref("7"), Name("Ada Lovelace"))
    assert "Named(name='<secret 1>')" in bounda.run("story", "User/7").out
    assert "Ada Lovelace" in bounda.run("story", "User/7", "--reveal").out
