"""What comes back from a file, also after the domain has changed."""

import dataclasses
import enum
import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from http import HTTPStatus
from typing import Any, Literal, NamedTuple, NewType, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pytest
from attrs import frozen
from hypothesis import given, settings
from hypothesis import strategies as st
from typing_extensions import TypeAliasType

from bounda_core import (
    Aggregate,
    App,
    Command,
    Domain,
    Event,
    HandlerFailed,
    ProcessManager,
    Projection,
    SQLiteStore,
    StoreError,
)
from tests.lab import START, Fill, Filled, Inspect, Operator, Tank, a, lab, raises


class Colour(enum.Enum):
    RED = 1


class Odd(enum.Enum):
    RATE = Decimal("0.25")
    TEXT = "0.25"
    CORNER = (0, 0)
    TERM = timedelta(days=30)
    NOTHING = None
    THING = object()


T = TypeVar("T")
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))
OSLO = ZoneInfo("Europe/Oslo")


class Size(enum.StrEnum):
    SMALL = "s"


@frozen
class Cat:
    name: str


@dataclasses.dataclass(frozen=True)
class Dog:
    name: str


class Point(NamedTuple):
    x: int
    on: date


@frozen
class Keep(Command):
    pass


class Box:
    """A domain whose one event has the given fields. Each Box makes new classes under the same names."""

    def __init__(self, path, name="Kept", **fields):
        fields = {k: v if hasattr(v, "_default") else attrs.field(type=v) for k, v in fields.items()}
        self.event = attrs.make_class(name, fields, (Event,), frozen=True)
        self.path, self.aggregate = path, Aggregate("Box", initial=int)
        self.ref = self.aggregate.ref("b/1")

        @self.aggregate.decide
        def keep(state, command: Keep) -> self.event:
            return self.event(**self.values)

        @self.aggregate.evolve
        def kept(state, event: self.event):
            return state

        self.domain = Domain("Boxes", aggregates=[self.aggregate])

    def write(self, **values):
        self.values = values
        with App(self.domain, store=SQLiteStore(self.path)) as app:
            app.send(self.ref, Keep())
        return self

    def read(self):
        with App(self.domain, store=SQLiteStore(self.path)) as app:
            return app.events(self.ref)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (str, "naïve '; DROP TABLE events; -- \x00 \ud800 🐈"),
        (int, 10**30),
        (float, -math.inf),
        (bytes, b"\x00\xff"),
        (datetime, datetime(2026, 1, 1, 9, 0, 0, 1, tzinfo=UTC)),
        (datetime, datetime(2026, 1, 1, 9)),
        (datetime, datetime(2026, 7, 1, 9, tzinfo=ZoneInfo("Europe/Oslo"))),
        (date, date(2026, 1, 31)),
        (time, time(9, 30)),
        (timedelta, timedelta(days=-1, microseconds=1)),
        (Decimal, Decimal("1.10")),
        (UUID, UUID(int=7)),
        (Colour, Colour.RED),
        (Size, Size.SMALL),
        (HTTPStatus, HTTPStatus.OK),
        (dict[Size, HTTPStatus | None], {Size.SMALL: HTTPStatus.OK}),
        (Literal["a", 1], 1),
        (NewType("Id", UUID), UUID(int=7)),
        (tuple[int, ...], (1, 2)),
        (tuple[str, date], ("a", date(2026, 1, 1))),
        (frozenset[Colour], frozenset({Colour.RED})),
        (dict[int, list[Decimal]], {1: [Decimal(2)]}),
        (Point, Point(1, date(2026, 1, 1))),
        (Cat | None, None),
        (Cat | None, Cat("x")),
        (Cat | Dog, Dog("x")),
        (Cat | Dog | None, None),
        (str | date, "2026-01-01"),
        (str | date, date(2026, 1, 1)),
        (date | datetime, START),
        (int | bool, True),
        (tuple[Cat | Dog, ...], (Cat("x"), Dog("x"))),
        (Any, {"a": [1, None]}),
        (float, math.nan),
        (Decimal, Decimal("sNaN")),
        (time, time(9, 30, tzinfo=OSLO)),
        (datetime, datetime(2026, 3, 29, 2, 30, tzinfo=OSLO)),
        (datetime, datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=OSLO)),
        (datetime, datetime(2026, 10, 25, 2, 30, fold=1)),
        (tuple[Odd, ...], tuple(Odd)),
        (Odd | None, Odd.NOTHING),
        (dict[bool, int], {False: 1}),
        (dict[Point | None, Cat], {Point(1, date(2026, 1, 1)): Cat("x"), None: Cat("y")}),
        (Sequence[str], ["a"]),
        (Sequence[str], ("a",)),
        (float | Literal[2], 2),
        (Pair[date], (date(2026, 1, 1), date(2026, 1, 2))),
    ],
)
def test_a_value_comes_back_the_same(path, annotation, value):
    [event] = Box(path, value=annotation).write(value=value).read()
    assert repr(event.value) == repr(value)


