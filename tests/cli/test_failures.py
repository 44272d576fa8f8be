"""`status`, `failures`, `retry`, `skip` and `retire`."""

from contextlib import suppress
from pathlib import Path

import pytest

from bounda_core import HandlerFailed, _operator
from tests.cli.deployed import break_down, calls, wait
from tests.lab import JAMMED, Empty, Fill, Tank, a, b

OLDER = ("--app", "tests.cli.deployed:without_report")


def drain(app):
    with suppress(HandlerFailed):
        app.process_until_idle()


def verdict(bounda, *options):
    status, out, _ = bounda.run("status", *options)
    return status, out.splitlines()[0]


def test_status_shows_each_cursor_and_what_blocks_it(bounda, app, parked):
    break_down("audit")
    app.send(a, Empty())
    drain(app)
    wait(app, "2h")
    assert bounda("status").splitlines() == [
        "Lab: 1 blocking failure; 2 parked failures; policy is 1 event and 2h behind; a timer is 1h 1m overdue",
        "",
        "CURSOR           POSITION  LAG  DELAY  BLOCKED BY",
        "projection       4         0",
        "policy           3         1    2h     audit",
        "process-manager  4         0",
        "policy:mail      4         0",
        "",
        "Events: 4",
        "Failures: 1 blocking, 0 retrying, 2 parked",
        "Overdue: 2 timers (by up to 1h 1m), 0 retries",
    ]
    status = bounda.json("status")
    assert status["cursors"]["policy"] == {"position": 3, "lag": 1, "delay": 7200, "blocked_by": ["audit"]}
    assert (status["ok"], status["failures"]) == (False, {"blocking": 1, "retrying": 0, "parked": 2})


def test_the_check_fails_for_what_is_blocking_or_parked_and_not_for_a_retry(bounda, app):
    break_down("report")
    app.send(a, Fill())
    drain(app)
    assert verdict(bounda, "--check") == (0, "Lab: nothing is blocking or parked")
    wait(app, "1 minute")
    drain(app)
    assert verdict(bounda, "--check") == (1, "Lab: 1 parked failure")
    assert bounda.run("status", "--check", "--json").status == 1
    bounda("skip", 1)
    break_down("audit")
    app.send(a, Empty())
    drain(app)
    assert verdict(bounda, "--check") == (1, "Lab: 1 blocking failure")


def test_limits_notice_that_no_worker_runs(bounda, app):
    break_down("report")
    app.send(a, Fill())
    wait(app, "5 minutes")
    assert [verdict(bounda, *o)[0] for o in (["--check"], ["--max-lag", 1], ["--max-delay", "5m"])] == [0, 0, 0]
    for option in (["--max-lag", 0], ["--max-delay", "4m"]):
        status, line = verdict(bounda, *option)
        assert (status, "policy:mail is 1 event and 5m behind" in line) == (1, True)
    drain(app)
    wait(app, "1 hour")
    assert verdict(bounda, "--max-delay", "1m") == (1, "Lab: a timer is 5m overdue; a retry is 59m overdue")


def test_overdue_timers_are_counted_across_pages(bounda, app, monkeypatch):
    monkeypatch.setattr(_operator, "_TIMERS_IN_A_READ", 2)
    for hours in (1, 1, 1, 2, 2, 3, 3):
        app.schedule(a, Empty(), after=f"{hours}h")
    wait(app, "2h")
    assert bounda.json("status")["overdue_timers"] == {"count": 5, "delay": 3600}


def test_status_tells_where_the_store_and_the_domain_differ(bounda, app):
    app.send(a, Fill())
    assert "The store knows report (policy:mail, 1 event behind), and the domain lacks it." in bounda(*OLDER, "status")
    [absent] = bounda.json(*OLDER, "status")["absent_handlers"]
    assert absent == {"name": "report", "cursor": "policy:mail", "lag": 1, "waiting": 1}
    assert "The domain has newcomer, which" in bounda("--app", "tests.cli.deployed:with_a_newcomer", "status")


