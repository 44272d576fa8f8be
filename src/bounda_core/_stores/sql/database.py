"""What the tables need of a database."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol, TypeVar

from bounda_core._stores.protocol import StoreError

T = TypeVar("T")

FORMAT_VERSION = 3
# A query that could give any number of rows reads this many at a time.
PAGE = 1000


class Page(NamedTuple):
    rows: list[Any]
    # Whether the bytes ran out, so that there may be more although it has fewer rows than were asked for.
    is_cut: bool

    def is_last(self, limit: int) -> bool:
        return not self.is_cut and len(self.rows) < limit


class Database(Protocol):
    """Parameters are marked with `?`. A statement is part of its thread's transaction, if there is one."""

    # The highest revision of the notes that any of this app's transactions has met.
    last_revision: int

    def revision(self) -> int:
        """As `Erasing.revision`."""

    def ask(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """The rows of a query. It sees every change that its transaction has made."""

    def ask_by_index(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """For a query that wants the first few rows in the order of an index. It must walk that, and not sort."""

    def ask_page(self, sql: str, parameters: Sequence[object], order: str, large: Sequence[str] = ("data",)) -> Page:
        """As `ask_by_index`, but it ends with the row by which the `large` columns have come to BATCH_BYTES.

        The query has a LIMIT, and `order` names the columns of its result that it is sorted by.
        """

    def change(self, sql: str, parameters: Sequence[object] = ()) -> None:
        """Only in a write. It may wait for the next query or the commit, which then raises its error."""

    def change_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """The same change, once for each row of parameters."""

    def insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str = "") -> None:
        """A change that adds rows, each with a value for every column. `on_conflict` is that whole clause."""

    def write(self, work: Callable[..., T], /, *arguments: Any, durable: bool = True) -> T: ...
    def error(self, cause: str) -> StoreError: ...


class Table:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ask = database.ask
        self._ask_by_index = database.ask_by_index
        self._ask_page = database.ask_page
        self._change = database.change

    def _number(self, sql: str, *parameters: object) -> int:
        return int(self._ask(sql, parameters)[0][0] or 0)


def stamp(time: datetime) -> str:
    # Always UTC and of one width, so that text order is time order.
    if time.tzinfo is not UTC and time.utcoffset():
        time = time.astimezone(UTC)
    return time.isoformat(timespec="microseconds")


# What a process of format 2 is told once the store has been migrated under it.
MIGRATED = "a newer release has migrated this store to format 3, so stop this process and upgrade bounda-story"


def not_migrated(version: int) -> str:
    return (
        f"has format version {version}, and this command does not migrate it. Stop the old release, back the "
        "store up, and start this release's app or worker, which does."
    )


def too_new(version: int) -> str:
    return (
        f"has format version {version}, which is newer than version {FORMAT_VERSION} that this release reads. "
        "Upgrade bounda-story."
    )
