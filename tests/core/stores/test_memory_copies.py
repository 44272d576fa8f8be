"""Races save and restore the memory store, and trust it to say whether it has changed."""

import pytest

from bounda_core import App, MemoryStore
from bounda_core._runtime.app import runtime_of
from bounda_core._stores.protocol import open_store
from tests.core.stores.test_conformance_rows import found, indexed
from tests.core.stores.test_conformance_transactions import CHANGES, contents, filled  # noqa: F401
from tests.core.stores.test_interrupts import Busy
from tests.lab import lab


@pytest.fixture
def storage():
    return open_store(MemoryStore())


@pytest.fixture
def saved(filled):  # noqa: F811
    return filled.save()


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_every_change_is_noticed_and_can_be_taken_back_again_and_again(storage, saved, change):
    before = contents(storage)
    for _ in range(2):
        storage.write(change, storage)
        after = contents(storage)
        assert not storage.is_as(saved)
        later = storage.save()
        storage.restore(saved)
        assert (contents(storage), storage.is_as(saved), storage.is_as(later)) == (before, True, False)
    storage.restore(later)
    assert contents(storage) == after != before


def test_indexes_are_restored_with_their_rows(storage):
    empty = storage.save()
    indexed(storage, "t", {"a": 1})
    saved = storage.save()
    for _ in range(2):
        storage.write(storage.rows.change, "t", {"b": "b"}, {"i": {"b": 1}})
        assert found(storage, "t", 1) == ["a", "b"]
        storage.restore(saved)
        assert found(storage, "t", 1) == ["a"]
    storage.restore(empty)
    assert (storage.rows.indexes("t"), found(storage, "t", 1)) == ({}, [])


def test_reading_is_no_change(storage, saved):
    storage.write(contents, storage)
    assert storage.save() is saved


@pytest.mark.parametrize("domain", [lab(), Busy])
def test_an_apps_own_store_starts_as_one_that_it_is_given(domain):
    own, given = (runtime_of(App(domain, store=store)).environment.storage for store in (None, MemoryStore()))
    assert own.progress.positions() == given.progress.positions() != {}
