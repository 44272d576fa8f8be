"""A small domain of water tanks, to which each test adds the subscribers that it needs."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from attrs import evolve, frozen

from bounda_core import (
    Aggregate,
    Command,
    ContextKey,
    Domain,
    Event,
    ProcessManager,
    Projection,
    Rejection,
    Service,
    policy,
)

ROOT = Path(__file__).parents[1]
START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
CAPACITY = 100
# A tank at this level cannot be emptied: its decide raises.
JAMMED = 13


def raises(error, text):
    return pytest.raises(error, match=re.escape(text))


@frozen
class Fill(Command):
    litres: int = 1


@frozen
class Drip(Command):
    drops: tuple[int, ...] = (1,)


@frozen
class Empty(Command):
    pass


@frozen
class Inspect(Command):
    pass


@frozen
class Filled(Event):
    litres: int = 1


@frozen
class Emptied(Event):
    litres: int


@frozen
class Inspected(Event):
    by: str


@frozen
class Overflow(Rejection):
    room: int


@frozen
class TankState:
    level: int = 0


Operator = ContextKey("Operator", str)
Siren = Service("Siren", object)
Tank = Aggregate("Tank", initial=TankState)
a, b = Tank.ref("a"), Tank.ref("b")


@Tank.decide
def fill(state, command: Fill) -> Filled | Overflow:
    room = CAPACITY - state.level
    return Overflow(room) if command.litres > room else Filled(command.litres)


@Tank.decide
def drip(state, command: Drip) -> list[Filled]:
    return [Filled(drop) for drop in command.drops]


@Tank.decide
def empty(state, command: Empty) -> Emptied | None:
    if state.level == JAMMED:
        raise OSError("the valve is jammed")
    return Emptied(state.level) if state.level else None


@Tank.decide
def inspect(state, command: Inspect, ctx) -> Inspected:
    return Inspected(ctx[Operator])


@Tank.evolve
def filled(state, event: Filled):
    return TankState(state.level + event.litres)


@Tank.evolve
def emptied(state, event: Emptied):
    return evolve(state, level=0)


@Tank.evolve
def inspected(state, event: Inspected):
    return state


Intake = Projection("Intake", row=int)


@Intake.on
def count(rows, event: Filled, recorded):
    rows[recorded.source.id] = rows.get(recorded.source.id, 0) + event.litres


@Intake.query
def intake(rows, id: str) -> int | None:
    return rows.get(id)


@Intake.query
def intakes(rows, at_least: int = 0) -> dict[str, int]:
    return {id: litres for id, litres in rows.items() if litres >= at_least}


@policy
def empty_in_an_hour(event: Filled, ctx):
    ctx.schedule(ctx.source, Empty(), after="1 hour", command_id="empty")


@policy
def sound_the_siren(event: Emptied, ctx):
    ctx[Siren](ctx.idempotency_key)


def lab(*parts):
    def of(cls):
        return [part for part in parts if isinstance(part, cls)]

    return Domain(
        "Lab",
        aggregates=[Tank, *of(Aggregate)],
        projections=of(Projection),
        policies=of(type(empty_in_an_hour)),
        process_managers=of(ProcessManager),
        context=[Operator],
    )


class Outage:
    """Raises when called, until `over` is set."""

    def __init__(self, error=ConnectionError):
        self.over, self.error = False, error

    def __call__(self, *arguments):
        if not self.over:
            raise self.error("the line is down")


Lab = lab(Intake, empty_in_an_hour)
