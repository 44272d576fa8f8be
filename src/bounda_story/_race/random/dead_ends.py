"""The moves of a run that led to no other move, such as a mail or a rejected attempt.

The run would have got as far without them. So they can be put off, which gives orders in which much overtakes them.
"""

from collections.abc import Hashable
from typing import NamedTuple

from bounda_story._race.moves import Move


class _DeadEnd(NamedTuple):
    place: int
    actor: Hashable
    subject: int


class DeadEnds:
    def __init__(self) -> None:
        self._ends: list[_DeadEnd] = []

    def note(self, moves: list[Move], subject: int, has_led_on: bool) -> list[tuple[list[Move], int]]:
        """For each dead end that the last move could overtake: the moves before it, and the end's subject."""
        made = moves[-1]
        actor = made.verb == "send", made.what
        if made.verb in ("send", "deliver") and not (made.is_mishap or has_led_on):
            self._ends.append(_DeadEnd(len(moves) - 1, actor, subject))
            return []
        # A cursor cannot make this move before its earlier ones.
        self._ends = [end for end in self._ends if end.actor != actor]
        if made.verb in ("release", "clock") or made.is_mishap:
            return []
        return [(self._up_to(end, moves[:-1]), end.subject) for end in self._ends]

    def _up_to(self, waiting: _DeadEnd, moves: list[Move]) -> list[Move]:
        """The moves without the dead ends, except those that the same cursor must make before it gets to this one."""
        left_out = {end.place for end in self._ends if end.actor != waiting.actor or end.place >= waiting.place}
        return [move for place, move in enumerate(moves) if place not in left_out]
