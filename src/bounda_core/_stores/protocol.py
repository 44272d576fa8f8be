"""What the runtime needs of a store, and the values that it keeps there."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Final, Literal, NamedTuple, Protocol

from attrs import field, frozen

from bounda_core._model.aggregate import Ref
from bounda_core._model.context import ContextValues
from bounda_core._model.messages import Command, Rejection
from bounda_core._model.recorded import Recorded
from bounda_core._model.wiring import Wiring


class StoreError(Exception):
    """The store cannot be opened, read or written. Nothing of the failed call was kept."""

    __module__ = "bounda_core"


@frozen
class ScheduleReceipt:
    """The id and the time of a timer that was armed."""

    command_id: str
    at: datetime


@frozen
class Timer:
    """A pending timer."""

    ref: Ref
    command: Command
    command_id: str
    at: datetime
    _context: ContextValues = field(repr=False, hash=False)
    # Counts the armings in this store. It breaks ties, and tells a timer from the one that replaced it.
    _serial: int = field(repr=False)


Ending = Literal["executed", "cancelled"]


class Decision(NamedTuple):
    """How a command ended: it recorded the `recorded` events up to `version`, or it was rejected."""

    command: Command | None
    version: int
    recorded: int
    rejection: Rejection | None


class Call(NamedTuple):
    """Names a call that must not take effect twice."""

    # The event that a reaction was handling, or 0 for a command id that the sender chose.
    position: int
    ref: Ref
    id: str


class Process(NamedTuple):
    state: Any
    completed: bool


ABSENT: Final[Any] = object()

# Table, then key, then the new row or `Process`, or ABSENT to delete it.
Changes = Mapping[str, Mapping[str, Any]]


class Lock(Protocol):
    def acquire(self, blocking: bool = True) -> bool: ...
    def release(self) -> None: ...


class Storage(Protocol):
    """A store as one domain sees it.

    `append`, `remember`, `arm` and `end_timer` are called inside `writing`, after all of the user's code has run.
    Every other method is atomic by itself.
    """

    @property
    def lock(self) -> AbstractContextManager[object]:
        """Re-entrant; shuts out this process's other threads."""

    @property
    def reading(self) -> AbstractContextManager[object]:
        """Inside, nothing changes."""

    @property
    def writing(self) -> AbstractContextManager[object]:
        """Inside, nobody else writes, and all writes are kept or none."""

    @property
    def dispatching(self) -> Lock:
        """Held by whoever runs handlers. It does not keep anyone from reading or writing."""

    def last_position(self) -> int: ...
    def read(self, after: int, upto: int) -> Sequence[Recorded]: ...
    def stream(self, ref: Ref, after_version: int) -> Iterable[Recorded]: ...
    def append(self, records: Sequence[Recorded]) -> None: ...

    def recall(self, call: Call) -> Decision | ScheduleReceipt | None: ...
    def remember(self, call: Call, outcome: Decision | ScheduleReceipt) -> None: ...
    def forget(self, call: Call) -> None: ...

    def cursors(self) -> Mapping[str, int]:
        """Valid until the next `advance` or `reset`. A cursor that never moved is missing."""

    def advance(self, cursor: str, position: int, changes: Changes | None = None) -> None: ...
    def reset(self, table: str) -> None:
        """Empty a projection's table and put its cursor back to the start."""

    def check(self, table: str, value: Any) -> None:
        """Raise StoreError if this row or `Process` could not be kept, so that the handler which made it fails."""

    def row(self, table: str, key: str) -> Any:
        """The row or the `Process`, or ABSENT."""

    def keys(self, table: str) -> list[str]:
        """In order."""

    def count(self, table: str) -> int: ...

    def armings(self) -> int:
        """The serial of the timer that was armed last."""

    def timer(self, ref: Ref, command_id: str) -> Timer | Ending | None: ...
    def arm(self, timer: Timer) -> None: ...
    def end_timer(self, timer: Timer, ending: Ending) -> None: ...
    def timers(self, ref: Ref | None) -> list[Timer]:
        """The pending ones, in firing order."""

    def next_timer(self, after: tuple[datetime, float] | None) -> Timer | None:
        """The first pending timer whose time and serial come after these."""


class Store(Protocol):
    def _open(self, wiring: Wiring) -> Storage: ...
    def close(self) -> None: ...
