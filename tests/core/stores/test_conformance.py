"""What every store must do: the definition of `_stores/protocol.py`. A new store joins the `store` fixture."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from threading import Event

import pytest

from bounda_core import StoreError
from bounda_core._stores.protocol import open_store
from bounda_core._stores.records import ABSENT, CallId, EventRecord, Setback, TimerRecord
from tests.lab import HOUR, START, raises

CALL = CallId(1, "Tank/a", "call")
BOTH = frozenset({"x", "y"})
# More than a store may want to read at once.
MANY = 2100


@pytest.fixture
def storage(store):
    return open_store(store)


@pytest.fixture
def elsewhere():
    """Starts a function on another thread, which is always the same one, and gives its future."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


def append(storage, ref, version, *names):
    return storage.events.append(ref, version, [(name, f"data of {name}") for name in names], START, "id", False)


def timer(serial, hours=0, ref="Tank/a", id=None):
    return TimerRecord(START + hours * HOUR, serial, ref, id or f"t{serial}", "Drip", "data", "context")


def setback(queue="q", status="waiting", *, cursor="policy", subscriber="x", **rest):
    return Setback(0, cursor, queue, subscriber, 1, 1, None, "identity", status, **rest)


def put(storage, *setbacks):
    return storage.write(lambda: [storage.backlog.put(setback) for setback in setbacks])


def arm(storage, *timers):
    storage.write(lambda: [storage.timers.arm(timer) for timer in timers])
    return list(timers)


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
        storage.progress.together("policy", BOTH),
        [{key: rows.get(table, key) for key in rows.keys(table)} for table in ("t", "new")],
        (timers.last_serial(), timers.pending(None), list(timers.following(None, 9))),
        [timers.get("Tank/a", id) for id in ("t1", "t2", "t3")],
        (backlog.queue("policy", "q"), backlog.of("policy", "x"), backlog.next_due("policy", ["x"])),
        [list(backlog.with_status(status)) for status in ("retrying", "parked", "waiting")],
    )


def test_a_new_store_is_empty(storage):
    assert storage.overview() == (0, False, None)
    assert (storage.events.last(), storage.timers.last_serial(), storage.progress.positions()) == (0, 0, {})
    assert (list(storage.events.of("Tank/a", 0)), list(storage.timers.following(None, 1))) == ([], [])
    assert storage.backlog.is_empty()


def test_an_error_names_the_store(storage):
    assert isinstance(error := storage.error("is tired."), StoreError)
    assert str(error).startswith("The store ")
    assert str(error).endswith(" is tired.")


def test_data_is_text_unless_the_store_keeps_objects(storage):
    data = object() if storage.keeps_objects else "é\0😀"
    storage.write(storage.rows.change, "t", {"k": data})
    assert storage.rows.get("t", "k") == data


def test_what_was_written_is_there_when_the_store_is_opened_again(store, filled):
    before = contents(filled)
    store.close()
    assert contents(open_store(store)) == before


# Events and outcomes


def test_positions_count_over_the_store_and_versions_over_an_instance(storage):
    first = storage.write(append, storage, "Tank/a", 0, "A", "B")
    second = storage.write(storage.events.append, "Tank/b", 0, [("C", "c")], START + HOUR, "given", True)
    third = storage.write(append, storage, "Tank/a", 2, "D")
    assert [record[:3] for record in (*first, *third)] == [(1, "Tank/a", 1), (2, "Tank/a", 2), (4, "Tank/a", 3)]
    assert list(second) == [EventRecord(3, "Tank/b", 1, "C", "c", START + HOUR, "given", True)]
    assert storage.events.last() == 4
    assert list(storage.events.between(0, 99)) == [*first, *second, *third]
    assert list(storage.events.between(1, 3)) == [first[1], *second]
    assert list(storage.events.between(4, 4)) == []
    assert list(storage.events.of("Tank/a", 1)) == [first[1], *third]


@pytest.mark.parametrize("version", [0, 2])
def test_an_append_at_another_version_is_refused(storage, version):
    storage.write(append, storage, "Tank/a", 0, "A")
    with raises(StoreError, f"has 1 events of Tank/a, but this app has seen {version}"):
        storage.write(append, storage, "Tank/a", version, "B")
    assert storage.events.last() == 1


def test_a_long_history_is_read_whole(storage):
    storage.write(append, storage, "Tank/a", 0, *["A"] * MANY)
    assert [record.version for record in storage.events.of("Tank/a", 100)] == [*range(101, MANY + 1)]


def test_an_outcome_is_found_by_all_of_its_id(storage):
    outcomes = storage.outcomes
    storage.write(outcomes.put, CALL, "first")
    storage.write(outcomes.put, CALL, "second")
    others = CALL._replace(position=0), CALL._replace(ref="Tank/b"), CALL._replace(id="Call")
    assert [outcomes.get(call) for call in (CALL, *others)] == ["second", None, None, None]
    storage.write(lambda: (outcomes.remove(CALL), outcomes.remove(CALL)))
    assert outcomes.get(CALL) is None


# Progress


