"""Deliveries that stop between two of their calls, in each lane as many as it runs at once.

A delivery that may pause runs in a greenlet, which keeps a plain function half done. It is on the story's own thread,
so a fake that is tied to that thread works, and an interrupt strikes the handler as it would any other.
"""

import contextvars
import signal
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from greenlet import getcurrent, greenlet

from bounda_core._model.wiring.handlers import Handler
from bounda_core._testing.event_loop import running_loop_set_aside
from bounda_core._testing.facts import Delivery
from bounda_core._testing.harness import Harness, ReadyQueue
from bounda_core._testing.interceptors import (
    ActiveReaction,
    Call,
    GetNow,
    GetState,
    Interceptor,
    Invoke,
    Proceed,
    Raised,
    RunQuery,
)
from bounda_story._story.failure import Problem
from bounda_story._story.fingerprint import Fingerprinter
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.outside.boundary import NUMBERED, ReadService, RunRecord, Runs
from bounda_story._story.step import Note
from bounda_story._story.words.effects import event_of, who

__tracebackhide__ = True

_REFUSAL = "The app cannot run its dispatcher while a delivery is paused. Call story.resume() first."

# What a paused delivery holds: its lane or, if that is concurrent, the lane with the name of one of its queues.
Held = str | None | tuple[str | None, str]


class Crash(BaseException):
    """Ends a paused delivery as the death of its process would. It is no Exception, so no handler takes it for one."""


class Pause:
    """One delivery on its way to a pause, in it, or past it."""

    def __init__(
        self, cursor: str, lane: str | None, after: int, work: Callable[[], None], queue: ReadyQueue | None = None
    ) -> None:
        self.cursor = cursor
        self.lane = lane
        # In a concurrent lane, what `queue=` is given for it.
        self.queue = None if queue is None else queue.queue
        self.holds: Held = lane if queue is None else (lane, queue.name)
        self._after = after
        self.calls = 0
        # From the call that it is to pause after until it goes on, the delivery that made that call.
        self.by: Delivery | None = None
        # What the story knew of the running handler when it stopped.
        self.run: RunRecord | None = None
        self.watched: Any = None
        # All that its handlers have learned from outside.
        self._seen: list[Hashable] = []
        self._has_paused = False
        self._has_crashed = False
        self._work = work
        self._thread = threading.current_thread()
        self._delivery = self._stopped_in = greenlet(self._run)
        self._delivery.gr_context = contextvars.copy_context()

    @property
    def is_on_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def _run(self) -> None:
        with suppress(Crash):
            self._work()

    def go_on(self, crash: bool) -> None:
        """For the story. It returns when the delivery has paused or ended, and raises what that raised."""
        if not self.is_on_this_thread:
            raise Problem("a delivery must be resumed on the thread that paused it")
        self._has_crashed = crash
        self.by = None
        self._delivery.parent = getcurrent()
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            with running_loop_set_aside():
                self._stopped_in.switch()
        except BaseException:
            self.by = None
            raise
        # A paused `asyncio.run` would go on taking Ctrl-C for itself.
        if self.by is not None and signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)

    def state(self) -> Hashable:
        """Two paused deliveries that agree in this go on alike."""
        by = self.by
        return self.cursor, self.calls, by and (by.handler, by.recorded.position, by.key), *self._seen

    def saw(self, value: Any, *, is_fake: bool = False) -> None:
        if not self._has_paused:
            fingerprinter = Fingerprinter(closures=True, shared=is_fake)
            state = fingerprinter.of(value)
            self._seen.append(object() if fingerprinter.opaque else state)

    def count_call(self, by: Delivery, outcome: Any, may_pause: bool) -> None:
        self.saw(outcome)
        self.calls += 1
        if self.calls == self._after and may_pause:
            self.by = by

    def stop_if_due(self) -> None:
        """For the delivery. After a call from another thread, it stops as soon as its own thread gets here."""
        if self.by is not None and self.is_on_this_thread:
            self._has_paused = True
            self._stopped_in = getcurrent()
            assert self._delivery.parent is not None
            with running_loop_set_aside():
                self._delivery.parent.switch()
        # After a crash, a `finally` or a bare `except` of the handler's gets no call through.
        if self._has_crashed:
            raise Crash


