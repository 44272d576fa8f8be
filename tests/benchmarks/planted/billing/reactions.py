"""Timers, collection, and the calls to the card gateway and the mail server."""

from contextlib import suppress
from decimal import Decimal
from typing import Protocol

from bounda_core import AlreadyCancelled, AlreadyExecuted, ProcessManager, Reaction, Recorded, Retry, Service, policy

from . import invoices as i
from . import subscriptions as s
from .customers import CardChanged, Customer
from .receivables import unpaid


class CardGateway(Protocol):
    def charge(self, invoice: str, card: str | None, amount: Decimal, key: str) -> str | None:
        """Gives the id of the charge, or None if there is no card or it is declined."""

    def refund(self, charge: str, amount: Decimal, key: str) -> None: ...


class MailServer(Protocol):
    def remind(self, customer: str, invoice: str, key: str) -> None: ...


Gateway = Service("Gateway", CardGateway)
Mail = Service("Mail", MailServer)

HOURLY = Retry(attempts=3, wait="1 hour", on=TimeoutError)


def disarm(ctx: Reaction, timer: str) -> None:
    with suppress(AlreadyExecuted, AlreadyCancelled):
        ctx.unschedule(ctx.source, timer)


@policy
def keep_dates(event: s.Subscribed | s.PeriodStarted | s.Paused | s.Resumed | s.Ended, ctx: Reaction) -> None:
    match event:
        case s.Subscribed() | s.PeriodStarted():
            ctx.schedule(ctx.source, s.Renew(), at=event.renews_at, command_id="renew")
        case s.Paused():
            disarm(ctx, "renew")
            ctx.schedule(ctx.source, s.EndPause(), at=event.until, command_id="resume")
        case s.Resumed():
            disarm(ctx, "resume")
            ctx.schedule(ctx.source, s.Renew(), at=event.renews_at, command_id="renew")
        case s.Ended():
            disarm(ctx, "renew")


@policy
def retry_later(event: i.Declined, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, i.RetryCharge(), at=event.retry_at, command_id="retry")


@policy
def try_new_card(event: CardChanged, ctx: Reaction) -> None:
    if event.card is not None:
        for invoice in ctx.query(unpaid, ctx.source.id):
            with suppress(i.NotPayable):
                ctx.send(i.Invoice.ref(invoice), i.PayNow())


@policy(retry=HOURLY, lane="providers")
def collect(event: i.ChargeRequested, ctx: Reaction) -> None:
    card = ctx.state(Customer.ref(event.bill.customer)).card
    charge = ctx[Gateway].charge(ctx.source.id, card, event.bill.amount, key=ctx.idempotency_key)
    ctx.send(ctx.source, i.RecordCharge(charge))


@policy(retry=HOURLY, lane="providers")
def give_back(event: i.RefundGranted, ctx: Reaction) -> None:
    ctx[Gateway].refund(event.charge, event.amount, key=ctx.idempotency_key)


@policy(retry=Retry(attempts=2, wait="4 days", on=ConnectionError), lane="providers")
def remind(event: i.Declined, ctx: Reaction) -> None:
    ctx[Mail].remind(event.bill.customer, ctx.source.id, key=ctx.idempotency_key)


Open = tuple[str, ...]  # The open invoices of one subscription.
Collections: ProcessManager[Open] = ProcessManager("Collections", initial=tuple)


def by_subscription(recorded: Recorded[i.Paid | i.WrittenOff]) -> str:
    return recorded.event.bill.subscription


@Collections.on
def on_billed(invoices: Open, event: s.Billed, ctx: Reaction) -> Open:
    ctx.send(i.Invoice.ref(event.invoice), i.Issue(i.Bill(ctx.key, event.customer, event.amount, ctx.at)))
    return (*invoices, event.invoice)


@Collections.on(starts=False, key=by_subscription)
def on_closed(invoices: Open, event: i.Paid | i.WrittenOff, ctx: Reaction) -> Open:
    if isinstance(event, i.WrittenOff):
        ctx.send(s.Subscription.ref(ctx.key), s.Terminate())
    return tuple(invoice for invoice in invoices if invoice != ctx.source.id)


@Collections.on(starts=False)
def on_ended(invoices: Open, event: s.Ended, ctx: Reaction) -> Open:
    for invoice in invoices:
        ctx.send(i.Invoice.ref(invoice), i.Void())
    ctx.complete()
    return ()
