"""The one place that a reaction's calls go through, once a story has a stub, a fault or a pause."""

import inspect
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, NoReturn

from bounda_core import Reaction, Service
from bounda_core._model.handlers import Handler
from bounda_core._testing.facts import Delivery, Effects, delivery_in
from bounda_story._story.display import show_error
from bounda_story._story.effects import who
from bounda_story._story.failure import Problem
from bounda_story._story.ledger import Ledger
from bounda_story._story.notes import Note, spell_call
from bounda_story._story.outside.fault import Fault
from bounda_story._story.outside.injections import Injections
from bounda_story._story.outside.methods import Method, is_async, no_such_method
from bounda_story._story.outside.pause import Pause, check_not_crashed
from bounda_story._story.outside.proxies import entering, intercepting, proxy
from bounda_story._story.outside.record import Call, History, arguments_of, as_it_is_now, identity
from bounda_story._story.outside.stubs import Stub

__tracebackhide__ = True

_CALLS_OF_CTX = frozenset({"send", "schedule", "unschedule", "state", "query"})


class Use(NamedTuple):
    """One call, for a race to choose from. A call of `ctx` has no service."""

    service: Service[Any] | None
    method: str
    struck: bool


class Run:
    """One run of one handler."""

    def __init__(self, delivery: Delivery, history: History, first: "Run | None") -> None:
        self.delivery, self.history = delivery, history
        # The faults that it met, by method and by the number of the call. A repeat under chaos meets the first run's.
        self.is_repeat = first is not None
        self.faults: dict[Hashable, Fault] = first.faults if first else {}
        self.counts: Counter[Hashable] = Counter()


