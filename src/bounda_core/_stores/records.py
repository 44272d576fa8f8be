"""The plain records that a store keeps. It never looks inside their `data`, which belongs to the codec."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Final, Literal, NamedTuple

from attrs import define

from bounda_core._model.metadata import NO_METADATA

# Stands for a row or an outcome that is not there, since None may be a row.
ABSENT: Final[Any] = object()

# For each cursor, the position that each of its subscribers has reached.
Positions = Mapping[str, Mapping[str, int]]


@define
class Overview:
    """One moment of a store: all that the dispatcher needs to know to see whether there is work."""

    # The position of the last event.
    last: int
    has_backlog: bool
    first_timer_at: datetime | None
    positions: Positions
    # It changes whenever a note does.
    revision: int = 0


# The name of a reaction, and the position of the event that it was handling.
Origin = tuple[str, int]

# For each of a table's indexes, the term of each row in question.
Terms = Mapping[str, Mapping[str, int]]
NO_TERMS: Final[Terms] = {}


class IndexProgress(NamedTuple):
    """How far an index is built: for the keys up to this one, or for all."""

    upto: str | None
    complete: bool


class EventRecord(NamedTuple):
    position: int
    ref: str
    version: int
    name: str
    data: Any
    at: datetime
    command_id: str
    # Put there by a story's `given`: policies and process managers never see it.
    history: bool
    origin: Origin | None = None
    # Random text, which its idempotency keys are made from. An event from before format 3 has none.
    salt: str | None = None
    metadata: str = NO_METADATA
    # The span that recorded it, if that was traced.
    trace: str | None = None


class TimerRecord(NamedTuple):
    """A pending timer. Records sort in firing order."""

    at: datetime
    # Counts the armings in this store. It breaks ties, and tells a timer from the one that replaced it.
    serial: int
    ref: str
    id: str
    name: str
    data: Any
    context: Any
    origin: Origin | None = None
    metadata: str = NO_METADATA
    # The span that armed it, if that was traced.
    trace: str | None = None


Ending = Literal["executed", "cancelled"]


# The position under which an id that a caller chose is stored. No event has it, and such a call can always be repeated.
FROM_A_CALLER: Final = 0


class CallId(NamedTuple):
    """Names a call that must not take effect twice."""

    # The event that a reaction was handling, or FROM_A_CALLER.
    position: int
    ref: str
    id: str


Status = Literal[
    "waiting",  # It has not run, because something is ahead of it in its queue.
    "ready",  # It has not run, and nothing is ahead of it any more.
    "retrying",  # It failed, and runs again when it is due.
    "parked",  # It failed, and runs again only if somebody says so.
    "blocking",  # It failed with no retry rule, so every cycle tries it again.
    "nudged",  # It is blocking, and somebody asked for a try without the worker's pause.
    "looping",  # It is blocking, because it is part of a loop that the worker stopped.
    "stalled",  # It is blocking its queue for a cause in the store, which uses up none of its attempts.
    "deadly",  # It is blocking, because its process kept dying while it ran. Only somebody's word runs it again.
    "deferred",  # It asked a projection that has not reached its event, and runs again once that has.
    "kept",  # Its event is of a class that only a newer release of its handler takes.
    "skipped",  # It was blocking, and somebody gave it up. The record stays until its cursor has passed it.
]


# What a store knows besides its domain's data. Each note has a kind, a name and a text.
NoteKind = Literal[
    "release",  # The description of a release that has opened the store, under its digest.
    "form",  # What made a projection's rows, under its name.
    "skipped",  # The events that were given up for a projection, under its name.
    "keys",  # A sample of what a process manager's key function gave for an event.
    "running",  # What a lane's dispatcher is doing, while that is watched for a death.
    "slow",  # What a lane's worker has been running for long.
    "erasure",  # How things stand with forgetting as a whole.
    "forgotten",  # How far the events went when a subject was forgotten, under its digest.
    "erased",  # How often an instance's events were rewritten, under its ref.
]


Place = tuple[str, str, str, int, int, str | None]


class Setback(NamedTuple):
    """A delivery that could not be done in its turn, or a timer that could not fire."""

    # From 1, in the order added, and never used again. It is 0 until the store has the record.
    id: int
    cursor: str
    queue: str
    subscriber: str
    # Which of the subscriber's handlers, on which event, for which process instance, and the id of that delivery.
    part: int
    position: int
    key: str | None
    identity: str
    status: Status
    # When the dispatcher is to run it. Only a record that is ready or retrying has one.
    due: datetime | None = None
    # The failures since somebody last asked for a retry, and in all.
    attempts: int = 0
    failures: int = 0
    first_failed_at: datetime | None = None
    error: str = ""
    traceback: str = ""
    # The projection that a deferred delivery waits for.
    awaits: str | None = None
    # Whether somebody has said that the calls of its earlier runs stand, even if a repeat differs.
    keeps_first: bool = False

    @property
    def place(self) -> Place:
        """Names what failed or waits. Unlike the id, it is known before the store has the record."""
        return self.cursor, self.queue, self.subscriber, self.part, self.position, self.key
