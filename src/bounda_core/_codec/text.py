"""One value as JSON text, by its annotation."""

import json
from collections.abc import Iterable
from typing import Any

from cattrs import BaseValidationError, transform_error

from bounda_core._codec.converter import OneOf, make_converter
from bounda_core._model.messages import field_names, fields_of, same_message

_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
# Building a converter's code for a class takes about a millisecond, so every store shares one.
_converter = make_converter()


class Unfit(Exception):
    """A value and its annotation do not fit. The message carries on a sentence that starts with the store's name."""


def one_of(members: Iterable[Any]) -> Any:
    """An annotation for any of these, whose text names the member even if there is only one."""
    return OneOf(_converter, members)


def dump(value: Any, annotation: Any) -> str:
    """The text of a value, once it has been read back and found equal."""
    try:
        data = annotation.write(value) if isinstance(annotation, OneOf) else _converter.unstructure(value, annotation)
        text = _dumps(data)
        back = _structure(text, annotation)
    except Exception as error:
        raise Unfit(
            f"cannot keep {value!r}: it would not come back equal from JSON ({_explain(error)}). "
            "Annotate each field with the plain type that it holds."
        ) from error
    if not (same_message(value, back) if field_names(type(value)) is not None else value == back):
        changed = fields_of(back) if type(back) is type(value) else {}
        details = [f"{name} as {now!r}" for name, now in changed.items() if now != getattr(value, name)]
        raise Unfit(
            f"cannot keep {value!r}: it would not come back equal, but with {', '.join(details) or repr(back)}. "
            "Annotate each field with the type that it holds."
        )
    return text


def load(text: str, annotation: Any, what: str) -> Any:
    """`what` names the value in an error."""
    try:
        return _structure(text, annotation)
    except Exception as error:
        raise Unfit(
            f"holds a {what} that the domain cannot read: {_explain(error)}. It is stored as {text[:200]}. "
            "Keep the fields that were stored, and give each new one a default."
        ) from error


def _structure(text: str, annotation: Any) -> Any:
    data = json.loads(text)
    return annotation.read(data) if isinstance(annotation, OneOf) else _converter.structure(data, annotation)


def _explain(error: Exception) -> str:
    return "; ".join(transform_error(error)) if isinstance(error, BaseValidationError) else str(error)
