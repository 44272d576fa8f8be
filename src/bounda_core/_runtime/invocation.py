"""The one place where a function of the user's is called, and the record of which one is running."""

import json
import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from attrs import define

from bounda_core._model.errors import DefinitionError
from bounda_core._model.metadata import NO_METADATA, Metadata, add_metadata
from bounda_core._model.recorded import Recorded
from bounda_core._model.wiring.handlers import PROCESS_MANAGER, Handler, Subscription
from bounda_core._stores.records import CallId, EventRecord, Origin, TimerRecord


@define(unsafe_hash=True)
class Delivery:
    """One handler getting one event. For a process manager, `key` is the instance's."""

    handler: Subscription
    recorded: Recorded
    key: str | None = None
    # Its `id`, where that is not the usual one or was fixed when the delivery was set aside.
    identity: str = ""
    attempt: int = 1
    # Unlike `attempt`, this count does not start again when somebody asks for a retry.
    failures: int = 0

    @property
    def part(self) -> int:
        """The handler's number among those of its subscriber that take this event; 0 if the event is unreadable."""
        return self.handler.events.get(self.recorded.event.__class__, 0)

    @property
    def origin(self) -> Origin:
        return self.handler.name, self.recorded.position

    @property
    def id(self) -> str:
        # These are stored: a change in their spelling would repeat what was done before.
        if self.identity:
            return self.identity
        handler = self.handler
        number = f"#{self.part}" if handler.kind == PROCESS_MANAGER and self.part > 1 else ""
        return f"{handler.name}{number}:{self.recorded.source.key}@{self.recorded.version}"

    def idempotency_key(self, part: str | None = None) -> str:
        """Other systems keep these, so they must never change for a stored event."""
        salt = self.recorded._salt
        if salt is None and part is None:
            return self.id
        # Imported on use, since together they take longer to import than the rest of the runtime.
        from hashlib import sha256
        from uuid import UUID

        # An event with no salt has only its time to tell it from one in another store.
        text = json.dumps([self.recorded.at.isoformat() if salt is None else salt, self.id, part])
        return str(UUID(bytes=sha256(text.encode()).digest()[:16], version=4))


def call_id(maker: str, position: int, ref: str, name: str, ordinal: int) -> CallId:
    # These ids are stored: a change in their spelling would repeat calls that were made before it.
    return CallId(position, ref, f"{maker}:{name}#{ordinal}")


class Halt(BaseException):
    """Ends a reaction's run from inside one of its calls. It is no Exception, so that the handler cannot take it for
    that call's failure, and it holds even if the handler catches it."""


class Interrupted(Halt):
    """An async handler was cancelled from outside. Like the death of a process, that is not the handler's fault."""


class ActiveReaction(Protocol):
    """One run of a reaction. It hears what it causes in its store, even through `app.send`."""

    delivery: Delivery
    store: object
    has_ended: bool
    # The idempotency keys that it has read.
    keys: tuple[str, ...]

    @property
    def label(self) -> str: ...
    def recorded(self, records: Sequence[EventRecord]) -> None: ...
    def armed(self, timer: TimerRecord) -> None: ...
    def run_async(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any: ...


class Lineage(NamedTuple):
    """What a command hands on to its events, or to its timer."""

    origin: Origin | None
    metadata: str


FROM_OUTSIDE = Lineage(None, NO_METADATA)


def lineage_of(reaction: ActiveReaction | None, metadata: Metadata | None) -> Lineage:
    """For a command that was given this metadata, by this reaction or from outside."""
    lineage = FROM_OUTSIDE
    if reaction:
        lineage = Lineage(reaction.delivery.origin, reaction.delivery.recorded._metadata_json)
    return lineage if metadata is None else Lineage(lineage.origin, add_metadata(lineage.metadata, metadata))


class Raised(NamedTuple):
    """What `invoke` gives for a function that failed."""

    error: BaseException


class Invoke(Protocol):
    def __call__(self, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...], /) -> Any: ...


class WorkerThread(threading.Thread):
    """It has no caller whom a SystemExit could be meant for, and would end without a word."""


# The reaction that is running, or else the function that is running and must have no effects.
running: ContextVar[ActiveReaction | Handler | None] = ContextVar("bounda_running", default=None)
# In an async handler, the thread that waits for it.
delivering_thread: ContextVar[threading.Thread | None] = ContextVar("bounda_delivering_thread", default=None)


def invoke(handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]) -> Any:
    """Gives what the function returned, or Raised. Any function but a `reaction` must have no effects."""
    outer = running.get()
    try:
        try:
            running.set(reaction or handler)
            if reaction and reaction.delivery.handler.is_async:
                return reaction.run_async(handler.function, arguments)
            return handler.function(*arguments)
        finally:
            running.set(outer)
    except BaseException as error:
        # Again, because an exception from a signal may have struck in the `finally`.
        running.set(outer)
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
    if isinstance(error, Exception | Halt) or on_a_worker():
        return True
    # Importing asyncio takes longer than importing all of this package, and nobody raises its errors without it.
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


def on_a_worker() -> bool:
    """An async handler counts as on the thread that waits for it."""
    inside = running.get()
    is_in_a_reaction = inside is not None and not isinstance(inside, Handler) and not inside.has_ended
    waiting = delivering_thread.get() if is_in_a_reaction else None
    return isinstance(waiting or threading.current_thread(), WorkerThread)


def handler_at_work(store: object) -> ActiveReaction | Handler | None:
    """What the caller is inside of: a reaction to this store's events, or any function that must have no effects."""
    inside = running.get()
    if inside is None or isinstance(inside, Handler):
        return inside
    # A task that a reaction started has a copy of its context, and may outlive it.
    return inside if inside.store is store and not inside.has_ended else None


def effects_allowed(verb: str, store: object) -> ActiveReaction | None:
    """Refuse a write from a function that must have no effects. Gives the reaction that is to hear of the write."""
    inside = handler_at_work(store)
    if isinstance(inside, Handler):
        raise DefinitionError(
            f"{inside.label} tried to {verb}, but it must have no effects. "
            f"Record an event, and {verb} from a policy or a process manager that takes it."
        )
    return inside
