"""What the runtime needs of a store, one job to a protocol. tests/core/stores/test_conformance*.py define them.

A method that changes something is only called inside `Storage.write`, unless it says otherwise.
One that reads may be called anywhere.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

from bounda_core._model.metadata import NO_METADATA
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.times import Clock
from bounda_core._stores.erasing import Erasing
from bounda_core._stores.key_ranges import ALL_KEYS, KeyRange
from bounda_core._stores.records import (
    NO_TERMS,
    CallId,
    Ending,
    EventRecord,
    IndexProgress,
    NoteKind,
    Origin,
    Overview,
    Positions,
    Setback,
    Status,
    Terms,
    TimerRecord,
)

T = TypeVar("T")

# With a time, it asks `following` for the timers that are later than that time.
AFTER_EVERY_SERIAL = 2**62
# In bytes: what one message or row may have unless the store is told otherwise, and what is read or held at a time.
MAX_SIZE = 1 << 20
BATCH_BYTES = 4 << 20


class StoreError(Exception):
    """The store cannot be opened, read or written. Nothing of the failed call was kept, unless it says otherwise."""

    __module__ = "bounda_core"

    # Set where the handler that meets it is not to blame: the store is busy or away, or holds data that this release
    # cannot read.
    _cause: Literal["unavailable", "unreadable"] | None = None


def unavailable(error: StoreError) -> StoreError:
    error._cause = "unavailable"
    return error


def unreadable_data(error: StoreError) -> StoreError:
    error._cause = "unreadable"
    return error


# Gives an error whose sentence starts with the store's name, and goes on with this text.
MakeError = Callable[[str], StoreError]


class Events(Protocol):
    """Positions and versions count from 1, with no gaps."""

    def last(self) -> int: ...
    def between(self, after: int, upto: int) -> Iterable[EventRecord]:
        """All of them. As with `of`, they are read as they are needed, so that few are in memory at a time."""

    def of(self, ref: str, after_version: int) -> Iterable[EventRecord]: ...
    def append(
        self,
        ref: str,
        version: int,
        events: Sequence[tuple[str, Any]],
        at: datetime,
        command_id: str,
        history: bool,
        origin: Origin | None = None,
        salt: str | None = None,
        metadata: str = NO_METADATA,
        trace: str | None = None,
    ) -> Sequence[EventRecord]:
        """Add events, each a name and its data, to an instance. StoreError unless it is at `version`."""

    def once_placed(self, action: Callable[[Sequence[EventRecord]], None], records: Sequence[EventRecord]) -> None:
        """Give the action what `append` gave: now, or after the commit if that is when they get their positions."""

    def count(self, names: Collection[str], after: int, upto: int) -> int:
        """How many of the events between these positions have one of these names. It looks at each."""

    def kinds(self) -> Collection[tuple[str, str]]:
        """Each aggregate with each name that its events have, without a look at every event. Call it in a read."""


class Outcomes(Protocol):
    """How each call with an id ended."""

    def get(self, call: CallId) -> Any:
        """The data, or None."""

    def put(self, call: CallId, data: Any) -> None: ...
    def remove(self, call: CallId) -> None: ...


class Progress(Protocol):
    def positions(self) -> Positions:
        """No later write changes what this gives."""

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        """Set the positions in `after`, unless one in `before` is no longer so. False if nothing was set."""

    def remove(self, cursor: str, subscriber: str) -> None: ...


class Rows(Protocol):
    """The rows of projections and the states of processes, in named tables."""

    def get(self, table: str, key: str) -> Any:
        """The data, or ABSENT."""

    def keys(self, table: str, keys: KeyRange = ALL_KEYS) -> list[str]:
        """In the order of `sorted`, unless the range is reversed."""

    def count(self, table: str, keys: KeyRange = ALL_KEYS) -> int: ...
    def scan(self, table: str, after: str | None, keys: KeyRange = ALL_KEYS) -> Iterator[tuple[str, Any]]:
        """The keys after this one, in order, each with its data. Finish with it before the transaction ends."""

    def find(
        self, table: str, index: str, term: int, after: str | None, keys: KeyRange = ALL_KEYS
    ) -> Iterator[tuple[str, Any]]:
        """As `scan`, for the rows that an index has under this term. The other rows cost it no time."""

    def change(self, table: str, changes: Mapping[str, Any], terms: Terms = NO_TERMS) -> None:
        """Put each key's data, or delete the key where that is ABSENT.

        `terms` has those of the rows that are put. An index that it lacks would go stale, and is dropped.
        """

    def indexes(self, table: str) -> Mapping[str, IndexProgress]: ...
    def file(self, table: str, index: str, terms: Mapping[str, int], progress: IndexProgress) -> None:
        """Put stored rows in an index, which is made if it is new, and note how far it has got."""

    def swap(self, one: str, other: str) -> None:
        """Give each table the rows and indexes of the other, in a time that does not depend on their size."""

    def clear(self, table: str) -> None:
        """Its indexes go too."""

    def clear_some(self, table: str) -> bool:
        """As much of `clear` as makes a short write. True if there is more to do."""


class Timers(Protocol):
    def last_serial(self) -> int: ...
    def new_serial(self) -> int:
        """For a timer that is about to be armed: higher than any that is stored."""

    def get(self, ref: str, id: str) -> TimerRecord | Ending | None: ...
    def arm(self, timer: TimerRecord) -> None:
        """It takes the place of whatever has its ref and id."""

    def end(self, timer: TimerRecord, ending: Ending) -> None: ...
    def pending(self, ref: str | None) -> list[TimerRecord]:
        """One instance's, or everyone's, in firing order."""

    def following(self, after: tuple[datetime, int] | None, most: int) -> Sequence[TimerRecord]:
        """The first pending timers whose time and serial come after these. If they are large, fewer than `most`."""

    def earliest_since(self, serial: int) -> TimerRecord | None:
        """The first to fire of the pending timers that have a higher serial."""


class Backlog(Protocol):
    """Setbacks, in queues that are in the order of their ids. Only `queue`, `of` and `waiting_behind` may take time
    that grows with the number of records, and then only with that of the records that they give or count."""

    def is_empty(self) -> bool: ...
    def get(self, id: int) -> Setback | None: ...
    def put(self, setback: Setback) -> Setback:
        """Replace the record that has its id. If that is 0, add it under a new one."""

    def remove(self, setback: Setback) -> None: ...
    def first(self, cursor: str, queue: str) -> Setback | None: ...
    def last(self, cursor: str, queue: str) -> Setback | None: ...
    def queue(self, cursor: str, queue: str) -> list[Setback]: ...
    def waiting_behind(self, setback: Setback) -> int: ...
    def next_due(self, cursor: str, subscribers: Collection[str], after: datetime | None = None) -> Setback | None:
        """Of these subscribers' records with a `due` later than `after`, the earliest, and of those the oldest."""

    def next_deferred(self, cursor: str, subscribers: Collection[str], reached: Mapping[str, int]) -> Setback | None:
        """A record of these subscribers that `awaits` one of these projections, at a position that it has reached."""

    def with_status(self, status: Status, cursor: str | None = None) -> Iterable[Setback]:
        """By cursor, and then by id."""

    def of(self, cursor: str, subscriber: str) -> list[Setback]:
        """By id."""

    def oldest(self, status: Status, cursor: str) -> Setback | None:
        """The first that `with_status` gives."""

    def cursors_with_work(self, due_by: datetime, statuses: Collection[Status]) -> set[str]:
        """Of the cursors that have positions, those with a record that is due by then or has one of these statuses."""

    # These do for many records at once what others do for one, in few round trips. They wake no other app.
    def get_all(self, ids: Collection[int]) -> list[Setback]:
        """Those that there are, by id."""

    def put_all(self, setbacks: Sequence[Setback]) -> list[Setback]: ...
    def remove_all(self, setbacks: Sequence[Setback]) -> None: ...
    def firsts(self, cursor: str, queues: Collection[str]) -> list[Setback]:
        """By id."""

    def due_ids(self, cursor: str, subscriber: str, after: datetime | None, upto: datetime, most: int) -> list[int]:
        """Of the first records whose `due` is later than `after` and no later than `upto`, ordered as by `next_due`."""


