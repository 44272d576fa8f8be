"""The moves of a race."""

from datetime import datetime
from typing import Any, Literal, NamedTuple


class Strike(NamedTuple):
    """One of the race's faults strikes a call of this move, once `after` calls of its method have gone through."""

    fault: int
    after: int


class Move(NamedTuple):
    """`what` is the attempt's index for "send", the time for "clock", and otherwise a cursor, if anything.

    "abort" resumes a paused delivery as a crash. A move that runs reactions may also have choices: its `strikes`, and
    for a delivery the call after which it pauses. Which of those can happen only shows when the move is made.
    """

    verb: Literal["send", "deliver", "crash", "resume", "abort", "fire", "clock", "release"]
    what: Any = None
    strikes: tuple[Strike, ...] = ()
    pause_after: int | None = None

    @property
    def plain(self) -> "Move":
        return Move(self.verb, self.what) if self.strikes or self.pause_after else self

    @property
    def is_mishap(self) -> bool:
        return bool(self.verb in ("crash", "abort") or self.strikes or self.pause_after)


class Told(NamedTuple):
    """A step of the story that a run is."""

    step: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Computed(NamedTuple):
    """An argument of a step that this function of the app gives."""

    function: Any


FIRE = Move("fire")
RELEASE = Move("release")


def send(index: int) -> Move:
    return Move("send", index)


def deliver(cursor: str, crash: bool = False) -> Move:
    return Move("crash" if crash else "deliver", cursor)


def clock(time: datetime) -> Move:
    return Move("clock", time)
