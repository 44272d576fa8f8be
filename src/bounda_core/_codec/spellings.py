"""Finding the spelling of an annotation, for the spellings that are made of others."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

from cattrs import Converter

from bounda_core._codec.scalars import BUILT_IN
from bounda_core._model.values.annotations import underlying

to_text = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Hook:
    """One of our readers, in the form that cattrs calls."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self.read = read

    def __call__(self, data: Any, annotation: Any) -> Any:
        return self.read(data)


class Late:
    """A spelling that is looked up on first use, since a type may hold itself, or have none and never need one."""

    def __init__(self, converter: Converter, annotation: Any) -> None:
        self._converter = converter
        self._annotation = annotation

    @cached_property
    def write(self) -> Callable[[Any], Any]:
        return self._converter.get_unstructure_hook(underlying(self._annotation))

    @cached_property
    def read(self) -> Callable[[Any], Any]:
        annotation = underlying(self._annotation)
        if annotation in BUILT_IN:
            return BUILT_IN[annotation].read
        hook = self._converter.get_structure_hook(annotation)
        # Each call in between costs time, and lowers the depth of nesting that can be read.
        return hook.read if isinstance(hook, Hook) else lambda data: hook(data, annotation)


def read_back(data: Any, spelling: Late) -> Any:
    """What `data` reads as once it has been JSON text."""
    return spelling.read(json.loads(to_text(data)))


def tagged(name: str, data: Any) -> dict[str, Any]:
    """JSON that says which of several types it is."""
    return {"$type": name, "$value": data}


def is_tagged(data: Any) -> bool:
    return isinstance(data, dict) and data.keys() == {"$type", "$value"} and isinstance(data["$type"], str)
