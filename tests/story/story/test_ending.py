"""In a green story, no event, rejection or handler failure went unchecked."""

import itertools
from contextlib import suppress

import pytest
from attrs import frozen

from bounda_core import Aggregate, Command, Event, ProcessManager, Projection, policy
from bounda_story import Story, StoryFailure
from tests.lab import (
    HOUR,
    JAMMED,
    Drip,
    Emptied,
    Empty,
    Fill,
    Filled,
    Lab,
    Outage,
    Overflow,
    Siren,
    a,
    b,
    empty_in_an_hour,
    lab,
    sound_the_siren,
)

from .told import failure_of, heading_of

Alarmed = lab(sound_the_siren)
ONE_EVENT = "at the end: an event was recorded that no then checked"


def test_unchecked_events_are_listed_in_order_with_their_steps():
    assert heading_of(lambda story: story.when(a, Fill(1)).when(b, Fill(2)).when(a, Fill(3))) == [
        "at the end: 3 events were recorded that no then checked",
        "Tank/a  Filled(litres=1)  (from step 1)",
        "Tank/b  Filled(litres=2)  (from step 2)",
        "Tank/a  Filled(litres=3)  (from step 3)",
        "hint: check each with then(ref, ...), or move what is only set-up into given(...)",
    ]


@pytest.mark.parametrize(
    "steps",
    [
        lambda story: story.when(a, Fill()).given(a, Fill()),
        lambda story: story.when(a, Fill()).given(a, Filled()),
        lambda story: story.when(a, Fill()).restart().state(a, level=1),
        lambda story: story.given(a, Fill()).advance(HOUR),
        lambda story: story.given(a, Fill()).hold().advance(HOUR),
        lambda story: story.app.send(a, Fill()),
        lambda story: (story.app.schedule(a, Drip(), after="0s"), story.given(b, Fill())),
    ],
)
def test_nothing_hides_an_unchecked_event(steps):
    assert heading_of(steps)[0] == ONE_EVENT


