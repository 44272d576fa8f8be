"""What every store must do about transactions and lanes. test_conformance.py has the tables."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from bounda_core import StoreError
from bounda_core._stores.protocol import open_store
from bounda_core._stores.records import ABSENT, Overview
from tests.core.stores.test_conformance import CALL, append, arm, put, setback, timer
from tests.lab import HOUR, START, raises


@pytest.fixture
def elsewhere():
    """Starts a function on another thread, which is always the same one, and gives its future."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


def fail():
    raise ZeroDivisionError


def contents(storage):
    events, rows, timers, backlog = storage.events, storage.rows, storage.timers, storage.backlog
    return (
        storage.overview(),
        list(events.between(0, 99)),
        [list(events.of(ref, 0)) for ref in ("Tank/a", "Tank/b")],
        [storage.outcomes.get(call) for call in (CALL, CALL._replace(id="new"))],
        storage.progress.positions(),
        [{key: rows.get(table, key) for key in rows.keys(table)} for table in ("t", "new")],
        (timers.last_serial(), timers.pending(None), list(timers.following(None, 9))),
        [timers.get("Tank/a", id) for id in ("t1", "t2", "t3")],
        (backlog.queue("policy", "q"), backlog.of("policy", "x"), backlog.next_due("policy", ["x"])),
        [list(backlog.with_status(status)) for status in ("retrying", "parked", "waiting")],
    )


# Transactions

CHANGES = {
    "append": lambda s: append(s, "Tank/a", 1, "B", "C"),
    "append to a new instance": lambda s: append(s, "Tank/b", 0, "B"),
    "put an outcome": lambda s: s.outcomes.put(CALL._replace(id="new"), "new"),
    "replace an outcome": lambda s: s.outcomes.put(CALL, "new"),
    "remove an outcome": lambda s: s.outcomes.remove(CALL),
    "advance": lambda s: s.progress.advance("policy", {}, {"x": 3}),
    "add a cursor": lambda s: s.progress.advance("new", {}, {"x": 2}),
    "remove a subscriber": lambda s: s.progress.remove("policy", "x"),
    "change rows": lambda s: s.rows.change("t", {"a": ABSENT, "b": "new", "c": "new"}),
    "add a table": lambda s: s.rows.change("new", {"a": "new"}),
    "clear a table": lambda s: s.rows.clear("t"),
    "end a timer": lambda s: s.timers.end(s.timers.get("Tank/a", "t2"), "cancelled"),
    "arm a timer": lambda s: s.timers.arm(timer(s.timers.last_serial() + 1, -1, id="t3")),
    "arm an ended timer": lambda s: s.timers.arm(timer(s.timers.last_serial() + 1, id="t1")),
    "replace a timer": lambda s: s.timers.arm(timer(s.timers.last_serial() + 1, 5, id="t2")),
    "add a setback": lambda s: s.backlog.put(setback()),
    "replace a setback": lambda s: s.backlog.put(setback("q", "parked")._replace(id=1)),
    "remove a setback": lambda s: s.backlog.remove(s.backlog.get(1)),
    "all at once": lambda s: [change(s) for change in [*CHANGES.values()][:-1]],
}


@pytest.fixture
def filled(storage):
    storage.write(append, storage, "Tank/a", 0, "A")
    storage.write(storage.outcomes.put, CALL, "old")
    storage.write(storage.progress.advance, "policy", {}, {"x": 1, "y": 1})
    storage.write(storage.rows.change, "t", {"a": "old", "b": "old"})
    storage.write(storage.timers.end, arm(storage, timer(1), timer(2, 1))[0], "executed")
    put(storage, setback("q", "retrying", due=START))
    return storage


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_write_sees_its_changes_and_keeps_all_of_them_or_none(filled, change):
    before, inside = contents(filled), []
    with pytest.raises(ZeroDivisionError):
        filled.write(lambda: (change(filled), inside.append(contents(filled)[1:]), fail()))
    assert contents(filled) == before
    assert inside != [before[1:]]
    after = filled.write(lambda: (change(filled), contents(filled)[1:])[1], durable=False)
    assert contents(filled)[1:] == after != before[1:]


