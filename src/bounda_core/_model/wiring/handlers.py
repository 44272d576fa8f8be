"""Each kind of handler, read from its function."""

import collections.abc
import types
import typing
from collections.abc import Callable
from typing import Any, Final, Literal

from attrs import field, frozen

from bounda_core._model.declarations.aggregate import Aggregate
from bounda_core._model.declarations.messages import Command, Event, Rejection, check_message_class
from bounda_core._model.declarations.projection import Projection
from bounda_core._model.declarations.reactions import Policy, ProcessManager, Retry
from bounda_core._model.declarations.signatures import Signature, is_subclass, name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import alternatives

Kind = Literal["projection", "policy", "process-manager"]
PROJECTION: Final = "projection"
POLICY: Final = "policy"
PROCESS_MANAGER: Final = "process-manager"
KINDS: tuple[Kind, ...] = (PROJECTION, POLICY, PROCESS_MANAGER)


@frozen(eq=False)
class Handler:
    """A function of the user's, and what errors call it."""

    function: Callable[..., Any]
    label: str
    # Which of its arguments are states or events, which the app still holds.
    lent: tuple[int, ...] = field(default=(), kw_only=True)


@frozen(eq=False)
class Decider(Handler):
    takes_context: bool
    aggregate: Aggregate
    command: type[Command]
    events: tuple[type[Event], ...]
    rejections: tuple[type[Rejection], ...]
    may_be_none: bool
    may_be_list: bool


@frozen(eq=False)
class Evolver(Handler):
    aggregate: Aggregate
    events: tuple[type[Event], ...]


@frozen(eq=False)
class Subscription(Handler):
    """One handler of a projection, a policy or a process manager, which `name` names."""

    takes_context: bool
    kind: Kind
    name: str
    # The classes in its annotation.
    named: tuple[type[Event], ...]
    # The domain's events that are of those classes. Each has this handler's number, from 1, among the handlers of the
    # same subscriber that take it.
    events: dict[type[Event], int] = field(factory=dict, init=False)
    retry: Retry | None = None
    lane: str | None = None
    # The stored name of its rows or process states.
    table: str = ""
    is_async: bool = field(default=False, kw_only=True)
    # Only for a process manager.
    initial: Handler | None = None
    starts: bool = True
    key: Handler | None = None
    returns: tuple[Any, ...] = ()


def table_of(part: Projection[Any] | ProcessManager[Any]) -> str:
    return f"{PROJECTION if isinstance(part, Projection) else PROCESS_MANAGER}:{part.name}"


def read_initial(part: Aggregate[Any] | ProcessManager[Any]) -> Handler:
    return Handler(part.declared.initial, f"The initial= of {part.name}")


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
        lent=(0,),
    )


def read_evolver(aggregate: Aggregate, function: Callable[..., Any]) -> Evolver:
    label = f"{name_of(function)} (an evolve of {aggregate.name})"
    events = Signature(function, label, "state", "event").messages(1, Event)
    return Evolver(function, label, aggregate, events, lent=(0, 1))


def read_projection(projection: Projection[Any]) -> list[Subscription]:
    name = projection.name
    table = table_of(projection)
    found = []
    for function in projection.declared.handlers:
        label = f"{name_of(function)} (a handler of the projection {name})"
        signature = Signature(function, label, "rows", "event", optional="recorded")
        events = signature.messages(1, Event, bases=True)
        takes_context = signature.takes_optional
        found.append(Subscription(function, label, takes_context, PROJECTION, name, events, table=table, lent=(1,)))
    return found


def read_policy(policy: Policy) -> Subscription:
    function = policy.function
    name = policy.name
    label = f"{policy.name} (a policy)"
    signature = Signature(function, label, "event", optional="ctx", is_reaction=True)
    events = signature.messages(0, Event, bases=True)
    return Subscription(
        function,
        label,
        signature.takes_optional,
        POLICY,
        name,
        events,
        policy.retry,
        policy.lane,
        is_async=signature.is_async,
        lent=(0,),
    )


def read_process_manager(manager: ProcessManager[Any]) -> list[Subscription]:
    found = []
    for function, starts, key in manager.declared.handlers:
        label = f"{name_of(function)} (a handler of the process manager {manager.name})"
        signature = Signature(function, label, "state", "event", optional="ctx", is_reaction=True)
        found.append(
            Subscription(
                function,
                label,
                signature.takes_optional,
                PROCESS_MANAGER,
                manager.name,
                signature.messages(1, Event, bases=True),
                retry=manager.declared.retry,
                lane=manager.declared.lane,
                table=table_of(manager),
                initial=read_initial(manager),
                starts=starts,
                key=None if key is None else Handler(key, f"The key= of {label}"),
                returns=signature.returns(),
                is_async=signature.is_async,
                lent=(0, 1),
            )
        )
    return found
