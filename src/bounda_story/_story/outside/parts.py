"""Which of the objects that a service holds or returns have calls to see, and which are plain values.

A plain value reaches the handler as it is, since it may go into a command, a sum or a comparison. Any other object
reaches it through a stand-in, under a dotted name.
"""

import inspect
import numbers
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, MappingView
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any
from unittest.mock import NonCallableMock
from uuid import UUID

from typing_extensions import is_protocol

from bounda_core._model.values.annotations import (
    alternatives,
    class_of,
    own_annotations,
    resolve_in_class,
    resolve_in_function,
    underlying,
)
from bounda_core._model.values.copies import SCALARS, is_immutable
from bounda_core._model.values.shapes import field_names, fields_of
from bounda_story._story.outside.methods import is_function, methods_of

# A service of one of these is a setting. It has no calls worth seeing, and no proxy could stand in for it in a sum.
SETTINGS = str, bytes, numbers.Number, Enum, date, time, timedelta, type(None)
_PLAIN = *SETTINGS, UUID, PurePath, tzinfo, type, BaseException, Awaitable
# The methods that classes inherit from these modules only get at their data, as `items` and `model_dump` do.
_DATA_MODULES = frozenset({"builtins", "collections", "collections.abc", "typing", "types", "pydantic.main", "re"})
_MAPPINGS = dict, MappingProxyType
_COLLECTIONS = *_MAPPINGS, list, tuple, set, frozenset, deque, MappingView
_MOST_LEVELS = 4


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name


def dotted_name(name: str) -> str:
    """mock writes `customer().create` for what is `customer.create` here."""
    return name.replace("()", "")


def has_calls(value: object, levels: int = _MOST_LEVELS) -> bool:
    cls: Any = type(value)
    if isinstance(value, NonCallableMock) or is_function(value):
        return True
    if isinstance(value, _PLAIN) or _is_a_value(value):
        return False
    if _has_methods(cls) or _yields_by_its_own_code(cls):
        return True
    # It may only hold the objects that have them, as a namespace does.
    attributes = {**getattr(value, "__dict__", {}), **fields_of(value)}
    return _lead_to_calls([it for name, it in attributes.items() if name[0] != "_"], levels)


def holds_calls(value: Any, levels: int = _MOST_LEVELS) -> bool:
    """Whether it is a collection with no calls of its own, whose items have some. Those of an iterator always may."""
    cls: Any = type(value)
    if issubclass(cls, Iterator | AsyncIterator):
        return not has_calls(value, levels)
    if not issubclass(cls, _COLLECTIONS) or field_names(cls) is not None or has_calls(value, levels):
        return False
    return _lead_to_calls(value.values() if issubclass(cls, _MAPPINGS) else value, levels)


def _lead_to_calls(parts: Iterable[object], levels: int) -> bool:
    # Most parts are scalars, and a collection may have very many.
    others = (part for part in parts if type(part) not in SCALARS)
    return levels > 0 and any(has_calls(part, levels - 1) or holds_calls(part, levels - 1) for part in others)


def is_a_part(value: object) -> bool:
    """For what an attribute holds. A client's parts are often frozen records, though what it returns is mostly data."""
    cls: Any = type(value)
    is_record = field_names(cls) is not None and not isinstance(value, (*_PLAIN, tuple))
    if is_record and not any(hasattr(cls, name) for name in ("__add__", "__mul__")) and _has_methods(cls):
        return True
    return has_calls(value)


def _is_a_value(value: object) -> bool:
    """An amount of money or an address has methods too, but stays what it is."""
    cls: Any = type(value)
    if (names := field_names(cls)) is not None:
        return bool(names) and is_immutable(value) and not any(map(is_function, fields_of(value).values()))
    return cls is not SimpleNamespace and cls.__eq__ is not object.__eq__ and cls.__hash__ is not None


@lru_cache(maxsize=1024)
def _has_methods(cls: type) -> bool:
    if hasattr(cls, "__enter__") or hasattr(cls, "__aenter__"):
        return True
    return any(not _is_inherited_from_data(cls, name) for name in methods_of(cls))


@lru_cache(maxsize=1024)
def _yields_by_its_own_code(cls: type) -> bool:
    """As a paginator does, whose items need not be among its attributes."""
    owners = [base for base in cls.__mro__ if "__iter__" in vars(base) or "__aiter__" in vars(base)]
    return bool(owners) and field_names(cls) is None and owners[0].__module__ not in _DATA_MODULES


def is_data_method(value: object, name: str) -> bool:
    is_public = name[0] != "_" or name == "__getitem__"
    return is_public and not is_function(value) and _is_inherited_from_data(type(value), name)


def _is_inherited_from_data(cls: type, name: str) -> bool:
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None:
        return False
    # pydantic puts functions of its own into each model.
    return owner.__module__ in _DATA_MODULES or (name.startswith("model_") and hasattr(cls, "__pydantic_complete__"))


def declared_part(cls: type, name: str) -> type | None:
    """The class that this attribute is annotated with, or that this method returns, if it is one class of a user's."""
    with suppress(Exception):  # It may name what is only imported for type checkers.
        members = [class_of(underlying(it)) for it in alternatives(_annotation(cls, name))]
        [found] = [member for member in members if member is not type(None)]
        if isinstance(found, type) and found.__module__.partition(".")[0] not in sys.stdlib_module_names:
            return found
    return None


def _annotation(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in own_annotations(base):
            return resolve_in_class(own_annotations(base)[name], base)
    if method := methods_of(cls).get(name):
        returns = method.signature.return_annotation
        return Any if returns is inspect.Signature.empty else resolve_in_function(returns, method.function)
    attribute = inspect.getattr_static(cls, name)
    getter: Any = attribute.fget if isinstance(attribute, property) else attribute.func
    return resolve_in_function(own_annotations(getter)["return"], getter)


def can_be_stubbed(cls: Any) -> bool:
    """Whether a stand-in can do for an instance. For a record, a handler wants the data."""
    if is_protocol(cls):
        return True
    if issubclass(cls, _PLAIN) or field_names(cls) is not None or cls.__eq__ is not object.__eq__:
        return False
    return _has_methods(cls) or any(declared_part(cls, name) for name in own_annotations(cls))
