"""Stateless reactions."""

from collections.abc import Callable
from typing import Any, overload

from attrs import frozen

from bounda_core._model.errors import DefinitionError
from bounda_core._model.part import check_name
from bounda_core._model.retry import Retry, check_retry_and_lane
from bounda_core._model.signatures import name_of


@frozen(eq=False, repr=False)
class Policy:
    name: str
    function: Callable[..., object]
    retry: Retry | None
    lane: str | None

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"


@overload
def policy(
    handler: Callable[..., object], /, *, name: str | None = None, retry: Retry | None = None, lane: str | None = None
) -> Policy: ...
@overload
def policy(
    *, name: str | None = None, retry: Retry | None = None, lane: str | None = None
) -> Callable[[Callable[..., object]], Policy]: ...
def policy(
    handler: Any = None, /, *, name: str | None = None, retry: Retry | None = None, lane: str | None = None
) -> Policy | Callable[[Callable[..., object]], Policy]:
    """Declare `(event[, ctx])` as a reaction to events. Its name is the function's unless given.

    With `retry`, a delivery that fails is set aside rather than blocking the other policies. A policy with a `lane`
    runs beside those of other lanes, and delays none of them.
    """

    def declare(handler: Callable[..., object]) -> Policy:
        if not callable(handler):
            raise DefinitionError(f"@policy takes a function, not {handler!r}. To name one, write @policy(name=...).")
        chosen = name_of(handler) if name is None else check_name(name, "a policy")
        check_retry_and_lane(chosen, retry, lane)
        return Policy(chosen, handler, retry, lane)

    return declare if handler is None else declare(handler)
