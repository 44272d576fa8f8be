"""Races in which a shortcut of `exhaust` would be wrong, so that it must notice and take the long way."""

import pytest

from bounda_core import Aggregate, ContextKey, Retry, policy
from bounda_story import Attempt, Fault, Race, RaceFailure
from tests.lab import START, Empty, Fill, Filled, Intake, Tank, lab, raises

from .random_races import BOXES, TICK, Box, Claim, Got, Log, Outside, Put, Taken, cancel, projection_that
from .scenes import failure_of
from .test_reduction_limits import TIME_FAILS, WRITE_FAILS, arm, lines, on

a, b, c = BOXES
tank = Tank.ref("t")


def waiting(*boxes):
    def given(story):
        story.provide(Outside, Log(story.app, [], None)).hold()
        for box in boxes:
            story.given(box, Put(0))

    return given


@pytest.mark.long
def test_a_release_may_try_the_second_of_two_blocked_queues_while_the_first_still_fails():
    def write(ctx):
        ctx[Outside].write((len(ctx[Outside].lines), ctx.source.id))

    retrying = on([a, b], lambda ctx: ctx[Outside].time(), retry=Retry(2, TICK))
    race = Race(
        lab(Box, retrying, on([a, b], write, name="y")),
        given=waiting(a, b),
        within=TICK,
        faults=[TIME_FAILS] * 2 + [Fault(Outside, "write", OSError(), lost_reply=True)] * 3,
        may_park=[retrying],
        redeliveries=0,
        at_end=[lambda app: "".join(box for _, box in lines(app)) != "ababa"],
    )
    with raises(RaceFailure, "returned False at the end of a run"):
        race.exhaust()


def test_the_order_of_timers_beyond_the_window_counts_if_a_retry_passes_them():
    @policy
    def note_the_timer(event: Got, ctx):
        if event.round == 2:
            ctx[Outside].lines.append(ctx.source.id)

    @policy(retry=Retry(2, 9 * TICK))
    def retrying(event: Filled, ctx):
        ctx[Outside].time()

    def given(story):
        waiting()(story)
        story.given(tank, Fill())

    orders = set()
    Race(
        lab(Box, retrying, on([a, b], lambda ctx: ctx.now == START and arm(ctx, ctx.source), name="y"), note_the_timer),
        given=given,
        attempts=[Attempt(a, Put(0)), Attempt(b, Put(0))],
        within="0 seconds",
        faults=[TIME_FAILS],
        redeliveries=0,
        at_end=[lambda app: orders.add("".join(lines(app)))],
    ).exhaust()
    assert orders >= {"ab", "ba"}


def test_a_chain_that_is_too_long_for_a_release_fails_though_single_deliveries_would_end_it():
    @policy
    def again(event: Got, ctx):
        if event.round < 105:
            ctx.send(a, Put(event.round + 1))

    # These keep the first release too far from the start for the search that goes breadth first to meet it early.
    others = [Attempt(box, Claim()) for box in (b, c, b, c)]
    with raises(RaceFailure, "NotIdle"):
        Race(lab(Box, again), attempts=[Attempt(a, Put(0)), *others], redeliveries=0).exhaust()


def test_what_given_left_is_checked_after_a_move_of_the_projections_alone():
    race = Race(
        lab(Intake),
        given=lambda story: story.hold().given(tank, Fill()),
        attempts=[Attempt(tank, Empty())],
        always=[lambda app: not app.state(tank).level],
        redeliveries=0,
    )
    with raises(RaceFailure, "story.deliver('projection')"):
        race.exhaust()


@pytest.mark.parametrize("work", [lambda rows, recorded: 1 / 0, lambda rows, recorded: recorded.event.note.append(1)])
def test_a_projection_that_goes_wrong_is_blamed_at_its_own_delivery(work):
    broken, _ = projection_that(work)
    race = Race(lab(Box, broken), attempts=[Attempt(a, Put(0, []))], within="1 hour")
    assert failure_of(Race.exhaust, race).story.endswith("story.deliver('projection')\n")


