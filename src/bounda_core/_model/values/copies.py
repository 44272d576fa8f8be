"""Users' values: whether they can change, and copies that nobody else holds.

An annotation may say `tuple` of a field that holds a list, so only the value itself can tell whether it can change.
What is known once for each class is where to look.
"""

import copy
import functools
import re
import types
from array import array
from collections import deque
from collections.abc import Collection, Iterable, MappingView, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from itertools import chain, compress, count
from operator import attrgetter, is_, is_not
from typing import Any, TypeVar
from uuid import UUID

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.messages import Command, Event, Rejection, fresh
from bounda_core._model.recorded import Recorded
from bounda_core._model.values.equality import has_own_equality, same_value
from bounda_core._model.values.shapes import Shape, shape_of

T = TypeVar("T")

# Equal only to values of their own class.
PLAIN = frozenset({str, int, types.NoneType, bytes, UUID, timedelta, date, Ref})
SCALARS = PLAIN | {bool, float, complex, Decimal, datetime, time}

_CONSTANTS = (*SCALARS, Enum, range, tzinfo, re.Pattern)
# Named by module, so that nothing has to be imported to know them.
_MODULES_OF_CONSTANTS = ("pathlib", "fractions", "ipaddress", "pydantic.networks")
# They have no state of the kind that a copy could protect.
_CODE = (type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.ModuleType)
# From this many items on, it is quicker to look at a collection field by field than item by item.
_MANY = 12


@functools.lru_cache(maxsize=4096)
def frozen_fields(cls: Any) -> tuple[str, ...] | None:
    """The names of the fields of a frozen class; None for any other class."""
    shape = shape_of(cls)
    if shape is None or cls in PLAIN or not shape.frozen or (shape.positional and cls.__dictoffset__):
        return None
    return shape.names


@functools.lru_cache(maxsize=4096)
def _fixed_parts(cls: Any) -> tuple[str, ...] | None:
    """The names of all that an instance holds, if none can be given another value. A scalar holds nothing."""
    if issubclass(cls, _CONSTANTS) or str(cls.__module__).startswith(_MODULES_OF_CONSTANTS):
        return ()
    shape = shape_of(cls)
    names = frozen_fields(cls)
    if shape is None or names is None or shape.is_open or shape.has_private_attributes:
        return None
    return None if shape.derives and cls.__dictoffset__ else names


def is_flat(value: Any) -> bool:
    """Whether it is a scalar, or a frozen record of scalars, as most values are. It takes no longer for a large one."""
    names = _fixed_parts(value.__class__)
    if names is None:
        return False
    for name in names:  # noqa: SIM110 - every command comes through here
        if type(getattr(value, name, value)) not in SCALARS:
            return False
    return True


def is_immutable(value: Any) -> bool:
    """True only if nothing inside can change."""
    cls = value.__class__
    try:
        names = _fixed_parts(cls)
        if names is None:
            return (cls is tuple or cls is frozenset) and _are_immutable(value)
        for name in names:
            if type(item := getattr(value, name)) not in SCALARS and not is_immutable(item):
                return False
    except (AttributeError, RecursionError):  # A field is not set yet, or the value is too deep to tell.
        return False
    return True


def _are_immutable(items: Collection[Any]) -> bool:
    if len(items) < _MANY:
        for item in items:  # noqa: SIM110 - every command comes through here
            if type(item) not in SCALARS and not is_immutable(item):
                return False
        return True
    classes = set(map(type, items))
    for cls in classes - SCALARS:
        alike: Collection[Any] = items if len(classes) == 1 else [item for item in items if type(item) is cls]
        if cls is tuple or cls is frozenset:
            # Each once, since a value that holds one large tuple many times is small until it is spelled out.
            distinct = dict(zip(map(id, alike), alike, strict=True))
            columns: Iterable[Iterable[Any]] = [chain.from_iterable(distinct.values())]
        elif (names := _fixed_parts(cls)) is not None:
            columns = [map(attrgetter(name), alike) for name in names]
        else:
            return False
        try:
            if not all(_are_immutable([*column]) for column in columns):
                return False
        except AttributeError:  # A field is not set yet.
            return False
    return True


