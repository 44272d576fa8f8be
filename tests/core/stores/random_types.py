"""Random annotations, each with a way to make values of it."""

import dataclasses
import enum
import itertools
import math
import operator
from collections import OrderedDict, abc, deque
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
from typing_extensions import TypeAliasType

T = TypeVar("T")
BERLIN = ZoneInfo("Europe/Berlin")
ZONES = [None, UTC, BERLIN, timezone(timedelta(hours=-3, minutes=-30))]
# An ordinary day, and the days on which Berlin skips and repeats 02:30.
DAYS = [date(2026, 7, 1), date(2026, 3, 29), date(2026, 10, 25)]
TIMES = [time(2, 30, tzinfo=zone, fold=fold) for zone in ZONES for fold in (0, 1)]
Access = enum.Flag("Access", "READ WRITE")

SCALARS = {
    str: ["", "1", "null", "2026-07-01", "$type", "é\x00\ud800"],
    int: [0, 1, -7, 10**30],
    bool: [True, False],
    float: [1.0, -0.5, 1e300, math.inf, math.nan],
    bytes: [b"", b"\x00\xff"],
    Decimal: [Decimal("1"), Decimal("0.10"), Decimal("-1E+3"), Decimal("NaN")],
    UUID: [UUID(int=1), UUID(int=2**127)],
    date: DAYS,
    time: TIMES,
    datetime: [datetime.combine(day, at) for day in DAYS for at in TIMES],
    timedelta: [timedelta(0), timedelta(days=-1, microseconds=1)],
    Path: [Path("a/b")],
    Access: [Access(0), Access.READ, Access.READ | Access.WRITE],
    Literal["a", 2, None]: ["a", 2, None],
}
ENUM_VALUES = ["a", 1, 0.5, None, Decimal("0.19"), (1, "a"), timedelta(days=1), DAYS[0], frozenset({1}), b"x"]


class Kind(NamedTuple):
    annotation: Any
    make: Callable[[], Any]


class Kinds:
    def __init__(self, random):
        self.random = random
        self._numbers = itertools.count()

    def any(self, depth, hashable=False):
        builders = [self._scalar, self._scalar, self._enum]
        if depth:
            builders += [self._collection, self._fixed, self._union, self._union, self._wrapped, self.record]
            builders += [self._generic] + [self._mapping, self._mapping, self._typed_dict] * (not hashable)
        return self.random.choice(builders)(depth - 1, hashable)

    def _name(self):
        return f"Type{next(self._numbers)}"

    def _some(self, kind):
        return [kind.make() for _ in range(self.random.randrange(3))]

    def _several(self, depth, hashable, least=1):
        return [self.any(depth, hashable) for _ in range(self.random.randint(least, 3))]

    def _scalar(self, depth, hashable):
        annotation, values = self.random.choice(list(SCALARS.items()))
        # A NaN is no use as a key, since no lookup finds it.
        values = [value for value in values if value == value or not hashable]
        return Kind(annotation, lambda: self.random.choice(values))

    def _enum(self, depth, hashable):
        cls = enum.Enum(self._name(), dict(zip("ABC", self.random.sample(ENUM_VALUES, 3), strict=True)))
        return Kind(cls, lambda: self.random.choice(list(cls)))

    def _collection(self, depth, hashable):
        choices = [(tuple, tuple), (frozenset, frozenset), (abc.Sequence, tuple), (abc.Set, frozenset)]
        if not hashable:
            choices += [(list, list), (set, set), (deque, deque), (abc.Sequence, list), (abc.MutableSequence, list)]
        origin, cls = self.random.choice(choices)
        item = self.any(depth, hashable or issubclass(cls, abc.Set))
        annotation = tuple[item.annotation, ...] if origin is tuple else origin[item.annotation]
        return Kind(annotation, lambda: cls(self._some(item)))

    def _fixed(self, depth, hashable):
        items = self._several(depth, hashable)
        return Kind(tuple[*(item.annotation for item in items)], lambda: tuple(item.make() for item in items))

    def _mapping(self, depth, hashable):
        origin, cls = self.random.choice([(dict, dict), (Mapping, dict), (OrderedDict, OrderedDict)])
        key, value = self.any(depth, hashable=True), self.any(depth)
        return Kind(origin[key.annotation, value.annotation], lambda: cls({k: value.make() for k in self._some(key)}))

    def _typed_dict(self, depth, hashable):
        item = self.any(depth)
        return Kind(TypedDict(self._name(), {"it": item.annotation}), lambda: {"it": item.make()})

    def _union(self, depth, hashable):
        members = self._several(depth, hashable) + [Kind(None, lambda: None)] * self.random.randrange(2)
        annotation = reduce(operator.or_, [member.annotation for member in members])
        return Kind(annotation, lambda: self.random.choice(members).make())

    def _wrapped(self, depth, hashable):
        inner = self.any(depth, hashable)
        wrappers = [
            Annotated[inner.annotation, object()],
            NewType(self._name(), inner.annotation),
            TypeAliasType(self._name(), inner.annotation),
            TypeAliasType(self._name(), Annotated[T, "note"], type_params=(T,))[inner.annotation],
        ]
        return Kind(self.random.choice(wrappers), inner.make)

    def _generic(self, depth, hashable):
        @attrs.frozen
        class Holder(Generic[T]):
            held: tuple[T, ...]

        Holder.__name__ = self._name()
        item = self.any(depth, hashable)
        return Kind(Holder[item.annotation], lambda: Holder(tuple(self._some(item))))

    def record(self, depth, hashable=False):
        kinds = dict(zip("abc", self._several(depth, hashable), strict=False))
        style = self.random.choice(["attrs", "dataclass", "named tuple"])
        late = {"c"} & kinds.keys() if style != "named tuple" and self.random.random() < 0.5 else set()
        if style == "attrs":
            fields = {name: attrs.field(type=kind.annotation, init=name not in late) for name, kind in kinds.items()}
            cls = attrs.make_class(self._name(), fields, frozen=True)
        elif style == "dataclass":
            fields = [(name, kind.annotation, dataclasses.field(init=name not in late)) for name, kind in kinds.items()]
            cls = dataclasses.make_dataclass(self._name(), fields, frozen=True)
        else:
            cls = NamedTuple(self._name(), [(name, kind.annotation) for name, kind in kinds.items()])

        def make():
            value = cls(**{name: kind.make() for name, kind in kinds.items() if name not in late})
            for name in late:
                object.__setattr__(value, name, kinds[name].make())
            return value

        return Kind(cls, make)


def spelled_out(value):
    """All that can tell two values apart, classes included. It shares no code with the equality under test."""
    if isinstance(value, abc.Set):
        return type(value), sorted(map(spelled_out, value), key=repr)
    if isinstance(value, Mapping):
        return type(value), [(spelled_out(key), spelled_out(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | deque):
        return type(value), list(map(spelled_out, value))
    if attrs.has(type(value)) or dataclasses.is_dataclass(value):
        return type(value), [spelled_out(getattr(value, name, None)) for name in ("a", "b", "c", "held")]
    return repr(value)
