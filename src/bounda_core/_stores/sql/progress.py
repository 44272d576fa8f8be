"""The positions of subscribers."""

from collections.abc import Mapping
from datetime import datetime

from bounda_core._stores.records import Overview, Positions
from bounda_core._stores.sql.database import Table

# One statement, so that it shows one moment. It has a row for each subscriber, or else a single one.
_OVERVIEW = """
SELECT last, has_backlog, first_timer_at, revision, cursor, subscriber, position FROM (SELECT
    (SELECT max(position) FROM events) AS last,
    (SELECT max(id) FROM setbacks) IS NOT NULL AS has_backlog,
    (SELECT at FROM deadlines WHERE status = 'pending' ORDER BY at LIMIT 1) AS first_timer_at,
    (SELECT value FROM counters WHERE name = 'notes') AS revision
    LIMIT 1
) AS store LEFT JOIN positions ON true"""


class SqlProgress(Table):
    def overview(self) -> Overview:
        rows = self._database.ask_by_index(_OVERVIEW)
        positions: dict[str, dict[str, int]] = {}
        for *_, cursor, subscriber, position in rows:
            if cursor is not None:
                positions.setdefault(cursor, {})[subscriber] = position
        last, has_backlog, timer_at, revision, *_ = rows[0]
        first_timer_at = timer_at and datetime.fromisoformat(timer_at)
        return Overview(last or 0, bool(has_backlog), first_timer_at, positions, revision)

    def positions(self) -> Positions:
        found: dict[str, dict[str, int]] = {}
        for cursor, subscriber, position in self._ask("SELECT cursor, subscriber, position FROM positions"):
            found.setdefault(cursor, {})[subscriber] = position
        return found

    def advance(self, cursor: str, before: Mapping[str, int], after: Mapping[str, int]) -> bool:
        if not before.items() <= self.of(cursor).items():
            return False
        self._database.insert(
            "positions",
            [(cursor, *entry) for entry in after.items()],
            "ON CONFLICT (cursor, subscriber) DO UPDATE SET position = excluded.position",
        )
        return True

    def of(self, cursor: str) -> dict[str, int]:
        return dict(self._ask("SELECT subscriber, position FROM positions WHERE cursor = ?", (cursor,)))

    def remove(self, cursor: str, subscriber: str) -> None:
        self._change("DELETE FROM positions WHERE cursor = ? AND subscriber = ?", (cursor, subscriber))
