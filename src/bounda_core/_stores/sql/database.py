"""What the tables need of a database."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar

from bounda_core._stores.protocol import StoreError

T = TypeVar("T")

# A query that could give any number of rows reads this many at a time.
PAGE = 1000


class Database(Protocol):
    """Parameters are marked with `?`. A statement is part of its thread's transaction, if there is one."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...
    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True) -> T: ...
    def error(self, cause: str) -> StoreError: ...


class Table:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._execute = database.execute

    def _number(self, sql: str, *parameters: object) -> int:
        return int(self._execute(sql, parameters)[0][0] or 0)


def stamp(time: datetime) -> str:
    # Always UTC and of one width, so that text order is time order.
    if time.tzinfo is not UTC and time.utcoffset():
        time = time.astimezone(UTC)
    return time.isoformat(timespec="microseconds")
