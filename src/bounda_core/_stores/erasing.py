"""What a store does for `forget`, which is the one thing that changes what was once stored."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final, Protocol

from bounda_core._stores.records import CallId, EventRecord, TimerRecord

# A write for this `instance` waits for all other writes, and they wait for it. No ref is spelled like this.
EVERY_INSTANCE: Final = "*"

# The digest of a subject, and a text that says where something of theirs is stored.
Entry = tuple[str, str]


class Erasing(Protocol):
    """No `rewrite_` method has a limit on size, since what is stored must be erasable whatever it is."""

    def revision(self) -> int:
        """Of the notes, no earlier than when this transaction began. After its first query this costs nothing."""

    def last_revision(self) -> int:
        """The latest that any transaction or overview of this app has seen. It asks the store nothing."""

    def event(self, ref: str, version: int) -> EventRecord | None:
        """Without reading the page of events that follows it."""

    def outcomes(self) -> Iterator[tuple[CallId, Any]]:
        """All of them, each with its data. They are read as they are needed."""

    def timers(self) -> Iterator[TimerRecord]:
        """All of them, pending or not. They are read as they are needed."""

    def timer(self, ref: str, id: str) -> TimerRecord | None:
        """Pending or not."""

    def rewrite_event(self, record: EventRecord) -> None:
        """Only the name and the data of the event at its position change."""

    def rewrite_timer(self, record: TimerRecord) -> None:
        """Only the name, the data and the context of the timer with its serial change."""

    def rewrite_outcome(self, call: CallId, data: Any) -> None: ...

    # The index of subjects. A store that keeps objects has none, and is searched whole.

    def file(self, entries: Iterable[Entry]) -> None:
        """One that is there already stays as it is."""

    def unfile(self, entries: Iterable[Entry]) -> None: ...
    def filed(self, subject: str, after: str | None, most: int) -> Sequence[str]:
        """The first locations under this subject that come after that one, in an order of the store's own."""

    def wipe(self) -> None:
        """Leave no trace of what was overwritten or deleted, as far as the store can. Call it in no transaction."""
