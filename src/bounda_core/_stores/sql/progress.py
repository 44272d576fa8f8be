"""The positions of subscribers."""

from collections.abc import Mapping

from bounda_core._stores.records import Positions
from bounda_core._stores.sql.database import Table


class SqlProgress(Table):
    def positions(self) -> Positions:
        found: dict[str, dict[str, int]] = {}
        for cursor, subscriber, position in self._execute("SELECT cursor, subscriber, position FROM progress"):
            found.setdefault(cursor, {})[subscriber] = position
        return found

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        if not before.items() <= self.of(cursor).items():
            return False
        self._database.execute_many(
            "INSERT INTO progress VALUES (?, ?, ?) "
            "ON CONFLICT (cursor, subscriber) DO UPDATE SET position = excluded.position",
            [(cursor, *entry) for entry in after.items()],
        )
        return True

    def of(self, cursor: str) -> dict[str, int]:
        return dict(self._execute("SELECT subscriber, position FROM progress WHERE cursor = ?", (cursor,)))

    def remove(self, cursor: str, subscriber: str) -> None:
        self._execute("DELETE FROM progress WHERE cursor = ? AND subscriber = ?", (cursor, subscriber))
