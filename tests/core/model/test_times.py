from datetime import UTC, datetime, timedelta, timezone

import pytest

from bounda_core import ManualClock, SystemClock
from tests.lab import START, raises


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-01T00:00:00Z",
        " 2026-01-01t00:00z ",
        "2026-01-01 02:00:00+02:00",
        datetime(2025, 12, 31, 19, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_a_time_comes_back_in_utc(time):
    now = ManualClock(time).now()
    assert (now, now.tzinfo) == (START, UTC)


@pytest.mark.parametrize(
    ("time", "error", "message"),
    [
        ("2026-01-01T09:00", ValueError, "'2026-01-01T09:00' has no offset"),
        (datetime(2026, 1, 1), ValueError, "'2026-01-01 00:00:00' has no offset"),
        ("tomorrow", ValueError, "'tomorrow' is not a time. Write ISO 8601"),
        (5, TypeError, "5 is not a time"),
    ],
)
def test_a_wrong_time_is_quoted_with_the_cause(time, error, message):
    with raises(error, message):
        ManualClock(time)


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [
        ("24 hours", 86_400),
        ("1h30m", 5_400),
        (" 1 Hour  and 30 MINUTES ", 5_400),
        ("1 week, 1 day", 691_200),
        ("1.5 days", 129_600),
        ("250 ms", 0.25),
        ("0 seconds", 0),
        (timedelta(seconds=3), 3),
    ],
)
def test_durations(clock, duration, seconds):
    clock.advance(duration)
    assert clock.now() - START == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("duration", "cause"),
    [
        ("30", "has a number with no unit"),
        (30, "is a number with no unit"),
        ("1h30", "has a number with no unit"),
        ("1:30", "has a number with no unit"),
        ("1 month", "counts months or years"),
        ("2y", "counts months or years"),
        ("-1 hour", "is negative"),
        (timedelta(seconds=-1), "is negative"),
        ("1,000 hours", "has a comma that could be read in two ways"),
        ("soon", "is not a duration"),
        ("", "is not a duration"),
        ("9999999 weeks", "after 2026-01-01T00:00:00Z is past the year 9999"),
    ],
)
def test_a_wrong_duration_is_quoted_with_the_cause_and_moves_nothing(clock, duration, cause):
    with raises(ValueError, f"{duration!r} {cause}"):
        clock.advance(duration)
    assert clock.now() == START


def test_a_manual_clock_only_moves_forward(clock):
    clock.set(START)
    with raises(ValueError, "is before 2026-01-01T00:00:00Z, and a clock only moves forward"):
        clock.set("2025-12-31T23:59:59Z")


def test_the_system_clock_is_the_real_time():
    assert datetime.now(UTC) <= SystemClock().now() <= datetime.now(UTC)