class Notes(Protocol):
    def names(self, kind: NoteKind) -> list[str]: ...
    def get(self, kind: NoteKind, name: str) -> str | None: ...
    def of(self, kind: NoteKind) -> Mapping[str, str]: ...
    def put(self, kind: NoteKind, name: str, text: str | None) -> None:
        """None removes it."""


class LaneLock(Protocol):
    def acquire(self, blocking: bool, /) -> bool: ...
    def release(self) -> None:
        """RuntimeError if this thread does not hold it."""


class Storage(Protocol):
    """An open store."""

    @property
    def events(self) -> Events: ...
    @property
    def outcomes(self) -> Outcomes: ...
    @property
    def progress(self) -> Progress: ...
    @property
    def rows(self) -> Rows: ...
    @property
    def timers(self) -> Timers: ...
    @property
    def backlog(self) -> Backlog: ...
    @property
    def notes(self) -> Notes: ...
    @property
    def erasing(self) -> Erasing: ...

    @property
    def keeps_objects(self) -> bool:
        """Whether `data` may be any object. Otherwise it must be text."""

    @property
    def longest_key(self) -> int:
        """In bytes, of an id or of the key of a row or a process."""

    @property
    def max_size(self) -> int:
        """In bytes, of the data of a new event, timer, outcome or row. For rows it is the caller who checks that."""

    def error(self, cause: str) -> StoreError:
        """An error whose sentence starts with the store's name, and goes on with `cause`."""

    # These take the work as a function, not as the body of a `with`: an exception from a signal can strike on the way
    # into a context manager's `__exit__`, and the transaction would then stay open.
    def read(self, work: Callable[..., T], /, *arguments: Any) -> T:
        """Run `work` on a store that does not change meanwhile. It may be inside another read, or a write."""

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True, instance: str | None = None) -> T:
        """Run `work` while nobody else writes, and keep all of its changes or, if it raises, none.

        If it only changes one `instance` (its events, outcomes and timers, and the setbacks of those timers), a store
        may let other writes go on meanwhile. One of those that gets a timer of that instance waits for it.

        A power cut may undo a write that is not `durable`, but only together with all that came after it.
        """

    def overview(self) -> Overview:
        """Of what is committed."""

    def in_transaction(self) -> bool:
        """Whether this thread is in a read or a write."""

    def clock_for(self, clock: Clock) -> Clock:
        """What an app with this clock is to use. Machines that share a store must agree on the time."""

    def lane_lock(self, lane: str | None) -> LaneLock:
        """For one thread, of any process, at a time. It keeps nobody from reading or writing."""

    def is_lane_wanted(self, lane: str | None) -> bool:
        """Whether somebody is waiting for its lock, as far as the store can tell."""

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        """If the store can, it calls `wake` after each write of another app. Gives what ends that."""


