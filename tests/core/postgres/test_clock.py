"""Machines whose clocks are off."""

from datetime import UTC, datetime, timedelta

import pytest

from bounda_core import ManualClock, SystemClock
from tests.lab import HOUR, START, Drip, Emptied, Empty, Filled, Lab, a, lab

MINUTE = timedelta(minutes=1)


class Off(SystemClock):
    def __init__(self, by):
        self.by = by

    def now(self):
        return super().now() + self.by


@pytest.mark.parametrize(("arming", "firing"), [(0, 2), (-2, 0), (-2, 2)])
def test_a_timer_is_not_early_whichever_machine_is_off(start, arming, firing):
    web, worker = start(lab(), clock=Off(arming * HOUR)), start(lab(), clock=Off(firing * HOUR))
    web.send(a, Drip())
    web.schedule(a, Empty(), after=HOUR)
    worker.process_until_idle()
    assert worker.events() == [Filled()]
    assert abs(web.history(a)[0].at - datetime.now(UTC)) < MINUTE


def test_a_timer_is_not_early_when_the_clock_is_set_while_the_app_runs(start):
    app = start(Lab, clock=(clock := Off(timedelta())))
    app.send(a, Drip())
    app.process_until_idle()
    clock.by = 2 * HOUR
    app.process_until_idle()
    assert app.events() == [Filled()]


def test_a_timer_is_not_late_on_a_machine_that_is_behind(start):
    app = start(lab(), clock=Off(-HOUR))
    app.send(a, Drip())
    app.schedule(a, Empty(), at=datetime.now(UTC) - MINUTE)
    app.process_until_idle()
    assert app.events() == [Filled(), Emptied(1)]


def test_any_other_clock_is_taken_at_its_word(start):
    assert start(Lab, clock=ManualClock(START)).clock.now() == START
