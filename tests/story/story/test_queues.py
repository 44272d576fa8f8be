"""Held stories choose among the queues of a concurrent lane."""

import asyncio

import pytest

from bounda_core import Lane, ProcessManager, Retry, policy
from bounda_story import Story
from bounda_story._story.story import runner_of
from tests.lab import Drip, Filled, Tank, a, b, lab

c = Tank.ref("c")
log = Tank.ref("log")
Pair = Lane("pair", concurrency=2)


@policy(lane=Pair)
def copy(event: Filled, ctx):
    if ctx.source != log:
        ctx.state(log)
        ctx.send(log, Drip((event.litres,)))


def manager(name, **options):
    made = ProcessManager(name, initial=int, lane="pair", **options)

    @made.on(key=lambda recorded: None if recorded.source == log else [recorded.source.id, "all"])
    def add(state, event: Filled, ctx):
        ctx.state(log)
        return state + event.litres

    return made


def held(*parts, store=None):
    story = Story(lab(copy, *parts), store=store, strict=False).hold()
    return story.when(a, Drip((1, 2))).when(b, Drip((3,))).when(c, Drip((4,)))


def logged(story):
    return [event.litres for event in story.app.events(log)]


def ready(story, cursor="policy:pair"):
    return [found.queue for found in runner_of(story).stage.harness.ready_queues(cursor) if found.queue != log]


def test_any_queue_may_go_first_and_each_keeps_its_order(store):
    with held(store=store) as story:
        assert ready(story) == [a, b, c]
        story.deliver("policy", lane=Pair, queue=c).deliver("policy", lane="pair", queue=a)
        assert (logged(story), ready(story)) == ([4, 1], [a, b])
        story.deliver("policy", lane=Pair).release()
        assert logged(story) == [4, 1, 2, 3]


def test_without_a_queue_a_story_takes_the_events_in_order():
    with held() as story:
        story.deliver("policy", lane=Pair).deliver("policy", lane=Pair).release()
        assert logged(story) == [1, 2, 3, 4]


def test_as_many_may_be_paused_as_the_lane_runs_and_other_queues_move_meanwhile(store):
    with held(store=store) as story:
        story.deliver("policy", lane=Pair, pause_after=1).deliver("policy", lane=Pair)
        assert (logged(story), ready(story)) == ([3], [c])
        story.deliver("policy", lane=Pair, queue=c, pause_after=1)
        assert ready(story) == []
        story.resume(queue=c).resume()
        assert logged(story) == [3, 4, 1]


def test_a_crash_leaves_the_delivery_first_in_its_queue():
    with held() as story:
        story.deliver("policy", crash=True, lane=Pair, queue=b)
        story.deliver("policy", lane=Pair, queue=a, pause_after=1).resume(crash=True, lane=Pair)
        assert (logged(story), ready(story)) == ([3], [a, b, c])
        story.release()
        assert logged(story) == [3, 1, 2, 4]


def test_a_process_is_named_by_its_key_and_among_several_managers_by_a_pair():
    with held(First := manager("First")) as story:
        assert ready(story, "process-manager:pair") == ["a", "all", "b", "c"]
        story.deliver("process-manager", lane=Pair, queue="c").deliver("process-manager", lane=Pair, queue=(First, "b"))
        assert [story.app.process(First, key) for key in "abc"] == [None, 3, 4]
    with held(First, Second := manager("Second")) as story:
        assert ready(story, "process-manager:pair")[1:3] == [("First", "all"), ("Second", "a")]
        story.deliver("process-manager", lane=Pair, queue=(Second, "b"), pause_after=1).resume(queue="b")
        assert [story.app.process(part, "b") for part in (First, Second)] == [None, 3]


def test_a_queue_is_ready_again_when_its_retry_is_due():
    @policy(lane="pair", retry=Retry(2, "1 minute"))
    def flaky(event: Filled, ctx):
        if event.litres == 3 and ctx.source == b and ctx.attempt == 1:
            raise OSError

    with held(flaky) as story:
        story.deliver("policy", lane=Pair, queue=b).deliver("policy", lane=Pair, queue=b).failed(OSError)
        assert ready(story) == [a, c]
        story.advance("1 minute")
        assert ready(story) == [a, b, c]


def pause(story, queue):
    return story.deliver("policy", lane=Pair, queue=queue, pause_after=1)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda story: story.deliver("policy", queue=a), ["queue= needs a concurrent lane", "the main lane"]),
        (lambda story: story.deliver("policy", lane=Pair, queue="a"), ["is the ref of the events' source, not 'a'"]),
        (lambda story: story.deliver("process-manager", lane=Pair, queue=a), ["is the key of an", "pass 'a'"]),
        (
            lambda story: story.deliver("policy", lane=Pair, queue=log),
            ["no delivery is ready in the queue Tank/log", "ready: Tank/a, Tank/b, Tank/c"],
        ),
        (lambda story: pause(pause(story, a), a), ["copy is paused in the queue Tank/a"]),
        (
            lambda story: pause(pause(story, a), b).deliver("process-manager", lane=Pair),
            ["the lane 'pair' is full", "paused: Tank/a, Tank/b"],
        ),
        (lambda story: pause(pause(story, a), b).resume(), ["several deliveries", "Tank/b in 'pair'", "queue="]),
        (lambda story: pause(story, a).resume(queue=b), ["nothing is paused in the queue Tank/b"]),
        (lambda story: pause(story, a).redeliver(), ["redeliver must wait"]),
    ],
)
def test_a_wrong_queue_is_explained(mistake, words):
    with pytest.raises(AssertionError) as failure, held(manager("First")) as story:
        mistake(story)
    assert [text for text in words if text not in str(failure.value)] == []


def test_async_handlers_pause_crash_and_overtake_each_other_as_plain_ones_do(store):
    @policy(lane=Pair)
    async def copy(event: Filled, ctx):
        if ctx.source != log:
            await asyncio.gather(ctx.state(log), asyncio.sleep(0))
            await ctx.send(log, Drip((event.litres,)))

    with Story(lab(copy), store=store, strict=False) as story:
        story.hold().when(a, Drip((1, 2))).when(b, Drip((3,))).when(c, Drip((4,)))
        pause(pause(story, a), c).resume(queue=a, crash=True)
        story.deliver("policy", lane=Pair, queue=b)
        pause(story, a).resume(queue=c).resume(queue=a)
        assert (logged(story), ready(story)) == ([3, 4, 1], [a])
        story.release()
        assert logged(story) == [3, 4, 1, 2]
