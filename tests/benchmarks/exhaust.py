"""How long `exhaust` takes as a race grows, and what pauses cost."""

from functools import partial

from attrs import evolve

from bounda_story._race.complete import exhaust as complete
from bounda_story._race.tally import Tally
from features.bank import test_races as bank
from features.orders import test_races as orders
from features.tickets import test_races as tickets

from . import box_office, ours
from .measure import in_turn

PAUSED = [tickets.two_buyers, tickets.a_gateway_that_times_out, tickets.a_return_and_a_rush, tickets.a_change_of_mind]
PAUSED += [orders.card_against_transfer, bank.approval_against_request]
# How many, and whether only after a read: none, the default, and interruptions=1.
PAUSES = [(0, False), (1, True), (1, False)]


def exhaust(folder):
    for count in (2, 3):
        [seconds] = in_turn(lambda count=count: ours.transfers_with_two_approvals_each(count).exhaust(), rounds=3)
        yield f"exhaust on {count} transfers with two approvals each: {seconds:.1f} s (limit 60 s)"
    [seconds] = in_turn(lambda: box_office.independent(20).exhaust(), rounds=3)
    yield f"exhaust on 20 independent attempts: {seconds:.2f} s"
    for name, build in box_office.RACES.items():
        [seconds] = in_turn(lambda build=build: build().exhaust(max_states=10**7), rounds=3)
        yield f"exhaust on {name}: {seconds:.2f} s"
    yield from with_pauses()


def with_pauses():
    """A row for each example race that is large enough to time."""
    for build in PAUSED:
        plan = build()._plan
        none, default, any_call = in_turn(*[partial(search, plan, *pauses) for pauses in PAUSES], rounds=1)
        yield (
            f"exhaust on {build.__name__}: {none:.2f} s with no pause, {default / none:.1f}x that by default, "
            f"{any_call / none:.1f}x with interruptions=1 (target 5x)"
        )


def search(plan, pauses, after_reads_only):
    plan = evolve(plan, pauses=pauses, pauses_after_reads_only=after_reads_only)
    complete.exhaust(plan, Tally(None), 200_000)
