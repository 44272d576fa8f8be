"""What a simulation is asked to try, and the outages that it derives."""

import inspect
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from attrs import field, frozen

from bounda_core import Retry
from bounda_story._race.plan import Plan
from bounda_story._race.simulation.commands import CommandMaker
from bounda_story._race.simulation.holdings import Values
from bounda_story._story.failure import Problem
from bounda_story._story.outside.faults import Fault, Use


class Outage(NamedTuple):
    """A derived fault, by names, so that it can be saved."""

    service: str
    method: str
    error: str
    lost_reply: bool


@frozen
class SimulationPlan(Plan):
    makers: tuple[CommandMaker, ...]
    # Those of all the domain's handlers.
    constants: Values
    derives_faults: bool
    # The fault of each outage that a run has asked for, or None if a story cannot inject it.
    outages: dict[Outage, Fault | None] = field(factory=dict, init=False)

    def faults_for(self, use: Use, left: Sequence[int]) -> Iterable[Hashable]:
        if not self.derives_faults or use.service is None:
            return super().faults_for(use, left)
        errors = map(error_name, errors_for(use.retry))
        return [Outage(use.service.name, use.method, error, lost) for error in errors for lost in (False, True)]


def error_name(cls: type[Exception]) -> str:
    """With its module, since many clients have a ConnectionError or a TimeoutError of their own."""
    return f"{cls.__module__}.{cls.__qualname__}"


def errors_for(retry: Retry | None) -> list[type[Exception]]:
    """Those that the rule takes. Of a rule that takes any error, that is ConnectionError."""
    taken = () if retry is None else retry.on if isinstance(retry.on, tuple) else (retry.on,)
    errors = [ConnectionError if issubclass(ConnectionError, cls) else cls for cls in taken]
    return [*dict.fromkeys(cls for cls in errors if issubclass(cls, Exception))] or [ConnectionError]


def new_error(cls: type[Exception]) -> Exception:
    attempts: list[tuple[object, ...]] = [(), ("outage",)]
    with suppress(TypeError, ValueError):
        required = [it for it in inspect.signature(cls).parameters.values() if it.default is it.empty]
        attempts.insert(1, tuple(503 if it.annotation in (int, "int") else "outage" for it in required))
    for arguments in attempts:
        with suppress(Exception):
            return cls(*arguments)
    raise Problem(
        f"no outage could be derived, since {cls.__name__}, which a retry rule takes, needs arguments of its own",
        hints=[f"list the faults, as in faults=[Fault(service, method, {cls.__name__}(...))]"],
    )