def ends_of(*parts, view=lines, **options):
    ends = set()
    options = {"redeliveries": 0, **options}
    Race(lab(Box, *parts), at_end=[lambda app: ends.add(tuple(view(app)))], **options).exhaust()
    return ends


def test_what_a_condition_does_to_a_fake_is_undone_before_the_next_move():
    attempt = Attempt(a, Put(0), when=lambda app: lines(app).append("asked") or True)
    assert () in ends_of(given=waiting(), attempts=[attempt])


def test_what_a_paused_handler_does_to_a_fake_when_the_search_leaves_it_is_undone():
    def read_and_tidy_up(ctx):
        held = ctx[Outside].lines
        try:
            ctx.state(b)
        finally:
            held.append("tidied")

    assert ends_of(on([a], read_and_tidy_up), given=waiting(a), attempts=[Attempt(b, Put(0))]) == {("tidied",)}


def test_a_fault_that_given_injected_may_strike_either_of_two_independent_deliveries():
    def note_an_outage(ctx):
        try:
            ctx[Outside].write("same")
        except OSError:
            ctx.send(ctx.source, Put(1))

    def given(story):
        story.provide(Outside, Log(story.app, ["same"], None)).inject(WRITE_FAILS)

    attempts = [Attempt(a, Put(0)), Attempt(b, Put(0))]
    states = ends_of(
        on([a, b], note_an_outage), view=lambda app: map(app.state, (a, b)), given=given, attempts=attempts
    )
    assert states == {(2, 1), (1, 2)}


def test_a_handler_may_change_a_fake_that_it_did_not_get_from_its_context():
    held = {}

    def given(story):
        waiting(a)(story)
        held["lines"] = lines(story.app)

    assert ends_of(on([a], lambda ctx: held["lines"].append(1)), given=given, redeliveries=1) == {(1,), (1, 1)}


def test_an_attempt_that_records_nothing_still_races_with_another_of_its_id():
    is_allowed = ContextKey("IsAllowed", bool)
    gate = Aggregate("Gate", initial=int)

    @gate.decide
    def enter(state, command: Claim, ctx) -> Taken | None:
        return None if ctx[is_allowed] else Taken()

    attempts = [Attempt(gate.ref("g"), Claim(), {is_allowed: allowed}, command_id="x") for allowed in (False, True)]
    assert Race(lab(gate), attempts=attempts).exhaust().complete


def test_a_timer_that_is_due_may_fire_before_the_delivery_that_cancels_it():
    def given(story):
        waiting(a)(story)
        story.app.schedule(b, Put(2), at=START, command_id="t")

    cancelling = on([a], lambda ctx: cancel(ctx, b, None))
    assert ends_of(cancelling, view=lambda app: [app.state(b)], given=given) == {(0,), (1,)}


def test_an_attempt_that_looks_at_the_failures_may_come_before_or_after_one():
    parking = on([a], lambda ctx: ctx[Outside].time(), retry=Retry(1))
    assert ends_of(
        parking,
        view=lambda app: (app.events(c)[0].note, len(app.failures())),
        given=waiting(a),
        attempts=[Attempt(c, lambda app: Put(1, len(app.failures())))],
        faults=[TIME_FAILS],
        may_park=[parking],
    ) == {(0, 0), (0, 1), (1, 1)}


def test_a_failure_in_a_side_lane_during_a_pause_has_the_moves_of_the_projections_that_it_needs():
    race = Race(
        lab(
            Box,
            projection_that(lambda rows, recorded: None)[0],
            on([a], lambda ctx: (ctx[Outside].write(1), ctx[Outside].write(3))),
            on([b], lambda ctx: ctx[Outside].write(2), name="y", lane="side"),
        ),
        given=waiting(a, b),
        interruptions=1,
        redeliveries=0,
        always=[lambda app: lines(app) != [1, 2]],
    )
    assert "story.deliver('projection')" in failure_of(Race.exhaust, race).story
