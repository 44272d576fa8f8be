"""For each annotation, how to draw a recipe for a value of it, and how to build the value from a recipe."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum
from functools import partial
from types import NoneType
from typing import Any, Protocol

from typing_extensions import get_type_hints, is_typeddict
from typing_inspection import typing_objects

from bounda_core import Ref
from bounda_core._model.values.annotations import class_of, entries_of, is_union, items_of, underlying, unwrap
from bounda_core._model.values.conformance import spell_annotation
from bounda_core._model.values.masking import is_secret, secret_fields
from bounda_core._model.values.registered import Registered, Types
from bounda_core._model.values.shapes import shape_in
from bounda_story._race.simulation.drawing import Drawer
from bounda_story._race.simulation.recipes import SCALARS, Example, Found, Leaf, Many, Pick, Recipe, Unfit

_EXAMPLES = 200
_LENGTHS = (0, 1, 1, 1, 1, 2, 2, 3)
# Below this depth collections are empty, and None is as likely as a value, so that a recursive type ends.
_DEEP = 4
_TOO_DEEP = 12
_LEFT_OUT = object()

# The values that the run's domain has generated, by their numbers.
LookUp = Callable[[int], object]


class Maker(Protocol):
    def draw(self, drawer: Drawer, depth: int) -> Recipe: ...

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        """Raises Unfit for a recipe of another form, as one that was saved before the class changed may be."""


def _construct(make: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return make(*arguments)
    except Exception as error:
        raise Unfit from error


class Scalar:
    """`convert` makes the field's value from one of the class."""

    def __init__(self, cls: type, field: str, convert: Callable[[Any], Any] | None = None) -> None:
        self._cls = cls
        self._field = field
        self._convert = convert

    def draw(self, drawer: Drawer, depth: int) -> Recipe:
        return drawer.scalar(self._cls, self._field)

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        value = look_up(recipe.number) if isinstance(recipe, Found) else isinstance(recipe, Leaf) and recipe.value
        if type(value) is not self._cls:
            raise Unfit
        return value if self._convert is None else _construct(self._convert, value)


class OneOf:
    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values

    def draw(self, drawer: Drawer, depth: int) -> Recipe:
        return Pick(drawer.random.randrange(len(self._values)))

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        if not isinstance(recipe, Pick) or not 0 <= recipe.index < len(self._values):
            raise Unfit
        return self._values[recipe.index]


class Examples:
    """Of a Hypothesis strategy. They are drawn in one batch for each seed, since one at a time is very slow."""

    def __init__(self, strategy: Any, check: Callable[[Any], Any]) -> None:
        self._strategy = strategy
        self._check = check
        self._batches: dict[int, list[Any]] = {}

    def draw(self, drawer: Drawer, depth: int) -> Recipe:
        return Example(drawer.seed, drawer.random.randrange(len(self._batch(drawer.seed))))

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        if not isinstance(recipe, Example) or not 0 <= recipe.index < len(self._batch(recipe.seed)):
            raise Unfit
        return self._batch(recipe.seed)[recipe.index]

    def _batch(self, seed: int) -> list[Any]:
        if seed not in self._batches:
            # On a thread of its own, since Hypothesis refuses to start inside the user's `@given` test.
            with ThreadPoolExecutor(1) as thread:
                examples = thread.submit(_examples, self._strategy, seed).result()
            self._batches = {seed: [*map(self._check, examples)]}
        return self._batches[seed]


def _examples(strategy: Any, seed: int) -> list[Any]:
    """The simplest first."""
    import hypothesis

    found: list[Any] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(value: Any) -> None:
        found.append(value)

    collect()
    return sorted(found, key=_size)


def _size(value: object) -> tuple[int, str]:
    # An address is another in each process, so a seed would not repeat.
    text = re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    return len(text), text


class Either:
    """One of the members of a union."""

    def __init__(self, members: Sequence[Maker], weights: Sequence[float]) -> None:
        self._members = members
        self._weights = weights

    def draw(self, drawer: Drawer, depth: int) -> Recipe:
        [index] = drawer.random.choices(range(len(self._members)), self._weights if depth < _DEEP else None)
        return Pick(index, self._members[index].draw(drawer, depth))

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        if not isinstance(recipe, Pick) or not 0 <= recipe.index < len(self._members):
            raise Unfit
        return self._members[recipe.index].build(recipe.inner, look_up)


class Parts:
    """`assemble` gets a list with a value of each part."""

    def __init__(self, parts: Sequence[Maker], assemble: Callable[[list[Any]], Any]) -> None:
        self.parts = parts
        self._assemble = assemble

    def draw(self, drawer: Drawer, depth: int) -> Recipe:
        if depth > _TOO_DEEP:
            raise Unfit
        return tuple([part.draw(drawer, depth + 1) for part in self.parts])

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        if not isinstance(recipe, tuple) or len(recipe) != len(self.parts):
            raise Unfit
        values = [part.build(inner, look_up) for part, inner in zip(self.parts, recipe, strict=True)]
        return _construct(self._assemble, values)


class Collection:
    def __init__(self, item: Maker, assemble: Callable[[list[Any]], Any]) -> None:
        self._item = item
        self._assemble = assemble

    def draw(self, drawer: Drawer, depth: int) -> Recipe:
        length = drawer.random.choice(_LENGTHS) if depth < _DEEP else 0
        return Many(tuple([self._item.draw(drawer, depth + 1) for _ in range(length)]))

    def build(self, recipe: Recipe, look_up: LookUp) -> Any:
        if not isinstance(recipe, Many):
            raise Unfit
        return _construct(self._assemble, [self._item.build(item, look_up) for item in recipe.items])


