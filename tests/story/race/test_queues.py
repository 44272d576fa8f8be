"""Searches try the orders that a concurrent lane allows, and their counterexamples name the queues."""

import uuid
from itertools import permutations

import pytest
from attrs import frozen
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from bounda_core import Aggregate, Command, Event, Lane, ProcessManager, policy
from bounda_story import Attempt, Race, RaceFailure, Simulation
from bounda_story._race.moves import Move, Queue
from bounda_story._race.random import explore
from bounda_story._race.random.memory import Memory
from bounda_story._race.random.saved import Saved
from tests.lab import lab

from .scenes import both_searches, failure_of


@frozen
class Post(Command):
    text: str
    to: str = ""


@frozen
class Posted(Event):
    text: str
    to: str


@frozen
class Copy(Command):
    text: str


@frozen
class Copied(Event):
    text: str


Board = Aggregate("Board", initial=int)
a, b, c, log = map(Board.ref, ["a", "b", "c", "log"])
WIDE = Lane("wide", concurrency=2)


@Board.decide
def post(state, command: Post) -> Posted:
    return Posted(command.text, command.to)


@Board.decide
def copy(state, command: Copy) -> Copied:
    return Copied(command.text)


@Board.evolve
def count(state, event: Posted | Copied):
    return state + 1


def copier(name="copier", suffix="", lane=WIDE):
    def handle(event: Posted, ctx):
        ctx.send(log, Copy(event.text + suffix))

    return policy(handle, name=name, lane=lane)


def manager(key, name="Copier", only=None):
    process = ProcessManager(name, initial=int, lane=WIDE)

    @process.on(key=key)
    def handle(state, event: Posted, ctx):
        if only in (None, event.text):
            ctx.send(log, Copy(event.text))
        return state

    return process


def posts(*boards):
    def scene(story):
        story.hold()
        for number, board in enumerate(boards, 1):
            story.given(board, Post(str(number), to=f"to-{board.id}"))

    return scene


def copies(app):
    return " ".join(event.text for event in app.events(log))


def endings(search, *parts, given, **options):
    """Each order in which a run has left the copies."""
    seen = set()
    options = {"redeliveries": 0, **options}
    search(Race(lab(Board, *parts), given=given, at_end=[lambda app: seen.add(copies(app))], **options))
    return seen


@both_searches
def test_queues_run_in_any_order_and_each_in_its_own(search):
    assert endings(search, copier(), given=posts(a, b, a)) == {"1 2 3", "2 1 3", "1 3 2"}
    assert endings(search, copier(), given=posts(a, b, c)) == set(map(" ".join, permutations("123")))
    assert endings(search, copier(lane="narrow"), given=posts(a, b, c)) == {"1 2 3"}


@both_searches
def test_another_queue_can_run_between_two_policies_of_one_event(search):
    found = endings(search, copier("x", "x"), copier("y", "y"), given=posts(a, b))
    assert found == {"1x 1y 2x 2y", "1x 2x 1y 2y", "1x 2x 2y 1y", "2x 1x 1y 2y", "2x 1x 2y 1y", "2x 2y 1x 1y"}


@both_searches
@pytest.mark.parametrize(
    ("key", "orders"),
    [
        (lambda recorded: "one", {"1 2 3"}),
        (lambda recorded: "two" if recorded.event.text == "2" else "odd", {"1 2 3", "2 1 3", "1 3 2"}),
        (lambda recorded: None if recorded.source == b else recorded.event.to, {"1 3", "3 1"}),
        (lambda recorded: None, {""}),
    ],
)
def test_a_process_managers_queues_are_its_keys(search, key, orders):
    assert endings(search, manager(key), given=posts(a, b, c)) == orders


@both_searches
def test_a_race_comes_to_rest_after_an_event_that_has_no_key(search):
    race = Race(lab(Board, manager(lambda recorded: None)), given=posts(a), at_rest=[lambda app: False])
    assert "story.deliver('process-manager', lane='wide')" in failure_of(search, race).story


@both_searches
def test_a_key_that_raises_fails_the_race(search):
    domain = lab(Board, manager(lambda recorded: {"1": "one"}[recorded.event.text]))
    assert "failed with KeyError" in str(failure_of(search, Race(domain, given=posts(a, b))))


def bracketing(lane):
    def handle(event: Posted, ctx):
        ctx.send(log, Copy("("))
        ctx.send(log, Copy(")"))

    return policy(handle, lane=lane)


@pytest.mark.parametrize("concurrency", [1, 2, 3])
def test_as_many_deliveries_overlap_as_the_lane_runs_at_once(concurrency):
    lane = Lane("wide", concurrency=concurrency)
    found = endings(Race.exhaust, bracketing(lane), given=posts(a, b, c), interruptions=2)
    assert max(len(order.split(")")[0].split()) for order in found) == concurrency


# Counterexamples.


def two_posts(story):
    story.hold().given(a, Post("1", to="x")).given(b, Post("2", to="y"))


def two_posts_with_new_ids(story):
    story.hold()
    for text in "12":
        story.given(Board.ref(str(uuid.uuid4())), Post(text, to=str(uuid.uuid4())))


