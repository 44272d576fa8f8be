"""The positions of subscribers."""

from collections.abc import Mapping
from threading import RLock
from typing import Any

from bounda_core._stores.interrupts import locked
from bounda_core._stores.memory.undo import Undo
from bounda_core._stores.records import ABSENT, Positions
from bounda_core._stores.standing import Standing

_NO_POSITIONS: Mapping[str, int] = {}


class _Cursor:
    """Its subscribers have these `names` and one `position`, or else they are `apart`.

    Only that position is ever changed in place. Any other change retires this object and makes a new one, so a standing
    needs no lock: it only has to notice that the one it has is no longer `current`.
    """

    __slots__ = ("apart", "current", "names", "position")

    def __init__(self, names: frozenset[str] | None, position: int, apart: Mapping[str, int] = _NO_POSITIONS) -> None:
        self.names, self.position, self.apart = names, position, apart
        self.current = True

    def __setitem__(self, attribute: str, value: object) -> None:
        """For `Undo`."""
        setattr(self, attribute, value)

    def positions(self) -> Mapping[str, int]:
        return self.apart if self.names is None else dict.fromkeys(self.names, self.position)


_NOBODY = _Cursor(None, -1)
_NOBODY.current = False


class MemoryProgress:
    __slots__ = ("cursors", "lock", "undo")

    def __init__(self, undo: Undo, lock: RLock) -> None:
        self.undo, self.lock = undo, lock
        self.cursors: dict[str, _Cursor] = {}

    def begin(self, subscribers: Mapping[str, frozenset[str]]) -> None:
        """Put each cursor's subscribers before the first event. Only for a store that nobody else has seen yet."""
        for cursor, names in subscribers.items():
            if names:
                self.cursors[cursor] = _Cursor(names, 0)

    def save(self) -> Any:
        return {name: (cursor.names, cursor.position, cursor.apart) for name, cursor in self.cursors.items()}

    def restore(self, saved: Any) -> None:
        for cursor in self.cursors.values():
            cursor.current = False
        self.cursors = {name: _Cursor(*fields) for name, fields in saved.items()}

    def is_as(self, saved: object) -> bool:
        return bool(self.save() == saved)

    def positions(self) -> Positions:
        return {name: cursor.positions() for name, cursor in self.cursors.copy().items()}

    @locked
    def committed(self, cursor: str) -> Mapping[str, int]:
        return self.cursors.get(cursor, _NOBODY).positions()

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        stored = self._retire(cursor)
        is_as_before = before.items() <= stored.items()
        self._put(cursor, {**stored, **after} if is_as_before else stored)
        return is_as_before

    def together(self, cursor: str, names: frozenset[str]) -> int | None:
        found = self.cursors.get(cursor, _NOBODY)
        return found.position if found.names == names else None

    def standing(self, cursor: str, names: frozenset[str]) -> Standing:
        return _MemoryStanding(self, cursor, names)

    def remove(self, cursor: str, subscriber: str) -> None:
        stored = self._retire(cursor)
        self._put(cursor, {name: position for name, position in stored.items() if name != subscriber})

    def _retire(self, cursor: str) -> Mapping[str, int]:
        old = self.cursors.get(cursor, _NOBODY)
        self.undo.append((old, "current", old.current))
        old.current = False
        return old.positions()

    def _put(self, cursor: str, positions: Mapping[str, int]) -> None:
        distinct = {*positions.values()}
        new = _Cursor(frozenset(positions), distinct.pop()) if len(distinct) == 1 else _Cursor(None, -1, positions)
        self.undo.append((new, "current", False))
        self.undo.put(self.cursors, cursor, new if positions else ABSENT)


class _MemoryStanding(Standing):
    """Keeps the cursor in which it last saw them together. While that is current, they still are."""

    __slots__ = ("_progress", "_seen")

    def __init__(self, progress: MemoryProgress, cursor: str, tracked: frozenset[str]) -> None:
        self._progress, self.cursor, self.tracked = progress, cursor, tracked
        self.slowest, self.apart = 0, None
        found = progress.cursors.get(cursor, _NOBODY)
        self._seen = found if found.names == tracked else _NOBODY

    def read(self) -> bool:
        if not self._seen.current:
            found = self._progress.cursors.get(self.cursor, _NOBODY)
            if found.names != self.tracked:
                # Under the lock, or it might see only some of those that arrive together, and let them overtake.
                self.moved(self._progress.committed(self.cursor))
                return False
            self.apart = None
            self._seen = found
        self.slowest = self._seen.position
        return True

    def moved(self, stored: Mapping[str, int]) -> None:
        self._seen = _NOBODY
        super().moved(stored)

    def advance(self, position: int) -> bool:
        seen = self._seen
        if not seen.current or seen.position != self.slowest:
            return self._progress.advance(self.cursor, self.positions(), dict.fromkeys(self.tracked, position))
        self._progress.undo.append((seen, "position", seen.position))
        seen.position = position
        return True

    def pass_over(self, position: int) -> bool:
        seen = self._seen
        if seen.current and seen.position == self.slowest:
            seen.position = position
            if seen.current:  # Otherwise a write may have copied the old position.
                self.slowest = position
                return True
        return False
