"""An event in its envelope."""

from datetime import datetime
from typing import Any, Generic, NamedTuple

from attrs import field, frozen
from typing_extensions import TypeVar

from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.metadata import NO_METADATA, read_metadata

E_co = TypeVar("E_co", default=Any, covariant=True)


class Cause(NamedTuple):
    """The reaction that sent or scheduled a command, and the position of the event that it was handling."""

    handler: str
    position: int


# Without slots, a frozen class is made in two thirds of the time.
@frozen(slots=False)
class Recorded(Generic[E_co]):
    """An event with where, when and why it was recorded. `version` and `position` count from 1."""

    event: E_co
    source: Ref
    version: int
    position: int
    at: datetime
    command_id: str
    # None if its command came from outside.
    caused_by: Cause | None = field(default=None, eq=False, repr=False)
    # What its idempotency keys are made from. An event from before format 3 has none.
    _salt: str | None = field(default=None, eq=False, repr=False)
    _metadata_json: str = field(default=NO_METADATA, eq=False, repr=False)
    # The span that recorded it, if that was traced.
    _trace: str | None = field(default=None, eq=False, repr=False)

    @property
    def metadata(self) -> dict[str, str]:
        """What its command was given or had inherited. Each reader gets a dict of its own."""
        return read_metadata(self._metadata_json)
