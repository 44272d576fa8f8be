"""One value as JSON text, by its annotation."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any

from cattrs import Converter

from bounda_core._codec.converter import make_converter
from bounda_core._codec.misfits import Misfit, misfit
from bounda_core._codec.quoting import is_secret, outline
from bounda_core._codec.spellings import Late, to_text
from bounda_core._codec.unions import OneOf
from bounda_core._model.values.equality import same_message, same_value
from bounda_core._model.values.excerpts import brief, shorten
from bounda_core._model.values.registered import Types
from bounda_core._model.values.shapes import field_names, shape_of

_KEEP_THE_FIELDS = "Keep the fields that were stored, and give each new one a default, or add an upcaster."


class Unfit(Exception):
    """A value and its annotation do not fit. The message carries on a sentence that starts with the store's name."""


class Texts:
    def __init__(self, types: Types) -> None:
        self._types = types
        self._converter = make_converter(types, validates=False)
        self.spelling: Callable[[Any], Late | OneOf] = lru_cache(maxsize=4096)(self._spelling)
        # For what an upcaster gives.
        self.validating: Callable[[Any], Late] = lru_cache(maxsize=4096)(self._validating)

    @cached_property
    def _validator(self) -> Converter:
        return make_converter(self._types, validates=True)

    def _validating(self, annotation: Any) -> Late:
        return Late(self._validator, annotation)

    def _spelling(self, annotation: Any) -> Late | OneOf:
        return annotation if isinstance(annotation, OneOf) else Late(self._converter, annotation)

    def one_of(self, members: Iterable[Any]) -> Any:
        """An annotation for any of these, whose text names the member even if there is only one."""
        return OneOf(self._converter, members)

    def dump(self, value: Any, annotation: Any) -> str:
        return self.round_trip(value, annotation)[0]

    def round_trip(self, value: Any, annotation: Any) -> tuple[str, Any]:
        """The text of a value and what that reads as, once the two values have been found the same."""
        try:
            spelling = self.spelling(annotation)
            text = to_text(spelling.write(value))
            back = spelling.read(json.loads(text))
            by_fields = field_names(type(value)) is not None and not self._types.find(type(value))
            same = same_message(value, back) if by_fields else same_value(value, back)
        except RecursionError:
            raise Unfit(
                f"cannot keep this {type(value).__name__}: it holds itself, or is nested too deeply for Python's "
                "stack. Flatten it, for example into a list of parts that name their parents."
            ) from None
        except Exception as error:
            reason, remedy, cause = _explain(error)
            raise Unfit(
                f"cannot keep {brief(value)}: it would not come back equal from JSON ({reason}). "
                + (
                    remedy
                    or "Annotate each field with the plain type that it holds. Put a class of your own in types=."
                )
            ) from cause
        if not same:
            raise Unfit(
                f"cannot keep {brief(value)}: it would not come back equal, but with "
                f"{_changes(value, back)}. Annotate each field with the type that it holds."
            )
        return text, back

    def load(self, text: str, annotation: Any, what: str) -> Any:
        """`what` names the value in an error."""
        try:
            return self.spelling(annotation).read(json.loads(text))
        except Exception as error:
            unfit = unreadable(error, what, text, _KEEP_THE_FIELDS)
            raise unfit from unfit.__cause__


def _changes(value: Any, back: Any) -> str:
    shape = shape_of(type(value))
    changed = []
    if shape and type(back) is type(value):
        for field in shape.fields:
            now = getattr(back, field.name, None)
            if not same_value(getattr(value, field.name, None), now):
                changed.append(f"{field.name} as {'another value' if is_secret(shape, field) else _shown(now)}")
    return shorten(", ".join(changed)) or _shown(back)


def _shown(back: Any) -> str:
    """Where a type says too little, an object comes back as a dict, whose `repr` hides none of its fields."""
    text = brief(back)
    return f"a {type(back).__name__} that differs" if "{'" in text else text


# Finding the spellings of a class takes far longer than using them, so stores share them.
texts_for: Callable[[Types], Texts] = lru_cache(maxsize=64)(Texts)


def unreadable(error: Exception, what: str, text: str, usual_remedy: str) -> Unfit:
    reason, remedy, cause = _explain(error)
    unfit = Unfit(
        f"holds a {what} that the domain cannot read: {reason}. It is stored {outline(text)}. {remedy or usual_remedy}"
    )
    unfit.__cause__ = cause
    return unfit


def _explain(error: Exception) -> tuple[str, str, Exception | None]:
    """What went wrong and where, the remedy if it is not the usual one, and the error to show as the cause."""
    found = misfit(error)
    return (str(found), found.remedy, found.error) if isinstance(found, Misfit) else (str(found), "", None)
