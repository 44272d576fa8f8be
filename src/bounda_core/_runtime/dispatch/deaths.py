"""Finding the delivery that kills its process, as by running out of memory, so that it does not do so for ever.

A note before each delivery would cost a write each. But such a delivery is still waiting when the next process starts,
so it strikes in that one's first sweep. A dispatcher therefore leaves a mark on a lane for its first sweep alone. Marks
are only there while the lane is held, so whoever takes a lane and finds one knows that the last holder died. It then
holds an *inquest*: it notes each delivery before it runs, and runs no two at once, so that a death has a culprit.
"""

import json
import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress

from bounda_core._model.wiring.cursors import MAIN_LANE
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._runtime.invocation import Halt
from bounda_core._stores.protocol import Storage, StoreError
from bounda_core._stores.records import Setback

# A healthy delivery can be running when its process is killed, but not so many times in a row.
MOST_DEATHS = 10


class ProcessDied(Halt):
    """Stands for the error that a delivery never got to raise."""

    def __init__(self) -> None:
        super().__init__(
            f"its process died {MOST_DEATHS} times in a row while it ran, so it is set aside. It may run out of "
            "memory, or crash in native code. Mend that and retry it, or skip it."
        )


def note_name(lane: str | None) -> str:
    return "" if lane is MAIN_LANE else lane


class Inquest:
    """Of one lane, for one sweep."""

    def __init__(self, storage: Storage, lane: str | None, mark: str, alone: threading.Lock) -> None:
        self._storage = storage
        self._name = note_name(lane)
        self._alone = alone
        found = json.loads(mark)
        self._deaths: dict[str, int] = found.get("deaths", {})
        # The death that began the inquest had no witness, and counts against the first that dies in it.
        self._unwitnessed = 0 if self._deaths or found.get("running") else 1
        if culprit := found.get("running"):
            self._deaths[culprit] = self._deaths.get(culprit, 0) + 1 + found["unwitnessed"]
        # By cursor, the events and timers that were watched.
        self._watched: dict[str, set[Hashable]] = {}
        self._running: str | None = None

    def begin(self, place: Setback, is_stopping: Callable[[], bool]) -> bool:
        """Before a delivery or a timer runs. False if it has been deadly too often, and must not."""
        name = json.dumps([place.subscriber, place.part, place.position, place.key])
        if self._deaths.get(name, 0) >= MOST_DEATHS:
            return False
        # Progress is saved after each batch at the latest, so what was running is among the first of its cursor.
        watched = self._watched.setdefault(place.cursor, set())
        if len(watched) <= BATCH:
            watched.add(place.position or place.queue)
        if (place.position or place.queue) not in watched:
            return True
        while not self._alone.acquire(timeout=0.05):
            if is_stopping():
                return True
        self._running = name
        self._save()
        return True

    def end(self) -> None:
        """The process has outlived what `begin` let run."""
        if self._running is not None:
            self._deaths.pop(self._running, None)
            self._running = None
            try:
                self._save()
            finally:
                self._alone.release()

    def _save(self) -> None:
        mark = json.dumps({"running": self._running, "deaths": self._deaths, "unwitnessed": self._unwitnessed})
        self._storage.write(self._storage.notes.put, "running", self._name, mark, durable=False)


class Deaths:
    """What one app's dispatchers share."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._pid = 0
        self._proven: set[str | None] = set()
        self._alone = threading.Lock()

    def must_mark(self, lane: str | None, mark: str | None) -> bool:
        if self._pid != os.getpid():  # A forked child has proven nothing.
            self._proven = set()
            self._alone = threading.Lock()
            self._pid = os.getpid()
        return mark is not None or lane not in self._proven

    def mark(self, lane: str | None, found: str | None) -> Inquest | None:
        """Call it with the lane held, before the sweep's first work in it."""
        if found is not None:
            return Inquest(self._storage, lane, found, self._alone)
        self._storage.write(self._storage.notes.put, "running", note_name(lane), "{}", durable=False)
        return None

    def unmark(self, lane: str | None, is_proven: bool) -> None:
        # If the store is away, the mark stays. That costs the next holder an inquest, which finds nothing.
        with suppress(StoreError):
            self._storage.write(self._storage.notes.put, "running", note_name(lane), None, durable=False)
            if is_proven:
                self._proven.add(lane)
