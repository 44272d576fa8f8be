"""Whether two values are the same: `==`, mended where it misleads.

`==` calls two times equal that are an hour apart, if they differ only in `fold`. It calls a NaN unequal to its own
copy, and a time in a repeated or skipped hour unequal to that instant in any other zone. The left value is always on
the left of `==`, so it may be a wildcard, or hold some.
"""

import cmath
import json
import types
from collections import OrderedDict
from collections.abc import Callable, Collection, ItemsView, Iterable, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any
from uuid import UUID

from bounda_core._model.values.shapes import field_names, shape_of

Pairs = Iterable[tuple[Any, Any]]
# `same_message`, `same_value` or `same_throughout`.
Same = Callable[[Any, Any], bool]

# For these `==` is the whole truth.
_EXACT = frozenset({str, int, bool, types.NoneType, bytes, UUID, timedelta, date})
# For these it is the truth when it says yes.
_WITHOUT_TIMES = _EXACT | {float, Decimal}
_TIMES = (datetime, time)


def same_message(left: object, right: object) -> bool:
    """Same class and every field the same. A class's own `__eq__` may skip fields."""
    cls = left.__class__
    if cls is not right.__class__:
        return False
    for name in field_names(cls) or ():
        ours = getattr(left, name, None)
        theirs = getattr(right, name, None)
        if not (ours is theirs or (ours == theirs if type(ours) in _EXACT else same_value(ours, theirs))):
            return False
    return True


def same_value(left: Any, right: Any) -> bool:
    if left is right:
        return True
    cls = type(left)
    if cls in _TIMES and cls is type(right) and left.tzinfo is right.tzinfo:
        return bool(left == right and left.fold == right.fold)
    if _equal(left, right):
        return cls in _WITHOUT_TIMES or _is_plainly_timeless(left) or not _hides_a_difference(left, right, set())
    return _only_seems_to_differ(left, right, set())


def same_throughout(left: Any, right: Any) -> bool:
    """As `same_value`, but at every depth each field counts, even one that its class leaves out of `==`."""
    if left is right:
        return True
    cls = left.__class__
    if cls is right.__class__ and (names := field_names(cls)) is not None:
        return all(same_throughout(getattr(left, name, None), getattr(right, name, None)) for name in names)
    if not same_value(left, right):
        return False
    items = _pairs(left, right) if isinstance(left, Collection) else None
    return all(same_throughout(ours, theirs) for ours, theirs in items or ())


def has_own_equality(cls: Any) -> bool:
    """False if an instance is equal only to itself."""
    return cls.__eq__ is not object.__eq__


def _equal(left: Any, right: Any) -> bool:
    try:
        return left is right or bool(left == right)
    except InvalidOperation:  # A signalling NaN refuses to be compared.
        return False


def _is_plainly_timeless(value: Any) -> bool:
    """A quick look at the commonest fields: a flat record or sequence, or a sequence of flat records."""
    for item in value if type(value) in (tuple, list) else (value,):
        if type(item) not in _WITHOUT_TIMES:
            names = field_names(item.__class__)
            if not names:
                return False
            for name in names:
                if type(getattr(item, name, None)) not in _WITHOUT_TIMES:
                    return False
    return True


def _hides_a_difference(left: Any, right: Any, seen: set[tuple[int, int]]) -> bool:
    """For two values that are `==`."""
    if isinstance(left, _TIMES):
        return isinstance(right, _TIMES) and _times_differ(left, right)
    if type(left) in (tuple, list) and _WITHOUT_TIMES.issuperset(map(type, left)):
        return False
    if (key := (id(left), id(right))) in seen:
        return False
    seen.add(key)
    for ours, theirs in _pairs(left, right) or ():
        if ours is not theirs and type(ours) not in _WITHOUT_TIMES and _hides_a_difference(ours, theirs, seen):
            return True
    seen.remove(key)
    return False


