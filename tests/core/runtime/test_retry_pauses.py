"""A retry rule's `jitter` and `after`."""

from datetime import timedelta

import pytest

from bounda_core import App, DefinitionError, ManualClock, Retry
from tests.lab import START, Tank, a, lab, raises

from .support import Gauge, drip

MINUTE = timedelta(minutes=1)


def pauses(rule, queues=1, attempt=1):
    """In seconds, those that follow this attempt in each queue."""
    app = App(lab(Gauge(1).policy(retry=rule)), clock=ManualClock(START))
    for number in range(queues):
        drip(app, Tank.ref(str(number)), 1)
    for _ in range(attempt):
        app.clock.advance("1 week")
        app.process_until_idle()
    return [(failure.next_at - app.clock.now()).total_seconds() for failure in app.failures()]


def test_jitter_spreads_the_pauses_and_gives_the_same_ones_in_every_run():
    rule = Retry(3, "100 seconds", factor=1, jitter=0.2)
    found = pauses(rule, 100)
    assert 80 <= min(found) < 85 < 115 < max(found) <= 120
    assert found == pauses(rule, 100) != pauses(rule, 100, attempt=2)


def test_pauses_at_the_longest_are_still_spread_and_never_longer():
    found = pauses(Retry(2, "1 hour", max_wait="100 seconds", jitter=0.5), 100)
    assert 50 <= min(found) < max(found) <= 100
    assert len(set(found)) == 100


def test_a_pause_that_has_no_end_can_have_jitter():
    assert pauses(Retry(2, timedelta.max, jitter=1))[0] > 0


@pytest.mark.parametrize(
    ("answer", "seconds"), [("2 minutes", 120), (3 * MINUTE, 180), (1.5, 1.5), (None, 60), (9999, 600)]
)
def test_after_gives_the_pause_up_to_the_longest(answer, seconds):
    errors = []
    rule = Retry(2, MINUTE, max_wait=10 * MINUTE, after=lambda error: errors.append(error) or answer)
    assert (pauses(rule), [*map(str, errors)]) == ([seconds], ["cannot read 1"])


def test_jitter_never_shortens_a_pause_that_was_asked_for():
    found = pauses(Retry(2, MINUTE, jitter=0.5, after=lambda error: 100), 50)
    assert 100 <= min(found) < max(found) <= 150


@pytest.mark.parametrize("options", [{"attempts": 1}, {"attempts": 2, "on": KeyError}])
def test_after_is_not_asked_about_what_is_parked(boot, options):
    asked = []
    drip(app := boot(Gauge(1).policy(retry=Retry(wait=MINUTE, after=asked.append, **options))), a, 1)
    app.process_until_idle()
    assert (app.failures()[0].status, asked) == ("parked", [])


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (lambda error: error.retry_after, "no attribute 'retry_after'"),
        (lambda: 1, "takes 0 positional arguments"),
        (lambda error: "soon", "'soon'"),
        (lambda error: -1, "is negative"),
        (lambda error: float("nan"), "NaN"),
        (lambda error: 1e30, "OverflowError"),
        (lambda error: True, "True"),
    ],
)
def test_an_after_that_goes_wrong_is_logged_and_the_usual_pause_is_taken(caplog, after, cause):
    assert pauses(Retry(2, MINUTE, after=after)) == [60]
    assert "after= of the retry rule of gauge failed, so the usual pause is taken" in caplog.text
    assert cause in caplog.text


@pytest.mark.parametrize("jitter", [-0.1, 20, "0.2", True, None, float("nan")])
def test_jitter_is_a_share(jitter):
    with raises(DefinitionError, f"from 0 to 1, such as 0.2, not {jitter!r}"):
        Retry(2, MINUTE, jitter=jitter)


async def later(error):
    return MINUTE


@pytest.mark.parametrize("after", ["1 minute", later])
def test_after_is_a_plain_function(after):
    with raises(DefinitionError, "after= of Retry takes a plain function from the error to a pause or None"):
        Retry(2, MINUTE, after=after)
