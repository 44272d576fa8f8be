"""A hold lasts ten minutes, and a seat that comes free is offered to whoever has waited longest."""

from contextlib import suppress

from bounda_core import AlreadyCancelled, AlreadyExecuted, Reaction, policy

from .messages import (
    ExpireHold,
    HoldExpired,
    HoldReleased,
    OfferSeat,
    SeatHeld,
    SeatOffered,
    TicketIssued,
    TicketReturned,
)


@policy
def hold_deadline(event: SeatHeld | SeatOffered, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, ExpireHold(event.booking), after="10 minutes", command_id="hold")


@policy
def cancel_hold_deadline(event: TicketIssued, ctx: Reaction) -> None:
    with suppress(AlreadyExecuted, AlreadyCancelled):
        ctx.unschedule(ctx.source, "hold")


@policy
def offer_to_next(event: HoldExpired | HoldReleased | TicketReturned, ctx: Reaction) -> None:
    ctx.send(ctx.source, OfferSeat())
