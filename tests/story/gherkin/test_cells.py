import enum
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, Literal, NewType
from uuid import UUID

import pytest
from attrs import frozen

from bounda_story._gherkin import tables
from bounda_story._gherkin.cells import from_text
from bounda_story._gherkin.document import Row, Sentence
from bounda_story._gherkin.mistakes import DataMistake
from tests.lab import START, raises


class Plan(enum.Enum):
    PAY_AS_YOU_GO = "payg"
    NONE = 0


@frozen
class Money:
    amount: Decimal
    currency: str = "EUR"


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (str, "007", "007"),
        (str, "", ""),
        (int, "-50_000", -50_000),
        (float, "1e3", 1000.0),
        (Decimal, "12.50", Decimal("12.50")),
        (bool, "YES", True),
        (bool, "False", False),
        (date, "2026-02-01", date(2026, 2, 1)),
        (time, "09:30", time(9, 30)),
        (datetime, "2026-01-01t00:00z", START),
        (datetime, "2026-01-01T01:00+01:00", START.astimezone(timezone(timedelta(hours=1)))),
        (timedelta, "1h30m", timedelta(minutes=90)),
        (UUID, str(UUID(int=1)), UUID(int=1)),
        (Plan, "pay as you go", Plan.PAY_AS_YOU_GO),
        (Plan, "payg", Plan.PAY_AS_YOU_GO),
        (Plan | None, "none", Plan.NONE),
        (Literal["on_hold", 3], "On Hold", "on_hold"),
        (NewType("Count", int), "3", 3),
        (int | None, "", None),
        (str | None, "None", "None"),
        (int | date, "2026-02-01", date(2026, 2, 1)),
        (Money, '{"Amount": 0.10}', Money(Decimal("0.10"))),
        (tuple[Money, ...], '[{"amount": "1", "currency": "NOK"}]', (Money(Decimal(1), "NOK"),)),
        (dict[int, frozenset[Plan]], '{"1": ["payg"]}', {1: frozenset({Plan.PAY_AS_YOU_GO})}),
        (Any, "[1.5]", [1.5]),
    ],
)
def test_a_cell_converts_by_its_annotation(annotation, text, value):
    assert repr(from_text(text, annotation)) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "text", "message"),
    [
        (int, "1,000", "is not a whole number in plain digits, such as 1000"),
        (int, "1.000", "is not a whole number"),
        (int, "", "is not a whole number"),
        (Decimal, "1,50", "a point before any decimals, such as 1000 or 12.50"),
        (float, "nan", "is not a number"),
        (bool, "maybe", "is not true or false"),
        (date, "01/02/2026", "is not a date as YYYY-MM-DD"),
        (datetime, "2026-01-01 09:00", "has no offset"),
        (timedelta, "30", "has a number with no unit"),
        (Plan, "gold", "is not one of PAY_AS_YOU_GO"),
        (int | str, "7", "is ambiguous: it could be int or str"),
        (list[str], '"abc"', "is not a JSON list"),
        (list[str], "[1]", "is not text, which in JSON stands in double quotes"),
        (list[int], "[true]", "is not a whole number"),
        (list[int], "1, 2", "is not JSON"),
        (tuple[int, int], "[1, 2, 3]", "cannot be read as tuple[int, int]"),
        (Money, '{"amount": 1, "amount": 2}', "a key is given twice"),
        (Money, '{"amount": 1, "curency": "NOK"}', "Did you mean 'currency'?"),
    ],
)
def test_a_cell_is_never_guessed_at(annotation, text, message):
    with raises(DataMistake, message):
        from_text(text, annotation)


def read(*rows):
    return tables.messages(Sentence(1, "", [Row(line, list(row)) for line, row in enumerate(rows, 2)]), Money)


def test_a_table_may_run_across_or_down():
    one = [Money(Decimal(5), "NOK")]
    assert read(("currency", "amount"), ("NOK", "5"), ("NOK", "5")) == one * 2
    assert read(("amount", "5"), ("currency", "NOK")) == one
    assert read(("Field", "Value"), ("amount", "5"), ("currency", "NOK")) == one


def test_a_table_that_reads_both_ways_is_refused():
    with raises(DataMistake, "this table is ambiguous"):
        read(("amount", "currency"), ("currency", "5"))
