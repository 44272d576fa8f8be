"""A value's whole content at one moment, as something that can be hashed and compared."""

import copyreg
import functools
import logging
import threading
import types
import warnings
from collections.abc import Hashable
from datetime import date, tzinfo
from enum import Enum
from typing import Any

from bounda_core import Aggregate, App, ContextKey, Domain, ManualClock, Service
from bounda_core._model.messages import field_names
from bounda_core._model.values import PLAIN, SCALARS, frozen_fields

_STATELESS = (Enum, tzinfo, types.ModuleType, logging.Logger, Aggregate, ContextKey, Service, Domain)
_WITHOUT_IDENTITY = (type(threading.Lock()), type(threading.RLock()), App, ManualClock)


def fingerprint(value: Any) -> Hashable:
    return Fingerprinter().of(value)


class Fingerprinter:
    """Takes fingerprints. What it cannot see into, it knows by identity and lists in `opaque`.

    With `closures`, it also reads what functions and local classes have captured, which is where fakes keep state.
    """

    def __init__(self, *, closures: bool = False, stop_at: tuple[type, ...] = ()) -> None:
        self.opaque: list[object] = []
        self._closures = closures
        self._stop_at = (*_WITHOUT_IDENTITY, *stop_at)
        # The mutable objects met so far, held so that no id is used again.
        self._seen: dict[int, tuple[int, object]] = {}

    def of(self, value: Any) -> Hashable:
        self._seen.clear()
        return self._take(value)

    def _take(self, value: Any) -> Hashable:
        cls: Any = type(value)
        if cls in PLAIN:
            return value  # type: ignore[no-any-return]
        if cls in SCALARS or isinstance(value, date):
            return cls, repr(value)
        if cls is tuple or (issubclass(cls, tuple) and not cls.__dictoffset__):
            return cls, *map(self._take, value)
        if (getter := frozen_fields(cls)) and not self._closures:
            return cls, *map(self._take, getter(value))
        if isinstance(value, _STATELESS):
            return cls.__name__, value if isinstance(value, Hashable) else repr(value)
        if issubclass(cls, self._stop_at):
            return cls.__name__, None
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
            local = self._closures and "<locals>" in value.__qualname__
            return value.__module__, value.__qualname__, self._take(_class_attributes(value)) if local else None
        if cls is types.FunctionType:
            return value.__code__, self._take(_captured(value)) if self._closures else None
        if cls is types.MethodType:
            return self._take((value.__func__, value.__self__))
        if cls in (types.BuiltinMethodType, types.MethodWrapperType):
            return value.__name__, self._take(value.__self__)
        if cls in (staticmethod, classmethod, property):
            return self._take(value.fget if cls is property else value.__func__)
        if (names := field_names(cls)) is not None:
            extras = getattr(value, "__dict__", None) if self._closures else None
            return self._take((cls, extras, *[getattr(value, name, None) for name in names]))
        try:
            # Pickle's view of an object covers its attributes, its slots and the standard library's containers.
            with warnings.catch_warnings(action="ignore"):
                reduced = copyreg.dispatch_table.get(cls, lambda it: it.__reduce_ex__(4))(value)
        except Exception:
            self.opaque.append(value)
            return "opaque", cls if self._closures else id(value)
        if isinstance(reduced, str):
            return reduced
        extras = getattr(value, "__dict__", None) if self._closures else None
        parts = [_without_caches(part, cls) for part in reduced[1:3]]
        return self._take((cls, extras, *parts, *[list(items or ()) for items in reduced[3:5]]))


def _without_caches(state: Any, cls: type) -> Any:
    if type(state) is not dict:
        return state
    return {k: v for k, v in state.items() if not isinstance(getattr(cls, str(k), None), functools.cached_property)}


def _captured(function: types.FunctionType) -> list[object]:
    captured: list[object] = [function.__defaults__, function.__kwdefaults__, function.__dict__]
    for cell in function.__closure__ or ():
        try:
            captured.append(cell.cell_contents)
        except ValueError:  # Not assigned yet.
            captured.append(None)
    return captured


def _class_attributes(cls: type) -> list[object]:
    descriptors = (types.MemberDescriptorType, types.GetSetDescriptorType)
    return [
        *cls.__bases__,
        *(
            value
            for name, value in vars(cls).items()
            if (name == "__call__" or not name.startswith(("__", "_abc_"))) and not isinstance(value, descriptors)
        ),
    ]
