"""What a race is asked to try."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, TypeVar

from attrs import field, frozen

from bounda_core import App, Command, Domain, Ref
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.signatures import check_plain_function, name_of
from bounda_story._story.outside.faults import Fault
from bounda_story._story.story import Story

T = TypeVar("T")

Check = Callable[[App], bool | None]
Condition = Callable[[App], object]
Setup = Callable[[Story], object]


@frozen
class Attempt:
    """A command that every run sends once, at some point. `context` goes over what `given` provided.

    With `when`, it can be sent only while that is true, and a run may end without it. For a value that only the run
    knows, `ref` and `command` may be functions of the app.
    """

    ref: Ref | Callable[[App], Ref]
    command: Command | Callable[[App], Command]
    context: ContextValues | None = None
    when: Callable[[App], object] | None = field(default=None, kw_only=True)
    command_id: str | None = field(default=None, kw_only=True)


@frozen
class Plan:
    domain: Domain
    given: Setup | None
    attempts: tuple[Attempt, ...]
    within: timedelta | None
    times: tuple[datetime, ...]
    always: tuple[Check, ...]
    at_rest: tuple[Check, ...]
    at_end: tuple[Check, ...]
    # What `reaches=` was given: the classes, and the functions of the app.
    reaches: tuple[type, ...]
    goals: tuple[Condition, ...]
    redeliveries: int
    # The names of the handlers whose parking is no failure.
    may_park: frozenset[str]
    faults: tuple[Fault, ...]
    pauses: int
    # Whether a delivery may pause only after a `ctx.state` or a `ctx.query`.
    pauses_after_reads_only: bool


def listed(argument: str, values: Iterable[T], accepts: Callable[[Any], bool], what: str) -> tuple[T, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{argument}= takes a list. Write {argument}=[{name_of(values)}].")
    items = tuple(values)
    for item in items:
        if not accepts(item):
            raise TypeError(f"{argument}= takes {what}, not {item!r}.")
    return items


def checks(argument: str, values: Iterable[Check]) -> tuple[Check, ...]:
    found = listed(argument, values, callable, "functions of the app")
    for check in found:
        check_plain_function(check, f"The check {name_of(check)}")
    return found
