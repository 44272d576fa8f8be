"""The event loop of stories. It runs on the story's own thread, and only while an async handler does.

So the order of a handler's tasks is the same in every run, a fake that is tied to that thread works, and a pause can
stop a handler at any call. All stories of a process share the loop: a client outlives restarts and the runs of a race,
and a search does not pay for a loop in each run.
"""

import asyncio
import atexit
import os
import selectors
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context
from functools import cache
from typing import Any

from bounda_core._model.errors import DefinitionError
from bounda_core._runtime.dispatch.async_run import AsyncRun, Job
from bounda_core._runtime.dispatch.reaction import HandlerRun
from bounda_core._runtime.event_loop import EventLoop

# What the loop's clock counts for a turn without a wait, so that a timeout also ends a task that spins.
_SECONDS_FOR_A_TURN = 1e-5
# How long tasks that are ready may go first, in turns of the loop. One that spins never stops being ready.
_MOST_TURNS_TO_SETTLE = 100
# With no timer to wait for, a handler may be waiting for a thread, but also for a paused handler, which cannot move.
_MOST_IDLE_SECONDS_IN_A_PAUSE = 10.0


class _CountingSelector(selectors.DefaultSelector):
    """Its clock counts the time spent waiting, so no timeout depends on the machine's speed, or on frozen time."""

    seconds = 0.0
    paused_handlers = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None and self.paused_handlers:
            return self._select_in_a_pause()
        # The loop's one socket of its own only serves to end a wait.
        is_needless = timeout == 0 and len(self.get_map()) == 1
        ready = [] if is_needless else super().select(timeout)
        self.seconds += timeout if timeout and not ready else _SECONDS_FOR_A_TURN
        return ready

    def _select_in_a_pause(self) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(_MOST_IDLE_SECONDS_IN_A_PAUSE)
        if not ready:
            raise DefinitionError(
                f"This handler waited for {_MOST_IDLE_SECONDS_IN_A_PAUSE:g} s while another was paused, so it seems to "
                "need something of that one's, such as a lock. Resume that first, or give the race interruptions=0."
            )
        return ready


class _StoryLoop(asyncio.SelectorEventLoop):
    # These are asyncio's private state. It has no public way to stop in the middle of a task, as a pause must.
    _ready: deque[asyncio.Handle]
    _scheduled: list[asyncio.TimerHandle]
    _stopping: bool
    _thread_id: int | None

    def __init__(self) -> None:
        self._counting = _CountingSelector()
        super().__init__(self._counting)
        # Held by the thread that runs it.
        self.lock = threading.Lock()
        # The unfinished tasks of the story that is running it. A dict keeps their order.
        self.tasks: dict[asyncio.Task[Any], None] = {}

    def time(self) -> float:
        return self._counting.seconds

    def create_task(self, *args: Any, **kwargs: Any) -> "asyncio.Task[Any]":
        task = super().create_task(*args, **kwargs)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def is_settled(self) -> bool:
        return not self._ready

    def settle(self) -> None:
        for _ in range(_MOST_TURNS_TO_SETTLE):
            if self.is_settled():
                return
            self.stop()
            self.run_forever()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Others may run the loop meanwhile, and none of the tasks that it has now will move."""
        ready = self._ready
        scheduled = self._scheduled
        stopping = self._stopping
        tasks = self.tasks
        self._ready = deque()
        self._scheduled = []
        self._stopping = False
        self._thread_id = None
        self._counting.paused_handlers += 1
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
            self._counting.paused_handlers -= 1
            ready.extend(self._ready)
            self._ready = ready
            # A sorted list is a heap.
            self._scheduled = sorted([*scheduled, *self._scheduled])
            self._stopping = stopping
            self._thread_id = threading.get_ident()
            self.tasks = tasks


class _CallsInTurn:
    """Makes a run's calls of `ctx`, each once the handler's tasks have got as far as they can, as with a real store.

    They are made inside the loop. That blocks it, so nothing overtakes them by chance.
    """

    def __init__(self, loop: _StoryLoop) -> None:
        self._loop = loop
        self.jobs: deque[Job] = deque()

    def submit(self, job: Job) -> None:
        self.jobs.append(job)
        if len(self.jobs) == 1:
            self._loop.call_soon(self._do_the_next, 0)

    def _do_the_next(self, turns: int) -> None:
        if turns < _MOST_TURNS_TO_SETTLE and not self._loop.is_settled():
            self._loop.call_soon(self._do_the_next, turns + 1)
        elif self.jobs:
            job = self.jobs.popleft()
            if self.jobs:
                self._loop.call_soon(self._do_the_next, 0)
            job()


@cache
def _loop_of(process: int) -> _StoryLoop:
    # A loop keeps the context in which it was made, and this one would keep a story alive.
    loop = Context().run(_StoryLoop)

    @atexit.register
    def close() -> None:
        if os.getpid() == process and not loop.is_running():
            loop.close()

    return loop


@contextmanager
def running_loop_set_aside() -> Iterator[None]:
    """A thread has one running loop, so whoever switches away from inside one must let the other side run its own."""
    loop: Any = asyncio._get_running_loop()
    if not loop:
        yield
        return
    task = asyncio.current_task()
    hooks = sys.get_asyncgen_hooks()
    if task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        with loop.frozen() if isinstance(loop, _StoryLoop) else nullcontext():
            yield
    finally:
        sys.set_asyncgen_hooks(*hooks)
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(loop, task)


class StoryEventLoop(EventLoop):
    """One story's use of that loop."""

    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[asyncio.Task[Any], None] = {}

    def run(self, run: HandlerRun, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        loop = _loop_of(os.getpid())
        calls = _CallsInTurn(loop)
        async_run = AsyncRun(run, loop, calls.submit)
        with running_loop_set_aside(), loop.lock:
            loop.tasks = self._tasks
            task = loop.create_task(async_run.main(function, arguments))
            try:
                loop.run_until_complete(task)
                while calls.jobs:
                    loop.settle()
            finally:
                # These are only unfinished after Ctrl-C.
                calls.jobs.clear()
                task.cancel()
                loop.settle()
        return async_run.result(task.result())

    def use(self, loop: asyncio.AbstractEventLoop, *, unless_it_has_one: bool = False) -> None:
        """A step blocks the test's loop, so handlers can never run there."""

    def close(self) -> None:
        """Cancel the tasks that this story's handlers have left, or they would run in another story."""
        if not self._tasks:
            return
        loop = _loop_of(os.getpid())
        with running_loop_set_aside(), loop.lock:
            loop.tasks = self._tasks
            for task in self._tasks:
                task.cancel()
            loop.settle()
