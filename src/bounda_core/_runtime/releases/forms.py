"""The *form* of an annotation: all that decides how its values are stored and read, as JSON.

A scalar is its name. Any other form is an object whose first key says its kind, as in `{"list": "str"}`.
No form holds a module, a `repr` or the order of a set, so each is the same on every Python.
"""

import json
import types
import typing
from collections.abc import Callable, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from typing import Any
from uuid import UUID

from typing_extensions import get_type_hints, is_typeddict

from bounda_core._codec.spellings import to_text
from bounda_core._codec.tags import tag_of
from bounda_core._codec.text import texts_for
from bounda_core._codec.unions import stored_members
from bounda_core._codec.unset import without_unset
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.values.annotations import (
    bind,
    class_of,
    entries_of,
    is_alias,
    is_union,
    items_of,
    substitute,
    underlying,
    unqualified,
)
from bounda_core._model.values.equality import text_of
from bounda_core._model.values.registered import Types
from bounda_core._model.values.shapes import Field, Shape, fields_of, shape_in

Form = Any

# A class comes before its base.
_SCALARS = (bool, int, float, str, bytes, bytearray, datetime, date, time, timedelta, Decimal, UUID, Path)
# A generic class may hold ever deeper versions of itself.
_DEEPEST = 30
VARIES = "different each time"
COMPUTED = "computed"
UNKNOWN = "unknown"


def as_json(value: Any, annotation: Any, types: Types) -> Any:
    """Without the names of a model's unset fields, which are no part of a default."""
    return json.loads(to_text(texts_for(types).spelling(annotation).write(value)), object_hook=without_unset)


# Given a function that makes a field's default, and that field's factory: whether the default may differ each time.
Varies = Callable[[Callable[[], Any], Callable[..., Any]], bool]


