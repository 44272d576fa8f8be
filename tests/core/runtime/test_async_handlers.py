"""Async policies and process managers in an app."""

import asyncio
import gc
import os
import signal
import threading
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps

import pytest

from bounda_core import (
    App,
    AsyncReaction,
    DefinitionError,
    HandlerFailed,
    ProcessManager,
    Projection,
    Reaction,
    Retry,
    StoreError,
    SystemClock,
    policy,
)
from bounda_core._stores.postgres import clock as server_clock
from bounda_core._stores.protocol import unavailable
from tests.core.runtime.support import ONCE, THRICE, wait_until
from tests.lab import (
    HOUR,
    JAMMED,
    Emptied,
    Empty,
    Fill,
    Filled,
    Intake,
    Outage,
    Overflow,
    Tank,
    a,
    b,
    intake,
    lab,
    raises,
)

c = Tank.ref("c")


def on_a(work, **options):
    """A policy that awaits this for each Filled of the tank a."""

    @policy(**options)
    async def react(event: Filled, ctx: AsyncReaction):
        if ctx.source == a:
            await work(ctx)

    return react


def drained(app):
    app.send(a, Fill())
    with suppress(HandlerFailed):
        app.process_until_idle()
    return app


def errors(app):
    return [failure.error for failure in app.failures()]


def loop_threads():
    return {thread for thread in threading.enumerate() if thread.name == "bounda-event-loop"}


def test_each_call_is_awaited_and_a_repeat_changes_nothing(boot):
    outage = Outage()
    seen = []

    async def work(ctx):
        receipt = await ctx.send(b, Fill(5))
        await ctx.schedule(b, Empty(), after="1 hour", command_id="kept")
        await ctx.schedule(b, Empty(), after="1 hour", command_id="cancelled")
        await ctx.unschedule(b, "cancelled")
        seen.append((receipt.version, (await ctx.state(b)).level, await ctx.query(intake, "a")))
        outage()

    with boot(Intake, on_a(work)) as app:
        assert errors(drained(app)) == ["ConnectionError: the line is down"]
        outage.over = True
        app.process_until_idle()
        assert (app.events(b), [timer.command_id for timer in app.timers()]) == ([Filled(5)], ["kept"])
    assert len(seen) > 1
    assert set(seen) == {(1, 5, 1)}


def test_a_process_manager_may_mix_async_and_plain_handlers(boot):
    Total = ProcessManager("Total", initial=int)

    @Total.on
    async def add(state, event: Filled, ctx: AsyncReaction):
        await ctx.send(ctx.source, Empty())
        return state + event.litres

    @Total.on
    def double(state, event: Emptied, ctx: Reaction):
        return 2 * state

    with boot(Total) as app:
        assert drained(app).process(Total, "a") == 2


def test_all_handlers_share_one_loop_which_ends_with_the_app():
    loops = []

    async def note(ctx):
        loops.append(asyncio.get_running_loop())

    before = loop_threads()
    with App(lab(on_a(note, name="one"), on_a(note, name="two", lane="other"))) as app:
        assert loop_threads() <= before
        drained(app).start()
        app.send(a, Fill())
        wait_until(lambda: len(loops) == 4)
    wait_until(lambda: loop_threads() <= before)
    assert set(loops) == {loops[0]}
    assert loops[0].is_closed()


def test_an_app_that_is_never_closed_leaves_no_thread():
    before = loop_threads()
    drained(App(lab(on_a(lambda ctx: ctx.send(b, Fill())))))
    wait_until(lambda: gc.collect() is not None and loop_threads() <= before)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_process_gets_a_loop_of_its_own():
    with App(lab(on_a(lambda ctx: ctx.send(b, Fill())))) as app:
        drained(app)
        child = os.fork()
        if not child:
            signal.alarm(60)
            try:
                with app:
                    os._exit(len(drained(app).events(b)))
            finally:
                os._exit(99)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        assert len(drained(app).events(b)) == 2


class SlowClock:
    """The store is held up for as long as a command cannot read the time."""

    def __init__(self, clock):
        self.clock = clock
        self.asked = threading.Event()
        self.answers = threading.Event()
        self.answers.set()

    def now(self):
        if not self.answers.is_set():
            self.asked.set()
            assert self.answers.wait(60)
        return self.clock.now()


def test_the_loop_goes_on_during_a_call_and_one_that_is_cancelled_is_still_made(clock):
    slow = SlowClock(clock)

    async def work(ctx):
        slow.answers.clear()
        sends = asyncio.gather(ctx.send(b, Fill(1)), ctx.send(b, Fill(2)))
        await asyncio.to_thread(slow.asked.wait)
        with suppress(TimeoutError):
            await asyncio.wait_for(sends, 0)
        slow.answers.set()
        await ctx.send(b, Fill(3))

    with App(lab(on_a(work)), clock=slow) as app:
        assert (errors(drained(app)), app.events(b)) == ([], [Filled(1), Filled(2), Filled(3)])


