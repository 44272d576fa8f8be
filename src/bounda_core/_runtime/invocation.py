"""The one place where a function of the user's is called."""

import sys
import threading
from collections.abc import Sequence
from typing import Any, Protocol

from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import Handler
from bounda_core._stores.records import EventRecord, TimerRecord


class Effects(Protocol):
    """Is told what a reaction causes in its own store, even through `app.send`, while the write is still open."""

    @property
    def store(self) -> object: ...
    def recorded(self, records: Sequence[EventRecord]) -> None: ...
    def armed(self, timer: TimerRecord) -> None: ...


class Invocation:
    """One run of one function, and how it ended. Only a reaction has `effects`: any other function must have none."""

    __slots__ = ("effects", "error", "handler", "result")

    def __init__(self, handler: Handler, effects: Effects | None = None) -> None:
        self.handler = handler
        self.effects = effects
        self.result: Any = None
        self.error: BaseException | None = None

    def unwrap(self) -> Any:
        """What the function returned, or raise what it raised."""
        if self.error is None:
            return self.result
        raise self.error


class Invoke(Protocol):
    def __call__(self, invocation: Invocation, /, *arguments: Any) -> Invocation: ...


class _Running(threading.local):
    invocation: Invocation | None = None
    # A worker's thread has no caller whom a SystemExit could be meant for, and would end without a word.
    is_worker = False


running = _Running()


def invoke(invocation: Invocation, /, *arguments: Any) -> Invocation:
    outer = running.invocation
    # Twice, because an exception from a signal may strike in the inner `finally`.
    try:
        try:
            running.invocation = invocation
            invocation.result = invocation.handler.function(*arguments)
        finally:
            running.invocation = outer
    except BaseException as error:
        running.invocation = outer
        if not is_failure(error):
            raise
        invocation.error = error
    return invocation


def is_failure(error: BaseException) -> bool:
    """Whether this is a handler's failure, rather than a request to stop the program, such as Ctrl-C."""
    if isinstance(error, Exception) or running.is_worker:
        return True
    # Importing asyncio takes longer than importing all of this package, and nobody raises its errors without it.
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


def effects_allowed(verb: str, store: object) -> Effects | None:
    """Refuse a write from a function that must have no effects. Gives the reaction that is to hear of the write."""
    inside = running.invocation
    if inside is None:
        return None
    if inside.effects is None:
        raise DefinitionError(
            f"{inside.handler.label} tried to {verb}, but it must have no effects. "
            f"Record an event, and {verb} from a policy or a process manager that takes it."
        )
    return inside.effects if inside.effects.store is store else None
