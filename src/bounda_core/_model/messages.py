"""Commands, events and rejections."""

import dataclasses
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import attrs

from bounda_core._model.errors import DefinitionError


class Command:
    """A request to one aggregate instance. Subclasses are frozen attrs classes or frozen dataclasses."""

    __slots__ = ()


class Event:
    """Something that happened. Subclasses are frozen attrs classes or frozen dataclasses."""

    __slots__ = ()


class Rejection(Exception):
    """A business refusal, which compares by class and fields. Subclasses are frozen attrs classes."""

    def __eq__(self, other: object) -> bool:
        return same_message(self, other) if isinstance(other, Rejection) else NotImplemented

    def __hash__(self) -> int:
        # Fields may be unhashable, and libraries keep exceptions in sets.
        return hash(type(self))

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in fields_of(self).items())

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


def _field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of an attrs class or a dataclass; None for any other class."""
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return None


field_names: Callable[[type], tuple[str, ...] | None] = lru_cache(maxsize=4096)(_field_names)


def fields_of(value: object) -> dict[str, Any]:
    return {name: getattr(value, name) for name in field_names(value.__class__) or ()}


def same_message(left: object, right: object) -> bool:
    """Same class and every field `==`, with `left` on the left. A class's own `__eq__` may skip fields."""
    cls = left.__class__
    if cls is not right.__class__:
        return False
    for name in field_names(cls) or ():
        ours, theirs = getattr(left, name), getattr(right, name)
        if not (ours is theirs or ours == theirs):
            return False
    return True


def is_frozen(cls: type) -> bool:
    """Whether an attrs class or a dataclass refuses assignment."""
    if not attrs.has(cls):
        return bool(cls.__dataclass_params__.frozen)  # type: ignore[attr-defined]
    try:
        cls.__setattr__(cls.__new__(cls), "probe", None)
    except AttributeError as refusal:
        return isinstance(refusal, attrs.exceptions.FrozenInstanceError)
    return False


def check_message_class(cls: type) -> None:
    name = cls.__name__
    is_attrs, is_dataclass = "__attrs_attrs__" in vars(cls), "__dataclass_fields__" in vars(cls)
    if not (is_attrs or is_dataclass):
        raise DefinitionError(f"{name} lacks its decorator, so it has no fields. Put @attrs.frozen above the class.")
    if is_dataclass and issubclass(cls, Rejection):
        raise DefinitionError(
            f"The rejection {name} is a dataclass, and Python cannot set a traceback on a frozen one. "
            "Put @attrs.frozen above the class instead."
        )
    if is_dataclass and attrs.has(cls):
        raise DefinitionError(f"{name} is a dataclass that derives from an attrs class. Declare it with @attrs.frozen.")
    if not is_frozen(cls):
        remedy = "@dataclass(frozen=True)" if is_dataclass else "@attrs.frozen"
        raise DefinitionError(f"{name} is not frozen, and a message must never change. Declare it with {remedy}.")
