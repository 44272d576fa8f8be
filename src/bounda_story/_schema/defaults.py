"""A domain as the lock describes it, which tries each default: data that lacks a field reads as whatever that gives."""

from collections.abc import Callable
from typing import Any

from bounda_core._model.values.equality import same_value
from bounda_core._model.values.shapes import AttrsShape, Field, Shape
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.spellings import Describer, Sections, describe, tidy
from bounda_story._schema.functions import functions_of
from bounda_story._schema.marks import with_marks

_CALLS = 40
_TIMES = "2001-02-03T04:05:06Z", "2032-11-22T17:28:39Z"
# A function that was captured before a freeze still reads the real clock, so these are known by name.
_CLOCKS = frozenset({"now", "utcnow", "today", "time", "time_ns", "monotonic"})


def shapes_of(wiring: Wiring) -> Sections:
    """A domain's part of the file. Unlike a store, the lock may call the factories of defaults, to try them."""
    describer = _AsRead(wiring.types, varies)
    sections = with_marks(wiring, describe(wiring, describer))
    return tidy(sections | {"functions": functions_of(wiring, describer.computed)})


class _AsRead(Describer):
    def default_of(self, shape: Shape, field: Field) -> Any:
        """Data that lacks a field gets its default through its converter, so a new converter changes that data."""
        default = shape.default(field.name)
        if not (isinstance(shape, AttrsShape) and field.converts):
            return default
        return shape.convert(field.name, {field.name: default})


def varies(make: Callable[[], Any], factory: Callable[..., Any]) -> bool:
    if factory in (list, tuple, dict, set, frozenset, str, int):
        return False
    inner = getattr(factory, "func", factory)
    owner = getattr(inner, "__self__", None)
    if getattr(inner, "__name__", "") in _CLOCKS and getattr(owner, "__name__", "") in ("datetime", "date", "time"):
        return True
    first = make()
    if not all(same_value(first, make()) for _ in range(_CALLS)):
        return True
    # Today's date is the same for any number of calls.
    from freezegun import freeze_time

    with freeze_time(_TIMES[0]) as clock:
        early = make()
        clock.move_to(_TIMES[1])
        return not same_value(early, make())
