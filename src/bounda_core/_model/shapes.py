"""The one description of a class with fields, for all that stores, reads, compares, copies or shows a value.

To support another kind of class, derive from `Shape` and add that to `_KINDS`.
"""

import copy
import dataclasses
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import attrs
from typing_inspection import typing_objects

from bounda_core._model.annotations import bind, class_of, own_annotations, resolve_in_class, substitute
from bounda_core._model.errors import DefinitionError


class Field(NamedTuple):
    name: str
    # What the constructor calls it, or None if the constructor does not take it.
    argument: str | None
    # As written, so perhaps text. `Shape.annotation` resolves it.
    declared: Any
    required: bool
    shown: bool = True
    compared: bool = True
    # Whether the constructor converts what it is given.
    converts: bool = False


class Shape(ABC):
    # Whether the fields are known by their order, as in a tuple.
    positional: ClassVar[bool] = False
    # For errors: what such a class is called, and how a frozen one is declared.
    noun: ClassVar[str]
    declaration: ClassVar[str]
    # The attribute that such a declaration puts in the class itself. A subclass that lacks it only inherits.
    mark: ClassVar[str]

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
        owner = next((base for base in self.cls.__mro__ if field.name in own_annotations(base)), self.cls)
        try:
            resolved = resolve_in_class(field.declared, owner)
        except Exception as error:
            raise DefinitionError(
                f"The annotation of {self.cls.__name__}.{field.name} cannot be resolved: {error}. "
                "Define or import those names at the top level of its module, outside TYPE_CHECKING."
            ) from None
        return substitute(resolved, {**_type_arguments(of or self.cls, owner), typing.Self: of or self.cls})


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


def _declared(annotation: Any, default: object, has_default: bool) -> Any:
    """A bare `Final` has the type of its default."""
    if typing_objects.is_final(annotation) and has_default:
        return type(default)
    return Any if annotation is None else annotation


class AttrsShape(Shape):
    noun, declaration, mark = "an attrs class", "@attrs.frozen", "__attrs_attrs__"

    @staticmethod
    def describes(cls: type) -> bool:
        return attrs.has(cls)

    def _read_fields(self) -> Iterator[Field]:
        for field in attrs.fields(self.cls):
            no_default = field.default is attrs.NOTHING
            yield Field(
                field.name,
                field.alias if field.init else None,
                _declared(field.type, field.default, not no_default and type(field.default) is not attrs.Factory),
                required=field.init and no_default,
                shown=bool(field.repr),
                compared=bool(field.eq),
                converts=field.converter is not None,
            )

    def default(self, name: str) -> Any:
        default: Any = attrs.fields_dict(self.cls)[name].default
        if default is attrs.NOTHING or (type(default) is attrs.Factory and default.takes_self):
            raise LookupError(name)
        return default.factory() if type(default) is attrs.Factory else default

    @cached_property
    def frozen(self) -> bool:
        try:
            self.cls.__setattr__(self.cls.__new__(self.cls), "probe", None)
        except (AttributeError, TypeError) as refusal:
            return isinstance(refusal, attrs.exceptions.FrozenInstanceError)
        return False


class DataclassShape(Shape):
    noun, declaration, mark = "a dataclass", "@dataclass(frozen=True)", "__dataclass_fields__"

    @staticmethod
    def describes(cls: type) -> bool:
        return dataclasses.is_dataclass(cls)

    def _read_fields(self) -> Iterator[Field]:
        for field in dataclasses.fields(self.cls):
            no_default = field.default is dataclasses.MISSING
            yield Field(
                field.name,
                field.name if field.init else None,
                _declared(field.type, field.default, not no_default),
                required=field.init and no_default and field.default_factory is dataclasses.MISSING,
                shown=field.repr,
                compared=field.compare,
            )

    def default(self, name: str) -> Any:
        [field] = [field for field in dataclasses.fields(self.cls) if field.name == name]
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
        if field.default is dataclasses.MISSING:
            raise LookupError(name)
        return field.default

    @property
    def frozen(self) -> bool:
        return bool(self.cls.__dataclass_params__.frozen)


class NamedTupleShape(Shape):
    noun, declaration, mark = "a named tuple", "typing.NamedTuple", "_field_defaults"
    positional = True

    @staticmethod
    def describes(cls: type) -> bool:
        return typing_objects.is_namedtuple(cls) and hasattr(cls, "_field_defaults")

    def _read_fields(self) -> Iterator[Field]:
        declared = {name: it for base in reversed(self.cls.__mro__) for name, it in own_annotations(base).items()}
        for name in self.cls._fields:
            yield Field(name, name, declared.get(name, Any), required=name not in self.cls._field_defaults)

    def default(self, name: str) -> Any:
        return self.cls._field_defaults[name]

    @property
    def frozen(self) -> bool:
        return True

    def copy(self, instance: Any, values: Mapping[str, Any]) -> Any:
        return instance._replace(**values)


_KINDS: tuple[type[Shape], ...] = (AttrsShape, DataclassShape, NamedTupleShape)


def _shape_of(cls: type) -> Shape | None:
    return next((kind(cls) for kind in _KINDS if kind.describes(cls)), None)


def _field_names(cls: type) -> tuple[str, ...] | None:
    shape = shape_of(cls)
    return shape.names if shape else None


# Both give None for a class that has no fields in this sense.
shape_of: Callable[[type], Shape | None] = lru_cache(maxsize=4096)(_shape_of)
field_names: Callable[[type], tuple[str, ...] | None] = lru_cache(maxsize=4096)(_field_names)


def declared_as(cls: type) -> type[Shape] | None:
    """How this very class was declared, whatever it inherits."""
    return next((kind for kind in _KINDS if kind.mark in vars(cls)), None)


def shape_in(annotation: Any) -> Shape | None:
    """The shape of the class that an annotation names, as `Box[int]` names `Box`."""
    cls = class_of(annotation)
    return shape_of(cls) if isinstance(cls, type) else None


def fields_of(value: object) -> dict[str, Any]:
    shape = shape_of(value.__class__)
    return shape.values(value) if shape else {}


def is_frozen(cls: type) -> bool:
    shape = shape_of(cls)
    return shape is not None and shape.frozen
