"""Stand-ins for services, which turn each use of one into a call. A stub also answers and records those calls."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

from bounda_core import Service
from bounda_core._model.values.annotations import own_annotations, signature_of
from bounda_core._model.values.copies import detached
from bounda_core._testing.harness import Harness
from bounda_core._testing.interceptors import ActiveReaction, Call, GetService, Interceptor, Proceed, Raised
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.outside.boundary import CallService, ReadService, Runs
from bounda_story._story.outside.calls import StubCall, arguments_of, as_it_is_now
from bounda_story._story.outside.methods import (
    Method,
    declared_class,
    is_async,
    is_function,
    is_method_name,
    method_of,
    methods_of_object,
    no_such_method,
)
from bounda_story._story.outside.proxies import entering, intercepting, proxy
from bounda_story._story.step import Note, spell_call
from bounda_story._story.words.effects import who

__tracebackhide__ = True


class Stub:
    def __init__(self, service: Service[Any], fake: object, answers: Mapping[str, Any]) -> None:
        self.service = service
        self.fake = fake
        self.answers = answers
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
                args = bound.args
                kwargs = bound.kwargs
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


class Stubs(Interceptor):
    """Answers a reaction that asks for a service with a stand-in, if it is stubbed or its calls are `wanted`."""

    def __init__(self, ledger: Ledger, harness: Harness, runs: Runs) -> None:
        self._ledger = ledger
        self._harness = harness
        self._runs = runs
        self.current: dict[Service[Any], Stub] = {}
        # A service that is provided later keeps the calls that it got as a stub.
        self.ever: dict[Service[Any], Stub] = {}
        self.unchecked: list[StubCall] = []
        # Whoever needs to see the calls of a provided service says so here. Otherwise a handler gets the very object.
        self.wanted: list[Callable[[Service[Any]], bool]] = []

    def want_all(self) -> None:
        self.wanted.append(lambda service: True)

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        result = await proceed(call)
        if not isinstance(call, GetService) or type(result) is Raised:
            return result
        if stub := self.current.get(call.service):
            return self.stand_in(stub, call.run)
        if any(wants(call.service) for wants in self.wanted):
            return self._watched(call.service, result, call.run)
        return result

    def _watched(self, service: Service[Any], provided: Any, run: ActiveReaction) -> Any:
        perform = self._harness.perform

        def call(name: str, method: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
            is_awaited = is_async(provided if name == "__call__" and is_function(provided) else method)
            return perform(CallService(run, service, name, method, args, kwargs, is_awaited, line_of_the_user()))

        return intercepting(
            provided, call, lambda name, value: perform(ReadService(run, service, provided, name, value))
        )

    def stand_in(self, stub: Stub, run: ActiveReaction | None = None) -> Any:
        def look_up(name: str) -> Any:
            if name not in stub.methods:
                value = self._attribute(stub, through, name)
                if name not in stub.methods:
                    return self._harness.perform(ReadService(run, stub.service, stub.target, name, value))

            def call(*args: Any, **kwargs: Any) -> Any:
                result = self._call(stub, run, stub.methods[name], args, kwargs)
                # A method that returns `self` must not hand over the fake, whose calls nobody would see.
                return through if result is stub.target else result

            return call

        through = proxy(stub.cls, stub.target, look_up, type(stub.fake))
        return through

    def _attribute(self, stub: Stub, through: Any, name: str) -> Any:
        """One that turns out to be a function is a method from now on."""
        if name in stub.answers:
            stub.adopt(name, stub.answers[name])
            return stub.answers[name]
        # The fake may have more methods than the service, and a call of one would go unchecked.
        if hasattr(stub.target, name) and (
            stub.declares(name) or name.startswith("_") or not callable(getattr(stub.target, name))
        ):
            found = getattr(stub.target, name)
            stub.adopt(name, found)
            return entering(name, found, stub.target, through)
        if name in ("__enter__", "__exit__"):
            return lambda *exception: None if exception else through
        if name in ("__aenter__", "__aexit__"):
            return lambda *exception: _at_once(None if exception else through)
        if name.startswith("_"):  # Libraries probe for these.
            raise AttributeError(name)
        if stub.declares(name):
            hint = f"give it one: stub({stub.service.name}, {name}=...)"
            self._refuse(AttributeError, f"read {stub.service.name}.{name}, for which the stub has no value", [hint])
        hints = no_such_method(stub.service, name, stub.methods)
        self._refuse(AttributeError, f"used {stub.service.name}.{name}, but the service has no such method", hints)

    def _refuse(self, error: type[Exception], what: str, hints: list[str]) -> NoReturn:
        """The story fails when the step ends, even if the handler catches this."""
        headline = f"{who(self._runs.current.delivery if self._runs.current else None)} {what}"
        self._ledger.purity.object_to(Problem(headline, hints=hints))
        raise error(headline)

    def _call(
        self, stub: Stub, run: ActiveReaction | None, method: Method, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Any:
        try:
            method.bind(args, kwargs)
        except TypeError as error:
            what = f"called {stub.service.name}.{method.name} in a way that does not fit it: {error}"
            self._refuse(TypeError, what, [f"its signature is {method}"])
        answer = partial(self._answer, stub, method)
        call = CallService(run, stub.service, method.name, answer, args, kwargs, method.is_async, line_of_the_user())
        return self._harness.perform(call)

    def _answer(self, stub: Stub, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        """The call has got through to the stub."""
        called = f"called {stub.service.name}.{method.name}"
        arguments = {name: as_it_is_now(value) for name, value in arguments_of(method.bind(args, kwargs)).items()}
        self._record(stub.service, method.name, arguments)
        try:
            answer = stub.answer(method, args, kwargs)
        except TypeError as error:
            hint = f"give the answer the parameters of {method}"
            self._refuse(TypeError, f"{called}, whose answer cannot take that call: {error}", [hint])
        if answer is None:
            hint = f"give it one, as in stub({stub.service.name}, {method.name}=...), or a fake that has the method"
            self._refuse(AttributeError, f"{called}, for which the stub has no answer", [hint])
        return answer()

    def _record(self, service: Service[Any], method: str, arguments: Mapping[str, Any]) -> None:
        ledger = self._ledger
        run = self._runs.current
        by = run.delivery if run else None
        in_a_later_run = run is not None and run.history.runs > 1
        call = StubCall(service, method, arguments, by, ledger.step, ledger.repeating, in_a_later_run)
        is_repeat = run is not None and run.history.is_repeat(call, run.reaction.keys)
        if not (is_repeat or ledger.is_given(by)):
            self.unchecked.append(call)
        again = ", a repeat" if is_repeat else ""
        ledger.remark(Note(by, lambda: f"{who(by)} called {service.name}.{spell_call(method, arguments)}{again}"))


def line_of_the_user() -> int:
    """The line of the innermost code on the stack that is not ours."""
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("bounda_core.", "bounda_story.")):
        frame = frame.f_back
    return frame.f_lineno


async def _at_once(value: Any) -> Any:
    return value
