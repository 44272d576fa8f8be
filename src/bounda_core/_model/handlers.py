"""Each kind of handler, read from its function."""

import collections.abc
import types
import typing
from collections.abc import Callable
from typing import Any, Final, Literal

from attrs import frozen

from bounda_core._model.aggregate import Aggregate
from bounda_core._model.annotations import alternatives
from bounda_core._model.errors import DefinitionError
from bounda_core._model.messages import Command, Event, Rejection, check_message_class
from bounda_core._model.policy import Policy
from bounda_core._model.process_manager import KeyFunction, ProcessManager
from bounda_core._model.projection import Projection
from bounda_core._model.signatures import Signature, is_subclass, name_of

Kind = Literal["projection", "policy", "process-manager"]
PROJECTION: Final = "projection"
POLICY: Final = "policy"
PROCESS_MANAGER: Final = "process-manager"
KINDS: tuple[Kind, ...] = (PROJECTION, POLICY, PROCESS_MANAGER)


@frozen(eq=False)
class Decider:
    function: Callable[..., Any]
    label: str
    takes_context: bool
    aggregate: Aggregate
    command: type[Command]
    events: tuple[type[Event], ...]
    rejections: tuple[type[Rejection], ...]
    may_be_none: bool
    may_be_list: bool


@frozen(eq=False)
class Evolver:
    function: Callable[..., Any]
    label: str
    aggregate: Aggregate
    events: tuple[type[Event], ...]


@frozen(eq=False)
class Subscription:
    """One handler of a projection, a policy or a process manager, which `name` names."""

    function: Callable[..., Any]
    label: str
    takes_context: bool
    kind: Kind
    name: str
    events: tuple[type[Event], ...]
    # The stored name of the cursor that it moves with, and of its rows or process states.
    cursor: str
    table: str = ""
    # Only for a process manager.
    initial: Callable[[], Any] = types.NoneType
    starts: bool = True
    key: KeyFunction | None = None
    returns: tuple[Any, ...] = ()


def table_of(part: Projection[Any] | ProcessManager[Any]) -> str:
    return f"{PROJECTION if isinstance(part, Projection) else PROCESS_MANAGER}:{part._name}"


def read_decider(aggregate: Aggregate, function: Callable[..., Any]) -> Decider:
    label = f"{name_of(function)} (a decide of {aggregate.name})"
    signature = Signature(function, label, "state", "command", optional="ctx")
    commands = signature.messages(1, Command)
    if len(commands) > 1:
        names = " | ".join(map(name_of, commands))
        raise DefinitionError(f"{label} takes {names}. Write one decide for each command.")
    declared = signature.returns()
    if not declared:
        raise DefinitionError(
            f"{label} has no return annotation, which is what lists the ways {commands[0].__name__} can end. "
            "Write, for example, -> SomeEvent | SomeRejection | None."
        )
    outcomes: list[Any] = []
    may_be_list = False
    for member in declared:
        if typing.get_origin(member) in (list, tuple, collections.abc.Sequence):
            may_be_list = True
            items = [item for arg in typing.get_args(member) if arg is not ... for item in alternatives(arg)]
            outcomes += items if all(is_subclass(item, Event) for item in items) else [repr(member)]
        elif member is not types.NoneType:
            outcomes.append(member)
    for outcome in outcomes:
        if not (is_subclass(outcome, Event) or is_subclass(outcome, Rejection)):
            raise DefinitionError(
                f"{label} lists {name_of(outcome)} in its return annotation. Name each way it can end: "
                "classes derived from Event or Rejection, list[...] of events, or None."
            )
        check_message_class(outcome)
    return Decider(
        function,
        label,
        signature.takes_optional,
        aggregate,
        commands[0],
        events=tuple(cls for cls in dict.fromkeys(outcomes) if issubclass(cls, Event)),
        rejections=tuple(cls for cls in dict.fromkeys(outcomes) if issubclass(cls, Rejection)),
        may_be_none=types.NoneType in declared,
        may_be_list=may_be_list,
    )


def read_evolver(aggregate: Aggregate, function: Callable[..., Any]) -> Evolver:
    label = f"{name_of(function)} (an evolve of {aggregate.name})"
    return Evolver(function, label, aggregate, Signature(function, label, "state", "event").messages(1, Event))


def read_projection(projection: Projection[Any]) -> list[Subscription]:
    name, table, found = projection.name, table_of(projection), []
    for function in projection._handlers:
        label = f"{name_of(function)} (a handler of the projection {name})"
        signature = Signature(function, label, "rows", "event", optional="recorded")
        events = signature.messages(1, Event)
        found.append(Subscription(function, label, signature.takes_optional, PROJECTION, name, events, table, table))
    return found


def read_policy(policy: Policy) -> Subscription:
    function, label = policy._function, f"{policy.name} (a policy)"
    signature = Signature(function, label, "event", optional="ctx")
    events = signature.messages(0, Event)
    return Subscription(function, label, signature.takes_optional, POLICY, policy.name, events, POLICY)


def read_process_manager(manager: ProcessManager[Any]) -> list[Subscription]:
    found = []
    for function, starts, key in manager._handlers:
        label = f"{name_of(function)} (a handler of the process manager {manager.name})"
        signature = Signature(function, label, "state", "event", optional="ctx")
        found.append(
            Subscription(
                function,
                label,
                signature.takes_optional,
                PROCESS_MANAGER,
                manager.name,
                signature.messages(1, Event),
                cursor=PROCESS_MANAGER,
                table=table_of(manager),
                initial=manager._initial,
                starts=starts,
                key=key,
                returns=signature.returns(),
            )
        )
    return found
