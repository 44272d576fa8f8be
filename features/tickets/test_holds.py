from unittest.mock import ANY, call

from bounda_story import Stored

from .mail import Mail
from .messages import (
    AlreadyListed,
    ExpireHold,
    HoldExpired,
    HoldSeat,
    JoinWaitingList,
    ListSeat,
    NoNeedToWait,
    NotOnSale,
    NotYourHold,
    NotYourTicket,
    PayForSeat,
    ReturnTicket,
    SeatHeld,
    SeatListed,
    SeatOffered,
    SeatTaken,
)
from .seat_map import Spot, free_seats, spot
from .seats import Seat

seat = Seat.ref("A1")


def test_a_seat_is_on_sale_once_it_is_listed(story):
    story.when(seat, HoldSeat("ada")).rejected(NotOnSale)
    story.when(seat, JoinWaitingList("ada")).rejected(NotOnSale)
    story.when(seat, ListSeat(4_500)).then(seat, SeatListed(4_500)).query(spot, Spot(4_500, "free"), "A1")
    story.when(seat, ListSeat(1)).rejected(AlreadyListed)
    story.when(seat, JoinWaitingList("ada")).rejected(NoNeedToWait)


def test_a_seat_from_when_prices_were_whole_euros_can_be_held(story):
    story.given(seat, Stored("SeatListed", {"euros": 45}, version=1))
    story.when(seat, HoldSeat("ada")).then(seat, SeatHeld("A1-1", "ada")).query(spot, Spot(4_500, "held"), "A1")


def test_a_hold_keeps_others_out_for_ten_minutes(story):
    story.given(seat, SeatListed(4_500))
    story.when(seat, HoldSeat("ada")).then(seat, SeatHeld("A1-1", "ada")).query(free_seats, [])
    story.scheduled(seat, (ExpireHold("A1-1"), "2026-01-01T00:10:00Z"))
    story.when(seat, HoldSeat("bob")).rejected(SeatTaken)
    story.when(seat, PayForSeat("bob")).rejected(NotYourHold)
    story.when(seat, ReturnTicket("ada")).rejected(NotYourTicket)
    story.advance("10 minutes").then(seat, HoldExpired("A1-1")).query(free_seats, ["A1"])
    story.when(seat, PayForSeat("ada")).rejected(NotYourHold)


def test_nobody_slips_in_before_the_offer_is_made(story):
    story.stub(Mail).given(seat, SeatListed(4_500), HoldSeat("ada"), JoinWaitingList("bob"), JoinWaitingList("cy"))
    story.hold().advance("10 minutes").fire(seat, "hold")
    story.when(seat, HoldSeat("dee")).rejected(SeatTaken)
    story.release().then(seat, HoldExpired("A1-1"), SeatOffered("A1-2", "bob")).state(seat, line=("cy",))
    story.called(Mail, call.send("bob", "Seat A1 is free", key=ANY))
