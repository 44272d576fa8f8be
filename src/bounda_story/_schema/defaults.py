"""Whether a default differs from call to call. Data that lacks its field would then read differently each time."""

from collections.abc import Callable
from typing import Any

from bounda_core._model.values.equality import same_value
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.spellings import Describer, Sections, describe

_CALLS = 40
_TIMES = "2001-02-03T04:05:06Z", "2032-11-22T17:28:39Z"
# A function that was captured before a freeze still reads the real clock, so these are known by name.
_CLOCKS = frozenset({"now", "utcnow", "today", "time", "time_ns", "monotonic"})


def shapes_of(wiring: Wiring) -> Sections:
    """A domain's part of the file. Unlike a store, the lock may call the factories of defaults, to try them."""
    return describe(wiring, Describer(wiring.types, varies))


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
