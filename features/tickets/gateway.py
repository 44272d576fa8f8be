"""Charging and refunding cards. The gateway may be down, or take the money and then time out."""

from typing import Protocol

from bounda_core import Reaction, Retry, Service, policy

from .payments import AbandonCharge, ChargeRequested, NoteCharge, NoteDecline, NoteRefund, RefundDue


class CardDeclined(Exception):
    pass


class CardGateway(Protocol):
    def charge(self, booking: str, customer: str, cents: int, key: str) -> str:
        """Charges once for each key. Gives the id of the charge."""

    def refund(self, booking: str, key: str) -> None:
        """Pays back the booking's charge, if it has one, once for each key."""


Gateway = Service("Gateway", CardGateway)
OUTAGE = (ConnectionError, TimeoutError)


@policy(retry=Retry(attempts=2, wait="1 minute", on=OUTAGE), lane="payments")
def charge_card(event: ChargeRequested, ctx: Reaction) -> None:
    try:
        charge_id = ctx[Gateway].charge(ctx.source.id, event.customer, event.cents, key=ctx.idempotency_key)
    except CardDeclined:
        ctx.send(ctx.source, NoteDecline())
    except OUTAGE:
        if not ctx.last_attempt:
            raise
        ctx.send(ctx.source, AbandonCharge())
    else:
        ctx.send(ctx.source, NoteCharge(charge_id))


@policy(retry=Retry(attempts=4, wait="5 minutes", on=OUTAGE), lane="payments")
def refund_card(event: RefundDue, ctx: Reaction) -> None:
    ctx[Gateway].refund(ctx.source.id, key=ctx.idempotency_key)
    ctx.send(ctx.source, NoteRefund())
