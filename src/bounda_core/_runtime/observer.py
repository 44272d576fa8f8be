"""The one interface through which the runtime tells what it did."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from bounda_core._model.aggregate import Ref
from bounda_core._model.handlers import Subscription
from bounda_core._model.messages import Command, Rejection
from bounda_core._model.recorded import Recorded
from bounda_core._stores.protocol import ScheduleReceipt, Timer


class Delivery(NamedTuple):
    """A handler, and the event that it is given."""

    handler: Subscription
    recorded: Recorded


class Decided(NamedTuple):
    """A command ended. If `repeated`, its id was known: this is the first outcome again, and `records` is empty."""

    by: Delivery | Timer | None
    ref: Ref
    command: Command
    records: Sequence[Recorded]
    rejection: Rejection | None
    repeated: bool


class Armed(NamedTuple):
    """A call to `schedule`. With no `timer` it was a repeat, and changed nothing."""

    by: Delivery | None
    receipt: ScheduleReceipt
    timer: Timer | None
    replaced: bool


class Cancelled(NamedTuple):
    """A call to `unschedule`."""

    by: Delivery | None
    command_id: str
    rejection: Rejection | None


class Handled(NamedTuple):
    """A handler returned."""

    by: Delivery
    completed: bool = False


class PassedOver(NamedTuple):
    """A process manager had no open instance for an event."""

    by: Delivery
    key: str
    completed: bool


class Failed(NamedTuple):
    """A handler, or the `decide` of a timer, raised."""

    by: Delivery | Timer
    error: Exception


Fact = Decided | Armed | Cancelled | Handled | PassedOver | Failed

# "order" is that of events across instances; "envelopes" are the times and positions of past events.
Reading = Literal["rows", "lag", "order", "envelopes", "service"]


class Observer(Protocol):
    def note(self, fact: Fact) -> None:
        """Something was done, and is in the store."""

    def run(self, function: Callable[..., Any], /, *arguments: Any) -> Any:
        """Call one of the domain's handlers."""

    def lend(self, value: object) -> None:
        """The handler that is running got this state or row, which the store or the app still holds."""

    def read(self, what: Reading) -> None:
        """A handler or the app's user looked at something."""
