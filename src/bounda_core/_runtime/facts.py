"""What the runtime tells a test about what it did, and the points at which a test may step in.

Nothing changes a fact. They are not frozen only because those take three times as long to make.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

from attrs import define

from bounda_core._model.aggregate import Ref
from bounda_core._model.handlers import PROCESS_MANAGER, Handler, Subscription
from bounda_core._model.messages import Command, Rejection
from bounda_core._model.recorded import Recorded
from bounda_core._model.timer import ScheduleReceipt, Timer
from bounda_core._runtime.invocation import Effects
from bounda_core._stores.records import Origin, Setback, TimerRecord


@define(unsafe_hash=True)
class Delivery:
    """One handler getting one event. For a process manager, `key` is the instance's."""

    handler: Subscription
    recorded: Recorded
    key: str | None = None
    # The idempotency key, where it is not the usual one or was fixed when the delivery was set aside.
    identity: str = ""
    attempt: int = 1
    # Unlike `attempt`, this count does not start again when somebody asks for a retry.
    failures: int = 0

    @property
    def part(self) -> int:
        """The handler's number among those of its subscriber that take this event; 0 if the event is unreadable."""
        return self.handler.events.get(self.recorded.event.__class__, 0)

    @property
    def origin(self) -> Origin:
        return self.handler.name, self.recorded.position

    @property
    def idempotency_key(self) -> str:
        # These are stored, here and in other systems: a change in their spelling would repeat what was done before.
        if self.identity:
            return self.identity
        handler, recorded = self.handler, self.recorded
        number = f"#{part}" if handler.kind == PROCESS_MANAGER and (part := self.part) > 1 else ""
        return f"{handler.name}{number}:{recorded.source.key}@{recorded.version}"


@define
class Decided:
    """A command ended. If `repeated`, its id was known: this is the first outcome again, and `records` is empty."""

    by: Delivery | Timer | None
    ref: Ref
    command: Command
    records: Sequence[Recorded]
    rejection: Rejection | None
    repeated: bool
    # The id of the reaction's call.
    call: str | None = None


@define
class Armed:
    """A call to `schedule`. With no `timer` it was a repeat, and changed nothing."""

    by: Delivery | None
    receipt: ScheduleReceipt
    timer: TimerRecord | None
    replaced: bool
    command: Command
    call: str | None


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


class Ending(Protocol):
    @property
    def failed(self) -> bool: ...


E = TypeVar("E", bound=Ending)


class TakeTurn(Protocol):
    def __call__(self, turn: Callable[[], E], /) -> E:
        """`turn` gives one event to the reactions of one cursor. Only the result that is returned gets committed."""


class Instruments(Protocol):
    """An app in production has none."""

    def invoke(self, handler: Handler, effects: Effects | None, arguments: tuple[Any, ...], /) -> Any:
        """Stands in for `invocation.invoke`, which it must call."""

    @property
    def take_turn(self) -> TakeTurn | None:
        """What wraps each turn, if anything does."""

    def note(self, fact: Fact) -> None:
        """Something was done."""

    def lend(self, value: object) -> None:
        """The handler that is running got this state or row, which the store or the app still holds."""

    def read(self, what: Reading) -> None:
        """A handler or the app's user looked at something."""
