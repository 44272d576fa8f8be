"""The commands hold only a page of a history, and only the failure that is asked for."""

import json
import os
import sys
import tracemalloc

import pytest

from bounda_cli import _terminal
from bounda_cli._main import main
from bounda_cli._story import command, text
from bounda_core import _operator
from bounda_core._operator import Operator
from bounda_core._runtime.operations import failures
from tests.lab import Fill, Filled, a


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(_operator, "_EVENTS_IN_A_READ", 10)
    monkeypatch.setattr(_terminal, "_MOST_MEASURED", 10)
    monkeypatch.setattr(command, "_MOST_TRIED", 10)
    monkeypatch.setattr(text, "_MOST_BYTES_IN_MEMORY", 100)


def record(app, count):
    operator = Operator(app)
    for _ in range(count):
        operator.record_history(a, Filled(0))


@pytest.mark.parametrize("count", [9, 10, 11, 30])
def test_each_event_is_printed_once(bounda, app, count):
    record(app, count)
    versions = [*range(1, count + 1)]
    assert [int(line.split()[0]) for line in bounda("history", "Tank/a").splitlines()[1:]] == versions
    printed = bounda("history", "Tank/a", "--json")
    assert [entry["version"] for entry in json.loads(printed)] == versions
    assert printed == json.dumps(json.loads(printed), indent=2) + "\n"
    status, source, err = bounda.run("story", "Tank/a")
    assert (status, source.count("story.given("), "only tried as far as its first 10" in err) == (0, count, count > 10)


def test_a_late_cause_has_its_column_and_a_long_story_passes(bounda, app):
    record(app, 20)
    app.send(a, Fill(5))
    app.process_until_idle()
    app.clock.advance("1h")
    app.process_until_idle()
    assert bounda("history", "Tank/a").endswith("empty_in_an_hour on Filled (version 21)\n")
    namespace = {}
    exec(bounda.run("story", "Tank/a").out, namespace)
    namespace["test_tank_a"]()


def test_a_history_that_grows_while_it_is_read_still_ends(app):
    record(app, 25)
    operator = Operator(app)
    assert len([record(app, 1) for _ in operator.events_of(a.key, operator.last_position())]) == 25


@pytest.mark.long
@pytest.mark.parametrize("arguments", ["history Tank/a", "history Tank/a --json", "story Tank/a"])
def test_memory_does_not_grow_with_the_history(app, monkeypatch, arguments):
    def peak():
        with open(os.devnull, "w") as nowhere, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", nowhere)
            tracemalloc.start()
            try:
                assert main(arguments.split()) == 0
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    # The store has pages of its own, of 1,000 events.
    monkeypatch.setattr(_operator, "_EVENTS_IN_A_READ", 500)
    record(app, 1500)
    assert main(arguments.split()) == 0  # It imports what the command needs.
    short = peak()
    record(app, 1500)
    assert peak() < short + 300_000


def test_one_failure_is_read_without_the_others(bounda, parked, monkeypatch):
    monkeypatch.delattr(failures, "failing")
    assert bounda.json("failures", parked[1])["source"] == "Tank/b"
    waiting = max(parked) + 1
    for id in (0, waiting, 99, 2**70):
        assert bounda.refuses("failures", id).startswith(f"There is no failure {id}.")
