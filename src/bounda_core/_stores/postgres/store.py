"""The store that users make."""

import re

from bounda_core._stores.postgres.urls import FORM, SecretUrl
from bounda_core._stores.protocol import MAX_SIZE, Storage, StoreError, check_max_size, check_timeout

OLDEST_PSYCOPG = "3.3.11"
_SCHEMA = "bounda"
_INSTALL = "Install bounda-story with its extra: pip install 'bounda-story[postgres]'."


class PostgresStore:
    """Keeps everything in one schema of a database, which is made if it is missing. Machines may share it.

    `timeout` is how many seconds a call waits to connect, or for another's write, before it raises StoreError.
    A server that does not answer is given up after twice that, and 10 s more.
    `max_size` is how many bytes a new message or row may have as stored.
    `max_connections` is how many its commands and queries may use at once. Running a lane takes one besides those.
    """

    # If so, a missing schema is only made by the transaction that copies a store to it.
    _awaits_a_copy = False

    def __init__(
        self,
        url: str,
        *,
        schema: str = _SCHEMA,
        timeout: float = 10.0,
        max_size: int = MAX_SIZE,
        max_connections: int = 16,
    ) -> None:
        if not isinstance(url, str):
            url = type(url).__name__  # Its value may hold the password too.
            raise TypeError(f"PostgresStore takes a URL as a str, not {url}. {FORM}")
        url = SecretUrl(url)
        _check_psycopg()
        from bounda_core._stores.postgres.address import Address
        from bounda_core._stores.postgres.connections import Connections

        self._max_size = check_max_size(max_size)
        self._connections = Connections(Address(url, schema, check_timeout(timeout)), _check_most(max_connections))
        self._open()

    @classmethod
    def _for_a_copy(cls, url: str, schema: str | None) -> "PostgresStore":
        """A copy to it that is cut short leaves no empty store, on which an app would start as if all were well."""
        url = SecretUrl(url)
        store = cls.__new__(cls)
        store._awaits_a_copy = True
        cls.__init__(store, url, schema=_SCHEMA if schema is None else schema)
        return store

    def _open(self) -> Storage:
        from bounda_core._stores.postgres.storage import PostgresStorage

        return PostgresStorage(self._connections, self._max_size, self._awaits_a_copy)

    def close(self) -> None:
        """Close its connections. A new app on this store opens it again."""
        self._connections.close()

    def __repr__(self) -> str:
        address = self._connections.address
        return f"PostgresStore({address.label!r}, schema={address.schema!r})"


def _check_most(max_connections: int) -> int:
    if isinstance(max_connections, bool) or not isinstance(max_connections, int) or max_connections < 1:
        raise ValueError(f"max_connections is a whole number, from 1, not {max_connections!r}.")
    return max_connections


def _check_psycopg() -> None:
    try:
        import psycopg
    except ImportError as error:
        raise StoreError(
            f"PostgresStore needs psycopg, which cannot be imported ({str(error).splitlines()[0]}). {_INSTALL}"
        ) from None
    # Without the extra, a project keeps whichever release it had.
    if _numbers_in(psycopg.__version__) < _numbers_in(OLDEST_PSYCOPG):
        raise StoreError(
            f"PostgresStore needs psycopg {OLDEST_PSYCOPG} or later, and this is {psycopg.__version__}. {_INSTALL}"
        )


def _numbers_in(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def drop(store: PostgresStore) -> None:
    """Remove the schema with all that is in it, and close the store."""
    from bounda_core._stores.postgres.schema import drop_schema

    store.close()
    drop_schema(store._connections.address)
