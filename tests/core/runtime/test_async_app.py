import asyncio
import inspect
import threading
import typing

import pytest

from bounda_core import App, AsyncApp, AsyncReaction, DefinitionError, Reaction, SQLiteStore, policy
from tests.core.runtime.support import ONCE, Gauge, wait_until
from tests.core.runtime.test_async_handlers import SlowClock, on_a
from tests.lab import Empty, Fill, Filled, Intake, Overflow, a, b, intake, lab, raises


def members(cls):
    return {name: getattr(cls, name) for name in dir(cls) if not name.startswith("_")}


def shape(member):
    """Its parameters and its result, once that is awaited."""
    signature = inspect.signature(member.fget if isinstance(member, property) else member)
    result = signature.return_annotation
    if typing.get_origin(result) is typing.get_origin(typing.Coroutine):
        result = typing.get_args(result)[-1]
    # Each module has type variables of its own, so these are compared as text.
    return type(member), str(signature.replace(return_annotation=result)).replace("NoneType", "None")


@pytest.mark.parametrize(("plain", "awaited"), [(App, AsyncApp), (Reaction, AsyncReaction)])
def test_the_async_classes_have_the_members_of_the_plain_ones(plain, awaited):
    expected = {name: shape(member) for name, member in members(plain).items()}
    assert {name: shape(member) for name, member in members(awaited).items()} == expected


def test_each_method_is_awaited_and_passes_on_all_of_its_arguments():
    calls = []
    app = App(lab())
    for name, member in members(AsyncApp).items():
        if isinstance(member, property):
            continue
        signature = inspect.signature(getattr(app, name))
        values = {}
        for parameter in signature.parameters.values():
            spread = {parameter.VAR_POSITIONAL: (object(),), parameter.VAR_KEYWORD: {"function": object()}}
            values[parameter.name] = spread.get(parameter.kind, object())
        given = inspect.BoundArguments(signature, values)
        setattr(app, name, lambda *args, **kwargs: calls.append((args, kwargs)))
        asyncio.run(getattr(AsyncApp(app), name)(*given.args, **given.kwargs))
        args, kwargs = calls.pop()
        assert signature.bind(*args, **kwargs).arguments == values, name


def test_it_serves_commands_and_queries_on_each_store(boot):
    async def main():
        async with AsyncApp(boot(Intake)) as app:
            receipts = await asyncio.gather(*(app.send(a, Fill()) for _ in range(20)))
            with pytest.raises(Overflow):
                await app.send(a, Fill(81))
            await app.schedule(a, Empty(), after="1 hour")
            assert await app.process_until_idle() == 20
            assert (await app.query(intake, "a"), len(await app.timers())) == (20, 1)
            return sorted(receipt.version for receipt in receipts)

    assert asyncio.run(main()) == [*range(1, 21)]


def test_it_takes_only_an_app():
    with raises(TypeError, "AsyncApp takes an App, as in AsyncApp(App(domain))"):
        AsyncApp(lab())


@pytest.mark.parametrize("how", ["start", "process_until_idle", "poll"])
def test_handlers_run_on_the_loop_that_starts_or_drains_it(how):
    async def main():
        loops = asyncio.Queue()

        @policy
        async def note(event: Filled):
            loops.put_nowait(asyncio.get_running_loop())

        async with AsyncApp(App(lab(note))) as app:
            await app.send(a, Fill())
            await getattr(app, how)()
            assert await loops.get() is asyncio.get_running_loop()

    asyncio.run(main())


def test_leaving_it_waits_for_a_handler_that_needs_the_loop():
    async def main():
        started = asyncio.Event()

        async def work(ctx):
            started.set()
            await asyncio.sleep(0.01)
            await ctx.send(b, Fill())

        plain = App(lab(on_a(work)))
        async with AsyncApp(plain) as app:
            await app.start()
            await app.send(a, Fill())
            await started.wait()
        return plain.events(b)

    assert asyncio.run(main()) == [Filled()]


@pytest.mark.parametrize("method", ["process_until_idle", "poll", "stop", "__exit__"])
def test_waiting_for_handlers_on_their_own_loop_is_refused(method):
    async def main():
        plain = App(lab(on_a(lambda ctx: ctx.send(b, Fill()))))
        async with AsyncApp(plain) as app:
            await app.start()
            with raises(DefinitionError, "on the thread whose event loop runs the app's async handlers"):
                getattr(plain, method)()

    asyncio.run(main())


def test_an_app_with_plain_handlers_may_still_be_drained_there():
    gauge = Gauge()

    async def main():
        with App(lab(gauge.policy())) as plain:
            await AsyncApp(plain).start()
            plain.send(a, Fill())
            plain.process_until_idle()

    asyncio.run(main())
    assert gauge.seen == [1]


def test_a_loop_that_ends_first_uses_up_no_attempt():
    async def work(ctx):
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()
        await ctx.send(b, Fill())

    async def main():
        await AsyncApp(app).start()
        await started.wait()

    started = asyncio.Event()
    with App(lab(on_a(work, retry=ONCE))) as app:
        app.send(a, Fill())
        asyncio.run(main())
        wait_until(lambda: app.events(b) and not app.failures())


def test_a_cancelled_send_is_stored_whole_before_the_store_is_closed(tmp_path, clock):
    slow = SlowClock(clock)

    async def main():
        async with AsyncApp(App(lab(), store=SQLiteStore(tmp_path / "it.db"), clock=slow)) as app:
            slow.answers.clear()
            sending = asyncio.create_task(app.send(a, Fill(7)))
            await asyncio.to_thread(slow.asked.wait)
            sending.cancel()
            asyncio.get_running_loop().call_later(0.02, slow.answers.set)
        assert sending.cancelled()

    asyncio.run(main())
    with App(lab(), store=SQLiteStore(tmp_path / "it.db")) as app:
        assert app.events() == [Filled(7)]


def test_calls_that_wait_long_hold_up_no_send():
    go_on = threading.Event()
    plain = App(lab())
    plain.process_until_idle = lambda limit: go_on.wait(60)

    async def main():
        async with AsyncApp(plain) as app:
            waiting = asyncio.gather(*(app.process_until_idle() for _ in range(50)))
            await asyncio.sleep(0)
            await app.send(a, Fill())
            go_on.set()
            assert await waiting == [True] * 50

    asyncio.run(main())


def test_any_number_of_waiters_hold_up_no_send(boot):
    async def main():
        async with AsyncApp(boot(Intake)) as app:
            receipt = await app.send(a, Fill())
            with raises(TimeoutError, "Intake is at 0"):
                await app.wait_for(receipt, timeout=0)
            waiters = asyncio.gather(*(app.wait_for(receipt, Intake, timeout="1 minute") for _ in range(40)))
            await asyncio.sleep(0)
            await app.send(b, Fill())
            assert not waiters.done()
            await app.start()
            await waiters
            assert await app.query(intake, "a") == 1

    asyncio.run(main())


def test_the_plain_app_does_not_wait_on_the_loop_for_a_handler_that_an_earlier_stop_gave_up():
    async def serve():
        begun = asyncio.Event()
        may_end = asyncio.Event()

        async def work(ctx):
            begun.set()
            await may_end.wait()

        plain = App(lab(on_a(work)))
        async with AsyncApp(plain) as app:
            await app.start()
            await app.send(a, Fill())
            await begun.wait()
            assert await app.stop(0) == ["react on Filled from Tank/a"]
            with raises(DefinitionError, "The app was stopped on the thread whose event loop runs"):
                plain.stop("1 minute")
            may_end.set()
            assert await app.stop() == []

    asyncio.run(serve())