@frozen
class Mixture:
    text: str
    when: datetime | date | None
    amount: Decimal | int | UUID
    pets: tuple[Cat | Dog, ...]


MIXTURES = st.builds(
    Mixture,
    text=st.text(),
    when=st.datetimes() | st.dates() | st.none(),
    amount=st.decimals(allow_nan=False) | st.integers() | st.uuids(),
    pets=st.lists(st.builds(Cat, st.text()) | st.builds(Dog, st.text())).map(tuple),
)


@pytest.mark.long
@settings(max_examples=30)
@given(st.lists(MIXTURES))
def test_any_mixture_comes_back_equal(tmp_path_factory, mixtures):
    [event] = Box(tmp_path_factory.mktemp("mix") / "store.db", value=list[Mixture]).write(value=mixtures).read()
    assert event.value == mixtures


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (Any, (1, 2), "it would not come back equal, but with value as [1, 2]"),
        (tuple[int, ...], [1], "but with value as (1,)"),
        (int, 1.5, "it would not come back equal from JSON"),
        (Any, math.nan, "but with value as 'nan'"),
        (object, object(), "it would not come back equal from JSON"),
        (Cat | Dog, "a bird", "'a bird' is none of Cat, Dog"),
    ],
)
def test_a_value_that_would_change_is_refused(path, annotation, value, message):
    box = Box(path, value=annotation)
    with raises(StoreError, message) as raised:
        box.write(value=value)
    assert str(raised.value).startswith(f"The store at {path} cannot keep Kept(")
    assert box.read() == []


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ({"size": int, "unit": attrs.field(type=str, default="kg")}, (5, "kg")),
        ({"size": int | None}, (5,)),
        ({"size": int | Cat}, (5,)),
        ({"size": Decimal}, (Decimal(5),)),
    ],
)
def test_an_event_still_reads_after_its_class_has_moved_or_grown(path, fields, values):
    Box(path, size=int).write(size=5)
    later = Box(path, **fields)
    assert later.read() == [later.event(*values)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"size": int, "unit": str}, "holds a Kept that the domain cannot read: required field missing @ $.unit"),
        ({}, "It is stored with the field size. A newer release wrote it"),
        ({"size": bool}, "holds a Kept that the domain cannot read"),
        ({"size": str}, "holds a Kept that the domain cannot read"),
        ({"name": "Stored"}, "holds a Kept for Box/b/1, which the domain Boxes no longer has"),
    ],
)
def test_an_event_that_no_longer_fits_is_refused_and_kept(path, fields, message):
    first = Box(path, size=int).write(size=5)
    with raises(StoreError, message):
        Box(path, **fields).read()
    assert first.read() == [first.event(5)]


def test_an_aggregate_or_a_context_key_that_is_gone_is_named(path):
    Box(path).write()
    renamed = Domain("Lab", aggregates=[Tank], context=[Operator], former=["Boxes", "Box"])
    with App(renamed, store=SQLiteStore(path)) as app:
        app.schedule(a, Inspect(), at=START, context={Operator: "kim"})
        with raises(StoreError, "holds Box/b/1, of the aggregate Box, which the domain Lab no longer has"):
            app.events()
    with App(Domain("Lab", aggregates=[Tank]), store=SQLiteStore(path)) as app, raises(StoreError, "key Operator"):
        app.timers()


def test_a_process_state_may_change_class_among_those_declared(path):
    pets = ProcessManager("Pets", initial=lambda: Cat("first"))

    @pets.on
    def swap(state, event: Filled) -> Cat | Dog:
        return (Dog if isinstance(state, Cat) else Cat)(state.name)

    for expected in (Dog("first"), Cat("first")):
        with App(lab(pets), store=SQLiteStore(path)) as app:
            app.send(a, Fill())
            app.process_until_idle()
            assert app.process(pets, "a") == expected


def test_a_row_that_cannot_be_kept_fails_its_handler(path):
    cats = Projection("Cats", row=Cat)

    @cats.on
    def name_one(rows, event: Filled):
        rows["x"] = Cat(event.litres)

    with App(lab(cats), store=SQLiteStore(path)) as app:
        app.send(a, Fill())
        with raises(HandlerFailed, "Cats failed on Filled(litres=1) from Tank/a: StoreError"):
            app.process_until_idle()
