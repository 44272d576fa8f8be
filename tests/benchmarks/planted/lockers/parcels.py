"""A parcel is routed to a station, stored there, and collected or taken back. Each routing starts a new leg."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Context, Event, Rejection

from .stations import Size

DROP_OFF, STORAGE, NOTICE = timedelta(days=1), timedelta(days=3), timedelta(hours=12)
MAX_EXTRA_DAYS, MAX_TRIES = 4, 3
UNSET = datetime(1970, 1, 1, tzinfo=UTC)

Outcome = Literal["collected", "taken back", "cancelled", "lapsed"]
Status = Literal["unknown", "routing", "stranded", "expected", "stored", "overdue", Outcome]
ON_THE_WAY = ("routing", "stranded", "expected")


@frozen
class Announce(Command):
    station: str
    size: Size
    phone: str | None


@frozen
class Redirect(Command):
    station: str


@frozen
class Cancel(Command): ...


@frozen
class DropOff(Command): ...


@frozen
class Collect(Command):
    code: int


@frozen
class Extend(Command):
    days: int


@frozen
class TakeBack(Command): ...


@frozen
class AssignDoor(Command):
    leg: int
    door: int | None


@frozen
class Reroute(Command):
    leg: int


@frozen
class ActivateCode(Command):
    serial: int
    code: int


@frozen
class Remind(Command): ...


@frozen
class Expire(Command): ...


@frozen
class Announced(Event):
    size: Size
    phone: str | None


@frozen
class Routed(Event):
    leg: int
    station: str
    size: Size
    drop_by: datetime


@frozen
class DoorAssigned(Event):
    door: int | None


@frozen
class DroppedOff(Event):
    until: datetime


@frozen
class CodeRequested(Event):
    serial: int
    door: int


@frozen
class CodeActivated(Event):
    code: int
    phone: str | None


@frozen
class WrongCode(Event): ...


@frozen
class Extended(Event):
    days: int
    until: datetime


@frozen
class Reminded(Event):
    until: datetime
    phone: str | None


@frozen
class BecameOverdue(Event): ...


@frozen
class Closed(Event):
    outcome: Outcome


@frozen
class NotNow(Rejection):
    status: str


@frozen
class Invalid(Rejection):
    field: str


@frozen
class Journey:
    status: Status = "unknown"
    size: Size = Size.SMALL
    phone: str | None = None
    leg: int = 0
    station: str = ""
    door: int | None = None
    deadline: datetime = UNSET
    extra_days: int = 0
    reminded: datetime | None = None
    serial: int = 0
    code: int | None = None
    tries: int = 0


Parcel = Aggregate("Parcel", initial=Journey)


def next_leg(state: Journey, station: str, now: datetime) -> Routed:
    return Routed(state.leg + 1, station, state.size, now + DROP_OFF)


def new_code(state: Journey) -> CodeRequested:
    assert state.door is not None
    return CodeRequested(state.serial + 1, state.door)


@Parcel.decide
def announce(state: Journey, command: Announce, ctx: Context) -> list[Announced | Routed] | NotNow | Invalid:
    if state.status != "unknown":
        return NotNow(state.status)
    if not command.station.strip():
        return Invalid("station")
    return [Announced(command.size, command.phone), Routed(1, command.station, command.size, ctx.now + DROP_OFF)]


@Parcel.decide
def redirect(state: Journey, command: Redirect, ctx: Context) -> Routed | NotNow | Invalid:
    if state.status not in ON_THE_WAY:
        return NotNow(state.status)
    return next_leg(state, command.station, ctx.now) if command.station.strip() else Invalid("station")


@Parcel.decide
def reroute(state: Journey, command: Reroute, ctx: Context) -> Routed | None:
    if state.status == "expected" and command.leg == state.leg:
        return next_leg(state, state.station, ctx.now)
    return None


@Parcel.decide
def assign_door(state: Journey, command: AssignDoor) -> DoorAssigned | None:
    return DoorAssigned(command.door) if state.status == "routing" and command.leg == state.leg else None


@Parcel.decide
def cancel(state: Journey, command: Cancel) -> Closed | NotNow:
    return Closed("cancelled") if state.status in ON_THE_WAY else NotNow(state.status)


@Parcel.decide
def drop_off(state: Journey, command: DropOff, ctx: Context) -> list[DroppedOff | CodeRequested] | NotNow:
    if state.status != "expected":
        return NotNow(state.status)
    return [DroppedOff(ctx.now + STORAGE), new_code(state)]


@Parcel.decide
def activate_code(state: Journey, command: ActivateCode) -> CodeActivated | None:
    if state.status == "stored" and command.serial == state.serial:
        return CodeActivated(command.code, state.phone)
    return None


@Parcel.decide
def collect(state: Journey, command: Collect) -> list[Closed | WrongCode | CodeRequested] | NotNow:
    if state.code is None:
        return NotNow(state.status)
    if command.code == state.code:
        return [Closed("collected")]
    return [WrongCode(), new_code(state)] if state.tries + 1 >= MAX_TRIES else [WrongCode()]


@Parcel.decide
def extend(state: Journey, command: Extend, ctx: Context) -> list[Extended | CodeRequested] | NotNow | Invalid:
    if state.status not in ("stored", "overdue"):
        return NotNow(state.status)
    if not 0 < command.days <= MAX_EXTRA_DAYS - state.extra_days:
        return Invalid("days")
    extended = Extended(command.days, max(state.deadline, ctx.now) + timedelta(days=command.days))
    return [extended, new_code(state)] if state.status == "overdue" else [extended]


@Parcel.decide
def remind(state: Journey, command: Remind, ctx: Context) -> Reminded | None:
    due = state.status == "stored" and state.reminded != state.deadline and ctx.now >= state.deadline - NOTICE
    return Reminded(state.deadline, state.phone) if due else None


@Parcel.decide
def expire(state: Journey, command: Expire, ctx: Context) -> Closed | BecameOverdue | None:
    if ctx.now < state.deadline:
        return None
    if state.status in ON_THE_WAY:
        return Closed("lapsed")
    return BecameOverdue() if state.status == "stored" else None


@Parcel.decide
def take_back(state: Journey, command: TakeBack) -> Closed | NotNow:
    return Closed("taken back") if state.status == "overdue" else NotNow(state.status)


@Parcel.evolve
def travelled(state: Journey, event: Announced | Routed | DoorAssigned | DroppedOff | Closed) -> Journey:
    match event:
        case Announced(size, phone):
            return evolve(state, size=size, phone=phone)
        case Routed(leg, station, _, drop_by):
            return evolve(state, status="routing", leg=leg, station=station, door=None, deadline=drop_by)
        case DoorAssigned(door):
            return evolve(state, status="stranded" if door is None else "expected", door=door)
        case DroppedOff(until):
            return evolve(state, status="stored", deadline=until)
        case Closed(outcome):
            return evolve(state, status=outcome, code=None)


@Parcel.evolve
def waited(
    state: Journey, event: CodeRequested | CodeActivated | WrongCode | Extended | Reminded | BecameOverdue
) -> Journey:
    match event:
        case CodeRequested(serial):
            return evolve(state, serial=serial, code=None, tries=0)
        case CodeActivated(code):
            return evolve(state, code=code)
        case WrongCode():
            return evolve(state, tries=state.tries + 1)
        case Extended(days, until):
            return evolve(state, status="stored", deadline=until, extra_days=state.extra_days + days)
        case Reminded(until):
            return evolve(state, reminded=until)
        case BecameOverdue():
            return evolve(state, status="overdue", code=None)
