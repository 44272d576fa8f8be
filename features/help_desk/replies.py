"""Where the answer to a ticket is to go. That is personal data, so a customer can have it erased."""

from collections.abc import Mapping, MutableMapping
from typing import Annotated

from attrs import frozen

from bounda_core import Command, Event, Personal, Projection, Recorded

from .tickets import Ticket, TicketState

# It belongs to whoever the field `customer` beside it names, and is None once they are forgotten.
Email = Annotated[str | None, Personal("customer")]


@frozen
class AskForReply(Command):
    customer: str
    email: Email


@frozen
class ReplyRequested(Event):
    customer: str
    email: Email


@frozen
class Recipient:
    customer: str
    email: Email


@Ticket.decide
def ask_for_reply(state: TicketState, command: AskForReply) -> ReplyRequested:
    return ReplyRequested(command.customer, command.email)


@Ticket.evolve
def reply_requested(state: TicketState, event: ReplyRequested) -> TicketState:
    return state


Recipients = Projection("Recipients", row=Recipient)


@Recipients.on
def note_recipient(rows: MutableMapping[str, Recipient], event: ReplyRequested, recorded: Recorded) -> None:
    rows[recorded.source.id] = Recipient(event.customer, event.email)


@Recipients.query
def recipient(rows: Mapping[str, Recipient], ticket_id: str) -> Recipient | None:
    return rows.get(ticket_id)
