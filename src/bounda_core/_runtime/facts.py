"""What the runtime tells its observers.

Nothing changes a fact. They are not frozen only because those take three times as long to make.
"""

from collections.abc import Sequence
from typing import Literal, Protocol

from attrs import define

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.messages import Command, Rejection
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._runtime.invocation import Delivery
from bounda_core._stores.records import Setback, TimerRecord


@define
class Decided:
    """A command ended. If `repeated`, its id was known: this is the first outcome again, and `records` is empty."""

    by: Delivery | Timer | None
    ref: Ref
    command: Command
    records: Sequence[Recorded]
    rejection: Rejection | None
    repeated: bool


@define
class Armed:
    """A call to `schedule`. With no `timer` it was a repeat, and changed nothing."""

    by: Delivery | None
    receipt: ScheduleReceipt
    timer: TimerRecord | None
    replaced: bool
    command: Command


@define
class Cancelled:
    """A call to `unschedule`."""

    by: Delivery | None
    command_id: str
    rejection: Rejection | None


@define
class Handled:
    """A handler returned."""

    by: Delivery
    completed: bool = False


@define
class PassedOver:
    """A process manager had no open instance for an event. If `by` has no key, the key function gave none."""

    by: Delivery
    completed: bool


@define
class Failed:
    """A handler, or the `decide` of a timer, raised."""

    by: Delivery | Timer
    error: BaseException


@define
class SetAside:
    """A delivery is now in a queue of the backlog. If it waits there, `behind` names the subscriber at the front."""

    by: Delivery
    setback: Setback
    behind: str | None = None


Fact = Decided | Armed | Cancelled | Handled | PassedOver | Failed | SetAside

# "order" is that of events across instances; "envelopes" are the times and positions of past events.
Reading = Literal["rows", "lag", "order", "envelopes", "service"]


class Observer(Protocol):
    """It only listens: the runtime does the same with any number of them, or none."""

    def note(self, fact: Fact, /) -> None:
        """Something was done."""

    def lend(self, value: object, /) -> None:
        """The function that is running got this state or row."""

    def read(self, what: Reading, /) -> None:
        """A handler or the app's user looked at something."""
