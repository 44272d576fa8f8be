"""A counterexample fails for the reason that the race did, and passes on the mended domain."""

import uuid
from contextlib import suppress

import pytest

from bounda_core import Retry, policy
from bounda_story import Attempt, Fault, Race, Story, StoryFailure
from bounda_story._race.runs import shrink
from bounda_story._race.runs.run import Run
from tests.lab import JAMMED, Drip, Empty, Fill, Filled, Tank, a, lab, raises
from tests.story.story.outside import Bills, Books, reacting

from .scenes import both_searches, failure_of

LOST = Fault(Bills, "bill", TimeoutError(), lost_reply=True)
DOWN = Fault(Bills, "bill", ConnectionError())
TWICE = Retry(2, "1 hour")
GENERATED = str(uuid.uuid4())


def with_books(story):
    story.provide(Bills, Books())


def with_a_lost_reply(story):
    story.provide(Bills, Books()).inject(LOST)


def at_most_one_bill(app):
    return len(app.services[Bills].bills) <= 1


def nothing_is_parked(app):
    return not [failure for failure in app.failures() if failure.status == "parked"]


def lets_it_escape(ctx):
    ctx[Bills].bill("a", key=ctx.idempotency_key)


def catches_it(ctx):
    with suppress(OSError):
        lets_it_escape(ctx)


def bills_again(ctx):
    try:
        lets_it_escape(ctx)
    except OSError:
        ctx[Bills].bill("a", key="again")


def has_fresh_keys(ctx):
    ctx[Bills].bill("a", key=str(ctx.attempt))


def hides_the_cause(ctx):
    try:
        lets_it_escape(ctx)
    except OSError:
        raise KeyError("the books are shut") from None


@both_searches
@pytest.mark.parametrize(
    ("bug", "mended", "options"),
    [
        (bills_again, lets_it_escape, {"faults": [LOST], "always": [at_most_one_bill]}),
        (bills_again, lets_it_escape, {"given": with_a_lost_reply, "always": [at_most_one_bill]}),
        (has_fresh_keys, catches_it, {"faults": [LOST], "at_end": [at_most_one_bill]}),
        (hides_the_cause, lets_it_escape, {"faults": [DOWN]}),
        (lets_it_escape, lambda ctx: (catches_it if ctx.last_attempt else lets_it_escape)(ctx), {"faults": [DOWN] * 2}),
        (
            lets_it_escape,
            lambda ctx: (catches_it if ctx.last_attempt else lets_it_escape)(ctx),
            {"faults": [DOWN] * 2, "may_park": ["react"], "at_end": [nothing_is_parked]},
        ),
    ],
)
def test_it_does_not_matter_whether_the_mended_handler_lets_the_fault_escape(search, bug, mended, options):
    Billing = reacting(bug, retry=TWICE)
    race = Race(Billing, attempts=[Attempt(a, Fill())], redeliveries=0, **{"given": with_books, **options})
    story = (
        failure_of(search, race).story.replace("Story(Lab_,", "Story(Billing,").replace("Story(Lab,", "Story(Billing,")
    )
    with pytest.raises(AssertionError):
        exec(story, globals() | {"Billing": Billing})
    exec(story, globals() | {"Billing": reacting(mended, retry=TWICE)})


@pytest.mark.parametrize(
    ("handler", "retry", "message"),
    [(hides_the_cause, TWICE, "react failed in step"), (lets_it_escape, Retry(1), "react was parked in step")],
)
def test_excuse_claims_no_other_failure_and_no_parking_that_it_does_not_name(handler, retry, message):
    with raises(StoryFailure, message), Story(reacting(handler, retry=retry), strict=False) as story:
        story.provide(Bills, Books()).inject(DOWN).when(a, Fill()).excuse()


@policy
def empty_under_a_new_id(event: Filled, ctx):
    ctx.schedule(ctx.source, Empty(), after="1 hour", command_id=str(uuid.uuid4()))


NewIds = lab(empty_under_a_new_id)


def stays_full(app):
    assert app.state(a).level, "it was emptied"


def a_little(story):
    story.given(a, Fill())


def jammed(story):
    story.given(a, Fill(JAMMED))


@both_searches
@pytest.mark.parametrize(("given", "reason"), [(a_little, "it was emptied"), (jammed, "the valve is jammed")])
def test_a_timer_with_a_generated_id_is_not_named(search, given, reason):
    story = failure_of(search, Race(NewIds, given=given, within="1 hour", always=[stays_full])).story
    with raises(AssertionError, reason):
        exec(story, dict(globals()))


def test_an_id_that_the_module_generated_is_written_as_its_name():
    race = Race(lab(), attempts=[Attempt(Tank.ref(GENERATED), Fill())], always=[lambda app: False])
    assert "story.when(Tank.ref(GENERATED), Fill(litres=1))" in failure_of(Race.exhaust, race).story


@pytest.fixture
def moves(monkeypatch):
    made = []
    act = Run.act
    monkeypatch.setattr(Run, "act", lambda run, move: made.append(move) or act(run, move))
    monkeypatch.setattr(shrink, "_FEWEST_MOVES_ALLOWED", 0)
    return made


@both_searches
def test_shortening_takes_a_few_times_the_moves_of_finding_and_says_that_it_stopped(search, moves):
    # The first run fails, and 10! orders are no shorter.
    attempts = [Attempt(a, Drip((drop,))) for drop in range(10)]
    failure = failure_of(search, Race(lab(), attempts=attempts, at_end=[lambda app: False]))
    assert "hint: this story may not be the shortest" in str(failure)
    assert len(moves) < 20 * 11


@both_searches
def test_a_story_that_is_the_shortest_has_no_such_hint(search):
    failure = failure_of(search, Race(lab(), attempts=[Attempt(a, Fill())], at_end=[lambda app: False]))
    assert "shortest" not in str(failure)
