"""The steps `stub`, `inject` and `called`."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from bounda_core import Service
from bounda_core._model.values.equality import same_value
from bounda_story._story.failure import Problem
from bounda_story._story.outside.answers import NoSuchMethod, Stub
from bounda_story._story.outside.calls import StubCall, arguments_of, describe_call, origin_of
from bounda_story._story.outside.faults import Fault, Injection
from bounda_story._story.outside.methods import is_method_name
from bounda_story._story.outside.parts import join
from bounda_story._story.stage import Stage
from bounda_story._story.steps.matching import differences
from bounda_story._story.words import hints
from bounda_story._story.words.display import show

__tracebackhide__ = True


def stub(stage: Stage, service: Service[Any], fake: object, answers: Mapping[str, Any]) -> None:
    if not isinstance(service, Service):
        raise TypeError(f"stub takes a Service, not {service!r}.")
    if isinstance(fake, type):
        raise Problem(f"the fake is a class. Pass an instance: stub({service.name}, {fake.__name__}())")
    stubs = stage.open_boundary().stubs
    stubs.current[service] = stubs.ever[service] = made = Stub.of(service, fake, answers)
    stage.harness.services()[service] = stubs.stand_in(made) if fake is None else fake


def check_fault(stage: Stage, fault: Fault) -> None:
    service = fault.service
    stubbed = stage.boundary and stage.boundary.stubs.current.get(service)
    provided = stage.harness.services().get(service)
    # A provided service gets any call that its object has a method for, declared or not.
    if not stubbed and is_method_name(fault.method) and callable(getattr(provided, fault.method, None)):
        return
    try:
        (stubbed or Stub.of(service, provided, {})).method_at(fault.method)
    except NoSuchMethod as error:
        raise Problem(
            f"a fault names {service.name}.{fault.method}, but the service has no such method", hints=error.hints
        ) from None


def inject(stage: Stage, fault: Fault, times: int, after: int) -> None:
    if not isinstance(fault, Fault):
        raise TypeError(f"inject takes Fault(service, method, error), not {fault!r}.")
    for argument, value, least in (("times", times, 1), ("after", after, 0)):
        if isinstance(value, bool) or not isinstance(value, int) or value < least:
            raise Problem(f"{argument}= of inject is a whole number of calls, from {least}, not {show(value)}")
    check_fault(stage, fault)
    stage.open_boundary().injections.add(Injection(fault, times, after, stage.ledger.step))


def called(stage: Stage, service: Service[Any], calls: Sequence[object]) -> None:
    if not isinstance(service, Service):
        raise TypeError(f"called takes a Service first, not {service!r}.")
    boundary = stage.boundary
    if boundary is None or service not in boundary.stubs.ever:
        raise Problem(
            f"{service.name} is not stubbed, so its calls are not recorded",
            hints=[f"use stub({service.name}, fake) in place of provide, before the step that makes the calls"],
        )
    expected: list[StubCall] = []
    for number, written in enumerate(calls):
        expected += _expected(boundary.stubs.ever[service], expected.copy(), number, written)
    actual = _without_implied([call for call in boundary.stubs.unchecked if call.service is service], expected)
    pairs = enumerate(zip_longest(expected, actual))
    index = next((i for i, (ours, theirs) in pairs if not (ours and theirs and ours.matches(theirs))), None)
    if index is not None:
        what = (
            "no new call" if not actual else "other calls than expected" if expected else "calls, and none was expected"
        )
        causes = hints.why_nothing_happened(stage.harness, stage.ledger, stage.held)
        raise Problem(
            f"{service.name} got {what}",
            _differences(expected, actual, index),
            [*(causes if len(actual) < len(expected) else ()), *_about_repeats(actual)],
            index=index,
        )
    boundary.stubs.unchecked = [call for call in boundary.stubs.unchecked if call.service is not service]


def _expected(stubbed: Stub, earlier: Sequence[StubCall], index: int, call: Any) -> Iterator[StubCall]:
    """One, unless it is a chain through methods that return `self`, which are all calls on the same object."""
    service = stubbed.service
    if not (isinstance(call, tuple) and len(call) == 3 and isinstance(call[0], str) and isinstance(call[2], dict)):
        hint = f"write call.{next(iter(stubbed.methods), 'method')}(...), with `from unittest.mock import call`"
        raise Problem(f"called takes calls, not {show(call)}", hints=[hint], index=index)
    # Of `call.customer("ada").create(100)`, this gives both calls.
    links = call.call_list() if hasattr(call, "call_list") else [call]
    on = None
    path = ""
    for link in links:
        written, args, kwargs = link
        name = join(path, written.rpartition("()")[2].lstrip(".") or "__call__")
        same = [it for it in earlier if it.method == name]
        # mock lists a chain as `call.customer("ada"), call.customer().create(100)`.
        is_listed = link is not links[-1] and same and not (args or kwargs)
        expected = same[-1] if is_listed else StubCall(service, name, _bound(stubbed, index, name, args, kwargs), on=on)
        if link is not links[-1] and name not in stubbed.returned_itself:
            on = expected
            path = name
        elif not is_listed:
            yield expected


def _bound(stubbed: Stub, index: int, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    try:
        method = stubbed.method_at(name)
    except NoSuchMethod as error:
        headline = f"a call of {name} is expected, but {stubbed.service.name} has no such method"
        raise Problem(headline, hints=error.hints, index=index) from None
    try:
        return arguments_of(method.bind(args, kwargs))
    except TypeError as error:
        hint = f"its signature is {method}; an argument may be unittest.mock.ANY"
        raise Problem(f"the expected call of {name} does not fit it: {error}", hints=[hint], index=index) from None


def _without_implied(actual: Sequence[StubCall], expected: Sequence[StubCall]) -> list[StubCall]:
    """An expected `customer("ada").create(100)` checks the call of `customer` too, unless that is listed as well."""
    kept: list[StubCall] = []
    leading = {id(link) for call in actual for link in call.chain()[:-1]}
    for call in actual:
        is_listed = len(kept) < len(expected) and expected[len(kept)].matches(call)
        if is_listed or id(call) not in leading:
            kept.append(call)
    return kept


def _differences(expected: Sequence[StubCall], actual: Sequence[StubCall], start: int) -> Iterator[str]:
    ours = list(expected[start:])
    theirs = list(actual[start:])
    while ours and theirs and ours[-1].matches(theirs[-1]):
        del ours[-1], theirs[-1]
    matcher = SequenceMatcher(None, [call.method for call in ours], [call.method for call in theirs], autojunk=False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag == "equal":
            for offset in range(i_end - i):
                number = f"call {start + j + offset + 1}, " if len(actual) > 1 else ""
                yield from _arguments(number, ours[i + offset], theirs[j + offset])
        else:
            yield from (f"missing:    {call.spelled()}" for call in ours[i:i_end])
            yield from (f"unexpected: {describe_call(call)}" for call in theirs[j:j_end])


def _arguments(number: str, ours: StubCall, theirs: StubCall) -> Iterator[str]:
    if ours.matches(theirs):
        return
    for expected, actual in zip(ours.chain(), theirs.chain(), strict=False):
        yield from _own_arguments(number, expected, actual)
    yield f"  in {theirs.spelled()}  ({origin_of(theirs)})"


def _own_arguments(number: str, ours: StubCall, theirs: StubCall) -> Iterator[str]:
    for name in {**ours.arguments, **theirs.arguments}:
        path = f"{number}{name} of {ours.method}"
        if name not in theirs.arguments:
            yield f"{path}: expected {show(ours.arguments[name])}, but it was not passed"
        elif name not in ours.arguments:
            yield f"{path}: not expected, got {show(theirs.arguments[name])}"
        elif not same_value(ours.arguments[name], theirs.arguments[name]):
            yield from differences(path, ours.arguments[name], theirs.arguments[name])


def _about_repeats(actual: Sequence[StubCall]) -> Iterator[str]:
    seen = set()
    for call in actual:
        if call.by is None:
            continue
        place = call.by.handler, call.by.recorded.position, call.by.key, call.method
        if place in seen and call.in_a_later_run:
            yield (
                f"{call.by.handler.name} ran again and called {call.method} again. "
                "A repeated call counts once only if it is equal and holds ctx.idempotency_key"
            )
            return
        seen.add(place)
