"""What an error may say of stored data, which ends up in logs.

Only a single value of a field that this release knows, and that is no secret, is ever quoted. Anything larger may hold
a secret, in a field of another release if not of this one, so it is described by the names of its fields.
"""

import json
import typing
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bounda_core._codec.unset import UNSET
from bounda_core._model.values.annotations import class_of, underlying
from bounda_core._model.values.excerpts import brief, error_text, shorten
from bounda_core._model.values.marks import marks_of, typed_dicts_in
from bounda_core._model.values.pydantic_models import names_a_secret
from bounda_core._model.values.shapes import Field, Shape, shape_in

# A shorter text is in most messages by chance.
_SHORTEST_SECRET = 3


class Withheld(Exception):
    """Stands for an error whose message may quote a secret. It has that error's traceback."""


def is_secret(shape: Shape, field: Field) -> bool:
    is_personal = field.name in marks_of(shape.cls).by_field or field.name in typed_dicts_in(shape.cls)
    return is_personal or not field.shown or names_a_secret(_annotation(shape, field))


def holds_a_secret(annotation: Any) -> bool:
    """At any depth, in the fields of classes too."""
    pending = [annotation]
    seen = []
    while pending:
        each = pending.pop()
        if each in seen:
            continue
        seen.append(each)
        each = underlying(each)
        shape = shape_in(each)
        fields = shape.fields if shape else ()
        if names_a_secret(each) or (shape and any(is_secret(shape, field) for field in fields)):
            return True
        if class_of(each) is not typing.Literal:
            pending += [argument for argument in typing.get_args(each) if argument is not ...]
        if shape:
            pending += [_annotation(shape, field) for field in fields]
    return False


def _annotation(shape: Shape, field: Field) -> Any:
    with suppress(Exception):
        return shape.annotation(field)
    return field.declared


def quoted(data: Any) -> str:
    """A piece of JSON, as a noun."""
    if isinstance(data, dict):
        return "an object"
    return "a list" if isinstance(data, list | tuple) else brief(data)


def fields_in(data: Any) -> str:
    if not isinstance(data, dict):
        return "no named fields"
    names = [str(name) for name in data if name != UNSET]
    return f"the field{'s' * (len(names) > 1)} {shorten(', '.join(names), 200)}" if names else "no fields"


def outline(text: str) -> str:
    """Carries on "It is stored ..."."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return "as text that does not parse"
    # The state of a process is inside a tag.
    return f"with {fields_in(data.get('$value', data) if isinstance(data, dict) else data)}"


def withheld(error: Exception) -> Withheld:
    stand_in = Withheld(f"{type(error).__name__}, whose message may quote a secret")
    return stand_in.with_traceback(error.__traceback__)


def unless_it_quotes(error: Exception, data: Any) -> Exception:
    """The error of a user's function that was given this JSON, or a stand-in if it or a cause repeats a value."""
    messages: list[str] = []
    each: BaseException | None = error
    while each is not None and len(messages) < 20:
        messages.append(error_text(each))
        each = each.__cause__ or each.__context__
    said = " ".join(messages)
    for value in _values(data):
        # A message may quote only the start or the end of a long value, and may escape it.
        pieces = value[:8], value[-8:], repr(value)[1:-1][:8]
        if len(value) >= _SHORTEST_SECRET and any(piece in said for piece in pieces):
            return withheld(error)
    return error


def _values(data: Any) -> Iterator[str]:
    pending = [data]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        elif not isinstance(item, bool | None):
            yield str(item)
