"""A made-up value as plain data, from which any run can build it.

Moves hold recipes and not values, so that one can be made simpler without knowing its class, be saved as JSON, and name
an id that is another in each run. A tuple of recipes is one too: of a value's fields.
"""

from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID

from attrs import frozen

T = TypeVar("T")


@frozen
class Leaf:
    """A value of one of the `SCALARS`, for a field of this name, or for the id of this aggregate."""

    value: Any
    field: str


@frozen
class Found:
    """The value of this number, among those that the run's domain has generated."""

    number: int


@frozen
class Pick:
    """One of several alternatives, of which the first is the simplest, with a recipe if it needs one."""

    index: int
    inner: "Recipe" = ()


@frozen
class Example:
    """One of the examples that a Hypothesis strategy gives for a seed. The first is the simplest."""

    seed: int
    index: int


@frozen
class Many:
    items: tuple["Recipe", ...]


Recipe = Leaf | Found | Pick | Example | Many | tuple[Any, ...]


@frozen
class Send:
    """What a move sends: a command of this class of the simulation's `commands`, by its number."""

    maker: int
    # Of the id, the command and the context.
    recipe: Recipe


class Unfit(Exception):
    """A recipe gives no value. If a validator refused it, that error is the cause."""


# Each class, with how its values are saved and read back. A class comes before its base.
SCALARS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    str: (str, str),
    int: (int, int),
    float: (float, float),
    Decimal: (str, Decimal),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda value: value // timedelta.resolution, lambda count: count * timedelta.resolution),
    UUID: (str, UUID),
}
_BY_NAME = {cls.__name__: cls for cls in SCALARS}


def parts_of(recipe: Recipe) -> Iterator[Recipe]:
    """Itself, and all that is in it."""
    yield recipe
    for part in _children(recipe):
        yield from parts_of(part)


def _children(recipe: Recipe) -> tuple[Recipe, ...]:
    if isinstance(recipe, Pick):
        return (recipe.inner,)
    if isinstance(recipe, Many):
        return recipe.items
    return recipe if isinstance(recipe, tuple) else ()


def _with_children(recipe: Recipe, children: tuple[Recipe, ...]) -> Recipe:
    if isinstance(recipe, Pick):
        return Pick(recipe.index, *children)
    if isinstance(recipe, Many):
        return Many(children)
    return children if isinstance(recipe, tuple) else recipe


def with_each(cls: type[T], recipe: Recipe, change: Callable[[T], Recipe]) -> Recipe:
    """With every part of this class changed."""
    if isinstance(recipe, cls):
        return change(recipe)
    return _with_children(recipe, tuple(with_each(cls, child, change) for child in _children(recipe)))


def with_one_change(recipe: Recipe, changes: Callable[[Recipe], Iterator[Recipe]]) -> Iterator[Recipe]:
    """Each has one part, or the whole, replaced by one of its `changes`."""
    yield from changes(recipe)
    children = _children(recipe)
    for index, child in enumerate(children):
        for other in with_one_change(child, changes):
            yield _with_children(recipe, (*children[:index], other, *children[index + 1 :]))


def to_json(recipe: Recipe) -> list[Any]:
    match recipe:
        case Leaf(value, field):
            return [type(value).__name__, SCALARS[type(value)][0](value), field]
        case Found(number):
            return ["found", number]
        case Pick(index, inner):
            return ["pick", index, to_json(inner)]
        case Example(seed, index):
            return ["example", seed, index]
        case Many(items):
            return ["many", *map(to_json, items)]
    return ["parts", *map(to_json, recipe)]


def from_json(data: Any) -> Recipe:
    match data:
        case ["found", int(number)]:
            return Found(number)
        case ["pick", int(index), inner]:
            return Pick(index, from_json(inner))
        case ["example", int(seed), int(index)]:
            return Example(seed, index)
        case ["many", *items]:
            return Many(tuple(map(from_json, items)))
        case ["parts", *parts]:
            return tuple(map(from_json, parts))
        case [str(name), value, str(field)] if name in _BY_NAME:
            return Leaf(SCALARS[_BY_NAME[name]][1](value), field)
    raise ValueError(f"{data!r} is no recipe")
