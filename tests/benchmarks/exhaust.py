"""`exhaust` against the first release's, and on races that were out of its reach."""

import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from attrs import evolve

from bounda_story._race.complete import exhaust as complete
from bounda_story._race.tally import Tally
from features.bank import test_races as bank
from features.orders import test_races as orders
from features.tickets import test_races as tickets

from . import box_office, ours
from .measure import in_turn

ROOT = Path(__file__).parents[2]
RELEASE = "f3974f6"
# How many times each race is run.
COMPARED = {"one seat, 1 attempt": 5, "one seat, 2 attempts": 5, "one seat, 3 attempts": 3, "one seat, 4 attempts": 1}
COMPARED |= {"3 seats, each paid for": 3, "6 seats, each reserved": 1}
PAUSED = [tickets.two_buyers, tickets.a_gateway_that_times_out, tickets.a_return_and_a_rush, tickets.a_change_of_mind]
PAUSED += [orders.card_against_transfer, bank.approval_against_request]
# How many, and whether only after a read: none, the default, and interruptions=1.
PAUSES = [(0, False), (1, True), (1, False)]


def released_source(folder):
    try:
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    return folder / "src"


def cpu_seconds(source, name):
    environment = os.environ | {"PYTHONPATH": str(source)}
    return float(subprocess.check_output([sys.executable, "-P", box_office.__file__, name], env=environment))


def exhaust(folder):
    for count in (2, 3):
        [seconds] = in_turn(lambda count=count: ours.transfers_with_two_approvals_each(count).exhaust(), rounds=3)
        yield f"exhaust on {count} transfers with two approvals each: {seconds:.1f} s (limit 60 s)"
    [seconds] = in_turn(lambda: box_office.independent(20).exhaust(), rounds=3)
    yield f"exhaust on 20 independent attempts: {seconds:.2f} s"
    yield from with_pauses()
    if (released := released_source(folder)) is None:
        yield f"exhaust against the release: skipped, because git cannot give commit {RELEASE} here"
        return
    for name, rounds in COMPARED.items():
        pairs = [(cpu_seconds(ROOT / "src", name), cpu_seconds(released, name)) for _ in range(rounds)]
        now, then = map(statistics.median, zip(*pairs, strict=True))
        yield f"exhaust on {name}: {now:.2f} s, the release {then:.2f} s: {then / now:.1f}x as fast (target 10x)"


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
