"""The marked fields in a value, at any depth: whose they are, and the value without them."""

import copy
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.values.marks import Personal, marks_of
from bounda_core._model.values.shapes import Shape, shape_of
from bounda_core._model.values.typed_dicts import Declared, marks_in, narrowed, of_entry, of_field, of_item

_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class Marked(NamedTuple):
    """A marked field that is not None."""

    value: Any
    # Whose it is. A field that names the subject may hold several, or none.
    owners: tuple[str | Ref, ...]
    # Whether that is the id or the key under which it is kept, and not what another field says.
    is_by_id: bool

    @property
    def subjects(self) -> tuple[str, ...]:
        """As the text that `forget` is given."""
        return tuple(owner.id if isinstance(owner, Ref) else owner for owner in self.owners)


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

    def clean(self, value: Any, declared: Declared) -> Any:
        if type(value) in _SCALARS or id(value) in self._open:
            return value
        self._open.add(id(value))
        if shape := shape_of(type(value)):
            cleaned = self._instance(value, shape, declared)
        elif isinstance(value, dict | MappingProxyType):
            cleaned = self._mapping(value, declared)
        elif isinstance(value, _COLLECTIONS):
            cleaned = self._collection(value, declared)
        else:
            cleaned = value
        self._open.remove(id(value))
        return cleaned

    def _instance(self, value: Any, shape: Shape, declared: Declared) -> Any:
        fields = shape.values(value)
        changed = self._changes(fields, marks_of(shape.cls).by_field, partial(of_field, declared, shape))
        if not changed:
            return value
        twin = shape.copy(value, changed)
        # A rejection also has its values in `args`, which a copy makes from its fields.
        return copy.copy(twin) if isinstance(twin, BaseException) else twin

    def _mapping(self, value: Any, declared: Declared) -> Any:
        """Its keys stay, since two that had lost their fields could be equal."""
        declared = narrowed(declared, value)
        changed = self._changes(value, marks_in(declared), partial(of_entry, declared))
        if not changed:
            return value
        if isinstance(value, MappingProxyType):
            return MappingProxyType({**value, **changed})
        # A copy keeps what else its class has, such as the factory of a defaultdict.
        twin = copy.copy(value)
        for key, item in changed.items():
            twin[key] = item
        return twin

    def _changes(
        self, fields: Mapping[Any, Any], marks: Mapping[str, Personal], declared_for: Callable[[Any], Declared]
    ) -> dict[Any, Any]:
        changed: dict[Any, Any] = {}
        for name, item in fields.items():
            if name in marks and self._goes(item, marks[name], fields):
                changed[name] = None
            elif type(item) not in _SCALARS:
                cleaned = self.clean(item, declared_for(name))
                if cleaned is not item:
                    changed[name] = cleaned
        return changed

    def _collection(self, value: Any, declared: Declared) -> Any:
        items = [self.clean(item, declared and of_item(declared, index)) for index, item in enumerate(value)]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(items, value.maxlen) if isinstance(value, deque) else type(value)(items)

    def _goes(self, item: Any, mark: Personal, fields: Mapping[str, Any]) -> bool:
        if item is None:
            return False
        if mark.field is None:
            return self._is_to_go(Marked(item, (self._id,), True))
        return self._is_to_go(Marked(item, _owners_in(fields.get(mark.field)), False))


def _owners_in(value: Any) -> tuple[str | Ref, ...]:
    if value is None:
        return ()
    if isinstance(value, Enum):
        return _owners_in(value.value)
    if isinstance(value, Ref):
        return (value,)
    if hasattr(type(value), "get_secret_value"):
        return _owners_in(value.get_secret_value())
    shape = shape_of(type(value))
    # A class that only wraps an id stands for that id, unless it spells itself.
    if shape and len(shape.names) == 1 and "__str__" not in vars(shape.cls):
        return _owners_in(getattr(value, shape.names[0]))
    if isinstance(value, _COLLECTIONS) and not shape:
        return tuple(owner for item in value for owner in _owners_in(item))
    return (str(value),)