def test_reading_the_time_never_asks_a_server_from_the_loop(monkeypatch):
    askers = set()
    times = []

    def ask_server():
        askers.add(threading.current_thread())
        return SystemClock().now() + 2 * HOUR

    async def work(ctx):
        times.append(ctx.now)

    monkeypatch.setattr(server_clock, "_TRUSTED_FOR", 0)
    with App(lab(on_a(work)), clock=server_clock.ServerClock(SystemClock(), ask_server)) as app:
        drained(app)
    assert (askers, times[0] > SystemClock().now() + HOUR) == ({threading.current_thread()}, True)


def test_the_error_of_a_cancelled_call_fails_the_delivery():
    async def work(ctx):
        task = asyncio.create_task(ctx.send(b, Empty()))
        await asyncio.sleep(0)
        task.cancel()

    with App(lab(on_a(work))) as app:
        app.send(b, Fill(JAMMED))
        assert errors(drained(app)) == ["OSError: the valve is jammed"]


@pytest.mark.parametrize(("command", "error"), [(Empty(), "OSError"), (Fill(100), "Overflow")])
@pytest.mark.parametrize("looks", [False, True])
def test_the_error_of_a_task_fails_the_delivery_unless_the_handler_looks_at_it(command, error, looks):
    async def work(ctx):
        task = asyncio.create_task(ctx.send(b, command))
        await asyncio.wait([task])
        if looks:
            assert task.exception()

    with App(lab(on_a(work, retry=ONCE))) as app:
        app.send(b, Fill(JAMMED))
        assert [text[: len(error)] for text in errors(drained(app))] == ([] if looks else [error])


def test_a_command_is_not_lost_when_gather_drops_the_error_of_a_store_that_was_away():
    outages = [unavailable(StoreError("The store is away."))]

    def perform(call):
        if call.ref == c and outages:
            raise outages.pop()
        return call.make()

    async def work(ctx):
        try:
            await asyncio.gather(ctx.send(b, Fill(101)), ctx.send(c, Fill(2)))
        except Overflow:
            await ctx.send(b, Fill(100))

    with App(lab(on_a(work, retry=ONCE))) as app:
        app._environment.perform = perform
        drained(app)
        assert (outages, errors(app), app.events(b), app.events(c)) == ([], [], [Filled(100)], [Filled(2)])


def test_a_call_that_the_handler_makes_again_after_such_an_error_is_not_doubled():
    outages = [unavailable(StoreError("The store is away."))]

    def perform(call):
        if outages:
            raise outages.pop()
        return call.make()

    async def work(ctx):
        while True:
            with suppress(StoreError):
                return await asyncio.create_task(ctx.send(b, Fill(2)))

    with App(lab(on_a(work, retry=ONCE))) as app:
        app._environment.perform = perform
        drained(app)
        assert (outages, errors(app), app.events(b)) == ([], [], [Filled(2)])


def test_a_call_that_is_used_as_its_result_says_that_it_is_unawaited():
    async def work(ctx):
        return ctx.state(b).level

    with App(lab(on_a(work))) as app:
        assert errors(drained(app)) == ["AttributeError: 'UnawaitedCall' object has no attribute 'level'"]


def test_a_coroutine_is_no_state_of_a_process(boot):
    async def next_state():
        return 1

    Count = ProcessManager("Count", initial=int)

    @Count.on
    async def count(state, event: Filled):
        return next_state()

    with boot(Count) as app:
        [error] = errors(drained(app))
        assert error.endswith("next_state, which nothing would await, so its work was not done. Put await before it.")
        assert app.process(Count, "a") is None


def test_the_first_state_and_the_key_of_a_process_come_from_plain_functions():
    async def fetch(recorded=None): ...

    with raises(DefinitionError, "The initial= of Count is an async def, and nothing would await it."):
        ProcessManager("Count", initial=fetch)
    with raises(DefinitionError, "key= of Count is an async def, and nothing would await it."):
        ProcessManager("Count", initial=int).on(key=fetch)


def test_gathered_calls_keep_their_ids_in_a_repeat(boot):
    outage = Outage()

    async def work(ctx):
        await asyncio.gather(*(ctx.send(b, Fill(litres)) for litres in range(1, 6)))
        outage()

    with boot(on_a(work)) as app:
        drained(app)
        outage.over = True
        app.process_until_idle()
        assert (errors(app), app.events(b)) == ([], [Filled(litres) for litres in range(1, 6)])


