"""Calls on the parts of a service and on what it returns, and methods with overloads or decorators."""

import asyncio
import dataclasses
from contextlib import contextmanager
from fractions import Fraction
from functools import wraps
from types import SimpleNamespace
from typing import Protocol, overload
from unittest.mock import ANY, Mock, call

import attrs
import pytest

from bounda_core import Service
from bounda_story import Attempt, Fault, Race, RaceFailure, Story
from tests.lab import Fill, Filled, a

from .outside import THRICE, reacting
from .told import heading_of


class Charges:
    def __init__(self):
        self.made = []

    def create(self, cents: int, key: str = "") -> None:
        self.made.append(cents)


class Pages:
    def __init__(self, charges):
        self._charges = charges

    def __iter__(self):
        yield self._charges

    async def __aiter__(self):
        yield self._charges


class Client:
    charges: Charges

    def __init__(self):
        self.charges = Charges()
        self.v2 = SimpleNamespace(charges=self.charges)
        self.backups = [self.charges]
        self.regions = {"eu": self.charges}
        self.tiers = {"gold": (self.charges,)}
        self.prices = {"tea": Fraction(1, 3)}

    def each(self):
        yield self.charges

    async def stream(self):
        yield "ada", self.charges

    def pages(self):
        return Pages(self.charges)

    def search(self):
        return SimpleNamespace(data=[self.charges])

    def as_json(self):
        return {"data": [self.charges]}

    def numbers(self):
        received = yield 1
        yield received

    def customer(self, id: str) -> Charges:
        return self.charges

    def customers(self) -> list[Charges]:
        return [self.charges]

    async def connect(self) -> Charges:
        return self.charges

    @contextmanager
    def session(self):
        yield self.charges

    def look(self, at=None):
        return at


Cards = Service("Cards", Client)


def using(use, service=Cards, **options):
    return reacting(lambda ctx: use(ctx[service]), **options)


def fill(story):
    return story.when(a, Fill()).then(a, Filled())


def in_a_session(cards):
    with cards.session() as session:
        session.create(100)


async def from_a_stream(cards):
    async for _, charges in cards.stream():
        charges.create(100)


async def from_pages(cards):
    async for charges in cards.pages():
        charges.create(100)


WAYS = {
    "charges.create": (lambda cards: cards.charges.create(100), call.charges.create(cents=100)),
    "v2.charges.create": (lambda cards: cards.v2.charges.create(100), call.v2.charges.create(100)),
    "customer.create": (lambda cards: cards.customer("ada").create(100), call.customer(id="ada").create(100)),
    "customers().create": (lambda cards: cards.customers()[0].create(100), call.customers().create(100)),
    "connect.create": (lambda cards: asyncio.run(cards.connect()).create(100), call.connect().create(100)),
    "session.create": (in_a_session, call.session().create(100)),
    "backups.create": (lambda cards: cards.backups[0].create(100), call.backups.create(100)),
    "regions.create": (lambda cards: cards.regions["eu"].create(100), call.regions.create(100)),
    "tiers.create": (lambda cards: cards.tiers["gold"][0].create(100), call.tiers.create(100)),
    "each.create": (lambda cards: [it.create(100) for it in cards.each()], call.each().create(100)),
    "stream.create": (lambda cards: asyncio.run(from_a_stream(cards)), call.stream().create(100)),
    "pages.create": (lambda cards: [it.create(100) for it in cards.pages()], call.pages().create(100)),
    "pages().create": (lambda cards: asyncio.run(from_pages(cards)), call.pages().create(100)),
    "search.data.create": (lambda cards: cards.search().data[0].create(100), call.search().data.create(100)),
    "as_json.create": (lambda cards: cards.as_json()["data"][0].create(100), call.as_json().create(100)),
}


@pytest.mark.parametrize("name", WAYS)
def test_a_call_is_checked_however_the_handler_gets_to_it(name):
    use, expected = WAYS[name]
    heading = heading_of(lambda story: fill(story.stub(Cards, Client())).called(Cards), using(use))
    assert heading[0] == "step 4: Cards got calls, and none was expected"
    assert ".create(cents=100, key='')" in heading[1]
    with Story(using(use)) as story:
        fill(story.stub(Cards, client := Client())).called(Cards, expected)
    assert client.charges.made == [100]


@pytest.mark.parametrize("how", [Story.stub, Story.provide])
@pytest.mark.parametrize("name", WAYS)
def test_a_fault_takes_a_dotted_name(name, how):
    with Story(using(WAYS[name][0], retry=THRICE), strict=False) as story:
        fill(how(story, Cards, client := Client()).inject(Fault(Cards, name, OSError()))).failed(OSError)
    assert client.charges.made == []


