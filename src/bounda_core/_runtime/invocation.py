"""The one place where a function of the user's is called."""

import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import Handler
from bounda_core._stores.records import EventRecord, Origin, TimerRecord


class Effects(Protocol):
    """One run of a reaction. It hears what that causes in its store, even through `app.send`, inside the write."""

    @property
    def label(self) -> str: ...
    @property
    def store(self) -> object: ...
    @property
    def origin(self) -> Origin: ...
    def recorded(self, records: Sequence[EventRecord]) -> None: ...
    def armed(self, timer: TimerRecord) -> None: ...


class Raised(NamedTuple):
    """What `invoke` gives for a function that failed."""

    error: BaseException


class Invoke(Protocol):
    def __call__(self, handler: Handler, effects: Effects | None, arguments: tuple[Any, ...], /) -> Any: ...


class _Running(threading.local):
    # The reaction that this thread is in, or the function that must have no effects.
    inside: Effects | Handler | None = None
    # A worker's thread has no caller whom a SystemExit could be meant for, and would end without a word.
    is_worker = False


running = _Running()


def invoke(handler: Handler, effects: Effects | None, arguments: tuple[Any, ...]) -> Any:
    """Gives what the function returned, or Raised. Only a reaction has `effects`: any other must have none."""
    # Each use of a thread-local's attribute looks the thread up again, so its attributes are fetched once.
    here = running.__dict__
    outer = here.get("inside")
    try:
        try:
            here["inside"] = effects or handler
            return handler.function(*arguments)
        finally:
            here["inside"] = outer
    except BaseException as error:
        # Again, because an exception from a signal may have struck in the `finally`.
        here["inside"] = outer
        if not is_failure(error):
            raise
        return Raised(error)


def unwrap(result: Any) -> Any:
    """What the function returned, or raise what it raised."""
    if type(result) is Raised:
        raise result.error
    return result


def is_failure(error: BaseException) -> bool:
    """Whether this is a handler's failure, rather than a request to stop the program, such as Ctrl-C."""
    if isinstance(error, Exception) or running.is_worker:
        return True
    # Importing asyncio takes longer than importing all of this package, and nobody raises its errors without it.
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


def effects_allowed(verb: str, store: object) -> Effects | None:
    """Refuse a write from a function that must have no effects. Gives the reaction that is to hear of the write."""
    inside = running.inside
    if isinstance(inside, Handler):
        raise DefinitionError(
            f"{inside.label} tried to {verb}, but it must have no effects. "
            f"Record an event, and {verb} from a policy or a process manager that takes it."
        )
    return inside if inside is not None and inside.store is store else None
