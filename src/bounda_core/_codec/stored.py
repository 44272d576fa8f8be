"""What the runtime keeps besides messages and rows."""

from typing import Any, NamedTuple

from attrs import frozen

from bounda_core._codec.quoting import outline
from bounda_core._model.declarations.messages import Command, Event, Rejection
from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.values.excerpts import shorten


class Decision(NamedTuple):
    """How a command ended: it recorded the `recorded` events up to `version`, or it was rejected."""

    command: Command | None
    version: int
    recorded: int
    rejection: Rejection | None
    # Under a `command_id`: the data of each context value that `decide` read, and the id of the delivery that sent it.
    context: tuple[Any, ...] = ()
    maker: str | None = None
    # Under a reaction's place: whether the call has since gained a `command_id`, and so left this place.
    renamed: bool = False
    is_of_format_2: bool = False


class Scheduled(NamedTuple):
    """A reaction's call to `schedule`. Format 2 did not keep the command."""

    command: Command | None
    receipt: ScheduleReceipt
    # As for a `Decision`.
    renamed: bool = False


class Process(NamedTuple):
    state: Any
    completed: bool


@frozen(repr=False)
class Unreadable(Event, Command):
    """Stands, in a failure, for a stored message that this domain cannot read."""

    name: str
    data: Any

    def __repr__(self) -> str:
        # Without its class, nothing says which of its fields are secrets.
        stored = outline(self.data) if isinstance(self.data, str) else f"as {shorten(repr(self.data), 200)}"
        return f"<{self.name}, stored {stored}>"
