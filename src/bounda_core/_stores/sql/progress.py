"""The positions of subscribers."""

from collections.abc import Mapping

from bounda_core._stores.records import Positions
from bounda_core._stores.sql.database import Database, Table
from bounda_core._stores.standing import Standing


class SqlProgress(Table):
    def positions(self) -> Positions:
        found: dict[str, dict[str, int]] = {}
        for cursor, subscriber, position in self._ask("SELECT cursor, subscriber, position FROM progress"):
            found.setdefault(cursor, {})[subscriber] = position
        return found

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        if not before.items() <= self.of(cursor).items():
            return False
        self._database.insert(
            "progress",
            [(cursor, *entry) for entry in after.items()],
            "ON CONFLICT (cursor, subscriber) DO UPDATE SET position = excluded.position",
        )
        return True

    def of(self, cursor: str) -> dict[str, int]:
        return dict(self._ask("SELECT subscriber, position FROM progress WHERE cursor = ?", (cursor,)))

    def together(self, cursor: str, names: frozenset[str]) -> int | None:
        return _shared(self.of(cursor), names)

    def standing(self, cursor: str, names: frozenset[str]) -> Standing:
        return _SqlStanding(self._database, self, cursor, names)

    def remove(self, cursor: str, subscriber: str) -> None:
        self._change("DELETE FROM progress WHERE cursor = ? AND subscriber = ?", (cursor, subscriber))


def _shared(stored: Mapping[str, int], names: frozenset[str]) -> int | None:
    positions = set(stored.values())
    return positions.pop() if len(positions) == 1 and stored.keys() == names else None


class _SqlStanding(Standing):
    __slots__ = ("_database", "_progress")

    def __init__(self, database: Database, progress: SqlProgress, cursor: str, tracked: frozenset[str]) -> None:
        self._database, self._progress, self.cursor, self.tracked = database, progress, cursor, tracked
        self.slowest, self.apart = 0, None

    def read(self) -> bool:
        stored = self._progress.of(self.cursor)
        if (position := _shared(stored, self.tracked)) is None:
            self.moved(stored)
        else:
            self.slowest, self.apart = position, None
        return position is not None

    def advance(self, position: int) -> bool:
        return self._progress.advance(self.cursor, self.positions(), dict.fromkeys(self.tracked, position))

    def pass_over(self, position: int) -> bool:
        if self.apart is None and self._database.write(self.advance, position, durable=False):
            self.slowest = position
            return True
        return False
