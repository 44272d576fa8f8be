"""One run of an async handler: its coroutine on the event loop, and the thread that waits for it.

To the dispatcher an async handler is a blocking call like any other. The delivery's thread starts the coroutine on the
loop, and until that ends it makes the calls of `ctx`, one at a time, in the order in which they were awaited. So the
store never blocks the loop, and a call gets its id just as in a plain handler.

Nothing of a run may happen after its delivery has committed, since no failure could then be recorded. So a delivery
fails if the handler leaves a call that it never awaited, a task that could still make one, or a task whose error it has
not seen.
"""

import asyncio
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from bounda_core._model.declarations.messages import Rejection
from bounda_core._model.errors import DefinitionError
from bounda_core._runtime.commands.repeats import RepeatDiffers
from bounda_core._runtime.dispatch.reaction import AsyncReaction, Call, HandlerRun
from bounda_core._runtime.invocation import Halt, Interrupted, Raised, delivering_thread, is_failure, unwrap
from bounda_core._stores.protocol import StoreError

Job = Callable[[], None]

# A loop that somebody closes says nothing, and drops what it had yet to run.
_SECONDS_BETWEEN_LOOKS = 1.0
# After Ctrl-C, how long a cancelled handler gets for its clean-up.
_SECONDS_TO_CLEAN_UP = 5.0


class StoreWasAway(Halt):
    """For a call that one of the handler's tasks made. `gather` and `shield` drop an error that comes too late for
    them, so the command would be lost, and no story would show that."""

    def __init__(self, place: str, error: StoreError) -> None:
        super().__init__(f"{place} failed in a task, so the delivery ends here and will run again: {error}")
        self.__cause__ = error


