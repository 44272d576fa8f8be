"""The classes that are stored as a whole, by a pair of functions: those in a domain's `types`, and pydantic's own."""

import types
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

from bounda_core._model.declarations.messages import Command, Event, Rejection
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import class_of
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.pydantic_models import pydantic_functions
from bounda_core._model.values.shapes import shape_of

# JSON itself is made of these, so no function could write one without meeting another.
_RESERVED = (str, bytes, bool, int, float, types.NoneType, list, tuple, dict, object)
# A class that derives from one of these is stored as that is, whatever it tells pydantic.
_PLAIN = (str, bytes, int, float, Decimal, UUID, date, time, timedelta, Enum)


class Registered(NamedTuple):
    cls: type
    to_json: Callable[[Any], Any]
    from_json: Callable[[Any], Any]


class Types(NamedTuple):
    """Equal ones share their spellings, which take far longer to find than to use."""

    entries: tuple[Registered, ...] = ()

    def find(self, annotation: Any) -> Registered | None:
        """The entry for the class that an annotation names, or for the nearest of its bases."""
        cls = class_of(annotation)
        if not isinstance(cls, type):
            return None
        for base in cls.__mro__ if self.entries else ():
            for entry in self.entries:
                if entry.cls is base:
                    return entry
        return _of_pydantic(cls) if hasattr(cls, "__get_pydantic_core_schema__") else None


NO_TYPES = Types()


@lru_cache(maxsize=4096)
def _of_pydantic(cls: type) -> Registered | None:
    functions = None if shape_of(cls) or issubclass(cls, _PLAIN) else pydantic_functions(cls)
    return None if functions is None else Registered(cls, *functions)


def read_types(declared: object) -> Types:
    if declared is None:
        return NO_TYPES
    if not isinstance(declared, Mapping):
        raise DefinitionError(f"types= takes a dict such as {{Money: (str, Money.parse)}}, not {brief(declared)}.")
    for cls, functions in declared.items():
        if not isinstance(cls, type):
            raise DefinitionError(f"Each key of types= is a class, and {brief(cls)} is not.")
        name = name_of(cls)
        if cls in _RESERVED:
            raise DefinitionError(f"types= cannot change how {name} is stored. Register a class of your own.")
        if issubclass(cls, Command | Event | Rejection):
            raise DefinitionError(
                f"types= has {name}, but a message is always stored by its fields. Register the classes of those."
            )
        if not (isinstance(functions, tuple | list) and len(functions) == 2 and all(map(callable, functions))):
            raise DefinitionError(
                f"types= has {brief(functions)} for {name}. It takes two functions, to JSON and back: "
                f"{{{name}: (str, {name}.parse)}}."
            )
    return Types(tuple(Registered(cls, *functions) for cls, functions in declared.items()))
