"""The text that a value is stored as, which is part of the file format, and what is said when it does not fit."""

import dataclasses
import enum
import itertools
import json
import traceback
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pytest
from attrs import field, frozen, make_class, validators
from typing_extensions import TypeAliasType

from bounda_core import upcast as upcaster
from bounda_core._codec.text import Unfit, texts_for
from bounda_core._codec.upcasting import Reader
from bounda_core._model.values.registered import NO_TYPES
from tests.lab import raises

dump, load = texts_for(NO_TYPES).dump, texts_for(NO_TYPES).load
OSLO = ZoneInfo("Europe/Oslo")
T = TypeVar("T")
Many = TypeAliasType("Many", list[T], type_params=(T,))
Term = enum.Enum("Term", {"MONTH": timedelta(days=30), "ODD": object()})
serials = itertools.count(1)


class Seat(NamedTuple):
    row: int
    letter: str


@frozen
class Ticket:
    _price: int
    serial: int = field(init=False, factory=lambda: next(serials))


@dataclasses.dataclass(frozen=True)
class Square:
    side: int
    area: int = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "area", self.side**2)


@frozen
class Link:
    next: "Link | None"


@pytest.mark.parametrize(
    ("annotation", "value", "text"),
    [
        (float, float("nan"), '"nan"'),
        (time, time(9, tzinfo=OSLO), '"09:00:00[Europe/Oslo]"'),
        (datetime, datetime(2026, 3, 29, 2, 30, tzinfo=OSLO), '"2026-03-29T02:30:00+01:00[Europe/Oslo]"'),
        (datetime, datetime(2026, 10, 25, 2, 30, fold=1), '"2026-10-25T02:30:00[fold=1]"'),
        (Term, Term.MONTH, "[30,0,0]"),
        (Term, Term.ODD, '{"$type":"name","$value":"ODD"}'),
        (Sequence[int], (1,), "[1]"),
        (Sequence[int], [1], '{"$type":"list","$value":[1]}'),
        (dict[int, bool], {1: True}, '{"1":true}'),
        (dict[Seat, bool], {Seat(1, "A"): True}, '[[[1,"A"],true]]'),
        (Square, Square(2), '{"side":2,"area":4}'),
        (list[Annotated[int, object()]] | str, [1], '{"$type":"list[int]","$value":[1]}'),
        (Many[int] | str, [1], '{"$type":"Many[int]","$value":[1]}'),
    ],
)
def test_a_value_has_one_spelling(annotation, value, text):
    assert dump(value, annotation) == text
    assert repr(load(text, annotation, "value")) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (list[int] | list[str], """{"$type":"list[Annotated[int,'cents']]","$value":[1]}""", [1]),
        (list[int] | list[str], """{"$type":"list[Annotated[str,'a]']]","$value":["1"]}""", ["1"]),
        (list[int] | str, '{"$type":"list[Annotated[int,<object object at 0x7f9e>]]","$value":[1]}', [1]),
        (list[int] | str, '{"$type":"list[Annotated[int,Range(0,5])]]","$value":[1]}', [1]),
        (list[str | int] | str, '{"$type":"list[Union[int,str]]","$value":[{"$type":"int","$value":1}]}', [1]),
        (datetime, '"2026-10-25T02:30:00+01:00[Europe/Oslo]"', datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=OSLO)),
        (Square, '{"side":3}', Square(3)),
        (Sequence[str], '["a"]', ("a",)),
        (dict[int | None, int], '{"1":2}', {1: 2}),
        (Counter[date], '{"2026-01-01":2}', Counter({date(2026, 1, 1): 2})),
        (dict[Decimal, bytes], '{"0.10":"VE"}', {Decimal("0.10"): b"a"}),
    ],
)
def test_what_format_1_wrote_still_reads(annotation, text, value):
    assert repr(load(text, annotation, "value")) == repr(value)


def test_a_long_chain_that_format_1_could_hold_still_reads():
    link, length = load('{"next":' * 250 + "null" + "}" * 250, Link, "link"), 0
    while link:
        link, length = link.next, length + 1
    assert length == 250


def test_a_field_that_the_constructor_does_not_take_keeps_its_value():
    ticket = Ticket(5)
    assert load(dump(ticket, Ticket), Ticket, "ticket") == ticket


def test_a_field_that_the_constructor_does_not_take_is_never_lost_quietly():
    @frozen
    class Session:
        handle: object = field(init=False, factory=object)

    with raises(Unfit, "it would not come back equal, but with handle as <object"):
        dump(Session(), Session)


def test_a_tag_that_names_no_member_is_refused():
    with raises(Unfit, "list[bytes] is none of list[int], str"):
        load('{"$type":"list[bytes]","$value":[]}', list[int] | str, "value")


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with raises(Unfit, "cannot keep this list: it holds itself, or is nested too deeply"):
        dump(loop, Any)


def test_an_annotation_that_cannot_be_resolved_is_named():
    @frozen
    class Order:
        buyer: "Buyer"  # noqa: F821

    with raises(Unfit, "The annotation of Order.buyer cannot be resolved: name 'Buyer' is not defined"):
        dump(Order(1), Order)


def positive(instance, attribute, value):
    if value <= 0:
        raise ArithmeticError("an order is for one or more")


@frozen
class Line:
    count: int = field(default=1, validator=positive)
    unit: str = field(default="kg", validator=validators.in_(["kg"]))


def upcast(text, annotation):
    """Read the text as an upcaster's result, which is the only JSON that goes through validators."""
    same = upcaster(Line, version=1)(lambda data: {"it": json.loads(text)})
    holder = make_class("Holder", {"it": field(type=annotation)})
    return Reader(holder, "order", (same,)).read("{}", texts_for(NO_TYPES), lambda function, data: function(data))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{},{"count":0}]', "ArithmeticError: an order is for one or more @ $.it[1]"),
        ('[{"unit":"lb"}]', "'unit' must be in ['kg'] (got 'lb') @ $.it[0]"),
        ('[{"unit":1}]', "1 is not a str @ $.it[0].unit"),
    ],
)
def test_a_refusal_keeps_its_own_words_and_says_where(text, message):
    with raises(Unfit, message):
        upcast(text, list[Line])


HUGE = "x" * 1_000_000


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: dump(HUGE, int),
        lambda: dump([HUGE], tuple[str, ...]),
        lambda: dump(HUGE, int | date),
        lambda: dump({HUGE: "a"}, dict[str, int]),
        lambda: upcast(f'{{"unit":"{HUGE}"}}', Line),
        lambda: load(f'{{"{HUGE}":1}}', Line, "line"),
        lambda: load(f'"{HUGE}"', date, "date"),
        lambda: load(f'"{HUGE}"', Term, "term"),
        lambda: load(f'{{"$type":"{HUGE}","$value":1}}', int | str, "value"),
    ],
)
def test_neither_an_error_nor_its_cause_repeats_a_huge_value(attempt):
    with pytest.raises(Unfit) as raised:
        attempt()
    assert len("".join(traceback.format_exception(raised.value))) < 10_000
