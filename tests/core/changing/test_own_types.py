"""Pydantic models, and the classes in a domain's `types`."""

import enum
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Generic, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import pytest
from attrs import frozen
from pydantic import AliasPath, AwareDatetime, BaseModel, ConfigDict, Field, HttpUrl, PositiveInt, RootModel, SecretStr

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    DefinitionError,
    Domain,
    Event,
    ProcessManager,
    Projection,
    SQLiteStore,
    StoreError,
)
from tests.core.stores.test_file import run_sql
from tests.lab import ROOT, START, raises

T = TypeVar("T")


class Money:
    """It has neither fields nor a `repr`."""

    def __init__(self, amount, currency):
        if len(currency) != 3 or not currency.isupper():
            raise ValueError(f"{currency} is no currency")
        self.amount, self.currency = Decimal(amount), currency

    @classmethod
    def parse(cls, text):
        return cls(*text.split())

    def __str__(self):
        return f"{self.amount} {self.currency}"

    def __eq__(self, other):
        return isinstance(other, Money) and vars(self) == vars(other)

    def __hash__(self):
        return hash(self.amount)


class Email(str):
    pass


@frozen
class Point:
    x: int
    y: int


class Bill(TypedDict):
    total: Money


TEN = Money(10, "EUR")
TYPES = {
    Money: (str, Money.parse),
    Email: (lambda email: email.split("@"), lambda parts: Email("@".join(parts))),
    Point: (lambda point: [point.x, point.y], lambda data: Point(*data)),
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


def keeping(event, **options):
    """A domain whose one command records the event that it is given."""
    box = Aggregate("Box", initial=int)
    kept = []

    @box.decide
    def keep(state, command: Keep) -> event:
        return kept.pop()

    @box.evolve
    def evolve(state, it: event):
        return state

    def round_trip(path, value):
        kept.append(value)
        with App(domain, store=SQLiteStore(path)) as app:
            app.send(box.ref("b"), Keep())
        with App(domain, store=SQLiteStore(path)) as app:
            return app.events()[-1], run_sql(path, "SELECT data FROM events")[-1][0]

    domain = Domain("Boxes", aggregates=[box], **options)
    return round_trip


class Keep(Command, Frozen):
    pass


def holding(annotation):
    @frozen
    class Kept(Event):
        it: annotation

    return Kept


@pytest.mark.parametrize(
    ("annotation", "value", "stored"),
    [
        (Money, TEN, '"10 EUR"'),
        (Money | None, TEN, '"10 EUR"'),
        (Money | str, TEN, '{"$type":"Money","$value":"10 EUR"}'),
        (dict[Money, tuple[Money, ...]], {TEN: (TEN,)}, '{"10 EUR":["10 EUR"]}'),
        (Bill, {"total": TEN}, '{"total":"10 EUR"}'),
        (Email, Email("a@b"), '["a","b"]'),
        (Point, Point(1, 2), "[1,2]"),
    ],
)
def test_a_registered_class_is_stored_as_its_functions_say(tmp_path, annotation, value, stored):
    event = holding(annotation)
    assert keeping(event, types=TYPES)(tmp_path / "s.db", event(value)) == (event(value), f'{{"it":{stored}}}')


def test_each_domain_has_its_own_types(tmp_path):
    event = holding(Point)
    assert keeping(event, types=TYPES)(tmp_path / "1.db", event(Point(1, 2)))[1] == '{"it":[1,2]}'
    assert keeping(event)(tmp_path / "2.db", event(Point(1, 2)))[1] == '{"it":{"x":1,"y":2}}'


class Unequal:
    pass


@pytest.mark.parametrize(
    ("value", "functions", "message"),
    [
        (Fraction(1, 3), (float, Fraction), "Fraction(1, 3) is written as 0.3333333333333333, which reads as Fracti"),
        (Fraction(1, 3), (float, Fraction), "Give Fraction an entry in types= whose second function undoes the first"),
        (Fraction(1, 3), (abs, Fraction), "abs gave Fraction(1, 3), which is not JSON @ $.it). In types=, the first"),
        (Fraction(1, 3), (len, Fraction), "len, which is to write a Fraction, raised TypeError"),
        (Fraction(1, 3), (str, int), "int, which is to read a Fraction, raised ValueError"),
        (Unequal(), (lambda it: 1, lambda data: Unequal()), "Unequal is in types=, so give it an __eq__."),
        (TEN, None, "Put a class of your own in types=."),
    ],
)
def test_an_entry_that_does_not_round_trip_is_named_and_nothing_is_stored(tmp_path, value, functions, message):
    event = holding(type(value))
    with raises(StoreError, message):
        keeping(event, types=functions and {type(value): functions})(tmp_path / "s.db", event(value))
    assert run_sql(tmp_path / "s.db", "SELECT * FROM events") == []


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ([Money], "types= takes a dict"),
        ({"Money": (str, str)}, "Each key of types= is a class, and 'Money' is not"),
        ({Money: str}, "It takes two functions, to JSON and back"),
        ({str: (str, str)}, "cannot change how str is stored"),
        ({Keep: (str, str)}, "a message is always stored by its fields"),
    ],
)
def test_a_mistake_in_types_is_named(types, message):
    with raises(DefinitionError, message):
        Domain("Boxes", types=types)


