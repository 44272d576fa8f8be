"""Random types as plain trees, random edits to them, and what it means for a value to have been kept."""

import dataclasses
import enum
import operator
from collections import abc
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid4

import attrs
import pydantic

SCALARS = {
    str: ["", "text", "1", "inf", "2026-07-01", "2026-07-01T00:00:00+00:00", str(UUID(int=1)), "a", "b", "c"],
    int: [0, 1, 2, 3, -7, 10**12, 2**53 + 1],
    bool: [True, False],
    float: [1.0, -0.5, 0.1, float("inf")],
    Decimal: [Decimal("1"), Decimal("0.10"), Decimal("0.12345678901234567890123")],
    UUID: [UUID(int=1)],
    date: [date(2026, 7, 1)],
    datetime: [datetime(2026, 7, 1, 12, 30, tzinfo=UTC)],
    timedelta: [timedelta(days=1, seconds=5)],
}
REQUIRED, FIXED, VARYING = "required", "fixed", "varying"
STYLES = ["attrs", "dataclass", "pydantic"]


class Draft(NamedTuple):
    kind: str
    # A scalar's class, a collection's origin, the values of a choice, or the name and the style of a record.
    detail: Any = None
    parts: tuple["Draft", ...] = ()
    # For each part of a record, its name and its default.
    fields: tuple[tuple[str, str], ...] = ()


def scalar(random):
    return Draft("scalar", random.choice(list(SCALARS)))


def draw(random, depth):
    kind = random.choice(
        ["scalar", "scalar", "choice"] + ["many", "dict", "optional", "union", "record", "pair"] * (depth > 0)
    )
    if kind == "choice":
        return Draft(random.choice(["enum", "literal"]), tuple(random.sample(random.choice(["abc", [1, 2, 3]]), 2)))
    if kind == "many":
        origin = random.choice([list, tuple, abc.Sequence, frozenset])
        return Draft(kind, origin, (scalar(random) if origin is frozenset else draw(random, depth - 1),))
    if kind == "dict":
        return Draft(kind, None, (Draft("scalar", random.choice([str, int, date])), draw(random, depth - 1)))
    if kind in ("optional", "pair"):
        return Draft(kind, None, tuple(draw(random, depth - 1) for _ in range(1 + (kind == "pair"))))
    if kind == "union":
        return Draft(kind, None, (scalar(random), record(random, depth - 1)))
    return record(random, depth - 1) if kind == "record" else scalar(random)


def record(random, depth, name=None):
    names = random.sample("wxyz", random.randint(1, 2))
    fields = tuple((name, REQUIRED) for name in names)
    detail = name or f"Record{random.randrange(10**6)}", random.choice(STYLES)
    return Draft("record", detail, tuple(draw(random, depth) for _ in names), fields)


def edit(random, draft, top=False):
    """One change that a developer might make, somewhere inside."""
    if draft.parts and draft.detail is not frozenset and random.random() < 0.6:
        at = len(draft.parts) - 1 if draft.kind == "dict" else random.randrange(len(draft.parts))
        return draft._replace(parts=(*draft.parts[:at], edit(random, draft.parts[at]), *draft.parts[at + 1 :]))
    if not top and (draft.kind == "scalar" or random.random() < 0.3):
        other = random.choice([scalar(random), record(random, 0)])
        wrapped = [Draft("optional", None, (draft,)), Draft("union", None, (draft, other))]
        return random.choice([scalar(random), scalar(random), draw(random, 1), *wrapped])
    if draft.kind == "record":
        return _edit_record(random, draft)
    if draft.kind in ("enum", "literal"):
        [spare, *_] = [
            it for it in ("abcdef" if str in map(type, draft.detail) else range(1, 7)) if it not in draft.detail
        ]
        values = random.choice(
            [(*draft.detail, spare), draft.detail[:-1] or (spare,), draft.detail[::-1], draft.detail]
        )
        return Draft(random.choice(["enum", "literal"]), values)
    if draft.kind == "many":
        hashable = draft.parts[0].kind == "scalar"
        return draft._replace(detail=random.choice([list, tuple, abc.Sequence] + [frozenset] * hashable))
    if draft.kind == "dict":
        return draft._replace(parts=(Draft("scalar", random.choice([str, int, date])), draft.parts[1]))
    if draft.kind == "union":
        return random.choice([draft.parts[0], draft._replace(parts=(*draft.parts, scalar(random)))])
    return draft.parts[0] if draft.kind == "optional" else Draft("many", tuple, draft.parts[:1])


