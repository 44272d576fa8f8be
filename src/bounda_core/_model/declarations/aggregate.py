"""Aggregates, and references to their instances."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

from attrs import field, frozen
from typing_extensions import TypeVar

from bounda_core._model.declarations.messages import Event, Rejection
from bounda_core._model.declarations.part import Part, check_factory
from bounda_core._model.errors import DefinitionError

S = TypeVar("S", default=Any)
E = TypeVar("E", bound=Event)
Outcome = TypeVar("Outcome", bound=Event | Sequence[Event] | Rejection | None)
P = ParamSpec("P")


class DeclaredAggregate(NamedTuple):
    initial: Callable[[], Any]
    decides: list[Callable[..., Any]]
    evolves: list[Callable[..., Any]]


class Aggregate(Part, Generic[S]):
    """A kind of thing that decides commands, and whose state is the fold of its events."""

    def __init__(self, name: str, *, initial: Callable[[], S]) -> None:
        super().__init__(name)
        if "/" in name:
            raise DefinitionError(f"The aggregate name {name!r} has a '/', which in a ref ends the name. Remove it.")
        check_factory(initial, name)
        self.declared = DeclaredAggregate(initial, [], [])

    def decide(self, handler: Callable[Concatenate[S, P], Outcome]) -> Callable[Concatenate[S, P], Outcome]:
        """Declare `(state, command[, ctx])`. Its return annotation lists every way the command can end."""
        self._check_open(handler)
        self.declared.decides.append(handler)
        return handler

    def evolve(self, handler: Callable[[S, E], S]) -> Callable[[S, E], S]:
        """Declare `(state, event)`, which returns the next state."""
        self._check_open(handler)
        self.declared.evolves.append(handler)
        return handler

    def ref(self, id: str) -> Ref[S]:
        """The instance with this id, whether or not it has recorded anything."""
        return Ref(self, check_id(id, f"The id of a {self._name}"))


def check_id(id: str, what: str) -> str:
    if not isinstance(id, str):
        raise TypeError(f"{what} must be a str, not {id!r}.")
    if not id:
        raise ValueError(f"{what} must not be empty.")
    return id


@frozen(repr=False)
class Ref(Generic[S]):
    """One instance of an aggregate. `Aggregate.ref` makes them."""

    aggregate: Aggregate[S]
    id: str
    # As it is printed and stored.
    key: str = field(init=False, eq=False)

    @key.default
    def _spell(self) -> str:
        return "/".join((self.aggregate.name, self.id))

    def __repr__(self) -> str:
        return self.key

    def __deepcopy__(self, memo: object) -> Ref[S]:
        return self
