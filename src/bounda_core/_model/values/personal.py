"""The marked fields in a value, at any depth: whose they are, and the value without them."""

import copy
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.values.marks import Personal, marks_of, typed_dicts_in
from bounda_core._model.values.shapes import Shape, shape_of

_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class Marked(NamedTuple):
    """A marked field that is not None."""

    value: Any
    # Whose it is. A field that names the subject may hold several, or none.
    subjects: tuple[str, ...]
    # Whether that is the id or the key under which it is kept, and not what another field says.
    is_by_id: bool


def marked_in(value: Any, id: str) -> list[Marked]:
    """`id` is that of the instance, the row or the process that holds the value."""
    found: list[Marked] = []

    def note(marked: Marked) -> bool:
        found.append(marked)
        return False

    erased(value, id, note)
    return found


def erased(value: Any, id: str, is_to_go: Callable[[Marked], bool]) -> Any:
    """With None in those marked fields. If there are none, it is the very same object."""
    return _Eraser(id, is_to_go).clean(value, ())


class _Eraser:
    def __init__(self, id: str, is_to_go: Callable[[Marked], bool]) -> None:
        self._id = id
        self._is_to_go = is_to_go
        # By `id`, what is being cleaned. In memory, a value may hold itself.
        self._open: set[int] = set()

    def clean(self, value: Any, typed_dicts: tuple[type, ...]) -> Any:
        if type(value) in _SCALARS or id(value) in self._open:
            return value
        self._open.add(id(value))
        if shape := shape_of(type(value)):
            cleaned = self._instance(value, shape)
        elif isinstance(value, dict | MappingProxyType):
            cleaned = self._mapping(value, typed_dicts)
        elif isinstance(value, _COLLECTIONS):
            cleaned = self._collection(value, typed_dicts)
        else:
            cleaned = value
        self._open.remove(id(value))
        return cleaned

    def _instance(self, value: Any, shape: Shape) -> Any:
        fields = shape.values(value)
        marks = marks_of(shape.cls).by_field
        typed_dicts = typed_dicts_in(shape.cls)
        changed = {}
        for name, item in fields.items():
            is_to_go = name in marks and self._goes(item, marks[name], fields)
            cleaned = None if is_to_go else self.clean(item, typed_dicts.get(name, ()))
            if cleaned is not item:
                changed[name] = cleaned
        if not changed:
            return value
        twin = shape.copy(value, changed)
        # A rejection also has its values in `args`, which a copy makes from its fields.
        return copy.copy(twin) if isinstance(twin, BaseException) else twin

    def _mapping(self, value: Any, typed_dicts: tuple[Any, ...]) -> Any:
        marks: dict[str, Personal] = {}
        for cls in typed_dicts:
            if value.keys() <= cls.__annotations__.keys():
                marks.update(marks_of(cls).by_field)
        pairs = []
        for key, item in value.items():
            is_to_go = key in marks and self._goes(item, marks[key], value)
            pairs.append((self.clean(key, ()), None if is_to_go else self.clean(item, typed_dicts)))
        if all(new[0] is old[0] and new[1] is old[1] for new, old in zip(pairs, value.items(), strict=True)):
            return value
        if isinstance(value, MappingProxyType):
            return MappingProxyType(dict(pairs))
        # A copy keeps what else its class has, such as the factory of a defaultdict.
        twin = copy.copy(value)
        twin.clear()
        for key, item in pairs:
            twin[key] = item
        return twin

    def _collection(self, value: Any, typed_dicts: tuple[type, ...]) -> Any:
        items = [self.clean(item, typed_dicts) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(items, value.maxlen) if isinstance(value, deque) else type(value)(items)

    def _goes(self, item: Any, mark: Personal, fields: Mapping[str, Any]) -> bool:
        if item is None:
            return False
        if mark.field is None:
            return self._is_to_go(Marked(item, (self._id,), True))
        return self._is_to_go(Marked(item, _subjects_in(fields.get(mark.field)), False))


def _subjects_in(value: Any) -> tuple[str, ...]:
    """As the text that `forget` is given."""
    if value is None:
        return ()
    if isinstance(value, Enum):
        return _subjects_in(value.value)
    if isinstance(value, Ref):
        return (value.id,)
    if hasattr(type(value), "get_secret_value"):
        return _subjects_in(value.get_secret_value())
    shape = shape_of(type(value))
    # A class that only wraps an id stands for that id, unless it spells itself.
    if shape and len(shape.names) == 1 and "__str__" not in vars(shape.cls):
        return _subjects_in(getattr(value, shape.names[0]))
    if isinstance(value, _COLLECTIONS) and not shape:
        return tuple(subject for item in value for subject in _subjects_in(item))
    return (str(value),)
