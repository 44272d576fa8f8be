"""Following annotations down to the TypedDicts in a value. Those are plain dicts, and do not say what their marks are.

Going by the keys alone would not do: another dict nearby may have a key of the same name, and would lose its value.
"""

import typing
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from typing_extensions import is_typeddict

from bounda_core._model.values.annotations import (
    alternatives,
    bind,
    class_of,
    entries_of,
    items_of,
    own_annotations,
    resolve_in_class,
    substitute,
    underlying,
)
from bounda_core._model.values.marks import Personal, marks_of, typed_dicts_in
from bounda_core._model.values.shapes import Shape

# The types that a value may have, with no union among them. It is empty where no marked TypedDict can be inside.
Declared = tuple[Any, ...]


def _members(annotations: Iterable[Any]) -> Declared:
    return tuple(member for annotation in annotations for member in alternatives(annotation, underlying))


@lru_cache(maxsize=4096)
def of_field(declared: Declared, shape: Shape, name: str) -> Declared:
    generics = [member for member in declared if typing.get_origin(member) is shape.cls]
    if generics or name in typed_dicts_in(shape.cls):
        field = shape.fields[shape.names.index(name)]
        # A store in memory needs no annotations, so one may not resolve.
        with suppress(Exception):
            return _members(shape.annotation(field, member) for member in generics or [None])
    return ()


def of_item(declared: Declared, index: int) -> Declared:
    found: list[Any] = []
    for items in filter(None, map(items_of, declared)):
        found += items.annotations[index : index + 1] if items.fixed else items.annotations
    return _members(found)


def of_entry(declared: Declared, key: Any) -> Declared:
    found: list[Any] = []
    for member in declared:
        if entries := entries_of(member):
            found.append(entries.value)
        elif is_typeddict(class_of(member)) and key in _keys_of(member):
            found.append(_keys_of(member)[key])
    return _members(found)


def narrowed(declared: Declared, value: Mapping[Any, Any]) -> Declared:
    """Of a union, the members that this dict may be."""
    typed = [member for member in declared if is_typeddict(class_of(member))]
    others = [member for member in declared if entries_of(member)]
    if len(typed) + len(others) == 1:
        return (*typed, *others)
    fitting = [member for member in typed if _fits(member, value)]
    # Only a preference, since a TypedDict whose annotations are text takes its optional keys for required ones.
    complete = [member for member in fitting if class_of(member).__required_keys__ <= value.keys()]
    return (*(complete or fitting), *others)


def marks_in(declared: Declared) -> dict[str, Personal]:
    classes = filter(is_typeddict, map(class_of, declared))
    return {key: mark for cls in classes for key, mark in marks_of(cls).by_field.items()}


def _fits(typed_dict: Any, value: Mapping[Any, Any]) -> bool:
    keys = _keys_of(typed_dict)
    if not value.keys() <= keys.keys():
        return False
    tags = [key for key in value if class_of(keys[key]) is typing.Literal]
    return all(value[key] in typing.get_args(keys[key]) for key in tags)


@lru_cache(maxsize=4096)
def _keys_of(typed_dict: Any) -> dict[str, Any]:
    """Each with its type, or Any if that does not resolve."""
    cls = class_of(typed_dict)
    bound = bind(getattr(cls, "__parameters__", ()), typing.get_args(typed_dict))
    keys: dict[str, Any] = {}
    for key, annotation in own_annotations(cls).items():
        keys[key] = Any
        with suppress(Exception):
            keys[key] = underlying(substitute(resolve_in_class(annotation, cls), bound))
    return keys
