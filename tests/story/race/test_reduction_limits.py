"""Races at the limit of one reduction each, which the random ones rarely reach. A plain search must agree on them."""

from contextlib import suppress

import pytest

from bounda_core import ProcessManager, Retry, policy
from bounda_story import Attempt, Fault, Race
from bounda_story._race.complete.states import Budget, Seen, State
from tests.lab import START, Fill, Tank, lab

from .random_races import BOXES, TICK, Box, Claim, Got, Log, Outside, Put, Stamp, _failures, cancel, projection_that
from .scenes import counted_as_run
from .test_reduction_random import Outcome, compare

a, b, c = BOXES
WRITE_FAILS = Fault(Outside, "write", OSError())
TIME_FAILS = Fault(Outside, "time", OSError())


class Scripted:
    """`waiting` have an event that nobody has had. The check looks at `view` at the end, or `always`."""

    def __init__(self, view, *parts, waiting=(), always=False, armed=None, **options):
        self._view, self._domain, self._waiting, self._armed = view, lab(Box, *parts), waiting, armed
        self._when, self.lines = "always" if always else "at_end", []
        self._options = {"redeliveries": 0, "interruptions": 0, "within": "0 seconds", **options}

    def _scene(self, story):
        self.lines = []
        story.provide(Outside, Log(story.app, self.lines, None)).hold()
        for box in self._waiting:
            story.given(box, Put(0))
        if self._armed:
            story.app.schedule(b, Put(2), after=self._armed, command_id="t")

    def race(self, look):
        check = {self._when: [lambda app: look(self._when, repr(self._view(app)))]}
        race = Race(self._domain, given=self._scene, **check, **self._options)
        return counted_as_run(race)


def on(boxes, work, name="x", **options):
    def handle(event: Got, ctx):
        if ctx.source in boxes and event.round == 0:
            work(ctx)

    return policy(handle, name=name, **options)


def table(work):
    projection, whole = projection_that(work)
    return lambda app: app.query(whole), projection


def put(*boxes):
    return [Attempt(box, Put(0)) for box in boxes]


def lines(app):
    return app.services[Outside].lines


def write(ctx):
    ctx[Outside].write(ctx.idempotency_key)


def write_again(ctx):
    ctx[Outside].write(len(ctx[Outside].lines))


def arm(ctx, box):
    ctx.schedule(box, Put(2, ctx.source.id), at=START + 9 * TICK, command_id="t")


def note_both(ctx):
    ctx.send(c, Put(1, (ctx.state(b), ctx.state(b))))


def fail_quietly(ctx):
    for _ in range(2):
        with suppress(OSError):
            ctx[Outside].write("same")
            return
    ctx.send(c, Put(1, ctx.source.id))


ByPosition = ProcessManager("ByPosition", initial=int)


@ByPosition.on(key=lambda recorded: str(recorded.position))
def count(state, event: Got):
    return state + 1


def two_blocked_queues(faults, may_park):
    retrying = on([a, b], lambda ctx: ctx[Outside].time(), retry=Retry(2, TICK))
    return Scripted(
        lines,
        retrying,
        on([a, b], write, name="y"),
        waiting=[a, b],
        within=TICK,
        faults=faults,
        may_park=[retrying] if may_park else [],
    )


