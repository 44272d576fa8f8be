"""A delivery that stops between two of its calls.

It runs on a thread of its own, since only a thread can keep a plain function half done. That thread and the story's
take turns, and never run at once.
"""

import contextvars
import ctypes
import threading
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any

from bounda_core._testing.facts import Delivery
from bounda_story._story.fingerprint import Fingerprinter

# How long an interrupted story waits for its delivery to end, in seconds: by itself, and then after it is told to.
_GRACE, _LAST_WAIT = 0.1, 2.0
_running: contextvars.ContextVar["Pause | None"] = contextvars.ContextVar("running", default=None)


class Crash(BaseException):
    """Ends a paused delivery as the death of its process would. It is no Exception, so no handler takes it for one."""


def check_not_crashed() -> None:
    """On the thread of a delivery that its story has stopped waiting for, no call gets through."""
    if pause := _running.get():
        pause.check_alive()


def note_seen(value: Any) -> None:
    """If this is the thread of a delivery that is to pause, what it goes on to do may depend on this value."""
    if pause := _running.get():
        pause.saw(value)


class Pause:
    def __init__(self, cursor: str, lane: str | None, after: int, work: Callable[[], None]) -> None:
        self.cursor, self.lane, self._after = cursor, lane, after
        self.calls = 0
        # While it is paused, the delivery that made the call.
        self.by: Delivery | None = None
        # All that its handlers have learned from outside.
        self._seen: list[Hashable] = []
        self._crashed = self._has_paused = False
        self._to_delivery: SimpleQueue[None] = SimpleQueue()
        self._to_story: SimpleQueue[BaseException | None] = SimpleQueue()
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._run, work), name="bounda-pause", daemon=True)

    # For the story's thread. Each returns when the delivery has paused or ended, and raises what it raised.

    def start(self) -> None:
        self._thread.start()
        self._wait()

    def resume(self, *, crash: bool) -> None:
        self._crashed = crash
        self._to_delivery.put(None)
        self._wait()

    def state(self) -> Hashable:
        """Two paused deliveries that agree in this go on alike."""
        by = self.by
        return self.cursor, self.calls, by and (by.handler, by.recorded.position, by.key), *self._seen

    def _wait(self) -> None:
        try:
            error = self._to_story.get()
        except BaseException:  # Ctrl-C, or a test's timeout. The delivery ends at its next call.
            self._crashed, self.by = True, None
            self._to_delivery.put(None)
            self._thread.join(_GRACE)
            if self._thread.is_alive():
                # It may loop without a call. The interrupt would have stopped that, had it run on the test's thread.
                thread = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Crash))
                self._thread.join(_LAST_WAIT)
            raise
        if self.by is None:
            self._thread.join()
        if error is not None:
            raise error

    # For the delivery's thread.

    def _run(self, work: Callable[[], None]) -> None:
        try:
            _running.set(self)
            work()
        except BaseException as error:
            self._to_story.put(None if isinstance(error, Crash) else error)
        else:
            self._to_story.put(None)

    def saw(self, value: Any) -> None:
        if not self._has_paused:
            fingerprinter = Fingerprinter(closures=True)
            state = fingerprinter.of(value)
            self._seen.append(object() if fingerprinter.opaque else state)

    def after_call(self, by: Delivery, outcome: Any) -> None:
        self.saw(outcome)
        self.calls += 1
        if self.calls == self._after and not self._crashed:
            self.by, self._has_paused = by, True
            self._to_story.put(None)
            self._to_delivery.get()
            self.by = None
        self.check_alive()

    def check_alive(self) -> None:
        """After a crash, a `finally` or a bare `except` of the handler's gets no call through."""
        if self._crashed:
            raise Crash
