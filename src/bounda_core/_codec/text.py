"""One value as JSON text, by its annotation."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from bounda_core._codec.converter import make_converter
from bounda_core._codec.misfits import Misfit, misfit
from bounda_core._codec.spellings import Late, to_text
from bounda_core._codec.unions import OneOf
from bounda_core._model.equality import same_message, same_value
from bounda_core._model.excerpts import brief, shorten
from bounda_core._model.shapes import field_names, fields_of

# Finding the spellings of a class takes far longer than using them, so every store shares one converter.
_converter = make_converter()


class Unfit(Exception):
    """A value and its annotation do not fit. The message carries on a sentence that starts with the store's name."""


def one_of(members: Iterable[Any]) -> Any:
    """An annotation for any of these, whose text names the member even if there is only one."""
    return OneOf(_converter, members)


def dump(value: Any, annotation: Any) -> str:
    """The text of a value, once it has been read back and found the same."""
    try:
        spelling = _spelling(annotation)
        text = to_text(spelling.write(value))
        back = spelling.read(json.loads(text))
        same = same_message(value, back) if field_names(type(value)) is not None else same_value(value, back)
    except RecursionError:
        raise Unfit(
            f"cannot keep this {type(value).__name__}: it holds itself, or is nested too deeply for Python's stack. "
            "Flatten it, for example into a list of parts that name their parents."
        ) from None
    except Exception as error:
        reason, cause = _explain(error)
        raise Unfit(
            f"cannot keep {brief(value)}: it would not come back equal from JSON ({reason}). "
            "Annotate each field with the plain type that it holds."
        ) from cause
    if not same:
        before, after = fields_of(value), fields_of(back) if type(back) is type(value) else {}
        details = [f"{name} as {brief(now)}" for name, now in after.items() if not same_value(before.get(name), now)]
        raise Unfit(
            f"cannot keep {brief(value)}: it would not come back equal, but with "
            f"{shorten(', '.join(details)) or brief(back)}. Annotate each field with the type that it holds."
        )
    return text


def load(text: str, annotation: Any, what: str) -> Any:
    """`what` names the value in an error."""
    try:
        return _spelling(annotation).read(json.loads(text))
    except Exception as error:
        reason, cause = _explain(error)
        raise Unfit(
            f"holds a {what} that the domain cannot read: {reason}. It is stored as {text[:200]}. "
            "Keep the fields that were stored, and give each new one a default."
        ) from cause


@lru_cache(maxsize=4096)
def _spelling(annotation: Any) -> Late | OneOf:
    return annotation if isinstance(annotation, OneOf) else Late(_converter, annotation)


def _explain(error: Exception) -> tuple[str, Exception | None]:
    """What went wrong and where, and the error to show as the cause."""
    found = misfit(error)
    return str(found), found.error if isinstance(found, Misfit) else None
