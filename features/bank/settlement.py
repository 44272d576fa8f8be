"""Moving the money of an approved transfer: check for fraud, debit, credit, and refund if the credit fails."""

from typing import Protocol

from attrs import frozen

from bounda_core import ProcessManager, Reaction, Service

from .accounts import Account, Credit, Debit, Debited, InsufficientFunds, NoSuchAccount, Refund
from .transfers import (
    CompleteTransfer,
    FailTransfer,
    Transfer,
    TransferApproved,
    TransferExpired,
    TransferRequested,
)


class FraudChecker(Protocol):
    def is_suspicious(self, payee: str, amount: int) -> bool: ...


FraudCheck = Service("FraudCheck", FraudChecker)


@frozen
class Payment:
    payer: str = ""
    payee: str = ""
    amount: int = 0


Settlement = ProcessManager("Settlement", initial=Payment)


@Settlement.on
def on_requested(state: Payment, event: TransferRequested, ctx: Reaction) -> Payment:
    payment = Payment(event.payer, event.payee, event.amount)
    if not event.needs_approval:
        collect(payment, ctx)
    return payment


@Settlement.on(starts=False)
def on_approved(state: Payment, event: TransferApproved, ctx: Reaction) -> Payment:
    collect(state, ctx)
    return state


@Settlement.on(starts=False)
def on_expired(state: Payment, event: TransferExpired, ctx: Reaction) -> Payment:
    ctx.complete()
    return state


@Settlement.on(starts=False, key=lambda recorded: recorded.event.transfer_id)
def on_debited(state: Payment, event: Debited, ctx: Reaction) -> Payment:
    transfer = Transfer.ref(event.transfer_id)
    try:
        ctx.send(Account.ref(state.payee), Credit(transfer.id, state.amount))
    except NoSuchAccount:
        ctx.send(Account.ref(state.payer), Refund(transfer.id, state.amount))
        ctx.send(transfer, FailTransfer("no such payee"))
    else:
        ctx.send(transfer, CompleteTransfer())
    ctx.complete()
    return state


def collect(payment: Payment, ctx: Reaction) -> None:
    if ctx[FraudCheck].is_suspicious(payment.payee, payment.amount):
        give_up("suspected fraud", ctx)
        return
    try:
        ctx.send(Account.ref(payment.payer), Debit(ctx.source.id, payment.amount))
    except InsufficientFunds:
        give_up("insufficient funds", ctx)


def give_up(reason: str, ctx: Reaction) -> None:
    ctx.send(ctx.source, FailTransfer(reason))
    ctx.complete()
