"""A concurrent lane and its connections."""

import asyncio
import threading

import pytest

from bounda_core import Lane, policy
from bounda_core._codec.codec import KnownCalls
from bounda_core._stores.postgres.tables import PostgresEvents
from tests.core.runtime.support import NEVER, drip, wait_until
from tests.core.runtime.test_concurrent_lanes import PAIR, Gated, working
from tests.lab import Drip, Emptied, Empty, Filled, Inspect, Inspected, Operator, Tank, a, b, lab

HOLDERS = "SELECT DISTINCT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND mode = 'ExclusiveLock'"
# Those that `max_connections` does not count: one for each of two lanes, and the worker's three.
OWN_CONNECTIONS = 5


def test_handlers_hold_no_connection_while_they_wait(start):
    # More than a store lends at a time, so they could not all get here if each kept its own.
    together = threading.Barrier(40, timeout=60)

    @policy(lane=Lane("slow", concurrency=40))
    def wait(event: Filled, ctx):
        ctx.state(ctx.source)
        together.wait()

    app = start(lab(wait))
    for number in range(40):
        drip(app, Tank.ref(str(number)), 1)
    app.start(NEVER)
    wait_until(lambda: not app.get_lag().max_lag)
    assert (app.failures(), together.broken) == ([], False)


@pytest.mark.long
def test_five_hundred_async_handlers_share_a_few_connections(start, sql, postgres_url, schema):
    together = asyncio.Barrier(500)

    @policy(lane=Lane("slow", concurrency=500))
    async def inspect_all_at_once(event: Filled, ctx):
        async with asyncio.timeout(60):
            await together.wait()
        await ctx.send(ctx.source, Empty())

    app = start(lab(inspect_all_at_once), f"{postgres_url}?application_name={schema}", max_connections=4)
    for number in range(500):
        drip(app, Tank.ref(str(number)), 1)
    connections = []

    def is_done():
        connections.append(sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = %s", schema)[0][0])
        lag = app.get_lag()
        return (lag.last_global_position, lag.max_lag) == (1000, 0)

    app.start(NEVER)
    wait_until(is_done)
    assert app.failures() == []
    assert 0 < max(connections) <= 4 + OWN_CONNECTIONS


def test_a_worker_that_has_lost_its_lane_starts_nothing_and_commits_nothing(start, sql, caplog):
    first, second = Gated(1, 3), Gated()
    app = start(lab(manager := first.process_manager(lane=PAIR)))
    drip(app, a, 1, 2)
    drip(app, b, 3, 4)
    with working(app, first):
        wait_until(lambda: len(first.begun) == 2)
        sql(f"SELECT pg_terminate_backend(pid) FROM ({HOLDERS}) holders")
        wait_until(lambda: "starts nothing until" in caplog.text)
        start(lab(second.process_manager(lane=PAIR))).process_until_idle()
        first.open()
        wait_until(lambda: len(first.seen) == 2)
        drip(app, a, 5)
        wait_until(lambda: app.process(manager, "a") == "1 2 5")
        assert (sorted(first.begun), second.begun, app.process(manager, "b")) == ([1, 3, 5], [1, 2, 3, 4], "3 4")


def test_a_reactions_command_holds_up_no_other_while_its_process_works(start, monkeypatch):
    @policy
    def empty(event: Filled, ctx):
        ctx.send(ctx.source, Empty())

    app = start(lab(empty))
    other = start(lab(empty), timeout=1)
    drip(app, a, 1)
    remember = KnownCalls.remember

    def after_another_command(self, *arguments):
        other.send(b, Inspect(), context={Operator: "ada"})
        remember(self, *arguments)

    monkeypatch.setattr(KnownCalls, "remember", after_another_command)
    app.process_until_idle()
    assert app.events() == [Filled(1), Inspected("ada"), Emptied(1)]


def test_a_loop_is_stopped_though_another_lane_gets_to_each_event_before_the_guard_hears_of_it(start, monkeypatch):
    @policy(lane=PAIR)
    def again(event: Filled, ctx):
        ctx.send(ctx.source, Drip())

    monkeypatch.setattr(PostgresEvents, "once_placed", lambda *arguments: None)
    app = start(lab(again))
    drip(app, a, 1)
    app.start(NEVER, max_iterations=5)
    wait_until(app.failures)
    assert "never becomes idle" in app.failures()[0].error
