"""The methods that a service's class or protocol declares."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache, partial, partialmethod, singledispatchmethod
from typing import Any, NamedTuple
from unittest.mock import AsyncMock, Mock

from bounda_core import Service
from bounda_core._model.values.annotations import (
    alternatives,
    class_of,
    own_annotations,
    resolve_in_class,
    signature_of,
    underlying,
)

# The special methods that are calls like any other. The rest, such as `__len__` or `__enter__`, are only passed on.
SPECIAL_CALLS = ("__call__", "__getitem__", "__setitem__", "__delitem__")
_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


class Method(NamedTuple):
    name: str
    function: Any
    # Without `self`.
    signature: inspect.Signature
    is_async: bool

    @property
    def returns_none(self) -> bool:
        return self.signature.return_annotation in (None, types.NoneType, "None")

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        """With the defaults filled in. Raises TypeError if the call does not fit."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def __str__(self) -> str:
        bare = [parameter.replace(annotation=parameter.empty) for parameter in self.signature.parameters.values()]
        return f"{self.name}{inspect.Signature(bare)}"


def declared_class(service: Service[Any]) -> type:
    """`object` if it says nothing."""
    classes = [class_of(underlying(member)) for member in alternatives(service.cls)]
    return next((cls for cls in classes if isinstance(cls, type) and cls not in (Any, types.NoneType)), object)


def is_method_name(name: str) -> bool:
    return not name.startswith("_") or name in SPECIAL_CALLS


def is_function(value: object) -> bool:
    """Unlike another object that can be called, it has no methods of its own that a handler might want."""
    return inspect.isroutine(value) or isinstance(value, partial)


def is_async(function: object) -> bool:
    # `inspect` reads the flags of a mock's code, and those of an autospecced one are a mock too, and always true.
    return isinstance(function, AsyncMock) if isinstance(function, Mock) else inspect.iscoroutinefunction(function)


@lru_cache(maxsize=1024)
def methods_of(cls: Any) -> Mapping[str, Method]:
    found = {}
    for name in filter(is_method_name, dir(cls)):
        attribute = inspect.getattr_static(cls, name)
        if isinstance(attribute, staticmethod | classmethod):
            found[name] = method_of(name, getattr(cls, name))
        elif isinstance(attribute, partialmethod | singledispatchmethod):
            found[name] = method_of(name, getattr(cls, name), unbound=True)
        elif callable(attribute) and not isinstance(attribute, type):
            found[name] = method_of(name, attribute, unbound=hasattr(attribute, "__get__"))
    for base in reversed(cls.__mro__):
        for name, annotation in own_annotations(base).items():
            with suppress(Exception):  # It may name what is only imported for type checkers.
                if is_method_name(name) and (method := _annotated(name, resolve_in_class(annotation, base))):
                    found[name] = method
    return found


def _annotated(name: str, annotation: Any) -> Method | None:
    """What a `Callable[...]` declares, which names no parameter."""
    for member in map(underlying, alternatives(annotation)):
        if class_of(member) is Callable:
            returns = (typing.get_args(member) or [Any])[-1]
            return Method(name, None, _ANYTHING.replace(return_annotation=returns), is_async=False)
    return None


def method_of(name: str, function: Any, *, unbound: bool = False) -> Method:
    try:
        signature = signature_of(function)
    except ValueError:  # Some that are written in C have none.
        signature = _ANYTHING
    parameters = list(signature.parameters.values())
    if unbound and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        signature = signature.replace(parameters=parameters[1:])
    return Method(name, function, signature, is_async(function))


def methods_of_object(service: Service[Any], value: object) -> Mapping[str, Method]:
    """Those of the service's class or, where that says nothing, those of the object that stands for it."""
    cls: Any = declared_class(service)
    if cls is Callable and (declared := _annotated("__call__", service.cls)):
        own_method = method_of("__call__", value) if is_function(value) else declared
        signature = own_method.signature.replace(return_annotation=declared.signature.return_annotation)
        return {"__call__": own_method._replace(signature=signature)}
    if cls is not object or value is None:
        return methods_of(cls)
    if is_function(value):
        return {"__call__": method_of("__call__", value)}
    cls = type(value)
    attributes = getattr(value, "__dict__", {})
    own = {name: item for name, item in attributes.items() if callable(item) and is_method_name(name)}
    return {**methods_of(cls), **{name: method_of(name, item) for name, item in own.items()}}


def no_such_method(service: Service[Any], name: str, methods: Mapping[str, Method]) -> list[str]:
    """What to say after it."""
    near = [f"did you mean {match}?" for match in get_close_matches(name, methods, 1)]
    if not methods:
        return [f"declare its methods in a class or a protocol: Service({service.name!r}, ThatClass)"]
    return near or [f"its methods: {', '.join(methods)}"]
