"""The store that users make."""

import os
from pathlib import Path

from bounda_core._stores.protocol import MAX_SIZE, Storage, StoreError, check_max_size, check_timeout


class SQLiteStore:
    """Keeps everything in a file, which is made if it is missing. Threads and processes may share the file.

    `timeout` is how many seconds a write waits for others before it raises StoreError.
    `max_size` is how many bytes a new message or row may have as stored.
    """

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = 10.0, max_size: int = MAX_SIZE) -> None:
        # Imported on use, so that a program that stays in memory loads neither sqlite3 nor filelock.
        from bounda_core._stores.sqlite.connections import Connections

        check_timeout(timeout)
        self._max_size = check_max_size(max_size)
        name = os.fspath(path)
        if name == ":memory:" or (name.startswith("file:") and not os.path.exists(name)):
            raise StoreError(
                f"SQLiteStore takes the path of a file, and {name!r} means something else to SQLite. For a store in "
                f"memory use MemoryStore(), and for a file of that very name write {'./' + name!r}."
            )
        self._connections = Connections(Path(path), timeout)
        self._open()

    def _open(self) -> Storage:
        from bounda_core._stores.sqlite.storage import SQLiteStorage

        return SQLiteStorage(self._connections, self._max_size)

    def close(self) -> None:
        """Release the file. A new app on this store opens it again."""
        self._connections.close()

    def __repr__(self) -> str:
        return f"SQLiteStore({str(self._connections.path)!r})"


def file_of(store: object) -> Path | None:
    return store._connections.path if isinstance(store, SQLiteStore) else None
