"""Typed keys for what a handler gets from outside: a command's context, and services."""

import typing
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar, cast

from typing_extensions import is_protocol

from bounda_core._model.declarations.part import check_name
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.errors import DefinitionError, NotProvided
from bounda_core._model.values.annotations import alternatives
from bounda_core._model.values.excerpts import brief

T = TypeVar("T")


class _Key(Generic[T]):
    # `cls` is a Callable rather than a `type[T]`, which type checkers refuse for protocols and abstract classes.
    def __init__(self, name: str, cls: Callable[..., T]) -> None:
        self.name = check_name(name, f"each {type(self).__name__}")
        self.cls = cls
        members = [typing.get_origin(m) or getattr(m, "__supertype__", m) for m in alternatives(cls)]
        if not all(isinstance(member, type) for member in members):
            raise DefinitionError(f"{self!r} needs a class or a protocol as its second argument, not {cls!r}.")
        self._accepts = tuple(object if member is Any or is_protocol(member) else member for member in members)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def check(self, value: object) -> None:
        if not isinstance(value, self._accepts):
            raise TypeError(f"{self.name} must be of class {name_of(self.cls)}, but {brief(value)} was provided.")


class ContextKey(_Key[T]):
    """A value that comes with one command, such as who is asking. What the command causes never inherits it."""


class Service(_Key[T]):
    """An outside system, for policies and process managers."""


ContextValues = Mapping[ContextKey[Any], object]


def check_context(context: ContextValues) -> ContextValues:
    for key, value in context.items():
        if not isinstance(key, ContextKey):
            raise TypeError(f"The keys of context= must be ContextKey objects, not {key!r}.")
        key.check(value)
    return context


class Context:
    """What `decide` may know besides the state and the command."""

    __slots__ = ("_values", "id", "now")

    def __init__(self, id: str, now: datetime, values: ContextValues) -> None:
        self.id = id
        self.now = now
        self._values = values

    def __getitem__(self, key: ContextKey[T]) -> T:
        if key in self._values:
            return cast(T, self._values[key])
        if not isinstance(key, ContextKey):
            raise DefinitionError(
                f"decide asked for {key!r}, but it can only read a ContextKey. "
                "Call services from a policy or a process manager, and send the answer in a command."
            )
        raise NotProvided(
            f"{key.name} was not provided with this command. Pass context={{{key.name}: ...}} to send or schedule, "
            f"or call story.provide({key.name}, ...). A command never inherits the context of its cause."
        )
