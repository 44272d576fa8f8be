"""Who handles what in a domain, and the checks that need the whole of it."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

from bounda_core._model import handlers
from bounda_core._model.aggregate import Aggregate, Ref
from bounda_core._model.context import ContextKey
from bounda_core._model.errors import DefinitionError
from bounda_core._model.handlers import KINDS, POLICY, PROCESS_MANAGER, Decider, Evolver, Subscription, table_of
from bounda_core._model.messages import TIMER_REJECTIONS, Command, Event, Rejection
from bounda_core._model.policy import Policy
from bounda_core._model.process_manager import ProcessManager
from bounda_core._model.projection import Projection

Listeners = dict[type, list[Subscription]]


class Wiring:
    def __init__(
        self,
        name: str,
        aggregates: tuple[Aggregate[Any], ...],
        projections: tuple[Projection[Any], ...],
        policies: tuple[Policy, ...],
        process_managers: tuple[ProcessManager[Any], ...],
        context: tuple[ContextKey[Any], ...],
    ) -> None:
        self.name = name
        subscribers: list[Projection[Any] | Policy | ProcessManager[Any]] = [*projections, *policies, *process_managers]
        self._check_unique("aggregates", (aggregate.name for aggregate in aggregates))
        self._check_unique("projections, policies or process managers", (part.name for part in subscribers))
        self._check_unique("context keys", (key.name for key in context))
        self.aggregates = {aggregate.name: aggregate for aggregate in aggregates}
        self.projections = {projection: table_of(projection) for projection in projections}
        self.process_managers = {manager: table_of(manager) for manager in process_managers}
        self.context = {key.name: key for key in context}
        self.queries = [query for projection in projections for query in projection._queries]

        self.deciders: dict[type, Decider] = {}
        self.evolvers: dict[type, Evolver] = {}
        for aggregate in aggregates:
            self._add_aggregate(aggregate)
        self._check_unique("command or event classes", (cls.__name__ for cls in [*self.deciders, *self.evolvers]))

        self.subscriptions = [
            *(found for projection in projections for found in handlers.read_projection(projection)),
            *map(handlers.read_policy, policies),
            *(found for manager in process_managers for found in handlers.read_process_manager(manager)),
        ]
        # The handlers of each event class, in declaration order, under the name of the cursor they move with.
        self.listeners: dict[str, Listeners] = {c: {} for c in [*self.projections.values(), POLICY, PROCESS_MANAGER]}
        for subscription in self.subscriptions:
            self._subscribe(subscription)
        self.cursors = {kind: (kind,) if kind in self.listeners else (*self.projections.values(),) for kind in KINDS}
        self._positions: Callable[[Mapping[str, int]], tuple[int, ...]] = itemgetter(*self.listeners)
        self.row_classes = {table: projection._row for projection, table in self.projections.items()}

    def _check_unique(self, what: str, names: Iterable[str]) -> None:
        seen = set()
        for name in names:
            if name in seen:
                raise DefinitionError(
                    f"The domain {self.name} has two {what} named {name}, and names are what is stored and reported. "
                    "Rename one, or list it once."
                )
            seen.add(name)

    def _add_aggregate(self, aggregate: Aggregate[Any]) -> None:
        for function in aggregate._evolve:
            evolver = handlers.read_evolver(aggregate, function)
            for event in evolver.events:
                if other := self.evolvers.get(event):
                    raise DefinitionError(
                        f"{event.__name__} is evolved twice, by {other.label} and by {evolver.label}. "
                        "An event belongs to one aggregate and has one evolve: remove one."
                    )
                self.evolvers[event] = evolver
        for function in aggregate._decide:
            decider = handlers.read_decider(aggregate, function)
            if rival := self.deciders.get(decider.command):
                raise DefinitionError(
                    f"{decider.command.__name__} is decided twice, by {rival.label} and by {decider.label}. "
                    "A command belongs to one aggregate and has one decide: remove one."
                )
            self.deciders[decider.command] = decider
            for event in decider.events:
                if event not in self.evolvers or self.evolvers[event].aggregate is not aggregate:
                    raise DefinitionError(
                        f"{decider.label} can record {event.__name__}, which {aggregate.name} has no evolve for. "
                        f"Add an @{aggregate.name}.evolve that takes it, even one that returns the state unchanged."
                    )
        self._check_unique(f"rejections of {aggregate.name}", (cls.__name__ for cls in self.rejections(aggregate)))

    def _subscribe(self, subscription: Subscription) -> None:
        for event in subscription.events:
            if event not in self.evolvers:
                raise DefinitionError(
                    f"{subscription.label} takes {event.__name__}, which no aggregate of the domain {self.name} has, "
                    "so it would never run. Add the event's aggregate to aggregates=, or remove the handler."
                )
            self.listeners[subscription.cursor].setdefault(event, []).append(subscription)

    def slowest(self, cursors: Mapping[str, int]) -> int:
        """The position of the subscriber that is furthest behind."""
        try:
            return min(self._positions(cursors)) if cursors else 0
        except KeyError:  # One has never moved.
            return 0

    def rejections(self, aggregate: Aggregate[Any] | None = None) -> list[type[Rejection]]:
        """What the commands of one aggregate, or of all, declare."""
        deciders = [d for d in self.deciders.values() if aggregate in (None, d.aggregate)]
        return list(dict.fromkeys(cls for decider in deciders for cls in decider.rejections))

    def outcome_classes(self) -> list[type]:
        """Every event and rejection that running this domain can produce."""
        return [*self.evolvers, *self.rejections(), *TIMER_REJECTIONS]

    def check_ref(self, ref: Ref) -> None:
        if not isinstance(ref, Ref):
            raise TypeError(f"Expected a ref, such as SomeAggregate.ref('id'), not {ref!r}.")
        if self.aggregates.get(ref.aggregate._name) is not ref.aggregate:
            raise DefinitionError(
                f"{ref} is of an aggregate that the domain {self.name} does not have. "
                f"Add {ref.aggregate.name} to aggregates=, or use the domain that has it."
            )

    def decider(self, ref: Ref, command: Command) -> Decider:
        decider = self.deciders.get(command.__class__)
        if decider is not None and ref.__class__ is Ref and decider.aggregate is ref.aggregate:
            return decider
        raise self._misplaced(ref, command, decider, "decide")

    def check_event(self, ref: Ref, event: Event) -> None:
        evolver = self.evolvers.get(event.__class__)
        if evolver is None or ref.__class__ is not Ref or evolver.aggregate is not ref.aggregate:
            raise self._misplaced(ref, event, evolver, "evolve")

    def _misplaced(self, ref: Ref, message: object, owner: Decider | Evolver | None, verb: str) -> DefinitionError:
        self.check_ref(ref)
        aggregate, name = ref.aggregate.name, type(message).__name__
        if isinstance(message, type):
            return DefinitionError(f"{message.__name__} is a class. Pass an instance: {message.__name__}(...).")
        if owner is not None:
            remedy = f"It belongs to {owner.aggregate.name}: use a ref of that aggregate."
        elif verb == "decide" and not isinstance(message, Command):
            remedy = "It is not a command."
        else:
            remedy = f"Add an @{aggregate}.{verb} that takes it."
        return DefinitionError(f"{aggregate} does not {verb} {name}. {remedy}")
