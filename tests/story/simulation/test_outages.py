"""Outages that outlast a move, the operator who retries after them, and scenes that start in the middle of one."""

import pytest

from bounda_core import Retry, policy
from bounda_story import Attempt, Fault, Simulation
from bounda_story._race.moves import Strike, send
from bounda_story._race.runs.replay import replay
from bounda_story._race.simulation.plan import Outage
from bounda_story._race.simulation.run import SETTLE_WITH_RETRIES
from tests.lab import Empty, Fill, Filled, Tank, a, b, lab

from .scenes import THRICE, Metered, Meters, a_meter, each_fill_is_reported_once, failure_of, metering

TIMEOUT = Fault(Meters, "report", TimeoutError())
CHECKS = {"at_rest": [each_fill_is_reported_once], "at_end": [each_fill_is_reported_once]}


def paste(story, **names):
    exec(story, {**globals(), **names})


@policy(name="report", retry=THRICE, lane="meters")
def report_or_shrug(event: Filled, ctx):
    try:
        ctx[Meters].report(event.litres, ctx.idempotency_key)
    except (TimeoutError, ValueError):
        return


Shrugging = lab(report_or_shrug)


@pytest.mark.parametrize("left_out", ["at_rest", "at_end"])
@pytest.mark.parametrize("faults", [None, [Fault(Meters, "report", ValueError())]], ids=["retried", "parked"])
def test_the_story_of_a_swallowed_error_passes_once_that_is_retried_or_parked(left_out, faults):
    failure = failure_of(metering(Shrugging, faults=faults, **{left_out: []}))
    with pytest.raises(AssertionError):
        paste(failure.story)
    paste(failure.story, Shrugging=Metered)


def test_an_error_of_a_client_is_not_taken_for_the_builtin_of_its_name():
    error_class = type("ConnectionError", (Exception,), {"__module__": "client"})
    seen = set()

    @policy(retry=Retry(2, "1 second", on=error_class))
    def call(event: Filled, ctx):
        try:
            ctx[Meters].report(1, ctx.idempotency_key)
        except Exception as error:
            seen.add(type(error))
            raise

    Simulation(lab(call), commands=[Fill], given=a_meter).run(10, seed=1)
    assert seen == {error_class}


def test_a_rule_that_never_gives_up_gets_no_outage_that_never_ends():
    @policy(retry=Retry(10**6, "1 second", factor=1))
    def call(event: Filled, ctx):
        ctx[Meters].report(event.litres, ctx.idempotency_key)

    result = metering(lab(call)).run(30, seed=1)
    assert "call -> retried" not in result.missed
    assert "call -> parked" in result.missed


def a_long_outage(story):
    a_meter(story)
    story.inject(TIMEOUT, times=7)


def a_parked_report(story):
    a_meter(story)
    story.inject(TIMEOUT, times=3).hold().when(a, Fill(1)).release(retries=True).excuse("report")


@pytest.mark.parametrize("given", [a_long_outage, a_parked_report])
@pytest.mark.parametrize("command", [Fill, Attempt(b, Empty())])
def test_the_operator_sees_to_an_outage_of_given(given, command):
    assert Simulation(Metered, commands=[command], given=given, **CHECKS).run(8, seed=1).runs == 8


@policy(name="report", retry=THRICE, lane="meters")
def report_all_but_two(event: Filled, ctx):
    if event.litres == 2:
        raise ValueError("two")
    ctx[Meters].report(event.litres, ctx.idempotency_key)


Picky = lab(report_all_but_two)


def a_refused_report(story):
    a_meter(story)
    story.when(a, Fill(2)).failed(ValueError).parked("report")


def test_a_check_at_rest_that_was_never_made_is_no_success():
    options = {"commands": [Fill], "given": a_refused_report, "values": {Tank: [b]}, "at_rest": [lambda app: False]}
    assert "report was parked" in str(failure_of(Simulation(Picky, **options), 3))
    message = str(failure_of(Simulation(Picky, **options, may_park=["report"]), 3))
    assert message.startswith("no run came to rest, so <lambda> was never checked")


def test_the_operator_retries_what_a_fault_parked_although_an_older_delivery_may_stay_parked():
    def the_one_is_reported(app):
        return list(app.services[Meters].readings.values()) == [1]

    attempts = [Attempt(a, Fill(2)), Attempt(b, Fill(1))]
    simulation = Simulation(Picky, commands=attempts, given=a_meter, may_park=["report"], at_end=[the_one_is_reported])
    outage = Strike(Outage("Meters", "report", "builtins.TimeoutError", False), 0, 3)
    moves = [send(0), send(1), SETTLE_WITH_RETRIES._replace(strikes=(outage,))]
    assert replay(simulation._plan, moves) is None
    assert failure_of(simulation).story


def test_an_attempt_that_too_few_runs_never_drew_says_so():
    attempts = [Attempt(a, Fill(litres)) for litres in range(60)]
    assert "in 1 run it was never drawn" in str(failure_of(Simulation(lab(), commands=attempts), 1))
