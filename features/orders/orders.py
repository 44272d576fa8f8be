"""Placing and paying for an order."""

from datetime import timedelta
from decimal import Decimal
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Event, Reaction, Rejection, policy

Status = Literal["new", "placed", "paid", "cancelled"]


@frozen
class Line:
    item: str
    quantity: int
    price: Decimal


@frozen
class PlaceOrder(Command):
    customer: str
    lines: tuple[Line, ...]
    pay_within: timedelta = timedelta(minutes=30)


@frozen
class PayOrder(Command):
    pass


@frozen
class CancelUnpaidOrder(Command):
    pass


@frozen
class OrderPlaced(Event):
    customer: str
    total: Decimal
    pay_within: timedelta = timedelta(minutes=30)


@frozen
class OrderPaid(Event):
    pass


@frozen
class OrderCancelled(Event):
    pass


@frozen
class AlreadyPlaced(Rejection):
    pass


@frozen
class EmptyOrder(Rejection):
    pass


@frozen
class NoTimeToPay(Rejection):
    pass


@frozen
class NotPayable(Rejection):
    status: Status


@frozen
class OrderState:
    status: Status = "new"
    total: Decimal = Decimal(0)
    card: Literal["unused", "in use", "refunded"] = "unused"


Order = Aggregate("Order", initial=OrderState)


@Order.decide
def place(state: OrderState, command: PlaceOrder) -> OrderPlaced | AlreadyPlaced | EmptyOrder | NoTimeToPay:
    if state.status != "new":
        return AlreadyPlaced()
    if not command.lines:
        return EmptyOrder()
    if command.pay_within <= timedelta():
        return NoTimeToPay()
    total = sum((line.quantity * line.price for line in command.lines), Decimal(0))
    return OrderPlaced(command.customer, total, command.pay_within)


@Order.decide
def pay(state: OrderState, command: PayOrder) -> OrderPaid | NotPayable:
    return OrderPaid() if state.status == "placed" else NotPayable(state.status)


@Order.decide
def cancel_unpaid(state: OrderState, command: CancelUnpaidOrder) -> OrderCancelled | None:
    return OrderCancelled() if state.status == "placed" else None


@Order.evolve
def placed(state: OrderState, event: OrderPlaced) -> OrderState:
    return OrderState("placed", event.total)


@Order.evolve
def closed(state: OrderState, event: OrderPaid | OrderCancelled) -> OrderState:
    return evolve(state, status="paid" if isinstance(event, OrderPaid) else "cancelled")


@policy
def payment_deadline(event: OrderPlaced, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, CancelUnpaidOrder(), after=event.pay_within, command_id="unpaid")
