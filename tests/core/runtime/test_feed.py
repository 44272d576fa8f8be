"""All events in their order: read a page at a time, or given to a subscriber from the first on."""

import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    DefinitionError,
    Domain,
    Event,
    HandlerFailed,
    ProcessManager,
    Projection,
    policy,
)
from bounda_core._runtime.dispatch import worker_lane
from bounda_story import Attempt, Race, RaceFailure, Story
from tests.lab import Drip, Emptied, Empty, Fill, Filled, Tank, a, b, lab, raises

from .support import NEVER, THRICE, Gauge, drip, listed, wait_until


@frozen
class Pack(Command):
    pass


@frozen
class Packed(Event):
    items: list[str]


Box = Aggregate("Box", initial=int)
box = Box.ref("x")


@Box.decide
def pack(state, command: Pack) -> Packed:
    return Packed(["cup"])


@Box.evolve
def packed(state, event: Packed):
    return state


def publisher(published, **options):
    @policy(**options)
    def publish(event: Event, ctx):
        published.append(ctx.recorded.position)

    return publish


def positions(page):
    return [recorded.position for recorded in page]


def test_pages_follow_each_other(boot):
    app = boot()
    assert app.read() == []
    for ref in (a, b, a):
        drip(app, ref, *[0] * 40)
    assert positions(app.read()) == [*range(1, 101)]
    assert positions(app.read(after=100)) == [*range(101, 121)]
    assert app.read(40, 40) == app.history(b)
    assert positions(app.read(119, 10**30)) == [120]
    assert app.read(120) == app.read(10**30) == []


def test_a_page_is_full_although_an_aggregate_is_gone(boot, store):
    app = boot(Box)
    for ref, command in [(box, Pack())] * 3 + [(a, Fill())] * 3:
        app.send(ref, command)
    later = App(Domain("Lab", aggregates=[Tank], former=["Box"]), store=store)
    assert positions(later.read(limit=2)) == [4, 5]


def test_wrong_arguments():
    app = App(lab())
    with raises(TypeError, "after= must be a whole number, not '3'"):
        app.read("3")
    with raises(ValueError, "after= must be at least 0, not -1"):
        app.read(-1)
    with raises(ValueError, "limit= must be at least 1, not 0"):
        app.read(limit=0)
    with raises(DefinitionError, "start= of publish is 'now' or 'beginning', not 'end'"):
        publisher([], start="end")


def test_a_reaction_has_its_envelope_and_nobody_shares_the_event(boot):
    seen = []

    @policy
    def unpack(event: Packed, ctx):
        ctx.recorded.event.items.clear()
        seen.append(ctx.recorded)

    app = boot(Box, unpack)
    app.send(box, Pack())
    app.process_until_idle()
    app.read()[0].event.items.clear()
    assert seen == app.read()
    assert seen[0].event == Packed(["cup"])


def test_each_kind_of_subscriber_can_take_every_event(boot):
    published = []
    names = Projection("Names", row=int)
    counter = ProcessManager("Counter", initial=int)

    @names.on
    def note(rows, event: Event):
        rows[type(event).__name__] = 1

    @names.query
    def listing(rows):
        return list(rows)

    @counter.on(key=lambda recorded: "all")
    def count(state, event: Event):
        return state + 1

    app = boot(Box, names, counter, publisher(published))
    for ref, command in [(a, Fill()), (box, Pack()), (a, Empty())]:
        app.send(ref, command)
    app.process_until_idle()
    assert published == [1, 2, 3]
    assert app.query(listing) == ["Emptied", "Filled", "Packed"]
    assert app.process(counter, "all") == 3


def test_an_evolve_must_still_name_its_classes():
    vague = Aggregate("Vague", initial=int)

    @vague.evolve
    def anything(state, event: Event): ...

    with raises(DefinitionError, "Name the classes that it handles"):
        lab(vague)


def test_a_class_that_only_a_newer_web_process_has_is_kept_for_the_publisher(boot):
    published = []
    old_worker = boot(publisher(published))
    boot(Box).send(box, Pack())
    old_worker.process_until_idle()
    assert [failure.status for failure in old_worker.failures()] == ["waiting"]
    boot(Box, publisher(published)).process_until_idle()
    assert published == [1]


