"""Charging and refunding cards through a provider that may be slow, or down, or take the money and then time out."""

from decimal import Decimal
from typing import Protocol

from bounda_core import Reaction, Retry, Service, policy

from .cards import AbandonPayment, ConfirmPayment, DeclinePayment, NoteRefund, PaymentRequested, RefundDue


class CardDeclined(Exception):
    pass


class PaymentProvider(Protocol):
    def charge(self, order_id: str, amount: Decimal, key: str) -> str:
        """Charges once for each key. Gives the id of the charge."""

    def refund(self, order_id: str, key: str) -> None:
        """Pays back all that was charged for the order, if anything was."""


Payments = Service("Payments", PaymentProvider)
OUTAGE = (ConnectionError, TimeoutError)


# The customer is waiting, so there is only one more try. In a lane of its own, a slow provider delays no deadline.
@policy(retry=Retry(attempts=2, wait="1 minute", on=OUTAGE), lane="payments")
def take_payment(event: PaymentRequested, ctx: Reaction) -> None:
    try:
        charge_id = ctx[Payments].charge(ctx.source.id, event.amount, key=ctx.idempotency_key)
    except CardDeclined:
        ctx.send(ctx.source, DeclinePayment())
    except OUTAGE:
        if not ctx.last_attempt:
            raise
        # Nobody knows whether the money was taken, so it is paid back in any case.
        ctx.send(ctx.source, AbandonPayment())
    else:
        ctx.send(ctx.source, ConfirmPayment(charge_id))


# If this one is parked, somebody must look at it: the money is the customer's.
@policy(retry=Retry(attempts=5, wait="1 minute", factor=4, on=OUTAGE), lane="payments")
def pay_back(event: RefundDue, ctx: Reaction) -> None:
    ctx[Payments].refund(ctx.source.id, key=ctx.idempotency_key)
    ctx.send(ctx.source, NoteRefund())
