import sqlite3
from contextlib import closing
from unittest.mock import ANY

import pytest

from bounda_core import App, ManualClock, MemoryStore, Retry, SQLiteStore, StoreError, policy
from bounda_core._stores.protocol import open_store
from bounda_core._stores.records import Overview
from bounda_core._stores.sql.copying import TABLES, copy_store
from tests.core.stores.processes import store_at
from tests.lab import START, Drip, Empty, Filled, Intake, Tank, a, b, intakes, lab, raises


@policy(retry=Retry(attempts=2, wait="1 minute"))
def forward(event: Filled, ctx):
    if ctx.source == a:
        ctx.send(b, Drip((event.litres,)))
        ctx.schedule(b, Empty(), after="1 hour")
        assert ctx.attempt > 1, "a text with \0 in it"


Busy = lab(Intake, forward)


def copy(source, target, on_progress=lambda done, total: None):
    return copy_store(open_store(source), open_store(target), on_progress)


@pytest.fixture
def source(tmp_path):
    """In mid-flight: a retry with a call that is done, a delivery behind it, timers, and events that nobody has had."""
    with closing(SQLiteStore(tmp_path / "source.db")) as store:
        app = App(Busy, store=store, clock=ManualClock(START))
        app.send(a, Drip((1, 2)))
        app.process_until_idle()
        app.send(Tank.ref("many\0"), Drip((0,) * 1200))
        yield store


@pytest.fixture
def target(place):
    with closing(store_at(place)) as store:
        yield store


def carried_on(store):
    app = App(Busy, store=store, clock=ManualClock(START))
    failures = app.failures()
    app.schedule(b, Empty(), after="1 day")
    app.skip(failures[0].id)
    for _ in range(2):
        app.process_until_idle()
        app.clock.advance("1 minute")
    return failures, app.events(), app.history(b), app.timers(), app.query(intakes), app.failures()


@pytest.mark.long
def test_a_copy_and_a_copy_of_that_carry_on_as_the_source_does(source, target, tmp_path):
    progress = []
    counts = copy(source, target, lambda *both: progress.append(both))
    with closing(SQLiteStore(tmp_path / "back.db")) as back:
        assert copy(target, back) == counts
        assert carried_on(source) == carried_on(target) == carried_on(back)
    assert (counts["events"], progress[-1]) == (1203, (2 * sum(counts.values()),) * 2)


def test_every_table_is_copied(source, tmp_path):
    with closing(sqlite3.connect(tmp_path / "source.db")) as file:
        assert {name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'")} == {*TABLES}


def test_a_target_that_was_used_is_refused_and_one_that_was_only_opened_is_not(source, target):
    App(lab(Intake), store=target)
    copy(source, target)
    with raises(StoreError, "is not empty: it has events. Copy to a new file, or a new schema."):
        copy(source, target)


def test_a_copy_that_does_not_read_back_or_is_interrupted_keeps_nothing(source, target):
    storage = open_store(target)

    def tamper(done, total):
        storage.database.change("UPDATE events SET name = 'Other' WHERE position = 1")

    with raises(StoreError, "did not give back the events that were copied to it, so nothing was kept"):
        copy_store(open_store(source), storage, tamper)
    with pytest.raises(ZeroDivisionError):
        copy(source, target, lambda done, total: 1 / (total - done))
    assert storage.overview() == Overview(0, False, None, ANY)


def test_a_store_in_memory_cannot_be_copied(target):
    with raises(StoreError, "Only a store on SQLite or PostgreSQL can"):
        copy(MemoryStore(), target)