@pytest.mark.parametrize("lane", [None, "shared"])
@pytest.mark.parametrize("past", [1, 3])
def test_a_newcomer_gets_the_past_once_and_the_others_do_not(boot, lane, past):
    old, published, from_now = Gauge(), [], Gauge()
    app = boot(old.policy(lane=lane))
    drip(app, a, *range(1, past + 1))
    app.process_until_idle()
    parts = old.policy(lane=lane), publisher(published, start="beginning", lane=lane), from_now.policy("new", lane=lane)
    for number in (past + 1, past + 2):
        app = boot(*parts)
        drip(app, a, number)
        app.process_until_idle()
    assert published == old.seen == [*range(1, past + 3)]
    assert from_now.seen == [past + 1, past + 2]
    assert app.get_lag().max_lag == 0


def test_a_policy_that_the_store_knows_does_not_go_back(boot):
    published = []
    app = boot()
    drip(app, a, 1, 2, 3)
    app.process_until_idle()
    boot(publisher(published))
    boot(publisher(published, start="beginning")).process_until_idle()
    assert published == []


@pytest.fixture
def old(boot):
    """A policy that has had five events."""
    old = Gauge()
    app = boot(old.policy())
    drip(app, a, 1, 2, 3, 4, 5)
    app.process_until_idle()
    return old


def test_a_newcomer_that_fails_on_the_past_blocks_nobody_else(boot, old):
    new = Gauge(2)
    app = boot(new.policy("new", start="beginning"), old.policy())
    drip(app, a, 6)
    with raises(HandlerFailed, "new failed on Filled(litres=2)"):
        app.process_until_idle()
    assert (old.seen, new.seen) == ([1, 2, 3, 4, 5, 6], [1])
    app.skip(app.failures()[0].id)
    drip(app, a, 7)
    app.process_until_idle()
    assert (old.seen, new.seen, app.failures()) == ([1, 2, 3, 4, 5, 6, 7], [1, 3, 4, 5, 6, 7], [])


def test_a_newcomers_retries_keep_its_order(boot, clock, old):
    new = Gauge(2)
    app = boot(old.policy(), new.policy("new", start="beginning", retry=THRICE))
    app.poll()
    assert listed(app) == [("new", 2, "retrying", 3)]
    new.refuses.clear()
    clock.advance("1 minute")
    app.process_until_idle()
    assert new.seen == old.seen == [1, 2, 3, 4, 5]


def test_a_worker_gives_the_lane_and_the_timers_turns_while_a_newcomer_catches_up(boot, old, monkeypatch):
    monkeypatch.setattr(worker_lane.WorkerLane, "longest_catching_up", -1)
    meanwhile = []

    @policy(start="beginning")
    def slow(event: Filled, ctx):
        if event.litres == 1:
            ctx.schedule(b, Drip((6,)), after="0 seconds")
        meanwhile.append(old.seen[-1])

    with boot(slow, old.policy()) as app:
        app.start(NEVER)
        wait_until(lambda: len(meanwhile) == 6)
    assert meanwhile == [5, 6, 6, 6, 6, 6]
    assert old.seen == [1, 2, 3, 4, 5, 6]


def test_a_publisher_in_a_story():
    published = []
    with Story(lab(publisher(published, start="beginning")), chaos=True) as story:
        story.when(a, Fill()).then(a, Filled())
        story.when(a, Empty()).then(a, Emptied(1))
    assert set(published) == {1, 2}


@pytest.mark.parametrize(
    "is_odd",
    [
        lambda ctx: ctx.recorded.position == 3,
        lambda ctx: ctx.send(ctx.source, Drip(())).position == 3,
    ],
    ids=["of the envelope", "of a receipt"],
)
@pytest.mark.parametrize("ref", [a, b])
def test_a_search_tells_orders_apart_for_a_reaction_that_reads_a_position(is_odd, ref):
    @policy
    def picky(event: Filled, ctx):
        assert not (ctx.source == ref and is_odd(ctx))

    attempts = [Attempt(each, Fill()) for each in (a, b, Tank.ref("c"))]
    with raises(RaceFailure, "picky"):
        Race(lab(picky), attempts=attempts).exhaust()
