"""What every kind of class with fields has in common. `shapes.py` has the kinds, and is the one to import."""

import copy
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import bind, class_of, own_annotations, resolve_in_class, substitute


class Field(NamedTuple):
    name: str
    # What the constructor calls it, or None if the constructor does not take it.
    argument: str | None
    # As written, so perhaps text. `Shape.annotation` resolves it.
    declared: Any
    required: bool
    shown: bool = True
    compared: bool = True
    # Whether the constructor may convert what it is given.
    converts: bool = False
    # What makes its default, unless that is one fixed value.
    factory: Callable[..., Any] | None = None
    # Whether its converter is a class, so that it holds one of those, whatever its annotation says.
    casts: bool = False


class Shape(ABC):
    # Whether the fields are known by their order, as in a tuple.
    positional: ClassVar[bool] = False
    # For errors: what such a class is called, and how a frozen one is declared.
    noun: ClassVar[str]
    declaration: ClassVar[str]
    # The attribute that such a declaration puts in the class itself. A subclass that lacks it only inherits.
    mark: ClassVar[str]
    # Whether an instance may hold values under names that its class does not declare.
    is_open = False
    # Whether an instance has attributes besides its fields that may be assigned, even if it is frozen.
    has_private_attributes = False

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        self.fields = tuple(self._read_fields())
        self.names = tuple(field.name for field in self.fields)

    @staticmethod
    @abstractmethod
    def describes(cls: type) -> bool: ...

    @abstractmethod
    def _read_fields(self) -> Iterator[Field]: ...

    @property
    @abstractmethod
    def frozen(self) -> bool:
        """Whether an instance refuses assignment."""

    @property
    @abstractmethod
    def compares_by_fields(self) -> bool:
        """Whether two instances can only be `==` if each of their compared fields is."""

    @property
    def derives(self) -> bool:
        """Whether its constructor runs a hook of the user's, which may give an instance more than its fields."""
        return False

    @abstractmethod
    def default(self, name: str) -> Any:
        """What the constructor would give this field, before any converter. LookupError if only it can tell."""

    def values(self, instance: object) -> dict[str, Any]:
        """By name. A field that the constructor does not take may never have been set, and is then left out."""
        return {name: value for name in self.names if (value := getattr(instance, name, _UNSET)) is not _UNSET}

    def build(self, values: Mapping[str, Any]) -> Any:
        """A new instance, through its constructor, from values under the names of their fields."""
        if self._takes_its_names:
            return self.cls(**values)
        given = [field for field in self.fields if field.name in values]
        instance = self.cls(**{field.argument: values[field.name] for field in given if field.argument})
        for field in given:
            if not field.argument:
                object.__setattr__(instance, field.name, values[field.name])
        return instance

    def validate(self, values: Mapping[str, Any]) -> Any:
        """As `build`, from values of the kind that an instance holds, which its constructor may not take."""
        return self.build(values)

    def build_unchecked(self, values: Mapping[str, Any]) -> Any:
        """A new instance, past its constructor, from a value for every field."""
        instance = self._blank()
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        return instance

    def complete(self, values: Mapping[str, Any]) -> Any:
        """A new instance with defaults for the fields that `values` lacks, and with all that its class derives.

        No validator can refuse it. A hook may have changed the values.
        """
        try:
            return self.validate(values)
        except Exception:
            return self._with_defaults(values)

    def _with_defaults(self, values: Mapping[str, Any]) -> Any:
        instance = self.build_unchecked(values)
        for name in self.names:
            if name not in values:
                with suppress(LookupError):
                    object.__setattr__(instance, name, self.default(name))
        return instance

    def convert(self, name: str, values: Mapping[str, Any]) -> Any:
        """What the constructor would make of the value of this field."""
        return getattr(self.validate(values), name)

    def unset(self, instance: Any) -> list[str]:
        """The fields that were left to their defaults, if this kind of class remembers that."""
        return []

    def leave_unset(self, instance: Any, names: Iterable[str]) -> None:
        """Have a new instance remember that just these fields were left to their defaults."""
        return

    def _blank(self) -> Any:
        return self.cls.__new__(self.cls)

    @cached_property
    def _takes_its_names(self) -> bool:
        return all(field.argument == field.name for field in self.fields)

    def copy(self, instance: Any, values: Mapping[str, Any]) -> Any:
        """A copy with these values. No converter or validator runs again."""
        twin = copy.copy(instance)
        if twin is not instance:
            for name, value in values.items():
                object.__setattr__(twin, name, value)
        return twin

    def annotation(self, field: Field, of: Any = None) -> Any:
        """The field's type. `of` is the annotation of the instance, whose arguments fill in a generic class."""
        owner = self._declarer_of(field.name)
        try:
            resolved = resolve_in_class(field.declared, owner)
        except Exception as error:
            raise DefinitionError(
                f"The annotation of {self.cls.__name__}.{field.name} cannot be resolved: {error}. "
                "Define or import those names at the top level of its module, outside TYPE_CHECKING."
            ) from None
        return substitute(resolved, {**_type_arguments(of or self.cls, owner), typing.Self: of or self.cls})

    def with_metadata(self, name: str) -> Any:
        """The annotation of a field, with each `Annotated` left in it. It raises whatever resolving that does."""
        owner = self._declarer_of(name)
        resolved = resolve_in_class(self.fields[self.names.index(name)].declared, owner, with_metadata=True)
        return substitute(resolved, _type_arguments(self.cls, owner))

    def _declarer_of(self, name: str) -> type:
        owner: type = next((base for base in self.cls.__mro__ if name in own_annotations(base)), self.cls)
        return owner


_UNSET = object()


def _type_arguments(annotation: Any, owner: type) -> dict[Any, Any]:
    """What the type parameters of `owner` stand for, in an annotation of that class or of one derived from it."""
    cls = class_of(annotation)
    bound = bind(getattr(cls, "__parameters__", ()), typing.get_args(annotation))
    if cls is not owner:
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            if owner in getattr(class_of(base), "__mro__", ()):
                return _type_arguments(substitute(base, bound), owner)
    return bound