def detached(value: T) -> T:
    """An equal value, such that a change to either misses the other. What cannot change is not copied."""
    # This is `is_flat`, spelled out because a command comes through here several times.
    cls: Any = value.__class__
    names = _fixed_parts(cls)
    if names is None:
        return Copier().copy(value)
    for name in names:
        if type(getattr(value, name, value)) not in SCALARS:
            return value if is_immutable(value) else Copier().copy(value)
    return value


def detached_record(recorded: Recorded[T]) -> Recorded[T]:
    """For one handler or caller, since the runtime gives the same envelope to each in turn."""
    if is_immutable(recorded.event):
        return recorded
    twin = copy.copy(recorded)
    object.__setattr__(twin, "event", Copier().copy(recorded.event))
    return twin


class Copier:
    """Makes one copy. Parts that were one object are one object in the copy.

    An object that is equal only to itself is shared, since its copy would be another thing, unless it is of the class
    `also`. So is one that refuses to be copied.
    """

    __slots__ = ("_also", "_twins", "has_shared")

    def __init__(self, also: type | None = None) -> None:
        self._also = also
        # By the id of the original, which is kept too, so that no id is used again.
        self._twins: dict[int, tuple[Any, Any]] = {}
        # Whether the copy shares something that might change.
        self.has_shared = False

    def copy(self, value: T) -> T:
        try:
            return self._copy(value)  # type: ignore[no-any-return]
        except RecursionError:  # It is too deep for any store.
            return self._share(value)

    def copy_new_parts(self, value: T, before: object) -> T:
        """Like `copy`, but what the value has kept of `before`, in the same place, is not even looked at."""
        try:
            return self._copy_new_parts(value, before)  # type: ignore[no-any-return]
        except RecursionError:
            return self._share(value)

    def _share(self, value: T) -> T:
        self.has_shared = True
        return value

    def _note(self, value: Any, twin: T) -> T:
        """Before the twin is filled, since a value may hold itself."""
        self._twins[id(value)] = value, twin
        return twin

    def _copy(self, value: Any) -> Any:
        cls = type(value)
        if cls in SCALARS:
            return value
        if known := self._twins.get(id(value)):
            return known[1]
        if cls is list or cls is dict:
            twin = self._note(value, value.copy())
            self._copy_items(twin)
            return twin
        if cls is tuple or cls is frozenset:
            if _are_immutable(value):
                return value
            items = [*map(self._copy, value)]
            return value if all(map(is_, items, value)) else cls(items)
        if cls is types.MappingProxyType:
            return cls(self._copy(dict(value)))
        if is_immutable(value) or cls is object or isinstance(value, _CODE):
            return value
        if isinstance(value, MappingView):  # Its copy would show the same mapping.
            return self._share(value)
        # Messages are compared by their fields, whatever their class says.
        if not (has_own_equality(cls) or isinstance(value, (Command, Event, self._also or Event))):
            return self._share(value)
        shape = shape_of(cls)
        if shape and shape.frozen and not (shape.is_open or shape.has_private_attributes):
            return self._copy_frozen(value, shape)
        return self._copy_object(value, shape)

    def _copy_frozen(self, value: Any, shape: Shape) -> Any:
        parts = shape.values(value)
        if shape.derives:
            parts |= getattr(value, "__dict__", {})
        changed = {name: twin for name, part in parts.items() if (twin := self._copy(part)) is not part}
        return self._with(value, shape, changed) if changed else value

    def _with(self, value: Any, shape: Shape, parts: dict[str, Any]) -> Any:
        twin = shape.copy(value, parts)
        if twin is value:
            return self._share(value)
        # An exception also holds its fields in `args`.
        return fresh(twin) if isinstance(twin, Rejection) else twin

    def _copy_object(self, value: Any, shape: Shape | None) -> Any:
        """Keeps the class and its settings, such as a default factory or a greatest length."""
        try:
            twin = copy.copy(value)
        except RecursionError:
            raise
        except Exception:  # Read-only containers refuse to be filled, and handles to be copied.
            return self._share(value)
        # A class that gives itself as its copy says that it cannot change.
        if twin is value:
            return value
        self._note(value, twin)
        self._copy_items(twin)
        attributes, slots = _attributes(twin)
        if attributes is not getattr(value, "__dict__", None):
            attributes.update({name: self._copy(part) for name, part in attributes.items()})
        for name, part in slots.items():
            object.__setattr__(twin, name, self._copy(part))
        is_known = shape or isinstance(value, _CONTAINERS) or not has_own_equality(type(value))
        return twin if is_known or _may_be_same(value, twin) else self._note(value, self._share(value))

    def _copy_items(self, twin: Any) -> None:
        # A subclass may give assignment a meaning of its own, so the items are replaced beneath it.
        if isinstance(twin, dict) and not _are_immutable(dict.values(twin)):
            dict.update(twin, {key: self._copy(item) for key, item in dict.items(twin)})
        elif isinstance(twin, list) and not _are_immutable(twin):
            list.__setitem__(twin, slice(None), [*map(self._copy, list.__iter__(twin))])
        elif isinstance(twin, deque) and not _are_immutable(twin):
            items = [*map(self._copy, twin)]
            deque.clear(twin)
            deque.extend(twin, items)

    def _copy_new_parts(self, value: Any, before: Any) -> Any:
        cls = type(value)
        if value is before or cls in SCALARS:
            return value
        if cls is not type(before):
            return self._copy(value)
        if names := _fixed_parts(value.__class__):
            changed = {}
            for name in names:
                if type(part := getattr(value, name, None)) not in SCALARS:
                    twin = self._copy_new_parts(part, getattr(before, name, None))
                    if twin is not part:
                        changed[name] = twin
            shape = shape_of(value.__class__) if changed else None
            return self._with(value, shape, changed) if shape else value
        if cls is dict:
            twin = value.copy()
            for key in compress(value, map(is_not, value.values(), map(before.get, value))):
                twin[key] = self._copy_new_parts(value[key], before.get(key))
            return twin
        if cls is list or cls is tuple:
            return self._copy_new_items(value, before)
        return self._copy(value)

    def _copy_new_items(self, value: Sequence[Any], before: Sequence[Any]) -> Any:
        places = [*compress(count(), map(is_not, value, before)), *range(len(before), len(value))]
        if _are_immutable([*map(value.__getitem__, places)]):
            return value[:]  # A tuple gives itself.
        items = list(value)
        for place in places:
            items[place] = self._copy(value[place])
        return items if type(value) is list else tuple(items)


