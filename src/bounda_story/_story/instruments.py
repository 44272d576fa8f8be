"""How a story steps into the runtime."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from bounda_core._testing.facts import Ending, Invoke, Reading
from bounda_story._story.ledger import Ledger

E = TypeVar("E", bound=Ending)


class Instruments:
    """Facts go to the ledger, every call of a handler is watched for impurity, and chaos repeats turns."""

    def __init__(self, ledger: Ledger, chaos: bool) -> None:
        self.readings: set[Reading] = set()
        # Bound here, since a story spends much of its time in these.
        self.note, self.read = ledger.note, self.readings.add
        self.invoke: Invoke = ledger.purity.invoke
        self.lend = ledger.purity.lend
        self.take_turn = partial(_take_twice, ledger) if chaos else None


def _take_twice(ledger: Ledger, turn: Callable[[], E], /) -> E:
    first = turn()
    if first.failed:
        return first
    # As if the process had died just before it could commit the first.
    ledger.repeating = True
    try:
        return turn()
    finally:
        ledger.repeating = False


def what_chaos_did(ledger: Ledger) -> str:
    repeats = [
        f"{by.handler.name} on {type(by.recorded.event).__name__} of {by.recorded.source}" for by in ledger.repeated
    ]
    latest = list(dict.fromkeys(repeats))
    more = f", and {len(latest) - 5} earlier deliveries" if len(latest) > 5 else ""
    what = f"It repeated {'; '.join(latest[-5:])}{more}" if latest else "It has repeated no reaction"
    return f"chaos is on, so each reaction runs twice and the app restarts after each step. {what}"
