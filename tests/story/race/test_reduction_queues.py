"""What `exhaust` leaves out or works out must also hold for the queues of a concurrent lane."""

import os

import pytest

from bounda_core import Lane, ProcessManager, Retry
from bounda_story import Race
from tests.lab import lab

from . import test_reduction_random
from .random_races import BOXES, TICK, Box, Got, Jot, Outside, Put, RaceWithQueues, exhaust_each
from .test_reduction_limits import WRITE_FAILS, Scripted, lines, on, put, table
from .test_reduction_pauses import both, everything, read_then
from .test_reduction_random import Outcome, compare

# For a longer trial: QUEUE_SEEDS=500 RACE_MOVES=20000 pytest tests/story/race/test_reduction_queues.py
SEEDS = int(os.environ.get("QUEUE_SEEDS", "10"))
BATCH = 10
a, b, c = BOXES
WIDE = Lane("wide", concurrency=2)


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_exhaust_agrees_with_a_plain_search(first_seed):
    outcomes = []
    for seed in range(first_seed, first_seed + BATCH):
        try:
            outcomes.append(compare(RaceWithQueues(seed), lambda views, seed=seed: [views[seed % len(views)]]))
        except BaseException as error:
            error.add_note(f"The race is RaceWithQueues({seed}).")
            raise
    assert outcomes.count(Outcome.COMPARED) >= 3, outcomes


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_each_move_that_is_worked_out_leads_where_the_real_one_does(first_seed, checked_edges):
    exhaust_each(RaceWithQueues, range(first_seed, first_seed + BATCH), 60)
    assert len(checked_edges) > 100


def wide(boxes, work, **options):
    return on(boxes, work, lane=WIDE, **options)


def sign(ctx):
    ctx[Outside].write(ctx.source.id)


def keyed(key, work=lambda ctx: None):
    """A process manager that keeps the sources of its events, and the view of its instances."""
    manager = ProcessManager("Memory", initial=tuple, lane=WIDE)

    @manager.on(key=key)
    def remember(state, event: Got, ctx):
        work(ctx)
        return (*state, ctx.source.id)

    return lambda app: [app.process(manager, name) for name in "ab"], manager


def waiting_behind(app):
    return [(failure.source, failure.waiting) for failure in app.failures()]


def by_time(recorded):
    return "ab"[recorded.at.microsecond % 2]


def by_position(recorded):
    return None if recorded.source == c else "ab"[recorded.position % 2]


RACES = {
    "two queues that share only a fake": Scripted(lines, wide([a, b], sign), waiting=[a, b]),
    "a later command whose queue overtakes": Scripted(lines, wide([a, b], sign), waiting=[a], attempts=put(b)),
    "two sources that share only a process": Scripted(*keyed(lambda recorded: "a"), attempts=put(a, b)),
    "a key that depends on the time": Scripted(*keyed(by_time), attempts=put(a, b), within=TICK),
    "a key that depends on the position": Scripted(*keyed(by_position), attempts=put(a, b, c)),
    "a key that decides which queues can overtake": Scripted(
        lines, keyed(by_time, sign)[1], attempts=put(a, b), within=TICK
    ),
    "a crash that only puts events in their queues": Scripted(
        waiting_behind,
        wide([a], sign, retry=Retry(2, TICK)),
        waiting=[a, a, b],
        always=True,
        faults=[WRITE_FAILS],
        redeliveries=1,
    ),
    "a fault that blocks one queue": Scripted(lines, wide([a, b], sign), waiting=[a, a, b], faults=[WRITE_FAILS]),
    "a retry that another queue passes": Scripted(
        lines,
        wide([a, b], sign, retry=Retry(2, TICK)),
        waiting=[a],
        attempts=put(b),
        faults=[WRITE_FAILS],
        at_rest=[lambda app: not app.failures()],
    ),
    "a crash that differs from a delivery only in what is queued": Scripted(
        lines, wide([a, b], lambda ctx: ctx[Outside].lines.append(ctx.source.id)), waiting=[a, b], redeliveries=1
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_exhaust_agrees_with_a_plain_search_at_the_limit_of_a_reduction(name):
    assert compare(RACES[name], lambda views: views[-2:]) is Outcome.COMPARED


def count_lines(ctx):
    before = len(ctx[Outside].lines)
    ctx[Outside].write((ctx.source.id, "begins"))
    ctx[Outside].lines.append((ctx.source.id, before))


def count_lines_but_for_c(ctx):
    return ctx[Outside].lines.append("c") if ctx.source == c else count_lines(ctx)


def read_and_copy(ctx):
    ctx.send(c, Jot(ctx.state(c)))


RACES_WITH_PAUSES = {
    "another queue between a read and a send": Scripted(
        everything, wide([a, b], read_and_copy), waiting=[a, b], interruptions=None, redeliveries=1
    ),
    "the next event of the paused queue": Scripted(
        everything, wide([a], read_and_copy), waiting=[a, a], interruptions=None
    ),
    "a lane that pauses have filled": Scripted(
        lines, wide(BOXES, count_lines_but_for_c), waiting=BOXES, interruptions=2
    ),
    "a resumption that changes the places of the queues": Scripted(
        lines, wide([a], read_then(sign)), waiting=[a, b, a], interruptions=1, always=True
    ),
    "two cursors that share a lane": Scripted(
        lines,
        wide([a], count_lines),
        keyed(lambda recorded: recorded.source.id if recorded.source == a else None, count_lines)[1],
        waiting=[a, b],
        interruptions=2,
    ),
    "one queue that waits for the projections, and one that does not": Scripted(
        lines,
        table(lambda rows, recorded: None)[1],
        on([a], both(lambda ctx: ctx.send(b, Put(0)), lambda ctx: ctx[Outside].write("main"))),
        wide([a, b], sign, name="y"),
        waiting=[a],
        interruptions=1,
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", RACES_WITH_PAUSES)
def test_exhaust_agrees_with_a_plain_search_at_the_limit_of_a_rule_for_pauses(name, checked_edges, monkeypatch):
    monkeypatch.setattr(test_reduction_random, "MOST_MOVES", 20_000)
    assert compare(RACES_WITH_PAUSES[name], lambda views: views[-1:]) is Outcome.COMPARED
    assert checked_edges


def test_queues_that_have_nothing_in_common_are_not_multiplied():
    boxes = [Box.ref(f"box-{number}") for number in range(6)]
    check_then_act = wide(boxes, lambda ctx: ctx.send(ctx.source, Put(1, ctx.state(ctx.source))))
    assert Race(lab(Box, check_then_act), attempts=put(*boxes)).exhaust(max_states=200).complete