def test_failures_are_listed_and_one_is_shown_with_its_traceback(bounda, app, parked):
    app.send(Tank.ref("c"), Fill(7))
    drain(app)
    error = "ConnectionError: the line is down"
    assert bounda("failures").splitlines() == [
        "ID  STATUS    HANDLER  SOURCE  EVENT   ATTEMPTS  WAITING  NEXT                  ERROR",
        f"1   parked    report   Tank/a  Filled  2         1                              {error}",
        f"2   parked    report   Tank/b  Filled  2                                        {error}",
        f"4   retrying  report   Tank/c  Filled  1                  2026-01-01T00:02:00Z  {error}",
    ]
    shown = bounda("failures", 4)
    assert "Status:    retrying at 2026-01-01T00:02:00Z\n" in shown
    assert "Filled(litres=7)" in shown
    assert shown.endswith(f"\n\n{app.failures()[-1].traceback}")
    expected = {
        "id": 4,
        "handler": "report",
        "event": "Filled(litres=7)",
        "source": "Tank/c",
        "error": error,
        "traceback": app.failures()[-1].traceback,
        "attempts": 1,
        "status": "retrying",
        "next_at": "2026-01-01T00:02:00Z",
        "waiting": 0,
    }
    assert bounda.json("failures")[-1] == bounda.json("failures", 4) == expected
    assert len(bounda.json("failures", "--handler", "report")) == 3
    assert bounda("failures", "--handler", "audit") == "audit has no failures.\n"


def test_a_retry_is_left_to_the_dispatcher_and_frees_its_queue(bounda, app, parked):
    Path("report").unlink()
    assert (
        bounda("retry", 1) == "Failure 1 is due now: report on Filled(litres=1) from Tank/a. A worker does the retry.\n"
    )
    assert calls() == []
    drain(app)
    assert calls() == ["report report:Tank/a@1", "report report:Tank/a@2"]
    assert "This domain lacks report" in bounda(*OLDER, "retry", 2)


def test_retrying_a_handler_takes_all_of_its_failures_and_no_others(bounda, app, parked, monkeypatch):
    monkeypatch.setattr(_operator, "_RETRIES_IN_A_WRITE", 1)
    break_down("audit")
    app.send(a, Empty())
    drain(app)
    attempts = app.failures()[-1].attempts
    assert bounda("retry", "--handler", "report").startswith("Due now: 2 failures of report.")
    assert [(it.status, it.attempts) for it in app.failures()] == [("retrying", 0)] * 2 + [("blocking", attempts)]
    assert bounda("retry", "--handler", "Intake") == "Intake has no failures.\n"
    assert bounda.refuses("retry", "--handler", "Reprot") == "The app has no handler 'Reprot'. Did you mean report?"


def test_a_skip_gives_up_only_those_deliveries(bounda, app, parked):
    assert bounda("skip", 2, 1, 2).splitlines() == [
        "Skipped failure 2: gave up report on Filled(litres=1) from Tank/b.",
        "Skipped failure 1: gave up report on Filled(litres=1) from Tank/a.",
    ]
    Path("report").unlink()
    drain(app)
    assert (calls(), app.failures()) == (["report report:Tank/a@2"], [])


def test_a_failing_timer_is_listed_and_a_skip_cancels_it(bounda, app):
    app.send(b, Fill(JAMMED))
    drain(app)
    wait(app, "1h")
    drain(app)
    [failure] = bounda.json("failures")
    assert (failure["handler"], failure["event"], failure["status"]) == ("empty", "Empty()", "blocking")
    assert bounda("retry", "--handler", "empty").startswith("Due now: 1 failure of empty.")
    assert bounda("skip", failure["id"]).endswith("cancelled the timer 'empty' of Tank/b.\n")
    assert app.timers() == []


@pytest.mark.parametrize("wrong", [0, 3, 99, 10**30], ids=["zero", "only waiting", "unknown", "huge"])
def test_one_wrong_id_changes_nothing(bounda, parked, wrong):
    for arguments in (["failures", wrong], ["retry", 1, wrong], ["skip", 1, wrong]):
        assert bounda.refuses(*arguments).startswith(f"There is no failure {wrong}.")


def test_only_a_handler_that_the_domain_lacks_is_retired(bounda, app, parked):
    assert "still has report" in bounda.refuses("retire", "report")
    assert bounda.refuses(*OLDER, "retire", "reprot").endswith("the domain lacks: report.")
    assert "has 3 events waiting for report" in bounda.refuses(*OLDER, "retire", "report")
    assert bounda(*OLDER, "retire", "report", "--force") == "Retired report, and gave up 3 events.\n"
    assert (app.failures(), bounda.json(*OLDER, "status")["absent_handlers"]) == ([], [])
