"""A domain: its parts, checked once and wired together."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from attrs import frozen

from bounda_core._model.declarations.aggregate import Aggregate
from bounda_core._model.declarations.context import ContextKey, Service
from bounda_core._model.declarations.part import Part, check_name
from bounda_core._model.declarations.projection import Projection
from bounda_core._model.declarations.reactions import Policy, ProcessManager
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.declarations.upcasters import Upcaster
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.registered import read_types
from bounda_core._model.wiring.wiring import Wiring

T = TypeVar("T")

_REMEDIES = {Policy: "Put @policy above it.", Upcaster: "Put @upcast(SomeClass, version=1) above it."}


@frozen(init=False, eq=False, repr=False)
class Domain:
    """Everything that an app runs. It is immutable, and any number of apps may share it.

    `former` has the names that are gone on purpose: of aggregates, policies, process managers, or the domain itself.
    """

    name: str
    _wiring: Wiring

    def __init__(
        self,
        name: str,
        *,
        aggregates: Iterable[Aggregate[Any]] = (),
        projections: Iterable[Projection[Any]] = (),
        policies: Iterable[Policy] = (),
        process_managers: Iterable[ProcessManager[Any]] = (),
        context: Iterable[ContextKey[Any]] = (),
        services: Iterable[Service[Any]] = (),
        upcasters: Iterable[Upcaster] = (),
        types: Mapping[Any, tuple[Callable[[Any], Any], Callable[[Any], Any]]] | None = None,
        former: Iterable[str] = (),
    ) -> None:
        wiring = Wiring(
            check_name(name, "a domain"),
            _listed("aggregates", aggregates, Aggregate),
            _listed("projections", projections, Projection),
            _listed("policies", policies, Policy),
            _listed("process_managers", process_managers, ProcessManager),
            _listed("context", context, ContextKey),
            _listed("services", services, Service),
            _listed("upcasters", upcasters, Upcaster),
            read_types(types),
            _names(former),
        )
        parts: list[Part] = [*wiring.aggregates.values(), *wiring.projections, *wiring.process_managers]
        for part in parts:
            part.seal(name)
        self.__attrs_init__(name, wiring)

    def __repr__(self) -> str:
        return f"Domain({self.name!r})"


def wiring_of(domain: Domain) -> Wiring:
    return domain._wiring


def _names(former: Iterable[str]) -> frozenset[str]:
    if isinstance(former, str) or not isinstance(former, Iterable):
        raise DefinitionError(f"former= takes a list of names. Write former=[{former!r}].")
    return frozenset(check_name(name, "each of former=") for name in former)


def _listed(argument: str, parts: Iterable[T], cls: type) -> tuple[T, ...]:
    if not isinstance(parts, Iterable):
        raise DefinitionError(f"{argument}= takes a list. Write {argument}=[{name_of(parts)}].")
    listed = tuple(parts)
    for part in listed:
        if not isinstance(part, cls):
            remedy = _REMEDIES.get(cls, f"It takes only {cls.__name__}(...) objects.")
            raise DefinitionError(f"{name_of(part)} does not belong in {argument}=. {remedy}")
    return listed
