"""Running the dispatcher as a process of its own."""

import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from queue import Empty, SimpleQueue

from bounda_cli._loading import IN_MEMORY, load
from bounda_cli._terminal import note
from bounda_core._operator import Operator


def work(name: str | None, poll_interval: timedelta | None) -> None:
    # Not an Event, whose lock the code that a signal interrupts may be holding.
    signals: SimpleQueue[int] = SimpleQueue()

    def while_loading(number: int, frame: object) -> None:
        # The module may have started the dispatcher, so the first signal waits. It may also never finish loading.
        signals.put(number)
        _on_signals(signal.SIG_DFL)

    _on_signals(while_loading)
    with load(name) as app:
        # Signals after the first change nothing: `timeout` and other wrappers pass one on twice.
        _on_signals(lambda number, frame: signals.put(number))
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")  # Unless the module has set logging up.
        operator = Operator(app)
        if operator.in_memory:
            _tell(f"bounda: {IN_MEMORY}")
        if signals.empty():
            if poll_interval is None:
                app.start()
            else:
                app.stop()
                app.start(poll_interval)
            lanes = ", ".join(lane or "main" for lane in operator.wiring.lanes)
            _tell(f"Running {operator.wiring.name} on {operator.store!r} as process {os.getpid()}: {lanes}.")
        _tell(f"Got {_wait_for(signals).name}. Stopping once the running handlers have finished.")
    # Python puts the default handlers back as it shuts down, and a repeated signal would then spoil the exit status.
    _on_signals(signal.SIG_IGN)
    _tell("Stopped.")


def _tell(line: str) -> None:
    # Ctrl-C also ends the `tee` that was reading this.
    with suppress(OSError):
        note(line)


def _on_signals(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _wait_for(signals: SimpleQueue[int]) -> signal.Signals:
    while True:
        # A signal that the system gives to another thread does not end this wait, and is only handled after it.
        with suppress(Empty):
            return signal.Signals(signals.get(timeout=0.5))
