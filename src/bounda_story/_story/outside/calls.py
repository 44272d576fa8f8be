"""The calls that stubbed services got, which of them are only repeats, and those that no step checked."""

import copy
import inspect
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from bounda_core import Service
from bounda_core._model.values.copies import detached, is_immutable
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.shapes import fields_of
from bounda_core._testing.facts import Delivery
from bounda_story._story.failure import Problem
from bounda_story._story.step import Step, name, spell_call
from bounda_story._story.words.effects import event_of, who

_MOST_LEVELS = 20


class StubCall(NamedTuple):
    service: Service[Any]
    # A dotted name, for a call on a part or on an object that another call returned.
    method: str
    # By the names of the parameters, as they were when the call was made.
    arguments: Mapping[str, Any]
    by: Delivery | None = None
    step: Step | None = None
    # Whether only the repeat under chaos made it.
    by_chaos: bool = False
    # Whether its delivery had run before.
    in_a_later_run: bool = False
    # The call that returned the object on which this one was made.
    on: "StubCall | None" = None

    def matches(self, other: "StubCall") -> bool:
        if self.service is not other.service or self.method != other.method:
            return False
        if self.on is None or other.on is None:
            return self.on is other.on and same_value(self.arguments, other.arguments)
        return self.on.matches(other.on) and same_value(self.arguments, other.arguments)

    def chain(self) -> "list[StubCall]":
        """From the call on the service to this one."""
        return [*self.on.chain(), self] if self.on else [self]

    def leads_to(self, other: "StubCall") -> bool:
        return any(link is self for link in other.chain()[:-1])

    def spelled(self) -> str:
        if self.on is None:
            return spell_call(self.method, self.arguments)
        rest = self.method.removeprefix(self.on.method).removesuffix(".__call__")
        return self.on.spelled() + spell_call(rest, self.arguments)


def arguments_of(bound: inspect.BoundArguments) -> dict[str, Any]:
    """The keywords that a `**kwargs` took stand beside the other arguments."""
    found = {}
    for parameter, value in bound.arguments.items():
        kind = bound.signature.parameters[parameter].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            found.update({f"**{key}" if key in found else key: item for key, item in value.items()})
        elif kind is not inspect.Parameter.VAR_POSITIONAL or value:
            found[parameter] = value
    return found


def as_it_is_now(value: Any) -> Any:
    """A copy that a later change to the value leaves alone. What equals only itself must stay itself."""
    if is_immutable(value):
        return value
    with suppress(Exception):
        if same_value(value, twin := copy.deepcopy(value)):
            return twin
    return detached(value)


def holds(value: Any, keys: Sequence[str]) -> bool:
    """Whether one of the keys is in the value: as text or a UUID, in longer text, or in a part."""
    return any(_texts_with(value, keys, _MOST_LEVELS))


def _texts_with(value: Any, keys: Sequence[str], levels: int) -> Iterator[str]:
    if isinstance(value, str | bytes | UUID):
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        if any(key in text for key in keys):
            yield text
        return
    if isinstance(value, Mapping):
        parts = [*value, *value.values()]
    else:
        parts = [*value] if isinstance(value, list | tuple | set | frozenset) else [*fields_of(value).values()]
    for part in parts if levels else ():
        yield from _texts_with(part, keys, levels - 1)


def keys_in(call: StubCall, keys: Sequence[str]) -> list[str]:
    """The texts that hold one of the keys. In `with_key(key).charge(100)`, the first call has it for the second."""
    return [*_texts_with([link.arguments for link in call.chain()], keys, _MOST_LEVELS)] if keys else []


class History:
    """The calls of all the runs of one delivery."""

    def __init__(self) -> None:
        self._counted: list[StubCall] = []
        self._latest: list[StubCall] = []
        # For the run in progress: the earlier calls that it may repeat with the key, and those that it may repeat
        # without. Each stands for one call of this run.
        self._with_key: list[StubCall] = []
        self._freely: list[StubCall] = []
        # Its first call with each text that holds a key, by service, method and that text.
        self._first_with: dict[Hashable, StubCall] = {}
        self.runs = 0

    def begin_run(self, by_chaos: bool) -> None:
        self.runs += 1
        # A story must pass with chaos and without, so it cannot count the calls that chaos alone repeats.
        self._freely = self._latest if by_chaos else []
        self._with_key = self._counted.copy()
        self._latest = []
        self._first_with = {}

    def is_repeat(self, call: StubCall, has_a_key: bool) -> bool:
        """Takes note of the call."""
        self._latest.append(call)
        if _take(self._freely, call):
            _take(self._with_key, call)
            return True
        if has_a_key and _take(self._with_key, call):
            return True
        self._counted.append(call)
        return False

    def other_call_with(self, call: StubCall, keys: Sequence[str]) -> StubCall | None:
        """An earlier call of this run that gave the same method one of these texts, with other arguments."""
        for key in keys:
            first = self._first_with.setdefault((call.service, call.method, key), call)
            if first is not call and not first.matches(call):
                return first
        return None


def key_used_twice(first: StubCall, second: StubCall) -> Problem:
    return Problem(
        f"{who(second.by)} gave {second.service.name}.{second.method} the same idempotency key in two different calls",
        [first.spelled(), second.spelled()],
        ["a service acts once for each key, so give each call its own: ctx.idempotency_key_for(part)"],
    )


def _take(calls: list[StubCall], call: StubCall) -> bool:
    for index, other in enumerate(calls):
        if other.matches(call):
            del calls[index]
            return True
    return False


def identity(delivery: Delivery) -> Hashable:
    return delivery.handler, delivery.recorded.position, delivery.key


def origin_of(call: StubCall) -> str:
    maker = who(call.by) if call.by is None else f"{who(call.by)} on {event_of(call.by)}"
    return f"by {maker}, in {name(call.step)}" + (", when chaos repeated it" if call.by_chaos else "")


def describe_call(call: StubCall) -> str:
    return f"{call.spelled()}  ({origin_of(call)})"


def check_no_call_is_left(calls: list[StubCall]) -> None:
    if calls:
        raise Problem(
            f"{'a call was' if len(calls) == 1 else f'{len(calls)} calls were'} made that no called checked",
            [f"{call.service.name}.{describe_call(call)}" for call in calls],
            ["check each with called(service, ...), or use provide(...) for a service whose calls do not matter here"],
            blame=calls[0].step,
        )
