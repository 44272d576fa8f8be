"""What the runtime tells a test's observers, and what a send gives back."""

from bounda_core._runtime.commands.deciding import Receipt
from bounda_core._runtime.commands.repeats import RepeatDiffers
from bounda_core._runtime.facts import (
    Armed,
    Cancelled,
    Decided,
    Fact,
    Failed,
    Handled,
    Observer,
    PassedOver,
    Reading,
    SetAside,
)
from bounda_core._runtime.invocation import Delivery, running

__all__ = [
    "Armed",
    "Cancelled",
    "Decided",
    "Delivery",
    "Fact",
    "Failed",
    "Handled",
    "Observer",
    "PassedOver",
    "Reading",
    "Receipt",
    "RepeatDiffers",
    "SetAside",
    "running",
]
