"""pydantic's models and its own types. It is no dependency, so it is only looked at once the user has imported it."""

import json
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from enum import Enum
from functools import cached_property
from typing import Any

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.annotations import class_of, is_union, underlying, unwrap
from bounda_core._model.values.fields import Field, Shape

# At run time these are classes of their own, though a field of theirs holds a value of the plain type.
_MARKERS: dict[str, Any] = {
    **dict.fromkeys(("AwareDatetime", "NaiveDatetime", "PastDatetime", "FutureDatetime"), datetime),
    **dict.fromkeys(("PastDate", "FutureDate"), date),
    "EmailStr": str,
    "Json": Any,
}
# A field with one of these takes encoded text, and holds what that decodes to.
_ENCODINGS = ("Json", "EncodedBytes", "EncodedStr")
_SECRETS = ("Secret", "SecretStr", "SecretBytes")


class PydanticShape(Shape):
    noun = "a pydantic model"
    declaration = "model_config = ConfigDict(frozen=True)"
    mark = "__pydantic_complete__"

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self.is_open = cls.model_config.get("extra") == "allow"
        self.has_private_attributes = bool(cls.__private_attributes__)

    @staticmethod
    def describes(cls: type) -> bool:
        main = sys.modules.get("pydantic.main")
        return main is not None and issubclass(cls, main.BaseModel) and hasattr(cls, "__pydantic_complete__")

    def _read_fields(self) -> Iterator[Field]:
        by_alias = self.cls.model_config.get("validate_by_alias", True)
        for name, field in self.cls.model_fields.items():
            aliases = getattr(field.validation_alias, "choices", [field.validation_alias]) if by_alias else ()
            argument = next((alias for alias in aliases if isinstance(alias, str)), name)
            required = field.is_required()
            factory = field.default_factory
            converts = self._has_a_validator(name, field)
            yield Field(name, argument, field.annotation, required, field.repr, converts=converts, factory=factory)

    def _has_a_validator(self, name: str, field: Any) -> bool:
        validators = self.cls.__pydantic_decorators__.field_validators.values()
        if any({name, "*"}.intersection(validator.info.fields) for validator in validators):
            return True
        # Most type variables are stored as Any, and only pydantic looks at their bounds.
        return any(hasattr(item, "func") for item in field.metadata) or isinstance(field.annotation, typing.TypeVar)

    @property
    def frozen(self) -> bool:
        return bool(self.cls.model_config.get("frozen"))

    @property
    def compares_by_fields(self) -> bool:
        return self.cls.__eq__ is sys.modules["pydantic.main"].BaseModel.__eq__

    @property
    def derives(self) -> bool:
        return bool(self.cls.__pydantic_post_init__)

    def default(self, name: str) -> Any:
        field = self.cls.model_fields[name]
        if field.is_required() or field.default_factory_takes_validated_data:
            raise LookupError(name)
        return field.get_default(call_default_factory=True)

    def build(self, values: Mapping[str, Any]) -> Any:
        # Values are stored under the names of their fields, so that an alias may change freely.
        # A strict model that keeps the values of enums would refuse those very values.
        strict = False if self.cls.model_config.get("use_enum_values") else None
        if self._has_aliases or strict is False:
            return self.cls.model_validate(dict(values), strict=strict, by_alias=False, by_name=True)
        return self.cls(**values)

    @cached_property
    def _has_aliases(self) -> bool:
        return any(field.validation_alias is not None for field in self.cls.model_fields.values())

    def validate(self, values: Mapping[str, Any]) -> Any:
        encoders = self._encoders
        encoded = {name: encoders[name].dump_python(values[name], round_trip=True) for name in encoders.keys() & values}
        return self.build({**values, **encoded})

    @cached_property
    def _encoders(self) -> dict[str, Any]:
        annotations = {name: field.rebuild_annotation() for name, field in self.cls.model_fields.items()}
        adapter = sys.modules["pydantic"].TypeAdapter
        return {name: adapter(it) for name, it in annotations.items() if _mentions(it, _ENCODINGS)}

    def build_unchecked(self, values: Mapping[str, Any]) -> Any:
        # `model_construct` would take a name for another field's alias, and call the user's `model_post_init`.
        instance = self.cls.__new__(self.cls)
        object.__setattr__(instance, "__dict__", {name: values[name] for name in self.names if name in values})
        object.__setattr__(instance, "__pydantic_fields_set__", set(values))
        if not self.cls.__pydantic_root_model__:
            object.__setattr__(instance, "__pydantic_extra__", {} if self.is_open else None)
            object.__setattr__(instance, "__pydantic_private__", None)
        return instance

    def complete(self, values: Mapping[str, Any]) -> Any:
        # Only validation gives a default its final form, or fills a private attribute that a validator sets.
        if self.has_private_attributes or not self._validated_defaults <= values.keys():
            return super().complete(values)
        return self._with_defaults(values)

    @cached_property
    def _validated_defaults(self) -> set[str]:
        always = self.cls.model_config.get("validate_default")
        return {name for name, field in self.cls.model_fields.items() if always or field.validate_default}

    def _with_defaults(self, values: Mapping[str, Any]) -> Any:
        filled: dict[str, Any] = {}
        for name, field in self.cls.model_fields.items():
            is_given = name in values
            filled[name] = (
                values[name] if is_given else field.get_default(call_default_factory=True, validated_data=filled)
            )
        instance = self.build_unchecked(filled)
        if self.derives:
            with suppress(Exception):
                instance.model_post_init(None)
        return instance

    def unset(self, instance: Any) -> list[str]:
        given = instance.__pydantic_fields_set__
        return [name for name in self.names if name not in given]

    def leave_unset(self, instance: Any, names: Iterable[str]) -> None:
        object.__setattr__(instance, "__pydantic_fields_set__", set(self.names).difference(names))

    def annotation(self, field: Field, of: Any = None) -> Any:
        try:
            self.cls.model_rebuild()  # It does nothing unless a name was undefined when the class was made.
        except NameError as error:
            raise DefinitionError(
                f"The annotations of {self.cls.__name__} cannot be resolved: {str(error).splitlines()[0]}. "
                "Define or import those names at the top level of its module, outside TYPE_CHECKING."
            ) from None
        return self._as_held(self.cls.model_fields[field.name].annotation)

    def with_metadata(self, name: str) -> Any:
        # Another field's undefined name must not hide this one's metadata.
        self.cls.model_rebuild(raise_errors=False)
        return self.cls.model_fields[name].rebuild_annotation()

    def _as_held(self, annotation: Any) -> Any:
        """The type of what the field holds once pydantic has validated it."""
        # What pydantic leaves in a generic model that holds itself.
        if type(annotation).__name__ == "PydanticRecursiveRef":
            return self.cls
        plain = unwrap(annotation)
        # pydantic makes an instance of the bound, where a bare type variable would be read as plain JSON.
        if isinstance(plain, typing.TypeVar) and isinstance(plain.__bound__, type) and self.describes(plain.__bound__):
            return plain.__bound__ if underlying(plain) is Any else annotation
        if isinstance(plain, type):
            if issubclass(plain, Enum) and self.cls.model_config.get("use_enum_values"):
                return typing.Literal[tuple(member.value for member in plain)]
            return _MARKERS.get(plain.__name__, annotation) if plain.__module__.startswith("pydantic.") else annotation
        arguments = typing.get_args(plain)
        # An alias may hold itself, so only what is spelled out is entered.
        if class_of(annotation) not in (class_of(plain), typing.Annotated) or class_of(plain) is typing.Literal:
            return annotation
        if (held := tuple(map(self._as_held, arguments))) == arguments:
            return annotation
        generic: Any = typing.Union if is_union(plain) else class_of(plain)
        return generic[held]


