from decimal import Decimal

from bounda_story import Attempt, Fault, Race

from . import Orders
from .cards import CardCharged, PayByCard, RefundDue
from .fakes import FakeProvider
from .orders import Line, Order, OrderPaid, PayOrder, PlaceOrder
from .payments import Payments, take_payment

order, TOTAL = Order.ref("o-1"), Decimal("7.00")
LOST_REPLY = Fault(Payments, "charge", TimeoutError(), lost_reply=True)


def placed(story):
    story.provide(Payments, FakeProvider()).given(order, PlaceOrder("ada", (Line("tea", 2, Decimal("3.50")),)))


def we_keep_the_money_only_if_it_paid_the_order(app):
    events = app.events(order)
    paid_by_card = any(isinstance(event, CardCharged) for event in events) and RefundDue() not in events
    assert app.services[Payments].kept() == (TOTAL if paid_by_card else 0)


def it_is_paid_at_most_once(app):
    return app.events(order).count(OrderPaid()) <= 1


def card_against_transfer(*faults):
    return Race(
        Orders,
        given=placed,
        attempts=[Attempt(order, PayByCard()), Attempt(order, PayOrder())],
        within="31 minutes",
        faults=faults or [LOST_REPLY, LOST_REPLY],
        interruptions=1,
        may_park=[take_payment],
        always=[it_is_paid_at_most_once],
        at_end=[we_keep_the_money_only_if_it_paid_the_order],
        reaches=[CardCharged, RefundDue],
    )


def refund_in_an_outage():
    return card_against_transfer(Fault(Payments, "refund", ConnectionError()))


def test_a_card_against_a_transfer_and_the_deadline_when_replies_get_lost():
    card_against_transfer().explore()


def test_a_refund_in_an_outage():
    refund_in_an_outage().explore()
