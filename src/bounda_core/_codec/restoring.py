"""Making an instance of a class from stored fields, as it was.

Its validators and converters had their say when it was new. Run again, a converter would change a value twice, and a
validator that has become stricter, or that reads the clock, would make history unreadable.
"""

import typing
from collections.abc import Mapping, Set
from typing import Any

from bounda_core._codec.spellings import Late, is_tagged, to_text
from bounda_core._model.values.annotations import entries_of, is_union, items_of, underlying
from bounda_core._model.values.copies import detached
from bounda_core._model.values.shapes import Shape


def restore(shape: Shape, values: dict[str, Any]) -> Any:
    if len(values) == len(shape.names) and not shape.derives:
        return shape.build_unchecked(values)
    instance = shape.complete(detached(values))
    # A default may be one list for all instances.
    defaults = {name: detached(item) for name, item in shape.values(instance).items() if name not in values}
    if shape.positional:
        return shape.build_unchecked(values | defaults)
    for field in shape.fields:
        if field.name not in values and field.name not in defaults and field.argument:
            raise ValueError(f"the default of {field.name} cannot be made")
    for name, item in (values | defaults).items():
        object.__setattr__(instance, name, item)
    return instance


def leaves_the_class_open(annotation: Any) -> bool:
    """Whether a converter may well make another class of it, as a MappingProxyType of a mapping."""
    annotation = underlying(annotation)
    if is_union(annotation):
        return any(map(leaves_the_class_open, typing.get_args(annotation)))
    return annotation is Any or items_of(annotation) is not None or entries_of(annotation) is not None


def in_its_own_class(shape: Shape, name: str, values: Mapping[str, Any], data: Any, spelling: Late) -> Any:
    """What the field's converter makes of its value, if that would be stored as the same `data`. Else LookupError."""
    try:
        converted = shape.convert(name, detached(values))
        is_same = _text(spelling.write(converted), converted) == _text(data, converted)
    except Exception:
        is_same = False
    if not is_same:
        raise LookupError(name)
    return converted


def _text(data: Any, value: Any) -> Any:
    """Without what only says which class of collection it is, or follows from a set's order."""
    data = data["$value"] if is_tagged(data) and isinstance(data["$value"], list) else data
    return sorted(map(to_text, data)) if isinstance(value, Set) else to_text(data)
