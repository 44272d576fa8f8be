"""Retries, parking and lanes, as a story tells them."""

from unittest.mock import call

import pytest

from bounda_core import ProcessManager, Retry, policy
from bounda_story import Story, StoryFailure
from tests.core.runtime.test_waiting_deliveries import Asker
from tests.lab import Drip, Emptied, Empty, Fill, Filled, Intake, a, b, intake, lab, raises

from .outside import THRICE, Bills, Books, biller, reacting
from .told import failure_of, heading_of

bill, bill_once = biller(retry=THRICE), biller(retry=Retry(attempts=1))


def outage(story, books=None):
    return story.provide(Bills, books or Books("a")).when(a, Fill()).failed(ConnectionError).then(a, Filled())


@pytest.mark.parametrize("chaos", [False, True])
def test_one_long_jump_stops_at_each_retry(store, chaos):
    times = []

    def fail_twice(ctx):
        times.append((ctx.attempt, ctx.now.minute))
        if ctx.attempt < 3:
            raise ConnectionError
        ctx.send(b, Fill(9))

    with Story(reacting(fail_twice, retry=THRICE), store=store, chaos=chaos) as story:
        story.when(a, Fill()).failed(ConnectionError).then(a, Filled())
        story.advance("1 week").then(b, Filled(9), at="2026-01-01T00:03:00Z").parked()
    assert times == [(1, 0), (2, 1), *[(3, 3)] * (1 + chaos)]


def test_the_timeline_shows_each_attempt_the_next_time_and_what_waits():
    failure = failure_of(lambda story: outage(story).given(a, Fill(2)).advance("1 day"), lab(bill))
    lines = [line.strip() for line in str(failure).splitlines()]
    assert lines[:3] == [
        "at the end: bill was parked in step 6, and nothing claimed that",
        "bill gave up on Filled(litres=1) of Tank/a: ConnectionError: no line to a",
        "hint: if that is meant, follow the step with parked(bill), naming all that is parked by then",
    ]
    failed = "→ bill failed on Filled(litres=1) of Tank/a (attempt {} of 3): ConnectionError: no line to a"
    assert [line for line in lines if line.startswith("→ bill")] == [
        failed.format(1),
        "→ bill tries again at 2026-01-01T00:01:00Z",
        "→ bill waits with Filled of Tank/a behind bill",
        failed.format(2),
        "→ bill tries again at 2026-01-01T00:03:00Z",
        failed.format(3),
        "→ bill is parked on Filled of Tank/a",
    ]


@pytest.mark.parametrize("strict", [False, True])
def test_a_parking_must_be_claimed_before_the_next_step_that_acts(strict):
    heading = heading_of(lambda story: outage(story).retry(bill_once), lab(bill_once), strict=strict)
    assert heading[0] == "step 5: bill was parked in step 2, and nothing claimed that"


@pytest.mark.parametrize(("step", "billed"), [(Story.retry, [1, 2]), (Story.skip, [2])])
def test_an_operator_gets_the_queue_going_again(store, step, billed):
    books = Books("a")
    with Story(lab(bill_once), store=store) as story:
        outage(story, books).parked(bill_once).given(a, Fill(2)).parked("bill", waiting=1)
        books.down.clear()
        step(story, bill_once).parked()
    assert [litres for _, litres in books.bills.values()] == billed


def test_work_behind_a_parked_delivery_must_be_counted_at_the_end():
    with Story(lab(bill_once)) as story:
        outage(story).parked(bill_once).given(a, Drip((1, 2))).parked(bill_once, waiting=2)
    heading = heading_of(lambda story: outage(story).parked(bill_once).given(a, Drip((1, 2))), lab(bill_once))
    assert heading[0] == "at the end: work is still waiting behind what is parked: 2 deliveries"
    assert "parked(bill, waiting=2)" in heading[-1]


def test_work_behind_a_retry_fails_the_story_and_a_lone_retry_does_not():
    with Story(lab(bill)) as story:
        outage(story)
    heading = heading_of(lambda story: outage(story).given(a, Fill()), lab(bill))
    assert heading[0] == "at the end: work is still waiting behind the failure of bill"
    assert "it is due again at 2026-01-01T00:01:00Z" in heading[1]


