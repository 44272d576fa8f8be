"""Stubbed services, their calls, and faults."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import ANY, Mock, call

import pytest

from bounda_core import Reaction, Service, policy
from bounda_story import Fault, Story
from tests.lab import Drip, Fill, Filled, Siren, a, b, lab, raises

from .outside import THRICE, Bills, Books, biller, reacting
from .told import failure_of, heading_of

DOWN, LOST = Fault(Bills, "bill", ConnectionError("down")), Fault(Bills, "bill", TimeoutError(), lost_reply=True)
BILL_A = call.bill("a", key=ANY)
both_ways = pytest.mark.parametrize("chaos", [False, True])


def fill(story, *answers, **more):
    return story.stub(Bills, *answers, **more).when(a, Fill()).then(a, Filled())


@both_ways
def test_calls_are_checked_in_order_whichever_way_they_are_spelled(store, chaos):
    with Story(lab(biller()), store=store, chaos=chaos) as story:
        story.stub(Bills).given(b, Fill()).called(Bills)
        story.when(a, Drip((1, 2))).then(a, Filled(1), Filled(2))
        story.called(Bills, call.bill("a", key=ANY), call.bill(litres=2, tank="a", key=ANY))
        story.restart().redeliver(2).called(Bills)


@pytest.mark.parametrize(
    ("expected", "lines"),
    [
        (
            [call.bill("a", 2, key=ANY)],
            [
                "step 4: Bills got other calls than expected",
                "litres of bill: expected 2, got 1",
                "in bill(tank='a', litres=1, key='523915b0-c50e-41fe-87ca-dbf43ffd8400')  (by bill on Filled of Tank/a",
            ],
        ),
        ([], ["step 4: Bills got calls, and none was expected", "unexpected: bill(tank='a', litres=1, key="]),
        ([call.price(1), BILL_A], ["step 4: Bills got other calls", "missing:    price(litres=1)"]),
        (
            [call.bil("a")],
            ["step 4: a call of bil is expected, but Bills has no such method", "hint: did you mean bill?"],
        ),
        ([call.bill()], ["step 4: the expected call of bill does not fit it: missing", "hint: its signature is bill("]),
        (["bill"], ["step 4: called takes calls, not 'bill'", "hint: write call.bill(...)"]),
    ],
)
def test_a_mismatch_says_what_differs(expected, lines):
    heading = heading_of(lambda story: fill(story).called(Bills, *expected), lab(biller()))
    assert [found[: len(line)] for found, line in zip(heading, lines, strict=True)] == lines


def test_an_unchecked_call_fails_only_a_strict_story():
    failure = str(failure_of(fill, lab(biller())))
    assert failure.startswith("at the end: a call was made that no called checked\n  Bills.bill(tank='a'")
    assert "→ bill called Bills.bill(tank='a', litres=1, key='523915b0-c50e-41fe-87ca-dbf43ffd8400')" in failure
    assert heading_of(lambda story: fill(story).provide(Bills, Books()), lab(biller()))[0].endswith("no called checked")
    with Story(lab(biller()), strict=False) as story:
        fill(story)


def test_the_calls_of_a_provided_service_cannot_be_checked():
    heading = heading_of(lambda story: story.provide(Bills, Books()).called(Bills))
    assert heading[0] == "step 2: Bills is not stubbed, so its calls are not recorded"


@pytest.mark.parametrize(
    ("fake", "answers", "price"),
    [
        (None, {"price": 7}, 7),
        (None, {"price": lambda amount: amount + 1}, 4),
        (None, {"price": lambda **given: given["litres"] + 2}, 5),
        (Books(), {}, 6),
        (Books(), {"price": 9}, 9),
    ],
)
def test_an_answer_is_a_value_a_function_or_the_fakes(fake, answers, price):
    with Story(reacting(lambda ctx: ctx.send(b, Fill(ctx[Bills].price(litres=3))))) as story:
        fill(story, fake, **answers).then(b, Filled(price)).called(Bills, call.price(3))
        assert fake is None or story.app.services[Bills] is fake


@pytest.mark.parametrize(
    ("use", "fake", "headline"),
    [
        (lambda bills: bills.price(1), None, "react called Bills.price, for which the stub has no answer"),
        (lambda bills: bills.bil("a"), None, "react used Bills.bil, but the service has no such method"),
        (lambda bills: bills.refund("a"), Mock(), "react used Bills.refund, but the service has no such method"),
        (
            lambda bills: bills.bill("a", 1, "k"),
            None,
            "react called Bills.bill in a way that does not fit it: too many",
        ),
        (lambda bills: bills.currency, None, "react read Bills.currency, for which the stub has no value"),
    ],
)
def test_a_wrong_use_fails_the_story_even_if_the_handler_catches_it(use, fake, headline):
    def careless(ctx):
        with suppress(Exception):
            use(ctx[Bills])

    assert heading_of(lambda story: fill(story, fake), reacting(careless), strict=False)[0].startswith(
        f"step 2: {headline}"
    )


@pytest.mark.parametrize(
    ("step", "headline"),
    [
        (lambda story: story.stub(Bills, prize=1), "Bills has no method prize"),
        (lambda story: story.stub(Bills, Books), "the fake is a class. Pass an instance: stub(Bills, Books())"),
        (lambda story: story.inject(Fault(Bills, "bil", OSError())), "a fault names Bills.bil, but the service has no"),
        (lambda story: story.inject(DOWN, times=0), "times= of inject is a whole number of calls, from 1, not 0"),
        (lambda story: story.inject(DOWN, after=-1), "after= of inject is a whole number of calls, from 0, not -1"),
    ],
)
def test_a_step_that_is_used_wrongly(step, headline):
    assert heading_of(step)[0].startswith(f"step 1: {headline}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Bills", "bill", OSError()), "takes a Service"),
        ((Bills, print, OSError()), "as text"),
        ((Bills, "x", 3), "not 3"),
    ],
)
def test_a_fault_that_is_built_wrongly(arguments, message):
    with raises(TypeError, message):
        Fault(*arguments)


def test_a_call_is_compared_as_it_was_when_it_was_made():
    class Note:
        def __init__(self, text):
            self.text = text

        def __eq__(self, other):
            return self.text == other.text

    def change_later(ctx):
        ctx[Siren].sound(tanks := ["a"], note=(note := Note("low")))
        tanks.clear()
        note.text = "gone"

    with Story(reacting(change_later)) as story:
        story.stub(Siren, sound=None).given(b, Fill()).when(a, Fill()).then(a, Filled())
        story.called(Siren, call.sound(["a"], note=Note("low")))


@both_ways
@pytest.mark.parametrize(
    ("key", "count"),
    [(lambda ctx: ctx.idempotency_key, 1), (lambda ctx: f"bill/{ctx.idempotency_key}", 1), (lambda ctx: "", 2)],
)
def test_a_retried_call_counts_once_only_with_the_key(chaos, key, count):
    with Story(reacting(lambda ctx: ctx[Bills].bill("a", key=key(ctx)), retry=THRICE), chaos=chaos) as story:
        fill(story.inject(LOST)).failed(TimeoutError).advance("1 minute").called(Bills, *[BILL_A] * count)


@both_ways
@pytest.mark.parametrize("again", [Story.redeliver, lambda story: story])
def test_two_equal_calls_in_one_run_are_two_and_a_crash_or_a_redelivery_adds_none(chaos, again):
    with Story(reacting(lambda ctx: [ctx[Bills].bill("a") for _ in range(2)]), chaos=chaos) as story:
        fill(story.hold()).deliver("policy", crash=True).deliver("policy", pause_after=1).resume(crash=True)
        again(story.release()).called(Bills, BILL_A, BILL_A)


def test_a_repeat_with_other_arguments_is_a_second_call_even_under_given():
    keys = map(str, itertools.count())
    domain = reacting(lambda ctx: ctx[Bills].bill("a", key=next(keys)))
    heading = heading_of(lambda story: story.stub(Bills).given(a, Fill()), domain, chaos=True)
    assert heading[1].endswith("key='1')  (by react on Filled of Tank/a, in step 2, when chaos repeated it)")


@both_ways
@pytest.mark.parametrize("stubbed", [False, True])
def test_a_fault_strikes_after_some_calls_and_so_many_times(chaos, stubbed):
    books = Books()

    def bill_all(ctx):
        for number in range(5):
            with suppress(ConnectionError):
                ctx[Bills].bill("a", number, key=str(number))

    with Story(reacting(bill_all), chaos=chaos) as story:
        (story.stub if stubbed else story.provide)(Bills, books).inject(DOWN, times=2, after=1).given(a, Fill())
    assert list(books.bills) == ["0", "3", "4"]


@pytest.mark.parametrize("strict", [False, True])
def test_a_fault_that_has_not_struck_often_enough_fails_the_story(strict):
    steps = lambda story: story.stub(Bills).inject(DOWN, times=2, after=1).given(a, Fill())  # noqa: E731
    assert heading_of(steps, lab(biller()), strict=strict)[:2] == [
        "at the end: the fault of step 2 is still waiting for a call of bill to strike",
        "Bills.bill raises ConnectionError: down: 2 more to strike",
    ]


def test_a_provided_service_is_the_very_object_until_a_fault_names_it():
    books, got = Books(), []

    def look(ctx):
        got.append(ctx[Bills])
        assert isinstance(ctx, Reaction)
        with suppress(ConnectionError):
            ctx[Bills].bill("a")
        ctx[Bills].currency += "!"

    with Story(reacting(look)) as story:
        story.provide(Bills, books).given(a, Fill()).inject(DOWN).given(a, Fill())
        assert story.app.services[Bills] is books
    assert ([one is books for one in got], isinstance(got[1], Books), books.currency) == ([True, False], True, "EUR!!")


def test_a_service_may_be_a_function_a_container_or_a_context_manager():
    class Session:
        def __enter__(self):
            return self

        def __exit__(self, *exception): ...
        def __len__(self):
            return 3

        def __setitem__(self, key, value) -> None: ...

    cache = Service("Cache", Session)

    def use(ctx):
        with ctx[cache] as session:
            session["size"] = len(session)
        ctx[Siren]("loud")

    with Story(reacting(use)) as story:
        story.stub(cache, Session()).stub(Siren, lambda volume: None).inject(Fault(Siren, "__call__", OSError))
        story.when(a, Fill()).then(a, Filled()).failed(OSError)
        story.called(cache, *[call.__setitem__("size", 3)] * 2).called(Siren, call("loud"))


def test_calls_from_a_handlers_own_thread_or_event_loop_are_seen():
    class Mailer:
        async def send(self, to: str) -> str: ...
        def flush(self) -> None: ...

    mail, ids = Service("Mail", Mailer), []

    @policy
    def write(event: Filled, ctx):
        ids.append(asyncio.run(ctx[mail].send("ada")))
        with ThreadPoolExecutor() as pool:
            pool.submit(ctx[mail].flush).result()

    with Story(lab(write)) as story:
        story.stub(mail, send="m-1").inject(Fault(mail, "send", TimeoutError())).when(a, Fill()).then(a, Filled())
        story.failed(TimeoutError).called(mail, call.send("ada"), call.flush())
    assert ids == ["m-1"]


def test_a_fault_of_the_plainest_class_can_be_claimed():
    with Story(lab(biller())) as story:
        fill(story.inject(Fault(Bills, "bill", Exception("boom")))).failed(Exception).called(Bills, BILL_A)
