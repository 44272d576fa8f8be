"""Reading what was stored under any version of a class."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from bounda_core._codec.text import Texts, Unfit, unreadable
from bounda_core._model.declarations.upcasters import Upcaster, Versions, name_and_version
from bounda_core._model.values.annotations import class_of
from bounda_core._model.values.excerpts import brief, error_text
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
            try:
                data = call(upcaster, data)
            except Exception as error:
                raise self._failed(upcaster, f"raised {error_text(error)}", text, "Mend that upcaster.") from error
            if not isinstance(data, dict) and not (isinstance(data, list) and _is_positional(upcaster.cls)):
                raise self._failed(upcaster, f"returned {brief(data)}", text, "It must return a dict of the fields.")
        try:
            return texts.spelling(annotation).read(data)
        except Exception as error:
            last = upcasters[-1]
            remedy = (
                f"{last.name} made {brief(data)} of it, and must give the fields of version {last.version + 1} of "
                f"{last.cls.__name__}, each spelled as in JSON."
            )
            unfit = unreadable(error, what, text, remedy)
            raise unfit from unfit.__cause__

    def _failed(self, upcaster: Upcaster, how: str, text: str, remedy: str) -> Unfit:
        return Unfit(
            f"holds a {self.what} that the domain cannot read: {upcaster.name}, which takes {upcaster.cls.__name__} "
            f"from version {upcaster.version} to version {upcaster.version + 1}, {how}. It is stored as {text[:200]}. "
            + remedy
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