class Describer:
    """If it is `lenient`, a type that cannot be described has the form UNKNOWN. Storing one gives its own error."""

    def __init__(self, known: Types, varies: Varies, lenient: bool = False) -> None:
        self._types = known
        self._varies = varies
        self._lenient = lenient
        # By the name of each class that it has met, the JSON of each field's default that is always the same.
        self.defaults: dict[str, dict[str, Any]] = {}
        # The factories of the defaults that only an instance can give, as under "Line.total".
        self.computed: dict[str, Callable[..., Any]] = {}
        # The classes and aliases that are being described, and whether each has been met again inside itself.
        self._open: list[list[Any]] = []

    def form(self, annotation: Any) -> Form:
        depth = len(self._open)
        try:
            return self._named_form(annotation)
        except Exception:
            if not self._lenient:
                raise
            del self._open[depth:]
            return UNKNOWN

    def _named_form(self, annotation: Any) -> Form:
        annotation = unqualified(annotation)
        if not is_alias(annotation):
            annotation = underlying(annotation)
        if not (is_alias(annotation) or shape_in(annotation) or is_typeddict(class_of(annotation))):
            return self._form(annotation)
        for entry in self._open:
            if entry[0] == annotation:
                entry[1] = True
                return {"again": tag_of(annotation)}
        if len(self._open) > _DEEPEST:
            return {"other": class_of(annotation).__name__}
        self._open.append([annotation, False])
        form = self.form(underlying(annotation)) if is_alias(annotation) else self._form(annotation)
        return {"called": tag_of(annotation), "is": form} if self._open.pop()[1] else form

    def _form(self, annotation: Any) -> Form:
        if annotation is Any or annotation is types.NoneType:
            return "Any" if annotation is Any else "None"
        cls = class_of(annotation)
        if entry := self._types.find(annotation):
            return {"registered": entry.cls.__name__, "read by": getattr(entry.from_json, "__name__", "a callable")}
        if is_union(annotation):
            return self._union(annotation)
        if cls is typing.Literal:
            return {"literal": sorted((self._json(it, annotation) for it in typing.get_args(annotation)), key=text_of)}
        if isinstance(cls, type) and issubclass(cls, Enum):
            members = {member.name: self._json(member, cls) for member in cls.__members__.values()}
            return {"flags" if issubclass(cls, Flag) else "enum": dict(sorted(members.items()))}
        for scalar in _SCALARS if isinstance(cls, type) else ():
            if issubclass(cls, scalar):
                return scalar.__name__
        return self._composite(annotation) or {"other": name_of(cls)}

    def _composite(self, annotation: Any) -> Form:
        cls = class_of(annotation)
        if shape := shape_in(annotation):
            fields = {field.name: self._field(shape, field, annotation) for field in shape.fields}
            if shape.positional:
                return {"named tuple": [{"name": name, **_spelled_out(it)} for name, it in fields.items()]}
            return {"fields": dict(sorted(fields.items()))}
        if is_typeddict(cls):
            bound = bind(getattr(cls, "__parameters__", ()), typing.get_args(annotation))
            keys = {name: self.form(substitute(hint, bound)) for name, hint in sorted(get_type_hints(cls).items())}
            loose = {name: {"type": keys[name], "required": False} for name in cls.__optional_keys__}
            return {"keys": keys | loose}
        if items := items_of(annotation):
            if items.fixed:
                return {"items": [*map(self.form, items.annotations)]}
            return {cls.__name__: self.form(items.annotations[0])}
        if entries := entries_of(annotation):
            return {"dict": [self.form(entries.key), self.form(entries.value)]}
        return None

    def _union(self, annotation: Any) -> Form:
        members = list(dict.fromkeys(stored_members(annotation)))
        others = [member for member in members if member is not types.NoneType]
        if len(others) > 1:
            form = {"union": dict(sorted(self._by_tag(others).items()))}
        else:
            form = self.form((others or members)[0])
        return form if others == members else {"optional": form}

    def _by_tag(self, members: list[Any]) -> dict[str, Form]:
        forms: dict[str, Form] = {}
        for member in members:
            tag = tag_of(member)
            form = self.form(member)
            if tag == "Literal" and tag in forms:  # They are all stored under this one name.
                form = {"literal": sorted([*forms[tag]["literal"], *form["literal"]], key=text_of)}
            forms[tag] = form
        return forms

    def _field(self, shape: Shape, field: Field, of: Any) -> Form:
        annotation = shape.annotation(field, of)
        form = self.form(annotation)
        if field.required:
            return form
        try:
            if field.factory is not None and self._varies(lambda: shape.default(field.name), field.factory):
                return {"type": form, "default is": VARIES}
            default = self._default(self.default_of(shape, field), annotation)
            self.defaults.setdefault(shape.cls.__name__, {})[field.name] = default
            return {"type": form, "default": default}
        except Exception:  # It takes the other fields, or only a converter makes it a value of its type.
            if field.factory is not None:
                self.computed[f"{shape.cls.__name__}.{field.name}"] = field.factory
            return {"type": form, "default is": COMPUTED}

    def default_of(self, shape: Shape, field: Field) -> Any:
        return shape.default(field.name)

    def _default(self, value: Any, annotation: Any) -> Any:
        return None if value is None else self._json(value, annotation)

    def _json(self, value: Any, annotation: Any) -> Any:
        data = as_json(value, annotation, self._types)
        return _sorted(data) if _holds_a_set(value) else data


def _spelled_out(field: Form) -> dict[str, Any]:
    return field if isinstance(field, dict) and "type" in field else {"type": field}


def _holds_a_set(value: Any) -> bool:
    if isinstance(value, Set):
        return True
    if isinstance(value, Enum):
        return _holds_a_set(value.value)
    if isinstance(value, Mapping):
        return _holds_a_set([*value.items()])
    return any(map(_holds_a_set, value if isinstance(value, list | tuple) else fields_of(value).values()))


def _sorted(data: Any) -> Any:
    """A set is written in an order that differs from process to process."""
    if isinstance(data, dict):
        return {key: _sorted(item) for key, item in data.items()}
    return sorted(map(_sorted, data), key=text_of) if isinstance(data, list) else data
