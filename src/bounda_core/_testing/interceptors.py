"""The seams at which a test steps between the runtime and the user's code.

Interceptors are listed from the runtime to the user's code. A call of a handler goes through them in that order, and a
call that a reaction makes goes through them the other way.

`perform` is a coroutine so that one interceptor serves plain calls and those of an async service. For a plain call
nothing in the chain ever waits, so it is run to its end at once, with no event loop.
"""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from bounda_core._model.wiring.handlers import Handler
from bounda_core._runtime.dispatch.reaction import (
    Call,
    GetEventTime,
    GetNow,
    GetRecorded,
    GetService,
    GetState,
    RunQuery,
    Schedule,
    Send,
    Unschedule,
)
from bounda_core._runtime.invocation import ActiveReaction, Invoke, Raised, invoke, unwrap

__all__ = [
    "ActiveReaction",
    "Call",
    "GetEventTime",
    "GetNow",
    "GetRecorded",
    "GetService",
    "GetState",
    "Interceptor",
    "Invoke",
    "Proceed",
    "Raised",
    "RunQuery",
    "Schedule",
    "Send",
    "Unschedule",
    "invoke_through",
    "perform_through",
]

# It gives the call's result, or Raised. A StopIteration could not be raised through a coroutine.
Proceed = Callable[[Call], Awaitable[Any]]


class Interceptor:
    """Override either method, or both."""

    def invoke(
        self, proceed: Invoke, handler: Handler, reaction: ActiveReaction | None, arguments: tuple[Any, ...]
    ) -> Any:
        return proceed(handler, reaction, arguments)

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        return await proceed(call)


def invoke_through(interceptors: Sequence[Interceptor]) -> Invoke:
    chain: Invoke = invoke
    for interceptor in reversed(interceptors):
        if type(interceptor).invoke is not Interceptor.invoke:
            chain = partial(interceptor.invoke, chain)
    return chain


def perform_through(interceptors: Sequence[Interceptor]) -> Callable[[Call], Any] | None:
    """None if none of them is interested in calls."""
    chain: Callable[[Call], Coroutine[Any, Any, Any]] = _make
    for interceptor in interceptors:
        if type(interceptor).perform is not Interceptor.perform:
            chain = partial(interceptor.perform, chain)
    return None if chain is _make else partial(_perform, chain)


async def _make(call: Call) -> Any:
    try:
        result = call.make()
        return await result if call.is_async and inspect.isawaitable(result) else result
    except Exception as error:
        return Raised(error)


def _perform(chain: Callable[[Call], Coroutine[Any, Any, Any]], call: Call) -> Any:
    if call.is_async:
        return _awaited(chain, call)
    try:
        chain(call).send(None)
    except StopIteration as end:
        result = end.value
    else:
        raise AssertionError("an interceptor waited in a call that is not async")
    return unwrap(result)


async def _awaited(chain: Proceed, call: Call) -> Any:
    return unwrap(await chain(call))
