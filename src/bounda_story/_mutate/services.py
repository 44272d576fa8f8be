"""Mutants of a reaction's calls of a service."""

import inspect
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any
from unittest.mock import MagicMock

from bounda_core import Service
from bounda_core._model.values import is_immutable
from bounda_story._mutate import trials
from bounda_story._mutate.fields import leaves_of_call
from bounda_story._mutate.meeting import Meeting
from bounda_story._story.failure import Problem
from bounda_story._story.outside import proxies
from bounda_story._story.outside.methods import Method, is_async, is_function, method_of, methods_of_object
from bounda_story._story.outside.record import as_it_is_now
from bounda_story._story.outside.stubs import Stub

Arguments = tuple[tuple[Any, ...], Mapping[str, Any]]


def service_for(meeting: Meeting, service: Service[Any], given: Any) -> Any:
    """`given` is what the handler would have got: the object itself, or the story's stand-in for it."""
    stage = meeting.stage
    stub = stage.boundary.stubs.get(service) if stage.boundary else None
    provided = stage.harness.services()[service]

    def method_named(name: str) -> trials.Method:
        kind = provided if inspect.isroutine(provided) else type(provided)
        return trials.Method(service.name, kind.__qualname__, name)

    def read(name: str, value: Any) -> Any:
        # What is called on a part, as in `ctx[Stripe].refunds.create()`, is out of sight, so the part is kept back.
        is_data = name.startswith("_") or is_immutable(value) or type(value) in (list, tuple, dict, set)
        if is_data or (stub and name in stub.answers) or meeting.trial.may_call(method_named(name)):
            return value
        return MagicMock()

    def intercept(name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        calls = [(args, kwargs)] if _may_call(meeting, stub, method_named(name)) else []
        if calls and meeting.concerned:
            declared = (stub.methods if stub else methods_of_object(service, provided)).get(name)
            # The object may say what a method returns where its service does not.
            own = declared if stub and declared else method_of(name, _function_of(provided, name))
            method = declared or own
            returns_none = method.returns_none or own.returns_none
            calls = _calls(meeting, f"{service.name}.{name}", method, returns_none, bool(stub), calls[0])
        if _is_async(stub, provided, name):
            return _make_async(function, calls)
        return [None, *(function(*args, **kwargs) for args, kwargs in calls)][-1]

    return proxies.intercepting(given, intercept, read)


def _may_call(meeting: Meeting, stub: Stub | None, method: trials.Method) -> bool:
    name = method.name
    if stub and (stub.fake is None or name in stub.answers):
        return True
    if meeting.trial.may_call(method):
        return True
    ledger = meeting.stage.ledger
    if stub and ledger.strict and ledger.given is None:
        # The story passes without this call, so it would have failed for leaving it unchecked.
        ledger.purity.object_to(Problem(f"{stub.service.name}.{name} got a call that the story does not expect"))
    return False


def _is_async(stub: Stub | None, provided: object, name: str) -> bool:
    if stub:
        return name in stub.methods and stub.methods[name].is_async
    return is_async(_function_of(provided, name))


def _function_of(provided: object, name: str) -> Any:
    return provided if name == "__call__" and is_function(provided) else getattr(provided, name)


async def _make_async(function: Callable[..., Any], calls: list[Arguments]) -> Any:
    return [None, *[await function(*args, **kwargs) for args, kwargs in calls]][-1]


def _calls(
    meeting: Meeting, subject: str, method: Method, returns_none: bool, stubbed: bool, call: Arguments
) -> list[Arguments]:
    """The calls that are made in place of this one."""
    try:
        bound = method.signature.bind(*call[0], **call[1])
    except TypeError:
        return [call]
    line, named = _line_of_the_handler(sys._getframe()), _by_name(bound)
    details: dict[str, Any] = {"value": {name: as_it_is_now(value) for name, value in named.items()}, "result": stubbed}
    if returns_none and meeting.meets("call", subject, line, "drop", **details):
        return []
    if meeting.meets("call", subject, line, "double", **details):
        return [call, call]
    altered = meeting.alter("call", subject, line, named, leaves_of_call, result=stubbed)
    return [call if altered is named else _rebound(bound, altered)]


def _by_name(bound: inspect.BoundArguments) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            named |= {f"{name}[{index}]": item for index, item in enumerate(value)}
        else:
            named |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return named


def _rebound(bound: inspect.BoundArguments, named: Mapping[str, Any]) -> Arguments:
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            bound.arguments[name] = tuple(named[f"{name}[{index}]"] for index in range(len(value)))
        else:
            spread = kind is inspect.Parameter.VAR_KEYWORD
            bound.arguments[name] = {key: named[key] for key in value} if spread else named[name]
    return bound.args, bound.kwargs


def _line_of_the_handler(frame: FrameType) -> int:
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, proxies.__name__):
        frame = frame.f_back
    return frame.f_lineno
