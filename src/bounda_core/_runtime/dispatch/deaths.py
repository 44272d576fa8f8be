"""Finding the delivery that kills its process, as by running out of memory, so that it does not do so for ever.

A note before each delivery would cost a write each. But such a delivery is still waiting when the next process starts,
so it strikes in that one's first sweep. A dispatcher therefore leaves a mark on a lane for its first sweep alone. Marks
are only there while the lane is held, so whoever takes a lane and finds one knows that the last holder died. It then
holds an *inquest*: it notes each delivery before it runs, and runs no two at once, so that a death has a culprit.
In a concurrent lane, the mark and the inquest end with the first deliveries, as many as fill the lane.
"""

import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from bounda_core._model.wiring.cursors import MAIN_LANE
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Halt
from bounda_core._stores.protocol import Storage, StoreError
from bounda_core._stores.records import Setback

# A healthy delivery can be running when its process is killed, but not so many times in a row.
MOST_DEATHS = 10
# In seconds. A delivery that hangs in one lane must not hold up the inquests of the others for good.
_LONGEST_WAIT = 60.0


class ProcessDied(Halt):
    """Stands for the error that a delivery never got to raise."""

    def __init__(self) -> None:
        super().__init__(
            f"its process died {MOST_DEATHS} times in a row while it ran, so it is set aside. It may run out of "
            "memory, or crash in native code. Mend that and retry it, or skip it."
        )


def note_name(lane: str | None, delivery: int | None = None) -> str:
    """A concurrent lane may have a note for each delivery, by its id in the backlog. No lane's name has a tab."""
    name = "" if lane is MAIN_LANE else lane
    return name if delivery is None else f"{name}\t{delivery}"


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
        # A rebuild begins again at the first event, so its mark says how far it had got.
        self.after: int = found.get("after", 0)
        # By cursor, the positions of the events that were watched.
        self._watched: dict[str, set[int]] = {}
        self._is_alone = False
        self._waited = 0.0
        self._running: str | None = None

    def begin(self, place: Setback, is_due: bool, is_stopping: Callable[[], bool]) -> bool:
        """Before a delivery or a timer runs. False if it has been deadly too often, and must not.

        What `is_due` is a retry or a timer, which may come after any number of others that only fail.
        """
        name = json.dumps([place.subscriber, place.part, place.position, place.key])
        if self._deaths.get(name, 0) >= MOST_DEATHS:
            return False
        if not (is_due or self._is_suspect(place)):
            return True
        self._is_alone = self._alone.acquire(blocking=False)
        while not (self._is_alone or self._waited >= _LONGEST_WAIT or is_stopping()):
            self._is_alone = self._alone.acquire(timeout=0.05)
            self._waited += 0.05
        self._running = name
        self._save()
        return True

    def _is_suspect(self, place: Setback) -> bool:
        """Progress is saved after each batch at the latest, so what was running is among the first of its cursor."""
        watched = self._watched.setdefault(place.cursor, set())
        if len(watched) <= BATCH and place.position > self.after:
            watched.add(place.position)
        return place.position in watched

    def end(self) -> None:
        """The process has outlived what `begin` let run."""
        if self._running is not None:
            self._deaths.pop(self._running, None)
            self._running = None
            try:
                self._save()
            finally:
                if self._is_alone:
                    self._alone.release()

    def _save(self) -> None:
        mark = {"running": self._running, "deaths": self._deaths, "unwitnessed": self._unwitnessed, "after": self.after}
        self._storage.write(self._storage.notes.put, "running", self._name, json.dumps(mark), durable=False)


class Deaths:
    """What one app's dispatchers share."""

    def __init__(self) -> None:
        self._pid = 0
        # The lanes in which this process has got through a sweep.
        self.proven: set[str | None] = set()
        self.alone = threading.Lock()

    def start_afresh_after_a_fork(self) -> None:
        if self._pid != os.getpid():
            self.proven = set()
            self.alone = threading.Lock()
            self._pid = os.getpid()


class RebuildMark:
    """For a rebuild that the dispatcher has begun, and would begin again after each death."""

    def __init__(self, storage: Storage, deaths: Deaths, projection: str) -> None:
        self._storage = storage
        self._name = f"\trebuild of {projection}"
        deaths.start_afresh_after_a_fork()
        found = storage.notes.get("running", self._name)
        self.inquest = None if found is None else Inquest(storage, self._name, found, deaths.alone)
        storage.write(self.move_to, 0, durable=False)

    def move_to(self, position: int) -> None:
        """Call it in the write that saves the rows up to this position."""
        if self.inquest and position >= self.inquest.after + BATCH:
            self.inquest = None
        if self.inquest is None:
            self._storage.notes.put("running", self._name, json.dumps({"after": position}))

    def remove(self) -> None:
        with suppress(StoreError):
            self._storage.write(self._storage.notes.put, "running", self._name, None, durable=False)


class Marks:
    """Those of one sweep."""

    def __init__(self, environment: Environment, deaths: Deaths) -> None:
        self._environment = environment
        self._deaths = deaths
        self._inquests: dict[str | None, Inquest | None] = {}
        self._marked: list[str | None] = []

    def inquest_of(self, lane: str | None) -> Inquest | None:
        """Call it before each unit. The first of a lane marks that, unless the lane is proven."""
        if lane not in self._inquests:
            self._inquests[lane] = self._mark(lane)
        return self._inquests[lane]

    def _mark(self, lane: str | None) -> Inquest | None:
        storage = self._environment.storage
        deploys = self._environment.deploys
        assert deploys, "a store that outlives its process may be shared"
        name = note_name(lane)
        self._deaths.start_afresh_after_a_fork()
        for left in deploys.notes.slow:  # By a worker that died.
            if left == name or (name and left.startswith(f"{name}\t")):
                storage.write(storage.notes.put, "slow", left, None, durable=False)
        found = deploys.notes.running.get(name)
        if found is None and lane in self._deaths.proven:
            return None
        self._marked.append(lane)
        if found is not None:
            return Inquest(storage, lane, found, self._deaths.alone)
        storage.write(storage.notes.put, "running", name, "{}", durable=False)
        return None

    def remove(self, is_complete: bool) -> None:
        """It ends the inquests too. It may be called again."""
        storage = self._environment.storage
        marked = self._marked
        self._marked = []
        self._inquests = dict.fromkeys(self._inquests)
        # If the store is away, a mark stays. That costs the next holder an inquest, which finds nothing.
        with suppress(StoreError):
            for lane in marked:
                storage.write(storage.notes.put, "running", note_name(lane), None, durable=False)
                if is_complete:
                    self._deaths.proven.add(lane)
