"""What every store must do: the definition of `_stores/protocol.py`. A new store joins the `store` fixture."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from bounda_core import StoreError
from bounda_core._stores.protocol import open_store
from bounda_core._stores.records import ABSENT, CallId, EventRecord, Overview, Setback, TimerRecord
from tests.lab import HOUR, START, raises

CALL = CallId(1, "Tank/a", "call")
# More than a store may want to read at once.
MANY = 2100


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


def test_a_new_store_is_empty(storage):
    assert storage.overview() == Overview(0, False, None, {})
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


def test_a_subscriber_that_joined_meanwhile_is_not_moved_with_the_others(storage):
    storage.write(storage.progress.advance, "policy", {}, {"x": 1, "y": 1})
    read = storage.overview().positions["policy"]
    storage.write(storage.progress.advance, "policy", {}, {"new": 1})
    assert storage.write(storage.progress.advance, "policy", read, {"x": 3, "y": 3})
    assert storage.overview().positions == {"policy": {"x": 3, "y": 3, "new": 1}}
    assert not storage.write(storage.progress.advance, "policy", read, {"x": 4, "y": 4})


def test_a_cursor_goes_with_its_last_subscriber(storage):
    progress = storage.progress
    storage.write(progress.advance, "policy", {}, {"x": 1, "y": 2})
    storage.write(lambda: (progress.remove("policy", "x"), progress.remove("policy", "z"), progress.remove("no", "y")))
    assert progress.positions() == {"policy": {"y": 2}}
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
        assert storage.overview().first_timer_at == (expected[0].at if expected else None)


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
    assert [backlog.next_due("policy", ["x", "y"], after) for after in (START, START + HOUR)] == [late, None]


def test_setbacks_of_a_status_come_by_cursor_and_then_by_id(storage):
    *many, _, other = put(storage, *[setback("q", "parked")] * MANY, setback(), setback("q", "parked", cursor="a"))
    assert list(storage.backlog.with_status("parked")) == [other, *many]
    assert list(storage.backlog.with_status("parked", "a")) == [other]
    assert list(storage.backlog.with_status("ready")) == []


def test_events_are_counted_by_name_between_two_positions(storage):
    storage.write(append, storage, "Tank/a", 0, "A", "B", "A", "C", "A")
    count = storage.events.count
    assert (count({"A"}, 0, 5), count({"A", "B"}, 1, 3), count({"D"}, 0, 5), count({"A"}, 5, 5)) == (3, 2, 0, 0)


def test_the_earliest_of_the_timers_since_a_serial_is_found(storage):
    _, ended, late, early = arm(storage, timer(1), timer(2), timer(3, hours=2), timer(4, hours=1))
    storage.write(storage.timers.end, ended, "cancelled")
    assert [storage.timers.earliest_since(serial) for serial in (1, 4)] == [early, None]
    storage.write(storage.timers.end, early, "executed")
    assert storage.timers.earliest_since(1) == late


def test_a_deferred_setback_is_found_once_its_projection_has_reached_it(storage):
    waiting = setback(status="deferred", keeps_first=True)
    late, early, _, _ = put(
        storage,
        waiting._replace(awaits="P", position=5),
        waiting._replace(awaits="Q", position=3),
        waiting._replace(awaits="P", subscriber="absent"),
        waiting._replace(awaits="P", cursor="other"),
    )
    reached = [{}, {"P": 4, "Q": 2}, {"P": 5}, {"P": 9, "Q": 9}]
    assert [storage.backlog.next_deferred("policy", ["x"], it) for it in reached] == [None, None, late, early]


def test_notes_are_kept_by_kind_and_each_change_is_a_revision(storage):
    notes, revisions = storage.notes, [storage.overview().revision]
    for note in [("form", "a", "1"), ("slow", "a", "2"), ("form", "", "3"), ("form", "a", "4"), ("slow", "a", None)]:
        storage.write(notes.put, *note)
        revisions.append(storage.overview().revision)
    with pytest.raises(ZeroDivisionError):
        storage.write(lambda: (notes.put("form", "a", "undone"), 1 / 0))
    assert (notes.of("form"), sorted(notes.names("form")), notes.of("slow")) == ({"a": "4", "": "3"}, ["", "a"], {})
    assert (notes.get("form", "a"), notes.get("slow", "a"), revisions) == ("4", None, sorted(set(revisions)))
