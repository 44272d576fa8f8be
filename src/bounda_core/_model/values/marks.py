"""The mark of personal data, and which fields of a class have it. `personal.py` finds and erases their values."""

import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from attrs import frozen
from typing_extensions import is_typeddict
from typing_inspection import typing_objects
from typing_inspection.introspection import AnnotationSource, inspect_annotation

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import (
    alternatives,
    class_of,
    entries_of,
    is_alias,
    is_union,
    own_annotations,
    resolve_in_class,
    underlying,
    value_of_alias,
)
from bounda_core._model.values.shapes import shape_of


@frozen
class Personal:
    """Marks a field that `App.forget` erases, as in `Annotated[str | None, Personal("customer")]`.

    Its value belongs to whoever that other field of the class names. With no argument it belongs to the instance's id,
    the row's key or the process's key.
    """

    __module__ = "bounda_core"

    field: str | None = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.field, str | None):
            raise DefinitionError(f"Personal takes the name of a field, in quotes, or nothing, not {self.field!r}.")


class Marks(NamedTuple):
    """What one class with fields, or one TypedDict, says by itself."""

    by_field: Mapping[str, Personal]
    # For each field, the classes with fields and the TypedDicts that its annotation names.
    inner: Mapping[str, tuple[type, ...]]
    # Those of them that are in the keys of a dict.
    in_keys: Mapping[str, tuple[type, ...]]
    mistakes: tuple[str, ...]


def _read_marks(cls: type) -> Marks:
    by_field = {}
    inner = {}
    in_keys = {}
    mistakes = []
    fields = dict(_fields_of(cls))
    for name, annotation in fields.items():
        try:
            found = [*_marks_on(annotation)]
            inner[name] = tuple(classes_in(annotation))
            in_keys[name] = tuple(_classes_in_keys(annotation))
            mistake = _mistake_in(annotation, found, cls.__name__, fields)
        except Exception as error:
            # A store in memory needs no annotations, so one that cannot be resolved only counts if it hides a mark.
            if "Personal" not in str(annotation):
                continue
            found = []
            mistake = f"has an annotation that cannot be resolved: {error}. Define those names at the top of its module"
        if mistake:
            mistakes.append(f"{cls.__name__}.{name} {mistake}.")
        if found:
            by_field[name] = found[0] if isinstance(found[0], Personal) else Personal()
    mistakes += _lost_subjects(cls.__name__, by_field)
    return Marks(by_field, inner, in_keys, tuple(mistakes))


marks_of: Callable[[type], Marks] = lru_cache(maxsize=4096)(_read_marks)


def _fields_of(cls: type) -> Iterator[tuple[str, Any]]:
    """Each with its annotation, metadata included. One that cannot be resolved is given as it was written."""
    shape = shape_of(cls)
    if shape:
        declared = {field.name: field.declared for field in shape.fields}
    else:
        declared = own_annotations(cls) if is_typeddict(cls) else {}
    for name, annotation in declared.items():
        with suppress(Exception):
            annotation = shape.with_metadata(name) if shape else resolve_in_class(annotation, cls, with_metadata=True)
        yield name, annotation


def _is_a_mark(item: object) -> bool:
    return item is Personal or isinstance(item, Personal)


def _marks_on(annotation: Any) -> Iterator[Any]:
    """Those on the field as a whole, which may be around a union, on one of its members, or in an alias."""
    inspected = inspect_annotation(annotation, annotation_source=AnnotationSource.ANY)
    yield from filter(_is_a_mark, inspected.metadata)
    if is_alias(inspected.type):
        yield from _marks_on(value_of_alias(inspected.type, with_metadata=True))
    elif is_union(inspected.type):
        for member in typing.get_args(inspected.type):
            yield from _marks_on(member)


