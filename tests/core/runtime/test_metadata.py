"""Metadata: stored with a command's events, and inherited by all that they cause."""

import pytest

from bounda_core import App, ProcessManager, SQLiteStore, policy
from bounda_core._runtime.app import runtime_of
from bounda_core._stores.protocol import BATCH_BYTES
from bounda_core._stores.sql.copying import copy_store
from tests.core.stores.processes import store_at
from tests.lab import Drip, Emptied, Empty, Fill, Filled, Tank, a, b, lab, raises

from .support import THRICE

REQUEST = {"request": "r-1"}
LARGEST = {"k": "x" * (8192 - len('{"k":""}'))}


def metadata_of(app):
    return [recorded.metadata for recorded in app.read()]


def test_any_text_comes_back_and_nobody_shares_it(boot):
    given = {"": "", "nul\0": "'; --\n", "é": "\U0001f600", "half": "\ud83d"}
    sent = dict(given)
    app = boot()
    app.send(a, Drip((1, 2)), metadata=sent)
    app.send(a, Fill())
    app.send(a, Fill(), metadata={})
    sent.clear()
    app.read()[0].metadata.clear()
    assert metadata_of(boot()) == [given, given, {}, {}]


def test_it_is_inherited_through_retries_processes_and_timers(boot, clock):
    emptier = ProcessManager("Emptier", initial=int)

    @policy(retry=THRICE)
    def pass_on(event: Filled, ctx):
        if ctx.source == a:
            assert ctx.attempt > 1
            ctx.send(b, Fill(), metadata={"step": "passed on"})

    @emptier.on
    def empty_later(state, event: Filled, ctx):
        if ctx.source == b:
            ctx.schedule(b, Empty(), after="1 hour", metadata={"step": "due"})
        return state

    @policy
    def without_ctx(event: Emptied):
        app.send(Tank.ref("c"), Fill())

    boot(pass_on, emptier, without_ctx).send(a, Fill(), metadata=REQUEST)
    timers = []
    for _ in range(3):
        app = boot(pass_on, emptier, without_ctx)
        app.process_until_idle()
        timers += app.timers()
        clock.advance("1 hour")
    due = {**REQUEST, "step": "due"}
    assert [timer.metadata for timer in timers] == [due]
    assert metadata_of(app) == [REQUEST, {**REQUEST, "step": "passed on"}, due, due]


def test_a_timer_that_replaces_another_has_its_own(boot):
    app = boot()
    app.schedule(a, Drip(), after="1 hour", command_id="x", metadata={"old": "1"})
    app.schedule(a, Drip(), after="0 seconds", command_id="x", metadata=REQUEST)
    app.process_until_idle()
    assert metadata_of(app) == [REQUEST]


def test_a_repeat_may_have_other_metadata_and_the_first_stands(boot):
    app = boot()
    first = app.send(a, Fill(), command_id="x", metadata=REQUEST)
    assert app.send(a, Fill(), command_id="x", metadata={"request": "r-2"}) == first
    assert metadata_of(app) == [REQUEST]


@pytest.mark.parametrize(
    ("metadata", "error", "text"),
    [
        ("", TypeError, "takes a mapping from text to text, not str"),
        ([("a", "b")], TypeError, "takes a mapping from text to text, not list"),
        ({1: "a"}, TypeError, "The keys of metadata= must be text, not int"),
        ({"user": None}, TypeError, "must be text, but that of 'user' is NoneType"),
        ({"kk": LARGEST["k"]}, ValueError, "at most 8,192 bytes as JSON"),
        ({"k": "é" * 2000}, ValueError, "at most 8,192 bytes as JSON"),
        ({str(number): "" for number in range(10_000)}, ValueError, "at most 8,192 bytes as JSON"),
    ],
    ids=range(7),
)
def test_bad_metadata_is_refused_and_nothing_is_stored(metadata, error, text):
    app = App(lab())
    with raises(error, text):
        app.send(a, Fill(), command_id="x", metadata=metadata)
    with raises(error, text):
        app.schedule(a, Empty(), after="1 hour", metadata=metadata)
    assert app.events() == app.timers() == []


def test_a_reaction_can_add_to_the_largest_but_a_chain_cannot_grow_for_ever():
    @policy
    def add(event: Filled, ctx):
        ctx.send(a, Fill(), metadata={str(ctx.recorded.position): "x" * 8000})

    app = App(lab(add))
    app.send(a, Fill(), metadata=LARGEST)
    for _ in range(5):
        app.poll()
    assert len(app.events()) == 4
    assert "With what it inherits, this metadata has 40,220 bytes" in app.failures()[0].error


def test_it_counts_for_the_bytes_of_a_page_and_a_copy_has_it(place, tmp_path):
    with App(lab(), store=store_at(place)) as app, App(lab(), store=SQLiteStore(tmp_path / "copy.db")) as copy:
        app.send(a, Drip((0,) * 600), metadata=LARGEST)
        app.schedule(a, Empty(), after="1 hour", metadata=REQUEST)
        storage = runtime_of(app).environment.storage
        assert len(storage.events._page_between(0, 600).rows) <= BATCH_BYTES // 8192
        copy_store(storage, runtime_of(copy).environment.storage, lambda *_: None)
        assert [recorded.metadata for recorded in copy.read(limit=1000)] == [LARGEST] * 600
        assert copy.timers()[0].metadata == REQUEST
