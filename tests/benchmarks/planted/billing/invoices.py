"""An invoice has one charge under way at a time. After a decline it is tried again, and after three written off."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Context, Event, Rejection

from .subscriptions import CENT, NEVER

MOST_DECLINES = 3
GRACE = timedelta(days=3)


@frozen
class Bill:
    subscription: str
    customer: str
    amount: Decimal
    dated: datetime


@frozen
class PayNow(Command): ...


@frozen
class Refund(Command):
    amount: Decimal


@frozen
class Issue(Command):
    bill: Bill


@frozen
class RecordCharge(Command):
    charge: str | None  # None if the card was declined.


@frozen
class RetryCharge(Command): ...


@frozen
class Void(Command): ...


@frozen
class Issued(Event):
    bill: Bill


@frozen
class ChargeRequested(Event):
    bill: Bill


@frozen
class Paid(Event):
    bill: Bill
    charge: str


@frozen
class Declined(Event):
    bill: Bill
    retry_at: datetime


@frozen
class WrittenOff(Event):
    bill: Bill


@frozen
class Voided(Event): ...


@frozen
class RefundGranted(Event):
    charge: str
    amount: Decimal


@frozen
class NotPayable(Rejection): ...


@frozen
class NotRefundable(Rejection): ...


@frozen
class Claim:
    status: Literal["new", "charging", "overdue", "paid", "void", "written off"] = "new"
    bill: Bill = Bill("", "", Decimal(0), NEVER)
    declines: int = 0
    retry_at: datetime = NEVER
    charge: str = ""
    refunded: Decimal = Decimal(0)


Invoice = Aggregate("Invoice", initial=Claim)


@Invoice.decide
def issue(state: Claim, command: Issue) -> list[Issued | ChargeRequested]:
    return [Issued(command.bill), ChargeRequested(command.bill)] if state.status == "new" else []


@Invoice.decide
def pay_now(state: Claim, command: PayNow) -> ChargeRequested | NotPayable:
    return ChargeRequested(state.bill) if state.status == "overdue" else NotPayable()


@Invoice.decide
def retry_charge(state: Claim, command: RetryCharge, ctx: Context) -> ChargeRequested | None:
    return ChargeRequested(state.bill) if state.status == "overdue" and ctx.now >= state.retry_at else None


@Invoice.decide
def record_charge(
    state: Claim, command: RecordCharge, ctx: Context
) -> Paid | Declined | WrittenOff | RefundGranted | None:
    if state.status != "charging":  # It was voided meanwhile.
        return RefundGranted(command.charge, state.bill.amount) if command.charge else None
    if command.charge:
        return Paid(state.bill, command.charge)
    return Declined(state.bill, ctx.now + GRACE) if state.declines + 1 < MOST_DECLINES else WrittenOff(state.bill)


@Invoice.decide
def void(state: Claim, command: Void) -> Voided | None:
    return Voided() if state.status in ("charging", "overdue") else None


@Invoice.decide
def refund(state: Claim, command: Refund) -> RefundGranted | NotRefundable:
    amount = command.amount
    if state.status != "paid" or not Decimal(amount).is_finite():
        return NotRefundable()
    if not CENT <= amount <= state.bill.amount - state.refunded or amount != round(amount, 2):
        return NotRefundable()
    return RefundGranted(state.charge, amount)


@Invoice.evolve
def collecting(state: Claim, event: Issued | ChargeRequested | Declined | Paid) -> Claim:
    match event:
        case Issued():
            return Claim(bill=event.bill)
        case ChargeRequested():
            return evolve(state, status="charging")
        case Declined():
            return evolve(state, status="overdue", declines=state.declines + 1, retry_at=event.retry_at)
        case Paid():
            return evolve(state, status="paid", charge=event.charge)


@Invoice.evolve
def given_up(state: Claim, event: WrittenOff | Voided) -> Claim:
    return evolve(state, status="void" if isinstance(event, Voided) else "written off")


@Invoice.evolve
def refund_granted(state: Claim, event: RefundGranted) -> Claim:
    return evolve(state, refunded=state.refunded + event.amount)
