"""What a backlog does for many records at once."""

import pytest

from bounda_core._stores.protocol import open_store
from bounda_core._stores.records import Setback
from tests.lab import HOUR, START


@pytest.fixture
def storage(store):
    return open_store(store)


def record(queue, cursor="policy", subscriber="p", status="waiting", due=None):
    return Setback(0, cursor, queue, subscriber, 1, 1, None, "", status, due)


def test_records_are_put_found_and_removed_together(storage):
    backlog = storage.backlog
    queues = [f"Tank/{number}" for number in range(400)]
    stored = storage.write(backlog.put_all, [*map(record, queues * 2), record(queues[0], "other")])
    assert [setback.id for setback in stored] == [*range(1, 802)]
    assert backlog.get_all({*range(1, 900)}) == stored
    storage.write(backlog.remove_all, stored[:399])
    changed, new = storage.write(backlog.put_all, [stored[399]._replace(status="ready"), record("new")])
    assert backlog.firsts("policy", [*queues, "new", "none"]) == [changed, *stored[400:799], new]
    assert (new.id, backlog.oldest("waiting", "policy"), backlog.oldest("ready", "other")) == (802, stored[400], None)


def test_due_records_come_by_time_and_then_by_id(storage):
    times = [START + HOUR, START, START + 2 * HOUR, START, None]
    storage.write(
        storage.backlog.put_all, [*(record("q", due=due) for due in times), record("q", subscriber="x", due=START)]
    )
    assert storage.backlog.due_ids("policy", "p", None, START + HOUR, 9) == [2, 4, 1]
    assert storage.backlog.due_ids("policy", "p", START, START + 9 * HOUR, 1) == [1]


def test_cursors_have_work_by_a_time_or_by_a_status(storage):
    records = [
        record("q", "now", due=START),
        record("q", "later", due=START + HOUR),
        record("q", "second", due=START + HOUR),
        record("q", "second", "x", due=START),
        record("q", "nudged", status="nudged"),
        record("q", "parked", status="parked"),
    ]
    for setback in storage.write(storage.backlog.put_all, records):
        storage.write(storage.progress.advance, setback.cursor, {}, {setback.subscriber: 1})
    assert storage.backlog.cursors_with_work(START, ["blocking", "nudged"]) == {"now", "second", "nudged"}
