"""Deadlines, texts, and the process that keeps a parcel's door and its code in step with it."""

from contextlib import suppress
from typing import Protocol

from attrs import evolve, frozen

from bounda_core import (
    AlreadyCancelled,
    AlreadyExecuted,
    NotScheduled,
    ProcessManager,
    Reaction,
    Retry,
    Service,
    policy,
)

from . import parcels as p
from .stations import Allocate, DoorAllocated, DoorJammed, NoRoom, Station, Vacate


class LockCloud(Protocol):
    def grant(self, station: str, door: int, parcel: str, key: str) -> int: ...

    def revoke(self, code: int) -> None: ...


class TextGateway(Protocol):
    def send(self, phone: str, text: str, key: str) -> None: ...


Locks = Service("Locks", LockCloud)
Texts = Service("Texts", TextGateway)


@policy
def arm_drop_off(event: p.Routed, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, p.Expire(), at=event.drop_by, command_id="expire")


@policy
def arm_pickup(event: p.DroppedOff | p.Extended, ctx: Reaction) -> None:
    ctx.schedule(ctx.source, p.Remind(), at=event.until - p.NOTICE, command_id="remind")
    ctx.schedule(ctx.source, p.Expire(), at=event.until, command_id="expire")


@policy
def disarm(event: p.Closed, ctx: Reaction) -> None:
    for timer in ("remind", "expire"):
        with suppress(NotScheduled, AlreadyExecuted, AlreadyCancelled):
            ctx.unschedule(ctx.source, timer)


@policy(retry=Retry(attempts=3, wait="1 minute", on=ConnectionError), lane="texts")
def text_recipient(event: p.CodeActivated | p.Reminded, ctx: Reaction) -> None:
    if not event.phone:
        return
    news = f"code {event.code}" if isinstance(event, p.CodeActivated) else f"collect by {event.until.isoformat()}"
    ctx[Texts].send(event.phone, f"Parcel {ctx.source.id}: {news}", key=ctx.idempotency_key)


@frozen
class Held:
    station: str = ""
    code: int | None = None


Custody = ProcessManager("Custody", initial=Held, retry=Retry(attempts=4, wait="30 seconds", on=TimeoutError))


def without_code(held: Held, ctx: Reaction) -> Held:
    if held.code is not None:
        ctx[Locks].revoke(held.code)
    return evolve(held, code=None)


@Custody.on
def find_a_door(held: Held, event: p.Routed, ctx: Reaction) -> Held:
    if held.station:
        ctx.send(Station.ref(held.station), Vacate(ctx.key))
    ctx.send(Station.ref(event.station), Allocate(ctx.key, event.leg, event.size))
    return evolve(held, station=event.station)


@Custody.on(starts=False, key=lambda recorded: recorded.event.parcel)
def pass_on(held: Held, event: DoorAllocated | NoRoom | DoorJammed, ctx: Reaction) -> Held:
    if isinstance(event, DoorJammed):
        ctx.send(p.Parcel.ref(ctx.key), p.Reroute(event.leg))
    else:
        door = event.door if isinstance(event, DoorAllocated) else None
        ctx.send(p.Parcel.ref(ctx.key), p.AssignDoor(event.leg, door))
    return held


@Custody.on(starts=False)
def issue_code(held: Held, event: p.CodeRequested, ctx: Reaction) -> Held:
    without_code(held, ctx)
    code = ctx[Locks].grant(held.station, event.door, ctx.key, key=ctx.idempotency_key)
    ctx.send(ctx.source, p.ActivateCode(event.serial, code))
    return evolve(held, code=code)


@Custody.on(starts=False)
def lock_out(held: Held, event: p.BecameOverdue, ctx: Reaction) -> Held:
    return without_code(held, ctx)


@Custody.on(starts=False)
def hand_back_the_door(held: Held, event: p.Closed, ctx: Reaction) -> Held:
    held = without_code(held, ctx)
    ctx.send(Station.ref(held.station), Vacate(ctx.key))
    ctx.complete()
    return held
