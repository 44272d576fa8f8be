"""The numbers, texts, booleans and enums inside a value, and a small change to one of them."""

import numbers
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import alternatives, underlying
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.masking import holds_secret, secret_fields
from bounda_core._model.values.registered import NO_TYPES, Registered, Types
from bounda_core._model.values.shapes import Field, Shape, shape_of

_MOST_LEVELS = 8
# Only so many items of a collection are looked at for a field that the earlier ones lack.
_MOST_ITEMS = 20
_CHANGEABLE = str, numbers.Number, Enum


class Leaf(NamedTuple):
    path: str
    value: Any
    # Gives the whole, with another value in this place. It raises if a class on the way refuses that.
    replace: Callable[[Any], Any]
    # The class that has it, and its field there.
    owner: tuple[Shape, Field] | None
    is_secret: bool = False


class Change(NamedTuple):
    whole: Any
    before: Any
    after: Any


def leaves(whole: Any, types: Types = NO_TYPES) -> dict[str, Leaf]:
    """By path. The items of a collection share theirs, and the first stands for them all."""
    found: dict[str, Leaf] = {}
    for leaf in _walk(Leaf("", whole, lambda new: new, None), _MOST_LEVELS, types):
        found.setdefault(leaf.path, leaf)
    return found


def leaves_of_call(arguments: Mapping[str, Any], types: Types = NO_TYPES) -> dict[str, Leaf]:
    def of_argument(name: str) -> Leaf:
        return Leaf(name, arguments[name], lambda new: {**arguments, name: new}, None)

    found: dict[str, Leaf] = {}
    for name in arguments:
        for leaf in _walk(of_argument(name), _MOST_LEVELS, types):
            found.setdefault(leaf.path, leaf)
    return found


def change(leaf: Leaf) -> Change | None:
    """None if the field can hold nothing else. A value that a validator refuses would kill the mutant for nothing."""
    for other in _others(leaf):
        try:
            return Change(leaf.replace(other), leaf.value, other)
        except Exception:
            continue
    return None


def _walk(place: Leaf, levels: int, types: Types) -> Iterator[Leaf]:
    value = place.value
    if entry := types.find(type(value)):
        with suppress(Exception):  # Its functions are the user's, and a store in memory never called them.
            yield from [*_walk(_as_json(place, entry), levels - 1, types)]
    elif isinstance(value, _CHANGEABLE):
        yield place
    elif not levels:
        return
    elif shape := shape_of(type(value)):
        values = shape.values(value)
        for field in shape.fields:
            if field.name in values:
                yield from _walk(_field(place, shape, field, values), levels - 1, types)
    elif type(value) in (list, tuple, set, frozenset):
        # A set's own order differs from process to process.
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
        for index in range(min(len(items), _MOST_ITEMS)):
            yield from _walk(_item(place, items, index), levels - 1, types)
    elif type(value) is dict:
        for key in list(value)[:_MOST_ITEMS]:
            yield from _walk(_entry(place, key), levels - 1, types)


def _as_json(parent: Leaf, entry: Registered) -> Leaf:
    """A class in `types` is changed through its own functions, so that a mutant is a value that could be stored."""

    def replace(new: Any) -> Any:
        other = entry.from_json(new)
        if same_value(other, parent.value) or not same_value(other, entry.from_json(entry.to_json(other))):
            raise ValueError
        return parent.replace(other)

    return Leaf(parent.path, entry.to_json(parent.value), replace, None, parent.is_secret or holds_secret(parent.value))


def _field(parent: Leaf, shape: Shape, field: Field, values: Mapping[str, Any]) -> Leaf:
    def replace(new: Any) -> Any:
        # Built only for its validators. Its converters have had these values already, and may change them again.
        if _builds(shape, values):
            shape.build({**values, field.name: new})
        return parent.replace(shape.copy(parent.value, {field.name: new}))

    is_secret = parent.is_secret or field.name in secret_fields(shape.cls)
    return Leaf(f"{parent.path}.{field.name}".lstrip("."), values[field.name], replace, (shape, field), is_secret)


def _builds(shape: Shape, values: Mapping[str, Any]) -> bool:
    try:
        shape.build(values)
    except Exception:
        return False
    return True


def _item(parent: Leaf, items: list[Any], index: int) -> Leaf:
    def replace(new: Any) -> Any:
        return parent.replace(type(parent.value)([*items[:index], new, *items[index + 1 :]]))

    return Leaf(f"{parent.path}[]", items[index], replace, parent.owner, parent.is_secret)


def _entry(parent: Leaf, key: Any) -> Leaf:
    def replace(new: Any) -> Any:
        return parent.replace({**parent.value, key: new})

    return Leaf(f"{parent.path}[]", parent.value[key], replace, parent.owner, parent.is_secret)


def _others(leaf: Leaf) -> Iterator[Any]:
    value = leaf.value
    cls = type(leaf.value)
    if choices := list(type(value)) if isinstance(value, Enum) else _literal_choices(leaf):
        start = choices.index(value) if value in choices else 0
        yield from (choice for choice in choices[start:] + choices[:start] if choice != value)
        return
    ways: list[Callable[[], Any]]
    if isinstance(value, bool):
        ways = [lambda: not value]
    elif isinstance(value, str):
        # For a field with a fixed length or a pattern: another last character, of the same sort.
        pair = "01" if value[-1:].isdigit() else "AB" if value[-1:].isupper() else "ab"
        last = pair[value[-1:] == pair[0]]
        ways = [lambda: f"{value}x", lambda: value[:-1] + last, lambda: last + value[1:]]
    else:
        ways = [lambda: value + 1, lambda: value - 1, lambda: value / 2 if cls is not int else value // 2]
    for way in ways:
        try:
            other = cls(way())
            # NaN differs from itself, and infinity from nothing that these give.
            if other != value and other == other:
                yield other
        except Exception:
            continue


def _literal_choices(leaf: Leaf) -> list[Any]:
    """The values of the `Literal` that the field is declared as, or holds, if this value is one of them."""
    if leaf.owner is None:
        return []
    shape, field = leaf.owner
    try:
        pending = [shape.annotation(field)]
    except DefinitionError:
        return []
    for _ in range(_MOST_LEVELS):
        members = [underlying(member) for annotation in pending for member in alternatives(annotation)]
        literals = [member for member in members if typing.get_origin(member) is typing.Literal]
        choices = [choice for literal in literals for choice in typing.get_args(literal)]
        if leaf.value in choices:
            return choices
        pending = [argument for member in members if member not in literals for argument in typing.get_args(member)]
    return []
