"""With faults, pauses, lanes and retries too, a search that copies and merges nothing must see nothing more."""

import itertools
from contextlib import suppress
from random import Random

import pytest

from bounda_core import ProcessManager, Retry, policy
from bounda_story import Attempt, Fault, Race
from bounda_story._race.moves import Strike
from bounda_story._race.runs.run import Run
from tests.lab import Drip, Fill, Filled, Intake, a, b, intake, lab
from tests.story.story.outside import Bills, Books

from .scenes import counted_as_run

MOST_MOVES = 4_000
ACTIONS = [
    lambda ctx, seen: seen.append(ctx.state(b).level),
    lambda ctx, seen: seen.append(ctx.query(intake, "b") or 0),
    lambda ctx, seen: seen.append(ctx.now.microsecond),
    lambda ctx, seen: seen.append(ctx[Bills].price(len(ctx[Bills].bills))),
    lambda ctx, seen: ctx[Bills].bill("a", sum(seen), key=ctx.idempotency_key),
    lambda ctx, seen: ctx[Bills].bill("a", sum(seen), key=str(len(ctx[Bills].bills))),
]


def random_handler(random, name):
    actions = [random.choice(ACTIONS[:4]), random.choice(ACTIONS[4:])][:: random.choice([1, 1, -1])]
    retry = random.choice([None, Retry(1), Retry(2, "0.000001s")])
    options, catches = {"retry": retry, "lane": random.choice([None, "side"])}, random.random() < 0.3

    def handle(event: Filled, ctx):
        seen = []
        for action in actions if ctx.source == a else ():
            with suppress(*[OSError] * catches):
                action(ctx, seen)
        return seen

    if random.random() < 0.5:
        return policy(handle, name=name, **options), retry
    manager = ProcessManager(name, initial=tuple, **options)

    @manager.on
    def remember(state, event: Filled, ctx):
        return (*state, *handle(event, ctx))

    return manager, retry


def random_race(seed, seen):
    random = Random(seed)
    handlers = [random_handler(random, name) for name in "xy"[: random.choice([1, 1, 2])]]
    managers = [part for part, _ in handlers if isinstance(part, ProcessManager)]

    def look(app):
        failures = [(failure.handler, failure.status, failure.attempts, failure.waiting) for failure in app.failures()]
        states = [app.process(manager, "a") for manager in managers]
        seen.add(repr((app.events(b), states, app.services[Bills].bills, failures)))

    def scene(story):
        story.provide(Bills, Books()).hold().given(a, Fill())

    fault = Fault(Bills, "bill", OSError(), lost_reply=random.random() < 0.5)
    faults, interruptions = random.choice([([fault], 0), ([fault, fault], 0), ([], 1), ([fault], 1)])
    race = Race(
        lab(Intake, *(part for part, _ in handlers)),
        given=scene,
        attempts=[Attempt(b, Drip((5,)))][: random.choice([0, 1, 1])],
        within=random.choice(["0s", "0s", "0.000001s"]),
        faults=faults,
        interruptions=interruptions,
        redeliveries=random.choice([0, 0, 1]),
        may_park=[part for part, retry in handlers if retry],
        **{random.choice(["always", "at_end"]): [look]},
    )
    return counted_as_run(race)


def with_every_choice(run, move):
    """Blindly, and so without the search's own way of finding them."""
    if move.verb not in ("deliver", "crash", "resume", "release") or move.what == "projection":
        return [move]
    sizes = range(len(run.left.faults) + 1)
    afters = [chosen for size in sizes for chosen in itertools.combinations_with_replacement(range(3), size)]
    pauses = [None, 1, 2, 3, 4] if move.verb == "deliver" and run.left.pauses else [None]
    return [
        move._replace(strikes=tuple(map(Strike, run.left.faults, a)), pause_after=p) for a in afters for p in pauses
    ]


def every_order(plan):
    """Replays each path from the start. False if that takes too many moves."""
    paths, budget = [[]], MOST_MOVES
    while paths and budget > 0:
        path = paths.pop()
        budget -= len(path)
        with Run(plan) as run:
            for move in path:
                run.make(move)
            if run.moves == path and not (path and path[-1].verb == "release"):
                paths += [[*path, choice] for move in run.possible() for choice in with_every_choice(run, move)]
    return not paths


@pytest.mark.long
@pytest.mark.parametrize("seed", range(30))
def test_exhaust_sees_what_a_plain_search_sees(seed):
    plain, reduced = set(), set()
    finished = every_order(random_race(seed, plain)._plan)
    random_race(seed, reduced).exhaust()
    assert plain
    assert reduced == plain if finished else reduced >= plain
