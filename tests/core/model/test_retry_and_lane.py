"""Declaring a retry rule and a lane."""

from datetime import timedelta

import pytest

from bounda_core import DefinitionError, ProcessManager, Retry, policy
from tests.lab import Filled, raises


def mail(event: Filled):
    pass


def test_a_rule_reads_its_durations_and_has_defaults():
    rule = Retry(5, "1 minute", max_wait="1 hour")
    assert (rule.wait, rule.max_wait, rule.factor, rule.on) == (timedelta(minutes=1), timedelta(hours=1), 2, Exception)
    assert rule == Retry(attempts=5, wait=timedelta(seconds=60), max_wait="60 minutes")
    assert Retry(1).wait is None


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *(("attempts", value) for value in (0, -1, 2.0, "3", True, None)),
        *(("wait", value) for value in (None, timedelta(seconds=-1), "-1 minute", "soon", 5)),
        *(("max_wait", value) for value in (timedelta(seconds=-1), "", 5)),
        *(("factor", value) for value in (0.5, 0, float("nan"), float("inf"), "2", True)),
        *(("on", value) for value in ((), OSError(), [OSError], (OSError, int), None)),
    ],
)
def test_a_bad_argument_of_a_rule_is_named(argument, value):
    with raises(DefinitionError, f"{argument}="):
        Retry(**{"attempts": 2, "wait": "1 minute", argument: value})


@pytest.mark.parametrize(
    ("argument", "value"),
    [*(("lane", value) for value in ("", "  ", "a\nb", "\ud800", 7)), ("retry", 3), ("retry", Retry)],
    ids=ascii,
)
def test_a_bad_lane_or_rule_names_its_handler(argument, value):
    with raises(DefinitionError, f"{argument}= of mail"):
        policy(**{argument: value})(mail)
    with raises(DefinitionError, f"{argument}= of Settlement"):
        ProcessManager("Settlement", initial=int, **{argument: value})
