"""A store for one story, and what removes it."""

import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path

from bounda_core import PostgresStore, SQLiteStore
from bounda_core._testing.harness import Store, drop


def temporary_store(kind: str) -> tuple[Store, Callable[[], None]]:
    """`kind` is "sqlite", or the URL of a PostgreSQL database."""
    if kind != "sqlite":
        # Not from `random` or `uuid`, which a test may have seeded or patched.
        on_server = PostgresStore(kind, schema=f"bounda_story_{secrets.token_hex(8)}")
        return on_server, lambda: drop(on_server)
    folder = tempfile.TemporaryDirectory(prefix="bounda-")
    store = SQLiteStore(Path(folder.name, "story.db"))

    def close() -> None:
        store.close()
        folder.cleanup()

    return store, close