def in_order(app):
    return not copies(app).startswith("2")


def at_most_one_copy(app):
    return len(app.events(log)) <= 1


def shouted(recorded):
    return ["to " + recorded.event.to]


@policy(lane=WIDE)
async def check_then_act(event: Posted, ctx):
    if not await ctx.state(log):
        await ctx.send(log, Copy(event.text))


@policy(lane=WIDE, name="check_then_act")
async def act_once(event: Posted, ctx):
    await ctx.state(log)
    await ctx.send(log, Copy("first"), command_id="only") if event.text == "1" else None


def paste(failure, **names):
    exec(failure.story, {**globals(), **names})


def steps(failure):
    return [line.strip() for line in failure.story.splitlines() if line.strip().startswith("story.")]


Boards = lab(Board, check_then_act)


@both_searches
@pytest.mark.parametrize(
    ("scene", "first", "second"),
    [
        (two_posts, "a", "b"),
        (two_posts_with_new_ids, "story.app.read(after=0)[0].source", "story.app.read(after=1)[0].source"),
    ],
)
def test_a_counterexample_pauses_one_queue_and_runs_another(search, scene, first, second):
    failure = failure_of(search, Race(Boards, given=scene, always=[at_most_one_copy]))
    assert steps(failure)[:2] in [
        [
            f"story.deliver('policy', lane='wide', queue={paused}, pause_after=1)",
            f"story.deliver('policy', lane='wide', queue={other})",
        ]
        for paused, other in permutations([first, second])
    ]
    assert len(steps(failure)) == 3
    with pytest.raises(AssertionError) as raised:
        paste(failure)
    assert type(raised.value) is AssertionError
    paste(failure, Boards=lab(Board, act_once))


@both_searches
@pytest.mark.parametrize(
    ("scene", "key", "has_another", "queue"),
    [
        (two_posts, None, False, "'b'"),
        (two_posts, None, True, "('Copier', 'b')"),
        (two_posts_with_new_ids, None, False, "story.app.read(after=1)[0].source.id"),
        (two_posts_with_new_ids, lambda it: it.event.to, True, "('Copier', story.app.read(after=1)[0].event.to)"),
        (two_posts_with_new_ids, shouted, False, "shouted(story.app.read(after=1)[0])[0]"),
    ],
)
def test_a_counterexample_names_the_key_of_a_process(search, scene, key, has_another, queue, monkeypatch):
    others = [manager(None, "Idle", only="none")] * has_another
    monkeypatch.setitem(globals(), "Boards", lab(Board, manager(key), *others))
    failure = failure_of(search, Race(Boards, given=scene, always=[in_order]))
    assert steps(failure) == [f"story.deliver('process-manager', lane='wide', queue={queue})"]
    with pytest.raises(AssertionError) as raised:
        paste(failure)
    assert type(raised.value) is AssertionError
    paste(failure, Boards=lab(Board, manager(key, only="1"), *others))


def test_shrinking_drops_the_queues_that_do_not_matter():
    attempts = [Attempt(Board.ref(text), Post(text)) for text in "345678"]
    race = Race(lab(Board, copier()), given=two_posts, attempts=attempts, always=[lambda app: "2 1" not in copies(app)])
    assert steps(failure_of(Race.explore, race)) == [
        "story.deliver('policy', lane='wide', queue=b)",
        "story.deliver('policy', lane='wide', queue=a)",
    ]


def test_play_takes_queues_out_of_order():
    @settings(database=None, derandomize=True, deadline=None)
    @given(st.data())
    def plays(data):
        Race(lab(Board, copier()), given=two_posts, always=[in_order]).play(data)

    with pytest.raises(RaceFailure, match="queue=b"):
        plays()


def test_a_simulation_finds_what_two_queues_do_at_once():
    with pytest.raises(RaceFailure) as raised:
        Simulation(Boards, commands=[Post], values={Board: ["a", "b"]}, always=[at_most_one_copy]).run(300, seed=1)
    assert sum("queue=" in step for step in steps(raised.value)) >= 1
    with pytest.raises(AssertionError) as pasted:
        paste(raised.value)
    assert type(pasted.value) is AssertionError
    paste(raised.value, Boards=lab(Board, act_once))


def test_new_ids_do_not_make_new_kinds_of_move(monkeypatch):
    memory = Memory()
    monkeypatch.setattr(explore, "Memory", lambda: memory)
    Race(Boards, given=two_posts_with_new_ids).explore(30)
    assert "overtakes=True" in repr(memory._tried)
    assert "Board/" not in repr([memory._tried, memory._bits, memory.uses])


def test_a_saved_run_keeps_its_queues():
    saved = Saved(InMemoryExampleDatabase(), b"key")
    moves = [Move("deliver", "policy:wide", pause_after=1, queue=Queue("Board/b", 1)), Move("deliver", "policy")]
    saved.put("order", moves)
    taken = saved.take("order")
    assert taken == moves
    assert taken[0].actor == moves[0].actor
