"""Keeps a search from making a call of its own to a provided service, which may be the real one."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

from attrs import evolve

from bounda_core import Service
from bounda_core._model.values.copies import is_immutable
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.masking import holds_secret
from bounda_core._model.wiring.handlers import Subscription
from bounda_core._testing.interceptors import ActiveReaction, Call, GetService, Interceptor, Proceed, Raised
from bounda_story._story.outside.boundary import CallService, ReadService
from bounda_story._story.outside.calls import as_it_is_now
from bounda_story._story.outside.methods import methods_of_object
from bounda_story._story.stage import Stage


class NeedsAStub(BaseException):
    """Not an Exception, so that a handler does not take it for an outage."""


class Need(NamedTuple):
    """A service that must be stubbed, and the method that was about to be called, if that is known."""

    service: Service[Any]
    method: str = ""


class KnownCalls:
    """The calls that stories made to provided services, and what any service answered."""

    def __init__(self) -> None:
        # The text only narrows the search: two secrets, say, are shown alike.
        self._by_text: dict[str, list[object]] = {}
        self._answers: dict[str, dict[str, object]] = {}

    def add(self, call: object) -> None:
        if call not in self:
            self._by_text.setdefault(repr(call), []).append(call)

    def __contains__(self, call: object) -> bool:
        return any(same_value(known, call) for known in self._by_text.get(repr(call), ()))

    def add_answer(self, service: Service[Any], method: str, answer: object) -> None:
        is_data = is_immutable(answer) or type(answer) in (list, dict)
        if is_data and not callable(answer) and not holds_secret(answer):
            self._answers.setdefault(service.name, {}).setdefault(method, as_it_is_now(answer))

    def answers_for(self, need: Need) -> dict[str, object]:
        """What a stub must be given to answer as the service did in some story."""
        declared = methods_of_object(need.service, None)
        answers = dict(self._answers.get(need.service.name, {}))
        if need.method and not declared:
            answers.setdefault(need.method, None)
        return {name: it for name, it in answers.items() if not (name in declared and declared[name].returns_none)}


class Use(NamedTuple):
    handler: Subscription
    service: Service[Any]
    method: str


class Guard(Interceptor):
    """Of one story. It lets the test's own steps through, and with `learns` it takes note of their calls."""

    def __init__(self, stage: Stage, known: KnownCalls, learns: bool) -> None:
        self._stage = stage
        self._known = known
        self._learns = learns
        self.is_searching = False
        self.needs_a_stub: Need | None = None
        self.uses: list[Use] = []
        self._errors: list[BaseException] = []
        # The calls of provided services that each run of a handler has made so far.
        self._made: dict[int, tuple[ActiveReaction | None, list[object]]] = {}
        stage.open_boundary().stubs.want_all()
        stage.intercept_with(self)

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        if isinstance(call, GetService) and self.is_searching and call.service not in self._stage.harness.services():
            self._refuse(Need(call.service))
        if isinstance(call, ReadService) and not self._is_stubbed(call.service):
            self._judge_read(call)
        if not isinstance(call, CallService):
            return await proceed(call)
        if call.run is not None:
            self.uses.append(Use(call.run.delivery.handler, call.service, call.method))
        result = await proceed(call if self._is_stubbed(call.service) else self._guarded(call))
        if type(result) is Raised:
            self._errors.append(result.error)
        elif self._learns:
            self._known.add_answer(call.service, call.method, result)
        return result

    def _guarded(self, call: CallService) -> CallService:
        """It is only judged if it gets as far as the service, which a fault may keep it from."""

        def reach(*args: Any, **kwargs: Any) -> Any:
            self._judge(self._describe(call), Need(call.service, call.method))
            return call.function(*args, **kwargs)

        return evolve(call, function=reach)

    def _judge_read(self, read: ReadService) -> None:
        """The calls of what this gives are not seen, if it is a private method, a class, or such as `__enter__`."""
        value = read.value
        is_an_error = isinstance(value, type) and issubclass(value, BaseException)
        if is_an_error or not (inspect.isroutine(value) or isinstance(value, type)):
            return
        if read.name.endswith("__"):
            self._judge((*self._name(read.service), read.name), Need(read.service))
        elif self.is_searching:
            self._refuse(Need(read.service))

    def _judge(self, call: object, need: Need) -> None:
        if self._learns:
            self._known.add(call)
        elif self.is_searching and call not in self._known:
            self._refuse(need)

    def _is_stubbed(self, service: Service[Any]) -> bool:
        return service in self._stage.open_boundary().stubs.current

    def _name(self, service: Service[Any]) -> tuple[str, ...]:
        """One test may provide a fake where another provides the real thing."""
        provided = self._stage.harness.services()[service]
        kind = provided if inspect.isroutine(provided) else type(provided)
        return service.name, kind.__module__, kind.__qualname__

    def _describe(self, call: CallService) -> object:
        arguments = as_it_is_now((call.args, dict(call.kwargs)))
        _, made = self._made.setdefault(id(call.run), (call.run, []))
        made.append((*self._name(call.service), call.method, arguments))
        # What `customer("ada").charge(5)` does depends on the call before it.
        return [*made] if "." in call.method else made[-1]

    def _refuse(self, need: Need) -> None:
        self.needs_a_stub = self.needs_a_stub or need
        raise NeedsAStub

    def came_from_a_service(self, error: BaseException) -> bool:
        """Whether a service or a fault raised this error, or one that led to it."""
        return any(link is raised for link in _chain(error) for raised in self._errors)


def _chain(error: BaseException) -> Sequence[BaseException]:
    chain = [error]
    # The list grows on the way.
    for link in chain:
        members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
        for other in (link.__cause__, link.__context__, *members):
            if other is not None and not any(other is known for known in chain):
                chain.append(other)
    return chain
