"""A lot. The two best bidders stand; the best gets the offer, and the other a second chance if that lapses."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Context, ContextKey

from . import messages as m

CurrentUser = ContextKey("CurrentUser", str)

LONGEST_AUCTION = timedelta(days=30)
QUIET_TIME = timedelta(minutes=10)
TIME_TO_PAY = timedelta(hours=24)
NEVER = datetime.min.replace(tzinfo=UTC)
NO_TERMS = m.Terms(0)


@frozen
class Sale:
    status: Literal["new", "open", "offered", "sold", "settled", "unsold", "withdrawn"] = "new"
    seller: str = ""
    terms: m.Terms = NO_TERMS
    deadline: datetime = NEVER  # To bid while open, and to pay while offered.
    bids_placed: int = 0
    standing: tuple[m.Bid, ...] = ()  # The best first.
    second_chance: bool = False
    paying: bool = False
    winner: m.Bid | None = None

    def takes_bids(self, now: datetime) -> bool:
        return self.status == "open" and now < self.deadline

    def is_beaten_by(self, amount: int) -> bool:
        return amount > self.standing[0].amount if self.standing else amount >= self.terms.opening


Lot = Aggregate("Lot", initial=Sale)
Outcome = m.Offered | m.OfferLapsed | m.BidEnded | m.LotUnsold


def offer(state: Sale, bids: tuple[m.Bid, ...], now: datetime) -> list[Outcome]:
    if bids and bids[0].amount >= (state.terms.reserve or 0):
        return [m.Offered(bids[0], now + TIME_TO_PAY, second_chance=state.status == "offered")]
    return [*(m.BidEnded(bid) for bid in bids), m.LotUnsold()]


def lapse(state: Sale, now: datetime, declined: bool) -> list[Outcome]:
    """A winner who does not pay loses the deposit. A second chance is free to refuse."""
    ended = m.BidEnded(state.standing[0], deposit_kept=not state.second_chance)
    return [m.OfferLapsed(declined), ended, *offer(state, state.standing[1:], now)]


def payout(state: Sale) -> m.PayoutDue:
    assert state.winner is not None
    return m.PayoutDue(state.seller, state.winner.amount - state.winner.amount // 10)


@Lot.decide
def list_lot(state: Sale, command: m.ListLot, ctx: Context) -> m.LotListed | m.InvalidListing | m.NotNow:
    if state.status != "new":
        return m.NotNow()
    if not command.seller or command.terms.opening <= 0 or command.closes_at.tzinfo is None:
        return m.InvalidListing()
    if not ctx.now < command.closes_at <= ctx.now + LONGEST_AUCTION:
        return m.InvalidListing()
    return m.LotListed(ctx.id, command.seller, command.terms, command.closes_at)


@Lot.decide
def place_bid(state: Sale, command: m.PlaceBid, ctx: Context) -> m.BidPlaced | m.BidTooLow | m.NotAllowed | m.NotNow:
    if not state.takes_bids(ctx.now):
        return m.NotNow()
    if ctx[CurrentUser] in ("", state.seller):
        return m.NotAllowed()
    if not state.is_beaten_by(command.amount):
        return m.BidTooLow()
    return m.BidPlaced(m.Bid(state.bids_placed + 1, ctx[CurrentUser], command.amount))


@Lot.decide
def accept_bid(state: Sale, command: m.AcceptBid, ctx: Context) -> list[m.BidAccepted | m.BidEnded | m.ClosingExtended]:
    bid = command.bid
    if not state.takes_bids(ctx.now) or not state.is_beaten_by(bid.amount):
        return [m.BidEnded(bid)]
    runner_up = [other for other in state.standing if other.bidder != bid.bidder][:1]
    ended = [m.BidEnded(other) for other in state.standing if other not in runner_up]
    extended = [m.ClosingExtended(ctx.now + QUIET_TIME)] if state.deadline - ctx.now < QUIET_TIME else []
    return [m.BidAccepted(bid), *ended, *extended]


@Lot.decide
def withdraw_lot(state: Sale, command: m.WithdrawLot, ctx: Context) -> m.LotWithdrawn | m.NotAllowed | m.NotNow:
    if state.status != "open" or state.standing:
        return m.NotNow()
    return m.LotWithdrawn() if ctx[CurrentUser] == state.seller else m.NotAllowed()


@Lot.decide
def close_lot(state: Sale, command: m.CloseLot, ctx: Context) -> list[Outcome]:
    if state.status != "open" or ctx.now < state.deadline:
        return []
    return offer(state, state.standing, ctx.now)


@Lot.decide
def pay(state: Sale, command: m.Pay, ctx: Context) -> m.PaymentStarted | m.NotAllowed | m.NotNow:
    if state.status != "offered" or state.paying or ctx.now >= state.deadline:
        return m.NotNow()
    return m.PaymentStarted(state.standing[0]) if ctx[CurrentUser] == state.standing[0].bidder else m.NotAllowed()


@Lot.decide
def decline_offer(state: Sale, command: m.DeclineOffer, ctx: Context) -> list[Outcome] | m.NotAllowed | m.NotNow:
    if state.status != "offered" or state.paying:
        return m.NotNow()
    return lapse(state, ctx.now, declined=True) if ctx[CurrentUser] == state.standing[0].bidder else m.NotAllowed()


@Lot.decide
def expire_offer(state: Sale, command: m.ExpireOffer, ctx: Context) -> list[Outcome]:
    if state.status != "offered" or ctx.now < state.deadline:
        return []
    return lapse(state, ctx.now, declined=False)


@Lot.decide
def record_payment(
    state: Sale, command: m.RecordPayment
) -> list[m.LotSold | m.BidEnded | m.PaymentDeclined | m.RefundDue]:
    in_time = state.status == "offered" and state.standing[0] == command.bid
    if command.charge is None:
        return [m.PaymentDeclined()] if in_time else []
    if not in_time:
        return [m.RefundDue(command.charge)]
    return [m.LotSold(command.bid), *(m.BidEnded(bid, deposit_kept=bid == command.bid) for bid in state.standing)]


@Lot.decide
def confirm_receipt(state: Sale, command: m.ConfirmReceipt, ctx: Context) -> m.PayoutDue | m.NotAllowed | m.NotNow:
    if state.status != "sold" or state.winner is None:
        return m.NotNow()
    return payout(state) if ctx[CurrentUser] == state.winner.bidder else m.NotAllowed()


@Lot.decide
def assume_receipt(state: Sale, command: m.AssumeReceipt) -> m.PayoutDue | None:
    return payout(state) if state.status == "sold" else None


@Lot.evolve
def bidding(state: Sale, event: m.LotListed | m.BidPlaced | m.BidAccepted | m.BidEnded | m.ClosingExtended) -> Sale:
    match event:
        case m.LotListed():
            return Sale("open", event.seller, event.terms, event.closes_at)
        case m.BidPlaced():
            return evolve(state, bids_placed=event.bid.number)
        case m.BidAccepted():
            return evolve(state, standing=(event.bid, *state.standing))
        case m.BidEnded():
            return evolve(state, standing=tuple(bid for bid in state.standing if bid != event.bid))
        case m.ClosingExtended():
            return evolve(state, deadline=event.closes_at)


@Lot.evolve
def offered(state: Sale, event: m.Offered) -> Sale:
    return evolve(state, status="offered", deadline=event.pay_by, second_chance=event.second_chance)


@Lot.evolve
def payment_moved(state: Sale, event: m.PaymentStarted | m.PaymentDeclined | m.OfferLapsed) -> Sale:
    return evolve(state, paying=isinstance(event, m.PaymentStarted))


@Lot.evolve
def ending(state: Sale, event: m.LotSold | m.PayoutDue | m.LotUnsold | m.LotWithdrawn | m.RefundDue) -> Sale:
    match event:
        case m.LotSold():
            return evolve(state, status="sold", winner=event.bid, paying=False)
        case m.PayoutDue():
            return evolve(state, status="settled")
        case m.LotUnsold():
            return evolve(state, status="unsold")
        case m.LotWithdrawn():
            return evolve(state, status="withdrawn")
        case m.RefundDue():
            return state
