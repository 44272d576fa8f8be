"""Reactions that remember."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from bounda_core._model.errors import DefinitionError
from bounda_core._model.part import Part, check_factory
from bounda_core._model.recorded import Recorded
from bounda_core._model.retry import Retry, check_retry_and_lane

S = TypeVar("S")
P = ParamSpec("P")

KeyFunction = Callable[[Recorded], str | Sequence[str] | None]


class _Declare(Protocol[S]):
    def __call__(self, handler: Callable[Concatenate[S, P], S], /) -> Callable[Concatenate[S, P], S]: ...


class DeclaredProcess(NamedTuple):
    initial: Callable[[], Any]
    retry: Retry | None
    lane: str | None
    # Each handler, whether it starts an instance, and its key function.
    handlers: list[tuple[Callable[..., Any], bool, KeyFunction | None]]


class ProcessManager(Part, Generic[S]):
    """A workflow with a state for each key, which reacts to events until it completes.

    `retry` and `lane` are as for a policy.
    """

    def __init__(
        self, name: str, *, initial: Callable[[], S], retry: Retry | None = None, lane: str | None = None
    ) -> None:
        super().__init__(name)
        check_factory(initial, name)
        check_retry_and_lane(name, retry, lane)
        self.declared = DeclaredProcess(initial, retry, lane, [])

    @overload
    def on(self, handler: Callable[Concatenate[S, P], S], /) -> Callable[Concatenate[S, P], S]: ...
    @overload
    def on(self, /, *, starts: bool = True, key: KeyFunction | None = None) -> _Declare[S]: ...
    def on(self, handler: Any = None, /, *, starts: bool = True, key: KeyFunction | None = None) -> Any:
        """Declare `(state, event[, ctx])`, which returns the next state.

        `key` finds the instance, by default under the source's id. It may give several keys, or None to pass the
        event over. Only a handler with `starts` creates an instance.
        """
        if key is not None and not callable(key):
            raise DefinitionError(f"key= of {self.name} must be a function of the Recorded event, not {key!r}.")

        def declare(handler: Any) -> Any:
            self._check_open(handler)
            self.declared.handlers.append((handler, starts, key))
            return handler

        return declare if handler is None else declare(handler)
