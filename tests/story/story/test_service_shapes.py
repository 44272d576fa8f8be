"""However a service declares what can be called, no call of a stub goes unchecked."""

import asyncio
import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partialmethod, singledispatchmethod
from typing import Protocol
from unittest.mock import Mock, call, create_autospec

import pytest

from bounda_core import Service, policy
from bounda_story import Fault, Story
from tests.lab import Fill, Filled, a, lab

from .outside import Billing, Bills, reacting
from .told import failure_of, heading_of


@dataclasses.dataclass
class WithAField:
    send: Callable[[str], None] = lambda text: None


class WithAnAttribute(Protocol):
    send: "Callable[[str], None] | None"


class WithAProperty:
    @property
    def send(self):
        return lambda text: None


class Dispatching:
    @singledispatchmethod
    def send(self, text) -> None: ...


class WithAPartial:
    def post(self, channel, text) -> None: ...

    send = partialmethod(post, "mail")


class Fluent:
    def to(self, name):
        return self

    def send(self, text) -> None: ...

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception): ...


def fill(story):
    return story.when(a, Fill()).then(a, Filled())


@pytest.mark.parametrize(
    ("cls", "fake", "answers"),
    [
        (WithAField, WithAField(), {}),
        (WithAField, WithAField(Mock()), {}),
        (WithAnAttribute, None, {}),
        (WithAnAttribute, None, {"send": None}),
        (WithAProperty, WithAProperty(), {}),
        (WithAProperty, None, {"send": lambda text: None}),
        (Dispatching, Dispatching(), {}),
        (WithAPartial, WithAPartial(), {}),
    ],
)
def test_what_is_called_like_a_method_is_checked_like_one(cls, fake, answers):
    post = Service("Post", cls)
    domain = reacting(lambda ctx: ctx[post].send("hello"))
    heading = heading_of(lambda story: fill(story.stub(post, fake, **answers)), domain)
    assert heading[0] == "at the end: a call was made that no called checked"
    with Story(domain) as story:
        fill(story.stub(post, fake, **answers)).called(post, call.send("hello"))


def test_a_service_that_is_declared_as_a_callable():
    post = Service("Post", Callable[[str], None])
    domain = reacting(lambda ctx: ctx[post]("hello"))
    with Story(domain) as story:
        fill(story.stub(post)).called(post, call("hello"))
    with Story(domain) as story:
        fill(story.stub(post, lambda text: None)).called(post, call(text="hello"))


def test_a_method_that_returns_self_gives_no_way_around_a_stub_or_a_fault():
    post = Service("Post", Fluent)
    domain = reacting(lambda ctx: ctx[post].to("ada").send("hello"))
    with Story(domain) as story:
        fill(story.stub(post, Fluent())).called(post, call.to("ada"), call.send("hello"))
    with Story(domain) as story:
        fill(story.provide(post, Fluent()).inject(Fault(post, "send", OSError()))).failed(OSError)


@pytest.mark.parametrize("fake", [None, Fluent()])
def test_nor_does_async_with(fake):
    post = Service("Post", Fluent)

    async def send(ctx):
        async with ctx[post] as entered:
            entered.send("hello")

    with Story(reacting(lambda ctx: asyncio.run(send(ctx)))) as story:
        fill(story.stub(post, fake)).called(post, call.send("hello"))


def test_an_autospecced_mock_is_not_taken_for_an_async_service():
    books = create_autospec(Billing, instance=True)
    with Story(reacting(lambda ctx: ctx[Bills].bill("a"))) as story:
        fill(story.provide(Bills, books).inject(Fault(Bills, "bill", OSError()))).failed(OSError).restart()
    books.bill.assert_called_once_with("a")


def test_the_proxy_of_a_dataclass_is_one():
    post, seen = Service("Post", WithAField), []
    with Story(reacting(lambda ctx: seen.append(dataclasses.replace(ctx[post], send=len)))) as story:
        fill(story.stub(post, WithAField()))
    assert seen == [WithAField(len)]


def test_an_answer_that_cannot_take_the_call_fails_though_the_handler_catches_that():
    def ask(ctx):
        with suppress(Exception):
            ctx[Bills].price(1)

    heading = heading_of(lambda story: fill(story.stub(Bills, price=lambda: 2)), reacting(ask))
    assert heading[0].startswith("step 2: react called Bills.price, whose answer cannot take that call")
    assert heading[1] == "hint: give the answer the parameters of price(litres)"


def test_a_call_that_is_repeated_because_its_handler_failed_is_explained():
    def bill_and_ask(ctx):
        ctx[Bills].bill("a")
        ctx[Bills].price(1)

    def steps(story):
        story.stub(Bills, price=2).inject(Fault(Bills, "price", OSError()))
        fill(story).failed(OSError).called(Bills, call.bill("a"), call.price(1))

    failure = failure_of(steps, reacting(bill_and_ask))
    assert "hint: react ran again and called bill again" in str(failure)


def test_a_handler_that_is_an_object_may_quote_its_annotations():
    class Biller:
        def __call__(self, event: "Filled", ctx):
            ctx[Bills].bill("a")

    with Story(lab(policy(Biller(), name="biller"))) as story:
        fill(story.stub(Bills)).called(Bills, call.bill("a"))
