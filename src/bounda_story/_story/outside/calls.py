"""The calls that stubbed services got, which of them are only repeats, and those that no step checked."""

import copy
import inspect
from collections.abc import Hashable, Mapping, Sequence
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
    method: str
    # By the names of the parameters, as they were when the call was made.
    arguments: Mapping[str, Any]
    by: Delivery | None = None
    step: Step | None = None
    # Whether only the repeat under chaos made it.
    by_chaos: bool = False
    # Whether its delivery had run before.
    in_a_later_run: bool = False

    def matches(self, other: "StubCall") -> bool:
        same_method = self.service is other.service and self.method == other.method
        return same_method and same_value(self.arguments, other.arguments)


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


def holds(value: Any, keys: Sequence[str], levels: int = _MOST_LEVELS) -> bool:
    """Whether one of the keys is in the value: as text or a UUID, in longer text, or in a part."""
    if isinstance(value, bytes):
        return any(key.encode(errors="replace") in value for key in keys)
    if isinstance(value, str | UUID):
        return any(key in str(value) for key in keys)
    if isinstance(value, Mapping):
        parts = [*value, *value.values()]
    else:
        parts = [*value] if isinstance(value, list | tuple | set | frozenset) else [*fields_of(value).values()]
    return levels > 0 and any(holds(part, keys, levels - 1) for part in parts)


class History:
    """The calls of all the runs of one delivery."""

    def __init__(self) -> None:
        self._counted: list[StubCall] = []
        self._latest: list[StubCall] = []
        # For the run in progress: the earlier calls that it may repeat with the key, and those that it may repeat
        # without. Each stands for one call of this run.
        self._with_key: list[StubCall] = []
        self._freely: list[StubCall] = []
        # Whether the latest run was cut off, so that the next one is no retry but the same attempt again.
        self.crashed = False
        self.runs = 0

    def begin_run(self, by_chaos: bool, redelivered: bool) -> None:
        self.runs += 1
        if redelivered and not by_chaos:
            self._freely = self._counted.copy()
        else:
            self._freely = self._latest + self._freely if by_chaos or self.crashed else []
        self._with_key = self._counted.copy()
        self._latest = []
        self.crashed = False

    def is_repeat(self, call: StubCall, keys: Sequence[str]) -> bool:
        """Takes note of the call."""
        self._latest.append(call)
        if _take(self._freely, call):
            _take(self._with_key, call)
            return True
        if holds(call.arguments, keys) and _take(self._with_key, call):
            return True
        self._counted.append(call)
        return False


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
    return f"{spell_call(call.method, call.arguments)}  ({origin_of(call)})"


def check_no_call_is_left(calls: list[StubCall]) -> None:
    if calls:
        raise Problem(
            f"{'a call was' if len(calls) == 1 else f'{len(calls)} calls were'} made that no called checked",
            [f"{call.service.name}.{describe_call(call)}" for call in calls],
            ["check each with called(service, ...), or use provide(...) for a service whose calls do not matter here"],
            blame=calls[0].step,
        )
