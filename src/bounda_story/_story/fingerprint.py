"""A value's whole content at one moment, as something that can be hashed and compared."""

import asyncio
import copyreg
import functools
import logging
import random
import sys
import threading
import types
import warnings
from collections.abc import Hashable
from datetime import date, tzinfo
from enum import Enum
from itertools import repeat
from typing import Any

from bounda_core import Aggregate, App, ContextKey, Domain, ManualClock, Service
from bounda_core._model.values.copies import PLAIN, SCALARS, frozen_fields
from bounda_core._model.values.shapes import shape_of
from bounda_story._story.shared_state import (
    Global,
    class_attributes,
    globals_named_by,
    globals_of,
    is_users_class,
    is_users_function,
    may_keep_state,
    methods_of_enum,
)

_STATELESS = (Enum, tzinfo, Aggregate, ContextKey, Service, Domain)
_LOCK = type(threading.Lock())
_WITHOUT_IDENTITY = (type(threading.RLock()), App, ManualClock, asyncio.AbstractEventLoop)
_SHARED_CHANCE = vars(random)["random"].__self__
_CACHED_FUNCTION = type(functools.cache(len))
_PICKLE_HOOKS = frozenset({"__reduce__", "__reduce_ex__", "__getstate__"})
# The flag of a class whose attributes cannot be set, which only one written in C has.
_IMMUTABLE_TYPE = 1 << 8
# Code that leads to more globals and class attributes than this is a library, and too much to read at every move.
_MOST_PLACES = 500


def fingerprint(value: Any) -> Hashable:
    return Fingerprinter().of(value)


class Fingerprinter:
    """Takes fingerprints. What it cannot see into, it knows by identity and lists in `opaque`.

    With `closures`, it also reads what functions and local classes have captured, which is where fakes keep state.
    With `shared` as well, it reads the attributes of all the user's classes, and the globals that functions name.
    """

    def __init__(self, *, closures: bool = False, shared: bool = False, stop_at: tuple[type, ...] = ()) -> None:
        self.opaque: list[object] = []
        # The class attributes and the globals that the last value led to: the name of each, and its fingerprint.
        self.places: list[tuple[str, Hashable]] = []
        self._closures = closures
        self._shared = shared
        self._stop_at = (*_WITHOUT_IDENTITY, *stop_at)
        # The mutable objects met so far, held so that no id is used again.
        self._seen: dict[int, tuple[int, object]] = {}
        self._globals: dict[tuple[int, str], Global] = {}
        # Places wait here for their turn, since code leads to more code for longer than the stack is deep.
        self._found: list[tuple[str, object]] = []

    def of(self, value: Any) -> Hashable:
        self._seen.clear()
        if not self._shared:
            return self._take(value)
        self._globals.clear()
        self._found = []
        self.places = []
        own = self._take(value)
        for name, held in self._found:
            if len(self._found) > _MOST_PLACES:
                self.places = []
                return own, self._unseen(value)
            self.places.append((name, self._take(held)))
        return own, *self.places

    def globals(self) -> list[Global]:
        """Those that the last value led to."""
        return list(self._globals.values())

    def held(self) -> list[object]:
        """What is in the `places`."""
        return [held for _, held in self._found]

    def _follow(self, places: list[Global]) -> None:
        for place in places:
            key = id(place.namespace), place.name
            if key not in self._globals:
                self._globals[key] = place
                if place.value() is not ...:
                    self._found.append((f"the global {place.name}", place.value()))

    def mutables(self) -> list[object]:
        """The objects in the last value that can change."""
        return [value for _, value in self._seen.values()]

    def _take(self, value: Any) -> Hashable:
        cls: Any = type(value)
        if cls in PLAIN:
            return value  # type: ignore[no-any-return]
        if cls in SCALARS or issubclass(cls, date):
            return cls, repr(value)
        if cls is tuple or (issubclass(cls, tuple) and not cls.__dictoffset__):
            return self._take(cls) if self._shared and cls is not tuple else cls, *map(self._take, value)
        if (names := frozen_fields(cls)) is not None and not self._closures:
            return cls, _fields_set(value), *map(self._take, map(getattr, repeat(value), names))
        if issubclass(cls, self._stop_at):
            return cls.__name__, None
        if self._shared and cls is types.ModuleType and may_keep_state(value.__name__):
            self._follow(globals_of(value))
            return "module", value.__name__
        if self._shared and isinstance(value, Enum):
            return cls.__name__, value, *map(self._take, methods_of_enum(cls))
        if isinstance(value, _STATELESS) or _is_global(value):
            return cls.__name__, value if isinstance(value, Hashable) else repr(value)
        if cls is _LOCK:
            self._seen.setdefault(id(value), (len(self._seen), value))
            return "lock", value.locked()
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if cls is list:
            return "list", *map(self._take, value)
        if cls is dict:
            return "dict", *map(self._take, value), *map(self._take, value.values())
        if cls is set or cls is frozenset:
            return cls, frozenset(map(self._take, value))
        return self._take_object(value, cls)

    def _take_object(self, value: Any, cls: type) -> Hashable:
        if isinstance(value, type):
            return self._take_class(value)
        if cls is types.FunctionType:
            return self._take_function(value)
        if cls is types.MethodType:
            return self._take((value.__func__, value.__self__))
        if cls in (types.BuiltinMethodType, types.MethodWrapperType):
            return value.__name__, self._take(value.__self__)
        if cls in (staticmethod, classmethod):
            return self._take(value.__func__)
        if cls is property:
            return self._take((value.fget, value.fset, value.fdel))
        if self._closures and _hides_state(cls):
            return self._unseen(value)
        # A class may keep attributes out of its fields, and out of what it gives to pickle.
        extras = object.__getstate__(value) if self._closures else None
        if shape := shape_of(cls):
            return _fields_set(value), self._take((cls, extras, *[getattr(value, name, None) for name in shape.names]))
        try:
            # Pickle's view of an object covers its attributes, its slots and the standard library's containers.
            with warnings.catch_warnings(action="ignore"):
                reduced = copyreg.dispatch_table.get(cls, lambda it: it.__reduce_ex__(4))(value)
        except Exception:
            return self._unseen(value)
        if isinstance(reduced, str):
            # Pickle would find it again by this name, which says nothing of what it holds.
            return self._unseen(value) if _native_bases(cls) else self._take((reduced, extras))
        parts = [_without_caches(part, cls) for part in reduced[1:3]]
        return self._take((cls, extras, *parts, *[list(items or ()) for items in reduced[3:5]]))

    def _take_class(self, cls: type) -> Hashable:
        held = None
        if self._shared and is_users_class(cls):
            self._found += [(f"{cls.__name__}.{name}", value) for name, value in class_attributes(cls).items()]
            held = self._take(cls.__bases__)
        elif self._closures and "<locals>" in cls.__qualname__:
            held = self._take((*cls.__bases__, *class_attributes(cls).values()))
        return cls.__module__, cls.__qualname__, held

    def _take_function(self, function: types.FunctionType) -> Hashable:
        if self._shared and is_users_function(function):
            named = globals_named_by(function)
            if named is None:
                self.opaque.append(function)
            self._follow(named or [])
        return function.__code__, self._take(captured_by(function)) if self._closures else None

    def _unseen(self, value: object) -> Hashable:
        self.opaque.append(value)
        return "opaque", value.__class__.__qualname__ if self._closures else id(value)