@pytest.mark.parametrize("fake", [None, Client(), Mock()])
@pytest.mark.parametrize("name", ["charges.create", "customer.create"])
def test_so_does_an_answer(name, fake):
    use, expected = WAYS[name]
    got = []
    with Story(using(lambda cards: got.append(use(cards)))) as story:
        fill(story.stub(Cards, fake, **{name: "ch_1"})).called(Cards, expected)
    assert got == ["ch_1"]


@pytest.mark.parametrize("fake", [None, Mock()])
@pytest.mark.parametrize("name", ["charges.create", "customer.create"])
def test_a_part_is_known_by_its_annotation(name, fake):
    use, expected = WAYS[name]
    with Story(using(use)) as story:
        fill(story.stub(Cards, fake)).called(Cards, expected)


@pytest.mark.parametrize(
    "expected",
    [
        [call.customer("ada").create(1), call.customer("ada").create(2)],
        [call.customer("ada"), call.customer("ada").create(1), call.customer(ANY).create(2)],
        [call.customer("ada"), call.customer().create(1), call.customer().create(2)],
    ],
)
def test_the_call_that_returned_an_object_may_be_listed_or_not(expected):
    def charge_twice(cards):
        customer = cards.customer("ada")
        customer.create(1)
        customer.create(2)

    with Story(using(charge_twice)) as story:
        fill(story.stub(Cards)).called(Cards, *expected)


@pytest.mark.parametrize(
    ("step", "line"),
    [
        (lambda story: story.called(Cards, call.customer("bob").create(100)), "id of customer: expected 'bob', got"),
        (lambda story: story.called(Cards, call.customer("ada")), "unexpected: customer(id='ada').create(cents=100"),
        (lambda story: story.called(Cards, call.charges.crate(1)), "hint: did you mean create?"),
        (lambda story: story.inject(Fault(Cards, "charge.create", OSError)), "a fault names Cards.charge.create, but"),
        (lambda story: story.stub(Cards, **{"charges.crate": 1}), "Cards has no method charges.crate"),
    ],
)
def test_a_mistake_about_a_part_is_named(step, line):
    heading = heading_of(lambda story: step(fill(story.stub(Cards))), using(WAYS["customer.create"][0]))
    assert line in "\n".join(heading)


def test_a_chain_whose_last_call_has_the_key_counts_once():
    with Story(reacting(lambda ctx: ctx[Cards].customer("ada").create(1, ctx.idempotency_key))) as story:
        fill(story.stub(Cards)).redeliver().called(Cards, call.customer("ada").create(1, ANY))


def test_one_key_for_two_customers_fails():
    domain = reacting(lambda ctx: [ctx[Cards].customer(id).create(1, ctx.idempotency_key) for id in "ab"])
    assert "gave Cards.customer.create the same" in heading_of(lambda story: fill(story.stub(Cards)), domain)[0]


@attrs.frozen
class Money:
    cents: int

    def doubled(self):
        return Money(2 * self.cents)


@dataclasses.dataclass
class Reply:
    lines: list[str]


@pytest.mark.parametrize("value", [Money(1), Reply(["a"]), Fraction(1, 3), {"a": [1]}, SimpleNamespace(id="ch_1")])
def test_a_plain_value_reaches_the_handler_as_it_is(value):
    got = []
    with Story(using(lambda cards: got.append(cards.look(value)))) as story:
        fill(story.stub(Cards, Client())).called(Cards, call.look(value))
    assert got[0] is value


@pytest.mark.parametrize(
    ("name", "items"),
    [
        ("backups", lambda it: it[:]),
        ("backups", reversed),
        ("backups", lambda it: it + []),  # noqa: RUF005
        ("backups", lambda it: [] + it),  # noqa: RUF005
        ("backups", lambda it: [it.pop()]),
        ("regions", lambda it: it.values()),
        ("regions", lambda it: [it.get("eu")]),
        ("regions", lambda it: [charges for _, charges in it.items()]),
        ("regions", lambda it: dict(it).values()),
        ("regions", lambda it: ({} | it).values()),
    ],
)
def test_every_way_to_the_items_of_an_attribute_is_seen(name, items):
    with Story(using(lambda cards: [it.create(100) for it in items(getattr(cards, name))])) as story:
        fill(story.stub(Cards, Client())).called(Cards, getattr(call, name).create(100))


def test_a_handler_changes_the_fakes_own_list():
    def add(cards):
        cards.backups.append(cards.charges)
        cards.backups += [None]

    with Story(using(add)) as story:
        fill(story.stub(Cards, client := Client()))
    assert [type(it) for it in (client.backups, *client.backups)] == [list, Charges, Charges, type(None)]


