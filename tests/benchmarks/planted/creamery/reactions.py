"""Testing, stock, deadlines and recalls, and the process that gathers the parts of a blend."""

from contextlib import suppress
from datetime import datetime
from typing import Protocol

from attrs import evolve, frozen

from bounda_core import AlreadyCancelled, AlreadyExecuted, ProcessManager, Reaction, Recorded, Retry, Service, policy

from . import lots, shipments
from .lots import Lot, Taker
from .shipments import Shipment

AUTHORITY = "food safety authority"


class Laboratory(Protocol):
    def order_test(self, lot: str, sample: int, key: str) -> str: ...


class NoticeSender(Protocol):
    def send(self, to: str, lot: str, shipment: str, key: str) -> None: ...


Lab = Service("Lab", Laboratory)
Notices = Service("Notices", NoticeSender)


@policy(retry=Retry(attempts=3, wait="10 minutes", on=TimeoutError), lane="lab")
def order_test(event: lots.SampleTaken, ctx: Reaction) -> None:
    reference = ctx[Lab].order_test(ctx.source.id, event.sample, key=ctx.idempotency_key)
    ctx.send(ctx.source, lots.LogSample(event.sample, reference))


@policy
def await_result(event: lots.SampleLogged, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, lots.ChaseLab(event.reference), after=lots.LAB_TIME, command_id="chase")


@policy
def stop_chasing(event: lots.Cleared, ctx: Reaction) -> None:
    with suppress(AlreadyExecuted, AlreadyCancelled):
        ctx.unschedule(ctx.source, "chase")


@policy
def watch_use_by(event: lots.LotMade, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, lots.ExpireLot(), at=event.use_by, command_id="expire")


@policy
def reserve_stock(event: shipments.ShipmentPlanned, ctx: Reaction) -> None:
    ctx.send(Lot.ref(event.lot), lots.Draw(Taker("shipment", ctx.source.id), event.kg))


@policy
def pick_shipment(event: lots.Drawn | lots.DrawRefused, ctx: Reaction) -> None:
    if event.taker.kind == "shipment":
        ctx.send(Shipment.ref(event.taker.id), shipments.Pick(event.use_by if isinstance(event, lots.Drawn) else None))


@policy
def await_truck(event: shipments.Picked, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, shipments.MissTheTruck(), at=event.load_by, command_id="truck")


@policy
def restock(event: shipments.Stopped, ctx: Reaction) -> None:
    ctx.send(Lot.ref(event.lot), lots.PutBack(Taker("shipment", ctx.source.id)))


@policy
def spread_recall(event: lots.Recalled, ctx: Reaction) -> None:
    for taker in event.takers:
        if taker.kind == "lot":
            ctx.send(Lot.ref(taker.id), lots.Taint(ctx.source.id))
        else:
            ctx.send(Shipment.ref(taker.id), shipments.RecallShipment())


@policy(retry=Retry(attempts=3, wait="5 minutes", on=ConnectionError), lane="notices")
def give_notice(event: shipments.RecallIssued, ctx: Reaction) -> None:
    for part, to in (("customer", event.customer), ("authority", AUTHORITY)):
        ctx[Notices].send(to, event.lot, ctx.source.id, key=ctx.idempotency_key_for(part))


POLICIES = [
    order_test,
    await_result,
    stop_chasing,
    watch_use_by,
    reserve_stock,
    pick_shipment,
    await_truck,
    restock,
    spread_recall,
    give_notice,
]


@frozen
class Vat:
    waiting: tuple[str, ...] = ()
    drawn: tuple[tuple[str, datetime], ...] = ()
    refused: bool = False


Blending = ProcessManager("Blending", initial=Vat)


def blend_of(recorded: Recorded[lots.Drawn | lots.DrawRefused]) -> str | None:
    taker = recorded.event.taker
    return taker.id if taker.kind == "lot" else None


@Blending.on
def ask_for_parts(vat: Vat, event: lots.BlendStarted, ctx: Reaction) -> Vat:
    for part in event.parts:
        ctx.send(Lot.ref(part.lot), lots.Draw(Taker("lot", ctx.key), part.kg))
    return Vat(waiting=tuple(part.lot for part in event.parts))


@Blending.on(starts=False, key=blend_of)
def gather(vat: Vat, event: lots.Drawn | lots.DrawRefused, ctx: Reaction) -> Vat:
    vat = evolve(vat, waiting=tuple(lot for lot in vat.waiting if lot != ctx.source.id))
    if isinstance(event, lots.Drawn):
        vat = evolve(vat, drawn=(*vat.drawn, (ctx.source.id, event.use_by)))
    else:
        vat = evolve(vat, refused=True)
    if vat.waiting:
        return vat
    if vat.refused:
        for lot, _ in vat.drawn:
            ctx.send(Lot.ref(lot), lots.PutBack(event.taker))
    ctx.send(Lot.ref(ctx.key), lots.FinishBlend(None if vat.refused else min(use_by for _, use_by in vat.drawn)))
    ctx.complete()
    return vat
