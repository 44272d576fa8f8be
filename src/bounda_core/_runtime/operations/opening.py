"""What an app sees to before it accepts a command."""

from bounda_core._model.declarations.upcasters import name_and_version
from bounda_core._runtime.dispatch.lanes import register
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.projections.indexes import build_indexes
from bounda_core._stores.opening import only_looking


def open_domain(environment: Environment) -> None:
    environment.clock = environment.storage.clock_for(environment.clock)
    if environment.storage.events.last():
        _check_aggregates(environment)
    if only_looking.get():
        return
    register(environment.storage, environment.wiring)
    for table in environment.wiring.indexed:
        build_indexes(environment, table)


def _check_aggregates(environment: Environment) -> None:
    """Under a new name every instance would start empty, and accept commands that its history forbids."""
    storage = environment.storage
    wiring = environment.wiring
    for stored_under, name in sorted(storage.read(storage.events.kinds)):
        cls = wiring.events.get(name) or wiring.events.get(name_and_version(name)[0])
        if cls is not None and (aggregate := wiring.evolvers[cls].aggregate.name) != stored_under:
            raise storage.error(
                f"has {name_and_version(name)[0]} events of the aggregate {stored_under}, but the domain "
                f"{wiring.name} has them under {aggregate}, whose instances would start without them. Keep the stored "
                f"name, with Aggregate({stored_under!r}, ...): only the variable may be renamed."
            )
