"""Mutants of a reaction's calls of a service."""

import inspect
from collections.abc import Mapping
from typing import Any
from unittest.mock import MagicMock

from attrs import evolve

from bounda_core._model.values.copies import is_immutable
from bounda_core._testing.interceptors import Proceed, Raised
from bounda_story._mutate import trials
from bounda_story._mutate.fields import leaves_of_call
from bounda_story._mutate.points import MutationPoints
from bounda_story._story.failure import Problem
from bounda_story._story.outside.boundary import CallService, ReadService
from bounda_story._story.outside.calls import as_it_is_now
from bounda_story._story.outside.methods import is_function, method_of, methods_of_object
from bounda_story._story.outside.stubs import Stub

Arguments = tuple[tuple[Any, ...], Mapping[str, Any]]


def guard_read(points: MutationPoints, call: ReadService) -> ReadService:
    """A part that the unmutated test never touched, as in `ctx[Stripe].refunds`, is kept back."""
    name = call.name
    stub = _stub_of(points, call)
    is_data = name.startswith("_") or is_immutable(call.value) or type(call.value) in (list, tuple, dict, set)
    if is_data or (stub and name in stub.answers) or points.trial.may_call(_method_of(points, call, name)):
        return call
    return evolve(call, value=MagicMock())


async def mutate_call(points: MutationPoints, proceed: Proceed, call: CallService) -> Any:
    stub = _stub_of(points, call)
    if not _may_call(points, stub, _method_of(points, call, call.method)):
        return None
    result = None
    for args, kwargs in _calls(points, stub, call) if points.concerned else [(call.args, call.kwargs)]:
        result = await proceed(evolve(call, args=args, kwargs=kwargs))
        if type(result) is Raised:
            break
    return result


def _stub_of(points: MutationPoints, call: CallService | ReadService) -> Stub | None:
    return points.stage.open_boundary().stubs.current.get(call.service)


def _method_of(points: MutationPoints, call: CallService | ReadService, name: str) -> trials.Method:
    provided = points.stage.harness.services()[call.service]
    kind = provided if inspect.isroutine(provided) else type(provided)
    return trials.Method(call.service.name, kind.__qualname__, name)


def _may_call(points: MutationPoints, stub: Stub | None, method: trials.Method) -> bool:
    name = method.name
    if stub and (stub.fake is None or name in stub.answers):
        return True
    if points.trial.may_call(method):
        return True
    ledger = points.stage.ledger
    if stub and ledger.strict and ledger.given is None:
        # The story passes without this call, so it would have failed for leaving it unchecked.
        ledger.purity.object_to(Problem(f"{stub.service.name}.{name} got a call that the story does not expect"))
    return False


def _calls(points: MutationPoints, stub: Stub | None, call: CallService) -> list[Arguments]:
    """The calls that are made in place of this one."""
    name = call.method
    provided = points.stage.harness.services()[call.service]
    if stub:
        method = own = stub.method_at(name)
    else:
        # The object may say what a method returns where its service does not.
        own = method_of(name, provided if name == "__call__" and is_function(provided) else call.function)
        method = methods_of_object(call.service, provided).get(name, own)
    usual = call.args, call.kwargs
    try:
        bound = method.signature.bind(*call.args, **call.kwargs)
    except TypeError:
        return [usual]
    named = _by_name(bound)
    where = f"{call.service.name}.{name}", call.line
    details: dict[str, Any] = {
        "value": {key: as_it_is_now(value) for key, value in named.items()},
        "result": bool(stub),
    }
    if (method.returns_none or own.returns_none) and points.meets("call", *where, "drop", **details):
        return []
    if points.meets("call", *where, "double", **details):
        return [usual, usual]
    altered = points.alter("call", *where, named, leaves_of_call, result=bool(stub))
    return [usual if altered is named else _rebound(bound, altered)]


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
