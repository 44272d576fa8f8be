"""Users' values: whether they can change, and copies that nobody else holds."""

import copy
import functools
import types
from array import array
from collections import UserDict, UserList, deque
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar
from uuid import UUID

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.messages import Command, Event, Rejection, fresh
from bounda_core._model.values.equality import has_own_equality
from bounda_core._model.values.shapes import shape_of

T = TypeVar("T")

# Equal only to values of their own class.
PLAIN = frozenset({str, int, types.NoneType, bytes, UUID, timedelta, date, Ref})
SCALARS = PLAIN | {bool, float, complex, Decimal, datetime, time}


@functools.lru_cache(maxsize=4096)
def frozen_fields(cls: Any) -> tuple[str, ...] | None:
    """The names of the fields of a frozen class; None for any other class."""
    shape = shape_of(cls)
    if shape is None or cls in PLAIN or not shape.frozen or (shape.positional and cls.__dictoffset__):
        return None
    return shape.names


def is_immutable(value: Any) -> bool:
    """True only if nothing inside can change."""
    cls = value.__class__
    try:
        if (names := frozen_fields(cls)) is not None:
            for name in names:
                if type(item := getattr(value, name)) not in SCALARS and not is_immutable(item):
                    return False
        elif cls is tuple or cls is frozenset:
            for item in value:
                if type(item) not in SCALARS and not is_immutable(item):
                    return False
        else:
            return cls in SCALARS or isinstance(value, Enum)
    except (AttributeError, RecursionError):  # A field is not set yet, or the value is too deep to tell.
        return False
    return True


def detached(value: T) -> T:
    """An equal value that shares no container with this one, so that a later change to one misses the other.

    An object of an unknown class is shared, since a copy of it might not be equal, or might not work.
    """
    if is_immutable(value):
        return value
    try:
        return _copy(value)  # type: ignore[no-any-return]
    except RecursionError:  # It holds itself, or is too deep for any store.
        return value


def _copy(value: Any) -> Any:
    cls = type(value)
    if cls in SCALARS:
        return value
    if cls is list:
        return [*map(_copy, value)]
    if cls is dict:
        return {key: _copy(item) for key, item in value.items()}
    if is_immutable(value):
        return value
    if cls is tuple:
        return tuple(map(_copy, value))
    if cls in (set, bytearray, array):
        return copy.copy(value)
    if cls is types.MappingProxyType:
        return cls(_copy(dict(value)))
    if shape := shape_of(cls):
        # A copy of what is equal only to itself would be another thing. Messages are compared by their fields.
        if not has_own_equality(cls) and not isinstance(value, Command | Event):
            return value
        twin = shape.copy(value, {name: _copy(item) for name, item in shape.values(value).items()})
        # An exception also holds its fields in `args`.
        return fresh(twin) if isinstance(twin, Rejection) else twin
    return _copy_container(value) if isinstance(value, _CONTAINERS) else value


_CONTAINERS = (dict, list, set, deque, bytearray, UserDict, UserList, types.SimpleNamespace)


def _copy_container(value: Any) -> Any:
    """Keeps the class and its settings, such as a default factory or a greatest length."""
    try:
        twin = copy.copy(value)
    except (TypeError, AttributeError):  # Read-only subclasses refuse to be filled.
        return value
    if twin is value:
        return value
    # A subclass may give assignment a meaning of its own, so the items are replaced beneath it.
    inner = twin.data if isinstance(twin, UserDict | UserList) else twin
    inner = vars(twin) if isinstance(twin, types.SimpleNamespace) else inner
    if isinstance(inner, dict):
        dict.update(inner, {key: _copy(item) for key, item in dict.items(inner)})
    elif isinstance(inner, list):
        list.__setitem__(inner, slice(None), [*map(_copy, list.__iter__(inner))])
    elif isinstance(inner, deque):
        deque.clear(inner)
        deque.extend(inner, map(_copy, value))
    return twin
