"""Reading what was stored under any version of a class."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from bounda_core._codec.quoting import Withheld, fields_in, outline, unless_it_quotes
from bounda_core._codec.text import Texts, Unfit, unreadable
from bounda_core._codec.unset import carry_over, without_unset
from bounda_core._model.declarations.upcasters import Upcaster, Versions, name_and_version
from bounda_core._model.values.annotations import class_of
from bounda_core._model.values.copies import detached
from bounda_core._model.values.excerpts import error_text
from bounda_core._model.values.shapes import shape_of

# Runs a function of the user's with these arguments, and gives its result.
Call = Callable[..., Any]


class Reader(NamedTuple):
    """For one version of one class. It has the upcasters from there on."""

    annotation: Any
    what: str
    upcasters: tuple[Upcaster, ...]

    def read(self, text: str, texts: Texts, call: Call) -> Any:
        """Raises Unfit."""
        annotation, what, upcasters = self
        if not upcasters:
            return texts.load(text, annotation, what)
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise unreadable(error, what, text, "Restore it from a backup.") from None
        for upcaster in upcasters:
            before = data
            try:
                # From a copy, since it may change what it is given, and `before` is still needed.
                data = call(upcaster, without_unset(detached(data)))
            except Exception as error:
                cause = unless_it_quotes(error, [before, json.loads(text)])
                said = str(cause) if isinstance(cause, Withheld) else error_text(cause)
                raise self._failed(upcaster, f"raised {said}", text, "Mend that upcaster.") from cause
            if not isinstance(data, dict) and not (isinstance(data, list) and _is_positional(upcaster.cls)):
                result = "None" if data is None else f"a {type(data).__name__}"
                raise self._failed(upcaster, f"returned {result}", text, "It must return a dict of the fields.")
            data = carry_over(before, data)
        try:
            return texts.validating(annotation).read(data)
        except Exception as error:
            last = upcasters[-1]
            remedy = (
                f"{last.name} gave {fields_in(data)}, and must give the fields of version {last.version + 1} of "
                f"{last.cls.__name__}, each spelled as in JSON."
            )
            unfit = unreadable(error, what, text, remedy)
            raise unfit from unfit.__cause__

    def _failed(self, upcaster: Upcaster, how: str, text: str, remedy: str) -> Unfit:
        return Unfit(
            f"holds a {self.what} that the domain cannot read: {upcaster.name}, which takes {upcaster.cls.__name__} "
            f"from version {upcaster.version} to version {upcaster.version + 1}, {how}. "
            f"It is stored {outline(text)}. {remedy}"
        )


def _is_positional(cls: type) -> bool:
    shape = shape_of(cls)
    return shape is not None and shape.positional


def readers_of(annotations: Iterable[Any], versions: Versions) -> dict[str, Reader]:
    """Under each name that one of these classes may be stored as."""
    readers = {}
    for annotation in annotations:
        if isinstance(cls := class_of(annotation), type):
            chain = versions.chains.get(cls, ())
            for index, stored in enumerate(versions.stored_names(cls)):
                what = f"{name_and_version(stored)[0]} of version {index + 1}" if chain else stored
                readers[stored] = Reader(annotation, what, chain[index:])
    return readers
