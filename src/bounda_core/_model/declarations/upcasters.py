"""Upcasters, and the versions that they give to classes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from attrs import frozen

from bounda_core._model.declarations.signatures import Signature, name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.handlers import Handler

T = TypeVar("T")


@frozen(eq=False, repr=False)
class Upcaster(Handler):
    """Takes the fields of one version of a class, and gives those of the next."""

    name: str
    cls: type
    version: int
    # What the class was called at that version, if it was renamed just after.
    was: str | None

    def __repr__(self) -> str:
        return f"Upcaster({self.name!r})"

    def __call__(self, data: Any) -> Any:
        return self.function(data)


def upcast(cls: type, /, *, version: int, name: str | None = None) -> Callable[[Callable[[Any], Any]], Upcaster]:
    """Declare `(data)`, which takes the stored fields of this version of the class and returns those of the next.

    `name` is what the class was called up to that version, if it has been renamed.
    """
    if not isinstance(cls, type):
        raise DefinitionError(f"@upcast takes a class, not {brief(cls)}. Write @upcast(SomeEvent, version=1).")
    if type(version) is not int or version < 1:
        raise DefinitionError(
            f"An upcaster of {cls.__name__} has version={brief(version)}. It is the version that it reads, from 1."
        )
    if name is not None and not (isinstance(name, str) and name.strip() and "@" not in name):
        raise DefinitionError(f"An upcaster of {cls.__name__} has name={brief(name)}. Give the old name, in quotes.")

    def declare(function: Callable[[Any], Any]) -> Upcaster:
        if isinstance(function, Upcaster):
            raise DefinitionError(
                f"{function.name} has two @upcast above it, and the inner one would be lost. "
                f"Write a function for {cls.__name__} that calls {function.name}(data)."
            )
        label = f"{name_of(function)} (the upcaster of {cls.__name__} from version {version})"
        Signature(function, label, "data")
        return Upcaster(function, label, name_of(function), cls, version, name)

    return declare


def stored_name(name: str, version: int) -> str:
    # This is part of the file format. Version 1 has no mark, since that is all that format 1 holds.
    return name if version == 1 else f"{name}@{version}"


def name_and_version(stored: str) -> tuple[str, int]:
    name, _, version = stored.partition("@")
    return name, int(version or 1)


class Versions:
    def __init__(self, upcasters: Sequence[Upcaster]) -> None:
        found: dict[type, list[Upcaster]] = {}
        for upcaster in sorted(upcasters, key=lambda upcaster: upcaster.version):
            chain = found.setdefault(upcaster.cls, [])
            _check_is_next(upcaster, chain)
            chain.append(upcaster)
        # For each class that has any, its upcasters from version 1 on.
        self.chains = {cls: tuple(chain) for cls, chain in found.items()}
        self._current = {cls: self.stored_names(cls)[-1] for cls in self.chains}

    def of(self, cls: type) -> int:
        return len(self.chains.get(cls, ())) + 1

    def name_of(self, cls: type) -> str:
        """What it is stored as now."""
        return self._current.get(cls) or cls.__name__

    def stored_names(self, cls: type) -> list[str]:
        """One for each version, from 1. A version whose upcaster gives no name had that of the next."""
        names = [cls.__name__]
        for upcaster in reversed(self.chains.get(cls, ())):
            names.append(upcaster.was or names[-1])
        return [stored_name(name, version) for version, name in enumerate(reversed(names), 1)]

    def by_stored_name(self, classes: Iterable[type[T]]) -> dict[str, type[T]]:
        return {name: cls for cls in classes for name in self.stored_names(cls)}

    def check_distinct(self, classes: Iterable[Any]) -> None:
        owners: dict[str, type] = {}
        for cls in classes:
            for stored in self.stored_names(cls) if isinstance(cls, type) else ():
                other = owners.setdefault(stored, cls)
                if other is not cls and (cls in self.chains or other in self.chains):
                    name, version = name_and_version(stored)
                    raise DefinitionError(
                        f"What is stored as version {version} of {name} could be read as {other.__name__} or as "
                        f"{cls.__name__}. An old name stays taken: give the newer class another."
                    )


def _check_is_next(upcaster: Upcaster, chain: list[Upcaster]) -> None:
    name = upcaster.cls.__name__
    wanted = len(chain) + 1
    if upcaster.version < wanted:
        raise DefinitionError(
            f"{name} has two upcasters from version {upcaster.version}, {chain[-1].name} and {upcaster.name}. "
            "List each once, and give a new one the next version."
        )
    if upcaster.version > wanted:
        raise DefinitionError(
            f"{name} has an upcaster from version {upcaster.version}, {upcaster.name}, but none from version {wanted}, "
            f"so what is stored as that could not be read. Add one with version={wanted} to upcasters=."
        )
