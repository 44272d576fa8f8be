"""An app for async code. Each call runs on a thread, so the store never blocks the event loop.

asyncio is imported on use, since that takes longer than importing all of this package.
"""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, ParamSpec, Self, TypeVar, cast

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.messages import Command, Event
from bounda_core._model.declarations.projection import Projection, Query
from bounda_core._model.declarations.reactions import ProcessManager
from bounda_core._model.metadata import Metadata
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.times import Duration, Time
from bounda_core._runtime.app import MAX_ITERATIONS, App, C, runtime_of
from bounda_core._runtime.commands.deciding import Receipt
from bounda_core._runtime.environment import Services
from bounda_core._runtime.invocation import Raised, unwrap
from bounda_core._runtime.operations.failures import Failure
from bounda_core._runtime.operations.lag import Lag

T = TypeVar("T")
P = ParamSpec("P")

# For the calls that wait for the store alone. More would only queue for its connections.
_MOST_THREADS = 16


class AsyncApp(Generic[C]):
    """The members of `App`, with each one that may wait awaited. Use it with `async with`, which closes the app.

    A call that is cancelled has either not begun, or goes on to its end. So a command is stored whole or not at all.
    """

    def __init__(self, app: App[C]) -> None:
        if not isinstance(app, App):
            raise TypeError(f"AsyncApp takes an App, as in AsyncApp(App(domain)), not {brief(app)}.")
        self._app = app
        # By process, since a fork copies a pool but none of its threads.
        self._by_process: dict[int, _Threads] = {}

    @property
    def clock(self) -> C:
        return self._app.clock

    @property
    def services(self) -> Services:
        return self._app.services

    async def send(
        self,
        ref: Ref,
        command: Command,
        *,
        context: ContextValues | None = None,
        command_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> Receipt:
        return await self._in_the_pool(
            self._app.send, ref, command, context=context, command_id=command_id, metadata=metadata
        )

    async def schedule(
        self,
        ref: Ref,
        command: Command,
        *,
        after: Duration | None = None,
        at: Time | None = None,
        command_id: str | None = None,
        context: ContextValues | None = None,
        metadata: Metadata | None = None,
    ) -> ScheduleReceipt:
        return await self._in_the_pool(
            self._app.schedule,
            ref,
            command,
            after=after,
            at=at,
            command_id=command_id,
            context=context,
            metadata=metadata,
        )

    async def unschedule(self, ref: Ref, command_id: str) -> None:
        await self._in_the_pool(self._app.unschedule, ref, command_id)

    async def wait_for(
        self, receipt: Receipt | int, /, *projections: Projection[Any], timeout: Duration | float = "5 seconds"
    ) -> None:
        await self._on_a_new_thread(self._app.wait_for, receipt, *projections, timeout=timeout)

    async def process_until_idle(self, max_iterations: int = MAX_ITERATIONS) -> int:
        self._offer_the_loop(unless_it_has_one=True)
        return await self._on_a_new_thread(self._app.process_until_idle, max_iterations)

    async def poll(self) -> None:
        self._offer_the_loop(unless_it_has_one=True)
        await self._on_a_new_thread(self._app.poll)

    async def rebuild(self, projection: Projection[Any]) -> None:
        await self._on_a_new_thread(self._app.rebuild, projection)

    async def state(self, ref: Ref[T]) -> T:
        return await self._in_the_pool(self._app.state, ref)

    async def events(self, ref: Ref | None = None) -> list[Event]:
        return await self._in_the_pool(self._app.events, ref)

    async def history(self, ref: Ref) -> list[Recorded[Event]]:
        return await self._in_the_pool(self._app.history, ref)

    async def read(self, after: int = 0, limit: int = 100) -> list[Recorded[Event]]:
        return await self._in_the_pool(self._app.read, after, limit)

    async def timers(self, ref: Ref | None = None) -> list[Timer]:
        return await self._in_the_pool(self._app.timers, ref)

    async def query(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_the_pool(lambda: self._app.query(query, *args, **kwargs))

    async def process(self, manager: ProcessManager[T], key: str) -> T | None:
        return await self._in_the_pool(self._app.process, manager, key)

    async def get_lag(self) -> Lag:
        return await self._in_the_pool(self._app.get_lag)

    async def failures(self) -> list[Failure]:
        return await self._in_the_pool(self._app.failures)

    async def retry(self, id: int, *, keep_first: bool = False) -> None:
        await self._in_the_pool(self._app.retry, id, keep_first=keep_first)

    async def skip(self, id: int) -> None:
        await self._in_the_pool(self._app.skip, id)

    async def retire(self, name: str, *, force: bool = False) -> None:
        await self._in_the_pool(self._app.retire, name, force=force)

    async def forget(self, subject: str | Ref) -> int:
        return await self._on_a_new_thread(self._app.forget, subject)

    async def start(
        self, poll_interval: Duration = "100 milliseconds", *, max_iterations: int = MAX_ITERATIONS
    ) -> None:
        """As `App.start`. From now on, async handlers run on the caller's event loop."""
        self._offer_the_loop(unless_it_has_one=False)
        await self._in_the_pool(self._app.start, poll_interval, max_iterations=max_iterations)

    async def stop(self, timeout: Duration | float | None = None) -> list[str]:
        return await self._on_a_new_thread(self._app.stop, timeout)

    def __repr__(self) -> str:
        return f"<AsyncApp of {runtime_of(self._app).environment.wiring.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._on_a_new_thread(self._close, exception)

    def _close(self, exception: tuple[object, ...]) -> None:
        # The calls that are under way, cancelled or not, still need the store.
        if threads := self._by_process.pop(os.getpid(), None):
            threads.pool.shutdown()
            threads.starter.shutdown()
        self._app.__exit__(*exception)

    def _offer_the_loop(self, *, unless_it_has_one: bool) -> None:
        import asyncio

        environment = runtime_of(self._app).environment
        if any(handler.is_async for handler in environment.wiring.subscriptions):
            environment.event_loop.use(asyncio.get_running_loop(), unless_it_has_one=unless_it_has_one)

    async def _in_the_pool(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        call = partial(copy_context().run, function, *args, **kwargs)
        return cast(T, unwrap(await asyncio.wrap_future(self._threads().pool.submit(_outcome_of, call))))

    async def _on_a_new_thread(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For a call that waits for handlers or projections. In the pool, enough of those would hold up every send."""
        import asyncio
        from concurrent.futures import Future

        call = partial(copy_context().run, function, *args, **kwargs)
        outcome: Future[Any] = Future()
        # From here on it cannot be cancelled, so that leaving an `async with` always closes the app.
        outcome.set_running_or_notify_cancel()
        thread = threading.Thread(target=lambda: outcome.set_result(_outcome_of(call)), name="bounda-wait", daemon=True)

        def start() -> None:
            if failure := _outcome_of(thread.start):
                outcome.set_result(failure)

        self._threads().starter.submit(start)
        return cast(T, unwrap(await asyncio.wrap_future(outcome)))

    def _threads(self) -> "_Threads":
        return self._by_process.get(os.getpid()) or self._by_process.setdefault(os.getpid(), _Threads())


class _Threads:
    """Not the loop's default pool, where calls would queue with the user's and with name look-ups."""

    def __init__(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.pool = ThreadPoolExecutor(_MOST_THREADS, "bounda-call")
        # Starting a thread waits until it runs, so a burst of starts would block the loop.
        self.starter = ThreadPoolExecutor(1, "bounda-starter")


def _outcome_of(call: Callable[[], Any]) -> Any:
    """An error travels as a value, since asyncio's futures replace a TimeoutError and refuse a StopIteration."""
    try:
        return call()
    except BaseException as error:
        return Raised(error)
