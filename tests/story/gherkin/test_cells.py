import enum
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NewType, TypedDict, TypeVar
from uuid import UUID

import pytest
from attrs import field, frozen
from typing_extensions import TypeAliasType

from bounda_core._model.values.equality import same_value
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


T = TypeVar("T")
Many = TypeAliasType("Many", list[T], type_params=(T,))


@frozen
class Labelled(Generic[T]):
    value: T


class Options(TypedDict):
    plans: Sequence[Plan]
    due: date | None


@frozen
class Link:
    next: "Link | Knot | None"


@frozen
class Knot:
    next: "Link | Knot | None"
    tight: bool


@frozen
class Stamped:
    serial: int = field(init=False, default=0)
    note: "Unknown" = None  # noqa: F821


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
        (Any, "[not JSON", "[not JSON"),
        (Sequence[str], '["a"]', ("a",)),
        (Annotated[list[Annotated[int, []]], "note"], "[1]", [1]),
        (Many[date] | None, '["2026-02-01"]', [date(2026, 2, 1)]),
        (Labelled[date], '{"value": "2026-02-01"}', Labelled(date(2026, 2, 1))),
        (dict[tuple[int, int], bool], '{"[1, 2]": true}', {(1, 2): True}),
        (dict[bool, str], '{"yes": "a"}', {True: "a"}),
        (Options, '{"plans": ["payg"], "due": null}', {"plans": (Plan.PAY_AS_YOU_GO,), "due": None}),
        (list[str], '["' + "[" * 200 + '"]', ["[" * 200]),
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
        (dict[int, int], '{"1": 1, "01": 2}', "a key is given twice"),
        (Options, '{"plans": "payg", "due": null}', "is not a JSON list"),
        (Options, "[]", "is not a JSON object"),
        (Money, '{"amount": 1, "amount": 2}', "a key is given twice"),
        (Money, '{"amount": 1, "curency": "NOK"}', "Did you mean 'currency'?"),
    ],
)
def test_a_cell_is_never_guessed_at(annotation, text, message):
    with raises(DataMistake, message):
        from_text(text, annotation)


@pytest.mark.parametrize("annotation", [Any, list[Any], str | list[Any]])
@pytest.mark.parametrize("depth", [101, 900, 100_000])
def test_a_cell_that_is_nested_too_deeply_is_refused(annotation, depth):
    with raises(DataMistake, "this JSON is nested more than 100 levels deep"):
        from_text("[" * depth + "]" * depth, annotation)


def test_a_cell_may_be_nested_as_deeply_as_the_limit_says():
    expected = None
    for _ in range(100):
        expected = Link(expected)
    assert same_value(from_text('{"next":' * 100 + "null" + "}" * 100, Link), expected)


@pytest.mark.parametrize("annotation", [int, datetime, timedelta, Plan, Money, list[int], str | Any])
def test_a_mistake_does_not_repeat_a_huge_cell(annotation):
    with pytest.raises(DataMistake) as raised:
        from_text(f'"{"x" * 100_000}"', annotation)
    assert len(str(raised.value)) < 3000


def test_a_cell_may_give_a_field_that_the_constructor_does_not_take():
    assert from_text('{"serial": 7}', Stamped).serial == 7


def test_only_the_annotations_of_the_fields_that_are_given_must_resolve():
    assert from_text("{}", Stamped) == Stamped()
    with raises(DataMistake, "The annotation of Stamped.note cannot be resolved: name 'Unknown' is not defined"):
        from_text('{"note": 1}', Stamped)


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
