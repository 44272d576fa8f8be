"""A domain of pydantic models and registered classes."""

from fractions import Fraction

from attrs import frozen
from pydantic import AwareDatetime, BaseModel, Field, HttpUrl

from bounda_core import Aggregate, Command, ContextKey, Domain, Event, Projection
from tests.core.changing.test_own_types import Money


class Model(BaseModel, frozen=True, arbitrary_types_allowed=True):
    pass


@frozen
class Sku:
    code: str


@frozen
class Cents:
    count: int


class Line(Model):
    sku: Sku
    quantity: int = Field(1, ge=1, le=1)


class Sell(Command, Model):
    price: Money
    buyer: str = Field("ada", alias="for")
    lines: tuple[Line, ...] = ()
    share: Fraction = Fraction(1)
    tip: Cents = Cents(0)
    link: HttpUrl | None = None


class Sold(Event, Model):
    price: Money
    buyer: str
    at: AwareDatetime
    lines: tuple[Line, ...] = ()
    share: Fraction = Fraction(1)
    tip: Cents = Cents(0)


class Takings(Model):
    sales: int = 0
    last: Money | None = None


Till, Prices, Limit = Aggregate("Till", initial=Takings), Projection("Prices", row=Money), ContextKey("Limit", Money)
till = Till.ref("t")


@Till.decide
def sell(state, command: Sell, ctx) -> Sold:
    return Sold(at=ctx.now, **{name: value for name, value in command if name != "link"})


@Till.evolve
def sold(state, event: Sold):
    return Takings(sales=state.sales + 1, last=event.price)


@Prices.on
def note(rows, event: Sold):
    rows[event.buyer] = event.price


@Prices.query
def prices(rows) -> list[Money]:
    return list(rows.values())


Shop = Domain(
    "Shop",
    aggregates=[Till],
    projections=[Prices],
    context=[Limit],
    types={
        Money: (str, Money.parse),
        Fraction: (str, Fraction),
        Sku: (lambda sku: sku.code, Sku),
        Cents: (lambda cents: cents.count, Cents),
    },
)
