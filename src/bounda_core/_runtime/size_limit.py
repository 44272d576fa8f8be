"""The limit on the size of a row or of a process's state. The store itself checks that of a message."""

from typing import Any

from bounda_core._codec.sizes import is_huge, too_huge
from bounda_core._model.values.excerpts import brief
from bounda_core._runtime.environment import Environment
from bounda_core._stores.protocol import Storage, too_large
from bounda_core._stores.records import ABSENT


def refuse_if_huge(environment: Environment, table: str, key: str, value: Any) -> None:
    """Before it is encoded, which could take more memory than there is."""
    storage = environment.storage
    if storage.keeps_objects or not is_huge(value, storage.max_size, environment.wiring.types):
        return
    if not _is_exempt(storage, table, key):
        raise storage.error(too_huge(f"{brief(key)} in the {table}", storage.max_size))


def check_size(storage: Storage, table: str, key: str, data: Any) -> None:
    if storage.keeps_objects or len(data) <= storage.max_size:
        return
    if not _is_exempt(storage, table, key):
        raise storage.error(too_large(f"{brief(key)} in the {table}", len(data), storage.max_size))


def _is_exempt(storage: Storage, table: str, key: str) -> bool:
    """One that was stored before there was this limit must not block its handler for good."""
    stored = storage.rows.get(table, key)
    return stored is not ABSENT and len(stored) > storage.max_size
