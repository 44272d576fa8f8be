"""Checking the arguments that races and simulations have in common."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from bounda_core import Command, Domain, Event, ProcessManager, Ref, Rejection
from bounda_core._model.declarations.reactions import Policy
from bounda_core._model.declarations.signatures import check_plain_function, name_of
from bounda_core._model.values.times import Duration, to_duration
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._race.plan import Attempt, Check, Condition, Setup
from bounda_story._story.outside.faults import Fault
from bounda_story._story.steps.operating import Named

T = TypeVar("T")

Reachable = type[Event] | type[Rejection] | Condition


def common_fields(
    taker: str,
    domain: Domain,
    given: Setup | None,
    within: Duration | None,
    checks: dict[str, Iterable[Check]],
    reaches: Iterable[Reachable],
    faults: Iterable[Fault],
    may_park: Iterable[Named],
) -> dict[str, Any]:
    """As the fields of a `Plan`."""
    if not isinstance(domain, Domain):
        raise TypeError(f"{taker} takes a Domain, not {domain!r}.")
    if given is not None:
        check_plain_function(given, f"given={name_of(given)}")
    wanted: tuple[Any, ...] = listed(
        "reaches", reaches, _can_be_reached, "classes of events or rejections, or functions of the app"
    )
    return {
        "domain": domain,
        "given": given,
        "within": None if within is None else to_duration(within),
        **{name: _functions(name, functions) for name, functions in checks.items()},
        "reaches": tuple(item for item in wanted if isinstance(item, type)),
        "goals": _functions("reaches", [item for item in wanted if not isinstance(item, type)]),
        "faults": listed(
            "faults", faults, lambda item: isinstance(item, Fault), "Fault(service, method, error) objects"
        ),
        "may_park": frozenset(_retried(domain, one) for one in listed("may_park", may_park, _is_named, "handlers")),
    }


def listed(argument: str, values: Iterable[T], accepts: Callable[[Any], bool], what: str) -> tuple[T, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{argument}= takes a list. Write {argument}=[{name_of(values)}].")
    items = tuple(values)
    for item in items:
        if not accepts(item):
            raise TypeError(f"{argument}= takes {what}, not {item!r}.")
    return items


def _functions(argument: str, values: Iterable[Check]) -> tuple[Check, ...]:
    found = listed(argument, values, callable, "functions of the app")
    for check in found:
        check_plain_function(check, f"The check {name_of(check)}")
    return found


def check_attempt(domain: Domain, attempt: Attempt) -> None:
    command: Any = attempt.command
    ref: Any = attempt.ref
    computes_command = callable(command) and not isinstance(command, Command | type)
    if computes_command:
        check_plain_function(command, f"{name_of(command)}, the command of an attempt,")
    if callable(ref) and not isinstance(ref, Ref | type):
        check_plain_function(ref, f"{name_of(ref)}, the ref of an attempt,")
        if not (computes_command or isinstance(command, Command)):
            raise TypeError(f"An Attempt takes a command, or a function of the app that gives one, not {command!r}.")
    elif computes_command:
        wiring_of(domain).check_ref(ref)
    else:
        wiring_of(domain).decider(ref, command)
    if not isinstance(attempt.command_id, str | None):
        raise TypeError(f"command_id= of an Attempt takes text, not {attempt.command_id!r}.")
    if attempt.when is not None:
        check_plain_function(attempt.when, f"when={name_of(attempt.when)}")


def _retried(domain: Domain, handler: Named) -> str:
    name = handler if isinstance(handler, str) else handler.name
    if not any(found.name == name and found.retry for found in wiring_of(domain).subscriptions):
        raise ValueError(f"may_park= names {name}, but the domain {domain.name} has no such handler with retry=.")
    return name


def _is_named(item: object) -> bool:
    return isinstance(item, Policy | ProcessManager | str)


def _can_be_reached(item: object) -> bool:
    return issubclass(item, Event | Rejection) if isinstance(item, type) else callable(item)


def at_least(least: int, name: str, value: int) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value
