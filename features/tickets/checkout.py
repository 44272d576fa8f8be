"""From the click on "pay" to a ticket, or to the money going back. There is one process for each booking."""

from attrs import frozen

from bounda_core import ProcessManager, Reaction, Recorded

from .messages import CheckoutStarted, HoldLapsed, IssueTicket, ReleaseHold, TicketReturned
from .payments import Charged, ChargeFailed, Payment, RequestCharge, RequestRefund
from .seats import Seat


@frozen
class Sale:
    seat: str = ""


Checkout = ProcessManager("Checkout", initial=Sale)


def booking_of(recorded: Recorded) -> str:
    return recorded.event.booking


@Checkout.on(key=booking_of)
def on_started(state: Sale, event: CheckoutStarted, ctx: Reaction) -> Sale:
    ctx.send(Payment.ref(ctx.key), RequestCharge(event.customer, event.cents))
    return Sale(ctx.source.id)


@Checkout.on(starts=False)
def on_charged(state: Sale, event: Charged, ctx: Reaction) -> Sale:
    try:
        ctx.send(Seat.ref(state.seat), IssueTicket(ctx.key))
    except HoldLapsed:
        pay_back(ctx)
    return state


@Checkout.on(starts=False)
def on_failed(state: Sale, event: ChargeFailed, ctx: Reaction) -> Sale:
    ctx.send(Seat.ref(state.seat), ReleaseHold(ctx.key))
    ctx.complete()
    return state


@Checkout.on(starts=False, key=booking_of)
def on_returned(state: Sale, event: TicketReturned, ctx: Reaction) -> Sale:
    pay_back(ctx)
    return state


def pay_back(ctx: Reaction) -> None:
    ctx.send(Payment.ref(ctx.key), RequestRefund())
    ctx.complete()
