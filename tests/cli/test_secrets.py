"""Secrets are masked, unless `--reveal` is given."""

import pytest
from attrs import field, frozen

from bounda_core import Aggregate, App, Domain, Event, SQLiteStore, upcast
from bounda_story import Stored, Story
from tests import vault
from tests.vault import MARK, PASSWORD, TOKEN


@pytest.fixture(autouse=True)
def _failing(bounda, monkeypatch):
    monkeypatch.setenv("BOUNDA_APP", "tests.vault:app")
    with vault.app() as app:
        vault.fail_twice(app)


def run(source):
    namespace = {}
    exec(source, namespace)
    [test] = [value for name, value in namespace.items() if name.startswith("test_")]
    test()


@pytest.mark.parametrize(
    "command",
    [
        "failures 1",
        "failures 2 --json",
        "failures --json",
        "history Vault/v",
        "history Vault/v --json",
        "timers",
        "timers --json",
        "story Vault/v",
    ],
)
def test_only_reveal_shows_a_secret(bounda, command):
    status, out, err = bounda.run(*command.split())
    assert (status, MARK in out + err) == (0, False)
    assert MARK in bounda(*command.split(), "--reveal")


@pytest.mark.parametrize("command", ["failures", "status", "retry 1 2", "skip 1 2"])
def test_the_other_commands_never_do(bounda, command):
    assert MARK not in bounda(*command.split())


def test_stored_data_keeps_what_is_no_secret(bounda):
    [entry] = bounda.json("history", "Vault/v")
    assert entry["event"] == "Enrolled(logins=(Login(user='ada', password=***),), token=SecretStr(***))"
    assert entry["stored"]["data"] == {"logins": [{"user": "ada", "password": "***"}], "token": "***"}
    [entry] = bounda.json("history", "Vault/v", "--reveal")
    assert entry["stored"]["data"] == {"logins": [{"user": "ada", "password": PASSWORD}], "token": TOKEN}


def test_a_masked_story_passes_and_says_what_to_fill_in(bounda):
    _, source, err = bounda.run("story", "Vault/v")
    assert "logins=(Login(user='ada', password='<secret 1>'),), token=SecretStr('<secret 2>')" in source
    assert "story.state(instance, count=1)" in source
    assert "fill in: Login.password, each SecretStr, Rotate.password. With --reveal" in err
    assert "# Secrets are masked" in source


@frozen
class PinSet(Event):
    hint: str
    pin: int = field(repr=False)


Card = Aggregate("Card", initial=int)


@Card.evolve
def pin_set(state, event: PinSet):
    return event.pin % 2


@upcast(PinSet, version=1)
def renamed(data):
    return {"hint": "", "pin": data["hint"]}


Cards = Domain("Cards", aggregates=[Card], upcasters=[renamed])


def cards():
    return App(Cards, store=SQLiteStore("cards.db"))


@pytest.fixture
def _an_old_event(monkeypatch, _failing):
    monkeypatch.setenv("BOUNDA_APP", f"{__name__}:cards")
    with Story(Cards, store=SQLiteStore("cards.db")) as story:
        story.given(Card.ref("c"), Stored("PinSet", {"hint": 4711}))


@pytest.mark.usefixtures("_an_old_event")
def test_an_earlier_version_may_have_had_its_secret_in_any_field(bounda):
    assert bounda.json("history", "Card/c")[0]["stored"]["data"] == {"hint": "***"}
    assert "Stored('PinSet', {'hint': 4711}" in bounda("story", "Card/c", "--reveal")


@pytest.mark.usefixtures("_an_old_event")
def test_a_story_that_needs_its_secrets_says_so(bounda):
    status, source, err = bounda.run("story", "Card/c")
    assert (status, "PinSet(hint='', pin=...)" in source, "4711" in source) == (0, True, False)
    assert "The test fails until its secrets are filled in." in err
    run(source.replace("pin=...", "pin=4711"))