def _mentions(annotation: Any, names: tuple[str, ...]) -> bool:
    """Whether one of these classes of pydantic's is anywhere in the annotation, as a type or as metadata."""
    cls = class_of(annotation)
    bases = (cls if isinstance(cls, type) else type(cls)).__mro__
    if any(base.__name__ in names and base.__module__ == "pydantic.types" for base in bases):
        return True
    return any(_mentions(argument, names) for argument in typing.get_args(annotation))


def is_only_an_annotation(cls: type) -> bool:
    """As IPvAnyAddress is, whose values are of the classes in `ipaddress`."""
    return cls.__module__ == "pydantic.networks" and cls.__name__.startswith("IPvAny")


def names_a_secret(annotation: Any) -> bool:
    """As `SecretStr` and `list[SecretStr] | None` do."""
    return _mentions(annotation, _SECRETS)


def pydantic_functions(cls: type) -> tuple[Callable[[Any], Any], Callable[[Any], Any]] | None:
    """To JSON and back, for a class that tells pydantic how, as its URLs do."""
    if not hasattr(cls, "__get_pydantic_core_schema__") or "pydantic" not in sys.modules:
        return None
    adapter = sys.modules["pydantic"].TypeAdapter(cls)

    def dump_python(value: Any) -> Any:
        return adapter.dump_python(value, mode="json", warnings="error")

    def validate_json(data: Any) -> Any:
        return adapter.validate_json(json.dumps(data))

    return dump_python, validate_json