def _fields_set(value: object) -> frozenset[str] | None:
    """Two pydantic models with equal fields still differ if one took its default: `exclude_unset` shows that."""
    if not hasattr(type(value), "__pydantic_fields_set__"):
        return None
    return frozenset(getattr(value, "__pydantic_fields_set__", ()))


def _is_global(value: object) -> bool:
    """A module, a logger or a source of chance that everybody shares. One that was made by hand may be a fake."""
    if value is _SHARED_CHANCE:
        return True
    if isinstance(value, logging.Logger):
        return value is logging.root or logging.root.manager.loggerDict.get(value.name) is value
    return isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value


def _native_bases(cls: type) -> list[type]:
    """Those that are written in C and keep state outside an instance's attributes."""
    return [
        base for base in cls.__mro__ if base.__flags__ & _IMMUTABLE_TYPE and base.__basicsize__ > object.__basicsize__
    ]


@functools.lru_cache(maxsize=4096)
def _hides_state(cls: Any) -> bool:
    """Whether an instance may hold something that neither its attributes nor pickle's view of it would show."""
    own = [base for base in cls.__mro__ if str(base.__module__).partition(".")[0] not in sys.stdlib_module_names]
    # A cached method keeps what it knows of each instance in the class.
    if any(type(attribute) is _CACHED_FUNCTION for base in own for attribute in vars(base).values()):
        return True
    shape = shape_of(cls)
    if not _native_bases(cls) or issubclass(cls, BaseException) or (shape and shape.positional):
        return False
    return shape is not None or any(_PICKLE_HOOKS & vars(base).keys() for base in own)


@functools.lru_cache(maxsize=4096)
def shows_all(cls: type, containers: tuple[type, ...]) -> bool:
    """Whether an instance's fingerprint follows from its attributes, and from its items if it is such a container."""
    if issubclass(cls, type):
        return True
    own = [base for base in cls.__mro__ if base not in containers and base is not object]
    return not any(base.__flags__ & _IMMUTABLE_TYPE or _PICKLE_HOOKS & vars(base).keys() for base in own)


def _without_caches(state: Any, cls: type) -> Any:
    if type(state) is not dict:
        return state
    return {k: v for k, v in state.items() if not isinstance(getattr(cls, str(k), None), functools.cached_property)}


def captured_by(function: types.FunctionType) -> list[object]:
    captured: list[object] = [function.__defaults__, function.__kwdefaults__, function.__dict__]
    for cell in function.__closure__ or ():
        try:
            captured.append(cell.cell_contents)
        except ValueError:  # Not assigned yet.
            captured.append(None)
    return captured
