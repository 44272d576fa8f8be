"""The work to time, on bounda."""

from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event, ManualClock, Projection, policy
from bounda_story import Attempt, Race, Story
from features.bank.actors import CurrentActor, agent
from features.bank.approval import AwaitingApproval, approval_deadline, cancel_deadline
from features.bank.transfers import (
    ApproveTransfer,
    NotAwaitingApproval,
    RequestTransfer,
    Transfer,
    TransferApproved,
    TransferExpired,
    TransferRequested,
)

Approvals = Domain(
    "Approvals",
    aggregates=[Transfer],
    projections=[AwaitingApproval],
    policies=[approval_deadline, cancel_deadline],
    context=[CurrentActor],
)


def tell_expiry(story):
    transfer = Transfer.ref("t-1")
    story.clock("2026-01-01T09:00:00Z")
    story.when(transfer, RequestTransfer("ada", "bob", 50_000))
    story.then(transfer, TransferRequested("ada", "bob", 50_000, needs_approval=True))
    story.clock("2026-01-02T08:59:00Z")
    story.then(transfer)
    story.clock("2026-01-02T09:00:00Z")
    story.then(transfer, TransferExpired())
    story.provide(CurrentActor, agent("support-7"))
    story.when(transfer, ApproveTransfer())
    story.rejected(NotAwaitingApproval())


def expiry_story():
    with Story(Approvals) as story:
        tell_expiry(story)


def transfers_with_two_approvals_each(count):
    transfers = [Transfer.ref(f"t-{number}") for number in range(count)]

    def all_waiting(story):
        for transfer in transfers:
            story.given(transfer, RequestTransfer("ada", "bob", 50_000))

    def exactly_one_wins_each(app):
        return all(len(app.events(transfer)) == 2 for transfer in transfers)

    return Race(
        Approvals,
        given=all_waiting,
        attempts=[
            Attempt(transfer, ApproveTransfer(), {CurrentActor: agent(who)})
            for transfer in transfers
            for who in ("support-7", "support-9")
        ],
        within="25 hours",
        at_end=[exactly_one_wins_each],
        reaches=[TransferApproved, TransferExpired, NotAwaitingApproval],
    )


@frozen
class Add(Command):
    amount: int


@frozen
class Added(Event):
    amount: int


@frozen
class Total:
    value: int = 0


Meter = Aggregate("Meter", initial=Total)
Totals = Projection("Totals", row=Total)


@Meter.decide
def add(state, command: Add) -> Added:
    return Added(command.amount)


@Meter.evolve
def added(state, event: Added):
    return Total(state.value + event.amount)


@Totals.on
def count(rows, event: Added, recorded):
    id = recorded.source.id
    row = rows.get(id)
    rows[id] = Total(event.amount + (row.value if row else 0))


@Totals.query
def total(rows):
    return sum(row.value for row in rows.values())


@policy
def watch_for_large_amounts(event: Added, ctx):
    if event.amount > 1000:
        ctx.send(ctx.source, Add(-event.amount))


Meters = Domain("Meters", aggregates=[Meter], projections=[Totals], policies=[watch_for_large_amounts])


def commands(count, instances, store=None, drain=True):
    with App(Meters, store=store) as app:
        refs = [Meter.ref(str(number)) for number in range(instances)]
        for number in range(count):
            app.send(refs[number % instances], Add(1))
            if drain:
                app.process_until_idle()
        assert app.query(total) == (count if drain else 0)


def long_story(steps):
    with Story(Meters) as story:
        meter = Meter.ref("m")
        for _ in range(steps // 2):
            story.when(meter, Add(1)).then(meter, Added(1))


def pending_timers(count):
    app = App(Meters, clock=ManualClock("2026-01-01T00:00:00Z"))
    for number in range(count):
        app.schedule(Meter.ref("m"), Add(1), after=f"{number % 500 + 1} minutes")
        app.process_until_idle()
    app.clock.advance("1 day")
    assert app.process_until_idle() == count