class AsyncRun:
    """The loop's side of a run. `submit` takes a job that may block, and must do its jobs in order."""

    def __init__(self, run: HandlerRun, loop: asyncio.AbstractEventLoop, submit: Callable[[Job], object]) -> None:
        self.run = run
        self._loop = loop
        self._submit = submit
        self._has_returned = False
        self._task: asyncio.Task[Any] | None = None
        # By id, where each call that nothing has awaited yet was written; and one that nothing ever can await.
        self.unawaited: dict[int, str] = {}
        self.dropped: str | None = None
        # By id, the errors of calls that the handler has not been given, as when it stopped waiting for one.
        self._unheard: dict[int, BaseException] = {}
        # The tasks that have made calls, in order, and those of them that had ended when the handler returned.
        self._callers: dict[asyncio.Task[Any], None] = {}
        self._ended_callers: list[asyncio.Task[Any]] = []

    async def main(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Gives what the handler returned, or Raised."""
        self._task = asyncio.current_task()
        ctx = AsyncReaction(self.run, self.call)
        if self.run.delivery.handler.takes_context:
            arguments = *arguments[:-1], ctx
        try:
            result = function(*arguments)
            if inspect.isawaitable(result):
                result = await result
        except BaseException as error:
            result = Raised(_without_group(error))
        self._has_returned = True
        self._ended_callers = [task for task in self._callers if task.done() and not task.cancelled()]
        # Looking through all tasks is slow on a busy loop, and needless if nothing holds the `ctx` any more.
        held = weakref.ref(ctx)
        del ctx, arguments
        left = self._cancel_tasks(held()) if held() or self.unawaited else []
        if type(result) is Raised:
            return result
        if place := self.dropped or next(iter(self.unawaited.values()), None):
            return Raised(self._never_awaited(place))
        if left:
            return Raised(self._left_running(left[0]))
        return result

    def result(self, outcome: Any) -> Any:
        """What `main` gave, as `invoke` expects it. Call it once every job is done."""
        if isinstance(self.run.halt, RepeatDiffers) and len(self._callers) > 1:
            self.run.halt.blame_tasks()
        missed = [*self._unheard.values(), *_unread_errors(self._ended_callers)]
        if missed and type(outcome) is not Raised:
            raise missed[0]
        return unwrap(outcome)

    def call(self, verb: str, call: Call) -> Coroutine[Any, Any, Any]:
        """For `AsyncReaction`, whose caller is the user's code."""
        line = sys._getframe(2).f_lineno
        place = f"ctx.{verb} at line {line}"
        if self._has_returned:
            raise self._too_late(place)
        return UnawaitedCall(self, call, place, line)

    async def make(self, call: Call, place: str, line: int) -> Any:
        """Once it is submitted, a call is made even if its caller is cancelled, so a repeat counts the same calls."""
        if self._has_returned:
            raise self._too_late(place)
        if self.dropped:
            # It would take the id that the forgotten call needs once the handler is mended.
            raise self._never_awaited(self.dropped)
        if asyncio.get_running_loop() is not self._loop:
            raise DefinitionError(
                f"{self.run.label} awaited {place} on another event loop than its own. Await it in the handler."
            )
        caller = asyncio.current_task()
        if caller:
            self._callers[caller] = None
        answer = self._loop.create_future()
        self._submit(partial(copy_context().run, self._perform, call, line, answer))
        outcome = await answer
        if type(outcome) is Raised and not self._has_returned:
            error = outcome.error
            self._unheard.pop(id(error), None)
            if caller is not self._task and isinstance(error, StoreError) and error._cause == "unavailable":
                self.run.halt = self.run.halt or StoreWasAway(place, error)
        return unwrap(outcome)

    def _perform(self, call: Call, line: int, answer: "asyncio.Future[Any]") -> None:
        self.run.line = line
        try:
            outcome = self.run.perform(call)
        except BaseException as error:
            if not self._is_for_the_handler(error):
                raise
            # A rejection is the command's outcome, while after any other error its work is still to do.
            if not isinstance(error, Rejection):
                self._unheard[id(error)] = error
            outcome = Raised(error)
        self._reply(answer, outcome)

    def _is_for_the_handler(self, error: BaseException) -> bool:
        return True

    def _reply(self, answer: "asyncio.Future[Any]", outcome: Any) -> None:
        if not answer.cancelled():
            answer.set_result(outcome)

    def _cancel_tasks(self, ctx: AsyncReaction | None) -> list["asyncio.Task[Any]"]:
        """Those that could still make a call. Any other may be a shared client's, and must go on."""
        others = asyncio.all_tasks() - {asyncio.current_task()}
        left = [task for task in others if not task.cancelling() and self._could_call(task.get_coro(), ctx)]
        for task in left:
            task.cancel()
        return left

    def _could_call(self, coroutine: Any, ctx: AsyncReaction | None) -> bool:
        if type(coroutine) is UnawaitedCall:
            return id(coroutine) in self.unawaited
        while ctx and (frame := getattr(coroutine, "cr_frame", None)):
            if any(value is ctx for value in frame.f_locals.values()):
                return True
            coroutine = coroutine.cr_await
        return False

    def _never_awaited(self, place: str) -> DefinitionError:
        return DefinitionError(
            f"{self.run.label} called {place} and never awaited it, so that call was not made. Put await before it."
        )

    def _left_running(self, task: "asyncio.Task[Any]") -> DefinitionError:
        coroutine: Any = task.get_coro()
        return DefinitionError(
            f"{self.run.label} returned while its task of {coroutine.__qualname__} could still use ctx, so that task "
            "was cancelled. Await each task before the handler returns, as asyncio.TaskGroup does. "
            "For later work, use ctx.schedule."
        )

    def _too_late(self, place: str) -> DefinitionError:
        error = DefinitionError(
            f"{self.run.label} had already ended when it got to {place}, so that call was not made. "
            "Await each task before the handler returns, as asyncio.TaskGroup does."
        )
        # No delivery is left to fail, and nobody may ever look at how that task ended.
        self.run.runtime.environment.log.error("%s", error)
        return error


class UnawaitedCall(Coroutine[Any, Any, Any]):
    """What `ctx.send` gives. Unlike a native coroutine, it tells its run at once when it is dropped unawaited.

    Its name is the hint in Python's own errors, for a handler that uses it as if it were the result.
    """

    __slots__ = ("_coroutine", "_make", "_owner")

    def __init__(self, owner: AsyncRun, call: Call, place: str, line: int) -> None:
        self._owner = owner
        self._make = partial(owner.make, call, place, line)
        self._coroutine: Coroutine[Any, Any, Any] | None = None
        owner.unawaited[id(self)] = place

    def _started(self) -> Coroutine[Any, Any, Any]:
        if self._coroutine is None:
            del self._owner.unawaited[id(self)]
            self._coroutine = self._make()
        return self._coroutine

    def __await__(self) -> Generator[Any, None, Any]:
        return self._started().__await__()

    def send(self, value: Any) -> Any:
        return self._started().send(value)

    def throw(self, *exception: Any) -> Any:
        return self._started().throw(*exception)

    def close(self) -> None:
        self._started().close()

    def __del__(self) -> None:
        if self._coroutine is None:
            self._owner.dropped = self._owner.unawaited.pop(id(self))


def _unread_errors(ended: "list[asyncio.Task[Any]]") -> Iterator[BaseException]:
    for task in ended:
        # asyncio has no public way to ask whether anybody has looked at a task's error.
        is_unread = task._log_traceback
        error = task.exception()
        if is_unread and error is not None:
            yield error


def _without_group(error: BaseException) -> BaseException:
    """A task group wraps whatever its tasks raise, also what is to end the whole run, such as a Halt."""
    while isinstance(error, BaseExceptionGroup) and not isinstance(error, Exception):
        error = next(member for member in error.exceptions if not isinstance(member, Exception))
    return error


class ThreadedRun(AsyncRun):
    """A run on a loop that another thread is running, and the side of the delivery's thread."""

    def __init__(self, run: HandlerRun, loop: asyncio.AbstractEventLoop) -> None:
        # None comes last, once the handler has ended.
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        super().__init__(run, loop, self._jobs.put)
        self._has_ended = threading.Event()

    def wait_for(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            self._on_the_loop(self._start, threading.current_thread(), function, arguments)
            while job := self._next_job():
                job()
        except BaseException:
            # Ctrl-C. As in a plain handler, its `finally` blocks run before the caller hears of it.
            self._has_returned = True
            self._on_the_loop(self._cancel)
            if not self._loop.is_closed():
                self._has_ended.wait(_SECONDS_TO_CLEAN_UP)
            raise
        assert self._task is not None
        if self._task.cancelled():
            raise self._interrupted()
        outcome = self._task.result()
        if type(outcome) is Raised and isinstance(outcome.error, asyncio.CancelledError) and self._task.cancelling():
            raise self._interrupted() from outcome.error
        return self.result(outcome)

    def _start(self, thread: threading.Thread, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        delivering_thread.set(thread)
        self._task = self._loop.create_task(self.main(function, arguments), name=self.run.label)
        self._task.add_done_callback(self._end)

    def _end(self, task: "asyncio.Task[Any]") -> None:
        self._jobs.put(None)
        self._has_ended.set()

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _next_job(self) -> Job | None:
        while True:
            with suppress(Empty):
                return self._jobs.get(timeout=_SECONDS_BETWEEN_LOOKS)
            if self._loop.is_closed() and self._jobs.empty():
                raise self._interrupted()

    def _interrupted(self) -> Interrupted:
        return Interrupted("its task was cancelled, as when the event loop ends before the app has stopped")

    def _is_for_the_handler(self, error: BaseException) -> bool:
        return is_failure(error)

    def _reply(self, answer: "asyncio.Future[Any]", outcome: Any) -> None:
        self._on_the_loop(super()._reply, answer, outcome)

    def _on_the_loop(self, callback: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # The loop is closed, which `_next_job` will see.
            self._loop.call_soon_threadsafe(callback, *arguments)