def _edit_record(random, draft):
    others = draft.fields[1:]
    spare = next(it for it in "abcdefgh" if it not in dict(draft.fields))
    default = random.choice([REQUIRED, FIXED, FIXED, VARYING])
    new = Draft("scalar", UUID) if default == VARYING else scalar(random)
    choices = [
        draft._replace(fields=(*draft.fields, (spare, default)), parts=(*draft.parts, new)),
        draft._replace(fields=(*draft.fields, (spare, default)), parts=(*draft.parts, new)),
        draft._replace(fields=((spare, REQUIRED), *others)),
        draft._replace(fields=tuple((name, REQUIRED) for name, _ in draft.fields)),
        draft._replace(fields=draft.fields[::-1], parts=draft.parts[::-1]),
        draft._replace(detail=(draft.detail[0], random.choice(STYLES))),
        draft._replace(detail=(f"{draft.detail[0]}New", draft.detail[1])),
    ]
    return random.choice(choices + [draft._replace(fields=tuple(others), parts=draft.parts[1:])] * bool(others))


class Built(NamedTuple):
    annotation: Any
    # Enough values that each member, each scalar and each shape of a collection is among them.
    values: list[Any]


def build(draft, bases=()):
    kind, parts = draft.kind, [build(part) for part in draft.parts]
    if kind == "scalar":
        return Built(draft.detail, SCALARS[draft.detail])
    if kind == "literal":
        return Built(Literal[draft.detail], list(draft.detail))
    if kind == "enum":
        cls = enum.Enum("Choice", dict(zip("ABCDEF", draft.detail, strict=False)))
        return Built(cls, list(cls))
    if kind == "many":
        (item, values), origin = parts[0], draft.detail
        classes = [tuple, list] if origin is abc.Sequence else [origin]
        groups = [[], values[:1] * 2, values, values[::-1]]
        return Built(
            tuple[item, ...] if origin is tuple else origin[item], [cls(it) for cls in classes for it in groups]
        )
    if kind == "dict":
        key, item = parts
        entries = [{it: value} for it, value in _side_by_side(parts)]
        return Built(dict[key.annotation, item.annotation], [{}, *entries])
    if kind == "pair":
        return Built(tuple[*(part.annotation for part in parts)], _side_by_side(parts))
    if kind in ("optional", "union"):
        parts += [Built(None, [None])] * (kind == "optional")
        return Built(reduce(operator.or_, [part.annotation for part in parts]), [v for it in parts for v in it.values])
    cls = _make_class(draft, parts, bases)
    names = [name for name, _ in draft.fields]
    make = cls.model_construct if draft.detail[1] == "pydantic" else cls
    return Built(cls, [make(**dict(zip(names, values, strict=True))) for values in _side_by_side(parts)])


def _side_by_side(parts):
    count = max(len(part.values) for part in parts)
    return [tuple(part.values[n % len(part.values)] for part in parts) for n in range(count)]


def _make_class(draft, parts, bases):
    (name, style), fields = draft.detail, {}
    for (field, default), part in zip(draft.fields, parts, strict=True):
        factory = uuid4 if default == VARYING else lambda value=part.values[0]: value
        fields[field] = part.annotation, None if default == REQUIRED else factory
    if style == "attrs":
        made = {field: attrs.field(type=it, factory=factory, kw_only=True) for field, (it, factory) in fields.items()}
        return attrs.make_class(name, made, bases or (object,), frozen=True)
    if style == "dataclass":
        listed = [
            (f, it, dataclasses.field(default_factory=by or dataclasses.MISSING)) for f, (it, by) in fields.items()
        ]
        return dataclasses.make_dataclass(name, listed, bases=bases, frozen=True, kw_only=True)
    made = {field: (it, pydantic.Field(default_factory=by) if by else ...) for field, (it, by) in fields.items()}
    return pydantic.create_model(name, __base__=(*bases, _Model), **made)


class _Model(pydantic.BaseModel, frozen=True, strict=True, arbitrary_types_allowed=True, allow_inf_nan=True):
    pass


def _fields(value):
    if isinstance(value, pydantic.BaseModel):
        return dict(value)
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    return vars(value) if dataclasses.is_dataclass(value) else None


def is_kept(old, new):
    """Whether `new` says all that `old` did. It shares no code with the lock."""
    if isinstance(old, enum.Enum) and isinstance(new, enum.Enum):
        return old.value == new.value and type(new).__members__.get(old.name, new) is new
    old, new = (it.value if isinstance(it, enum.Enum) else it for it in (old, new))
    if (before := _fields(old)) is not None:
        after = _fields(new)
        return after is not None and all(name in after and is_kept(it, after[name]) for name, it in before.items())
    if isinstance(old, abc.Set):
        sized = isinstance(new, list | tuple | abc.Set) and len(old) == len(new)
        return sized and all(any(is_kept(one, other) for other in new) for one in old)
    if isinstance(old, list | tuple):
        return isinstance(new, list | tuple) and len(old) == len(new) and all(map(is_kept, old, new))
    if isinstance(old, dict):
        return isinstance(new, dict) and is_kept(list(old.items()), list(new.items()))
    if isinstance(old, date | Decimal | UUID) and isinstance(new, str):
        return new == (old.isoformat() if isinstance(old, date) else str(old))
    if type(old) is date and type(new) is datetime:
        return new.date() == old
    return Decimal(str(old)) == new if (type(old), type(new)) == (float, Decimal) else old == new
