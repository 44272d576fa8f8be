from unittest.mock import ANY, call

import pytest

from bounda_story import Fault

from .gateway import CardDeclined, Gateway, charge_card, refund_card
from .mail import Mail, mail_ticket
from .messages import (
    CheckoutStarted,
    HoldExpired,
    HoldReleased,
    HoldSeat,
    JoinWaitingList,
    NotYourHold,
    PayForSeat,
    ReturnTicket,
    SeatListed,
    SeatOffered,
    TicketIssued,
    TicketReturned,
)
from .payments import Charged, ChargeFailed, ChargeRequested, Payment, RefundDue, Refunded
from .seat_map import Spot, free_seats, spot
from .seats import Seat

seat, payment = Seat.ref("A1"), Payment.ref("A1-1")
PAY, STARTED, ISSUED = PayForSeat("ada"), CheckoutStarted("A1-1", "ada", 4_500), TicketIssued("A1-1", "ada")
REQUESTED, CHARGED = ChargeRequested("ada", 4_500), Charged("ch_1")
CHARGE, REFUND = call.charge("A1-1", "ada", 4_500, key=ANY), call.refund("A1-1", key=ANY)
TICKET, OFFER = call.send("ada", "Your ticket A1-1", key=ANY), call.send("bob", "Seat A1 is free", key=ANY)
LOST_REPLY = Fault(Gateway, "charge", TimeoutError(), lost_reply=True)


@pytest.fixture
def story(story):
    return story.stub(Gateway, charge="ch_1").stub(Mail).given(seat, SeatListed(4_500), HoldSeat("ada"))


def test_a_paid_hold_becomes_a_ticket(story):
    story.when(seat, PAY).then(seat, STARTED, ISSUED).then(payment, REQUESTED, CHARGED)
    story.called(Gateway, CHARGE).called(Mail, TICKET)
    story.scheduled(seat).query(spot, Spot(4_500, "sold"), "A1").state(payment, status="charged")


def test_a_returned_ticket_is_paid_back_and_offered_to_the_line(story):
    story.given(seat, PAY, JoinWaitingList("bob"))
    story.when(seat, ReturnTicket("ada")).then(seat, TicketReturned("A1-1"), SeatOffered("A1-2", "bob"))
    story.then(payment, RefundDue(), Refunded()).state(payment, status="refunded")
    story.called(Gateway, REFUND).called(Mail, OFFER)


def test_a_declined_card_frees_the_seat_at_once(story):
    story.inject(Fault(Gateway, "charge", CardDeclined()))
    story.when(seat, PAY).then(seat, STARTED, HoldReleased("A1-1")).then(payment, REQUESTED, ChargeFailed())
    story.query(free_seats, ["A1"]).state(payment, status="failed")
    story.advance("10 minutes").then(seat)


def test_a_charge_whose_reply_is_lost_is_tried_again_under_the_same_key(story):
    story.inject(LOST_REPLY)
    story.when(seat, PAY).failed(TimeoutError).then(seat, STARTED).then(payment, REQUESTED)
    story.when(seat, PAY).rejected(NotYourHold)
    story.advance("1 minute").then(payment, CHARGED).then(seat, ISSUED)
    story.called(Gateway, CHARGE).called(Mail, TICKET)


def test_a_charge_that_may_have_been_made_is_paid_back(story):
    story.given(seat, JoinWaitingList("bob")).inject(LOST_REPLY, times=2)
    story.when(seat, PAY).failed(TimeoutError).advance("1 minute")
    story.then(payment, REQUESTED, ChargeFailed(), RefundDue(), Refunded())
    story.then(seat, STARTED, HoldReleased("A1-1"), SeatOffered("A1-2", "bob"))
    story.called(Gateway, CHARGE, REFUND).called(Mail, OFFER)


def test_money_that_arrives_after_the_hold_has_ended_is_paid_back(story):
    story.advance("9 minutes 30 seconds").inject(LOST_REPLY)
    story.when(seat, PAY).failed(TimeoutError).advance("1 minute")
    story.then(seat, STARTED, HoldExpired("A1-1")).then(payment, REQUESTED, CHARGED, RefundDue(), Refunded())
    story.called(Gateway, CHARGE, REFUND)


def test_a_card_that_is_declined_after_the_hold_has_ended_changes_nothing(story):
    story.hold().when(seat, PAY).advance("10 minutes").fire(seat, "hold")
    story.inject(Fault(Gateway, "charge", CardDeclined())).release()
    story.then(seat, STARTED, HoldExpired("A1-1")).then(payment, REQUESTED, ChargeFailed())


@pytest.mark.parametrize(("error", "times"), [(CardDeclined(), 1), (TimeoutError(), 2)])
def test_a_charge_that_was_noted_stands_whatever_the_gateway_says_after_a_crash(story, error, times):
    story.hold().when(seat, PAY).deliver("process-manager").deliver("policy", lane="payments", crash=True)
    story.inject(Fault(Gateway, "charge", error), times=times).release(retries=True)
    if times > 1:
        story.failed(TimeoutError)
    story.then(seat, STARTED, ISSUED).then(payment, REQUESTED, CHARGED)
    story.called(Gateway, CHARGE).called(Mail, TICKET)


def test_a_card_that_was_declined_stays_so_whatever_the_gateway_says_after_a_crash(story):
    story.hold().when(seat, PAY).deliver("process-manager").inject(Fault(Gateway, "charge", CardDeclined()))
    story.deliver("policy", lane="payments", crash=True).release()
    story.then(seat, STARTED, HoldReleased("A1-1")).then(payment, REQUESTED, ChargeFailed(), RefundDue(), Refunded())
    story.called(Gateway, CHARGE, REFUND)


def test_a_charge_that_goes_through_after_it_was_given_up_is_paid_back_once(story):
    story.inject(LOST_REPLY, times=2).when(seat, PAY).failed(TimeoutError)
    story.hold().advance("1 minute").deliver("policy", lane="payments", crash=True).release()
    story.then(seat, STARTED, HoldReleased("A1-1")).then(payment, REQUESTED, ChargeFailed(), RefundDue(), Refunded())
    story.called(Gateway, CHARGE, REFUND)


def test_an_error_that_is_no_outage_parks_the_charge_at_once(story):
    story.inject(Fault(Gateway, "charge", PermissionError("the API key has expired")))
    story.when(seat, PAY).failed(PermissionError).parked(charge_card)
    story.retry(charge_card).then(seat, STARTED, ISSUED).then(payment, REQUESTED, CHARGED)
    story.called(Gateway, CHARGE).called(Mail, TICKET)


def test_a_refund_waits_for_an_operator_after_a_long_outage(story):
    story.given(seat, PAY).inject(Fault(Gateway, "refund", ConnectionError()), times=4)
    story.when(seat, ReturnTicket("ada")).failed(ConnectionError).then(seat, TicketReturned("A1-1"))
    story.state(payment, status="refunding").query(free_seats, ["A1"])
    story.advance("35 minutes").parked(refund_card)
    story.retry(refund_card).then(payment, RefundDue(), Refunded()).called(Gateway, REFUND)


def test_a_mail_server_that_is_down_holds_up_no_sale(story):
    story.inject(Fault(Mail, "send", ConnectionError()), times=3)
    story.when(seat, PAY).failed(ConnectionError).then(seat, STARTED, ISSUED).then(payment, REQUESTED, CHARGED)
    story.advance("6 minutes").parked(mail_ticket)
    story.retry(mail_ticket).called(Mail, TICKET).called(Gateway, CHARGE)