def _times_differ(left: Any, right: Any) -> bool:
    if left.tzinfo is right.tzinfo:
        return bool(left.fold != right.fold)
    same_zone = left.tzinfo == right.tzinfo or str(left.tzinfo) == str(right.tzinfo)
    # With no date a zone has no offset, and `==` then passes over it.
    return bool(left.fold != right.fold) if same_zone else left.utcoffset() is None


def _only_seems_to_differ(left: Any, right: Any, seen: set[tuple[int, int]]) -> bool:
    """For two values that are not `==`."""
    if _is_nan(left):
        return _is_nan(right)
    if isinstance(left, datetime) and isinstance(right, datetime):
        aware = left.utcoffset() is not None and right.utcoffset() is not None
        return aware and left - right == timedelta(0)
    if (key := (id(left), id(right))) in seen:
        return False
    # Unless a part explains it, the class has a reason of its own to tell the two apart.
    explained = False
    for ours, theirs in _pairs(left, right) or ():
        if not _equal(ours, theirs):
            explained = _only_seems_to_differ(ours, theirs, seen | {key})
            if not explained:
                return False
        elif ours is not theirs and _hides_a_difference(ours, theirs, set()):
            return False
    return explained


def _is_nan(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | complex) and cmath.isnan(value)


def _pairs(left: Any, right: Any) -> Pairs | None:
    """The parts of two values, side by side. None if they have none, or are not built alike."""
    return _pairing(left.__class__, right.__class__)(left, right)


@lru_cache(maxsize=4096)
def _pairing(left: type, right: type) -> Callable[[Any, Any], Pairs | None]:
    def both(base: Any) -> bool:
        return issubclass(left, base) and issubclass(right, base)

    if left is right and (shape := shape_of(left)):
        names = [field.name for field in shape.fields if field.compared]
        return lambda ours, theirs: [(getattr(ours, name, None), getattr(theirs, name, None)) for name in names]
    if both(OrderedDict):
        return lambda ours, theirs: _in_order(ours.items(), theirs.items())
    if both(Mapping):
        return _by_key
    if both(Set):
        return _by_member
    if both(tuple) or both(list) or (left is right and both(Sequence) and not both(str | bytes | bytearray | range)):
        return _in_order
    if left is right and left.__dictoffset__ and has_own_equality(left):
        return lambda ours, theirs: _by_key(vars(ours), vars(theirs))
    return lambda ours, theirs: None


def _in_order(left: Collection[Any], right: Collection[Any]) -> Pairs | None:
    return zip(left, right, strict=True) if len(left) == len(right) else None


def _by_member(left: Collection[Any], right: Collection[Any]) -> list[tuple[Any, Any]] | None:
    if len(left) != len(right):
        return None
    try:
        unpaired = {member: member for member in right}
    except TypeError:  # The items of a dict are a set whose members need not be hashable.
        return [(dict(left), dict(right))] if isinstance(left, ItemsView) and isinstance(right, ItemsView) else None
    strays = [member for member in left if member not in unpaired]
    pairs = [(member, unpaired.pop(member)) for member in left if member in unpaired]
    for stray in strays:  # No lookup finds a NaN.
        partners = [member for member in unpaired if same_value(stray, member)]
        if not partners:
            return None
        pairs.append((stray, unpaired.pop(partners[0])))
    return pairs


def _by_key(left: Mapping[Any, Any], right: Mapping[Any, Any]) -> Pairs | None:
    if _EXACT.issuperset(map(type, left)):
        return [(value, right[key]) for key, value in left.items()] if left.keys() == right.keys() else None
    keys = _by_member(left, right)
    return None if keys is None else [*keys, *((left[ours], right[theirs]) for ours, theirs in keys)]


def text_of(data: Any) -> str:
    """Equal only for equal JSON, which `==` is not, since 1 is equal to True."""
    return json.dumps(data, sort_keys=True)