def test_progress_advances_only_from_where_it_was_read(storage):
    progress = storage.progress
    assert storage.write(progress.advance, "policy", {}, {"x": 1, "y": 2})
    earlier = progress.positions()
    assert not storage.write(progress.advance, "policy", {"x": 1, "y": 1}, {"x": 5, "y": 5})
    assert not storage.write(progress.advance, "policy", {"z": 0}, {"z": 5})
    assert not storage.write(progress.advance, "other", {"x": 1}, {"x": 5})
    assert progress.positions() == {"policy": {"x": 1, "y": 2}}
    assert storage.write(progress.advance, "policy", {"x": 1}, {"x": 3})
    assert (earlier, progress.positions()) == ({"policy": {"x": 1, "y": 2}}, {"policy": {"x": 3, "y": 2}})


def test_subscribers_are_together_if_they_are_all_there_are_and_at_one_position(storage):
    progress = storage.progress
    assert progress.together("policy", BOTH) is None
    storage.write(progress.advance, "policy", {}, {"x": 0, "y": 1})
    assert progress.together("policy", BOTH) is None
    storage.write(progress.advance, "policy", {}, {"y": 0})
    assert [progress.together("policy", frozenset(names)) for names in ("xy", "x", "xyz")] == [0, None, None]


@pytest.mark.parametrize("method", ["advance_together", "pass_over"])
def test_subscribers_that_are_together_move_as_one(storage, method):
    def move(*positions):
        arguments = getattr(storage.progress, method), "policy", BOTH, *positions
        return storage.write(*arguments) if method == "advance_together" else arguments[0](*arguments[1:])

    assert not move(0, 1)
    storage.write(storage.progress.advance, "policy", {}, {"x": 1, "y": 1})
    earlier = storage.progress.positions()
    assert (move(1, 4), move(1, 9)) == (True, False)
    assert (earlier, storage.progress.together("policy", BOTH)) == ({"policy": {"x": 1, "y": 1}}, 4)
    storage.write(storage.progress.advance, "policy", {}, {"y": 5})
    assert not move(4, 9)
    assert storage.progress.positions() == {"policy": {"x": 4, "y": 5}}


def test_a_subscriber_that_joined_meanwhile_is_not_moved_with_the_others(storage):
    progress = storage.progress
    storage.write(progress.advance, "policy", {}, {"x": 1, "y": 1, "new": 1})
    assert storage.write(progress.advance_together, "policy", BOTH, 1, 2)
    reached = 3 if progress.pass_over("policy", BOTH, 2, 3) else 2
    assert progress.positions() == {"policy": {"x": reached, "y": reached, "new": 1}}


def test_a_cursor_goes_with_its_last_subscriber(storage):
    progress = storage.progress
    storage.write(progress.advance, "policy", {}, {"x": 1, "y": 2})
    storage.write(lambda: (progress.remove("policy", "x"), progress.remove("policy", "z"), progress.remove("no", "y")))
    assert progress.together("policy", frozenset("y")) == 2
    storage.write(progress.remove, "policy", "y")
    assert progress.positions() == {}


# Rows


def test_rows_are_put_deleted_and_cleared_table_by_table(storage):
    rows = storage.rows
    storage.write(lambda: (rows.change("t", {"a": "1", "b": "2"}), rows.change("u", {"a": "3"})))
    storage.write(rows.change, "t", {"a": ABSENT, "b": "4", "c": "5", "missing": ABSENT})
    assert ([rows.get("t", key) for key in "abc"], rows.count("t")) == ([ABSENT, "4", "5"], 2)
    storage.write(lambda: (rows.clear("t"), rows.clear("missing"), rows.change("u", {})))
    assert (rows.keys("t"), rows.count("t"), rows.get("t", "b"), rows.get("u", "a")) == ([], 0, ABSENT, "3")


def test_keys_are_in_the_order_of_python(storage):
    keys = ["b", "B", "", "10", "9", "09", "é", "z", "a\0b", "a", "a ", "\uffff", "😀"]
    storage.write(storage.rows.change, "t", dict.fromkeys(keys, "data"))
    assert storage.rows.keys("t") == sorted(keys)


# Timers


def test_a_timer_replaces_whatever_has_its_ref_and_id(storage):
    timers = storage.timers
    _, other, second = arm(storage, timer(1, id="t"), timer(2, 1, "Tank/b", "t"), timer(3, 2, id="t"))
    assert (timers.get("Tank/a", "t"), timers.get("Tank/a", "u")) == (second, None)
    assert (timers.pending(None), timers.pending("Tank/a"), timers.pending("Tank/c")) == ([other, second], [second], [])
    storage.write(lambda: (timers.end(second, "executed"), timers.end(other, "cancelled")))
    assert (timers.get("Tank/a", "t"), timers.get("Tank/b", "t")) == ("executed", "cancelled")
    assert (timers.pending(None), timers.last_serial()) == ([], 3)
    assert arm(storage, timer(4, id="t")) == [timers.get("Tank/a", "t")]


