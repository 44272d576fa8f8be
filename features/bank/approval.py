"""The deadline for approval, and the agents' work list."""

from collections.abc import Mapping, MutableMapping
from contextlib import suppress

from attrs import frozen

from bounda_core import AlreadyCancelled, AlreadyExecuted, Projection, Reaction, Recorded, policy

from .transfers import ExpireTransfer, TransferApproved, TransferExpired, TransferRequested

APPROVAL_WINDOW = "24 hours"


@policy
def approval_deadline(event: TransferRequested, ctx: Reaction) -> None:
    if event.needs_approval:
        ctx.schedule(ctx.source, ExpireTransfer(), after=APPROVAL_WINDOW, command_id="expire")


@policy
def cancel_deadline(event: TransferApproved, ctx: Reaction) -> None:
    # The timer may have fired since the approval, or this policy may be running for the second time.
    with suppress(AlreadyExecuted, AlreadyCancelled):
        ctx.unschedule(ctx.source, "expire")


@frozen
class Pending:
    amount: int


AwaitingApproval = Projection("AwaitingApproval", row=Pending)


@AwaitingApproval.on
def enqueue(rows: MutableMapping[str, Pending], event: TransferRequested, recorded: Recorded) -> None:
    if event.needs_approval:
        rows[recorded.source.id] = Pending(event.amount)


@AwaitingApproval.on
def dequeue(rows: MutableMapping[str, Pending], event: TransferApproved | TransferExpired, recorded: Recorded) -> None:
    del rows[recorded.source.id]


@AwaitingApproval.query
def awaiting_approval(rows: Mapping[str, Pending], at_least: int = 0) -> list[str]:
    return [id for id, row in rows.items() if row.amount >= at_least]
