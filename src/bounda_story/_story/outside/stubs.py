"""A stand-in for a service: what it knows of its methods, and how it answers them."""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from bounda_core import Service
from bounda_core._model.annotations import own_annotations, signature_of
from bounda_core._model.values import detached
from bounda_story._story.failure import Problem
from bounda_story._story.outside.methods import (
    Method,
    declared_class,
    is_function,
    is_method_name,
    method_of,
    methods_of_object,
    no_such_method,
)


class Stub:
    def __init__(self, service: Service[Any], fake: object, answers: Mapping[str, Any]) -> None:
        self.service, self.fake, self.answers = service, fake, answers
        self.cls = declared_class(service)
        self.methods = dict(methods_of_object(service, fake))
        for name in answers:
            if self.cls is object:
                self.methods.setdefault(name, method_of(name, lambda *args, **kwargs: None))
            elif name not in self.methods and not self.declares(name):
                raise Problem(f"{service.name} has no method {name}", hints=no_such_method(service, name, self.methods))
        # Where the attributes that a handler sets are kept.
        self.target = SimpleNamespace() if fake is None else fake

    def declares(self, name: str) -> bool:
        """Whether its class has an attribute of this name."""
        return hasattr(self.cls, name) or any(name in own_annotations(base) for base in self.cls.__mro__)

    def adopt(self, name: str, value: object) -> bool:
        """An attribute that turns out to hold a function is a method from now on, or its calls would go unchecked."""
        if adopted := is_method_name(name) and is_function(value):
            self.methods[name] = method_of(name, value)
        return adopted

    def answer(self, method: Method, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Callable[[], Any] | None:
        """What gives the result of this call. None if nothing does. Raises TypeError if its answer cannot take it."""
        name = method.name
        if name in self.answers:
            answer = self.answers[name]
            if not callable(answer):
                return lambda: detached(answer)
            if not _fits(answer, args, kwargs):
                # Its parameters may have other names than the method's, or expect the defaults too.
                bound = method.bind(args, kwargs)
                args, kwargs = bound.args, bound.kwargs
                signature_of(answer).bind(*args, **kwargs)
            return lambda: answer(*args, **kwargs)
        if self.fake is not None and hasattr(self.fake, name):
            return lambda: getattr(self.fake, name)(*args, **kwargs)
        return (lambda: None) if method.returns_none else None


def _fits(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    try:
        signature: inspect.Signature = signature_of(function)
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # It is written in C, and says nothing.
        pass
    return True
