"""Work that read a value before it was erased, and stores its results afterwards."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from bounda_core import App, AsyncApp, Domain, Lane, ProcessManager, Retry, StoreError, policy
from bounda_core._runtime.app import runtime_of
from tests.core.runtime.support import wait_until

from .shop import ADA, BOB, SHOP, raw, release


class Interloper:
    """Has another thread forget Ada, once, while a handler holds her address."""

    def __init__(self, where, then=lambda address: None):
        self.where, self.then, self.operator, self.seen = where, then, None, []

    def __call__(self, where, address):
        if where == self.where:
            self.seen.append(address)
            if operator := self.operator:
                self.operator = None
                with ThreadPoolExecutor() as pool:
                    assert pool.submit(operator.forget, "ada").result()
            self.then(address)


@pytest.fixture
def two_apps(store, clock):
    return lambda domain: [App(domain, store=store, clock=clock) for _ in range(2)]


def assert_is_gone(app, shop):
    everything = app.events(), app.timers(), app.process(shop.Shipping, "1"), app.state(shop.Order.ref("copy-1"))
    assert ADA not in repr((everything, [failure.traceback for failure in app.failures()]))
    assert app.query(shop.at, ADA) == []
    assert app.forget("ada") == 0


@pytest.mark.parametrize("where", ["projection", "policy", "process"])
def test_a_delivery_does_not_write_the_value_back_and_runs_once(two_apps, where):
    hook = Interloper(where)
    shop = release(hook=hook)
    worker, hook.operator = two_apps(shop.domain)
    worker.send(shop.o1, shop.Place("ada", ADA))
    worker.send(shop.o2, shop.Place("bob", BOB))
    worker.process_until_idle()
    assert (hook.seen, worker.failures()) == ([ADA, BOB], [])
    assert worker.state(shop.Order.ref("copy-2")) == (("bob", BOB),)
    assert_is_gone(worker, shop)


@pytest.mark.parametrize("where", ["policy", "process"])
def test_nor_does_one_that_a_worker_runs_in_a_concurrent_lane(two_apps, where):
    hook = Interloper(where)
    shop = release(hook=hook, lane=Lane("wide", concurrency=4))
    worker, hook.operator = two_apps(shop.domain)
    worker.send(shop.o1, shop.Place("ada", ADA))
    worker.start("5 milliseconds")
    try:
        wait_until(lambda: worker.timers() and worker.process(shop.Shipping, "1") and hook.seen)
    finally:
        worker.stop()
    assert hook.seen == [ADA]
    assert_is_gone(worker, shop)


def test_the_next_delivery_of_a_batch_gets_none(two_apps):
    hook = Interloper("policy")
    shop = release(hook=hook)
    worker, hook.operator = two_apps(shop.domain)
    worker.send(shop.o1, shop.Place("ada", ADA))
    worker.send(shop.o2, shop.Place("ada", ADA))
    worker.process_until_idle()
    assert hook.seen == [ADA, None]


def test_a_delivery_that_then_fails_stores_no_error_with_the_value(two_apps, caplog):
    def fail(address):
        raise OSError(address.upper())

    hook = Interloper("process", fail)
    shop = release(hook=hook)
    worker, hook.operator = two_apps(shop.domain)
    worker.send(shop.o1, shop.Place("ada", ADA))
    worker.process_until_idle()
    assert [failure.error[:16] for failure in worker.failures()] == ["OSError: (erased"]
    assert ADA.upper() not in caplog.text


def test_nor_does_one_that_got_the_value_from_a_state_but_its_next_attempt_keeps_its_error(two_apps):
    hook = Interloper("careless")

    @policy(retry=Retry(attempts=1))
    def careless(event: SHOP.Reminded, ctx):
        [(_, address)] = ctx.state(SHOP.o1)
        hook("careless", address)
        raise OSError(f"no mailbox at {address}")

    worker, operator = two_apps(Domain("Shop", aggregates=[SHOP.Order], policies=[careless]))
    hook.operator = operator
    worker.send(SHOP.o1, SHOP.Place("ada", ADA))
    worker.send(SHOP.o2, SHOP.Remind("bob", BOB))
    worker.send(SHOP.o3, SHOP.Place("eve", "3 Third Street"))
    worker.process_until_idle()
    [failure] = worker.failures()
    assert failure.error.startswith("OSError: (erased")
    assert ADA not in failure.traceback

    operator.forget("eve")
    operator.retry(failure.id)
    worker.process_until_idle()
    assert [failure.error for failure in worker.failures()] == ["OSError: no mailbox at None"]


def test_a_rebuild_does_not_write_the_value_back(two_apps):
    hook = Interloper("projection")
    shop = release(hook=hook)
    worker, operator = two_apps(shop.domain)
    worker.send(shop.o1, shop.Place("ada", ADA))
    worker.process_until_idle()
    hook.operator = operator
    worker.rebuild(shop.Labels)
    assert (hook.seen, worker.query(shop.at, None)) == ([ADA, ADA], ["1"])
    assert_is_gone(worker, shop)


def test_the_rows_that_a_killed_rebuild_left_are_erased(opened, place, monkeypatch):
    shop = release()
    app = opened(shop.domain)
    app.send(shop.o1, shop.Place("ada", ADA))

    def die(self):
        raise KeyboardInterrupt

    monkeypatch.setattr("bounda_core._runtime.operations.rebuild.Rebuild._swap", die)
    with pytest.raises(KeyboardInterrupt):
        app.rebuild(shop.Labels)
    assert app.forget("ada") == 2
    assert ADA.encode() not in raw(place)


def test_a_state_that_was_being_replayed_is_not_used(two_apps):
    hook = Interloper("evolve")
    shop = release(hook=hook)
    reader, operator = two_apps(shop.domain)
    operator.send(shop.o1, shop.Place("ada", ADA))
    hook.operator = operator
    assert reader.state(shop.o1) == (("ada", None),)


def test_an_app_that_has_not_yet_heard_of_any_forget_reads_none_and_then_keeps_its_state(two_apps):
    hook = Interloper("evolve")
    shop = release(hook=hook)
    reader, operator = two_apps(shop.domain)
    operator.send(shop.o1, shop.Place("ada", ADA))
    operator.forget("ada")
    assert reader.state(shop.o1) == (("ada", None),)
    hook.seen.clear()
    assert (reader.state(shop.o1), hook.seen) == ((("ada", None),), [])


def test_only_the_states_that_lost_a_value_are_replayed(two_apps):
    hook = Interloper("evolve")
    shop = release(hook=hook)
    web, operator = two_apps(shop.domain)
    web.send(shop.o1, shop.Place("ada", ADA))
    web.send(shop.o2, shop.Place("bob", BOB))
    operator.forget("ada")
    for ref in (shop.o1, shop.o2) * 2:
        web.state(ref)
    assert hook.seen == [ADA, BOB, None]


def test_a_timer_that_was_read_before_fires_with_none(two_apps):
    shop = release()
    worker, operator = two_apps(shop.domain)
    worker.schedule(shop.o1, shop.Remind("ada", ADA), after="1 day")
    runtime = runtime_of(worker)
    [record] = runtime.environment.storage.timers.pending(None)
    operator.forget("ada")
    runtime.timers.fire(record, lambda timer, records: None)
    assert (worker.events(), worker.timers()) == ([shop.Reminded("ada", None)], [])


def test_it_waits_for_a_command_that_is_being_decided(two_apps):
    pool, jobs = ThreadPoolExecutor(), []

    def hook(where, address):
        if where == "decide":
            jobs.append(pool.submit(operator.forget, "ada"))
            assert not wait(jobs, timeout=0.2).done

    shop = release(hook=hook)
    web, operator = two_apps(shop.domain)
    with pool:
        web.send(shop.o1, shop.Remind("ada", ADA))
    assert (jobs[0].result(), web.state(shop.o1)) == (1, (("ada", None),))


def test_it_waits_no_longer_than_the_timeout(opened):
    def hook(where, address):
        if where == "decide":
            with ThreadPoolExecutor() as pool, pytest.raises(StoreError, match="is locked by another connection"):
                pool.submit(operator.forget, "ada").result()

    shop = release(hook=hook)
    web, operator = opened(shop.domain), opened(shop.domain, timeout=0.05)
    assert web.send(shop.o1, shop.Remind("ada", ADA)).version == 1


def test_a_policy_may_forget(two_apps):
    shop = release(hook=lambda where, address: where == "policy" and app.forget("ada"))
    app, _ = two_apps(shop.domain)
    app.send(shop.o1, shop.Place("ada", ADA))
    app.process_until_idle()
    assert app.failures() == []
    assert_is_gone(app, shop)


def test_async_handlers_of_a_concurrent_lane_do_not_write_the_value_back(opened, place):
    lane = Lane("slow", concurrency=3)
    Shipping = ProcessManager("Shipping", initial=SHOP.Label, lane=lane)
    # Three handlers and the operator meet before the address is forgotten, and again after.
    meeting = asyncio.Barrier(4)
    seen = []

    async def hold(event):
        seen.append(event.address)
        if len(seen) <= 3:
            await meeting.wait()
            await meeting.wait()

    @policy(lane=lane, retry=Retry(1))
    async def follow_up(event: SHOP.Placed, ctx):
        await hold(event)
        reminder = SHOP.Remind(event.customer, event.address)
        await ctx.send(SHOP.Order.ref(f"copy-{ctx.source.id}"), reminder)
        await ctx.schedule(ctx.source, reminder, after="1 day")
        raise OSError(str(event.address).upper())

    @Shipping.on
    async def ship(state, event: SHOP.Placed) -> SHOP.Label:
        await hold(event)
        return SHOP.Label(event.customer, event.address)

    domain = Domain("Shop", aggregates=[SHOP.Order], policies=[follow_up], process_managers=[Shipping])
    plain = opened(domain)

    async def main():
        async with asyncio.timeout(60), AsyncApp(plain) as app:
            for ref in SHOP.o1, SHOP.o2, SHOP.o3:
                await app.send(ref, SHOP.Place("ada", ADA))
            await app.start()
            await meeting.wait()
            assert await app.forget("ada") == 3
            await meeting.wait()
            await asyncio.to_thread(wait_until, lambda: not plain.get_lag().max_lag)
            assert [len(found) for found in (await app.failures(), await app.timers())] == [3, 3]
            assert ADA.upper().encode() not in raw(place).upper()

    asyncio.run(main())
    assert seen == [ADA] * 3 + [None] * 3
