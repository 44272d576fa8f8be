"""The moves of a race."""

from datetime import datetime
from typing import Any, Literal, NamedTuple


class Move(NamedTuple):
    """`what` is the attempt's index for "send", the cursor for "deliver" and "crash", or the time."""

    verb: Literal["send", "deliver", "crash", "fire", "clock", "release"]
    what: Any = None


class Told(NamedTuple):
    """A step of the story that a run is."""

    step: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


FIRE = Move("fire")
RELEASE = Move("release")


def send(index: int) -> Move:
    return Move("send", index)


def deliver(cursor: str, crash: bool = False) -> Move:
    return Move("crash" if crash else "deliver", cursor)


def clock(time: datetime) -> Move:
    return Move("clock", time)
