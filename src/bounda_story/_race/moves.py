"""The moves of a race."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from bounda_core._model.handlers import Kind


class Move(NamedTuple):
    """`what` is the attempt's index for "send", the kind of subscriber for "deliver" and "crash", or the time."""

    verb: Literal["send", "deliver", "crash", "fire", "clock", "release"]
    what: Any = None


FIRE = Move("fire")
RELEASE = Move("release")


def send(index: int) -> Move:
    return Move("send", index)


def deliver(kind: Kind, crash: bool = False) -> Move:
    return Move("crash" if crash else "deliver", kind)


def clock(time: datetime) -> Move:
    return Move("clock", time)
