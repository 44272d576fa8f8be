"""What a test in another process can write down or import, and a domain made of that."""

import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from bounda_core import DefinitionError, Domain
from bounda_core._operator import Part, Policy, Upcaster, Wiring, same_value, wiring_of
from bounda_story._race.telling.source import Source

T = TypeVar("T")


class Spelling(Source):
    """It also imports the parts of a domain, which no counterexample of a race has to name."""

    def of(self, value: Any) -> str:
        return self._name(value) if isinstance(value, Part | Policy | Upcaster) else super().of(value)

    def keywords(self, values: Mapping[str, object]) -> str:
        return self._arguments((), values)


def at_top_level(cls: type[T]) -> Iterator[tuple[str, T]]:
    """Each object of this class that a loaded module holds, with that module's name."""
    for name, module in list(sys.modules.items()):
        # Not isinstance, which would wake the lazy proxies that web frameworks keep in their modules.
        yield from ((name, value) for value in list(getattr(module, "__dict__", {}).values()) if type(value) is cls)


def read_back(wiring: Wiring, value: object) -> list[Any]:
    """What its source evaluates to, in a list that is empty if it has none that runs and that a person could edit."""
    source = Spelling({}, {}, wiring.types, stand_ins=None)
    namespace = dict[str, Any]()
    try:
        text = source.of(value)
        preamble = source.preamble()
        if any(line.startswith(("#", "from pickle ")) for line in preamble):
            return []
        exec("\n".join(preamble), namespace)
        return [eval(text, namespace)]
    except Exception:
        return []


def can_write(wiring: Wiring, value: object) -> bool:
    return any(twin is value or same_value(value, twin) for twin in read_back(wiring, value))


class Parts(NamedTuple):
    """The arguments of a Domain, and the names of the subscribers that are not among them."""

    arguments: dict[str, Any]
    lacking: list[str]


def importable_domain(wiring: Wiring) -> Domain | None:
    return next((domain for _, domain in at_top_level(Domain) if wiring_of(domain) is wiring), None)


def importable_parts(wiring: Wiring, left_out: Collection[str]) -> Parts:
    functions = [subscription.function for subscription in wiring.subscriptions]
    policies = {policy.name: policy for _, policy in at_top_level(Policy) if policy.function in functions}
    # Each group is taken or left as a whole.
    groups: list[tuple[str, list[Any]]] = [
        *(("aggregates", [aggregate]) for aggregate in wiring.aggregates.values()),
        *(("projections", [projection]) for projection in wiring.projections if projection.name not in left_out),
        *(("policies", [policies[name]]) for name in _subscribers(wiring) if name in policies),
        *(("process_managers", [manager]) for manager in wiring.process_managers),
        *(("context", [key]) for key in wiring.context.values()),
        *(("services", [service]) for service in wiring.services.values()),
        *(("upcasters", [*chain]) for chain in wiring.versions.chains.values()),
    ]
    arguments: dict[str, Any] = {}
    for argument, group in groups:
        more = arguments | {argument: [*arguments.get(argument, ()), *group]}
        if all(map(is_importable, group)) and _fit_together(wiring.name, more):
            arguments = more
    types = {cls: (write, read) for cls, write, read in wiring.types.entries if read_back(wiring, [cls, write, read])}
    kept = {part.name for kind in ("projections", "policies", "process_managers") for part in arguments.get(kind, ())}
    lacking = [name for name in _subscribers(wiring) if name not in kept and name not in left_out]
    return Parts(arguments | ({"types": types} if types else {}), lacking)


def _subscribers(wiring: Wiring) -> list[str]:
    return [*dict.fromkeys(subscription.name for subscription in wiring.subscriptions)]


def is_importable(part: object) -> bool:
    return any(other is part for _, other in at_top_level(type(part)))


def _fit_together(name: str, arguments: dict[str, Any]) -> bool:
    """A subscriber needs the aggregates of all its events, and an upcaster its class."""
    try:
        Domain(name, **arguments)
    except DefinitionError:
        return False
    return True
