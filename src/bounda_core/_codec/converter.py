"""Which spelling each annotation has in stored JSON. cattrs does the dispatch, and spells TypedDicts and paths."""

from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any

from cattrs import Converter
from typing_extensions import is_typeddict
from typing_inspection import typing_objects

from bounda_core._codec import choices, containers
from bounda_core._codec.classes import Fields
from bounda_core._codec.registered import registered
from bounda_core._codec.scalars import BUILT_IN, SCALARS, Spelling
from bounda_core._codec.spellings import Hook, Late
from bounda_core._codec.unions import union
from bounda_core._codec.unset import without_unset
from bounda_core._model.values.annotations import class_of, entries_of, is_union, items_of, underlying
from bounda_core._model.values.registered import Types
from bounda_core._model.values.shapes import shape_in


def make_converter(types: Types, validates: bool) -> Converter:
    """If it `validates`, the instances that it reads go through their constructors."""
    converter = Converter(forbid_extra_keys=True, detailed_validation=False)
    for cls, (write, read) in BUILT_IN.items():
        converter.register_unstructure_hook(cls, write)
        converter.register_structure_hook(cls, _hook_for_subclasses(read))

    # A TypedDict may read what was stored of a pydantic model.
    converter.register_structure_hook_factory(
        lambda annotation: is_typeddict(class_of(annotation)),
        lambda annotation: _hook_for_typed_dict(converter.gen_structure_typeddict(annotation)),
    )

    @cache
    def find(annotation: Any) -> Any:
        return _spelling(converter, types, annotation, validates)

    def has_spelling(annotation: Any) -> bool:
        return find(annotation) is not None

    converter.register_unstructure_hook_factory(has_spelling, lambda annotation: find(annotation).write)
    converter.register_structure_hook_factory(has_spelling, lambda annotation: Hook(find(annotation).read))
    # A registered class may derive from str or int, whose hooks come before any factory.
    for entry in types.entries:
        converter.register_unstructure_hook(entry.cls, find(entry.cls).write)
        converter.register_structure_hook(entry.cls, Hook(find(entry.cls).read))
    return converter


def _spelling(converter: Converter, types: Types, annotation: Any, validates: bool) -> Spelling | Fields | Late | None:
    if underlying(annotation) is not annotation:
        return Late(converter, annotation)
    if entry := types.find(annotation):
        return registered(entry)
    if is_union(annotation):
        return union(converter, annotation)
    if typing_objects.is_literal(class_of(annotation)):
        return choices.literal(converter, annotation)
    if isinstance(annotation, type):
        if issubclass(annotation, Enum):
            return choices.enum(converter, annotation)
        for cls, spelling in SCALARS.items():
            if issubclass(annotation, cls):
                return spelling
    if shape := shape_in(annotation):
        return Fields(converter, annotation, shape, validates)
    if items := items_of(annotation):
        return containers.collection(converter, annotation, items)
    if entries := entries_of(annotation):
        return containers.mapping(converter, entries)
    return None


def _hook_for_subclasses(read: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """An enum that derives from str or int gets that class's hook."""
    return lambda data, wanted: wanted(read(data))


def _hook_for_typed_dict(hook: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda data, wanted: hook(without_unset(data), wanted)
