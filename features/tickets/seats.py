"""One seat: who holds it, who has bought it, and who waits for it."""

from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Context

from .messages import (
    AlreadyListed,
    CheckoutStarted,
    ExpireHold,
    HoldExpired,
    HoldLapsed,
    HoldReleased,
    HoldSeat,
    IssueTicket,
    JoinedWaitingList,
    JoinWaitingList,
    ListSeat,
    NoNeedToWait,
    NotOnSale,
    NotYourHold,
    NotYourTicket,
    OfferSeat,
    PayForSeat,
    ReleaseHold,
    ReturnTicket,
    SeatHeld,
    SeatListed,
    SeatOffered,
    SeatTaken,
    TicketIssued,
    TicketReturned,
)


@frozen
class SeatState:
    status: Literal["unlisted", "free", "held", "paying", "sold"] = "unlisted"
    cents: int = 0
    booking: str | None = None
    customer: str | None = None
    bookings: int = 0
    line: tuple[str, ...] = ()

    @property
    def is_open(self) -> bool:
        # A seat that has just come free belongs to the line, though the offer may not have been made yet.
        return self.status == "free" and not self.line


Seat = Aggregate("Seat", initial=SeatState)


def next_booking(state: SeatState, ctx: Context) -> str:
    return f"{ctx.id}-{state.bookings + 1}"


@Seat.decide
def list_seat(state: SeatState, command: ListSeat) -> SeatListed | AlreadyListed:
    return SeatListed(command.cents) if state.status == "unlisted" else AlreadyListed()


@Seat.decide
def hold(state: SeatState, command: HoldSeat, ctx: Context) -> SeatHeld | NotOnSale | SeatTaken:
    if state.status == "unlisted":
        return NotOnSale()
    return SeatHeld(next_booking(state, ctx), command.customer) if state.is_open else SeatTaken()


@Seat.decide
def join(state: SeatState, command: JoinWaitingList) -> JoinedWaitingList | NotOnSale | NoNeedToWait:
    if state.status == "unlisted":
        return NotOnSale()
    if state.is_open or command.customer in (state.customer, *state.line):
        return NoNeedToWait()
    return JoinedWaitingList(command.customer)


@Seat.decide
def offer(state: SeatState, command: OfferSeat, ctx: Context) -> SeatOffered | None:
    if state.status == "free" and state.line:
        return SeatOffered(next_booking(state, ctx), state.line[0])
    return None


@Seat.decide
def expire(state: SeatState, command: ExpireHold) -> HoldExpired | None:
    # The timer of an earlier booking, or of one that has been paid, can fire before it is replaced or cancelled.
    return HoldExpired(command.booking) if state.booking == command.booking and state.status != "sold" else None


@Seat.decide
def release(state: SeatState, command: ReleaseHold) -> HoldReleased | None:
    return HoldReleased(command.booking) if state.booking == command.booking else None


@Seat.decide
def pay(state: SeatState, command: PayForSeat) -> CheckoutStarted | NotYourHold:
    if state.status != "held" or state.customer != command.customer:
        return NotYourHold()
    return CheckoutStarted(state.booking, command.customer, state.cents)


@Seat.decide
def issue(state: SeatState, command: IssueTicket) -> TicketIssued | HoldLapsed:
    return TicketIssued(command.booking, state.customer) if state.booking == command.booking else HoldLapsed()


@Seat.decide
def take_back(state: SeatState, command: ReturnTicket) -> TicketReturned | NotYourTicket:
    if state.status != "sold" or state.customer != command.customer:
        return NotYourTicket()
    return TicketReturned(state.booking)


@Seat.evolve
def listed(state: SeatState, event: SeatListed) -> SeatState:
    return SeatState("free", event.cents)


@Seat.evolve
def held(state: SeatState, event: SeatHeld | SeatOffered) -> SeatState:
    line = tuple(customer for customer in state.line if customer != event.customer)
    return SeatState("held", state.cents, event.booking, event.customer, state.bookings + 1, line)


@Seat.evolve
def joined(state: SeatState, event: JoinedWaitingList) -> SeatState:
    return evolve(state, line=(*state.line, event.customer))


@Seat.evolve
def bought(state: SeatState, event: CheckoutStarted | TicketIssued) -> SeatState:
    return evolve(state, status="sold" if isinstance(event, TicketIssued) else "paying")


@Seat.evolve
def freed(state: SeatState, event: HoldExpired | HoldReleased | TicketReturned) -> SeatState:
    return evolve(state, status="free", booking=None, customer=None)
