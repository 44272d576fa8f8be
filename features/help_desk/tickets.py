"""A ticket is running, paused or stalled."""

from datetime import datetime, timedelta
from typing import Literal

from attrs import frozen

from bounda_core import Aggregate, Command, Context, Event, Rejection

STALLS_AFTER = timedelta(hours=1)


@frozen
class OpenTicket(Command):
    subject: str


@frozen
class PauseTicket(Command):
    pass


@frozen
class ResumeTicket(Command):
    pass


@frozen
class MarkStalled(Command):
    pass


@frozen
class TicketOpened(Event):
    subject: str
    stalls_at: datetime


@frozen
class TicketPaused(Event):
    pass


@frozen
class TicketResumed(Event):
    stalls_at: datetime


@frozen
class TicketStalled(Event):
    pass


@frozen
class WrongStatus(Rejection):
    status: str


@frozen
class TicketState:
    status: Literal["new", "running", "paused", "stalled"] = "new"
    stalls_at: datetime | None = None


Ticket = Aggregate("Ticket", initial=TicketState)


@Ticket.decide
def open_ticket(state: TicketState, command: OpenTicket, ctx: Context) -> TicketOpened | WrongStatus:
    if state.status != "new":
        return WrongStatus(state.status)
    return TicketOpened(command.subject, stalls_at=ctx.now + STALLS_AFTER)


@Ticket.decide
def pause(state: TicketState, command: PauseTicket) -> TicketPaused | WrongStatus:
    return TicketPaused() if state.status in ("running", "stalled") else WrongStatus(state.status)


@Ticket.decide
def resume(state: TicketState, command: ResumeTicket, ctx: Context) -> TicketResumed | WrongStatus:
    return TicketResumed(stalls_at=ctx.now + STALLS_AFTER) if state.status == "paused" else WrongStatus(state.status)


@Ticket.decide
def mark_stalled(state: TicketState, command: MarkStalled, ctx: Context) -> TicketStalled | None:
    # After a pause and a resume, the old timer can fire before the policy replaces it. So the state decides.
    return TicketStalled() if state.stalls_at is not None and ctx.now >= state.stalls_at else None


@Ticket.evolve
def started(state: TicketState, event: TicketOpened | TicketResumed) -> TicketState:
    return TicketState("running", event.stalls_at)


@Ticket.evolve
def stopped(state: TicketState, event: TicketPaused | TicketStalled) -> TicketState:
    return TicketState("paused" if isinstance(event, TicketPaused) else "stalled")