class Colour(enum.Enum):
    RED = "red"


class Tree(Frozen, Generic[T]):
    leaf: T
    children: "tuple[Tree[T], ...]" = ()


class Rich(Event, Frozen, strict=True, use_enum_values=True, arbitrary_types_allowed=True):
    sender: str = Field(alias="from")
    deep: int = Field(validation_alias=AliasPath("a", 0))
    count: PositiveInt
    times: list[AwareDatetime | None]
    url: HttpUrl
    colours: tuple[Colour, ...]
    tree: Tree[Decimal]
    tags: RootModel[list[str]]
    price: Money
    hidden: Annotated[int, Field(exclude=True)]


def test_a_model_is_stored_under_the_names_of_its_fields_whatever_pydantic_would_make_of_them(tmp_path):
    fields = {
        **{"from": "ada", "a": [1], "count": 2, "url": HttpUrl("https://example.org/a"), "colours": (Colour.RED,)},
        **{"times": [datetime(2026, 1, 1, tzinfo=ZoneInfo("Europe/Oslo")), None], "price": TEN, "hidden": 3},
        "tree": Tree[Decimal](leaf=Decimal(1), children=(Tree[Decimal](leaf=Decimal(2)),)),
        "tags": RootModel[list[str]](["x"]),
    }
    back, stored = keeping(Rich, types=TYPES)(tmp_path / "s.db", Rich(**fields))
    assert (back, back.times[0].tzinfo) == (Rich(**fields), ZoneInfo("Europe/Oslo"))
    assert stored.startswith('{"sender":"ada","deep":1,"count":2,')


def test_models_and_registered_classes_serve_as_states_rows_and_context(store, clock):
    class Pay(Command, Frozen):
        amount: int

    class Paid(Event, Frozen):
        amount: int
        currency: str

    class Sum(Frozen):
        total: int = 0
        since: datetime = datetime(2026, 1, 1, tzinfo=UTC)

    till, budget = Aggregate("Till", initial=Sum), ContextKey("Budget", Money)
    sums, prices = Projection("Sums", row=Sum, indexes=["total"]), Projection("Prices", row=Money)
    manager = ProcessManager("Count", initial=Sum)

    @till.decide
    def pay(state, command: Pay, ctx) -> Paid:
        return Paid(amount=command.amount, currency=ctx[budget].currency)

    @till.evolve
    @manager.on
    def paid(state, event: Paid) -> Sum:
        return Sum(total=state.total + event.amount)

    @sums.on
    def add(rows, event: Paid):
        rows["all"] = paid(rows.get("all", Sum()), event)

    @prices.on
    def note(rows, event: Paid):
        rows["last"] = Money(event.amount, event.currency)

    of, last = sums.query(lambda rows: dict(rows.where(total=20))), prices.query(lambda rows: rows["last"])
    parts = {"projections": [sums, prices], "process_managers": [manager], "context": [budget]}
    domain = Domain("Tills", aggregates=[till], types=TYPES, **parts)
    for _ in range(2):
        App(domain, store=store, clock=clock).schedule(till.ref("t"), Pay(amount=10), at=START, context={budget: TEN})
        (app := App(domain, store=store, clock=clock)).process_until_idle()
    assert [app.state(till.ref("t")), app.process(manager, "t"), app.query(of)["all"]] == [Sum(total=20)] * 3
    assert app.query(last) == TEN


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "Kept is not frozen, and a message must never change. Declare it with model_config = ConfigDict(frozen="),
        ({"frozen": True, "extra": "allow"}, 'Kept has extra="allow", but only its declared fields would be stored'),
    ],
)
def test_a_model_that_cannot_be_a_message_is_refused(config, message):
    class Kept(Event, BaseModel, **config):
        pass

    with raises(DefinitionError, message):
        keeping(Kept)


class Open(Frozen, extra="allow"):
    pass


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Open(stray=1), "it has values that are no fields (stray)"),
        (SecretStr("x"), "Give SecretStr an entry in types="),
    ],
)
def test_what_pydantic_would_drop_is_refused(tmp_path, value: Any, message):
    event = holding(type(value))
    with raises(StoreError, message):
        keeping(event)(tmp_path / "s.db", event(value))


def test_nothing_imports_pydantic(tmp_path):
    program = (
        "import sys; from bounda_core import *; from tests.lab import *\n"
        "App(Lab, store=SQLiteStore(sys.argv[1])).send(a, Fill()); assert 'pydantic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "s.db"], cwd=ROOT, check=True)
