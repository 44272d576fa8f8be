"""Timers, as users see them."""

from datetime import datetime

from attrs import field, frozen

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.messages import Command
from bounda_core._model.metadata import NO_METADATA, read_metadata


@frozen
class ScheduleReceipt:
    """The id and the time of a timer that was armed."""

    command_id: str
    at: datetime


@frozen
class Timer:
    """A pending timer."""

    ref: Ref
    command: Command
    command_id: str
    at: datetime
    context: ContextValues = field(repr=False, hash=False)
    # Counts the armings in this store. It breaks ties, and tells a timer from the one that replaced it.
    serial: int = field(repr=False)
    _metadata_json: str = field(default=NO_METADATA, eq=False, repr=False)

    @property
    def metadata(self) -> dict[str, str]:
        """What the events of its command will have."""
        return read_metadata(self._metadata_json)