def test_plain_values_in_an_attribute_or_from_a_generator_stay_as_they_are():
    def use(cards):
        numbers = cards.numbers()
        got.extend([cards.prices, next(numbers), numbers.send(Money(2)), *numbers])

    got = []
    with Story(using(use)) as story:
        fill(story.stub(Cards, client := Client())).called(Cards, call.numbers())
    assert got[0] is client.prices
    assert [type(it) for it in got] == [dict, int, Money]


def test_a_fake_that_is_handed_its_own_object_gets_the_very_one():
    client = Client()
    got = []
    with Story(using(lambda cards: cards.look(cards.charges))) as story:
        fill(story.stub(Cards, client, look=got.append)).called(Cards, call.look(client.charges))
    assert got[0] is client.charges


class Overloaded(Protocol):
    @overload
    def send(self, to: str) -> None: ...
    @overload
    def send(self, to: str, text: str, *, urgent: bool = False) -> None: ...


def with_a_line(method):
    @wraps(method)
    def wrapper(self, to, text):
        return method(self, "line", to, text)

    return wrapper


def with_a_hidden_line(method):
    @wraps(method)
    def wrapper(self, *args, **kwargs):
        return method(self, "line", *args, **kwargs)

    return wrapper


def with_a_timeout(method):
    @wraps(method)
    def wrapper(*args, timeout=5, **kwargs):
        return method(*args, **kwargs)

    return wrapper


class Supplied:
    @with_a_line
    def send(self, line, to, text) -> None: ...


class Hidden:
    @with_a_hidden_line
    def send(self, line, to, text) -> None: ...


class Timed:
    @with_a_timeout
    def send(self, to, text) -> None: ...


@pytest.mark.parametrize(
    ("cls", "fake", "expected"),
    [
        (Overloaded, None, call.send(to="ada", text="hi", urgent=False)),
        (Supplied, None, call.send(to="ada", text="hi")),
        (object, Supplied(), call.send(to="ada", text="hi")),
        (Hidden, Hidden(), call.send("ada", "hi")),
        (Timed, None, call.send("ada", text="hi", timeout=5)),
    ],
)
def test_a_method_binds_as_it_does_when_really_called(cls, fake, expected):
    post = Service("Post", cls)
    with Story(using(lambda it: it.send("ada", "hi"), post)) as story:
        fill(story.stub(post, fake)).called(post, expected)


@pytest.mark.parametrize(
    ("cls", "signature"),
    [(Overloaded, "send(to) or send(to, text, *, urgent=False)"), (Supplied, "send(to, text)")],
)
def test_a_call_that_the_real_method_would_refuse_fails_the_story(cls, signature):
    post = Service("Post", cls)
    heading = heading_of(lambda story: fill(story.stub(post)), using(lambda it: it.send("line", "ada", "hi"), post))
    assert heading[0].startswith("step 2: react called Post.send in a way that does not fit it")
    assert heading[1] == f"hint: its signature is {signature}"


def test_a_mock_may_stand_for_a_part_that_nothing_declares():
    client = Client()
    client.v2 = Mock()
    got = []
    with Story(using(lambda cards: got.append(cards.look(client.v2).charges.create(100)))) as story:
        story.stub(Cards, client, **{"look.charges.create": "ch_1"})
        fill(story).called(Cards, call.look(ANY).charges.create(100))
    assert got == ["ch_1"]


@pytest.mark.parametrize("name", ["charges.create", "customer.create"])
def test_a_race_finds_the_double_charge_of_a_lost_reply_on_a_part(name):
    race = Race(
        using(WAYS[name][0], retry=THRICE),
        given=lambda story: story.provide(Cards, Client()),
        attempts=[Attempt(a, Fill())],
        faults=[Fault(Cards, name, TimeoutError(), lost_reply=True)],
        redeliveries=0,
        at_end=[lambda app: app.services[Cards].charges.made == [100]],
    )
    with pytest.raises(RaceFailure) as raised:
        race.exhaust()
    assert name in raised.value.story


@attrs.frozen
class FrozenCharges:
    api_key: str = "test"

    def create(self, cents: int) -> None:
        pass


class FrozenClient:
    charges = FrozenCharges()


def test_calls_on_a_part_that_is_a_frozen_record_are_seen():
    Payments = Service("Payments", FrozenClient)
    charging = reacting(lambda ctx: ctx[Payments].charges.create(1))

    def fill(story):
        return story.stub(Payments, FrozenClient()).when(a, Fill()).then(a, Filled())

    assert "got calls, and none was expected" in heading_of(lambda story: fill(story).called(Payments), charging)[0]
    with Story(charging) as story:
        fill(story).called(Payments, call.charges.create(1))
