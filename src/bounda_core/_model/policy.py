"""Stateless reactions."""

from collections.abc import Callable
from typing import overload

from attrs import frozen

from bounda_core._model.errors import DefinitionError
from bounda_core._model.part import check_name
from bounda_core._model.signatures import name_of


@frozen(eq=False, repr=False)
class Policy:
    name: str
    _function: Callable[..., object]

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"


@overload
def policy(handler: Callable[..., object], /, *, name: str | None = None) -> Policy: ...
@overload
def policy(*, name: str | None = None) -> Callable[[Callable[..., object]], Policy]: ...
def policy(
    handler: Callable[..., object] | None = None, /, *, name: str | None = None
) -> Policy | Callable[[Callable[..., object]], Policy]:
    """Declare `(event[, ctx])` as a reaction to events. Its name is the function's unless given."""

    def declare(handler: Callable[..., object]) -> Policy:
        if not callable(handler):
            raise DefinitionError(f"@policy takes a function, not {handler!r}. To name one, write @policy(name=...).")
        return Policy(name_of(handler) if name is None else check_name(name, "a policy"), handler)

    return declare if handler is None else declare(handler)
