"""What every store must do for paging, indexes, rebuilds and causes."""

import pytest

from bounda_core._stores.records import ABSENT, IndexProgress
from tests.lab import START

from .test_conformance import MANY, append, arm, timer

DONE = IndexProgress(None, True)


def indexed(storage, table, terms):
    """Rows whose data is their key, with an index "i"."""
    storage.write(storage.rows.change, table, {key: key for key in terms})
    storage.write(storage.rows.file, table, "i", terms, DONE)


def found(storage, table, term, after=None):
    return storage.read(lambda: [key for key, _ in storage.rows.find(table, "i", term, after)])


def test_a_scan_and_a_find_give_the_rows_after_a_key_in_the_order_of_python(storage):
    keys = sorted(["b", "B", "", "é", "a\0b", "a", "a ", "\uffff", "😀", *map(str, range(MANY))])
    indexed(storage, "t", dict.fromkeys(reversed(keys), 2**32 - 1) | {"other": -1})
    indexed(storage, "u", {"a": 2**32 - 1})
    for after in (None, "", "1", "a", "a\0", "😀"):
        later = [key for key in keys if after is None or key > after]
        assert found(storage, "t", 2**32 - 1, after) == later
        scanned = storage.read(lambda after=after: list(storage.rows.scan("t", after)))
        assert [entry for entry in scanned if entry[0] != "other"] == [(key, key) for key in later]
    assert (found(storage, "t", -1), found(storage, "t", 0), found(storage, "missing", 0)) == (["other"], [], [])


def test_a_change_keeps_the_indexes_that_it_has_terms_for_and_drops_the_others(storage):
    rows = storage.rows
    indexed(storage, "t", {"a": 1, "b": 1, "c": 2})
    storage.write(rows.file, "t", "j", {"a": 1}, IndexProgress("a", False))
    assert (found(storage, "t", 1), rows.indexes("t")) == (["a", "b"], {"i": DONE, "j": IndexProgress("a", False)})
    storage.write(rows.change, "t", {})
    assert len(rows.indexes("t")) == 2
    storage.write(rows.change, "t", {"a": ABSENT, "c": "3", "d": "4"}, {"i": {"c": 1, "d": 2}, "unknown": {"c": 1}})
    assert (found(storage, "t", 1), found(storage, "t", 2), rows.indexes("t")) == (["b", "c"], ["d"], {"i": DONE})
    storage.write(rows.change, "t", {"e": "5"})
    storage.write(rows.file, "t", "i", {}, DONE)
    assert found(storage, "t", 1) == []


def test_a_swap_exchanges_rows_and_indexes(storage):
    rows = storage.rows
    indexed(storage, "t", {"a": 1})
    for there, empty in (("u", "t"), ("t", "u"), ("u", "t")):
        storage.write(rows.swap, "t", "u")
        assert (rows.keys(there), rows.get(there, "a"), found(storage, there, 1)) == (["a"], "a", ["a"])
        assert (rows.count(empty), rows.indexes(empty), found(storage, empty, 1)) == (0, {}, [])
    indexed(storage, "t", {"b": 1})
    storage.write(rows.swap, "t", "u")
    storage.write(rows.clear, "u")
    assert (found(storage, "t", 1), rows.keys("u"), rows.indexes("u")) == (["a"], [], {})


def test_clearing_some_at_a_time_ends_with_nothing(storage):
    indexed(storage, "t", dict.fromkeys(map(str, range(MANY)), 1))
    indexed(storage, "u", {"a": 1})
    while storage.write(storage.rows.clear_some, "t"):
        assert 0 < storage.rows.count("t") < MANY
    assert (storage.rows.count("t"), storage.rows.indexes("t"), found(storage, "t", 1)) == (0, {}, [])
    assert found(storage, "u", 1) == ["a"]


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.change("t", {"a": ABSENT, "c": "c"}, {"i": {"c": 1}}),
        lambda rows: rows.change("t", {"c": "c"}),
        lambda rows: rows.file("t", "i", {"a": 2}, IndexProgress("a", False)),
        lambda rows: rows.swap("t", "u"),
        lambda rows: rows.clear_some("t"),
    ],
)
def test_a_write_that_fails_leaves_the_indexes_as_they_were(storage, change):
    indexed(storage, "t", {"a": 1, "b": 1})
    assert found(storage, "t", 1) == ["a", "b"]
    with pytest.raises(ZeroDivisionError):
        storage.write(lambda: (change(storage.rows), found(storage, "t", 1), found(storage, "u", 1), 1 / 0))
    assert (found(storage, "t", 1), found(storage, "u", 1), storage.rows.indexes("t")) == (["a", "b"], [], {"i": DONE})


def test_events_and_timers_keep_their_origin(storage):
    [record] = storage.write(storage.events.append, "Tank/a", 0, [("A", "a")], START, "id", False, ("é", 7))
    assert record.origin == ("é", 7)
    assert [*storage.events.of("Tank/a", 0)] == [*storage.events.between(0, 1)] == [record]
    armed = arm(storage, timer(1)._replace(origin=("é", 7)), timer(2))
    assert (storage.timers.pending(None), storage.timers.get("Tank/a", "t1")) == (armed, armed[0])


def test_the_kinds_of_events_are_those_that_were_committed(storage):
    storage.write(append, storage, "Tank/a/b", 0, "A", "B", "A")
    assert sorted(storage.read(storage.events.kinds)) == [("Tank", "A"), ("Tank", "B")]
    with pytest.raises(ZeroDivisionError):
        storage.write(lambda: (append(storage, "Pipe/a", 0, "C"), storage.events.kinds(), 1 / 0))
    storage.write(append, storage, "Vat/a", 0, "A")
    assert sorted(storage.read(storage.events.kinds)) == [("Tank", "A"), ("Tank", "B"), ("Vat", "A")]