_CONTAINERS = (dict, list, set, deque, bytearray, array)


def _attributes(value: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The instance's own dict, and the values of its slots."""
    state: Any = object.__getstate__(value)
    return getattr(value, "__dict__", {}), state[1] if isinstance(state, tuple) else {}


def _may_be_same(value: object, twin: object) -> bool:
    try:
        return same_value(value, twin)
    except Exception:  # The `==` of an array gives no plain yes or no.
        return True


def is_untouched(twin: Any, original: Any) -> bool:
    """True only if nothing has been done to this copy. `==` would miss a new order of keys, or True in place of 1."""
    try:
        return _is_untouched(twin, original)
    except RecursionError:
        return False


def _is_untouched(twin: Any, original: Any) -> bool:
    if twin is original:
        return True
    if type(twin) is not type(original) or type(twin) in SCALARS:
        return False
    ours = _parts(twin)
    theirs = _parts(original)
    if len(ours) != len(theirs) or not all(map(_is_untouched, ours, theirs)):
        return False
    # An object of any other class may hold more than its attributes, as an array does.
    return type(twin) in _SEEN_WHOLE or shape_of(type(twin)) is not None or (twin == original) is True


_SEEN_WHOLE = (list, tuple, set, frozenset, deque, dict, types.MappingProxyType)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict | types.MappingProxyType):
        return [*value, *value.values()]
    if isinstance(value, _SEEN_WHOLE):
        return [*value]
    attributes, slots = _attributes(value)
    return [*attributes.values(), *slots.values()]
