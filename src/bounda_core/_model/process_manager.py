"""Reactions that remember."""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from bounda_core._model.errors import DefinitionError
from bounda_core._model.part import Part, check_factory
from bounda_core._model.recorded import Recorded

S = TypeVar("S")
P = ParamSpec("P")

KeyFunction = Callable[[Recorded], str]


class _Declare(Protocol[S]):
    def __call__(self, handler: Callable[Concatenate[S, P], S], /) -> Callable[Concatenate[S, P], S]: ...


class ProcessManager(Part, Generic[S]):
    """A workflow with a state for each key, which reacts to events until it completes."""

    def __init__(self, name: str, *, initial: Callable[[], S]) -> None:
        super().__init__(name)
        check_factory(initial, name)
        self._initial = initial
        self._handlers: list[tuple[Callable[..., Any], bool, KeyFunction | None]] = []

    @overload
    def on(self, handler: Callable[Concatenate[S, P], S], /) -> Callable[Concatenate[S, P], S]: ...
    @overload
    def on(self, /, *, starts: bool = True, key: KeyFunction | None = None) -> _Declare[S]: ...
    def on(self, handler: Any = None, /, *, starts: bool = True, key: KeyFunction | None = None) -> Any:
        """Declare `(state, event[, ctx])`, which returns the next state.

        `key` finds the instance, by default under the source's id. Only a handler with `starts` creates one.
        """
        if key is not None and not callable(key):
            raise DefinitionError(f"key= of {self._name} must be a function of the Recorded event, not {key!r}.")

        def declare(handler: Any) -> Any:
            self._check_open(handler)
            self._handlers.append((handler, starts, key))
            return handler

        return declare if handler is None else declare(handler)
