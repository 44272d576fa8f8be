"""Where a mark may stand, and whose a value is."""

import dataclasses
from collections import defaultdict, deque
from enum import Enum
from typing import Annotated, Any, Generic, Literal, Optional, TypeVar
from uuid import UUID

import attrs
import pydantic
import pytest
from attrs import frozen
from typing_extensions import TypeAliasType, TypedDict

from bounda_core import DefinitionError, Domain, Personal, ProcessManager, Projection
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.personal import erased, marked_in

from .shop import SHOP

Email = TypeAliasType("Email", Annotated[str | None, Personal()])


def row_with(annotation):
    return attrs.make_class("Row", {"who": attrs.field(type=Any), "it": attrs.field(type=annotation)}, frozen=True)


def marks_in(row):
    return Domain("D", projections=[Projection("P", row=row)])._wiring.marked["projection:P"].fields


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[str | None, Personal()],
        Annotated[str, Personal()] | None,
        Annotated[Optional[str], "other metadata", Personal()],  # noqa: UP045
        Annotated[Any, Personal()],
        Email,
        "Annotated[str | None, Personal()]",
    ],
)
def test_the_ways_to_write_one(annotation):
    assert marks_in(row_with(annotation)) == {"it": None}


@pytest.mark.parametrize(
    ("annotation", "said"),
    [
        (Annotated[str, Personal()], r"Add `\| None`"),
        (Annotated[str | None, Personal("whom")], "Row has no such field.* it has who, it"),
        (Annotated[str | None, Personal], r"Call it: Personal\(\)"),
        (Annotated[str | None, Personal(), Personal("who")], "two different marks"),
        (list[Annotated[str | None, Personal()]], "Mark the field itself"),
        (dict[str, Email], "Mark the field itself"),
        (dict[row_with(Email), int], "in the keys of a dict"),
        ("Annotated[Unknown | None, Personal()]", "cannot be resolved"),
    ],
)
def test_a_mark_that_could_not_be_honoured_is_refused_at_any_depth(annotation, said):
    with pytest.raises(DefinitionError, match=rf"Row\.it .*{said}"):
        marks_in(dataclasses.make_dataclass("Outer", [("rows", list[row_with(annotation)])], frozen=True))


def test_a_field_that_names_a_subject_may_only_be_erased_for_that_subject():
    def row(mark):
        fields = [("who", Annotated[str | None, mark]), ("it", Annotated[str | None, Personal("who")])]
        return dataclasses.make_dataclass("Row", fields, frozen=True)

    assert marks_in(row(Personal("who"))) == {"it": "who", "who": "who"}
    with pytest.raises(DefinitionError, match=r"Row\.it belongs to whoever who names.* nobody could forget it"):
        marks_in(row(Personal()))


T = TypeVar("T")


@frozen
class Box(Generic[T]):
    it: T


class Contact(TypedDict):
    name: Email
    shows: dict[str, bool]


class Human(TypedDict):
    kind: Literal["human"]
    name: Email


class Firm(TypedDict):
    kind: Literal["firm"]
    name: str


class Team(TypedDict):
    name: str


ADA = {"name": "Ada", "shows": {"name": True}}
NOBODY = {"name": None, "shows": {"name": True}}
FIRM = {"kind": "firm", "name": "Engines"}


@pytest.mark.parametrize(
    ("annotation", "value", "left"),
    [
        (Contact, ADA, NOBODY),
        (dict[str, Contact], {"name": ADA}, {"name": NOBODY}),
        (tuple[Team, Contact], ({"name": "A"}, ADA), ({"name": "A"}, NOBODY)),
        (list[Team | Contact], [{"name": "A"}, ADA], [{"name": "A"}, NOBODY]),
        (list[Human | Firm], [FIRM, {"kind": "human", "name": "Ada"}], [FIRM, {"kind": "human", "name": None}]),
        (Box[Contact] | None, Box(ADA), Box(NOBODY)),
    ],
)
def test_a_typed_dict_is_known_by_its_annotation_and_not_by_its_keys(annotation, value, left):
    row = row_with(annotation)
    assert erased(row(None, value), "id", bool) == row(None, left)


def test_a_mark_takes_a_name():
    with pytest.raises(DefinitionError, match="the name of a field"):
        Personal(str)


def test_a_process_state_that_is_a_typed_dict_cannot_be_marked():
    manager = ProcessManager("M", initial=dict)

    class State(TypedDict):
        email: Email

    @manager.on
    def start(state, event: SHOP.Placed) -> State:
        return state

    with pytest.raises(DefinitionError, match="is the TypedDict State"):
        Domain("D", aggregates=[SHOP.Order], process_managers=[manager])


@frozen
class Tree:
    name: Email
    children: tuple["Tree", ...] = ()


def test_a_class_that_holds_itself():
    assert marks_in(Tree) == {"children.name": None, "name": None}
    assert erased(Tree("a", (Tree("b", (Tree("c"),)),)), "id", bool) == Tree(None, (Tree(None, (Tree(None),)),))


@frozen
class UserId:
    number: int


@pytest.mark.parametrize(
    ("who", "subjects"),
    [
        (7, ("7",)),
        (UUID(int=1), ("00000000-0000-0000-0000-000000000001",)),
        (Enum("Who", {"A": "ada"}).A, ("ada",)),
        (UserId(7), ("7",)),
        (pydantic.SecretStr("ada"), ("ada",)),
        (["ada", "bob"], ("ada", "bob")),
        (None, ()),
    ],
)
def test_a_subject_is_text(who, subjects):
    [marked] = marked_in(row_with(Annotated[str | None, Personal("who")])(who, "x"), "id")
    assert marked.subjects == subjects


def test_containers_keep_their_class_and_the_original_stays():
    value = defaultdict(list, a=deque([Tree("a")], 3))
    cleaned = erased(value, "id", bool)
    assert (cleaned["a"], cleaned["a"].maxlen, cleaned["b"]) == (deque([Tree(None)]), 3, [])
    assert value == {"a": deque([Tree("a")])}
    assert erased(cleaned, "id", bool) is cleaned


def test_a_value_is_masked_whatever_its_repr_and_none_shows():
    class Person(pydantic.BaseModel):
        name: Annotated[str | None, Personal(), pydantic.Field(min_length=1)]

    @frozen
    class Card:
        number: Email = attrs.field(repr=lambda number: number[-4:])

    assert brief([Person(name="Ada"), Person(name=None), Card("12345678")]) == (
        "[Person(name=***), Person(name=None), Card(number=***)]"
    )
    assert brief(Person(name="Ada"), reveal=True) == "Person(name='Ada')"
