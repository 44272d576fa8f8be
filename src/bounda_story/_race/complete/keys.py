"""Telling worlds apart. They share most of their parts, so each part is kept once and known by a number."""

from collections.abc import Hashable
from typing import Any, TypeVar, cast

from bounda_core._testing.snapshots import Detail, contents
from bounda_story._race.complete.worlds import Key, StoreSummary
from bounda_story._race.runs.run import Run
from bounda_story._story.fingerprint import Fingerprinter
from bounda_story._story.outside.faults import kind_of

T = TypeVar("T", bound=Hashable)

_MOST_REMEMBERED_VALUES = 100_000


class Keys:
    def __init__(self, details: set[Detail]) -> None:
        self._details = details
        self._fingerprinter = Fingerprinter()
        self._numbers: dict[Hashable, int] = {}
        self._shared: dict[Hashable, Any] = {}
        self._digests: dict[int, tuple[int, object]] = {}

    def number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def shared(self, value: T) -> T:
        return cast(T, self._shared.setdefault(value, value))

    def of_store(self, run: Run, since: int) -> StoreSummary:
        parts, prospects = contents(run.harness.app, since, run.horizon, self._details, self._digest)
        numbers = tuple(map(self.number, parts))
        return self.shared(StoreSummary(numbers, self.number(parts.deadlines), *prospects))

    def of_run(self, run: Run, stored: StoreSummary, services: Hashable) -> Key:
        boundary = run.stage.boundary
        faults = None
        if boundary and boundary.injections.pending:
            faults = tuple([(kind_of(fault), times, after) for fault, times, after, _ in boundary.injections.pending])
        return Key(stored.parts, services, faults)

    def _digest(self, value: object) -> int:
        known = self._digests.get(id(value))
        if known is None:
            if len(self._digests) > _MOST_REMEMBERED_VALUES:
                self._digests.clear()
            known = self._digests[id(value)] = self.number(self._fingerprinter.of(value)), value
        return known[0]
