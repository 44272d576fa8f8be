"""Replaying an instance's history, and the cache that spares it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event
from bounda_core._runtime.commands import states
from tests.lab import Drip, Tank, a


@frozen
class Write(Command):
    lines: int = 1


@frozen
class Written(Event):
    pass


class Diary:
    """A domain whose `evolve` counts its calls, and runs `meanwhile` in each."""

    def __init__(self, store, in_place=False):
        self.store, self.evolved, self.meanwhile = store, 0, lambda: None
        book = Aggregate("Book", initial=list)
        self.ref = book.ref

        @book.decide
        def write(state, command: Write) -> list[Written]:
            return [Written()] * int(100 / command.lines and command.lines)

        @book.evolve
        def written(state, event: Written):
            self.evolved += 1
            state = state if in_place else state.copy()
            state.append(len(state))
            self.meanwhile()
            return state

        self.domain = Domain("Diary", aggregates=[book, Tank])

    def app(self):
        return App(self.domain, store=self.store)


@pytest.mark.parametrize("use", [lambda app, ref: app.send(ref, Write()), App.state], ids=["send", "state"])
@pytest.mark.parametrize("cached", [False, True])
def test_a_replay_holds_up_no_other_writer(store, use, cached):
    diary, replaying, go_on = Diary(store), threading.Event(), threading.Event()
    app, book = diary.app(), diary.ref("b")
    if cached:
        app.send(book, Write())
    diary.app().send(book, Write(200))
    diary.meanwhile = lambda: (replaying.set(), go_on.wait(60))
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(use, app, book)
        replaying.wait(60)
        try:
            assert pool.submit(app.send, a, Drip()).result(30).version == 1
        finally:
            go_on.set()
        slow.result()
    assert app.state(book) == list(range(len(app.events(book))))


@pytest.mark.parametrize("in_place", [False, True])
def test_threads_that_need_one_instance_replay_it_once(store, in_place):
    diary = Diary(store, in_place)
    diary.app().send(book := diary.ref("b"), Write(1500))
    app, diary.evolved = diary.app(), 0
    with ThreadPoolExecutor(4) as pool:
        versions = [receipt.version for receipt in pool.map(app.send, [book] * 4, [Write()] * 4)]
    assert (sorted(versions), app.state(book)) == ([1501, 1502, 1503, 1504], list(range(1504)))
    # Threads may each fold the few events that the others have just added.
    assert diary.evolved < 1600


def test_what_was_recorded_during_a_replay_is_folded_in_before_deciding(store):
    diary = Diary(store)
    other, book = diary.app(), diary.ref("b")
    other.send(book, Write(5))

    def overtake():
        diary.meanwhile = lambda: None
        with ThreadPoolExecutor(1) as pool:
            pool.submit(other.send, book, Write(300)).result()

    diary.meanwhile = overtake
    assert diary.app().send(book, Write()).version == 306


def test_a_send_that_raises_keeps_the_cached_state(store):
    diary = Diary(store)
    app, book = diary.app(), diary.ref("b")
    app.send(book, Write(50))
    with pytest.raises(ZeroDivisionError):
        app.send(book, Write(0))
    assert (app.send(book, Write()).version, diary.evolved) == (51, 51)


def test_an_evolve_that_works_in_place_and_raises_spoils_nothing(store):
    diary = Diary(store, in_place=True)
    app, book = diary.app(), diary.ref("b")
    app.send(book, Write(2))
    diary.meanwhile = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        app.send(book, Write())
    diary.meanwhile = lambda: None
    assert app.state(book) == [0, 1]


def test_a_full_cache_drops_the_instance_that_was_used_longest_ago(store, monkeypatch):
    monkeypatch.setattr(states, "_MOST_CACHED", 3)
    diary = Diary(store)
    app = diary.app()
    for id in ("hot", "cold", "warm"):
        app.send(diary.ref(id), Write())
    app.state(diary.ref("hot"))
    app.send(diary.ref("new"), Write())
    replays = []
    for id in ("hot", "warm", "new", "cold"):
        diary.evolved = 0
        app.state(diary.ref(id))
        replays.append(diary.evolved)
    assert replays == [0, 0, 0, 1]