@pytest.mark.parametrize(
    ("part", "step", "lines"),
    [
        (bill, lambda s: s.parked("bill"), ["nothing is parked", "missing:    a parked delivery of bill", "due again"]),
        (biller(), lambda s: s.parked("bill"), ["bill has no retry=, so it blocks and is never parked"]),
        (bill_once, lambda s: s.parked(), ["other deliveries are parked than expected", "parked:     bill failed on"]),
        (bill_once, lambda s: s.parked("bill", "bill"), ["missing:    a parked delivery of bill"]),
        (bill_once, lambda s: s.parked("bill", waiting=2), ["waiting behind what is parked: 0 deliveries, not 2"]),
        (bill_once, lambda s: s.parked("bill", waiting=-1), ["waiting= is a number of deliveries, not -1"]),
        (bill_once, lambda s: s.parked("bil"), ["has no policy or process manager named bil", "did you mean bill?"]),
        (bill_once, lambda s: s.parked(print), ["parked takes a policy or a process manager"]),
        (bill, lambda s: s.skip("bill").retry("bill"), ["bill has no failure to retry", "nothing is failing"]),
    ],
)
def test_each_step_can_fail_and_says_why(part, step, lines):
    heading = "\n".join(heading_of(lambda story: step(outage(story)), lab(part)))
    assert [line for line in lines if line not in heading] == []


def test_a_blocked_handler_a_projection_or_a_timer_can_be_skipped():
    with Story(lab(biller())) as story:
        outage(story).given(b, Fill()).skip("bill")
        assert list(story.app.services[Bills].bills.values()) == [("b", 1)]
    with Story(lab()) as story:
        story.given(a, Fill(13)).app.schedule(a, Empty(), after="1s", command_id="empty")
        story.advance("1s").failed(OSError).skip("empty").scheduled(a)


def test_a_held_lane_takes_its_due_retry_before_its_next_event_and_a_crash_uses_no_attempt():
    books = Books("a")
    with Story(lab(Intake, biller(retry=THRICE, lane="bills"))) as story:
        story.provide(Bills, books).hold().given(a, Fill()).given(b, Fill(2))
        story.deliver("policy", crash=True, lane="bills").failed(ConnectionError).query(intake, 1, "a")
        assert story.app.failures() == []
        story.deliver("policy", lane="bills").advance("1 minute")
        books.down.clear()
        story.deliver("policy", lane="bills")
        assert list(books.bills.values()) == [("a", 1)]
    assert len(books.bills) == 2


@pytest.mark.parametrize(
    ("lane", "lines"),
    [
        ("mail", ["step 3: no policy has the lane 'mail'", "the lanes of this kind: 'bills'"]),
        (
            None,
            ["step 3: no event is waiting for the policy", "hint: an event is waiting for 'policy', with lane='bills'"],
        ),
    ],
)
def test_delivering_to_the_wrong_lane(lane, lines):
    heading = heading_of(lambda s: s.hold().given(a, Fill()).deliver("policy", lane=lane), lab(biller(lane="bills")))
    assert [found[: len(line)] for found, line in zip(heading, lines, strict=True)] == lines


def test_release_can_run_the_retries_at_once_and_keeps_their_counts():
    with Story(lab(bill)) as story:
        outage(story).hold().release(retries=True).parked(bill)
        assert (story.app.failures()[0].attempts, story.app.clock.now().minute) == (3, 0)


def test_retries_without_end_fail_the_release(monkeypatch):
    monkeypatch.setattr("bounda_story._story.stage._MOST_EARLY_RETRIES", 20)
    endless = lab(biller(retry=Retry(10**9, "1s", factor=1)))
    heading = heading_of(lambda story: outage(story).hold().release(retries=True), endless)
    assert heading[0] == "step 6: retries were still pending after release had run more than 20 of them"


def test_a_redelivery_does_not_queue_a_delivery_twice():
    with Story(lab(bill_once)) as story:
        outage(story).parked(bill_once).redeliver().parked(bill_once)
        assert [(failure.attempts, failure.waiting) for failure in story.app.failures()] == [(1, 0)]


@pytest.mark.parametrize("verb", ["send", "schedule"])
def test_a_later_attempt_with_other_values_fails_the_story(verb):
    def report(ctx):
        command = Drip((ctx.attempt,))
        ctx.send(b, command) if verb == "send" else ctx.schedule(b, command, after="1 day")
        raise ConnectionError

    steps = lambda story: story.given(a, Fill()).failed(ConnectionError).advance("1 minute")  # noqa: E731
    heading = heading_of(steps, reacting(report, retry=THRICE))
    assert heading[:3] == [
        f"step 3: react made another {verb} of Drip to Tank/b when it ran again",
        "Drip.drops[0]: first 1, then 2",
        "hint: take the command's values from the event or from ctx.at, or give each call a command_id of its own",
    ]
    assert "when it ran again" in heading_of(steps, reacting(report))[0]


def test_chaos_shows_a_command_that_holds_the_time_of_its_run():
    def stamping(time):
        return reacting(lambda ctx: ctx.send(b, Drip((getattr(ctx, time).microsecond,))))

    with Story(stamping("at"), chaos=True) as story:
        story.given(a, Fill())
    with (
        raises(StoryFailure, "react made another send of Drip to Tank/b when chaos repeated it"),
        Story(stamping("now"), chaos=True) as story,
    ):
        story.given(a, Fill())


