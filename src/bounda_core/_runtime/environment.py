"""What every part of a running app shares."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from bounda_core._codec.plain import PlainCodec, UpcastingCodec
from bounda_core._codec.protocol import Codec, Outcome
from bounda_core._model.context import Service
from bounda_core._model.errors import NotProvided
from bounda_core._model.handlers import Handler
from bounda_core._model.wiring import Wiring
from bounda_core._runtime.clock import Clock
from bounda_core._runtime.facts import Instruments, Reading, TakeTurn
from bounda_core._runtime.invocation import Invoke, invoke, unwrap
from bounda_core._stores.protocol import Storage, Store, open_store
from bounda_core._stores.records import CallId

T = TypeVar("T")


class Environment:
    __slots__ = (
        "clock",
        "codec",
        "instruments",
        "invoke",
        "services",
        "storage",
        "store",
        "take_turn",
        "wake",
        "wiring",
    )

    def __init__(self, wiring: Wiring, store: Store, clock: Clock) -> None:
        self.wiring = wiring
        self.store = store
        self.storage = open_store(store)
        self.codec = _codec_for(wiring, self.storage)
        self.clock = clock
        self.services: dict[Service[Any], object] = {}
        self.instruments: Instruments | None = None
        self.invoke: Invoke = invoke
        self.take_turn: TakeTurn | None = None
        # While a worker runs, this tells it that there is work.
        self.wake: Callable[[], None] | None = None

    def attach(self, instruments: Instruments) -> None:
        self.instruments, self.invoke, self.take_turn = instruments, instruments.invoke, instruments.take_turn

    def reads(self, what: Reading) -> None:
        if self.instruments:
            self.instruments.read(what)

    def recall(self, call: CallId) -> Outcome | None:
        data = self.storage.outcomes.get(call)
        return None if data is None else self.codec.read_outcome(call.ref, data)

    def remember(self, call: CallId, outcome: Outcome) -> None:
        self.storage.outcomes.put(call, self.codec.write_outcome(outcome))

    def provide(self, service: Service[Any], value: object) -> None:
        if not isinstance(service, Service):
            raise TypeError(f"Expected a Service as the key, not {service!r}.")
        service.check(value)
        self.services[service] = value

    def service(self, service: Service[T]) -> T:
        self.reads("service")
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


def _codec_for(wiring: Wiring, storage: Storage) -> Codec:
    if storage.keeps_objects:
        return (UpcastingCodec if wiring.versions.chains else PlainCodec)(wiring, storage.error, _call)
    # Imported on use, so that a program that stays in memory does not load cattrs.
    from bounda_core._codec.json_codec import JsonCodec

    return JsonCodec(wiring, storage.error, _call, storage.longest_key)


def _call(handler: Handler, *arguments: Any) -> Any:
    return unwrap(invoke(handler, None, arguments))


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