def test_timers_follow_each_other_by_time_and_then_by_serial(storage):
    chance, timers, pending = random.Random(1), storage.timers, {}
    for serial in range(1, 150):
        new = timer(serial, chance.randrange(4), chance.choice(["Tank/a", "Tank/b"]), chance.choice("abcde"))
        [pending[new.ref, new.id]] = arm(storage, new)
        if chance.random() < 0.4:
            storage.write(timers.end, pending.pop(chance.choice(sorted(pending))), "executed")
        expected, most = sorted(pending.values()), chance.choice([1, 3])
        after = START + chance.randrange(4) * HOUR, chance.randint(0, serial)
        assert list(timers.following(after, most)) == [each for each in expected if each[:2] > after][:most]
        assert (timers.pending(None), list(timers.following(None, most))) == (expected, expected[:most])
        assert storage.overview()[2] == (expected[0].at if expected else None)


def test_times_are_in_order_whatever_their_year_or_offset(storage):
    ahead = (START - HOUR).astimezone(timezone(5 * HOUR))
    times = [datetime.min.replace(tzinfo=UTC), ahead, START, START + timedelta(microseconds=1)]
    times.append(datetime.max.replace(tzinfo=UTC))
    arm(storage, *(timer(serial)._replace(at=at) for serial, at in enumerate(reversed(times), 1)))
    assert [each.at for each in storage.timers.following(None, 9)] == times


# The backlog


def test_a_setback_comes_back_whole_and_is_replaced_by_its_id(storage):
    full = Setback(0, "c", "q", "x", 2, 3, "key", "identity", "retrying", START + HOUR, 4, 5, START, "error", "lines")
    [stored] = put(storage, full)
    assert stored == full._replace(id=1) == storage.backlog.get(1)
    [moved] = put(storage, stored._replace(cursor="d", status="parked", due=None))
    assert (storage.backlog.get(1), storage.backlog.get(2)) == (moved, None)
    assert (storage.backlog.queue("c", "q"), storage.backlog.queue("d", "q")) == ([], [moved])
    assert (list(storage.backlog.with_status("retrying")), storage.backlog.next_due("c", ["x"])) == ([], None)


def test_an_id_is_never_used_again(store, storage):
    first, second = put(storage, setback(), setback())
    storage.write(lambda: [storage.backlog.remove(each) for each in (second, first, first)])
    assert storage.backlog.is_empty()
    store.close()
    assert put(open_store(store), setback())[0].id > second.id


def test_a_queue_is_in_the_order_of_its_ids(storage):
    backlog = storage.backlog
    one, _, two, _, three, four = put(
        storage,
        setback(),
        setback("q2"),
        setback(subscriber="y"),
        setback(cursor="c"),
        setback("q", "parked"),
        setback(),
    )
    [one] = put(storage, one._replace(status="retrying", due=START))
    assert backlog.queue("policy", "q") == [one, two, three, four]
    assert (backlog.first("policy", "q"), backlog.last("policy", "q")) == (one, four)
    assert (backlog.first("policy", ""), backlog.last("policy", ""), backlog.queue("policy", "")) == (None, None, [])
    assert [backlog.waiting_behind(each) for each in (one, two, four)] == [2, 1, 0]
    assert (backlog.of("policy", "y"), [each.id for each in backlog.of("policy", "x")]) == ([two], [1, 2, 5, 6])


def test_the_next_due_is_the_earliest_and_of_those_the_oldest(storage):
    backlog = storage.backlog
    put(storage, setback(), setback(cursor="c", due=START - HOUR), setback(subscriber="z", due=START - HOUR))
    late, oldest, tie = put(storage, setback(due=START + HOUR), setback(subscriber="y", due=START), setback(due=START))
    assert [backlog.next_due("policy", names) for names in (["x", "y"], ["x"], ["w"], [])] == [oldest, tie, None, None]
    assert [backlog.next_due("policy", BOTH, after) for after in (START, START + HOUR)] == [late, None]


def test_setbacks_of_a_status_come_by_cursor_and_then_by_id(storage):
    *many, _, other = put(storage, *[setback("q", "parked")] * MANY, setback(), setback("q", "parked", cursor="a"))
    assert list(storage.backlog.with_status("parked")) == [other, *many]
    assert list(storage.backlog.with_status("parked", "a")) == [other]
    assert list(storage.backlog.with_status("ready")) == []


# Transactions

CHANGES = {
    "append": lambda s: append(s, "Tank/a", 1, "B", "C"),
    "append to a new instance": lambda s: append(s, "Tank/b", 0, "B"),
    "put an outcome": lambda s: s.outcomes.put(CALL._replace(id="new"), "new"),
    "replace an outcome": lambda s: s.outcomes.put(CALL, "new"),
    "remove an outcome": lambda s: s.outcomes.remove(CALL),
    "advance together": lambda s: s.progress.advance_together("policy", BOTH, 1, 2),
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


def test_the_overview_has_the_last_position_the_backlog_and_the_first_timer(filled):
    assert filled.overview() == filled.read(filled.overview) == (1, True, START + HOUR)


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
        answers.append(elsewhere(lambda: (asking.set(), storage.overview())[1]))
        asking.wait()
        fail()

    with pytest.raises(ZeroDivisionError):
        storage.write(work)
    assert answers[0].result() == (0, False, None)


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
