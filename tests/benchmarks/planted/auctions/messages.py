"""What a lot is told, what it records and why it refuses."""

from datetime import datetime

from attrs import frozen

from bounda_core import Command, Event, Rejection


@frozen
class Terms:
    opening: int
    reserve: int | None = None


@frozen
class Bid:
    number: int
    bidder: str
    amount: int

    @property
    def deposit(self) -> int:
        return self.amount // 2


@frozen
class ListLot(Command):
    seller: str
    terms: Terms
    closes_at: datetime


@frozen
class PlaceBid(Command):
    amount: int


@frozen
class WithdrawLot(Command): ...


@frozen
class Pay(Command): ...


@frozen
class DeclineOffer(Command): ...


@frozen
class ConfirmReceipt(Command): ...


@frozen
class AcceptBid(Command):
    bid: Bid


@frozen
class CloseLot(Command): ...


@frozen
class ExpireOffer(Command): ...


@frozen
class RecordPayment(Command):
    bid: Bid
    charge: str | None  # None if the card was declined.


@frozen
class AssumeReceipt(Command): ...


@frozen
class LotListed(Event):
    lot: str
    seller: str
    terms: Terms
    closes_at: datetime


@frozen
class BidPlaced(Event):
    bid: Bid


@frozen
class BidAccepted(Event):
    bid: Bid


@frozen
class BidEnded(Event):
    bid: Bid
    deposit_kept: bool = False


@frozen
class ClosingExtended(Event):
    closes_at: datetime


@frozen
class LotWithdrawn(Event): ...


@frozen
class LotUnsold(Event): ...


@frozen
class Offered(Event):
    bid: Bid
    pay_by: datetime
    second_chance: bool


@frozen
class OfferLapsed(Event):
    declined: bool


@frozen
class PaymentStarted(Event):
    bid: Bid


@frozen
class PaymentDeclined(Event): ...


@frozen
class RefundDue(Event):
    charge: str


@frozen
class LotSold(Event):
    bid: Bid


@frozen
class PayoutDue(Event):
    payee: str
    amount: int


@frozen
class InvalidListing(Rejection): ...


@frozen
class BidTooLow(Rejection): ...


@frozen
class NotAllowed(Rejection): ...


@frozen
class NotNow(Rejection): ...
