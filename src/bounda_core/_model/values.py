"""Users' values: whether they can change, and copies that nobody else holds."""

import copy
import functools
import types
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from operator import attrgetter
from typing import Any, TypeVar, cast
from uuid import UUID

from bounda_core._model.aggregate import Ref
from bounda_core._model.messages import field_names, is_frozen

T = TypeVar("T")

# Equal only to values of their own class.
PLAIN = frozenset({str, int, types.NoneType, bytes, UUID, timedelta, date, Ref})
SCALARS = PLAIN | {bool, float, complex, Decimal, datetime, time}


@functools.lru_cache(maxsize=4096)
def frozen_fields(cls: Any) -> Callable[[Any], tuple[Any, ...]] | None:
    """What reads the fields of a frozen attrs class or dataclass; None for any other class."""
    names = field_names(cls)
    if names is None or cls in PLAIN or not is_frozen(cls):
        return None
    # attrgetter only gives a tuple for two names or more.
    return attrgetter(*names, *("__class__.__name__",) * (2 - len(names)))


def is_immutable(value: Any) -> bool:
    """True only if nothing inside can change."""
    cls = value.__class__
    if getter := frozen_fields(cls):
        value = getter(value)
    elif cls is not tuple and cls is not frozenset:
        return cls in SCALARS or isinstance(value, Enum)
    for item in value:  # noqa: SIM110 - a generator would take twice as long
        if item.__class__ not in SCALARS and not is_immutable(item):
            return False
    return True


def detached(value: T) -> T:
    """An equal value that shares no list, dict or set with this one, so that a later change to one misses the other."""
    if is_immutable(value):
        return value
    cls = type(value)
    if isinstance(value, dict) and cls is dict:
        return cast(T, {key: detached(item) for key, item in value.items()})
    if isinstance(value, list | tuple | set) and cls in (list, tuple, set):
        return cast(T, type(value)(map(detached, value)))
    if names := field_names(cls):
        twin = copy.copy(value)
        for name in names:
            object.__setattr__(twin, name, detached(getattr(value, name)))
        return twin
    return value
