"""What the runtime tells a test's instruments, and what it hands to a handler."""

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
from bounda_core._runtime.invocation import Effects, invoke, running
from bounda_core._runtime.rows import ReadOnlyRows, Rows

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
    "PassedOver",
    "ReadOnlyRows",
    "Reading",
    "Rows",
    "SetAside",
    "invoke",
    "running",
]
