"""The store that users make."""

from bounda_core._stores.protocol import Storage, StoreError, check_timeout


class PostgresStore:
    """Keeps everything in one schema of a database, which is made if it is missing. Machines may share it.

    `timeout` is how many seconds a call waits for the server, or for another's write, before it raises StoreError.
    """

    def __init__(self, url: str, *, schema: str = "bounda", timeout: float = 10.0) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError as error:
            raise StoreError(
                f"PostgresStore needs psycopg, which cannot be imported ({str(error).splitlines()[0]}). "
                "Install bounda-story with its extra: pip install 'bounda-story[postgres]'."
            ) from None
        from bounda_core._stores.postgres.address import Address
        from bounda_core._stores.postgres.connections import Connections

        self._connections = Connections(Address(url, schema, check_timeout(timeout)))
        self._open()

    def _open(self) -> Storage:
        from bounda_core._stores.postgres.storage import PostgresStorage

        return PostgresStorage(self._connections)

    def close(self) -> None:
        """Close its connections. A new app on this store opens it again."""
        self._connections.close()

    def __repr__(self) -> str:
        address = self._connections.address
        return f"PostgresStore({address.label!r}, schema={address.schema!r})"


def drop(store: PostgresStore) -> None:
    """Remove the schema with all that is in it, and close the store."""
    from bounda_core._stores.postgres.schema import drop_schema

    store.close()
    drop_schema(store._connections.address)
