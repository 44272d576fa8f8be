"""What a search remembers of its runs, besides the classes of events and rejections that they produced."""

from attrs import frozen


@frozen
class Answered:
    """The attempt of this index was sent, or a command of this class. With no rejection, it was accepted."""

    attempt: int | type
    rejection: type | None


@frozen
class Struck:
    fault: int


@frozen
class BeyondWindow:
    """A timer with a command of this name was set for a time after the window."""

    command: str


@frozen
class Reached:
    """The function of this index, among those in `reaches`, was true."""

    goal: int


Mark = type | Answered | Struck | BeyondWindow | Reached
