"""Who handles what in a domain, and the checks that need the whole of it."""

import typing
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from bounda_core._model.declarations.aggregate import Aggregate, Ref
from bounda_core._model.declarations.context import ContextKey, Service
from bounda_core._model.declarations.messages import TIMER_REJECTIONS, Command, Event, Rejection
from bounda_core._model.declarations.projection import Projection
from bounda_core._model.declarations.reactions import Policy, ProcessManager
from bounda_core._model.declarations.upcasters import Upcaster, Versions
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import class_of
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.registered import Types
from bounda_core._model.wiring import handlers
from bounda_core._model.wiring.cursors import (
    MAIN_LANE,
    NEXT_SUBSCRIBER,
    Cursor,
    Table,
    concurrencies,
    cursor_name,
    listeners_of,
)
from bounda_core._model.wiring.handlers import (
    POLICY,
    PROCESS_MANAGER,
    PROJECTION,
    Decider,
    Evolver,
    Handler,
    Kind,
    table_of,
)
from bounda_core._model.wiring.marked import marked_holders


class Wiring:
    def __init__(
        self,
        name: str,
        aggregates: tuple[Aggregate[Any], ...],
        projections: tuple[Projection[Any], ...],
        policies: tuple[Policy, ...],
        process_managers: tuple[ProcessManager[Any], ...],
        context: tuple[ContextKey[Any], ...],
        services: tuple[Service[Any], ...],
        upcasters: tuple[Upcaster, ...],
        types: Types,
        former: frozenset[str],
    ) -> None:
        self.name = name
        self.types = types
        self.former = former
        subscribers: list[Projection[Any] | Policy | ProcessManager[Any]] = [*projections, *policies, *process_managers]
        self._check_unique("aggregates", (aggregate.name for aggregate in aggregates))
        self._check_unique("projections, policies or process managers", (part.name for part in subscribers))
        self._check_unique("context keys", (key.name for key in context))
        self._check_unique("services", (service.name for service in services))
        for part in (*aggregates, *subscribers):
            if part.name in former and part.name != name:
                raise DefinitionError(
                    f"The domain {name} has {part!r}, and also says with former= that it is gone. Remove one of them."
                )
        self.services = {service.name: service for service in services}
        self.aggregates = {aggregate.name: aggregate for aggregate in aggregates}
        self.initials = {aggregate: handlers.read_initial(aggregate) for aggregate in aggregates}
        self.process_managers = {manager: table_of(manager) for manager in process_managers}
        self.context = {key.name: key for key in context}
        self.queries = [query for projection in projections for query in projection.declared.queries]

        self.deciders: dict[type, Decider] = {}
        self.evolvers: dict[type[Event], Evolver] = {}
        for aggregate in aggregates:
            self._add_aggregate(aggregate)
        self._check_unique("command or event classes", (cls.__name__ for cls in [*self.deciders, *self.evolvers]))

        self.subscriptions = [
            *(found for projection in projections for found in handlers.read_projection(projection)),
            *map(handlers.read_policy, policies),
            *(found for manager in process_managers for found in handlers.read_process_manager(manager)),
        ]
        self._subscribe()
        self.versions = Versions(upcasters)
        if upcasters:
            self._check_upcasters(projections)
        # Under each name that one of them may be stored as.
        self.events: dict[str, type[Event]] = self.versions.by_stored_name(self.evolvers)
        self.projections = {projection: self._table(projection) for projection in projections}
        self.tables = tuple(self.projections.values())
        self.indexed = tuple(table for table in self.tables if table.indexes)
        self.marked = marked_holders(self)

        reactors: dict[Kind, dict[str, str | None]] = {
            POLICY: {policy.name: policy.lane for policy in policies},
            PROCESS_MANAGER: {manager.name: manager.declared.lane for manager in process_managers},
        }
        # The main lane, and then the others in the order first declared.
        self.lanes = tuple(
            dict.fromkeys([MAIN_LANE, *(lane for lanes in reactors.values() for lane in lanes.values())])
        )
        declared_lanes = [(policy.name, policy.declared_lane) for policy in policies]
        declared_lanes += [(manager.name, manager.declared.declared_lane) for manager in process_managers]
        self.concurrency = {**dict.fromkeys(self.lanes, 1), **concurrencies(declared_lanes)}
        self.cursors = {
            cursor_name(kind, lane): self._cursor(kind, lane, tuple(name for name in lanes if lanes[name] == lane))
            for lane in self.lanes
            for kind, lanes in reactors.items()
            if lane is MAIN_LANE or lane in lanes.values()
        }
        self.from_the_beginning = frozenset(policy.name for policy in policies if policy.start == "beginning")
        self.cursor_of = {name: cursor for cursor in self.cursors.values() for name in cursor.subscribers}
        self.projection_cursor = self._cursor(PROJECTION, MAIN_LANE, tuple(table.projection for table in self.tables))
        # In the order in which a cycle takes them.
        self.all_cursors = {PROJECTION: self.projection_cursor, **self.cursors}
        # For each stored cursor, the names whose positions this domain moves.
        self.tracked = {name: cursor.tracked for name, cursor in self.all_cursors.items()}
        self.first_positions = {cursor: dict.fromkeys(names, 0) for cursor, names in self.tracked.items() if names}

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
        for function in aggregate.declared.evolves:
            evolver = handlers.read_evolver(aggregate, function)
            for event in evolver.events:
                if other := self.evolvers.get(event):
                    raise DefinitionError(
                        f"{event.__name__} is evolved twice, by {other.label} and by {evolver.label}. "
                        "An event belongs to one aggregate and has one evolve: remove one."
                    )
                self.evolvers[event] = evolver
        for function in aggregate.declared.decides:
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

    def _subscribe(self) -> None:
        """Give each subscription the events that are of its classes, subclasses included."""
        for subscription in self.subscriptions:
            for named in subscription.named:
                if not any(issubclass(event, named) for event in self.evolvers):
                    raise DefinitionError(
                        f"{subscription.label} takes {named.__name__}, which no aggregate of the domain {self.name} "
                        "has, so it would never run. Add the event's aggregate to aggregates=, or remove the handler."
                    )
        # The numbers are part of stored idempotency keys. Format 1 only counted handlers that name the very class.
        counts: Counter[tuple[str, type]] = Counter()
        for exact in (True, False):
            for subscription in self.subscriptions:
                named_classes = subscription.named
                for event in named_classes if exact else self.evolvers:
                    if event in self.evolvers and issubclass(event, named_classes) and event not in subscription.events:
                        counts[subscription.name, event] += 1
                        subscription.events[event] = counts[subscription.name, event]

    def _check_upcasters(self, projections: Iterable[Projection[Any]]) -> None:
        rejections = map(self.rejections, self.aggregates.values())
        served: set[type] = set()
        # Each group is of the classes that a stored name is looked up among.
        groups: list[list[Any]] = [[*self.deciders, *self.evolvers], *rejections]
        if not self.versions.chains.keys() <= {cls for group in groups for cls in group}:
            for table in self.process_managers.values():
                members = self.state_members(table, lambda initial: initial.function())
                groups.append([*dict.fromkeys(map(class_of, members))])
        for group in groups:
            self.versions.check_distinct(group)
            served.update(group)
        for cls, (upcaster, *_) in self.versions.chains.items():
            if cls not in served:
                is_row = any(projection.declared.row is cls for projection in projections)
                remedy = "Upcast the event, command, rejection or state that holds it."
                raise DefinitionError(
                    f"{upcaster.label} serves nothing: {cls.__name__} is no event, command, rejection or process state "
                    f"of the domain {self.name}. {'Rows are made anew, by app.rebuild.' if is_row else remedy}"
                )

    def state_members(self, table: str, call: Callable[[Handler], Any]) -> list[Any]:
        """What a process manager's handlers say they return, and the class of its initial state, which `call` gives."""
        own = [handler for handler in self.subscriptions if handler.table == table]
        members = [member for handler in own for member in handler.returns]
        for initial in [type(call(handler.initial)) for handler in own[:1] if handler.initial]:
            if initial not in [typing.get_origin(member) for member in members]:
                members.append(initial)
        return list(dict.fromkeys(members))

    def _table(self, projection: Projection[Any]) -> Table:
        own = tuple(found for found in self.subscriptions if found.name == projection.name)
        listeners = listeners_of(own, self.events)
        declared = projection.declared
        name = table_of(projection)
        return Table(projection.name, name, declared.row, own, listeners, declared.indexes, declared.version)

    def _cursor(self, kind: Kind, lane: str | None, names: tuple[str, ...]) -> Cursor:
        own = tuple(found for found in self.subscriptions if found.name in names)
        tracked = frozenset(names if lane or kind == PROJECTION else (*names, NEXT_SUBSCRIBER))
        tables = self.tables if kind == PROJECTION else ()
        listeners = listeners_of(own, self.events)
        return Cursor(
            cursor_name(kind, lane), kind, lane, names, own, listeners, tracked, tables, self.concurrency[lane]
        )

    def rejections(self, aggregate: Aggregate[Any] | None = None) -> list[type[Rejection]]:
        """What the commands of one aggregate, or of all, declare."""
        deciders = [d for d in self.deciders.values() if aggregate in (None, d.aggregate)]
        return list(dict.fromkeys(cls for decider in deciders for cls in decider.rejections))

    def outcome_classes(self) -> list[type]:
        """Every event and rejection that running this domain can produce."""
        return [*self.evolvers, *self.rejections(), *TIMER_REJECTIONS]

    def check_ref(self, ref: Ref) -> None:
        if not isinstance(ref, Ref):
            raise TypeError(f"Expected a ref, such as SomeAggregate.ref('id'), not {brief(ref)}.")
        if ref.aggregate not in self.initials:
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
        aggregate = ref.aggregate.name
        name = type(message).__name__
        if isinstance(message, type):
            return DefinitionError(f"{message.__name__} is a class. Pass an instance: {message.__name__}(...).")
        if owner is not None:
            remedy = f"It belongs to {owner.aggregate.name}: use a ref of that aggregate."
        elif verb == "decide" and not isinstance(message, Command):
            remedy = "It is not a command."
        else:
            remedy = f"Add an @{aggregate}.{verb} that takes it."
        return DefinitionError(f"{aggregate} does not {verb} {name}. {remedy}")
