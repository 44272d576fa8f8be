"""An event-sourcing runtime under an injected clock."""

from bounda_core._model.declarations.aggregate import Aggregate, Ref
from bounda_core._model.declarations.context import Context, ContextKey, Service
from bounda_core._model.declarations.messages import (
    AlreadyCancelled,
    AlreadyExecuted,
    Command,
    Event,
    NotScheduled,
    Rejection,
)
from bounda_core._model.declarations.projection import Projection, Rows
from bounda_core._model.declarations.reactions import Lane, ProcessManager, Retry, policy
from bounda_core._model.declarations.upcasters import upcast
from bounda_core._model.errors import DefinitionError, NotProvided
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._model.values.marks import Personal
from bounda_core._model.values.times import ManualClock, SystemClock
from bounda_core._model.wiring.domain import Domain
from bounda_core._runtime.app import App
from bounda_core._runtime.async_app import AsyncApp
from bounda_core._runtime.commands.deciding import Receipt
from bounda_core._runtime.dispatch.loops import NotIdle
from bounda_core._runtime.dispatch.reaction import AsyncReaction, Reaction
from bounda_core._runtime.operations.failures import Failure
from bounda_core._runtime.operations.lag import HandlerFailed, Lag
from bounda_core._stores.memory.store import MemoryStore
from bounda_core._stores.postgres.store import PostgresStore
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.sqlite.store import SQLiteStore

__all__ = [
    "Aggregate",
    "AlreadyCancelled",
    "AlreadyExecuted",
    "App",
    "AsyncApp",
    "AsyncReaction",
    "Command",
    "Context",
    "ContextKey",
    "DefinitionError",
    "Domain",
    "Event",
    "Failure",
    "HandlerFailed",
    "Lag",
    "Lane",
    "ManualClock",
    "MemoryStore",
    "NotIdle",
    "NotProvided",
    "NotScheduled",
    "Personal",
    "PostgresStore",
    "ProcessManager",
    "Projection",
    "Reaction",
    "Receipt",
    "Recorded",
    "Ref",
    "Rejection",
    "Retry",
    "Rows",
    "SQLiteStore",
    "ScheduleReceipt",
    "Service",
    "StoreError",
    "SystemClock",
    "Timer",
    "policy",
    "upcast",
]
