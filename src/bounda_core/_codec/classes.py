"""How a class with fields is spelled: a JSON object under the names of its fields, or a list for a named tuple."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from cattrs import Converter, StructureHandlerNotFoundError

from bounda_core._codec.misfits import Misfit, misfit, secret_misfit
from bounda_core._codec.quoting import holds_a_secret, is_secret, withheld
from bounda_core._codec.restoring import in_its_own_class, leaves_the_class_open, restore
from bounda_core._codec.scalars import unchanged
from bounda_core._codec.spellings import Late, read_back
from bounda_core._codec.unset import UNSET
from bounda_core._model.values.copies import detached
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import shorten
from bounda_core._model.values.shapes import Field, Shape


class Fields:
    """If it `validates`, what it reads is a new value, and goes through the constructor. Otherwise it is history."""

    def __init__(self, converter: Converter, annotation: Any, shape: Shape, validates: bool) -> None:
        self._converter = converter
        self._annotation = annotation
        self._shape = shape
        self._validates = validates
        self._arguments = [field for field in shape.fields if field.argument]
        self._required = frozenset(field.name for field in shape.fields if field.required)
        # The fields whose types have no spelling, so that only their converters can read them.
        self._unspelled: set[str] = set()

    def _spelling(self, field: Field) -> Late:
        return Late(self._converter, self._shape.annotation(field, self._annotation))

    @cached_property
    def _writers(self) -> list[tuple[str, Callable[[Any], Any]]]:
        return [(field.name, self._spelling(field).write) for field in self._arguments]

    @cached_property
    def _readers(self) -> dict[str, Callable[[Any], Any]]:
        readers = {field.name: self._reader(field) for field in self._arguments}
        return readers | {name: spelling.read for name, spelling in self._others.items()}

    def _reader(self, field: Field) -> Callable[[Any], Any]:
        try:
            return self._spelling(field).read
        except StructureHandlerNotFoundError as error:
            if field.converts:
                self._unspelled.add(field.name)
                return unchanged
            raise misfit(error, f".{field.name}") from None

    @cached_property
    def _cast(self) -> dict[str, Late]:
        """The fields that may have held another class than their annotation gives. Ask for `_readers` first."""
        return {
            field.name: self._spelling(field)
            for field in self._arguments
            if field.converts
            and (
                field.casts
                or field.name in self._unspelled
                or leaves_the_class_open(self._shape.annotation(field, self._annotation))
            )
        }

    @cached_property
    def _others(self) -> dict[str, Late]:
        """The fields that the constructor does not take, as far as their types have a spelling."""
        others = {}
        for field in self._shape.fields:
            if not field.argument:
                with suppress(Exception):
                    spelling = self._spelling(field)
                    if spelling.read is not None:
                        others[field.name] = spelling
        return others

    def write(self, value: Any) -> Any:
        if self._shape.positional and type(value) is tuple:
            value = self._shape.cls(*value)
        if self._shape.is_open and (extras := value.model_extra):
            remedy = "Declare each as a field, or keep them in a field that is a dict."
            raise Misfit(f"it has values that are no fields ({shorten(', '.join(extras))})", remedy=remedy)
        data = {}
        for name, write in self._writers:
            try:
                data[name] = write(getattr(value, name))
            except Exception as error:
                raise self._misfit(error, name) from None
        for name, spelling in self._others.items():
            # One that cannot be stored, such as a cache, is left for the constructor to make again.
            with suppress(Exception):
                item = spelling.write(getattr(value, name))
                if same_value(getattr(value, name), read_back(item, spelling)):
                    data[name] = item
        if unset := self._shape.unset(value):
            data[UNSET] = unset
        return list(data.values()) if self._shape.positional else data

    def read(self, data: Any) -> Any:
        shape = self._shape
        readers = self._readers
        if shape.positional and isinstance(data, list):
            # What is beyond its fields is known by its place.
            names = [*shape.names, *map(str, range(len(shape.names), len(data)))]
            data = dict(zip(names, data, strict=False))
        elif shape.positional or not isinstance(data, dict):
            raise Misfit(f"it does not hold the fields of {shape.cls.__name__}")
        unset = None
        if data.keys() != readers.keys():
            unset = [*data.get(UNSET, ()), *readers.keys() - data.keys()]
            data = {name: item for name, item in data.items() if name in readers or not self._may_ignore(name, item)}
            self._check_names(data)
        values = {}
        for name, item in data.items():
            try:
                values[name] = readers[name](item)
            except Exception as error:
                raise self._misfit(error, name) from None
        try:
            instance = self._validated(values) if self._validates else self._restored(values, data)
        except (Misfit, RecursionError):
            raise
        except Exception as error:
            # A validator's message quotes the value, and pydantic's may quote the whole input.
            raise misfit(withheld(error) if holds_a_secret(self._annotation) else error) from None
        if unset:
            shape.leave_unset(instance, unset)
        return instance

    def _may_ignore(self, name: str, item: Any) -> bool:
        """For a stored field that the class lacks."""
        # A later release may have added an optional field, and been rolled back. A null there loses nothing.
        return item is None or name == UNSET

    def _validated(self, values: dict[str, Any]) -> Any:
        # A default may be one list for all instances, and an upcaster may put one list in all its results.
        return detached(self._shape.validate(values))

    def _restored(self, values: dict[str, Any], data: dict[str, Any]) -> Any:
        if not self._cast:
            return restore(self._shape, values)
        cast = {}
        for name in self._cast.keys() & values:
            try:
                cast[name] = in_its_own_class(self._shape, name, values, data[name], self._cast[name])
            except LookupError:
                if name in self._unspelled:
                    remedy = "Put its class in types=, or annotate the field with the plain type that it holds."
                    raise Misfit("its converter does not give back what was stored", f".{name}", None, remedy) from None
        return restore(self._shape, values | cast)

    def _misfit(self, error: Exception, name: str) -> Exception:
        field = self._shape.fields[self._shape.names.index(name)]
        if is_secret(self._shape, field):
            return secret_misfit(error, f"{self._shape.cls.__name__}.{name}", f".{name}")
        return misfit(error, f".{name}")

    def _check_names(self, data: dict[str, Any]) -> None:
        missing = sorted(self._required - data.keys())
        extra = sorted(data.keys() - self._readers.keys())
        if len(missing) == 1 and not extra:
            raise Misfit("required field missing", f".{missing[0]}")
        found = {"required field missing": missing, "extra fields found": extra}
        if problems := [f"{what} ({shorten(', '.join(names))})" for what, names in found.items() if names]:
            raise Misfit(" and ".join(problems))
