"""The positions of subscribers."""

from collections.abc import Mapping
from threading import RLock
from typing import Any

from bounda_core._stores.interrupts import locked
from bounda_core._stores.memory.undo import Undo, copy_of_each
from bounda_core._stores.records import ABSENT, Positions
from bounda_core._stores.standing import Standing

_NOBODY: list[Any] = [None, None, {}]


class MemoryProgress:
    """Each cursor is a list: `[names, position, None]` if all stand together, and else `[None, None, positions]`.

    Only that position is ever changed in place. Any other change makes a new list, so a standing needs no lock: it
    only has to notice that its list is being replaced, or has been.
    """

    __slots__ = ("cursors", "lock", "replacing", "undo")

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self.undo, self.lock = undo, lock
        self.cursors: dict[str, list[Any]] = {}
        # The list that a write is copying, or copied last.
        self.replacing: list[Any] | None = None

    def begin(self, subscribers: Mapping[str, frozenset[str]]) -> None:
        """Put each cursor's subscribers before the first event. Only for a store that nobody else has seen yet."""
        for cursor, names in subscribers.items():
            if names:
                self.cursors[cursor] = [names, 0, None]

    def save(self) -> Any:
        return copy_of_each(self.cursors)

    def restore(self, saved: Any) -> None:
        self.cursors = copy_of_each(saved)

    def is_as(self, saved: object) -> bool:
        return self.cursors == saved

    def positions(self) -> Positions:
        return {cursor: _spelled_out(entry) for cursor, entry in self.cursors.copy().items()}

    @locked
    def committed(self, cursor: str) -> Mapping[str, int]:
        return _spelled_out(self.cursors.get(cursor, _NOBODY))

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        stored = self._to_replace(cursor)
        if before and not before.items() <= stored.items():
            return False
        self._put(cursor, {**stored, **after})
        return True

    def together(self, cursor: str, names: frozenset[str]) -> int | None:
        entry = self.cursors.get(cursor, _NOBODY)
        return entry[1] if entry[0] == names else None

    def standing(self, cursor: str, names: frozenset[str]) -> Standing:
        return _MemoryStanding(self, cursor, names)

    def remove(self, cursor: str, subscriber: str) -> None:
        stored = self._to_replace(cursor)
        self._put(cursor, {name: position for name, position in stored.items() if name != subscriber})

    def _to_replace(self, cursor: str) -> Mapping[str, int]:
        self.replacing = entry = self.cursors.get(cursor, _NOBODY)
        return _spelled_out(entry)

    def _put(self, cursor: str, positions: dict[str, int]) -> None:
        distinct = {*positions.values()}
        entry = [frozenset(positions), *distinct, None] if len(distinct) == 1 else [None, None, positions]
        self.undo.put(self.cursors, cursor, entry if positions else ABSENT)


def _spelled_out(entry: list[Any]) -> Mapping[str, int]:
    names, position, positions = entry
    return positions if names is None else dict.fromkeys(names, position)


class _MemoryStanding(Standing):
    """Keeps the list in which it last saw them together. While the store has that list, they still are."""

    __slots__ = ("_entry", "_progress")

    def __init__(self, progress: MemoryProgress, cursor: str, tracked: frozenset[str]) -> None:
        self._progress, self.cursor, self.tracked = progress, cursor, tracked
        self.slowest, self.apart = 0, None
        entry = progress.cursors.get(cursor, _NOBODY)
        self._entry = entry if entry[0] == tracked else _NOBODY

    def read(self) -> bool:
        entry = self._progress.cursors.get(self.cursor)
        if entry is not self._entry:
            if entry is None or entry[0] != self.tracked:
                # Or it might see only some of those that are arriving together, and let them overtake the others.
                self.moved(self._progress.committed(self.cursor))
                self._entry = _NOBODY
                return False
            self.apart = None
            self._entry = entry
        self.slowest = entry[1]
        return True

    def advance(self, position: int) -> bool:
        progress, entry = self._progress, self._entry
        if entry[1] != self.slowest or progress.cursors.get(self.cursor) is not entry:
            return progress.advance(self.cursor, self.positions(), dict.fromkeys(self.tracked, position))
        progress.undo.append((entry, 1, self.slowest))
        entry[1] = position
        return True

    def pass_over(self, position: int) -> bool:
        progress, entry = self._progress, self._entry
        if entry[1] != self.slowest or entry is progress.replacing:
            return False
        entry[1] = position
        if entry is progress.replacing or progress.cursors.get(self.cursor) is not entry:
            return False
        self.slowest = position
        return True
