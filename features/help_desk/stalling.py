"""The timer that stalls a ticket, and the page that follows."""

from typing import Protocol

from bounda_core import Reaction, Service, policy

from .tickets import MarkStalled, TicketOpened, TicketResumed, TicketStalled


class Paging(Protocol):
    def page(self, ticket_id: str, idempotency_key: str) -> None: ...


Pager = Service("Pager", Paging)


@policy
def stall_timer(event: TicketOpened | TicketResumed, ctx: Reaction) -> None:
    # Under one id, a resume replaces the timer that is pending, or arms it again if it has run.
    ctx.schedule(ctx.source, MarkStalled(), at=event.stalls_at, command_id="stall")


@policy
def page_on_call(event: TicketStalled, ctx: Reaction) -> None:
    # A policy may run more than once for an event. The key lets the pager ignore the repeat.
    ctx[Pager].page(ctx.source.id, ctx.idempotency_key)
