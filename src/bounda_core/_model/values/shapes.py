"""The one description of a class with fields, for all that stores, reads, compares, copies or shows a value.

To support another kind of class, derive from `Shape` and add that to `_KINDS`. A class that a domain has in its `types`
is stored, and read from a cell, as a whole: ask `Types.find` before asking for its shape.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import attrs
from typing_inspection import typing_objects

from bounda_core._model.values.annotations import class_of, own_annotations
from bounda_core._model.values.fields import Field as Field
from bounda_core._model.values.fields import Shape as Shape
from bounda_core._model.values.pydantic_models import PydanticShape


def _declared(annotation: Any, default: object, has_default: bool) -> Any:
    """A bare `Final` has the type of its default."""
    if typing_objects.is_final(annotation) and has_default:
        return type(default)
    return Any if annotation is None else annotation


class AttrsShape(Shape):
    noun = "an attrs class"
    declaration = "@attrs.frozen"
    mark = "__attrs_attrs__"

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
                factory=field.default.factory if type(field.default) is attrs.Factory else None,
                casts=isinstance(field.converter, type),
            )

    def default(self, name: str) -> Any:
        default: Any = attrs.fields_dict(self.cls)[name].default
        if default is attrs.NOTHING or (type(default) is attrs.Factory and default.takes_self):
            raise LookupError(name)
        return default.factory() if type(default) is attrs.Factory else default

    @cached_property
    def derives(self) -> bool:
        return hasattr(self.cls, "__attrs_post_init__") or self._has_own_constructor

    @cached_property
    def _has_own_constructor(self) -> bool:
        return hasattr(self.cls, "__attrs_init__") or hasattr(self.cls, "__attrs_pre_init__")

    def complete(self, values: Mapping[str, Any]) -> Any:
        if self._has_own_constructor:
            return super().complete(values)
        # Step by step, since the constructor would convert the values again, and derive the rest from those.
        instance = self._with_defaults(values)
        if self.derives:
            with suppress(Exception):
                instance.__attrs_post_init__()
        return instance

    def _with_defaults(self, values: Mapping[str, Any]) -> Any:
        instance = self.build_unchecked(values)
        for field in attrs.fields(self.cls):
            default = field.default
            if field.name not in values and default is not attrs.NOTHING:
                if type(default) is attrs.Factory:
                    default = default.factory(instance) if default.takes_self else default.factory()
                object.__setattr__(instance, field.name, _converted(default, field, instance))
        return instance

    def convert(self, name: str, values: Mapping[str, Any]) -> Any:
        return _converted(values[name], attrs.fields_dict(self.cls)[name], self.build_unchecked(values))

    def _blank(self) -> Any:
        instance = self.cls.__new__(self.cls)
        if self._caches_its_hash:
            object.__setattr__(instance, _CACHED_HASH, None)
        return instance

    @cached_property
    def _caches_its_hash(self) -> bool:
        code = getattr(self.cls.__hash__, "__code__", None)
        return code is not None and _CACHED_HASH in code.co_names

    @cached_property
    def frozen(self) -> bool:
        try:
            self.cls.__setattr__(self.cls.__new__(self.cls), "probe", None)
        except (AttributeError, TypeError) as refusal:
            return isinstance(refusal, attrs.exceptions.FrozenInstanceError)
        return False

    @cached_property
    def compares_by_fields(self) -> bool:
        return _has_generated_equality(self.cls) and not any(field.eq_key for field in attrs.fields(self.cls))


# With cache_hash=True, the constructor sets this attribute and `__hash__` reads it.
_CACHED_HASH = "_attrs_cached_hash"


def _converted(value: Any, field: Any, instance: Any) -> Any:
    converter = field.converter
    if converter is None:
        return value
    if not hasattr(converter, "takes_field"):
        return converter(value)
    return converter.converter(value, *[instance] * converter.takes_self, *[field] * converter.takes_field)


def _has_generated_equality(cls: Any) -> bool:
    """Neither attrs nor dataclasses says so, but what they generate is compiled from text of their own."""
    code = getattr(cls.__eq__, "__code__", None)
    is_generated = code is not None and code.co_filename.startswith(("<attrs generated", "<string>"))
    # One that is inherited knows nothing of the fields that were added since.
    return is_generated and "__eq__" in vars(cls)


class DataclassShape(Shape):
    noun = "a dataclass"
    declaration = "@dataclass(frozen=True)"
    mark = "__dataclass_fields__"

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
                converts=self.derives or hasattr(self.cls, "__pydantic_validator__"),
                factory=None if field.default_factory is dataclasses.MISSING else field.default_factory,
            )

    def default(self, name: str) -> Any:
        [field] = [field for field in dataclasses.fields(self.cls) if field.name == name]
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
        if field.default is dataclasses.MISSING:
            raise LookupError(name)
        return field.default

    @cached_property
    def derives(self) -> bool:
        code = getattr(self.cls.__init__, "__code__", None)
        # pydantic puts a constructor of its own on its dataclasses, which only validates.
        is_generated = code is not None and (
            code.co_filename == "<string>" or "__pydantic_validator__" in code.co_names
        )
        return hasattr(self.cls, "__post_init__") or not is_generated

    @property
    def frozen(self) -> bool:
        return bool(self.cls.__dataclass_params__.frozen)

    @cached_property
    def compares_by_fields(self) -> bool:
        return _has_generated_equality(self.cls)


class NamedTupleShape(Shape):
    noun = "a named tuple"
    declaration = "typing.NamedTuple"
    mark = "_field_defaults"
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

    @property
    def compares_by_fields(self) -> bool:
        return self.cls.__eq__ is tuple.__eq__

    def build_unchecked(self, values: Mapping[str, Any]) -> Any:
        return tuple.__new__(self.cls, [values[name] for name in self.names])

    def complete(self, values: Mapping[str, Any]) -> Any:
        return self.build_unchecked({**self.cls._field_defaults, **values})

    def copy(self, instance: Any, values: Mapping[str, Any]) -> Any:
        twin = instance._replace(**values)
        if hasattr(instance, "__dict__"):
            vars(twin).update(vars(instance))
        return twin


_KINDS: tuple[type[Shape], ...] = (AttrsShape, DataclassShape, NamedTupleShape, PydanticShape)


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
