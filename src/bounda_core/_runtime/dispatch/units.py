"""The units of work, and the changes that running one leaves to commit."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import define

from bounda_core._model.wiring.cursors import Cursor
from bounda_core._runtime.backlog import Unfinished
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.projections.rows import Rows
from bounda_core._stores.records import Place, Setback, TimerRecord

# The most events, retries or timers that are taken at a time.
BATCH = 500
_NOTHING: Mapping[Any, Any] = {}

# The stored failures that stop a cursor, or did until they were skipped.
Blockers = Mapping[Place, Setback]


@define(eq=False)
class NewEvents:
    """The events after one position and up to another, for those of a cursor's subscribers that have not had them."""

    cursor: Cursor
    # Of each subscriber that is to move, as read from the store. `after` is the least of them.
    positions: Mapping[str, int]
    after: int
    upto: int
    # None if the store has no backlog at all. Then no delivery has to wait in a queue either.
    blockers: Blockers | None = None
    # For a concurrent lane: no handler runs, and each delivery is only put in its queue.
    only_queues: bool = False

    @property
    def position(self) -> int:
        return self.upto


@define(eq=False)
class QueuedDelivery:
    """A delivery that was set aside or that a concurrent lane has taken on, and is first in its queue."""

    cursor: Cursor
    setback: Setback

    @property
    def position(self) -> int:
        return self.setback.position


@define(eq=False)
class DueTimers:
    """Timers to try in turn, until one fires. One that fails stays pending."""

    timers: Sequence[TimerRecord]


Unit = NewEvents | QueuedDelivery | DueTimers


@define(eq=False)
class Changes:
    """What a unit, or one event's turn in it, leaves to commit. Most leave nothing but progress."""

    # The unit's subscribers move from these positions to those, if they are still there.
    expected: Mapping[str, int] = _NOTHING
    reached: Mapping[str, int] = _NOTHING
    rows: Sequence[Rows] = ()
    # The data of process states, by table and key.
    processes: Mapping[tuple[str, str], Any] = _NOTHING
    # What failed or must wait, and the delivery among those that stops the cursor.
    unfinished: tuple[Unfinished, ...] = ()
    blocker: Delivery | None = None
    # Whether a handler acted or used up an attempt. Otherwise losing the commit would only repeat harmless work.
    durable: bool = False
    fired: TimerRecord | None = None
    # What cut the run short, such as Ctrl-C or a loop. It is raised once the events before it are committed.
    interrupt: BaseException | None = None

    @property
    def failed(self) -> bool:
        return any(unfinished.failure for unfinished in self.unfinished)
