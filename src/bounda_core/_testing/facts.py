"""What the runtime tells a test's instruments, and what a send gives back."""

from typing import cast

from bounda_core._runtime.calls import Calls
from bounda_core._runtime.commands import Receipt
from bounda_core._runtime.facts import (
    Armed,
    Cancelled,
    Decided,
    Delivery,
    Ending,
    Fact,
    Failed,
    Handled,
    PassedOver,
    Reading,
    SetAside,
)
from bounda_core._runtime.invocation import Effects, Invoke, Raised, invoke, running

__all__ = [
    "Armed",
    "Cancelled",
    "Decided",
    "Delivery",
    "Effects",
    "Ending",
    "Fact",
    "Failed",
    "Handled",
    "Invoke",
    "PassedOver",
    "Raised",
    "Reading",
    "Receipt",
    "SetAside",
    "delivery_in",
    "invoke",
    "running",
]


def delivery_in(effects: Effects) -> Delivery:
    return cast(Calls, effects).delivery
