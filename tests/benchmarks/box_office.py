"""Races with a stateful service and a process manager."""

from contextlib import suppress

from attrs import evolve, frozen

from bounda_core import (
    Aggregate,
    AlreadyCancelled,
    AlreadyExecuted,
    Command,
    Domain,
    Event,
    ProcessManager,
    Projection,
    Rejection,
    Service,
    policy,
)
from bounda_story import Attempt, Race


@frozen
class Reserve(Command):
    who: str


@frozen
class Expire(Command):
    who: str


@frozen
class Pay(Command):
    who: str


@frozen
class Confirm(Command):
    who: str


@frozen
class Cancel(Command):
    who: str


@frozen
class Held(Event):
    who: str


@frozen
class Queued(Event):
    who: str


@frozen
class Paying(Event):
    who: str


@frozen
class Sold(Event):
    who: str


@frozen
class Freed(Event):
    who: str


@frozen
class Refused(Rejection):
    pass


@frozen
class SeatState:
    who: str | None = None
    status: str = "free"
    line: tuple[str, ...] = ()


Seat = Aggregate("Seat", initial=SeatState)


def freed(state):
    return [Freed(state.who), *map(Held, state.line[:1])]


@Seat.decide
def reserve(state, command: Reserve) -> Held | Queued:
    return Held(command.who) if state.status == "free" else Queued(command.who)


@Seat.decide
def expire(state, command: Expire) -> list[Freed | Held]:
    return freed(state) if state.who == command.who and state.status != "sold" else []


@Seat.decide
def pay(state, command: Pay) -> Paying | Refused:
    return Paying(command.who) if (state.who, state.status) == (command.who, "held") else Refused()


@Seat.decide
def confirm(state, command: Confirm) -> Sold | Refused:
    return Sold(command.who) if (state.who, state.status) == (command.who, "paying") else Refused()


@Seat.decide
def cancel(state, command: Cancel) -> list[Freed | Held] | Refused:
    return freed(state) if state.who == command.who else Refused()


@Seat.evolve
def changed(state, event: Held | Queued | Paying | Sold | Freed):
    match event:
        case Held(who):
            return SeatState(who, "held", state.line[1:])
        case Queued(who):
            return evolve(state, line=(*state.line, who))
        case Freed():
            return SeatState(line=state.line)
    return evolve(state, status=type(event).__name__.lower())


Statuses = Projection("Statuses", row=str)


@Statuses.on
def show(rows, event: Held | Sold | Freed, recorded):
    rows[recorded.source.id] = type(event).__name__


@policy
def deadline(event: Held, ctx):
    ctx.schedule(ctx.source, Expire(event.who), after="10 minutes", command_id="hold")


@policy
def cancel_deadline(event: Sold, ctx):
    with suppress(AlreadyExecuted, AlreadyCancelled):
        ctx.unschedule(ctx.source, "hold")


class Cards:
    def __init__(self):
        self.moved = {}

    def move(self, cents, key):
        self.moved.setdefault(key, cents)


Payments = Service("Payments", Cards)
Purchase = ProcessManager("Purchase", initial=bool)


def buyer(recorded):
    return f"{recorded.source.id}/{recorded.event.who}"


@Purchase.on(key=buyer)
def charge(paid, event: Paying, ctx):
    ctx[Payments].move(100, ctx.idempotency_key)
    with suppress(Refused):
        ctx.send(ctx.source, Confirm(event.who))
    return True


@Purchase.on(key=buyer, starts=False)
def refund(paid, event: Freed, ctx):
    ctx[Payments].move(-100, ctx.idempotency_key)
    ctx.complete()
    return False


BoxOffice = Domain(
    "BoxOffice",
    aggregates=[Seat],
    projections=[Statuses],
    policies=[deadline, cancel_deadline],
    process_managers=[Purchase],
)


def race(seats, first, commands, within):
    def scene(story):
        story.provide(Payments, Cards())
        for seat in seats if first else ():
            story.given(seat, *first)

    def sold_seats_are_paid_for(app):
        return sum(app.services[Payments].moved.values()) == sum(100 for s in seats if app.state(s).status == "sold")

    attempts = [Attempt(seat, command) for seat in seats for command in commands]
    return Race(BoxOffice, given=scene, attempts=attempts, within=within, at_end=[sold_seats_are_paid_for])


def one_seat(count):
    commands = [Pay("ada"), Pay("bob"), Cancel("ada"), Reserve("cy")][:count]
    return race([Seat.ref("A1")], [Reserve("ada"), Reserve("bob")], commands, "11 minutes")


def independent(count, paying=False):
    seats = [Seat.ref(f"A{number}") for number in range(count)]
    return race(seats, [Reserve("ada")] * paying, [Pay("ada") if paying else Reserve("ada")], "0 seconds")


RACES = {
    "one seat, 1 attempt": lambda: one_seat(1),
    "one seat, 2 attempts": lambda: one_seat(2),
    "one seat, 3 attempts": lambda: one_seat(3),
    "one seat, 4 attempts": lambda: one_seat(4),
    "3 seats, each paid for": lambda: independent(3, paying=True),
    "6 seats, each reserved": lambda: independent(6),
}
