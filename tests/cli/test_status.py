"""What `status --check` notices besides failures, and what `rebuild` and `retry` say of the cases that it shows."""

import json
from itertools import count
from pathlib import Path

from bounda_core import Projection, policy
from bounda_core._stores.protocol import open_store
from tests.cli import deployed
from tests.lab import START, Drip, Emptied, Empty, Fill, Filled, a, b, lab

Litres = Projection("Fills", row=int, version=2)


@Litres.on
def add(rows, event: Filled):
    rows["all"] = rows.get("all", 0) + event.litres


def with_version_2():
    return deployed.app(lab(Litres))


@policy(name="audit")
def audit_all(event: Filled | Emptied):
    pass


numbers = count()


@policy
def echo(event: Filled, ctx):
    if ctx.source == a:
        ctx.send(b, Drip((next(numbers),)))
        assert Path("mended").exists()


def echoing():
    return deployed.app(lab(echo))


def verdict(bounda, *arguments):
    status, out, _ = bounda.run(*arguments, "status", "--check")
    return status, out.splitlines()[0].removeprefix("Lab: ")


def test_work_that_has_waited_for_five_minutes_fails_the_check(bounda, app):
    app.send(a, Fill())
    deployed.wait(app, "5 minutes")
    assert verdict(bounda) == (0, "nothing is blocking or parked")
    deployed.wait(app, "1 second")
    assert verdict(bounda)[0] == 1
    assert bounda.run("status", "--max-delay", "6m").status == 0


def test_events_that_wait_for_an_absent_handler_fail_it_and_others_do_not(bounda, app):
    older = "--app", "tests.cli.deployed:without_report"
    app.send(a, Fill())
    assert verdict(bounda, *older) == (1, "1 event waits for report, which is absent")
    app.process_until_idle()
    app.send(a, Empty())
    assert verdict(bounda, *older)[0] == 0


def test_an_event_that_is_kept_for_a_newer_release_is_shown_and_fails_it_in_time(bounda, app):
    deployed.app(lab(audit_all)).__exit__()
    app.send(a, Fill())
    app.process_until_idle()
    assert "Waiting for a projection or a newer release: 1 delivery" in bounda("status")
    assert [failure["status"] for failure in bounda.json("failures")] == ["waiting"]
    deployed.wait(app, "6 minutes")
    assert verdict(bounda) == (1, "a delivery has waited for 6m")


def test_a_delivery_that_runs_long_is_named(bounda, app):
    storage = open_store(app._environment.store)
    storage.write(storage.notes.put, "slow", "mail", json.dumps(["report on Filled from Tank/a", START.isoformat()]))
    deployed.wait(app, "2 minutes")
    assert "report on Filled from Tank/a has been running for 2m." in bounda("status", "--check")
    deployed.wait(app, "4 minutes")
    assert verdict(bounda) == (1, "report on Filled from Tank/a has been running for 6m")
    app.send(a, Fill())
    app.process_until_idle()
    assert verdict(bounda)[0] == 0


def test_rows_of_another_form_are_shown_and_a_rebuild_names_what_was_skipped(bounda, app):
    newer = "--app", f"{__name__}:with_version_2"
    deployed.break_down("Fills")
    app.send(a, Fill(7))
    app.poll()
    bounda("skip", 1)
    Path("Fills").unlink()
    app.poll()
    assert "Fills has rows of another form, which a worker of this release rebuilds." in bounda(*newer, "status")
    assert "Left out, since it was skipped: Filled(litres=7) from Tank/a." in bounda.run(*newer, "rebuild", "Fills").out
    assert bounda.json(*newer, "status")["rebuilding"] == []


def test_keep_first_gets_a_repeat_that_differs_through(bounda):
    with echoing() as app:
        app.send(a, Fill())
        app.poll(), app.poll()
        Path("mended").touch()
        assert "RepeatDiffers" in bounda("--app", f"{__name__}:echoing", "failures")
        bounda("--app", f"{__name__}:echoing", "retry", "--handler", "echo", "--keep-first")
        app.process_until_idle()
        assert (app.events(b), app.failures()) == ([Filled(0)], [])
