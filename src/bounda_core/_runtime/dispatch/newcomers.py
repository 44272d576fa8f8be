"""Policies with `start="beginning"` that are still being given the past.

A cursor moves at the pace of its slowest subscriber. One that starts at the first event would hold up the others for
as long as the whole history takes, and for good if it failed on an old event. So until it has caught up with them, it
gets its events in units of its own.
"""

from collections.abc import Mapping

from bounda_core._model.wiring.wiring import Wiring


def newcomers_among(wiring: Wiring, positions: Mapping[str, int]) -> dict[str, int]:
    """Of the positions of one cursor's subscribers, those of its newcomers."""
    # Those of a cursor that is blocked in the middle of an event are one apart, and stay together.
    front = max(positions.values(), default=0) - 1
    return {name: at for name, at in positions.items() if at < front and name in wiring.from_the_beginning}


def without_newcomers(wiring: Wiring, positions: Mapping[str, int]) -> Mapping[str, int]:
    newcomers = newcomers_among(wiring, positions)
    return {name: at for name, at in positions.items() if name not in newcomers}
