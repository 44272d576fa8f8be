"""`exhaust` works out most moves in a pause without making them, and leaves out pauses that nobody could notice."""

import os

import pytest

from bounda_core import ProcessManager
from bounda_story import Attempt, Race
from tests.lab import lab

from .random_races import (
    BOXES,
    TICK,
    Box,
    Got,
    Outside,
    Put,
    RaceWithPauses,
    cancel,
    exhaust_each,
    guarded,
    keep_a_piece,
)
from .test_reduction_limits import TIME_FAILS, WRITE_FAILS, Scripted, lines, on, put, table
from .test_reduction_random import Outcome, compare

# For a longer trial: PAUSE_SEEDS=500 RACE_MOVES=20000 pytest tests/story/race/test_reduction_pauses.py
SEEDS = int(os.environ.get("PAUSE_SEEDS", "20"))
BATCH = 10
a, b, c = BOXES


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_each_move_that_is_worked_out_leads_where_the_real_one_does(first_seed, checked_edges):
    exhaust_each(RaceWithPauses, range(first_seed, first_seed + BATCH), 400)
    assert len(checked_edges) > 100


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_exhaust_agrees_with_a_plain_search(first_seed):
    outcomes = []
    for seed in range(first_seed, first_seed + BATCH):
        try:
            outcomes.append(compare(RaceWithPauses(seed), lambda views, seed=seed: [views[seed % len(views)]]))
        except BaseException as error:
            error.add_note(f"The race is RaceWithPauses({seed}).")
            raise
    assert outcomes.count(Outcome.COMPARED) >= 3, outcomes


def remembering(work):
    """A process manager that keeps what `work` gives for the event of a, and the view of that."""
    manager = ProcessManager("Memory", initial=tuple)

    @manager.on
    def remember(state, event: Got, ctx):
        return (*state, work(ctx)) if ctx.source == a and event.round == 0 else state

    return lambda app: app.process(manager, "a"), manager


def paused(view, *parts, **options):
    return Scripted(view, *parts, **{"waiting": [a], "interruptions": 1, **options})


def everything(app):
    return [(app.events(box), app.timers(box)) for box in BOXES], lines(app)


def both(first, second):
    return lambda ctx: (first(ctx), second(ctx))


def read_then(work):
    return both(lambda ctx: ctx.state(c), work)


def arm(box):
    return lambda ctx: ctx.schedule(box, Put(2), after="1 hour", command_id="t")


def write(line):
    return lambda ctx: ctx[Outside].write(line)


def note(box):
    return lambda ctx: ctx.send(box, Put(1))


def beside(work):
    return on([a], work, name="y", lane="side")


def arm_then_read(ctx):
    ctx.schedule(b, Put(2), at=ctx.at, command_id="t")
    ctx.send(c, Put(1, ctx.state(b)))


view_of_memory, sends_last = remembering(lambda ctx: ctx.send(b, Put(1)).version)
RACES = {
    "a piece of a fake that is read after the last call": paused(
        *remembering(lambda ctx: keep_a_piece(ctx, b, None)), beside(write(1))
    ),
    "the clock that is read after the last call": paused(
        *remembering(lambda ctx: (ctx.now, ctx.state(b), ctx.now)), within=TICK
    ),
    "a process that is seen before its state is stored": paused(
        lambda app: (view_of_memory(app), app.state(b)), sends_last, always=True
    ),
    "a process that an attempt reads before a later handler has ended": paused(
        lambda app: app.events(c), sends_last, attempts=[Attempt(c, lambda app: Put(1, view_of_memory(app)))]
    ),
    "a finally that looks at a fake": paused(
        everything, on([a], lambda ctx: guarded(ctx, b, None)), beside(write(1)), always=True, redeliveries=1
    ),
    "two events for one queue": paused(
        everything, on([a], both(note(b), note(b))), attempts=[Attempt(c, Put(1))], always=True
    ),
    "two timers for one instant": paused(
        lambda app: app.timers(), on([a], read_then(arm(b))), beside(arm(c)), attempts=[Attempt(c, Put(1))], always=True
    ),
    "a timer that is cancelled after the clock has moved": paused(
        everything, on([a], read_then(lambda ctx: cancel(ctx, b, None))), armed=TICK, within=TICK, always=True
    ),
    "a timer that waits for the main lane": paused(everything, on([a], arm_then_read)),
    "a timer that does not wait for a side lane": paused(everything, beside(arm_then_read)),
    "an event that waits for the projections": paused(
        lines,
        table(lambda rows, recorded: None)[1],
        on([a], both(lambda ctx: ctx.send(b, Put(0)), write("main"))),
        on([b], write("side"), name="y", lane="side"),
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_exhaust_agrees_with_a_plain_search_at_the_limit_of_a_rule(name, checked_edges):
    assert compare(RACES[name], lambda views: views[-2:]) is Outcome.COMPARED
    assert checked_edges


def test_replaying_a_pause_does_not_use_up_faults():
    def fail_either_way(ctx):
        try:
            ctx[Outside].time()
            ctx[Outside].write("fine")
        except OSError:
            ctx[Outside].lines.append("failed")

    def ask_the_time_after_a_pause(ctx):
        before, after = keep_a_piece(ctx, b, None)
        try:
            ctx[Outside].time()
        except OSError:
            ctx[Outside].lines.append((before, after))

    # The search first gets there with the fault of `time`, which the paused handler needs when it goes on.
    parts = on([a], ask_the_time_after_a_pause), beside(fail_either_way)
    race = paused(lines, *parts, faults=[TIME_FAILS, WRITE_FAILS], interruptions=None)
    views = set()
    race.race(lambda when, view: views.add(view)).exhaust()
    assert "['failed', (0, 1)]" in views


def test_the_default_pause_leaves_instances_that_have_nothing_in_common_apart():
    boxes = [Box.ref(f"box-{number}") for number in range(6)]
    check_then_act = on(boxes, lambda ctx: ctx.send(ctx.source, Put(1, ctx.state(ctx.source))))
    assert Race(lab(Box, check_then_act), attempts=put(*boxes)).exhaust(max_states=200).complete