def _parts_of(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that is written inside it or inside its aliases, metadata included."""
    pending = [annotation]
    aliases = set()
    while pending:
        part = pending.pop()
        if isinstance(part, str | typing.ForwardRef):
            raise NameError(f"{getattr(part, '__forward_arg__', part)!r} names something that is not defined")
        yield part
        if typing.get_origin(part) is typing.Annotated:
            pending += [part.__origin__, *filter(_is_a_mark, part.__metadata__)]
        elif typing_objects.is_newtype(part):
            pending.append(part.__supertype__)
        elif typing_objects.is_typevar(part):
            pending.append(part.__bound__)
        elif class_of(part) is not typing.Literal:
            pending += typing.get_args(part)
            if is_alias(part) and class_of(part) not in aliases:
                aliases.add(class_of(part))
                pending.append(value_of_alias(class_of(part), with_metadata=True))


def classes_in(annotation: Any) -> Iterator[type]:
    """The classes with fields and the TypedDicts that it names, without those in their own fields."""
    for part in _parts_of(annotation):
        cls = class_of(part)
        if isinstance(cls, type) and cls is not Personal and (shape_of(cls) or is_typeddict(cls)):
            yield cls


def _classes_in_keys(annotation: Any) -> Iterator[type]:
    for entries in filter(None, map(entries_of, _parts_of(annotation))):
        yield from classes_in(entries.key)


def _lost_subjects(owner: str, by_field: Mapping[str, Personal]) -> Iterator[str]:
    for name, mark in by_field.items():
        if mark.field and by_field.get(mark.field, mark) != mark:
            yield (
                f"{owner}.{name} belongs to whoever {mark.field} names, but {mark.field} is erased for another "
                f"subject, and after that nobody could forget {name}. Give both the same mark, or name an id."
            )


def _mistake_in(annotation: Any, found: list[Any], owner: str, fields: Iterable[str]) -> str:
    if sum(map(_is_a_mark, _parts_of(annotation))) > len(found):
        return "has Personal inside its type, but only a whole field can be erased. Mark the field itself"
    if not found:
        return ""
    if Personal in found:
        return "is marked with the class Personal. Call it: Personal()"
    if len(set(found)) > 1:
        return "has two different marks, but a value belongs to one subject. Keep one"
    if not {types.NoneType, Any, object}.intersection(map(class_of, alternatives(annotation, underlying))):
        return "is marked Personal, so it reads as None once it is forgotten. Add `| None` to its type"
    if found[0].field not in (None, *fields):
        return (
            f"is marked Personal({found[0].field!r}), but {owner} has no such field. Name the one that says whose "
            f"value it is: it has {', '.join(fields)}"
        )
    return ""


def _reachable(classes: Iterable[type]) -> list[type]:
    found = list(dict.fromkeys(classes))
    for cls in found:
        for inner in marks_of(cls).inner.values():
            found += [each for each in dict.fromkeys(inner) if each not in found]
    return found


def _leads_to_a_mark(cls: type) -> bool:
    return any(marks_of(each).by_field for each in _reachable([cls]))


def _typed_dicts_in(cls: type) -> Mapping[str, tuple[type, ...]]:
    found = {}
    for name, inner in marks_of(cls).inner.items():
        typed = [each for each in _reachable(filter(is_typeddict, inner)) if is_typeddict(each)]
        if marked := tuple(each for each in typed if marks_of(each).by_field):
            found[name] = marked
    return found


# For each field, the TypedDicts with marks that it may hold. Their values are plain dicts, which do not say so.
typed_dicts_in: Callable[[type], Mapping[str, tuple[type, ...]]] = lru_cache(maxsize=4096)(_typed_dicts_in)


def check_marks(classes: Iterable[type]) -> None:
    """In these classes, and in all that they hold."""
    for cls in _reachable(classes):
        for mistake in marks_of(cls).mistakes:
            raise DefinitionError(mistake)
        for name, keys in marks_of(cls).in_keys.items():
            for key in filter(_leads_to_a_mark, keys):
                raise DefinitionError(
                    f"{cls.__name__}.{name} has {key.__name__}, which holds personal fields, in the keys of a dict. "
                    "Two keys could be equal once those are erased, and a value would be lost. Use a list of pairs."
                )


def is_covered(path: str, marked: Iterable[str]) -> bool:
    """Whether the field at this path, or one that holds it, is among those paths."""
    return any(path == other or path.startswith(f"{other}.") for other in marked)


def spell_marks(classes: Iterable[type]) -> dict[str, str | None]:
    """The path of each marked field in these classes, at any depth, with the field that names its subject, if one does.

    A path is made of the names of fields, as in `address.street`. It is stored, so it holds no class's name.
    """
    found: dict[str, str | None] = {}

    def visit(cls: type, path: str, around: tuple[type, ...]) -> None:
        marks = marks_of(cls)
        for name, mark in marks.by_field.items():
            found.setdefault(path + name, mark.field)
        # Of a class that holds itself, only its own marks are listed again, to show the field that it does so through.
        if cls in around:
            return
        for name, inner in marks.inner.items():
            for each in filter(_leads_to_a_mark, inner):
                visit(each, f"{path}{name}.", (*around, cls))

    for cls in classes:
        visit(cls, "", ())
    return dict(sorted(found.items()))
