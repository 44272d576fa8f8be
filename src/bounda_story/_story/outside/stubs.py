"""Stand-ins for services, which turn each use of one into a call. A stub also answers and records those calls."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

from bounda_core import Service
from bounda_core._testing.harness import Harness
from bounda_core._testing.interceptors import ActiveReaction, Call, GetService, Interceptor, Proceed, Raised
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.outside.answers import Stub as Stub
from bounda_story._story.outside.boundary import CallService, ReadService, Runs
from bounda_story._story.outside.calls import StubCall, arguments_of, as_it_is_now, key_used_twice, keys_in
from bounda_story._story.outside.methods import Method, is_async, no_such_method
from bounda_story._story.outside.parts import SETTINGS, is_data_method, join
from bounda_story._story.outside.proxies import (
    entering,
    guarded_attribute,
    guarded_result,
    intercepting,
    proxy,
    without_proxies,
)
from bounda_story._story.step import Note
from bounda_story._story.words.effects import who

__tracebackhide__ = True


class _Holder(NamedTuple):
    """Who has a stand-in, and from which call, unless it is for the service or for a part of that."""

    run: ActiveReaction | None
    on: StubCall | None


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
        """But for a dict of settings, which has no call worth a pause, and which `json.dumps` must get as it is."""
        self.wanted.append(lambda service: not _is_settings(self._harness.services().get(service)))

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
            return perform(CallService(run, service, name, method, args, kwargs, is_async(method), line_of_the_user()))

        return intercepting(
            provided, call, lambda owner, name, value: perform(ReadService(run, service, owner, name, value))
        )

    def stand_in(self, stub: Stub, run: ActiveReaction | None = None, on: StubCall | None = None) -> Any:
        holder = _Holder(run, on)

        def guard(value: Any, name: str, origin: StubCall | None = on) -> Any:
            # Neither `return self` nor a part may hand over a fake, whose calls nobody would see.
            if value is stub.target:
                stub.returned_itself.add(join(stub.path, name))
                return through
            part = stub.part(name, value)
            return value if part is None else self.stand_in(part, run, origin)

        def look_up(name: str) -> Any:
            dotted = join(stub.path, name)
            if stub.path and dotted not in stub.answers and is_data_method(stub.fake, name):
                return getattr(stub.fake, name)
            if name not in stub.methods:
                value = self._attribute(stub, name)
                if name not in stub.methods:
                    value = self._harness.perform(ReadService(run, stub.service, stub.target, dotted, value))
                    if name.startswith("_"):
                        return entering(name, value, partial(guard, name=""))
                    return guarded_attribute(value, partial(guard, name=name))

            def call(*args: Any, **kwargs: Any) -> Any:
                method = stub.methods[name]
                # It has the call once that has got through, which for an async one is later.
                made: list[StubCall] = []
                perform = partial(self._call, stub, holder, method, made, *without_proxies(args, kwargs))
                return guarded_result(perform, method.is_async, lambda it: guard(it, name, made[-1] if made else on))

            inner = stub.callable_part(name)
            if inner is None:
                return call
            # It can be called, but is also a part with methods of its own.
            part = self.stand_in(inner, run, on)
            return proxy(type(inner.fake), inner.fake, lambda it: call if it == "__call__" else getattr(part, it))

        through = proxy(stub.cls, stub.target, look_up, type(stub.fake))
        return through

    def _attribute(self, stub: Stub, name: str) -> Any:
        """One that turns out to be a function is a method from now on."""
        dotted = join(stub.path, name)
        if dotted in stub.answers:
            # On a part, only the fake may show that this is a method, which is to return the answer.
            stub.adopt(name, getattr(stub.fake, name, None) if stub.path else None)
            stub.adopt(name, stub.answers[dotted])
            return stub.answers[dotted]
        # The fake may have more methods than the service, and a call of one would go unchecked.
        if hasattr(stub.target, name) and (
            stub.path or stub.declares(name) or name.startswith("_") or not callable(getattr(stub.target, name))
        ):
            found = getattr(stub.target, name)
            stub.adopt(name, found)
            return found
        if name in ("__enter__", "__exit__"):
            return lambda *exception: None if exception else stub.target
        if name in ("__aenter__", "__aexit__"):
            return lambda *exception: _at_once(None if exception else stub.target)
        if name.startswith("_"):  # Libraries probe for these.
            raise AttributeError(name)
        if part := stub.part_with_no_fake(name):
            return part
        if stub.path and stub.fake is not None:  # A handler may well ask a reply whether it has an attribute.
            return getattr(stub.fake, name)
        if stub.declares(name):
            hint = f"give it one: {stub.spell_answer(name)}"
            self._refuse(AttributeError, f"read {stub.service.name}.{dotted}, for which the stub has no value", [hint])
        hints = no_such_method(stub.service, name, stub.methods)
        self._refuse(AttributeError, f"used {stub.service.name}.{dotted}, but the service has no such method", hints)

    def _refuse(self, error: type[Exception], what: str, hints: list[str]) -> NoReturn:
        """The story fails when the step ends, even if the handler catches this."""
        headline = f"{who(self._runs.current.delivery if self._runs.current else None)} {what}"
        self._ledger.purity.object_to(Problem(headline, hints=hints))
        raise error(headline)

    def _call(
        self,
        stub: Stub,
        holder: _Holder,
        method: Method,
        made: list[StubCall],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Any:
        dotted = join(stub.path, method.name)
        try:
            method.bind(args, kwargs)
        except TypeError as error:
            what = f"called {stub.service.name}.{dotted} in a way that does not fit it: {error}"
            self._refuse(TypeError, what, [f"its signature is {method}"])
        stub.called[dotted] = method
        answer = partial(self._answer, stub, holder, method, made)
        call = CallService(holder.run, stub.service, dotted, answer, args, kwargs, method.is_async, line_of_the_user())
        return self._harness.perform(call)

    def _answer(
        self, stub: Stub, holder: _Holder, method: Method, made: list[StubCall], /, *args: Any, **kwargs: Any
    ) -> Any:
        """The call has got through to the stub."""
        dotted = join(stub.path, method.name)
        called = f"called {stub.service.name}.{dotted}"
        arguments = {name: as_it_is_now(value) for name, value in arguments_of(method.bind(args, kwargs)).items()}
        made.append(self._record(stub.service, dotted, arguments, holder.on))
        try:
            answer = stub.answer(method, args, kwargs)
        except TypeError as error:
            hint = f"give the answer the parameters of {method}"
            self._refuse(TypeError, f"{called}, whose answer cannot take that call: {error}", [hint])
        if answer is None:
            hint = f"give it one, as in {stub.spell_answer(method.name)}, or a fake that has the method"
            self._refuse(AttributeError, f"{called}, for which the stub has no answer", [hint])
        return answer()

    def _record(
        self, service: Service[Any], method: str, arguments: Mapping[str, Any], on: StubCall | None
    ) -> StubCall:
        ledger = self._ledger
        run = self._runs.current
        by = run.delivery if run else None
        in_a_later_run = run is not None and run.history.runs > 1
        call = StubCall(service, method, arguments, by, ledger.step, ledger.repeating, in_a_later_run, on)
        is_repeat = False
        if run is not None:
            keys = keys_in(call, run.reaction.keys)
            is_repeat = run.history.is_repeat(call, bool(keys))
            if first := run.history.other_call_with(call, keys):
                ledger.purity.object_to(key_used_twice(first, call))
        if is_repeat and on:
            # `customer(id).charge(key)` counts once as a whole, though only its last call has the key.
            self.unchecked = [it for it in self.unchecked if not (it.in_a_later_run and it.leads_to(call))]
        if not (is_repeat or ledger.is_given(by)):
            self.unchecked.append(call)
        again = ", a repeat" if is_repeat else ""
        ledger.remark(Note(by, lambda: f"{who(by)} called {service.name}.{call.spelled()}{again}"))
        return call


def _is_settings(value: object) -> bool:
    return type(value) is dict and bool(value) and all(isinstance(item, SETTINGS) for item in value.values())


def line_of_the_user() -> int:
    """The line of the innermost code on the stack that is not ours."""
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("bounda_core.", "bounda_story.")):
        frame = frame.f_back
    return frame.f_lineno


async def _at_once(value: Any) -> Any:
    return value