def test_what_was_written_is_there_when_the_store_is_opened_again(store, filled):
    before = contents(filled)
    store.close()
    assert contents(open_store(store)) == before


def test_the_overview_has_the_last_position_backlog_first_timer_and_progress(filled):
    assert (
        filled.overview()
        == filled.read(filled.overview)
        == Overview(1, True, START + HOUR, {"policy": {"x": 1, "y": 1}})
    )


def test_a_read_may_be_inside_a_read_or_a_write_and_may_fail_there(storage):
    def work():
        append(storage, "Tank/a", 0, "A")
        with pytest.raises(ZeroDivisionError):
            storage.read(fail)
        return storage.read(storage.read, storage.events.last), storage.in_transaction()

    assert storage.write(work) == (1, True)
    assert storage.read(storage.read, storage.events.last) == 1


@pytest.mark.parametrize("outer", ["read", "write"])
def test_a_write_inside_a_transaction_is_refused_and_leaves_that_open(storage, outer):
    def work():
        with raises(StoreError, "cannot be written from inside another of its reads or writes"):
            storage.write(append, storage, "Tank/a", 0, "A")
        return storage.in_transaction()

    assert getattr(storage, outer)(work)
    assert (storage.in_transaction(), storage.events.last()) == (False, 0)


@pytest.mark.parametrize("kind", ["read", "write"])
def test_a_transaction_is_its_own_thread_s_and_ends_if_it_fails(storage, elsewhere, kind):
    assert not getattr(storage, kind)(lambda: elsewhere(storage.in_transaction).result())
    with pytest.raises(ZeroDivisionError):
        getattr(storage, kind)(fail)
    assert not storage.in_transaction()
    assert elsewhere(storage.write, append, storage, "Tank/a", 0, "A").result()


def test_writers_take_turns_and_a_read_sees_no_change(storage):
    def add():
        for _ in range(50):
            storage.write(lambda: append(storage, "Tank/a", storage.events.last(), "A", "B"), durable=False)

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(add) for _ in range(3)]
        while not all(writer.done() for writer in writers):
            [seen] = storage.read(lambda: {storage.events.last() for _ in range(20)})
            assert seen % 2 == 0
    assert ([writer.result() for writer in writers], storage.events.last()) == ([None] * 3, 300)


def test_the_overview_shows_nothing_of_a_write_that_is_under_way(storage, elsewhere):
    asking, answers = Event(), []

    def work():
        append(storage, "Tank/a", 0, "A"), storage.timers.arm(timer(1)), storage.backlog.put(setback())
        storage.progress.advance("policy", {}, {"x": 1})
        answers.append(elsewhere(lambda: (asking.set(), storage.overview())[1]))
        asking.wait()
        fail()

    with pytest.raises(ZeroDivisionError):
        storage.write(work)
    assert answers[0].result() == Overview(0, False, None, {})


# Lanes


def is_free(storage, lane):
    lock = storage.lane_lock(lane)
    if taken := lock.acquire(False):
        lock.release()
    return taken


@pytest.mark.parametrize("lane", [None, "mail", "../a name/with anything\0é\ud800"], ids=["main", "named", "odd"])
def test_a_lane_is_one_thread_s_and_stops_nothing_else(store, storage, elsewhere, lane):
    lock = storage.lane_lock(lane)
    assert lock.acquire(True)
    assert not elsewhere(is_free, open_store(store), lane).result()
    assert elsewhere(is_free, storage, "Mail").result()
    assert elsewhere(storage.write, append, storage, "Tank/a", 0, "A").result()
    other = storage.lane_lock(lane)
    waiting = elsewhere(other.acquire, True)
    lock.release()
    assert waiting.result()
    assert not is_free(storage, lane)
    elsewhere(other.release).result()
    assert is_free(storage, lane)


def test_only_the_thread_that_holds_a_lane_can_release_it(storage, elsewhere):
    lock = storage.lane_lock(None)
    with pytest.raises(RuntimeError):
        lock.release()
    assert lock.acquire(False)
    assert not elsewhere(lock.acquire, False).result()
    assert isinstance(elsewhere(lock.release).exception(), RuntimeError)
    assert not elsewhere(is_free, storage, None).result()
    lock.release()
    with pytest.raises(RuntimeError):
        lock.release()
