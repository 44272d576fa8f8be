"""Domains whose annotations use what newer Pythons allow, from a feature file down to a store."""

import sys

import pytest

HEADER = """
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import pytest
from attrs import frozen

from bounda_core import Aggregate, Command, Domain, Event, Projection

if TYPE_CHECKING:
    from elsewhere import Context, Hint, Rows
"""
DIARY = """
@frozen
class Book(Command):
    days: Days

@dataclass(frozen=True)
class Booked(Event):
    days: Days

@frozen
class Page:
    count: int = 0
    hint: Hint = None

Diary = Aggregate("Diary", initial=Page)
Bookings = Projection("Bookings", row=date)

@Diary.decide
def book(state: Hint, command: Book, ctx: Context) -> Booked:
    return Booked(command.days)

@Diary.evolve
def booked(state: Hint, event: Booked) -> Hint:
    return Page(state.count + 1)

@Bookings.on
def note(rows: Rows, event: Booked) -> None:
    rows["first"] = event.days[0]

@Bookings.query
def days(rows: Rows, since: date) -> Sequence[date]:
    return [day for day in rows.values() if day >= since]

@pytest.fixture
def bounda_domain():
    return Domain("Diaries", aggregates=[Diary], projections=[Bookings])
"""
FEATURE = """
Feature: F
  Scenario: S
    When diary "d" is sent book
      | days           |
      | ["2026-02-01"] |
    Then diary "d" records booked
      | days           |
      | ["2026-02-01"] |
    And diary "d" has state
      | count |
      | 1     |
    And the query days for "2026-01-01" returns ["2026-02-01"]
    And the query days for "2027-01-01" returns nothing
    And the query days for "2026-01-01" returns
      | 2026-02-01 |
"""
POSTPONED = "from __future__ import annotations\n"


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason="this Python lacks the syntax")


@pytest.mark.parametrize(
    ("first_line", "aliases"),
    [
        (POSTPONED, "Days = tuple[date, ...]"),
        pytest.param(POSTPONED, "type Many[T] = tuple[T, ...]\ntype Days = Many[date] | None", marks=since(3, 12)),
        pytest.param(POSTPONED, "type Row[*Ts] = tuple[*Ts]\nDays = Row[date]", marks=since(3, 12)),
        pytest.param(POSTPONED, "type Many[T = date] = list[T]\nDays = Many", marks=since(3, 13)),
        pytest.param("", "type Days = list[date]", marks=since(3, 14)),
    ],
)
def test_aliases_resolve_and_annotations_that_nobody_reads_need_not(project, run, first_line, aliases):
    project.makeconftest(first_line + HEADER + aliases + DIARY)
    assert run(FEATURE, "--bounda-store=sqlite") == {"S": "passed"}


@pytest.mark.parametrize(
    ("written", "instead", "message"),
    [
        ('returns ["2026-02-01"]', 'returns ["2026-02-02"]', "days[0]: expected 2026-02-02, got 2026-02-01"),
        ('"2027-01-01" returns', '"2025-01-01" returns', "days: expected [], got [2026-02-01]"),
        ("| count |", "| hint |", "The annotation of Page.hint cannot be resolved: name 'Hint' is not defined"),
    ],
)
def test_such_a_scenario_can_fail(project, run, written, instead, message):
    project.makeconftest(POSTPONED + HEADER + "Days = list[date]" + DIARY)
    assert message in run(FEATURE.replace(written, instead))["S"]


def test_a_query_whose_result_has_no_known_type_says_so(project, run):
    project.makeconftest(POSTPONED + HEADER + "Days = list[date]" + DIARY.replace("Sequence[date]", "Hint"))
    assert "the annotations of days cannot be resolved: name 'Hint' is not defined" in run(FEATURE)["S"]
