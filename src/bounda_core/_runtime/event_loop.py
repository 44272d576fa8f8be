"""The one event loop of an app's async handlers: a caller's, or else its own, on a thread that starts on demand.

asyncio is imported on use, since that takes longer than importing all of this package.
"""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any, NamedTuple

from bounda_core._model.errors import DefinitionError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from bounda_core._runtime.dispatch.reaction import HandlerRun

# How long closing waits for the tasks that it has cancelled. A handler that blocks the loop must not hold it up.
_SECONDS_TO_CLOSE = 1.0


class _OwnLoop:
    def __init__(self) -> None:
        import asyncio

        self._process = os.getpid()
        # With a factory, it leaves this thread's current loop alone.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._runner.get_loop()
        self._closing = self.loop.create_future()
        self.thread = threading.Thread(target=self._run, name="bounda-event-loop", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        with self._runner:
            while not self._closing.done():
                # A task may stop the loop, or raise one of the two errors that asyncio lets out. Others still need it.
                with suppress(RuntimeError, SystemExit, KeyboardInterrupt):
                    self.loop.run_until_complete(self._closing)

    def end(self) -> None:
        if self._process == os.getpid():
            self.loop.call_soon_threadsafe(self._closing.set_result, None)

    def wait_for_the_end(self) -> None:
        if self.thread is not threading.current_thread():
            self.thread.join(_SECONDS_TO_CLOSE)


class _CallersLoop(NamedTuple):
    loop: "AbstractEventLoop"
    thread: threading.Thread


class _InOneProcess:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers: _CallersLoop | None = None
        self.own: _OwnLoop | None = None
        self.end_own: Callable[[], object] = lambda: None

    def current(self) -> _CallersLoop | _OwnLoop | None:
        # One that is only stopped still counts: a test runner stops its loop between a fixture and the test.
        callers = self.callers
        return callers if callers and not callers.loop.is_closed() else self.own


class EventLoop:
    """A story has a kind of its own."""

    def __init__(self) -> None:
        # A fork copies a loop but not its thread. The child must neither use nor close that copy, so it stays here.
        self._by_process: dict[int, _InOneProcess] = {}
        self.was_used = False

    def _here(self) -> _InOneProcess:
        return self._by_process.get(os.getpid()) or self._by_process.setdefault(os.getpid(), _InOneProcess())

    def run(self, run: "HandlerRun", function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Call an async handler, and wait for it."""
        from bounda_core._runtime.dispatch.async_run import ThreadedRun

        self.was_used = True
        here = self._here()
        with here.lock:
            current = here.current()
            if current is None:
                # A loop keeps the context in which it was made, and this one would keep the app alive.
                current = here.own = Context().run(_OwnLoop)
                # An app that is never closed must not leave a thread behind.
                here.end_own = finalizer = weakref.finalize(self, here.own.end)
                finalizer.atexit = False
        return ThreadedRun(run, current.loop).wait_for(function, arguments)

    def use(self, loop: "AbstractEventLoop", *, unless_it_has_one: bool = False) -> None:
        """Later handlers run on this loop, which the caller is running, until it is closed."""
        self.was_used = True
        here = self._here()
        if not (unless_it_has_one and here.current()):
            here.callers = _CallersLoop(loop, threading.current_thread())

    def check_may_wait(self, what: str) -> None:
        """For a caller that is about to wait for handlers."""
        current = self._here().current()
        if current and current.thread is threading.current_thread():
            raise DefinitionError(
                f"{what} on the thread whose event loop runs the app's async handlers, so it would wait for them for "
                "ever. There, await the methods of AsyncApp(app), and close it with async with."
            )

    def close(self) -> None:
        """Cancel what still runs on its own loop, and end that."""
        here = self._here()
        with here.lock:
            own = here.own
            here.end_own()
            here.own = None
            here.callers = None
        if own:
            own.wait_for_the_end()
