"""Mail has a lane of its own, so a slow server delays no deadline and no payment."""

from typing import Protocol

from bounda_core import Reaction, Retry, Service, policy

from .messages import SeatOffered, TicketIssued


class Mailer(Protocol):
    def send(self, to: str, subject: str, key: str) -> None:
        """Sends once for each key."""


Mail = Service("Mail", Mailer)
PATIENTLY = Retry(attempts=3, wait="2 minutes", on=ConnectionError)


@policy(retry=PATIENTLY, lane="mail")
def mail_offer(event: SeatOffered, ctx: Reaction) -> None:
    ctx[Mail].send(event.customer, f"Seat {ctx.source.id} is free", key=ctx.idempotency_key)


@policy(retry=PATIENTLY, lane="mail")
def mail_ticket(event: TicketIssued, ctx: Reaction) -> None:
    ctx[Mail].send(event.customer, f"Your ticket {event.booking}", key=ctx.idempotency_key)
