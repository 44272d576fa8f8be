"""`exhaust` copies, merges and skips. A search that does none of that must see nothing more."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from bounda_core import ProcessManager, Projection, Rejection, policy
from bounda_story import Attempt, Race, RaceFailure
from bounda_story._race.complete.exhaust import exhaust
from bounda_story._race.moves import RELEASE
from bounda_story._race.runs.run import Run
from bounda_story._race.tally import Tally
from tests.lab import (
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Inspect,
    Intake,
    Operator,
    Siren,
    a,
    b,
    empty_in_an_hour,
    intake,
    intakes,
    lab,
)

from .scenes import counted_as_run

Levels = ProcessManager("Levels", initial=tuple)


@Levels.on(key=lambda recorded: "all")
def note_level(state, event: Filled | Emptied, ctx):
    return (*state, ctx.state(a).level)


@policy
def cancel(event: Filled, ctx):
    with suppress(Rejection):
        ctx.unschedule(a, "empty")


@policy
def copy_the_row(event: Emptied, ctx):
    ctx.send(b, Drip((ctx.query(intake, "a"),)))


@policy
def tell_the_time(event: Filled | Emptied, ctx):
    ctx[Siren].append((ctx.at, ctx.now))


VIEWS = {
    "streams": lambda app: (app.events(a), app.events(b), app.timers(), app.process(Levels, "all")),
    "order": lambda app: app.events(),
    "rows": lambda app: (app.query(intakes), app.state(a), app.state(b)),
    "lag": lambda app: (app.get_lag(), app.clock.now()),
    "service": lambda app: app.services[Siren],
}
MOST_RUNS = 250


def every_order(plan):
    """Replays each path from the start. False if there are too many."""
    paths, runs = [[]], 0
    while paths and runs < MOST_RUNS:
        run = Run(plan)
        for move in paths.pop():
            run.make(move)
        while not (run.moves and run.moves[-1] == RELEASE):
            move, *others = run.possible()
            paths += [[*run.moves, other] for other in others]
            run.make(move)
        runs += 1
    return not paths


def seen_by(search, parts, attempts, view, when, **options):
    seen = set()

    def setup(story):
        story.provide(Siren, []).given(a, Fill(60))
        if story.app.timers():
            story.advance("59 minutes 59.999999 seconds")

    checks = {when: [lambda app: seen.add(repr(VIEWS[view](app)))]}
    race = Race(lab(Intake, Levels, *parts), given=setup, attempts=attempts, interruptions=0, **checks, **options)
    counted_as_run(race)
    return search(race), seen


@pytest.mark.long
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("when", ["always", "at_end"])
@settings(max_examples=10, suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow])
@given(
    parts=st.lists(st.sampled_from([empty_in_an_hour, cancel, copy_the_row, tell_the_time]), max_size=3, unique=True),
    attempts=st.lists(
        st.sampled_from([Attempt(a, Fill(50)), Attempt(a, Empty()), Attempt(b, Fill(2))]), min_size=1, max_size=2
    ),
    within=st.sampled_from(["0s", "0.000001s"]),
    redeliveries=st.integers(0, 1),
)
def test_exhaust_sees_what_a_plain_search_sees(view, when, **race):
    finished, plain = seen_by(lambda race: every_order(race._plan), view=view, when=when, **race)
    assume(finished)
    _, reduced = seen_by(lambda race: exhaust(race._plan, Tally(None), 100_000), view=view, when=when, **race)
    assert reduced >= plain
    # Before the search learns that a check reads the lag, it shows that check one state of its own making.
    assert len(reduced - plain) <= (view == "lag")


@pytest.mark.parametrize("position", [1, 2])
def test_states_that_differ_only_in_what_caused_a_timer_are_told_apart_once_that_is_read(position):
    causes = Projection("Causes", row=int)

    @policy
    def empty_a(event: Filled, ctx):
        if ctx.source == a:
            ctx.schedule(a, Empty(), after="1 hour", command_id="empty")

    @causes.on
    def note(rows, event: Emptied, recorded):
        assert recorded.caused_by.position != position or recorded.position != 4

    attempts = [Attempt(a, Fill()), Attempt(b, Inspect(), context={Operator: "kim"})]
    # Only possible once the timer is armed, which is when the orders of the first two look alike.
    attempts.append(Attempt(b, Fill(), when=lambda app: bool(app.timers())))
    race = Race(lab(causes, empty_a), given=lambda story: None, attempts=attempts, within="2 hours", redeliveries=0)
    with pytest.raises(RaceFailure, match="Causes failed on Emptied"):
        race.exhaust()