@pytest.mark.parametrize("with_ids", [False, True])
def test_tasks_that_overtake_each_other_in_a_repeat_are_parked_unless_their_calls_have_ids(clock, with_ids):
    async def one(ctx, litres):
        if litres == ctx.attempt:
            await asyncio.sleep(0)
        await ctx.send(b, Fill(litres), command_id=f"fill-{litres}" if with_ids else None)

    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(one(ctx, 1))
            group.create_task(one(ctx, 2))
        if ctx.attempt == 1:
            raise ConnectionError

    with App(lab(on_a(work, retry=THRICE)), clock=clock) as app:
        drained(app).clock.advance("1 minute")
        app.process_until_idle()
        assert app.events(b) == [Filled(2), Filled(1)]
        found = [(failure.status, "from several tasks" in failure.error) for failure in app.failures()]
        assert found == ([] if with_ids else [("parked", True)])


def test_a_rejection_that_escapes_in_a_group_is_decided_again():
    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.send(b, Fill(60)))

    with App(lab(on_a(work))) as app:
        app.send(b, Fill(60))
        assert len(errors(drained(app))) == 1
        app.send(b, Empty())
        app.process_until_idle()
        assert app.events(b) == [Filled(60), Emptied(60), Filled(60)]


async def in_a_group(ctx, query):
    with suppress(Exception):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.query(query))


async def gathered(ctx, query):
    await asyncio.gather(ctx.query(query), return_exceptions=True)


@pytest.mark.parametrize("ask", [in_a_group, gathered])
def test_no_handler_gets_past_a_projection_that_is_behind(ask):
    Broken = Projection("Broken", row=int)

    @Broken.on
    def refuse(rows, event: Filled):
        raise OSError

    @Broken.query
    def size(rows):
        return len(rows)

    async def work(ctx):
        await ask(ctx, size)
        await ctx.send(b, Fill())

    with App(lab(Broken, on_a(work))) as app:
        statuses = {failure.handler: failure.status for failure in drained(app).failures()}
        assert (statuses["react"], app.events(b)) == ("waiting", [])


async def dropped(ctx):
    ctx.send(b, Fill(1))
    await ctx.send(b, Fill(2))


async def kept(ctx):
    return [ctx.send(b, Fill(1))]


async def only_started(ctx):
    asyncio.create_task(ctx.send(b, Fill(1)))  # noqa: RUF006


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forgetful", [dropped, kept, only_started])
def test_a_call_that_is_never_awaited_fails_the_delivery_and_nothing_is_lost(boot, forgetful):
    async def mended(ctx):
        await ctx.send(b, Fill(1))
        await ctx.send(b, Fill(2))

    app = drained(boot(on_a(forgetful)))
    line = forgetful.__code__.co_firstlineno + 1
    assert f"react (a policy) called ctx.send at line {line} and never awaited it" in errors(app)[0]
    assert app.events(b) == []
    with boot(on_a(mended)) as app:
        app.process_until_idle()
        assert app.events(b) == [Filled(1), Filled(2)]


def test_a_task_that_could_still_use_ctx_is_cancelled_and_fails_the_delivery():
    tasks = []

    async def work(ctx):
        async def later():
            await asyncio.Event().wait()
            await ctx.send(b, Fill())

        tasks.append(asyncio.create_task(later()))

    with App(lab(on_a(work, retry=ONCE))) as app:
        assert "later could still use ctx, so that task was cancelled" in errors(drained(app))[0]
        wait_until(tasks[0].cancelled)


def test_any_other_task_goes_on_until_the_app_is_closed():
    tasks = []

    async def work(ctx):
        tasks.append(asyncio.create_task(asyncio.Event().wait()))

    with App(lab(on_a(work))) as app:
        assert (errors(drained(app)), tasks[0].done()) == ([], False)
    wait_until(tasks[0].cancelled)


def test_a_ctx_that_is_kept_refuses_calls_and_logs_that(caplog):
    contexts = []

    async def work(ctx):
        contexts.append(ctx)

    with App(lab(on_a(work))) as app:
        drained(app)
        with raises(DefinitionError, "react (a policy) had already ended when it got to ctx.send"):
            contexts[0].send(b, Fill())
        assert (app.events(b), "had already ended" in caplog.text) == ([], True)


def test_a_call_must_be_awaited_on_the_handlers_loop():
    with App(lab(on_a(lambda ctx: asyncio.to_thread(asyncio.run, asyncio.wait_for(ctx.send(b, Fill()), 60))))) as app:
        assert "on another event loop than its own" in errors(drained(app))[0]


