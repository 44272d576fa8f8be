"""Telling that a value is far too large without encoding it, which could take more memory than there is."""

from collections import deque
from typing import Any

from bounda_core._model.values.registered import Types
from bounda_core._model.values.shapes import fields_of
from bounda_core._stores.protocol import too_large

# A value that is nearer to the limit than this is encoded, so that its refusal can tell its exact size.
_TIMES_THE_LIMIT = 2

_TEXTS = frozenset({str, bytes, bytearray})
_SMALL = frozenset({int, float, bool, type(None)})
_COLLECTIONS = frozenset({list, tuple, set, frozenset, deque})


def is_huge(value: Any, max_size: int, types: Types) -> bool:
    """It stops as soon as it knows, so its time is bounded by `max_size` however often a part is shared."""
    try:
        return _room_after(value, _TIMES_THE_LIMIT * max_size, types) < 0
    except RecursionError:  # Encoding it says what is wrong.
        return False


def too_huge(what: str, max_size: int) -> str:
    return too_large(what, _TIMES_THE_LIMIT * max_size, max_size, "more than ")


def _room_after(value: Any, room: int, types: Types) -> int:
    """Each part takes at least one byte, and a text at least its length."""
    cls = type(value)
    if cls in _SMALL or types.find(cls):
        return room - 1
    if cls in _TEXTS:
        return room - 1 - len(value)
    parts = value if cls in _COLLECTIONS else value.items() if cls is dict else fields_of(value).values()
    room -= 1
    for part in parts:
        room = _room_after(part, room, types)
        if room < 0:
            break
    return room
