"""What caused each event."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bounda_core import (
    Aggregate,
    App,
    DefinitionError,
    Domain,
    ProcessManager,
    Projection,
    SQLiteStore,
    StoreError,
    policy,
)
from tests.core.stores.test_format_1 import Posted, waiting
from tests.core.stores.test_migration import format_1, opened
from tests.lab import START, Drip, Fill, Filled, a, b, empty_in_an_hour, raises


def causes(app, ref):
    return [it.caused_by and (it.caused_by.handler, it.caused_by.position) for it in app.history(ref)]


def test_history_has_the_envelopes_of_one_instance(boot):
    app = boot()
    app.send(b, Fill())
    app.send(a, Drip((1, 2)), command_id="both")
    assert [(it.event, it.source, it.version, it.position, it.at, it.command_id) for it in app.history(a)] == [
        (Filled(1), a, 1, 2, START, "both"),
        (Filled(2), a, 2, 3, START, "both"),
    ]
    assert causes(app, a) == [None, None]
    with raises(DefinitionError, "does not have"):
        app.history(Aggregate("Other", initial=int).ref("a"))


@pytest.mark.parametrize("way", ["ctx", "an id", "the app", "another thread"])
def test_a_reaction_is_the_cause_however_it_sends(boot, way):
    manager = ProcessManager("Echo", initial=int)

    @manager.on
    def echo(state, event: Filled, ctx):
        if ctx.source == a and way == "another thread":
            with ThreadPoolExecutor() as pool:
                pool.submit(ctx.send, b, Fill()).result()
        elif ctx.source == a:
            (app if way == "the app" else ctx).send(b, Fill(), command_id="mine" if way == "an id" else None)
        return state

    (app := boot(manager)).send(b, Fill())
    app.send(a, Fill())
    app.process_until_idle()
    assert causes(boot(), b) == [None, ("Echo", 2)]


def test_a_timer_keeps_the_cause_of_its_last_arming_across_a_restart(boot, clock):
    app = boot(empty_in_an_hour)
    app.send(a, Drip((1, 2)))
    app.process_until_idle()
    app.schedule(b, Drip(), after="1 hour")
    clock.advance("1 hour")
    (app := boot()).process_until_idle()
    assert (causes(app, a), causes(app, b)) == ([None, None, ("empty_in_an_hour", 2)], [None])


def test_a_projection_sees_the_cause_too(boot):
    authors = Projection("Authors", row=str)
    everything = authors.query(lambda rows: dict(rows))

    @authors.on
    def note(rows, event: Filled, recorded):
        rows[recorded.source.id] = recorded.caused_by.handler if recorded.caused_by else "outside"

    @policy
    def echo(event: Filled, ctx):
        if ctx.source == a:
            ctx.send(b, Fill())

    (app := boot(authors, echo)).send(a, Fill())
    app.process_until_idle()
    assert app.query(everything) == {"a": "outside", "b": "echo"}


def test_format_1_knows_no_cause_and_its_aggregates_may_not_be_renamed_either(tmp_path):
    renamed = Aggregate("Packet", initial=int)

    @renamed.evolve
    def posted(state, event: Posted):
        return state

    with opened(format_1(tmp_path / "s.db")) as app:
        app.process_until_idle()
        assert causes(app, waiting) == [None, None, None]
    store = SQLiteStore(tmp_path / "s.db")
    with raises(StoreError, "has Posted events of the aggregate Parcel, but the domain Mail has them under Packet"):
        App(Domain("Mail", aggregates=[renamed]), store=store)
    store.close()
