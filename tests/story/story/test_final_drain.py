"""What code under test sends through `story.app` is handled before the story ends."""

from datetime import datetime

import pytest

from bounda_core import policy
from bounda_story import Story
from tests.lab import JAMMED, START, Fill, Filled, Outage, a, b, empty_in_an_hour, lab

from .outside import reacting
from .told import heading_of


def send(story):
    story.app.send(a, Fill())
    story.then(a, Filled())


@pytest.mark.parametrize("chaos", [False, True])
@pytest.mark.parametrize(
    ("action", "headline"),
    [
        (Outage(), "at the end: react failed in the final drain, and nothing claimed that"),
        (lambda ctx: ctx.send(b, Fill()), "at the end: an event was recorded that no then checked"),
    ],
)
def test_what_it_causes_must_have_been_checked(action, headline, chaos):
    assert heading_of(send, reacting(action), chaos=chaos)[0] == headline


def test_its_handlers_run_under_the_freeze():
    times = []
    with Story(reacting(lambda ctx: times.append(datetime.now(START.tzinfo))), freeze=True) as story:
        send(story)
    assert times == [START]


@pytest.mark.parametrize("chaos", [False, True])
def test_a_claimed_failure_is_not_retried_though_other_lanes_go_on(store, chaos):
    outage = Outage()
    runs = []
    seen = set()

    @policy(lane="other")
    def watch(event: Filled, ctx):
        seen.add(ctx.source)

    def try_it(ctx):
        runs.append(ctx.source)
        outage()

    with Story(reacting(try_it, watch), store=store, chaos=chaos) as story:
        story.when(a, Fill()).then(a, Filled()).failed(ConnectionError)
        outage.over = True
        runs.clear()
    assert runs == []

    outage.over = False

    def steps(story):
        story.when(a, Fill()).then(a, Filled()).failed(ConnectionError)
        runs.clear()
        story.app.send(b, Fill())

    heading = heading_of(steps, reacting(try_it, watch), chaos=chaos)
    assert (heading[0], runs, seen) == ("at the end: work is still waiting behind the failure of react", [], {a, b})


def test_nor_is_a_timer_whose_failure_was_claimed():
    with Story(lab(empty_in_an_hour), strict=False) as story:
        story.given(a, Fill(JAMMED)).advance("1 hour").failed(OSError)
        [before] = story.app.failures()
    assert story.app.failures() == [before]
