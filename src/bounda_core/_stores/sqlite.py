"""A store in one SQLite file."""

import os
from pathlib import Path

from bounda_core._model.wiring import Wiring
from bounda_core._stores.protocol import Storage


class SQLiteStore:
    """Keeps everything in a file, which is made if it is missing. Threads and processes may share the file.

    `timeout` is how many seconds a write waits for another's lock before it raises StoreError.
    """

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = 10.0) -> None:
        # Imported on use, so that a program that stays in memory loads neither sqlite3 nor cattrs.
        from bounda_core._stores.database import Database

        self._database = Database(Path(path), timeout)

    def _open(self, wiring: Wiring) -> Storage:
        from bounda_core._stores.tables import Tables

        self._database.open()
        return Tables(self._database, wiring)

    def close(self) -> None:
        """Release the file. A new app on this store opens it again."""
        self._database.close()

    def __repr__(self) -> str:
        return f"SQLiteStore({str(self._database.path)!r})"