class Pauses(Interceptor):
    def __init__(self, ledger: Ledger, harness: Harness, runs: Runs) -> None:
        self._ledger = ledger
        self._harness = harness
        self._runs = runs
        self.by_lane: dict[Held, Pause] = {}
        # The one whose delivery is running.
        self.current: Pause | None = None
        # For a race, which may choose a call before it knows what kind of call that is.
        self.after_reads_only = False

    def invoke(
        self, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
    ) -> Any:
        result = proceed(handler, reaction, arguments)
        if reaction and self.current:
            self.current.stop_if_due()
        return result

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        pause = self.current
        if pause is None:
            return await proceed(call)
        if not isinstance(call, NUMBERED):
            result = await proceed(call)
            if isinstance(call, ReadService):
                pause.saw(call.owner, is_fake=True)
            elif isinstance(call, GetNow):
                pause.saw(result)
            return result
        pause.stop_if_due()
        result = await proceed(call)
        run = self._runs.current
        if run and not run.is_repeat:
            may_pause = isinstance(call, GetState | RunQuery) or not self.after_reads_only
            pause.count_call(run.delivery, result.error if type(result) is Raised else result, may_pause)
            pause.stop_if_due()
        return result

    def start(
        self, cursor: str, lane: str | None, after: int, work: Callable[[], None], queue: ReadyQueue | None = None
    ) -> Pause:
        """Run `work` until it has made this many calls. If it makes fewer, it has ended, and is not paused."""
        pause = Pause(cursor, lane, after, work, queue)
        self._switch_to(pause, crash=False)
        if by := pause.by:
            self._ledger.remark(Note(by, lambda: f"{who(by)} is paused on {event_of(by)}, after call {after}"))
        return pause

    def resume(self, held: Held, *, crash: bool) -> None:
        pause = self.by_lane.pop(held)
        by = pause.by
        if crash and by:
            self._ledger.remark(Note(by, lambda: f"{who(by)} crashed on {event_of(by)}, which is still next"))
        self._switch_to(pause, crash)

    def resume_all(self, *, crash: bool) -> None:
        if crash:  # One that another thread paused cannot be reached from here, and is only forgotten.
            self.by_lane = {held: pause for held, pause in self.by_lane.items() if pause.is_on_this_thread}
        try:
            while self.by_lane:
                self.resume(next(iter(self.by_lane)), crash=crash)
        except BaseException:
            self.resume_all(crash=True)
            raise

    def _switch_to(self, pause: Pause, crash: bool) -> None:
        runs = self._runs
        purity = self._ledger.purity
        self.current = pause
        runs.current = pause.run
        purity.watched = pause.watched
        try:
            pause.go_on(crash)
        finally:
            pause.run = runs.current
            pause.watched = purity.watched
            self.current = runs.current = purity.watched = None
            if pause.by is not None:
                self.by_lane[pause.holds] = pause
            # The paused delivery still holds its lane.
            self._harness.refuse_to_dispatch(_REFUSAL if self.by_lane else None)

    def in_lane(self, lane: str | None) -> list[Pause]:
        return [pause for pause in self.by_lane.values() if pause.lane == lane]

    def check_free(self, lane: str | None, step: str) -> None:
        """For a step that needs the whole lane."""
        for pause in self.in_lane(lane):
            if pause.queue is not None:
                raise Problem(f"{step} must wait, because {who(pause.by)} is paused", hints=["call resume() first"])
            which = "the main lane, with its projections and timers" if lane is None else f"the lane {lane!r}"
            raise Problem(
                f"{step} must wait, because {who(pause.by)} is paused",
                [f"one thread runs {which}"],
                ["call resume() first, or give the handlers lanes of their own"],
            )
