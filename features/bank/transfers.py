"""A transfer is requested, approved or expired, and then completed or failed."""

from typing import Literal

from attrs import frozen

from bounda_core import Aggregate, Command, Context, Event, Rejection

from .actors import CurrentActor

APPROVAL_THRESHOLD = 10_000


@frozen
class RequestTransfer(Command):
    payer: str
    payee: str
    amount: int


@frozen
class ApproveTransfer(Command):
    pass


@frozen
class ExpireTransfer(Command):
    pass


@frozen
class CompleteTransfer(Command):
    pass


@frozen
class FailTransfer(Command):
    reason: str


@frozen
class TransferRequested(Event):
    payer: str
    payee: str
    amount: int
    needs_approval: bool


@frozen
class TransferApproved(Event):
    approved_by: str


@frozen
class TransferExpired(Event):
    pass


@frozen
class TransferCompleted(Event):
    pass


@frozen
class TransferFailed(Event):
    reason: str


@frozen
class AlreadyRequested(Rejection):
    pass


@frozen
class InvalidAmount(Rejection):
    pass


@frozen
class NotPermitted(Rejection):
    actor: str


@frozen
class NotAwaitingApproval(Rejection):
    pass


@frozen
class TransferState:
    status: Literal["new", "awaiting", "approved", "expired", "completed", "failed"] = "new"


Transfer = Aggregate("Transfer", initial=TransferState)


@Transfer.decide
def request(state: TransferState, command: RequestTransfer) -> TransferRequested | AlreadyRequested | InvalidAmount:
    if state.status != "new":
        return AlreadyRequested()
    if command.amount <= 0:
        return InvalidAmount()
    return TransferRequested(command.payer, command.payee, command.amount, command.amount >= APPROVAL_THRESHOLD)


@Transfer.decide
def approve(
    state: TransferState, command: ApproveTransfer, ctx: Context
) -> TransferApproved | NotPermitted | NotAwaitingApproval:
    actor = ctx[CurrentActor]
    if actor.kind != "agent":
        return NotPermitted(actor.id)
    if state.status != "awaiting":
        return NotAwaitingApproval()
    return TransferApproved(approved_by=actor.id)


@Transfer.decide
def expire(state: TransferState, command: ExpireTransfer) -> TransferExpired | None:
    # The timer can fire after an approval, before the policy that cancels it has run.
    return TransferExpired() if state.status == "awaiting" else None


@Transfer.decide
def complete(state: TransferState, command: CompleteTransfer) -> TransferCompleted:
    return TransferCompleted()


@Transfer.decide
def fail(state: TransferState, command: FailTransfer) -> TransferFailed:
    return TransferFailed(command.reason)


@Transfer.evolve
def requested(state: TransferState, event: TransferRequested) -> TransferState:
    return TransferState("awaiting" if event.needs_approval else "approved")


@Transfer.evolve
def decided(state: TransferState, event: TransferApproved | TransferExpired) -> TransferState:
    return TransferState("approved" if isinstance(event, TransferApproved) else "expired")


@Transfer.evolve
def settled(state: TransferState, event: TransferCompleted | TransferFailed) -> TransferState:
    return TransferState("completed" if isinstance(event, TransferCompleted) else "failed")
