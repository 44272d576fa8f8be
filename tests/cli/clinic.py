"""A domain with rich values, a renamed event, and a projection that joins two aggregates."""

import enum
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4

from attrs import evolve, field, frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    Domain,
    Event,
    Projection,
    Service,
    SQLiteStore,
    policy,
    upcast,
)


class Urgency(enum.Enum):
    ROUTINE = 1
    URGENT = 2


class Fee:
    def __init__(self, text):
        self.amount = Decimal(text)

    def __str__(self):
        return str(self.amount)

    def __eq__(self, other):
        return isinstance(other, Fee) and other.amount == self.amount


@dataclass(frozen=True)
class Slot:
    at: datetime
    rooms: frozenset[int]


@frozen
class Register(Command):
    name: str


@frozen
class Charge(Command):
    fee: Fee


@frozen
class Registered(Event):
    name: str


@frozen
class Charged(Event):
    fee: Fee


@frozen
class Booked(Event):
    patient: str
    slot: Slot
    urgency: Urgency
    notes: dict[str, tuple[float, ...]]
    code: UUID


@frozen
class Book(Command):
    booking: Booked


@frozen
class Note(Command):
    lines: deque[Slot]


@frozen
class Noted(Event):
    lines: deque[Slot]


@frozen
class Close(Command):
    pass


@frozen
class Closed(Event):
    by: str
    patient: str


@frozen
class VisitState:
    patient: str = ""
    open: bool = False
    token: UUID = field(factory=uuid4, eq=False)


Clerk, Pager = ContextKey("Clerk", str), Service("Pager", object)
Patient, Visit = Aggregate("Patient", initial=int), Aggregate("Visit", initial=VisitState)


@Patient.decide
def register(state, command: Register) -> Registered:
    return Registered(command.name)


@Patient.decide
def charge(state, command: Charge) -> Charged:
    return Charged(command.fee)


@Patient.evolve
def counted(state, event: Registered | Charged):
    if Path("evolve").exists():
        raise ZeroDivisionError("no patients")
    return state + 1


@Visit.decide
def book(state, command: Book) -> Booked:
    return command.booking


@Visit.decide
def note(state, command: Note) -> Noted:
    return Noted(command.lines)


@Visit.decide
def close(state, command: Close, ctx) -> Closed:
    return Closed(ctx[Clerk], state.patient)


@Visit.evolve
def changed(state, event: Booked | Noted | Closed):
    return evolve(state, patient=getattr(event, "patient", state.patient), open=not isinstance(event, Closed))


Agenda = Projection("Agenda", row=str)


@Agenda.on
def name(rows, event: Registered, recorded):
    rows[recorded.source.key] = event.name


@Agenda.on
def entry(rows, event: Booked, recorded):
    rows[recorded.source.key] = rows[f"Patient/{event.patient}"]


@policy
def close_later(event: Booked, ctx):
    ctx[Pager](event.patient)
    ctx.schedule(ctx.source, Close(), after="1 day", command_id="close", context={Clerk: "night shift"})


@policy
def bill(event: Closed, ctx):
    ctx.send(Patient.ref(event.patient), Charge(Fee("12.50")))


@upcast(Registered, version=1, name="Admitted")
def renamed(data):
    return {"name": data["called"]}


PARTS = {
    "aggregates": [Patient, Visit],
    "projections": [Agenda],
    "policies": [close_later, bill],
    "context": [Clerk],
    "upcasters": [renamed],
    "types": {Fee: (str, lambda text: Fee(text))},
}
Clinic = Domain("Clinic", **PARTS)
paged = []


def app(domain=Clinic, clock=None):
    return App(domain, store=SQLiteStore("clinic.db"), clock=clock, services={Pager: paged.append})


def made_in_a_function():
    return app(
        Domain("Clinic", **PARTS | {"policies": [close_later, policy(bill.function, name="local")]}, former=["bill"])
    )
