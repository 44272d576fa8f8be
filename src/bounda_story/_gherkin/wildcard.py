"""The cell `(any)`, which matches every value in a check, and is a mistake anywhere else."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from bounda_core._model.values.shapes import Shape
from bounda_story._gherkin.mistakes import DataMistake

_in_a_check: ContextVar[bool] = ContextVar("in_a_check", default=False)


class _Anything:
    def __eq__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        raise DataMistake("(any) cannot be a key, or a member of a set: nothing could look it up")

    def __repr__(self) -> str:
        return "(any)"


ANYTHING = _Anything()


@contextmanager
def expecting() -> Iterator[None]:
    """The cells that are read inside say what a check expects."""
    token = _in_a_check.set(True)
    try:
        yield
    finally:
        _in_a_check.reset(token)


def is_wildcard(text: str) -> bool:
    if "".join(text.split()).casefold() != "(any)":
        return False
    if not _in_a_check.get():
        raise DataMistake(
            "(any) only stands in a check, and a real value is needed here. For that very text, use a doc string"
        )
    return True


def build_with_wildcards(shape: Shape, values: Mapping[str, Any]) -> Any:
    """The class's converters and validators may refuse a wildcard, or make something else of it."""
    wild = {name: value for name, value in values.items() if value is ANYTHING}
    with suppress(Exception):
        return shape.copy(shape.build(values), wild)
    filled = {}
    for name in shape.names:
        try:
            filled[name] = values[name] if name in values else shape.default(name)
        except LookupError:
            raise DataMistake(f"beside (any), {shape.cls.__name__} also needs a value for {name}") from None
    return shape.build_unchecked(filled)