class Boundary:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.stubs: dict[Service[Any], Stub] = {}
        # A service that is provided later keeps the calls that it got as a stub.
        self.ever_stubbed: dict[Service[Any], Stub] = {}
        self.injections = Injections()
        self.unchecked: list[Call] = []
        # The latest run of each delivery, the run in progress, and all since the step began.
        self._latest: dict[Hashable, Run] = {}
        self.run: Run | None = None
        self.runs: list[Run] = []
        self.redelivering = False
        # The pause that the running delivery is heading for, or has come out of.
        self.pause: Pause | None = None
        # For a race: the calls since it last emptied this list, and whether it needs those of every service.
        self.uses: list[Use] = []
        self.sees_all = False

    def forget(self) -> None:
        """A race has jumped to another state, and never checks calls."""
        self._latest.clear()
        self.unchecked.clear()
        self.runs = []

    def invoke(self, handler: Handler, effects: Effects | None, arguments: tuple[Any, ...]) -> Any:
        invoke = self._ledger.purity.invoke
        if effects is None:
            return invoke(handler, effects, arguments)
        delivery, repeating = delivery_in(effects), self._ledger.repeating
        earlier, pause = self._latest.get(identity(delivery)), self.pause
        run = Run(delivery, earlier.history if earlier else History(), earlier if repeating else None)
        run.history.begin_run(repeating, self.redelivering)
        self._latest[identity(delivery)] = self.run = run
        self.runs.append(run)
        if isinstance(ctx := arguments[-1], Reaction):
            arguments = *arguments[:-1], proxy(Reaction, ctx, lambda name: self._of_ctx(ctx, name))
        try:
            result = invoke(handler, effects, arguments)
        finally:
            self.run = None
        if pause:
            pause.check_alive()  # The handler may have swallowed the crash with a bare `except`.
        return result

    def _of_ctx(self, ctx: Reaction, name: str) -> Any:
        if name == "__getitem__":
            return lambda service: self.service(service, ctx[service])
        found = getattr(ctx, name)
        if name in _CALLS_OF_CTX:
            return lambda *args, **kwargs: self._call(None, name, lambda: found(*args, **kwargs))
        if name == "now" and self.pause:
            self.pause.saw(found)
        return found

    def service(self, service: Service[Any], provided: Any) -> Any:
        """What a handler gets for this service."""
        if stub := self.stubs.get(service):
            return self.stand_in(stub)
        if not (self.pause or self.sees_all or service in self.injections.named):
            return provided

        def intercept(name: str, method: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
            call = self._call_async if is_async(method) else self._call
            return call(service, name, lambda: method(*args, **kwargs))

        def read(name: str, value: Any) -> Any:
            if self.pause:
                self.pause.saw(provided)
            return value

        return intercepting(provided, intercept, read)

    def stand_in(self, stub: Stub) -> Any:
        through = proxy(stub.cls, stub.target, lambda name: self._of_stub(stub, through, name), type(stub.fake))
        return through

    def _of_stub(self, stub: Stub, through: Any, name: str) -> Any:
        if method := stub.methods.get(name):

            def call(*args: Any, **kwargs: Any) -> Any:
                # A method that returns `self` must not hand over the fake, whose calls nobody would see.
                return through if (result := self._call_stub(stub, method, args, kwargs)) is stub.target else result

            return call
        if self.pause:
            self.pause.saw(stub.target)
        if name in stub.answers:
            answer = stub.answers[name]
            return self._of_stub(stub, through, name) if stub.adopt(name, answer) else answer
        # The fake may have more methods than the service, and a call of one would go unchecked.
        if hasattr(stub.target, name) and (
            stub.declares(name) or name.startswith("_") or not callable(getattr(stub.target, name))
        ):
            found = getattr(stub.target, name)
            if stub.adopt(name, found):
                return self._of_stub(stub, through, name)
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
        headline = f"{who(self.run.delivery if self.run else None)} {what}"
        self._ledger.purity.object_to(Problem(headline, hints=hints))
        raise error(headline)

    def _call_stub(self, stub: Stub, method: Method, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        service, name = stub.service, method.name
        try:
            arguments = {key: as_it_is_now(value) for key, value in arguments_of(method.bind(args, kwargs)).items()}
        except TypeError as error:
            what = f"called {service.name}.{name} in a way that does not fit it: {error}"
            self._refuse(TypeError, what, [f"its signature is {method}"])

        def reach() -> Any:
            self._record(service, name, arguments)
            try:
                answer = stub.answer(method, args, kwargs)
            except TypeError as error:
                what = f"called {service.name}.{name}, whose answer cannot take that call: {error}"
                self._refuse(TypeError, what, [f"give the answer the parameters of {method}"])
            if answer is None:
                hint = f"give it one, as in stub({service.name}, {name}=...), or a fake that has the method"
                self._refuse(AttributeError, f"called {service.name}.{name}, for which the stub has no answer", [hint])
            return answer()

        return (self._call_async if method.is_async else self._call)(service, name, reach)

    def _record(self, service: Service[Any], method: str, arguments: Mapping[str, Any]) -> None:
        ledger, run = self._ledger, self.run
        by = run.delivery if run else None
        call = Call(
            service, method, arguments, by, ledger.step, ledger.repeating, run is not None and run.history.runs > 1
        )
        is_repeat = run is not None and run.history.is_repeat(call, run.delivery.idempotency_key)
        if not (is_repeat or ledger.is_given(by)):
            self.unchecked.append(call)
        again = ", a repeat" if is_repeat else ""
        ledger.remark(Note(by, lambda: f"{who(by)} called {service.name}.{spell_call(method, arguments)}{again}"))

    def _call(self, service: Service[Any] | None, method: str, reach: Callable[[], Any]) -> Any:
        fault = self._begin(service, method)
        try:
            result = None if fault and not fault.lost_reply else reach()
        except Exception as error:
            return self._end(fault, None, error)
        return self._end(fault, result, None)

    async def _call_async(self, service: Service[Any] | None, method: str, reach: Callable[[], Any]) -> Any:
        fault = self._begin(service, method)
        try:
            result = None if fault and not fault.lost_reply else reach()
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            return self._end(fault, None, error)
        return self._end(fault, result, None)

    def _begin(self, service: Service[Any] | None, method: str) -> Fault | None:
        """Gives the fault that strikes this call."""
        check_not_crashed()
        if self.pause:
            self.pause.check_alive()
        run, fault = self.run, None
        if run is None:
            return None
        if service is not None:
            run.counts[service, method] += 1
            number = service, method, run.counts[service, method]
            fault = run.faults.get(number) if run.is_repeat else self.injections.strike(service, method)
            if fault:
                run.faults[number] = fault
        if not run.is_repeat:
            self.uses.append(Use(service, method, fault is not None))
        return fault

    def _end(self, fault: Fault | None, result: Any, error: Exception | None) -> Any:
        run = self.run
        if fault and run:
            result, error, by = None, fault.error.with_traceback(None), run.delivery
            how = "lost its reply" if fault.lost_reply else "did not get through"
            what = f"{fault.service.name}.{fault.method} {how}: {show_error(error)}"
            self._ledger.remark(Note(by, lambda: f"{who(by)}'s call of {what}"))
        if self.pause and run and not run.is_repeat:
            self.pause.after_call(run.delivery, result if error is None else error)
        if error is not None:
            raise error
        return result


async def _at_once(value: Any) -> Any:
    return value
