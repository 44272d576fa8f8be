"""Reading a handler's declaration from its signature."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from bounda_core._model.declarations.messages import check_message_class
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import alternatives, resolve_in_function, signature_of

M = TypeVar("M")

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def name_of(function: object) -> str:
    return getattr(function, "__name__", None) or repr(function)


def is_subclass(annotation: object, base: type) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, base) and annotation is not base


def check_plain_function(function: Callable[..., object], label: str, *, may_yield: bool = False) -> None:
    if not callable(function):
        raise DefinitionError(f"{label} is not a function.")
    for layer in (function, inspect.unwrap(function)):
        if inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer):
            raise DefinitionError(f"{label} is an async def, and nothing would await it. Write a plain def.")
    if inspect.isgeneratorfunction(function) and not may_yield:
        raise DefinitionError(f"{label} uses yield, so calling it runs nothing. Use return.")


class Signature:
    """A handler's parameters, checked against the shape that its role calls it with."""

    def __init__(self, function: Callable[..., object], label: str, *required: str, optional: str = "") -> None:
        check_plain_function(function, label)
        self._function = function
        self.label = label
        self._signature = signature_of(function)
        parameters = self._signature.parameters.values()
        self._positional = [p for p in parameters if p.kind in _POSITIONAL]
        passed = self._positional[: len(required) + bool(optional)]
        unfilled = [p for p in parameters if p not in passed and p.default is p.empty and p.kind not in _VARIADIC]
        if len(passed) < len(required) or unfilled:
            shape = ", ".join(required)
            shapes = f"({shape}) or ({shape}, {optional})" if optional else f"({shape})"
            raise DefinitionError(f"{label} takes ({', '.join(self._signature.parameters)}). It must take {shapes}.")
        self.takes_optional = len(passed) > len(required)

    def messages(self, index: int, base: type[M], *, bases: bool = False) -> tuple[type[M], ...]:
        """The message classes that the parameter at `index` accepts. With `bases`, they may be mere base classes."""
        parameter = self._positional[index]
        kind = base.__name__
        if parameter.annotation is parameter.empty:
            raise DefinitionError(
                f"{self.label} has no annotation on {parameter.name!r}, which is what says what it handles. "
                f"Write {parameter.name}: Some{kind}."
            )
        classes = tuple(dict.fromkeys(self._members(parameter.annotation)))
        for cls in classes:
            if not is_subclass(cls, base):
                raise DefinitionError(
                    f"{self.label} annotates {parameter.name!r} with {name_of(cls)}. "
                    f"Name the classes that it handles, each derived from {kind}."
                )
            if not (bases and cls.__subclasses__()):
                check_message_class(cls)
        return classes

    def returns(self) -> tuple[Any, ...]:
        """The members of the return annotation; empty if there is none."""
        annotation = self._signature.return_annotation
        return () if annotation is self._signature.empty else self._members(annotation)

    def _members(self, annotation: object) -> tuple[Any, ...]:
        try:
            return tuple(alternatives(resolve_in_function(annotation, self._function)))
        except Exception as error:
            raise DefinitionError(
                f"{self.label} has the annotation {annotation!r}, which cannot be resolved: {error}. "
                "Define or import those names at the top level of its module, outside TYPE_CHECKING."
            ) from None
