"""An event in its envelope."""

from datetime import datetime
from typing import Any, Generic, NamedTuple

from attrs import field, frozen
from typing_extensions import TypeVar

from bounda_core._model.aggregate import Ref

E_co = TypeVar("E_co", default=Any, covariant=True)


class Cause(NamedTuple):
    """The reaction that sent or scheduled a command, and the position of the event that it was handling."""

    handler: str
    position: int


@frozen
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


class Envelope(Recorded):
    """Makes a `Recorded` in a third of the time, by filling it in and only then giving it that frozen class."""

    __slots__ = ()
    __setattr__, __delattr__ = object.__setattr__, object.__delattr__

    def __init__(
        self: Any, event: Any, source: Ref, version: int, position: int, at: datetime, id: str, cause: Cause | None
    ) -> None:
        self.event, self.source, self.version = event, source, version
        self.position, self.at, self.command_id = position, at, id
        self.caused_by = cause
        self.__class__ = Recorded
