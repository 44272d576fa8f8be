"""How a class with fields is spelled: a JSON object under the names of its fields, or a list for a named tuple."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from cattrs import Converter, StructureHandlerNotFoundError

from bounda_core._codec.misfits import Misfit, misfit
from bounda_core._codec.scalars import unchanged
from bounda_core._codec.spellings import Late, read_back
from bounda_core._model.values.equality import same_value
from bounda_core._model.values.excerpts import brief, shorten
from bounda_core._model.values.shapes import Field, Shape


class Fields:
    def __init__(self, converter: Converter, annotation: Any, shape: Shape) -> None:
        self._converter = converter
        self._annotation = annotation
        self._shape = shape
        self._arguments = [field for field in shape.fields if field.argument]
        self._required = frozenset(field.name for field in shape.fields if field.required)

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
                return unchanged
            raise misfit(error, f".{field.name}") from None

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
                raise misfit(error, f".{name}") from None
        for name, spelling in self._others.items():
            # One that cannot be stored, such as a cache, is left for the constructor to make again.
            with suppress(Exception):
                item = spelling.write(getattr(value, name))
                if same_value(getattr(value, name), read_back(item, spelling)):
                    data[name] = item
        return list(data.values()) if self._shape.positional else data

    def read(self, data: Any) -> Any:
        shape = self._shape
        readers = self._readers
        if shape.positional and isinstance(data, list) and all(item is None for item in data[len(shape.names) :]):
            data = dict(zip(shape.names, data, strict=False))
        elif shape.positional or not isinstance(data, dict):
            raise Misfit(f"{brief(data)} does not hold the fields of {shape.cls.__name__}")
        if data.keys() != readers.keys():
            # A later release may have added an optional field, and been rolled back. A null there loses nothing.
            data = {name: item for name, item in data.items() if item is not None or name in readers}
            self._check_names(data)
        values = {}
        for name, item in data.items():
            try:
                values[name] = readers[name](item)
            except Exception as error:
                raise misfit(error, f".{name}") from None
        return shape.build(values)

    def _check_names(self, data: dict[str, Any]) -> None:
        missing = sorted(self._required - data.keys())
        extra = sorted(data.keys() - self._readers.keys())
        if len(missing) == 1 and not extra:
            raise Misfit("required field missing", f".{missing[0]}")
        found = {"required field missing": missing, "extra fields found": extra}
        if problems := [f"{what} ({shorten(', '.join(names))})" for what, names in found.items() if names]:
            raise Misfit(" and ".join(problems))
