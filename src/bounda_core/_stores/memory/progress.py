"""The positions of subscribers."""

from collections.abc import Mapping
from typing import Any

from bounda_core._stores.memory.undo import Undo, copy_of_each
from bounda_core._stores.records import ABSENT, Positions

_NOBODY: list[Any] = [None, None, {}]


class MemoryProgress:
    """Each cursor is a list: `[names, position, None]` if all stand together, and else `[None, None, positions]`.

    Only that position is ever changed in place. Any other change makes a new list, so `pass_over` needs no lock: it
    only has to notice that its list is being replaced, or has been.
    """

    __slots__ = ("_cursors", "_replacing", "_undo")

    def __init__(self, undo: Undo) -> None:
        self._undo = undo
        self._cursors: dict[str, list[Any]] = {}
        # The list that a write is copying, or copied last.
        self._replacing: list[Any] | None = None

    def begin(self, subscribers: Mapping[str, frozenset[str]]) -> None:
        """Put each cursor's subscribers before the first event. Only for a store that nobody else has seen yet."""
        for cursor, names in subscribers.items():
            if names:
                self._cursors[cursor] = [names, 0, None]

    def save(self) -> Any:
        return copy_of_each(self._cursors)

    def restore(self, saved: Any) -> None:
        self._cursors = copy_of_each(saved)

    def is_as(self, saved: object) -> bool:
        return self._cursors == saved

    def positions(self) -> Positions:
        return {cursor: _spelled_out(entry) for cursor, entry in self._cursors.copy().items()}

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        stored = self._to_replace(cursor)
        if before and not before.items() <= stored.items():
            return False
        self._put(cursor, {**stored, **after})
        return True

    def together(self, cursor: str, names: frozenset[str]) -> int | None:
        entry = self._cursors.get(cursor, _NOBODY)
        return entry[1] if entry[0] == names else None

    def advance_together(self, cursor: str, names: frozenset[str], before: int, after: int) -> bool:
        entry = self._cursors.get(cursor, _NOBODY)
        if entry[1] != before or entry[0] != names:
            return self.advance(cursor, dict.fromkeys(names, before), dict.fromkeys(names, after))
        self._undo.append((entry, 1, before))
        entry[1] = after
        return True

    def pass_over(self, cursor: str, names: frozenset[str], before: int, after: int) -> bool:
        entry = self._cursors.get(cursor, _NOBODY)
        if entry[1] != before or entry[0] != names or entry is self._replacing:
            return False
        entry[1] = after
        return entry is not self._replacing and self._cursors.get(cursor) is entry

    def remove(self, cursor: str, subscriber: str) -> None:
        stored = self._to_replace(cursor)
        self._put(cursor, {name: position for name, position in stored.items() if name != subscriber})

    def _to_replace(self, cursor: str) -> Mapping[str, int]:
        self._replacing = entry = self._cursors.get(cursor, _NOBODY)
        return _spelled_out(entry)

    def _put(self, cursor: str, positions: dict[str, int]) -> None:
        distinct = {*positions.values()}
        entry = [frozenset(positions), *distinct, None] if len(distinct) == 1 else [None, None, positions]
        self._undo.put(self._cursors, cursor, entry if positions else ABSENT)


def _spelled_out(entry: list[Any]) -> Mapping[str, int]:
    names, position, positions = entry
    return positions if names is None else dict.fromkeys(names, position)
