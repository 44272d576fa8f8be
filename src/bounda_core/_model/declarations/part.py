"""What the declared parts of a domain have in common."""

from collections.abc import Callable

from bounda_core._model.declarations.signatures import check_not_async, name_of
from bounda_core._model.errors import DefinitionError


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise DefinitionError(f"The name of {what} must be text that is not empty, not {name!r}.")
    return name


def check_factory(initial: object, owner: str) -> None:
    if not callable(initial):
        raise DefinitionError(
            f"{owner} was given initial={initial!r}, which every instance would share. "
            f"Pass a class or a function that makes the state: initial={type(initial).__name__}."
        )
    check_not_async(initial, f"The initial= of {owner}")


class Part:
    """A named part that collects handlers until a domain takes it."""

    def __init__(self, name: str) -> None:
        self._name = check_name(name, f"each {type(self).__name__}")
        self._taken_by: str | None = None

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    def seal(self, domain: str) -> None:
        """A domain has taken this part, so a handler that is added from now on would never run."""
        self._taken_by = domain

    def _check_open(self, handler: Callable[..., object]) -> None:
        if self._taken_by is not None:
            raise DefinitionError(
                f"{name_of(handler)} was added to {self._name} after the domain {self._taken_by} took it, so it "
                "would never run. Declare or import every handler before Domain(...)."
            )
