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


def _is_async(function: Callable[..., object]) -> bool:
    """Also under a decorator, and for an object whose `__call__` is an async def."""
    layers = function, inspect.unwrap(function), type(function).__call__
    return any(inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer) for layer in layers)


def check_plain_function(function: Callable[..., object], label: str, *, may_yield: bool = False) -> None:
    check_not_async(function, label)
    _check_function(function, label, may_yield)


def check_not_async(function: Callable[..., object], label: str) -> None:
    if callable(function) and _is_async(function):
        raise DefinitionError(
            f"{label} is an async def, and nothing would await it. Write a plain def: only a policy or a process "
            "manager's handler may be async."
        )


def _check_function(function: Callable[..., object], label: str, may_yield: bool = False) -> None:
    if not callable(function):
        raise DefinitionError(f"{label} is not a function.")
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(inspect.unwrap(function))
    if yields and not may_yield:
        raise DefinitionError(f"{label} uses yield, so calling it runs nothing. Use return.")


class Signature:
    """A handler's parameters, checked against the shape that its role calls it with."""

    def __init__(
        self, function: Callable[..., object], label: str, *required: str, optional: str = "", is_reaction: bool = False
    ) -> None:
        if is_reaction:
            _check_function(function, label)
        else:
            check_plain_function(function, label)
        self.is_async = is_reaction and _is_async(function)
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
        if is_reaction and self.takes_optional:
            self._check_ctx(passed[-1])

    def _check_ctx(self, ctx: inspect.Parameter) -> None:
        """It goes by name, since the annotation may be text, for a class that only the type checker imports."""
        name = ctx.annotation if isinstance(ctx.annotation, str) else name_of(ctx.annotation)
        name = name.strip("'\"").rpartition(".")[2]
        if self.is_async and name == "Reaction":
            raise DefinitionError(
                f"{self.label} is an async def, but annotates {ctx.name!r} with Reaction. "
                f"Write {ctx.name}: AsyncReaction, and await its calls."
            )
        if not self.is_async and name == "AsyncReaction":
            raise DefinitionError(
                f"{self.label} is a plain def, but annotates {ctx.name!r} with AsyncReaction. "
                f"Write async def, or {ctx.name}: Reaction."
            )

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
            if not (is_subclass(cls, base) or (bases and cls is base)):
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