class Store(Protocol):
    def _open(self) -> Storage: ...
    def close(self) -> None: ...


def open_store(store: Store) -> Storage:
    if isinstance(store, type) or not hasattr(store, "_open"):
        raise TypeError(f"store= takes MemoryStore(), SQLiteStore(path) or PostgresStore(url), not {store!r}.")
    return store._open()


NESTED_WRITE = (
    "cannot be written from inside another of its reads or writes. "
    "If this is a signal handler, set a flag there and act on it in the main program."
)


def out_of_step(ref: str, expected: int, found: int) -> str:
    return f"has {found} events of {ref}, but this app has seen {expected}. Make a new App on it."


def too_long(key: str, longest: int) -> str:
    return f"cannot keep {brief(key)} as an id or a key, since that may have at most {longest} bytes. Use a hash of it."


def too_large(what: str, size: int, max_size: int, about: str = "") -> str:
    return (
        f"cannot keep {what}, which has {about}{size:,} bytes as stored, since its max_size is {max_size:,}. "
        "Keep large data elsewhere and store a reference to it, or give the store a higher max_size=."
    )


def next_batch(items: Iterator[T], most: int, data_of: Callable[[T], Any]) -> list[T]:
    """So many of them, or fewer once their data has come to BATCH_BYTES. It is only empty at the end."""
    batch = []
    size = 0
    for item in items:
        batch.append(item)
        data = data_of(item)
        size += len(data) if isinstance(data, str) else 0
        if len(batch) == most or size >= BATCH_BYTES:
            break
    return batch


def is_full(batch: list[T], data_of: Callable[[T], Any]) -> bool:
    """Whether it was the bytes that ended it."""
    return sum(len(data) for data in map(data_of, batch) if isinstance(data, str)) >= BATCH_BYTES


def check_max_size(max_size: int) -> int:
    if isinstance(max_size, bool) or not isinstance(max_size, int) or max_size < 1:
        raise ValueError(f"max_size is a whole number of bytes, from 1, not {max_size!r}.")
    return max_size


def check_timeout(timeout: float) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout >= 0:
        raise ValueError(f"timeout is a number of seconds, from 0, not {timeout!r}.")
    return timeout
