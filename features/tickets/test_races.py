from collections import Counter

from bounda_story import Attempt, Fault, Race

from . import Tickets
from .fakes import FakeGateway, Outbox
from .gateway import CardDeclined, Gateway
from .mail import Mail
from .messages import (
    HoldExpired,
    HoldLapsed,
    HoldReleased,
    HoldSeat,
    JoinedWaitingList,
    JoinWaitingList,
    NoNeedToWait,
    PayForSeat,
    ReturnTicket,
    SeatHeld,
    SeatListed,
    SeatOffered,
    SeatTaken,
    TicketIssued,
    TicketReturned,
)
from .payments import ChargeFailed, Refunded
from .seats import Seat

seat, PRICE = Seat.ref("A1"), 4_500
LOST_CHARGE = Fault(Gateway, "charge", TimeoutError(), lost_reply=True)
LOST_REFUND = Fault(Gateway, "refund", TimeoutError(), lost_reply=True)


def held_by_ada(story):
    story.provide(Gateway, FakeGateway()).provide(Mail, Outbox()).given(seat, SeatListed(PRICE), HoldSeat("ada"))


def bob_waits_behind_ada(story):
    held_by_ada(story)
    story.given(seat, JoinWaitingList("bob"))


def sold_to_ada(story):
    held_by_ada(story)
    story.given(seat, PayForSeat("ada"))


def events_of(app, kinds):
    return [event for event in app.events(seat) if isinstance(event, kinds)]


def the_seat_has_one_owner_at_a_time(app):
    owner = None
    for event in app.events(seat):
        match event:
            case SeatHeld(booking) | SeatOffered(booking):
                assert owner is None
                owner = booking, "held"
            case HoldExpired(booking) | HoldReleased(booking) | TicketIssued(booking):
                assert owner == (booking, "held")
                owner = (booking, "sold") if isinstance(event, TicketIssued) else None
            case TicketReturned(booking):
                assert owner == (booking, "sold")
                owner = None


def nobody_jumps_the_line(app):
    line = []
    for event in events_of(app, JoinedWaitingList | SeatHeld | SeatOffered):
        if isinstance(event, JoinedWaitingList):
            line.append(event.customer)
        elif line:
            assert event.customer == line.pop(0)


def we_keep_the_price_of_a_ticket_and_no_more(app):
    assert app.services[Gateway].kept() == (PRICE if app.state(seat).status == "sold" else 0)


def the_seat_is_not_stuck(app):
    state = app.state(seat)
    assert state.status != "paying"
    assert state.status != "held" or app.timers(seat)
    assert state.status != "free" or not state.line


def each_offer_and_each_ticket_is_mailed_once(app):
    due = Counter(event.customer for event in events_of(app, SeatOffered | TicketIssued))
    assert Counter(to for to, _ in app.services[Mail].sent.values()) == due


def race(given, *attempts, **options):
    return Race(
        Tickets,
        given=given,
        attempts=[Attempt(seat, command) for command in attempts],
        always=[the_seat_has_one_owner_at_a_time, nobody_jumps_the_line],
        at_end=[
            we_keep_the_price_of_a_ticket_and_no_more,
            the_seat_is_not_stuck,
            each_offer_and_each_ticket_is_mailed_once,
        ],
        **options,
    )


def two_buyers():
    attempts = PayForSeat("ada"), PayForSeat("bob")
    return race(bob_waits_behind_ada, *attempts, within="11 minutes", reaches=[TicketIssued, HoldLapsed, Refunded])


def a_gateway_that_times_out():
    faults = [LOST_CHARGE, LOST_CHARGE, LOST_REFUND]
    return race(
        held_by_ada,
        PayForSeat("ada"),
        within="11 minutes",
        faults=faults,
        reaches=[TicketIssued, ChargeFailed, Refunded],
    )


def a_declined_card():
    faults = [Fault(Gateway, "charge", CardDeclined())]
    return race(
        bob_waits_behind_ada,
        PayForSeat("ada"),
        within="11 minutes",
        faults=faults,
        reaches=[HoldReleased, SeatOffered],
    )


def a_return_and_a_rush():
    attempts = ReturnTicket("ada"), JoinWaitingList("bob"), HoldSeat("cy")
    return race(
        sold_to_ada,
        *attempts,
        within="0 seconds",
        interruptions=1,
        reaches=[SeatOffered, SeatHeld, SeatTaken, NoNeedToWait],
    )


def a_change_of_mind():
    attempts = PayForSeat("ada"), PayForSeat("ada"), ReturnTicket("ada")
    faults = [Fault(Mail, "send", ConnectionError(), lost_reply=True)]
    return race(held_by_ada, *attempts, within="0 seconds", faults=faults, reaches=[TicketReturned, Refunded])


def test_two_buyers_against_the_deadline():
    two_buyers().exhaust()


def test_a_gateway_that_times_out():
    a_gateway_that_times_out().exhaust()


def test_a_declined_card_against_the_deadline():
    a_declined_card().exhaust()


def test_a_return_against_the_waiting_list_and_a_passer_by():
    a_return_and_a_rush().exhaust()


def test_a_double_click_and_a_change_of_mind():
    a_change_of_mind().exhaust()
