"""Paying by card, as the order sees it. The money itself moves in `payments.py`."""

from decimal import Decimal

from attrs import evolve, frozen

from bounda_core import Command, Event, Rejection

from .orders import NotPayable, Order, OrderPaid, OrderState


@frozen
class PayByCard(Command):
    pass


@frozen
class ConfirmPayment(Command):
    charge_id: str


@frozen
class DeclinePayment(Command):
    pass


@frozen
class AbandonPayment(Command):
    pass


@frozen
class NoteRefund(Command):
    pass


@frozen
class PaymentRequested(Event):
    amount: Decimal


@frozen
class CardCharged(Event):
    charge_id: str


@frozen
class PaymentDeclined(Event):
    pass


@frozen
class RefundDue(Event):
    pass


@frozen
class Refunded(Event):
    pass


@frozen
class CardInUse(Rejection):
    pass


@Order.decide
def pay_by_card(state: OrderState, command: PayByCard) -> PaymentRequested | NotPayable | CardInUse:
    if state.status != "placed":
        return NotPayable(state.status)
    return PaymentRequested(state.total) if state.card == "unused" else CardInUse()


@Order.decide
def confirm(state: OrderState, command: ConfirmPayment) -> list[CardCharged | OrderPaid | RefundDue]:
    # The order may have been cancelled, or paid in another way, while the card was being charged.
    return [CardCharged(command.charge_id), OrderPaid() if state.status == "placed" else RefundDue()]


@Order.decide
def decline(state: OrderState, command: DeclinePayment) -> PaymentDeclined:
    return PaymentDeclined()


@Order.decide
def abandon(state: OrderState, command: AbandonPayment) -> RefundDue:
    return RefundDue()


@Order.decide
def note_refund(state: OrderState, command: NoteRefund) -> Refunded:
    return Refunded()


@Order.evolve
def card_in_use(state: OrderState, event: PaymentRequested | CardCharged | RefundDue) -> OrderState:
    return evolve(state, card="in use")


@Order.evolve
def declined(state: OrderState, event: PaymentDeclined) -> OrderState:
    return evolve(state, card="unused")


@Order.evolve
def refunded(state: OrderState, event: Refunded) -> OrderState:
    return evolve(state, card="refunded")
