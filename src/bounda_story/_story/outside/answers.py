"""What a stub knows of a service and of its parts: their methods, and what answers each."""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from typing_extensions import is_protocol

from bounda_core import Service
from bounda_core._model.values.annotations import own_annotations, signature_of
from bounda_core._model.values.copies import detached
from bounda_story._story.failure import Problem
from bounda_story._story.outside.methods import (
    Method,
    any_method,
    declared_class,
    gives_none,
    is_function,
    is_method_name,
    method_of,
    methods_of,
    methods_of_object,
    no_such_method,
    own_methods,
)
from bounda_story._story.outside.parts import (
    SETTINGS,
    can_be_stubbed,
    declared_part,
    dotted_name,
    has_calls,
    is_a_part,
    join,
)

__tracebackhide__ = True


class NoSuchMethod(Exception):
    def __init__(self, hints: list[str]) -> None:
        self.hints = hints


class Stub:
    """Of a service, or of the object that `path` leads to from there: a part, or what a method returned."""

    def __init__(
        self, service: Service[Any], cls: type, fake: object, methods: Mapping[str, Method], parent: "Stub | None"
    ) -> None:
        self.service = service
        self.cls = cls
        self.fake = fake
        self.path = ""
        # A service and its parts share these three, which are by dotted names.
        self.answers: Mapping[str, Any] = parent.answers if parent else {}
        self.called: dict[str, Method] = parent.called if parent else {}
        self.returned_itself: set[str] = parent.returned_itself if parent else set()
        self.methods = {name: self._as_really_called(method) for name, method in methods.items()}
        # Where the attributes that a handler sets are kept.
        self.target = SimpleNamespace() if fake is None else fake

    @staticmethod
    def of(service: Service[Any], fake: object, answers: Mapping[str, Any]) -> "Stub":
        stub = Stub(service, declared_class(service), fake, methods_of_object(service, fake), None)
        stub.answers = {dotted_name(name): answer for name, answer in answers.items()}
        stub._add_answered_methods()
        for name in stub.answers:
            owner, last = stub._owner_of(name)
            if owner and owner.cls is not object and not owner._has(last):
                raise Problem(
                    f"{service.name} has no method {name}", hints=no_such_method(service, last, owner.methods)
                )
        return stub

    def _as_really_called(self, method: Method) -> Method:
        """If the fake has the decorated method itself, the real call will show whether the arguments fit."""
        if method.is_veiled and inspect.getattr_static(self.fake, method.name, None) is method.function:
            return method.or_anything()
        return method

    def _add_answered_methods(self) -> None:
        """Where no class declares anything, each answer is a method's."""
        for dotted in self.answers if self.cls is object else ():
            path, _, name = dotted.rpartition(".")
            if path == self.path:
                self.methods.setdefault(name, any_method(name))

    def declares(self, name: str) -> bool:
        """Whether its class has an attribute of this name."""
        return hasattr(self.cls, name) or any(name in own_annotations(base) for base in self.cls.__mro__)

    def _has(self, name: str) -> bool:
        return name in self.methods or self.declares(name) or (bool(self.path) and hasattr(self.target, name))

    def adopt(self, name: str, value: object) -> None:
        """An attribute that turns out to hold a function is a method from now on, or its calls would go unchecked."""
        # A mock can be called, but not as a part whose class says otherwise.
        may_be_called = callable(value) and has_calls(value) and declared_part(self.cls, name) is None
        if is_method_name(name) and (is_function(value) or may_be_called):
            self.methods.setdefault(name, method_of(name, value))

    def part(self, name: str, value: object) -> "Stub | None":
        """For what this attribute holds, or this method has returned. None for a plain value."""
        if isinstance(value, Stub):
            return value
        declared = declared_part(self.cls, name)
        is_meant = not isinstance(value, SETTINGS) and (self._has_answers_under(name) or _is_an_interface(declared))
        is_returned = not name or name in self.methods
        if not (is_meant or (has_calls(value) if is_returned else is_a_part(value))):
            return None
        methods = {**own_methods(value), **(methods_of(declared) if declared else {})}
        return self._part(name, declared or value.__class__, value, methods)

    def part_with_no_fake(self, name: str) -> "Stub | None":
        """None if nothing says what this attribute holds or this method returns."""
        declared = declared_part(self.cls, name)
        if self._has_answers_under(name) or (declared and can_be_stubbed(declared)):
            return self._part(name, declared or object, None, methods_of(declared) if declared else {})
        return None

    def callable_part(self, name: str) -> "Stub | None":
        """For a method of the fake's that is an object with methods of its own, as a mock is."""
        if self.fake is None or name == "__call__":
            return None
        found = getattr(self.fake, name, None)
        if not callable(found) or is_function(found):
            return None
        return self._part(name, found.__class__, found, own_methods(found))

    def _part(self, name: str, cls: type, fake: object, methods: Mapping[str, Method]) -> "Stub":
        part = Stub(self.service, cls, fake, methods, self)
        part.path = join(self.path, name)
        part._add_answered_methods()
        return part

    def _has_answers_under(self, name: str) -> bool:
        return bool(name) and any(dotted.startswith(f"{join(self.path, name)}.") for dotted in self.answers)

    def _owner_of(self, dotted: str) -> "tuple[Stub | None, str]":
        """The part that has the last name, and that name; or the one that lacks an earlier name, and that.

        None if only a call would show the part.
        """
        *path, last = dotted.split(".")
        owner: Stub | None = self
        for name in path:
            if owner is None or not (owner._has(name) or hasattr(owner.target, name)):
                return owner, name
            held = owner.answers.get(join(owner.path, name), getattr(owner.fake, name, None))
            if held is None:
                owner = owner.part_with_no_fake(name)
            else:
                owner = None if callable(held) else owner.part(name, held)
        return owner, last

    def method_at(self, dotted: str) -> Method:
        """Raises NoSuchMethod if there can be none."""
        if dotted in self.called:
            return self.called[dotted]
        owner, name = self._owner_of(dotted)
        if owner is None:
            return any_method(dotted)
        if name not in owner.methods and owner.path:
            owner.adopt(name, getattr(owner.fake, name, None))
        if name not in owner.methods:
            raise NoSuchMethod(no_such_method(self.service, name, owner.methods))
        return owner.methods[name]

    def spell_answer(self, name: str) -> str:
        argument = f"**{{{join(self.path, name)!r}: ...}}" if self.path else f"{name}=..."
        return f"stub({self.service.name}, {argument})"

    def answer(self, method: Method, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Callable[[], Any] | None:
        """What gives the result of this call. None if nothing does. Raises TypeError if its answer cannot take it."""
        name = method.name
        if join(self.path, name) in self.answers:
            answer = self.answers[join(self.path, name)]
            if not callable(answer):
                return lambda: answer if has_calls(answer) else detached(answer)
            if not _fits(answer, args, kwargs):
                # Its parameters may have other names than the method's, or expect the defaults too.
                bound = method.bind(args, kwargs)
                args = bound.args
                kwargs = bound.kwargs
                signature_of(answer).bind(*args, **kwargs)
            return lambda: answer(*args, **kwargs)
        if self.fake is not None and hasattr(self.fake, name):
            return lambda: getattr(self.fake, name)(*args, **kwargs)
        if gives_none(method.bind(args, kwargs).signature):
            return lambda: None
        part = self.part_with_no_fake(name)
        return None if part is None else lambda: part


def _is_an_interface(cls: Any) -> bool:
    return cls is not None and (is_protocol(cls) or inspect.isabstract(cls)) and bool(methods_of(cls))


def _fits(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    try:
        signature: inspect.Signature = signature_of(function)
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # It is written in C, and says nothing.
        pass
    return True
