"""When two values are the same, and what a copy shares with its original."""

import math
from collections import OrderedDict, UserList, defaultdict, deque
from datetime import UTC, datetime, time
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import ANY
from zoneinfo import ZoneInfo

import pytest
from attrs import field, frozen

from bounda_core import Event, Rejection
from bounda_core._model.values.copies import detached, is_immutable
from bounda_core._model.values.equality import same_message, same_value

OSLO = ZoneInfo("Europe/Oslo")
EARLY = datetime(2026, 10, 25, 2, 30, tzinfo=OSLO)
LATE = EARLY.replace(fold=1)


@frozen
class Held(Event):
    value: Any


@frozen
class Refused(Rejection):
    value: Any


class Named(NamedTuple):
    value: Any


HOLDERS = [
    lambda value: value,
    lambda value: [value],
    lambda value: (1, value),
    lambda value: {"key": value},
    lambda value: deque([value]),
    lambda value: SimpleNamespace(value=value),
    Held,
    Named,
    Refused,
]


@pytest.mark.parametrize("hold", [*HOLDERS, lambda value: {value}, lambda value: {value: 1}])
@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        (EARLY, LATE, False),
        (EARLY.replace(tzinfo=None), LATE.replace(tzinfo=None), False),
        (time(2, 30), time(2, 30, fold=1), False),
        (time(2, 30), time(2, 30, tzinfo=OSLO), False),
        (EARLY, LATE.astimezone(UTC), False),
        (LATE, LATE.astimezone(UTC), True),
        (LATE, EARLY.replace(fold=1), True),
        (math.nan, float("nan"), True),
        (Decimal("NaN"), Decimal("NaN"), True),
        (math.nan, 1.0, False),
        (1, 1.0, True),
    ],
)
def test_times_and_nans_compare_by_what_they_mean_wherever_they_are(hold, left, right, same):
    assert same_message(Held(hold(left)), Held(hold(right))) is same


def test_a_wildcard_on_the_left_matches_beside_a_time_that_must_match_too():
    assert same_value([ANY, LATE], [1, LATE])
    assert not same_value([ANY, EARLY], [1, LATE])


def test_a_nested_field_that_its_class_does_not_compare_is_passed_over():
    @frozen
    class Noted:
        at: datetime = field(eq=False)

    assert same_value(Noted(EARLY), Noted(LATE))


@pytest.mark.parametrize(
    "hold",
    [
        *HOLDERS,
        lambda value: OrderedDict(key=value),
        lambda value: defaultdict(list, key=value),
        lambda value: MappingProxyType({"key": value}),
        lambda value: UserList([value]),
    ],
)
def test_a_detached_value_misses_a_later_change(hold):
    items = [1]
    original = Held(hold(items))
    copy = detached(original)
    items.append(2)
    assert not is_immutable(original)
    assert repr(copy) == repr(Held(hold([1])))


@pytest.mark.parametrize("value", [Held((1, Named("a"), EARLY)), object()])
def test_what_cannot_change_or_cannot_be_copied_is_shared(value):
    assert detached(value) is value


def test_a_rejection_does_not_repeat_a_huge_field():
    assert len(str(Refused("x" * 1_000_000))) < 2000
