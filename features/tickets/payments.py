"""The money of one booking, under that booking's id. It moves in `gateway.py`."""

from typing import Literal

from attrs import frozen

from bounda_core import Aggregate, Command, Event


@frozen
class RequestCharge(Command):
    customer: str
    cents: int


@frozen
class NoteCharge(Command):
    charge_id: str


@frozen
class NoteDecline(Command):
    pass


@frozen
class AbandonCharge(Command):
    pass


@frozen
class RequestRefund(Command):
    pass


@frozen
class NoteRefund(Command):
    pass


@frozen
class ChargeRequested(Event):
    customer: str
    cents: int


@frozen
class Charged(Event):
    charge_id: str


@frozen
class ChargeFailed(Event):
    pass


@frozen
class RefundDue(Event):
    pass


@frozen
class Refunded(Event):
    pass


@frozen
class PaymentState:
    status: Literal["new", "charging", "charged", "failed", "refunding", "refunded"] = "new"


Payment = Aggregate("Payment", initial=PaymentState)


@Payment.decide
def request_charge(state: PaymentState, command: RequestCharge) -> ChargeRequested:
    return ChargeRequested(command.customer, command.cents)


@Payment.decide
def note_charge(state: PaymentState, command: NoteCharge) -> Charged | RefundDue | None:
    # After a crash the gateway is asked again, and may answer otherwise. The first answer that was noted stands.
    if state.status == "failed":
        return RefundDue()
    return Charged(command.charge_id) if state.status == "charging" else None


@Payment.decide
def note_decline(state: PaymentState, command: NoteDecline) -> ChargeFailed | None:
    return ChargeFailed() if state.status == "charging" else None


@Payment.decide
def abandon_charge(state: PaymentState, command: AbandonCharge) -> list[ChargeFailed | RefundDue]:
    # Nobody knows whether the money was taken, so it is paid back in any case.
    return [ChargeFailed(), RefundDue()] if state.status == "charging" else []


@Payment.decide
def request_refund(state: PaymentState, command: RequestRefund) -> RefundDue:
    return RefundDue()


@Payment.decide
def note_refund(state: PaymentState, command: NoteRefund) -> Refunded:
    return Refunded()


@Payment.evolve
def charging(state: PaymentState, event: ChargeRequested) -> PaymentState:
    return PaymentState("charging")


@Payment.evolve
def answered(state: PaymentState, event: Charged | ChargeFailed) -> PaymentState:
    return PaymentState("charged" if isinstance(event, Charged) else "failed")


@Payment.evolve
def paying_back(state: PaymentState, event: RefundDue | Refunded) -> PaymentState:
    return PaymentState("refunding" if isinstance(event, RefundDue) else "refunded")
