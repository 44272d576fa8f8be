"""Deadlines, deposits, and the money that moves outside."""

from contextlib import suppress
from typing import Protocol

from bounda_core import AlreadyCancelled, AlreadyExecuted, ProcessManager, Reaction, Recorded, Retry, Service, policy

from . import messages as m
from .lots import Lot
from .wallets import EndHold, InsufficientFunds, PlaceHold, Wallet, Withdrawn


class CardGateway(Protocol):
    def charge(self, holder: str, amount: int, key: str) -> str | None:
        """Gives the id of the charge, or None if the card is declined."""

    def refund(self, charge: str, key: str) -> None: ...


class BankTransfers(Protocol):
    def pay(self, payee: str, amount: int, key: str) -> None: ...


Cards = Service("Cards", CardGateway)
Bank = Service("Bank", BankTransfers)

PATIENTLY = Retry(attempts=3, wait="10 hours", on=ConnectionError)


def cancel(ctx: Reaction, timer: str) -> None:
    with suppress(AlreadyExecuted, AlreadyCancelled):
        ctx.unschedule(ctx.source, timer)


@policy
def keep_deadlines(
    event: m.LotListed | m.ClosingExtended | m.LotWithdrawn | m.Offered | m.LotSold | m.PayoutDue, ctx: Reaction
) -> None:
    match event:
        case m.LotListed() | m.ClosingExtended():
            ctx.schedule(ctx.source, m.CloseLot(), at=event.closes_at, command_id="close")
        case m.LotWithdrawn():
            cancel(ctx, "close")
        case m.Offered():
            ctx.schedule(ctx.source, m.ExpireOffer(), at=event.pay_by, command_id="pay")
        case m.LotSold():
            cancel(ctx, "pay")
            ctx.schedule(ctx.source, m.AssumeReceipt(), after="7 days", command_id="receipt")
        case m.PayoutDue():
            cancel(ctx, "receipt")


@policy(retry=PATIENTLY, lane="money")
def take_payment(event: m.PaymentStarted, ctx: Reaction) -> None:
    bid = event.bid
    charge = ctx[Cards].charge(bid.bidder, bid.amount - bid.deposit, key=ctx.idempotency_key)
    ctx.send(Lot.ref(ctx.source.id), m.RecordPayment(bid, charge))


@policy(retry=PATIENTLY, lane="money")
def give_back(event: m.RefundDue, ctx: Reaction) -> None:
    ctx[Cards].refund(event.charge, key=ctx.idempotency_key)


@policy(retry=PATIENTLY, lane="money")
def pay_out(event: m.PayoutDue | Withdrawn, ctx: Reaction) -> None:
    ctx[Bank].pay(event.payee, event.amount, key=ctx.idempotency_key)


Escrow = ProcessManager("Escrow", initial=bool)  # One for each bid. Its state: whether a deposit is held.


def hold_id(lot: str, bid: m.Bid) -> str:
    return f"{lot}-{bid.number}"


def by_bid(recorded: Recorded[m.BidPlaced | m.BidEnded]) -> str:
    return hold_id(recorded.source.id, recorded.event.bid)


@Escrow.on(starts=True, key=by_bid)
def hold_deposit(held: bool, event: m.BidPlaced, ctx: Reaction) -> bool:
    wallet = Wallet.ref(event.bid.bidder)
    try:
        ctx.send(wallet, PlaceHold(ctx.key, event.bid.deposit))
    except InsufficientFunds:
        ctx.complete()
        return False
    ctx.send(ctx.source, m.AcceptBid(event.bid))
    return True


@Escrow.on(starts=False, key=by_bid)
def end_deposit(held: bool, event: m.BidEnded, ctx: Reaction) -> bool:
    ctx.send(Wallet.ref(event.bid.bidder), EndHold(ctx.key, keep=event.deposit_kept))
    ctx.complete()
    return False
