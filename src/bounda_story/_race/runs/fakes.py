"""The state of a run that is outside its store: in its services, and in whatever its context values lead to."""

from collections.abc import Hashable
from enum import Enum
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from bounda_core._model.values.copies import SCALARS, frozen_fields, is_immutable
from bounda_core._testing.interceptors import Interceptor
from bounda_story._race.runs.run import Run
from bounda_story._story.failure import Problem
from bounda_story._story.fingerprint import Fingerprinter
from bounda_story._story.outside.proxies import Proxy
from bounda_story._story.runner import Runner
from bounda_story._story.shared_state import methods_of_enum
from bounda_story._story.story import Story

__tracebackhide__ = True

_CODE = (type, FunctionType, ModuleType, property, classmethod, staticmethod)


def _fingerprinter() -> Fingerprinter:
    return Fingerprinter(closures=True, shared=True, stop_at=(Story, Runner, Proxy, Interceptor))


def is_plain_data(value: Any) -> bool:
    """Whether it can neither change nor lead to anything that can."""
    cls: Any = type(value)
    if issubclass(cls, Enum):
        return not methods_of_enum(cls)
    if cls in SCALARS:
        return True
    if cls is tuple or cls is frozenset:
        return all(map(is_plain_data, value))
    names = frozen_fields(cls)
    return names is not None and _is_only_code(cls) and all(is_plain_data(getattr(value, name)) for name in names)


@lru_cache(maxsize=4096)
def _is_only_code(cls: type) -> bool:
    """Whether a class and all that its methods name hold no data."""
    fingerprinter = _fingerprinter()
    fingerprinter.of(cls)
    functions = [thing for thing in fingerprinter.mutables() if isinstance(thing, FunctionType)]
    captures = any(function.__closure__ or function.__defaults__ or vars(function) for function in functions)
    return not (fingerprinter.opaque or captures) and all(isinstance(held, _CODE) for held in fingerprinter.held())


def _live_parts(value: Any) -> list[object]:
    """What in a value can change, or lead to something that can. Of a frozen record, that may be only its class."""
    if is_plain_data(value):
        return []
    cls: Any = type(value)
    if cls is tuple:
        return [part for item in value for part in _live_parts(item)]
    names = frozen_fields(cls)
    if names is None or not all(is_immutable(getattr(value, name)) for name in names) or _has_extras(value, names):
        return [value]
    return [cls, *[part for name in names for part in _live_parts(getattr(value, name))]]


def _has_extras(value: object, names: tuple[str, ...]) -> bool:
    return bool(getattr(value, "__dict__", {}).keys() - names or getattr(value, "__pydantic_private__", None))


def _fakes(run: Run) -> list[tuple[str, object]]:
    """Each with what a message calls it."""
    fakes: list[tuple[str, object]] = []
    for service, provided in run.harness.services().items():
        fakes.append((f"the service {service.name}", provided))
    for service, stub in run.stage.boundary.stubs.current.items() if run.stage.boundary else ():
        fakes.append((f"the service {service.name}", (stub.target, stub.answers)))
    for context in (run.stage.context(), *[attempt.context or {} for attempt in run.plan.attempts]):
        # Plain data is left out, so that a generated id in a context is no difference between runs.
        fakes += [(f"the context value {key.name}", it) for key, value in context.items() for it in _live_parts(value)]
    return fakes


def has_fakes(run: Run) -> bool:
    return bool(_fakes(run))


def look_at_fakes(run: Run) -> tuple[Hashable, Fingerprinter]:
    fingerprinter = _fingerprinter()
    return fingerprinter.of(tuple([fake for _, fake in _fakes(run)])), fingerprinter


class _Part(NamedTuple):
    name: str
    state: Hashable


def _parts(run: Run) -> list[_Part]:
    parts = []
    for name, fake in _fakes(run):
        fingerprinter = _fingerprinter()
        whole = fingerprinter.of(fake)
        parts += [_Part(f"{name}, in {place}", state) for place, state in fingerprinter.places]
        parts.append(_Part(name, whole))
    return parts


class StartCheck:
    """Fails the race if `given` leaves the fakes in another state than it did for the first run."""

    def __init__(self) -> None:
        self._first: list[_Part] | None = None

    def see(self, run: Run) -> None:
        parts = _parts(run)
        if self._first is None:
            self._first = parts
        if parts != self._first:
            odd = [part for part in parts if part not in self._first] or [p for p in self._first if p not in parts]
            raise Problem(
                "the services differ at the start of two runs, so one run's checks could see another's doings",
                [f"what differs: {(odd or parts)[0].name}"],
                [
                    "build each fake afresh in given, and reset there what it keeps on its class or in a global",
                    "give it no random or changing value to start with",
                ],
            )
