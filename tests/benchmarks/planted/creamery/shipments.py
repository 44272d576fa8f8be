"""A shipment takes part of one lot to a customer. It must leave within a day of being picked."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Context, Event

from .lots import UNSET, Invalid, NotNow, weighable

LOADING = timedelta(days=1)
OPEN = ("planned", "picked")


@frozen
class PlanShipment(Command):
    customer: str
    lot: str
    kg: Decimal


@frozen
class Dispatch(Command): ...


@frozen
class CancelShipment(Command): ...


@frozen
class Pick(Command):
    use_by: datetime | None  # None if the lot refused.


@frozen
class MissTheTruck(Command): ...


@frozen
class RecallShipment(Command): ...


@frozen
class ShipmentPlanned(Event):
    customer: str
    lot: str
    kg: Decimal


@frozen
class Picked(Event):
    load_by: datetime


@frozen
class Dispatched(Event): ...


@frozen
class Stopped(Event):
    lot: str
    why: Literal["no stock", "cancelled", "too late", "recalled"]


@frozen
class RecallIssued(Event):
    customer: str
    lot: str


@frozen
class Load:
    status: Literal["unknown", "planned", "picked", "dispatched", "stopped", "recalled"] = "unknown"
    customer: str = ""
    lot: str = ""
    kg: Decimal = Decimal(0)
    load_by: datetime = UNSET


Shipment = Aggregate("Shipment", initial=Load)


@Shipment.decide
def plan(state: Load, command: PlanShipment) -> ShipmentPlanned | NotNow | Invalid:
    if state.status != "unknown":
        return NotNow(state.status)
    if not command.lot.strip():
        return Invalid("lot")
    return ShipmentPlanned(command.customer, command.lot, command.kg) if weighable(command.kg) else Invalid("kg")


@Shipment.decide
def pick(state: Load, command: Pick, ctx: Context) -> Picked | Stopped | None:
    if state.status != "planned":
        return None
    return Stopped(state.lot, "no stock") if command.use_by is None else Picked(min(ctx.now + LOADING, command.use_by))


@Shipment.decide
def dispatch(state: Load, command: Dispatch, ctx: Context) -> Dispatched | NotNow:
    return Dispatched() if state.status == "picked" and ctx.now < state.load_by else NotNow(state.status)


@Shipment.decide
def cancel(state: Load, command: CancelShipment) -> Stopped | NotNow:
    return Stopped(state.lot, "cancelled") if state.status in OPEN else NotNow(state.status)


@Shipment.decide
def miss_the_truck(state: Load, command: MissTheTruck) -> Stopped | None:
    return Stopped(state.lot, "too late") if state.status == "picked" else None


@Shipment.decide
def recall_shipment(state: Load, command: RecallShipment) -> RecallIssued | Stopped | None:
    if state.status == "dispatched":
        return RecallIssued(state.customer, state.lot)
    return Stopped(state.lot, "recalled") if state.status in OPEN else None


@Shipment.evolve
def moved(state: Load, event: ShipmentPlanned | Picked | Dispatched | Stopped | RecallIssued) -> Load:
    match event:
        case ShipmentPlanned(customer, lot, kg):
            return Load("planned", customer, lot, kg)
        case Picked(load_by):
            return evolve(state, status="picked", load_by=load_by)
        case Dispatched():
            return evolve(state, status="dispatched")
        case Stopped():
            return evolve(state, status="stopped")
        case RecallIssued():
            return evolve(state, status="recalled")
