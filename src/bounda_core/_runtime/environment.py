"""What every part of a running app shares."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from bounda_core._codec.codec import Codec, KnownCalls
from bounda_core._codec.versioned import VersionedCodec
from bounda_core._model.declarations.context import Service
from bounda_core._model.errors import NotProvided
from bounda_core._model.values.times import Clock
from bounda_core._model.wiring.handlers import Handler
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.event_loop import EventLoop
from bounda_core._runtime.facts import Fact, Observer, Reading
from bounda_core._runtime.forgetting.subjects import Subjects
from bounda_core._runtime.invocation import Invoke, invoke, unwrap
from bounda_core._runtime.log_filter import make_harmless
from bounda_core._stores.protocol import Storage, Store, open_store

if TYPE_CHECKING:
    from bounda_core._runtime.releases.deploys import Deploys
    from bounda_core._runtime.releases.keys import KeySamples
    from bounda_core._runtime.telemetry.spans import Telemetry

T = TypeVar("T")

log = logging.getLogger("bounda_core")
log.addFilter(make_harmless)

# While the command line imports the user's module, this lists the writes that the module's apps have left undone.
withheld_writes: ContextVar[list[str] | None] = ContextVar("withheld_writes", default=None)

TELEMETRY_SDK = "opentelemetry.sdk"

make_call = methodcaller("make")


class TakeTurn(Protocol):
    def __call__(self, turn: Callable[[], T], /) -> T: ...


class Environment:
    def __init__(self, wiring: Wiring, store: Store, clock: Clock) -> None:
        self.wiring = wiring
        self.store = store
        self.storage = open_store(store)
        self.codec = _codec_for(wiring, self.storage)
        self.subjects = Subjects(wiring, self.storage, self.codec)
        # Even with no marks of its own, it may share a SQL store with a release that has some.
        self.may_forget = bool(wiring.marked) or not self.storage.keeps_objects
        file_outcome = self.subjects.file_outcome if self.may_forget else None
        self.known_calls = KnownCalls(self.storage.outcomes, self.codec, file_outcome)
        self.clock = clock
        # None for a store that no other release can open.
        self.deploys: Deploys | None = None
        self.key_samples: KeySamples | None = None
        self.services: dict[Service[Any], object] = {}
        self.event_loop = EventLoop()
        self.log = log
        self.observers: list[Observer] = []
        # The three points at which a test's interceptors step in: the runtime calls a function of the user's, a
        # reaction makes a call, and an event goes to the reactions of one cursor.
        self.invoke: Invoke = invoke
        self.perform: Callable[[Any], Any] = make_call
        self.take_turn: TakeTurn | None = None
        # Set once the program has an OpenTelemetry SDK. A story's app never looks for one.
        self.telemetry: Telemetry | None = None
        self.may_be_traced = True
        # While a worker runs, this tells it that there is work.
        self.wake: Callable[[], None] | None = None
        # Why the dispatcher cannot be run just now, if it cannot.
        self.dispatch_refused: str | None = None
        # Whether a cursor may be put back before events that it has had, as by a story's `redeliver`.
        self.may_redeliver = False
        # Whether an event may be older than the one before it. A search uses one store for runs at different times.
        self.may_go_back_in_time = False
        # If set, it takes the place of each new event's random salt, so that a test's keys are the same in every run.
        self.fixed_salt: str | None = None
        # Kept for the app's life, so that it also holds in a thread that the module starts. A store in memory shares
        # nothing, so a write to it does no harm.
        self._withheld = None if self.storage.keeps_objects else withheld_writes.get()

    def withholds(self, verb: str) -> bool:
        """Whether a write that the user's code asks for must be left undone, since an operator only came to look."""
        if self._withheld is None:
            return False
        self._withheld.append(verb)
        return True

    def look_for_telemetry(self) -> None:
        """Call it before each piece of work once TELEMETRY_SDK is imported, since that may be set up at any time."""
        if self.telemetry is None and self.may_be_traced:
            _telemetry_starter()(self)

    def tell(self, fact: Fact) -> None:
        for observer in self.observers:
            observer.note(fact)

    def reads(self, what: Reading) -> None:
        for observer in self.observers:
            observer.read(what)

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
        return (VersionedCodec if wiring.versions.chains else Codec)(wiring, storage.error, _call)
    # Imported on use, so that a program that stays in memory does not load cattrs.
    from bounda_core._codec.json_codec import JsonCodec

    return JsonCodec(wiring, storage.error, _call, storage.longest_key, storage.max_size)


@cache
def _telemetry_starter() -> Callable[[Environment], None]:
    # Imported on use, since OpenTelemetry is an extra.
    from bounda_core._runtime.telemetry.spans import start_if_set_up

    return start_if_set_up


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
