"""What every part of a running app shares."""

import operator
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar, cast

from bounda_core._model.context import Service
from bounda_core._model.errors import DefinitionError, NotProvided
from bounda_core._model.wiring import Wiring
from bounda_core._runtime.clock import Clock
from bounda_core._runtime.observer import Observer
from bounda_core._stores.protocol import Store

T = TypeVar("T")


class Environment:
    __slots__ = ("clock", "observer", "run", "services", "storage", "store", "wake", "wiring")

    def __init__(self, wiring: Wiring, store: Store, clock: Clock) -> None:
        self.wiring = wiring
        self.store = store
        self.storage = store._open(wiring)
        self.clock = clock
        self.services: dict[Service[Any], object] = {}
        self.observer: Observer | None = None
        self.run: Callable[..., Any] = operator.call
        # Set while a worker runs, to tell it that there is work.
        self.wake: threading.Event | None = None

    def observe(self, observer: Observer) -> None:
        self.observer, self.run = observer, observer.run

    def provide(self, service: Service[Any], value: object) -> None:
        if not isinstance(service, Service):
            raise TypeError(f"Expected a Service as the key, not {service!r}.")
        service._check(value)
        self.services[service] = value

    def service(self, service: Service[T]) -> T:
        if self.observer:
            self.observer.read("service")
        if service in self.services:
            return cast(T, self.services[service])
        if not isinstance(service, Service):
            raise NotProvided(
                f"{service!r} is not a Service. A context key is provided with one command, and what that "
                "command causes never inherits it: put the value in the event."
            )
        raise NotProvided(
            f"The service {service.name} was not provided. Pass services={{{service.name}: ...}} to App, "
            f"or call story.provide({service.name}, ...)."
        )


class Services:
    """The services of an app, by key."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    def __getitem__(self, service: Service[T]) -> T:
        return self._environment.service(service)

    def __contains__(self, service: object) -> bool:
        return service in self._environment.services

    def __iter__(self) -> Iterator[Service[Any]]:
        return iter(self._environment.services)


ServiceValues = Mapping[Service[Any], object]


class Reacting(Protocol):
    """A reaction in progress. It is told what it causes, even through `app.send`, for the loop guard."""

    _environment: Environment
    _positions: list[int]
    _serials: list[int]


class _Running(threading.local):
    # The label of the pure handler that this thread is in, or the reaction.
    handler: str | Reacting | None = None


running = _Running()


def refuse_inside(label: str, verb: str) -> DefinitionError:
    return DefinitionError(
        f"{label} tried to {verb}, but it must have no effects. "
        f"Record an event, and {verb} from a policy or a process manager that takes it."
    )
