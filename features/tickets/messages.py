"""What a seat is told, what it records, and why it refuses. A booking is one customer's turn at one seat."""

from attrs import frozen

from bounda_core import Command, Event, Rejection


@frozen
class ListSeat(Command):
    cents: int


@frozen
class HoldSeat(Command):
    customer: str


@frozen
class JoinWaitingList(Command):
    customer: str


@frozen
class OfferSeat(Command):
    pass


@frozen
class ExpireHold(Command):
    booking: str


@frozen
class ReleaseHold(Command):
    booking: str


@frozen
class PayForSeat(Command):
    customer: str


@frozen
class IssueTicket(Command):
    booking: str


@frozen
class ReturnTicket(Command):
    customer: str


@frozen
class SeatListed(Event):
    cents: int


@frozen
class SeatHeld(Event):
    booking: str
    customer: str


@frozen
class JoinedWaitingList(Event):
    customer: str


@frozen
class SeatOffered(Event):
    booking: str
    customer: str


@frozen
class HoldExpired(Event):
    booking: str


@frozen
class HoldReleased(Event):
    booking: str


@frozen
class CheckoutStarted(Event):
    booking: str
    customer: str
    cents: int


@frozen
class TicketIssued(Event):
    booking: str
    customer: str


@frozen
class TicketReturned(Event):
    booking: str


@frozen
class AlreadyListed(Rejection):
    pass


@frozen
class NotOnSale(Rejection):
    pass


@frozen
class SeatTaken(Rejection):
    pass


@frozen
class NoNeedToWait(Rejection):
    pass


@frozen
class NotYourHold(Rejection):
    pass


@frozen
class HoldLapsed(Rejection):
    pass


@frozen
class NotYourTicket(Rejection):
    pass
