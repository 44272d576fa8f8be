import enum
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

import pytest
from attrs import field, frozen, validators

from bounda_story._mutate.fields import change, leaves
from tests.lab import START


class Size(enum.StrEnum):
    SMALL = "s"
    LARGE = "l"


class Only(enum.Enum):
    ONE = 1


class Point(NamedTuple):
    x: int


@frozen
class Box:
    value: object


@frozen
class Choice:
    value: tuple[Literal["yes", "no"], ...] | Literal["fixed"]


@frozen
class Bounded:
    value: int = field(validator=validators.le(5))


@frozen
class Currency:
    value: str = field(validator=validators.matches_re("[A-Z]{3}"))


@frozen
class Price:
    euros: int
    cents: int = field(converter=lambda euros: euros * 100)


@dataclass(frozen=True)
class Sum:
    left: int
    right: int

    def __post_init__(self):
        assert self.left + self.right == 10


def mutants(value):
    return {path: changed.whole for path, leaf in leaves(value).items() if (changed := change(leaf))}


@pytest.mark.parametrize(
    ("before", "after"),
    [(1, 2), (True, False), ("a", "ax"), (1e300, 5e299), (Decimal("1.50"), Decimal("2.50")), (Size.LARGE, Size.SMALL)],
)
def test_a_value_becomes_another_of_its_class(before, after):
    [mutant] = mutants(Box(before)).values()
    assert (mutant, type(mutant.value)) == (Box(after), type(before))


@pytest.mark.parametrize(
    "value", [None, START, b"a", Only.ONE, float("nan"), float("inf"), Decimal("NaN"), [], Sum(4, 6)]
)
def test_some_values_have_no_mutant(value):
    assert mutants(Box(value)) == {}


def test_the_first_item_that_has_a_field_stands_for_all():
    box = Box({"a": None, "b": [Point(1), Point(2)], "c": frozenset({"z", "y"})})
    assert mutants(box) == {
        "value[][].x": Box({**box.value, "b": [Point(2), Point(2)]}),
        "value[][]": Box({**box.value, "c": frozenset({"z", "yx"})}),
    }


def test_a_mutant_is_a_value_that_its_class_allows():
    assert mutants(Bounded(5)) == {"value": Bounded(4)}
    assert mutants(Currency("EUR")) == {"value": Currency("EUA")}
    assert mutants(Choice(("no",))) == {"value[]": Choice(("yes",))}
    assert mutants(Choice("fixed")) == {}


def test_no_other_field_is_converted_again():
    assert mutants(Price(1, 2))["euros"] == Price(2, 2)


def test_a_value_that_holds_itself_ends():
    items = [1]
    items.append(items)
    assert "value[]" in leaves(Box(items))
