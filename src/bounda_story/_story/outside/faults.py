"""Errors that a story or a race makes a service raise, and the interceptor that has them strike."""

import inspect
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, NamedTuple

from attrs import field, frozen

from bounda_core import Retry, Service
from bounda_core._testing.interceptors import Call, GetState, Interceptor, Proceed, Raised, RunQuery
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.outside.boundary import NUMBERED, CallService, RunRecord, Runs
from bounda_story._story.outside.parts import dotted_name
from bounda_story._story.step import Note, Step, name
from bounda_story._story.words.display import show_error
from bounda_story._story.words.effects import who

__tracebackhide__ = True


def _instance(error: Exception | type[Exception]) -> Exception:
    instance = error() if isinstance(error, type) and issubclass(error, Exception) else error
    if not isinstance(instance, Exception):
        raise TypeError(f"A Fault raises an exception, such as TimeoutError(), not {error!r}.")
    return instance


def _method(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A Fault takes the name of a method as text, not {name!r}.")
    return dotted_name(name)


@frozen(eq=False)
class Fault:
    """A call of this method raises this error. That of a part has a dotted name, such as "charges.create".

    The call never reaches the service. With `lost_reply` it does, and takes effect, and only then raises.
    """

    __module__ = "bounda_story"

    service: Service[Any]
    method: str = field(converter=_method)
    error: Exception = field(converter=_instance)
    lost_reply: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.service, Service):
            raise TypeError(f"A Fault takes a Service first, not {self.service!r}.")


def describe_fault(fault: Fault) -> str:
    how = "takes effect and then raises" if fault.lost_reply else "raises"
    return f"{fault.service.name}.{fault.method} {how} {show_error(fault.error)}"


def kind_of(fault: Fault) -> tuple[Any, ...]:
    """Equal for two faults that no handler could tell apart."""
    return fault.service, fault.method, fault.lost_reply, type(fault.error), repr((fault.error, vars(fault.error)))


class Injection(NamedTuple):
    fault: Fault
    # How many strikes are left, and how many calls must still go through before the first.
    times: int
    after: int
    step: Step | None


class Use(NamedTuple):
    """One call, for a race to choose from. A call of `ctx` has no service and no method."""

    service: Service[Any] | None
    method: str
    struck: bool
    # Whether it is a `ctx.state` or a `ctx.query`.
    is_read: bool = False
    # For a call of a service, the retry rule of the handler that made it.
    retry: Retry | None = None


async def _raise_after(reply: Awaitable[Any], error: Exception) -> None:
    with suppress(Exception):
        await reply
    raise error


class Injections(Interceptor):
    """Makes the pending faults strike."""

    def __init__(self, ledger: Ledger, runs: Runs) -> None:
        self._ledger = ledger
        self._runs = runs
        # For a race: the calls since it last emptied this list.
        self.uses: list[Use] = []
        self.pending: tuple[Injection, ...] = ()
        # The services that a fault has named, or may name, and the errors that faults have raised.
        self.named: set[Service[Any]] = set()
        self._raised: dict[int, Exception] = {}
        self.strikes = 0

    def add(self, injection: Injection) -> None:
        self.pending += (injection,)
        self.named.add(injection.fault.service)

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        run = self._runs.current
        if run is None or not isinstance(call, NUMBERED):
            return await proceed(call)
        if not isinstance(call, CallService):
            self.uses += [] if run.is_repeat else [Use(None, "", False, isinstance(call, GetState | RunQuery))]
            return await proceed(call)
        fault = self._fault_for(run, call)
        if fault is None:
            return await proceed(call)
        reply = await proceed(call) if fault.lost_reply else None
        error = fault.error.with_traceback(None)
        how = "lost its reply" if fault.lost_reply else "did not get through"
        what = f"{fault.service.name}.{fault.method} {how}: {show_error(error)}"
        self._ledger.remark(Note(run.delivery, lambda: f"{who(run.delivery)}'s call of {what}"))
        # A plain method that returns a coroutine only takes effect once that is awaited.
        return _raise_after(reply, error) if inspect.iscoroutine(reply) else Raised(error)

    def _fault_for(self, run: RunRecord, call: CallService) -> Fault | None:
        run.counts[call.service, call.method] += 1
        number = call.service, call.method, run.counts[call.service, call.method]
        if run.is_repeat:
            return run.faults.get(number)
        fault = run.faults[number] = self._strike(call.service, call.method)
        self.uses.append(Use(call.service, call.method, fault is not None, retry=run.delivery.handler.retry))
        return fault

    def _strike(self, service: Service[Any], method: str) -> Fault | None:
        """The fault that this call meets. If it meets none, it counts as one that went through."""
        if not self.pending:
            return None
        waiting = list(self.pending)
        ours = [i for i, (fault, *_) in enumerate(waiting) if fault.service is service and fault.method == method]
        first = next((index for index in ours if not waiting[index].after), None)
        if first is None:
            for index in ours:
                waiting[index] = waiting[index]._replace(after=waiting[index].after - 1)
            self.pending = tuple(waiting)
            return None
        waiting[first] = struck = waiting[first]._replace(times=waiting[first].times - 1)
        self.pending = tuple(injection for injection in waiting if injection.times)
        self._raised[id(struck.fault.error)] = struck.fault.error
        self.strikes += 1
        return struck.fault

    def caused(self, error: BaseException | None) -> bool:
        """Whether this is a fault's error, or was raised `from` one, or is a task group's whose members all are."""
        seen = set()
        while error is not None and id(error) not in self._raised and id(error) not in seen:
            if isinstance(error, BaseExceptionGroup) and all(map(self.caused, error.exceptions)):
                return True
            seen.add(id(error))
            error = error.__cause__
        return id(error) in self._raised

    def check_all_struck(self) -> None:
        if self.pending:
            first = self.pending[0]
            raise Problem(
                f"the fault of {name(first.step)} is still waiting for a call of {first.fault.method} to strike",
                [
                    f"{describe_fault(fault)}: {times} more to strike" + f", after {after} more calls" * bool(after)
                    for fault, times, after, _ in self.pending
                ],
                ["inject it before the step that makes the call, or lower times= or after="],
                blame=first.step,
            )