def test_a_story_does_not_end_while_a_reaction_waits_for_a_projection():
    asker = Asker(1)
    with raises(StoryFailure, "ask is still waiting for a projection") as caught, Story(lab(*asker.parts)) as story:
        story.given(a, Fill()).failed(ConnectionError)
    assert "ask waits with Filled of Tank/a for Readings to reach it" in str(caught.value)
    with Story(lab(*asker.parts)) as story:
        story.hold().given(a, Fill()).deliver("policy").failed(ConnectionError)
        asker.gauge.refuses.clear()
        story.deliver("projection").deliver("policy")
        assert asker.answers == [(1, 1, True)]


def test_keys_in_memory_are_the_same_in_every_run_and_each_part_counts_as_the_key():
    keys = []

    def bill(ctx):
        keys.append(ctx.idempotency_key_for("tank"))
        ctx[Bills].bill("a", key=keys[-1])
        if ctx.attempt == 1:
            raise ConnectionError

    for _ in range(2):
        with Story(reacting(bill, retry=THRICE)) as story:
            story.stub(Bills).when(a, Fill()).failed(ConnectionError).then(a, Filled()).advance("1 minute")
            story.called(Bills, call.bill("a", key=keys[0]))
    assert keys == keys[:1] * 4


def test_each_instance_of_a_process_fails_and_is_parked_by_itself():
    audit = ProcessManager("Audit", initial=int, retry=Retry(attempts=1))

    @audit.on(key=lambda recorded: ["x", "y"])
    def refuse(state, event: Filled):
        raise ConnectionError

    with Story(lab(audit)) as story:
        story.given(a, Fill()).failed(ConnectionError).failed(ConnectionError).parked(audit, audit)


def test_one_failure_is_claimed_once_in_a_step():
    heading = heading_of(lambda story: outage(story).failed(ConnectionError), lab(biller()))
    assert heading[0] == "step 5: every failure with ConnectionError in the last step that acted is already claimed"
    with Story(lab(biller())) as story:
        outage(story).advance("1s").failed(ConnectionError)


def test_a_claim_of_a_base_class_leaves_the_subclass_for_its_own_claim():
    errors = [OSError(), ConnectionError()]

    def fail(ctx):
        if errors:
            raise errors.pop()

    with Story(reacting(fail, retry=Retry(3, "0s"))) as story:
        story.given(a, Fill()).failed(OSError).failed(ConnectionError)


def test_what_the_repeat_under_chaos_records_is_no_part_of_given():
    numbers = iter(range(9))
    domain = reacting(lambda ctx: ctx.send(b.aggregate.ref(str(next(numbers))), Fill()))
    heading = heading_of(lambda story: story.given(a, Fill()), domain, chaos=True)
    assert heading[1] == "Tank/1  Filled(litres=1)  (from step 1, when chaos repeated react)"
    assert heading[-1].startswith("hint: chaos is on")
    assert "It repeated react on Filled of Tank/a" in heading[-1]


async def send_mail(): ...


@pytest.mark.parametrize("held", [False, True])
def test_a_coroutine_that_is_never_awaited_fails_the_story(held):
    domain = reacting(lambda ctx: send_mail())
    heading = heading_of(lambda story: (story.hold() if held else story).given(a, Fill()), domain)
    assert heading[0].endswith("react (a policy) called send_mail and never awaited it, so its work was not done")


def test_a_policy_that_returns_a_coroutine_fails():
    @policy
    def mail(event: Emptied):
        return send_mail()

    assert "which nothing would await" in heading_of(lambda story: story.given(a, Fill(), Empty()), lab(mail))[1]


def test_a_coroutine_outside_a_story_still_warns():
    with pytest.warns(RuntimeWarning, match="never awaited"):
        send_mail()


def test_a_retry_rule_declares_outcomes(project):
    project.write(
        """
        from tests.story.story.outside import *

        def test_it():
            books = Books("a")
            with Story(lab(biller(retry=THRICE), biller(name="once", retry=Retry(1), lane="x"))) as story:
                story.provide(Bills, books).when(a, Fill()).then(a, Filled())
                story.failed(ConnectionError).failed(ConnectionError).parked("once")
                books.down.clear()
                story.advance("1 minute")
        """
    )
    output = project.runpytest("--bounda-report", "--bounda-html=page.html").stdout.str()
    assert "missed  bill -> parked" in output
    assert [text for text in ("bill -> retried", "once -> parked", "once -> retried") if text in output] == []
    assert "bill -&gt; parked" in (project.path / "page.html").read_text()