def test_all_that_a_given_command_causes_is_checked():
    @policy
    def pass_on(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(b, Fill())
            ctx.schedule(b, Empty(), after="0s")

    with Story(lab(pass_on)) as story:
        story.given(a, Fill())
    assert story.app.events(b) == [Filled(), Emptied(1)]


@pytest.mark.parametrize("act", [lambda ctx: ctx.send(a, Fill()), lambda ctx: ctx.schedule(a, Drip(), after="0s")])
def test_given_does_not_hide_what_an_older_retry_records(act):
    outage = Outage()

    @policy
    def refill(event: Emptied, ctx):
        outage()
        act(ctx)

    def steps(story):
        story.given(a, Filled()).when(a, Empty()).then(a, Emptied(1)).failed(ConnectionError)
        outage.over = True
        story.given(b, Fill())

    assert heading_of(steps, lab(refill))[:2] == [ONE_EVENT, "Tank/a  Filled(litres=1)  (from step 5)"]


@pytest.mark.parametrize(
    ("then", "where"),
    [(lambda s: s.then(a).state(a, level=0), "at the end"), (lambda s: s.advance(HOUR).rejected(Overflow), "step 2")],
)
def test_an_unclaimed_rejection(then, where):
    assert heading_of(lambda story: then(story.when(a, Fill(101)))) == [
        f"{where}: the command of step 1 was rejected, and nothing claimed that",
        "Tank/a rejected it with Overflow(room=100)",
        "hint: if that is meant, follow the step with rejected(Overflow(room=100))",
    ]


def test_a_story_that_is_not_strict_lets_events_and_rejections_pass():
    with Story(Lab, strict=False) as story:
        story.when(a, Fill(101)).when(a, Fill()).when(a, Fill(101))
    assert story.app.events() == [Filled()]


def emptied(story, siren):
    return story.provide(Siren, siren).given(a, Filled()).when(a, Empty()).then(a, Emptied(1))


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(("then", "where"), [(lambda s: s, "at the end"), (Story.restart, "step 5")])
def test_an_unclaimed_handler_failure(strict, then, where):
    def steps(story):
        then(emptied(story, Outage()))

    assert heading_of(steps, Alarmed, strict=strict) == [
        f"{where}: sound_the_siren failed in step 3, and nothing claimed that",
        "sound_the_siren failed on Emptied(litres=1) of Tank/a: ConnectionError: the line is down",
        "hint: if that is meant, follow the step with failed(ConnectionError), once for each failure",
    ]
    assert isinstance(failure_of(steps, Alarmed).__cause__, ConnectionError)


def failing_with(*errors):
    waiting = list(errors)

    def siren(key):
        if waiting:
            raise waiting.pop(0)

    return siren


def test_a_failure_that_a_retry_healed_needs_a_claim_too():
    assert "sound_the_siren failed in step 3" in heading_of(lambda s: emptied(s, failing_with(OSError)), Alarmed)[0]


def test_one_claim_serves_every_retry_of_that_event():
    with Story(Alarmed) as story:
        emptied(story, Outage()).failed(OSError).advance(HOUR).restart().failed(ConnectionError)
    assert story.app.get_lag().max_lag == 1


def test_a_claim_does_not_cover_another_exception_or_another_event():
    def another_exception(story):
        emptied(story, failing_with(OSError, KeyError)).failed(OSError)

    def another_event(story):
        emptied(emptied(story, failing_with(OSError)).failed(OSError), failing_with(OSError))

    assert heading_of(another_exception, Alarmed)[1].endswith("KeyError")
    assert "failed in step 8" in heading_of(another_event, Alarmed)[0]


def test_a_second_claim_on_an_event_keeps_the_first():
    with Story(Alarmed) as story:
        emptied(story, failing_with(OSError, KeyError, OSError)).failed(OSError).failed(KeyError).advance(HOUR)
    assert story.app.get_lag().max_lag == 0


def test_failed_is_about_the_last_step_that_acted_and_names_what_did_fail():
    def stale(story):
        emptied(story, failing_with(OSError)).failed(OSError).advance(HOUR).failed(OSError)

    assert heading_of(stale, Alarmed)[1] == "nothing failed in it"
    assert "ConnectionError" in heading_of(lambda story: emptied(story, Outage()).failed(KeyError), Alarmed)[-1]
    assert isinstance(
        failure_of(lambda s: emptied(s, failing_with(OSError)).failed(KeyError), Alarmed).__cause__, OSError
    )


def test_each_failing_timer_needs_its_own_claim():
    def steps(story):
        return story.given(a, Fill(JAMMED)).given(b, Fill(JAMMED)).advance(HOUR).failed(OSError)

    assert heading_of(steps)[:2] == [
        "at the end: the timer 'empty' failed in step 3, and nothing claimed that",
        "the timer 'empty' failed on Empty() for Tank/b: OSError: the valve is jammed",
    ]
    with Story(Lab) as story:
        steps(story).failed(OSError).advance(HOUR)


def test_a_failure_in_the_last_release_is_not_lost():
    heading = heading_of(lambda story: emptied(story.hold(), Outage()), Alarmed)
    assert heading[0] == "at the end: sound_the_siren failed in the final release, and nothing claimed that"


def test_a_later_event_may_not_wait_behind_a_claimed_failure():
    def steps(story):
        emptied(story, Outage()).failed(ConnectionError).when(b, Fill()).then(b, Filled())

    assert heading_of(steps, lab(sound_the_siren, empty_in_an_hour))[:3:2] == [
        "at the end: work is still waiting behind the failure of sound_the_siren",
        "waiting: Filled(litres=1) of Tank/b, and any later event",
    ]
    with Story(Alarmed) as story:  # No policy listens to that event.
        steps(story)


def test_a_stuck_timer_does_not_hide_waiting_work():
    def steps(story):
        story.given(b, Fill(JAMMED)).advance(HOUR).failed(OSError)
        emptied(story, Outage()).failed(ConnectionError).when(a, Fill()).then(a, Filled())

    failure = failure_of(steps, lab(sound_the_siren, empty_in_an_hour))
    assert "work is still waiting behind the failure of sound_the_siren" in str(failure)
    assert "hint: mend the cause" in str(failure)
    assert isinstance(failure.__cause__, ConnectionError)


def test_another_handler_may_not_wait_behind_a_claimed_failure():
    @policy
    def log(event: Emptied): ...

    def steps(story):
        emptied(story, Outage()).failed(ConnectionError)

    assert heading_of(steps, lab(sound_the_siren, log))[2] == "waiting: log (a policy) on Emptied(litres=1)"
    with Story(lab(log, sound_the_siren)) as story:
        steps(story)


def test_an_earlier_process_manager_waits_too_since_their_states_commit_together():
    first, second = ProcessManager("First", initial=int), ProcessManager("Second", initial=int)

    @first.on
    def works(state, event: Emptied):
        return 1

    @second.on
    def breaks(state, event: Emptied):
        raise OSError

    assert "First" in heading_of(lambda story: emptied(story, None).failed(OSError), lab(first, second))[2]


def test_swallowing_a_steps_failure_does_not_check_its_events():
    def steps(story):
        with suppress(StoryFailure):
            story.when(a, Fill()).then(a, Filled(2))

    assert heading_of(steps)[0] == ONE_EVENT


def test_no_step_runs_after_the_end():
    with Story(Lab) as story:
        pass
    with pytest.raises(StoryFailure, match="when was called on a story that has ended"):
        story.when(a, Fill())


@frozen
class Pack(Command):
    items: list


@frozen
class Packed(Event):
    items: list


@frozen
class BagState:
    items: list


def bag(evolve=lambda state, event: BagState(state.items + event.items), decide=lambda state: None):
    aggregate = Aggregate("Bag", initial=lambda: BagState([]))

    @aggregate.decide
    def pack(state, command: Pack) -> Packed:
        decide(state)
        return Packed(command.items)

    @aggregate.evolve
    def packed(state, event: Packed):
        return evolve(state, event)

    return aggregate


def packing(aggregate, *parts, strict=False):
    return heading_of(
        lambda s: s.given(aggregate.ref("x"), Pack([1]), Pack([2])), lab(aggregate, *parts), strict=strict
    )


def test_mutable_values_are_fine_while_nobody_changes_them():
    aggregate = bag()
    with Story(lab(aggregate)) as story:
        story.given(aggregate.ref("x"), Pack([1]), Pack([2]))
    assert story.app.state(aggregate.ref("x")).items == [1, 2]


def test_a_state_changed_in_place():
    assert packing(bag(lambda state, event: state.items.extend(event.items) or state))[:2] == [
        "step 1: packed (an evolve of Bag) changed a state in place",
        "it is now BagState(items=[1])",
    ]
    assert "pack (a decide of Bag) changed a state" in packing(bag(decide=lambda state: state.items.append(0)))[0]


def test_an_event_or_a_lent_state_changed_by_a_policy():
    @policy
    def spoil_event(event: Packed):
        event.items.clear()

    @policy
    def spoil_state(event: Packed, ctx):
        ctx.state(ctx.source).items.clear()

    assert packing(bag(), spoil_event)[0] == "step 1: spoil_event (a policy) changed a recorded event in place"
    assert packing(bag(), spoil_state)[0] == "step 1: spoil_state (a policy) changed a state in place"


def test_an_event_changed_by_an_evolve_or_a_projection():
    contents = Projection("Contents", row=BagState)

    @contents.on
    def spoil(rows, event: Packed):
        event.items.clear()

    by_evolve = packing(bag(lambda state, event: event.items.clear() or state))
    assert by_evolve[0] == "step 1: packed (an evolve of Bag) changed a recorded event in place"
    by_projection = packing(bag(), contents)
    assert by_projection[0] == "step 1: spoil (a handler of the projection Contents) changed a recorded event in place"


@pytest.mark.parametrize("what", ["a state", "a recorded event"])
def test_a_state_or_an_event_changed_by_a_process_manager(what):
    porter = ProcessManager("Porter", initial=lambda: BagState([]))

    @porter.on
    def carry(state, event: Packed):
        (state if what == "a state" else event).items.append(0)
        return state

    heading = packing(bag(), porter)
    assert heading[0] == f"step 1: carry (a handler of the process manager Porter) changed {what} in place"


def test_a_row_changed_in_place():
    contents = Projection("Contents", row=BagState)

    @contents.on
    def add(rows, event: Packed):
        rows.setdefault("x", BagState([])).items.extend(event.items)

    assert "add (a handler of the projection Contents) changed a row" in packing(bag(), contents)[0]


def test_a_list_that_the_sender_changes_later_is_no_part_of_the_event():
    aggregate, items = bag(), [1]
    with Story(lab(aggregate)) as story:
        story.when(aggregate.ref("x"), Pack(items))
        items.clear()
        story.then(aggregate.ref("x"), Packed([1]))


def test_an_event_that_a_service_keeps_and_changes_later():
    aggregate, kept = bag(), []

    @policy
    def keep(event: Packed):
        kept.append(event.items)

    heading = heading_of(
        lambda story: (story.given(aggregate.ref("x"), Pack([1])), kept[0].clear()), lab(aggregate, keep)
    )
    assert heading[0] == "at the end: an event of Bag/x was changed in place after it was recorded"


@pytest.mark.parametrize(("then", "where"), [(lambda story: story, "at the end"), (Story.restart, "step 2")])
def test_an_evolve_that_does_not_repeat(then, where):
    numbers = itertools.count()
    aggregate = bag(lambda state, event: BagState([next(numbers)]))
    assert heading_of(lambda story: then(story.given(aggregate.ref("x"), Pack([]))), lab(aggregate))[:2] == [
        f"{where}: replaying the events of Bag/x gives another state",
        "BagState.items[0]: was 0, but the replay gives 1",
    ]
