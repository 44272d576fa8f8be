"""Commands, events and rejections."""

from typing import Any

import attrs

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.equality import same_message
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.masking import hiding_personal, masked_fields
from bounda_core._model.values.shapes import AttrsShape, declared_as, fields_of, shape_of


class Command:
    """A request to one aggregate instance. Subclasses are frozen: attrs classes, dataclasses or pydantic models."""

    __slots__ = ()


class Event:
    """Something that happened. Subclasses are frozen: attrs classes, dataclasses or pydantic models."""

    __slots__ = ()


class Rejection(Exception):
    """A business refusal, which compares by class and fields. Subclasses are frozen attrs classes."""

    def __eq__(self, other: object) -> bool:
        return same_message(self, other) if isinstance(other, Rejection) else NotImplemented

    def __hash__(self) -> int:
        # Fields may be unhashable, and libraries keep exceptions in sets.
        return hash(type(self))

    def __str__(self) -> str:
        return ", ".join(f"{name}={brief(value)}" for name, value in hiding_personal(masked_fields, self).items())

    def __reduce__(self) -> tuple[Any, ...]:
        # An exception is copied by calling its class with `args`, which keyword-only fields refuse.
        return _rebuild, (type(self), fields_of(self))


def fresh(rejection: Rejection) -> Rejection:
    """A copy to raise or keep, so that a stored or shared rejection gathers no tracebacks."""
    return _rebuild(rejection.__class__, fields_of(rejection))


def _rebuild(cls: type[Rejection], fields: dict[str, object]) -> Rejection:
    rejection = cls.__new__(cls, *fields.values())
    for name, value in fields.items():
        object.__setattr__(rejection, name, value)
    return rejection


@attrs.frozen
class NotScheduled(Rejection):
    """No timer was ever armed under that id."""

    __module__ = "bounda_core"

    command_id: str


@attrs.frozen
class AlreadyExecuted(Rejection):
    """The timer under that id has fired."""

    __module__ = "bounda_core"

    command_id: str


@attrs.frozen
class AlreadyCancelled(Rejection):
    """The timer under that id was cancelled."""

    __module__ = "bounda_core"

    command_id: str


TIMER_REJECTIONS: tuple[type[Rejection], ...] = (NotScheduled, AlreadyExecuted, AlreadyCancelled)


def check_message_class(cls: type) -> None:
    name = cls.__name__
    kind = declared_as(cls)
    shape = shape_of(cls)
    if kind is None or shape is None:
        raise DefinitionError(f"{name} lacks its decorator, so it has no fields. Put @attrs.frozen above the class.")
    if kind is not AttrsShape and issubclass(cls, Rejection):
        raise DefinitionError(
            f"The rejection {name} is {kind.noun}, and Python cannot set a traceback on a frozen one. "
            "Put @attrs.frozen above the class instead."
        )
    if not isinstance(shape, kind):
        raise DefinitionError(
            f"{name} is {kind.noun} that derives from {shape.noun}. Declare it with {shape.declaration}."
        )
    if not shape.frozen:
        raise DefinitionError(
            f"{name} is not frozen, and a message must never change. Declare it with {shape.declaration}."
        )
    if shape.is_open:
        raise DefinitionError(
            f'{name} has extra="allow", but only its declared fields would be stored and compared. '
            "Remove that, and keep such values in a field that is a dict."
        )
