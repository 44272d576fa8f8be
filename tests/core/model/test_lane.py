"""Declaring a lane with its concurrency."""

import pytest

from bounda_core import App, DefinitionError, Lane
from bounda_core._model.wiring.domain import wiring_of
from tests.core.runtime.support import Gauge
from tests.lab import lab, raises


@pytest.mark.parametrize("concurrency", [0, -1, 1.5, "2", True, None])
def test_a_concurrency_is_a_whole_number_from_one(concurrency):
    with raises(
        DefinitionError,
        f"'mail' is how many deliveries run at once, so it is a whole number from 1, not {concurrency!r}",
    ):
        Lane("mail", concurrency=concurrency)


@pytest.mark.parametrize("name", ["", " ", "a\tb", None, 3])
def test_a_lane_needs_a_name(name):
    with raises(DefinitionError, f"A Lane needs a name that is not empty, not {name!r}"):
        Lane(name)


def test_text_and_equal_lanes_name_the_same_lane():
    lanes = ["mail", Lane("mail", concurrency=3), Lane("mail", concurrency=3), Lane("post"), "pay"]
    domain = lab(*(Gauge().policy(f"p{number}", lane=lane) for number, lane in enumerate(lanes)))
    assert wiring_of(domain).concurrency == {None: 1, "mail": 3, "post": 1, "pay": 1}


def test_two_lanes_of_one_name_must_not_differ():
    parts = Gauge().policy(lane=Lane("mail")), Gauge().process_manager(lane=Lane("mail", concurrency=2))
    message = "gauge is in Lane(name='mail', concurrency=1) and Gauge is in Lane(name='mail', concurrency=2)"
    with raises(DefinitionError, message):
        App(lab(*parts))
