"""Chaos gives each event to the reactions twice."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from bounda_core._testing.interceptors import Call, GetNow, Interceptor, Proceed
from bounda_story._story.ledger.ledger import Ledger

_A_LITTLE = timedelta(milliseconds=1)


def take_twice(ledger: Ledger, turn: Callable[[], Any], /) -> Any:
    first = turn()
    if first.failed:
        return first
    # As if the process had died just before it could commit the first.
    ledger.repeating = True
    try:
        return turn()
    finally:
        ledger.repeating = False


class LaterInARepeat(Interceptor):
    """A real repeat comes later, so a command that holds `ctx.now` differs from the first."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def perform(self, proceed: Proceed, call: Call) -> Any:
        result = await proceed(call)
        return result + _A_LITTLE if self._ledger.repeating and isinstance(call, GetNow) else result


def what_chaos_did(ledger: Ledger) -> str:
    repeats = [
        f"{by.handler.name} on {type(by.recorded.event).__name__} of {by.recorded.source}" for by in ledger.repeated
    ]
    latest = list(dict.fromkeys(repeats))
    more = f", and {len(latest) - 5} earlier deliveries" if len(latest) > 5 else ""
    what = f"It repeated {'; '.join(latest[-5:])}{more}" if latest else "It has repeated no reaction"
    return f"chaos is on, so each reaction runs twice and the app restarts after each step. {what}"
