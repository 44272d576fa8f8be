"""`history` and `timers`."""

import pytest

from bounda_core import Domain
from tests.cli import deployed
from tests.lab import Empty, Fill, a, b


def emptied():
    return deployed.app(Domain("Lab"))


@pytest.fixture(autouse=True)
def _an_hour_and_a_half(app):
    app.send(b, Fill(2))
    deployed.wait(app, "30m")
    app.send(a, Fill(5), command_id="first", metadata={"request": "r-1"})
    app.schedule(b, Empty(), after="3 days", command_id="later")
    deployed.wait(app, "1h")
    app.process_until_idle()
    app.send(a, Fill())
    app.process_until_idle()


def test_history_has_times_and_causes(bounda):
    assert bounda("history", "Tank/a").splitlines() == [
        "VERSION  AT                    EVENT              CAUSED BY",
        "1        2026-01-01T00:30:00Z  Filled(litres=5)",
        "2        2026-01-01T01:30:00Z  Emptied(litres=5)  empty_in_an_hour on Filled (version 1)",
        "3        2026-01-01T01:30:00Z  Filled(litres=1)",
    ]
    first, second, _ = bounda.json("history", "Tank/a")
    assert first == {
        "version": 1,
        "position": 2,
        "at": "2026-01-01T00:30:00Z",
        "name": "Filled",
        "event": "Filled(litres=5)",
        "stored": {"name": "Filled", "data": {"litres": 5}},
        "command_id": "first",
        "caused_by": None,
        "metadata": {"request": "r-1"},
    }
    cause = {"handler": "empty_in_an_hour", "position": 2, "name": "Filled", "source": "Tank/a", "version": 1}
    assert (second["caused_by"], second["metadata"]) == (cause, {"request": "r-1"})


def test_timers_come_in_firing_order(bounda, app):
    deployed.wait(app, "90m")
    assert bounda("timers").splitlines() == [
        "AT                    DUE          INSTANCE  ID     COMMAND  ARMED BY",
        "2026-01-01T02:30:00Z  30m overdue  Tank/a    empty  Empty()  empty_in_an_hour on Filled (version 3)",
        "2026-01-04T00:30:00Z  in 2d 21h    Tank/b    later  Empty()",
    ]
    [timer] = bounda.json("timers", "Tank/b")
    assert (timer["ref"], timer["command_id"], timer["overdue"], timer["name"]) == ("Tank/b", "later", False, "Empty")


def test_an_instance_may_have_nothing(bounda):
    assert bounda("history", "Tank/c/d") == "Tank/c/d has no events.\n"
    assert bounda("timers", "Tank/c") == "Tank/c has no pending timers.\n"
    assert bounda.json("history", "Tank/c") == bounda.json("timers", "Tank/c") == []


def test_what_the_domain_cannot_read_is_shown_by_the_names_of_its_fields(bounda, monkeypatch):
    monkeypatch.setenv("BOUNDA_APP", f"{__name__}:emptied")
    assert '<Filled, stored as {"litres":5}>' in bounda("history", "Tank/a", "--reveal")
    assert '<Filled, stored as {"litres":"***"}>' in bounda("history", "Tank/a")
    assert bounda.json("history", "Tank/a")[0]["stored"] == {"name": "Filled", "data": {"litres": "***"}}
    assert "<Empty, stored as {}>" in bounda("timers")
    assert "no longer has" in bounda.refuses("story", "Tank/a")


@pytest.mark.parametrize("command", ["history", "timers", "story"])
def test_a_wrong_instance_gets_one_line(bounda, command):
    for text in ("a", "Tank", "Tank/", "/a", ""):
        assert bounda.refuses(command, text).endswith("Write its aggregate and its id, as in Tank/some-id.")
    assert bounda.refuses(command, "tank/a") == "The domain Lab has no aggregate 'tank'. Did you mean Tank?"
    assert bounda.refuses(command, "Pump/a") == "The domain Lab has no aggregate 'Pump'. It has Tank."