def _constant(value: object) -> Maker:
    return Parts((), lambda _: value)


def _optional(maker: Maker, otherwise: object) -> Maker:
    return Either([_constant(otherwise), maker], [1, 3])


class CannotMake(Exception):
    """`path` is that of the field, as in `Order.lines.price`."""

    def __init__(self, path: str, annotation: Any) -> None:
        self.path = path
        self.spelled = spell_annotation(annotation)


class Makers:
    """`given` has a maker for each key of `values`, and `used` gathers those keys that something has matched."""

    def __init__(self, given: Mapping[Any, Maker], types: Types) -> None:
        self._given = given
        self._types = types
        # For each class with fields, its maker and the keys that those fields have matched.
        self._records: dict[Any, tuple[Maker, list[Any]]] = {}
        self.used: list[Any] = []
        # The names of the fields that a counterexample masks.
        self.secret_fields: set[str] = set()

    def given_for(self, key: Any) -> Maker | None:
        # By equality, since an annotation need not be hashable.
        for other, maker in self._given.items():
            if other == key:
                self.used.append(other)
                return maker
        return None

    def of(self, annotation: Any, field: str, path: str) -> Maker:
        """What `values` says for the annotation comes first, also for one that a NewType or an alias stands for."""
        for form in (annotation, unwrap(annotation), underlying(annotation)):
            if maker := self.given_for(form):
                return maker
        annotation = underlying(annotation)
        cls = class_of(annotation)
        arguments = typing.get_args(annotation)
        if is_union(annotation):
            members = [self.of(member, field, path) for member in arguments if member is not NoneType]
            either = members[0] if len(members) == 1 else Either(members, [1] * len(members))
            return _optional(either, None) if NoneType in arguments else either
        if typing_objects.is_literal(cls):
            return OneOf(arguments)
        if not isinstance(cls, type) or cls is Ref:
            raise CannotMake(path, annotation)
        if is_typeddict(cls):
            fields = [
                (name, hint, name in vars(cls)["__required_keys__"]) for name, hint in get_type_hints(cls).items()
            ]
            return self._record(cls, dict, fields, path)
        if shape := shape_in(annotation):
            self.secret_fields.update(secret_fields(cls))
            fields = [(it.name, shape.annotation(it, annotation), it.required) for it in shape.fields if it.argument]
            return self._record(annotation, shape.build, fields, path)
        if items := items_of(annotation):
            makers = [self.of(item, field, path) for item in items.annotations]
            return Parts(makers, items.cls) if items.fixed else Collection(makers[0], items.cls)
        if entries := entries_of(annotation):
            entry = Parts([self.of(entries.key, field, path), self.of(entries.value, field, path)], tuple)
            return Collection(entry, lambda pairs: entries.build(dict(pairs)))
        return self._plain(cls, field, path)

    def _plain(self, cls: type, field: str, path: str) -> Maker:
        if cls is NoneType:
            return _constant(None)
        if cls is bool:
            return OneOf([False, True])
        if issubclass(cls, Enum) and len(cls):
            return OneOf(list(cls))
        if cls in SCALARS:
            return Scalar(cls, field)
        if cls is bytes:
            return Scalar(str, field, str.encode)
        for base in (str, int, float):
            if issubclass(cls, base):
                return Scalar(base, field, cls)
        # Such as pydantic's SecretStr and EmailStr, which are read from text.
        entry = self._types.find(cls)
        example = entry and _read_from_text(entry)
        if entry is None or example is None:
            raise CannotMake(path, cls)
        if is_secret(example):
            self.secret_fields.add(field)
        return Scalar(str, field, entry.from_json)

    def _record(self, key: Any, make: Callable[..., Any], fields: list[tuple[str, Any, bool]], path: str) -> Maker:
        """Each field is a name, an annotation, and whether it is required."""
        if key in self._records:
            known, matched = self._records[key]
            self.used += matched
            return known
        times_used = len(self.used)
        record = Parts((), partial(_build, make, [name for name, _, _ in fields]))
        # It is listed before its parts are made, since one of them may be of this very class.
        self._records[key] = record, []
        record.parts = [self._field(*field, path) for field in fields]
        self._records[key] = record, self.used[times_used:]
        return record

    def _field(self, name: str, annotation: Any, is_required: bool, path: str) -> Maker:
        if maker := self.given_for(name):
            return maker
        times_used = len(self.used)
        finished = self._records.copy()
        try:
            maker = self.of(annotation, name, f"{path}.{name}")
        except CannotMake:
            # With its default, what `values` lists for a part of it would never be sent.
            if is_required or len(self.used) > times_used:
                raise
            self._records = finished
            return _constant(_LEFT_OUT)
        # A default may be a value that `values` does not list.
        return maker if is_required or len(self.used) > times_used else _optional(maker, _LEFT_OUT)


def _read_from_text(entry: Registered) -> object | None:
    """An example, if the type is stored as text. A class that keeps whatever it is given may well expect a number."""
    for text in ("text-1", "text-1@example.com"):
        with suppress(Exception):
            example: object = entry.from_json(text)
            if isinstance(entry.to_json(example), str) and (is_secret(example) or _wants_text(entry.from_json)):
                return example
    return None


def _wants_text(read: Callable[[Any], object]) -> bool:
    try:
        read(1)
    except Exception:
        return True
    first, *_ = inspect.signature(read).parameters.values()
    return first.annotation in (str, "str")


def _build(make: Callable[[dict[str, Any]], Any], names: list[str], values: list[Any]) -> Any:
    return make({name: value for name, value in zip(names, values, strict=True) if value is not _LEFT_OUT})