def test_a_cancelled_error_from_within_is_the_handlers_failure():
    async def work(ctx):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    with App(lab(on_a(work, retry=ONCE))) as app:
        assert [failure.status for failure in drained(app).failures()] == ["parked"]


def test_the_loop_outlives_a_task_that_exits():
    async def leave():
        raise SystemExit

    async def work(ctx):
        await asyncio.gather(leave(), return_exceptions=True)
        await ctx.send(b, Fill())

    with App(lab(on_a(work))) as app:
        assert drained(app).events(b) == [Filled()]


def test_context_variables_go_into_a_handler_and_on_into_its_calls(clock):
    variable = ContextVar("variable", default="unset")
    seen = []

    class Watching:
        def now(self):
            seen.append(variable.get())
            return clock.now()

    async def work(ctx):
        variable.set(variable.get() + " and the handler's")
        await ctx.send(b, Fill())

    variable.set("the caller's")
    with App(lab(on_a(work)), clock=Watching()) as app:
        drained(app)
    assert ("the caller's and the handler's" in seen, variable.get()) == (True, "the caller's")


def test_ctrl_c_cancels_the_handler_and_leaves_its_event_next():
    steps = []

    async def work(ctx):
        await ctx.send(b, Fill())
        if not steps:
            try:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                await asyncio.Event().wait()
            finally:
                steps.append("cleaned up")
        await ctx.send(c, Fill())

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with App(lab(on_a(work))) as app:
        try:
            with pytest.raises(KeyboardInterrupt):
                drained(app)
        finally:
            signal.signal(signal.SIGINT, usual)
        wait_until(lambda: steps)
        assert (errors(app), app.events(c)) == ([], [])
        app.process_until_idle()
        assert (app.events(b), app.events(c)) == ([Filled()], [Filled()])


def test_stop_names_a_handler_that_hangs_and_closing_cancels_it_without_using_an_attempt():
    started = threading.Event()

    async def hang(ctx):
        started.set()
        await asyncio.Event().wait()

    with App(lab(on_a(hang, retry=Retry(1)))) as app:
        app.send(a, Fill())
        app.start()
        assert started.wait(60)
        assert app.stop(0) == ["react on Filled from Tank/a"]
    wait_until(app.failures)
    [failure] = app.failures()
    assert (failure.status != "parked", failure.attempts, "was cancelled" in failure.error) == (True, 0, True)


def test_a_handler_may_stop_its_worker_but_not_run_the_dispatcher():
    seen = []

    async def work(ctx):
        with raises(DefinitionError, "handlers never nest"):
            app.process_until_idle()
        seen.append(app.stop())

    with App(lab(on_a(work))) as app:
        app.start()
        app.send(a, Fill())
        wait_until(lambda: seen == [[]])


def test_a_decorated_handler_and_a_callable_object_may_be_async():
    seen = []

    def passing_on(function):
        return wraps(function)(lambda *arguments: function(*arguments))

    @policy
    @passing_on
    async def decorated(event: Filled):
        seen.append("decorated")

    class Handler:
        async def __call__(self, event: Filled):
            seen.append("object")

    with App(lab(decorated, policy(Handler(), name="object"))) as app:
        drained(app)
    assert seen == ["decorated", "object"]


async def with_reaction(event: Filled, ctx: Reaction): ...
async def with_text(event: Filled, ctx: "Reaction"): ...
def plain(event: Filled, ctx: AsyncReaction): ...
async def yielding(event: Filled):
    yield


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (with_reaction, "is an async def, but annotates 'ctx' with Reaction. Write ctx: AsyncReaction"),
        (with_text, "is an async def, but annotates 'ctx' with Reaction"),
        (plain, "is a plain def, but annotates 'ctx' with AsyncReaction. Write async def"),
        (yielding, "uses yield"),
    ],
)
def test_a_handler_must_fit_its_ctx(function, message):
    with raises(DefinitionError, message):
        lab(policy(function))


def test_a_projection_and_a_query_stay_plain():
    Levels = Projection("Levels", row=int)

    async def note(rows, event: Filled): ...

    with raises(DefinitionError, "only a policy or a process manager's handler may be async"):
        Levels.query(note)
    Levels.on(note)
    with raises(DefinitionError, "note (a handler of the projection Levels) is an async def"):
        lab(Levels)


def test_a_rejection_reaches_the_handler():
    async def work(ctx):
        with pytest.raises(Overflow):
            await ctx.send(b, Fill(101))
        await ctx.send(b, Fill())

    with App(lab(on_a(work))) as app:
        assert drained(app).events(b) == [Filled()]
