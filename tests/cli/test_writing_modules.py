"""A module that writes as it is imported does so only for `worker`."""

import threading

import pytest

from bounda_core import App
from tests.cli import deployed
from tests.cli.conftest import stores
from tests.lab import Empty, Fill, a


def writing():
    app = deployed.app()
    assert app.send(a, Fill()).events == []
    app.schedule(a, Empty(), after="1 day")
    app.unschedule(a, "empty")
    app.retry(1)
    app.skip(1)
    thread = threading.Thread(target=app.retire, args=["report"])
    thread.start()
    thread.join()
    return app


def needing_its_events():
    app = deployed.app()
    app.send(a, Fill()).events.pop()


def filled_in_memory():
    app = App(deployed.Works)
    app.send(a, Fill(7))
    return app


@pytest.mark.parametrize("command", ["status", "failures --json", "history Tank/a", "timers", "story Tank/a"])
def test_the_command_works_and_says_what_the_module_did_not_do(bounda, parked, command):
    before = stores()
    status, out, err = bounda.run("--app", f"{__name__}:writing", *command.split())
    assert (status, out, stores()) == (0, bounda(*command.split()), before)
    assert "called send and schedule and unschedule and retry and skip and retire, which did nothing" in err


def test_the_commands_own_write_is_done(bounda, app, parked):
    assert bounda.run("--app", f"{__name__}:writing", "skip", parked[1]).status == 0
    assert [failure.id for failure in app.failures()] == parked[:1]


def test_a_module_that_fails_without_its_write_is_told_why(bounda, app):
    line = bounda.refuses("--app", f"{__name__}:needing_its_events", "status")
    assert "raised IndexError" in line
    assert "Loading the app called send, which did nothing" in line


def test_an_app_in_memory_may_be_filled(bounda):
    assert "Filled(litres=7)" in bounda.run("--app", f"{__name__}:filled_in_memory", "history", "Tank/a").out
