"""The domain of the stores in format_2.sql and format_2_postgres.sql. Commit c68d0bb left them in mid-flight.

Every later release must open those, so they never change. For each parcel, `dispatch` had made its first three calls
and then failed. The one for "retrying" waits for its second attempt, and that for "parked" has used up both. Nobody has
had the event of "waiting". `Labels` failed on that of "parked", which was skipped, and has not yet passed it.
"""

from attrs import frozen

from bounda_core import Aggregate, Command, Domain, Event, ProcessManager, Projection, Retry, Service, policy


@frozen
class Post(Command):
    pass


@frozen
class Stamp(Command):
    text: str


@frozen
class Posted(Event):
    pass


@frozen
class Stamped(Event):
    text: str


Courier = Service("Courier", object)
Parcel = Aggregate("Parcel", initial=tuple)
Labels = Projection("Labels", row=int)
Tracking = ProcessManager("Tracking", initial=int)
labels = Labels.query(list)


@Parcel.decide
def post(state, command: Post) -> Posted:
    return Posted()


@Parcel.decide
def stamp(state, command: Stamp) -> Stamped:
    return Stamped(command.text)


@Parcel.evolve
def note(state, event: Posted | Stamped):
    return (*state, event.text) if isinstance(event, Stamped) else state


@Labels.on
def label(rows, event: Posted, recorded):
    assert recorded.source.id != "parked"
    rows[recorded.source.id] = 1


@policy(retry=Retry(attempts=2, wait="1 hour"))
def dispatch(event: Posted, ctx):
    ctx.send(ctx.source, Stamp("with an id"), command_id="first")
    ctx.send(ctx.source, Stamp(f"on day {ctx.now.day}"))
    ctx.schedule(ctx.source, Stamp(f"armed on day {ctx.now.day}"), after="1 week")
    ctx[Courier](ctx)
    ctx.send(ctx.source, Stamp("collected"))


@Tracking.on
def track(state, event: Posted | Stamped) -> int:
    return state + 1


Mail = Domain("Mail", aggregates=[Parcel], projections=[Labels], policies=[dispatch], process_managers=[Tracking])
