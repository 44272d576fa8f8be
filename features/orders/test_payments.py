from decimal import Decimal
from unittest.mock import ANY, call

import pytest

from bounda_story import Fault

from .cards import CardCharged, CardInUse, PayByCard, PaymentDeclined, PaymentRequested, RefundDue, Refunded
from .orders import Line, NotPayable, Order, OrderCancelled, OrderPaid, PlaceOrder
from .payments import CardDeclined, Payments, take_payment

order, TOTAL = Order.ref("o-1"), Decimal("7.00")
CHARGE, REFUND = call.charge("o-1", TOTAL, key=ANY), call.refund("o-1", key=ANY)
LOST_REPLY = Fault(Payments, "charge", TimeoutError(), lost_reply=True)


@pytest.fixture
def story(story):
    return story.stub(Payments, charge="ch_1").given(order, PlaceOrder("ada", (Line("tea", 2, Decimal("3.50")),)))


def test_a_card_is_charged_once(story):
    story.when(order, PayByCard()).then(order, PaymentRequested(TOTAL), CardCharged("ch_1"), OrderPaid())
    story.called(Payments, CHARGE)
    story.when(order, PayByCard()).rejected(NotPayable("paid"))


def test_a_declined_card_leaves_the_order_open(story):
    story.inject(Fault(Payments, "charge", CardDeclined()))
    story.when(order, PayByCard()).then(order, PaymentRequested(TOTAL), PaymentDeclined())
    story.state(order, status="placed", card="unused")


def test_a_charge_whose_reply_is_lost_is_tried_again_under_the_same_key(story):
    story.inject(LOST_REPLY)
    story.when(order, PayByCard()).failed(TimeoutError).then(order, PaymentRequested(TOTAL))
    story.when(order, PayByCard()).rejected(CardInUse)
    story.advance("1 minute").then(order, CardCharged("ch_1"), OrderPaid())
    story.called(Payments, CHARGE)


def test_a_charge_that_may_have_been_made_is_paid_back(story):
    story.inject(LOST_REPLY, times=2)
    story.when(order, PayByCard()).failed(TimeoutError).advance("1 minute")
    story.then(order, PaymentRequested(TOTAL), RefundDue(), Refunded()).state(order, card="refunded")
    story.called(Payments, CHARGE, REFUND)


def test_an_order_that_is_cancelled_during_the_charge_is_paid_back(story):
    story.hold().when(order, PayByCard()).deliver("policy", lane="payments", pause_after=1)
    story.advance("30 minutes").fire(order, "unpaid").release()
    story.then(order, PaymentRequested(TOTAL), OrderCancelled(), CardCharged("ch_1"), RefundDue(), Refunded())
    story.called(Payments, CHARGE, REFUND)


def test_an_error_that_is_no_outage_parks_the_charge_at_once(story):
    story.inject(Fault(Payments, "charge", PermissionError("the API key has expired")))
    story.when(order, PayByCard()).failed(PermissionError).parked(take_payment)
    story.retry(take_payment).then(order, PaymentRequested(TOTAL), CardCharged("ch_1"), OrderPaid())
    story.called(Payments, CHARGE)