RACES = {
    "the order of events": Scripted(
        lambda app: [event.note for event in app.events()], attempts=[Attempt(a, Put(0, 1)), Attempt(b, Put(0, 2))]
    ),
    "the order of timers beyond the window": Scripted(
        lambda app: [timer.ref for timer in app.timers()],
        on([a, b], lambda ctx: arm(ctx, ctx.source)),
        attempts=put(a, b),
    ),
    "one timer that two reactions arm": Scripted(
        lambda app: app.timers(c), on([a, b], lambda ctx: arm(ctx, c)), attempts=put(a, b)
    ),
    "an instant that goes with its timer": Scripted(
        lambda app: (app.events(b), app.events(c)),
        on([a], lambda ctx: cancel(ctx, b, None)),
        waiting=[a],
        armed=3 * TICK,
        within=2 * TICK,
        attempts=[Attempt(c, Stamp())],
    ),
    "a check of the clock": Scripted(
        lambda app: (app.state(a), app.clock.now()),
        always=True,
        attempts=put(a),
        within=5 * TICK,
        times=[START + 3 * TICK],
    ),
    "one row against the whole table": Scripted(
        *table(
            lambda rows, recorded: rows.__setitem__("b", 1) if recorded.source == b else rows.update({"a": len(rows)})
        ),
        attempts=put(a, b),
    ),
    "a position that is read late": Scripted(
        lambda app: [app.process(ByPosition, key) for key in "123"],
        ByPosition,
        attempts=[*put(a), Attempt(Tank.ref("t"), Fill())],
    ),
    "a pause": Scripted(lambda app: app.events(c), on([a], note_both), waiting=[a], attempts=put(b), interruptions=1),
    "a pause after a read that follows another call": Scripted(
        lambda app: app.events(c),
        on([a], lambda ctx: (write(ctx), note_both(ctx))),
        waiting=[a],
        attempts=put(b),
        interruptions=None,
    ),
    "two attempts with one id": Scripted(
        lambda app: app.events(a),
        attempts=[Attempt(a, Claim(), command_id="x"), Attempt(a, Claim(), command_id="x"), *put(a)],
    ),
    "a side lane that waits for the projections": Scripted(
        lines,
        table(lambda rows, recorded: None)[1],
        on([a], lambda ctx: (ctx[Outside].write(1), ctx[Outside].write(3))),
        on([b], lambda ctx: ctx[Outside].write(2), name="y", lane="side"),
        waiting=[a, b],
        always=True,
        interruptions=1,
    ),
    "faults that are saved for later": Scripted(
        lambda app: app.events(c), on([a, b], fail_quietly), waiting=[a, b], faults=[WRITE_FAILS] * 2
    ),
    "a crash that is saved for later": Scripted(
        lambda app: (lines(app), app.events(b)),
        on([a], lambda ctx: ctx.send(b, Put(1)) if not ctx.state(c) else write_again(ctx)),
        waiting=[a],
        attempts=put(c),
        redeliveries=1,
    ),
    "a retry that comes due while an event waits": Scripted(
        lambda app: (lines(app), _failures(app)),
        on([a, b], write, retry=Retry(2, TICK)),
        waiting=[a, b],
        always=True,
        within=TICK,
        faults=[WRITE_FAILS],
    ),
    "a failure that an attempt meets": Scripted(
        lambda app: app.events(c),
        on([a], write, retry=Retry(2, TICK)),
        waiting=[a],
        attempts=[Attempt(c, lambda app: Put(1, len(app.failures())))],
        within=TICK,
        faults=[WRITE_FAILS],
    ),
    "a retry with no wait": Scripted(
        lines, on([a, b], write, retry=Retry(2, "0s")), waiting=[a, b], faults=[WRITE_FAILS]
    ),
    # The plain search strikes with the first so many faults, so those that the shortest failures need come first.
    "two blocked queues": two_blocked_queues([TIME_FAILS, TIME_FAILS, WRITE_FAILS, WRITE_FAILS], may_park=True),
}


@pytest.mark.parametrize("name", RACES)
def test_exhaust_agrees_with_a_plain_search(name):
    assert compare(RACES[name], lambda views: views[:8]) is Outcome.COMPARED


def test_exhaust_and_a_plain_search_both_find_a_handler_parked_behind_two_blocked_queues():
    race = two_blocked_queues([TIME_FAILS, WRITE_FAILS] * 2, may_park=False)
    assert compare(race, lambda views: views[:8]) is Outcome.BOTH_FAIL


@pytest.mark.parametrize(
    ("left", "is_covered"),
    [
        (Budget((0, 1), 1, 1), True),
        (Budget((1,), 0, 0), True),
        (Budget((2,), 0, 0), False),
        (Budget((), 2, 0), False),
        (Budget((), 0, 2), False),
    ],
)
def test_a_state_is_visited_again_if_it_has_any_mishap_left_that_the_first_visit_lacked(left, is_covered):
    seen = Seen()
    seen.add(State("world", START, (), Budget((0, 1), 1, 1)), "visited")
    assert (seen.covering(State("world", START, (), left)) == "visited") == is_covered
