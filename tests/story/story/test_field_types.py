"""A field that does not hold what its annotation says fails a story."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Generic, Literal, NewType, NotRequired, Protocol, TypedDict, TypeVar

import attrs
import pytest
from attrs import frozen

from bounda_core import Aggregate, Command, Event, ProcessManager, Projection, Rejection
from bounda_core._model.values.conformance import mismatch_in, spell_annotation
from bounda_story import Story
from tests.lab import Drip, Fill, Filled, a, lab

from .outside import reacting
from .told import heading_of

T = TypeVar("T")
Colour = StrEnum("Colour", "red")


@frozen
class Box(Generic[T]):
    item: T


@frozen
class Tree:
    children: "tuple[Tree, ...]"


class Keys(TypedDict):
    a: int
    b: NotRequired[str]


class Speaks(Protocol):
    def speak(self): ...


class Opaque:
    pass


def holding(annotation, value, **options):
    return attrs.make_class("Holder", {"it": attrs.field(type=annotation, **options)})(value)


@pytest.mark.parametrize(
    ("annotation", "value", "says"),
    [
        (Decimal, 19.5, ".it: a float, not Decimal"),
        (float, 2**53 + 1, ".it: an int that is too large to be exact as a float, not float"),
        (str, None, ".it: None, not str"),
        (int | None, "1", ".it: a str, not int | None"),
        (NewType("Id", str), 1, ".it: an int, not str"),
        (date, datetime(2026, 1, 1, tzinfo=UTC), ".it: a datetime, not date"),
        (Colour, "red", ".it: a str, not Colour"),
        (Literal["a"], "b", ".it: another value, not Literal['a']"),
        (tuple[int, ...], [1], ".it: a list, not tuple[int, ...]"),
        (tuple[int, str], (1,), ".it: a tuple of 1, not tuple[int, str]"),
        (Sequence[str], "tea", ".it: a str, not Sequence[str]"),
        (list[Box[int]] | None, [Box(1), Box("2")], ".it[1].item: a str, not int"),
        (dict[str, int], {1: 1}, ".it.keys(): an int, not str"),
        (Mapping[str, int], {"a": 1.5}, ".it[...]: a float, not int"),
        (Keys, {"b": ""}, ".it: a dict without 'a', not Keys"),
        (Keys, {"a": 1, "c": 1}, ".it: a dict with another key, not Keys"),
        (Keys, {"a": 1, "b": 1}, ".it['b']: an int, not str"),
        (Tree, Tree((Tree((1,)),)), ".it.children[0].children[0]: an int, not Tree"),
        (Opaque, 1, ".it: an int, not Opaque"),
    ],
)
def test_what_does_not_conform(annotation, value, says):
    path, found, expected = mismatch_in(holding(annotation, value))
    assert f"{path}: {found}, not {spell_annotation(expected)}" == says


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (float, 1),
        (complex, 1.0),
        (Decimal, 0),
        (Any, Opaque()),
        (Opaque, Opaque()),
        (Speaks, Opaque()),
        (Callable[[], int], int),
        (Iterable[int], iter("unread")),
        (Keys, {"a": 1}),
        ("OnlyForTypeCheckers", 1),
    ],
)
def test_what_conforms_though_a_sql_store_may_not_keep_it(annotation, value):
    assert mismatch_in(holding(annotation, value)) is None


def test_a_converter_has_the_last_word_on_the_class():
    assert mismatch_in(holding(list[int], [1], converter=tuple)) is None
    assert mismatch_in(holding(list[int], [0.5], converter=tuple)).path == ".it[0]"


@frozen
class Price(Command):
    amount: object
    refuse: bool = False


@frozen
class Priced(Event):
    amount: Decimal


@frozen
class TooDear(Rejection):
    amount: Decimal


@frozen
class Total:
    litres: int = 0


Item = Aggregate("Item", initial=int)
Totals = Projection("Totals", row=Total)
Summing = ProcessManager("Summing", initial=Total)
item = Item.ref("i")


@Item.decide
def price(state, command: Price) -> Priced | TooDear:
    return (TooDear if command.refuse else Priced)(command.amount)


@Item.evolve
def priced(state, event: Priced):
    return state


@Totals.on
def total(rows, event: Filled):
    rows["all"] = Total(event.litres / 2)


@Summing.on
def add(state, event: Filled) -> Total:
    return Total(event.litres / 2)


@pytest.mark.parametrize("amount", [19.5, 19.99])
def test_an_event_fails_the_story_alike_on_every_store(store, amount):
    assert heading_of(lambda story: story.when(item, Price(amount)), lab(Item), store=store, strict=False)[:2] == [
        "step 1: Priced.amount holds a float, and its annotation says Decimal",
        f"in Priced(amount={amount}), given by price (a decide of Item)",
    ]


@pytest.mark.parametrize(
    ("domain", "steps", "field"),
    [
        (lab(Item), lambda story: story.given(item, Priced(0.5)), "Priced.amount"),
        (lab(Item), lambda story: story.when(item, Price(0.5, refuse=True)), "TooDear.amount"),
        (lab(), lambda story: story.when(a, Fill(0.5)), "Fill.litres"),
        (lab(Totals), lambda story: story.when(a, Fill()), "Total.litres"),
        (lab(Summing), lambda story: story.when(a, Fill()), "Total.litres"),
        (
            reacting(lambda ctx: ctx.schedule(a, Drip((0.5,)), after="1 hour")),
            lambda it: it.when(a, Fill()),
            "Drip.drops[0]",
        ),
    ],
)
def test_so_does_any_other_message_a_row_or_a_process_state(domain, steps, field):
    assert heading_of(steps, domain)[0].startswith(f"step 1: {field} holds a float")


def test_what_code_under_test_sends_is_checked_too():
    heading = heading_of(lambda story: story.app.send(item, Price(0.5)), lab(Item), strict=False)
    assert heading[0].startswith("at the end: Priced.amount holds a float")


def test_a_value_of_the_right_type_passes(store):
    with Story(lab(Item), store=store) as story:
        story.when(item, Price(Decimal("0.5"))).then(item, Priced(Decimal("0.5")))
