"""The methods that a service's class or protocol declares."""

import inspect
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache, partial, partialmethod, singledispatchmethod
from inspect import Parameter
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
# An annotation may be text, so it is matched as such.
_AWAITED = re.compile(r"(?:[\w.]+\.)?(?:Awaitable|Coroutine)\[.*\]")
_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


class Method(NamedTuple):
    name: str
    function: Any
    # Without `self`.
    signature: inspect.Signature
    is_async: bool
    # If it has several signatures, all of them. A call takes the first that it fits.
    overloads: tuple[inspect.Signature, ...] = ()
    # Whether a decorator takes any arguments, so that only a real call shows what it adds to them.
    is_veiled: bool = False

    @property
    def returns_none(self) -> bool:
        return all(map(gives_none, self.overloads or [self.signature]))

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        """With the defaults filled in. Raises TypeError if the call does not fit."""
        errors = []
        for signature in self.overloads or [self.signature]:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError as error:
                errors.append(str(error))
            else:
                bound.apply_defaults()
                return bound
        raise TypeError("; ".join(dict.fromkeys(errors)))

    def or_anything(self) -> "Method":
        return self._replace(overloads=(*(self.overloads or [self.signature]), _ANYTHING))

    def __str__(self) -> str:
        return " or ".join(f"{self.name}{_bare(signature)}" for signature in self.overloads or [self.signature])


def gives_none(signature: inspect.Signature) -> bool:
    return signature.return_annotation in (None, types.NoneType, "None")


def _bare(signature: inspect.Signature) -> inspect.Signature:
    return inspect.Signature([it.replace(annotation=it.empty) for it in signature.parameters.values()])


def any_method(name: str) -> Method:
    return Method(name, None, _ANYTHING, is_async=False)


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


def _is_awaited(return_annotation: object) -> bool:
    return _AWAITED.fullmatch(str(return_annotation)) is not None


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
        if name in found:
            found[name] = _with_overloads(found[name], cls)
    for base in reversed(cls.__mro__):
        for name, annotation in own_annotations(base).items():
            with suppress(Exception):  # It may name what is only imported for type checkers.
                if is_method_name(name) and (method := _annotated(name, resolve_in_class(annotation, base))):
                    found[name] = method
    return found


def _with_overloads(method: Method, cls: type) -> Method:
    """Overloads count where no implementation says more, as in a protocol."""
    if not _takes_anything(method.signature):
        return method
    owner = next(base for base in cls.__mro__ if method.name in vars(base))
    # With no implementation, the class holds a placeholder of typing's, which has a name of its own.
    named: Any = types.SimpleNamespace(__module__=owner.__module__, __qualname__=f"{owner.__qualname__}.{method.name}")
    overloads = [
        method_of(method.name, getattr(it, "__func__", it), unbound=not isinstance(it, staticmethod))
        for it in typing.get_overloads(named)
    ]
    if not overloads:
        return method
    fullest = max(overloads, key=lambda it: len(it.signature.parameters))
    return fullest._replace(overloads=tuple(it.signature for it in overloads))


def _annotated(name: str, annotation: Any) -> Method | None:
    """What a `Callable[...]` declares, which names no parameter."""
    for member in map(underlying, alternatives(annotation)):
        if class_of(member) is Callable:
            returns = (typing.get_args(member) or [Any])[-1]
            return Method(name, None, _ANYTHING.replace(return_annotation=returns), _is_awaited(returns))
    return None


def method_of(name: str, function: Any, *, unbound: bool = False) -> Method:
    plain = function.__func__ if inspect.ismethod(function) else function
    signature, is_veiled = _signature_when_called(plain)
    parameters = list(signature.parameters.values())
    if (unbound or plain is not function) and parameters and parameters[0].kind is not Parameter.VAR_POSITIONAL:
        signature = signature.replace(parameters=parameters[1:])
    is_awaited = is_async(function) or _is_awaited(signature.return_annotation)
    return Method(name, function, signature, is_awaited, is_veiled=is_veiled)


def _signature_when_called(function: Any) -> tuple[inspect.Signature, bool]:
    """And whether it is only that of what a decorator wraps.

    `inspect` always gives that one, though a decorator may supply an argument, or take one of its own.
    """
    try:
        declared = signature_of(function)
    except ValueError:  # Some that are written in C have none.
        return _ANYTHING, False
    if not inspect.isfunction(function) or not hasattr(function, "__wrapped__") or hasattr(function, "__signature__"):
        return declared, False
    wrapper = types.FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    wrapper.__kwdefaults__ = function.__kwdefaults__
    own = list(signature_of(wrapper).parameters.values())
    if not any(it.kind is Parameter.VAR_POSITIONAL for it in own):
        annotations = {it.name: it.annotation for it in declared.parameters.values()}
        own = [it.replace(annotation=annotations.get(it.name, it.empty)) for it in own]
        return declared.replace(parameters=own), False
    inner, _ = _signature_when_called(function.__wrapped__)
    added = [it for it in own if it.kind is Parameter.KEYWORD_ONLY and it.name not in inner.parameters]
    return inner.replace(parameters=sorted([*inner.parameters.values(), *added], key=lambda it: it.kind)), True


def _takes_anything(signature: inspect.Signature) -> bool:
    kinds = {it.kind for it in signature.parameters.values()}
    return bool(kinds) and kinds <= {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}


def methods_of_object(service: Service[Any], value: object) -> Mapping[str, Method]:
    """Those of the service's class or, where that says nothing, those of the object that stands for it."""
    cls: Any = declared_class(service)
    if cls is Callable and (declared := _annotated("__call__", service.cls)):
        own_method = method_of("__call__", value) if is_function(value) else declared
        signature = own_method.signature.replace(return_annotation=declared.signature.return_annotation)
        return {"__call__": own_method._replace(signature=signature)}
    if cls is not object or value is None:
        return methods_of(cls)
    return own_methods(value)


def own_methods(value: object) -> Mapping[str, Method]:
    """Those of its class, and the attributes of its own that can be called."""
    if is_function(value):
        return {"__call__": method_of("__call__", value)}
    cls: Any = type(value)
    attributes = getattr(value, "__dict__", {})
    own = {name: item for name, item in attributes.items() if callable(item) and is_method_name(name)}
    return {**methods_of(cls), **{name: method_of(name, item) for name, item in own.items()}}


def no_such_method(service: Service[Any], name: str, methods: Collection[str]) -> list[str]:
    """What to say after it."""
    near = [f"did you mean {match}?" for match in get_close_matches(name, methods, 1)]
    if not methods:
        return [f"declare its methods in a class or a protocol: Service({service.name!r}, ThatClass)"]
    return near or [f"its methods: {', '.join(methods)}"]
