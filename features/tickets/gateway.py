"""Charging and refunding cards. The gateway may be down, or take the money and then time out."""

from typing import Protocol

from bounda_core import AsyncReaction, Lane, Retry, Service, policy

from .payments import AbandonCharge, ChargeRequested, NoteCharge, NoteDecline, NoteRefund, RefundDue


class CardDeclined(Exception):
    pass


class CardGateway(Protocol):
    async def charge(self, booking: str, customer: str, cents: int, key: str) -> str:
        """Charges once for each key. Gives the id of the charge."""

    async def refund(self, booking: str, key: str) -> None:
        """Pays back the booking's charge, if it has one, once for each key."""


Gateway = Service("Gateway", CardGateway)
# The gateway is slow, so many bookings are served at once. A booking's refund still waits for its own charge.
Payments = Lane("payments", concurrency=32)
OUTAGE = (ConnectionError, TimeoutError)


@policy(retry=Retry(attempts=2, wait="1 minute", on=OUTAGE), lane=Payments)
async def charge_card(event: ChargeRequested, ctx: AsyncReaction) -> None:
    try:
        charge_id = await ctx[Gateway].charge(ctx.source.id, event.customer, event.cents, key=ctx.idempotency_key)
    except CardDeclined:
        await ctx.send(ctx.source, NoteDecline())
    except OUTAGE:
        if not ctx.last_attempt:
            raise
        await ctx.send(ctx.source, AbandonCharge())
    else:
        await ctx.send(ctx.source, NoteCharge(charge_id))


@policy(retry=Retry(attempts=4, wait="5 minutes", on=OUTAGE), lane=Payments)
async def refund_card(event: RefundDue, ctx: AsyncReaction) -> None:
    await ctx[Gateway].refund(ctx.source.id, key=ctx.idempotency_key)
    await ctx.send(ctx.source, NoteRefund())
