"""The moves of a failing run, in Hypothesis's example database.

Hypothesis saves the run's seed. What a seed leads to also depends on the runs before it, so its moves are kept too.
"""

import json
from contextlib import suppress
from datetime import datetime

from hypothesis.database import ExampleDatabase

from bounda_story._race.moves import Move, Strike


class Saved:
    def __init__(self, database: ExampleDatabase | None, key: bytes) -> None:
        self._database = database
        self._key = key

    def put(self, order: str, moves: list[Move]) -> None:
        if self._database is not None:
            self._database.save(self._key + order.encode(), json.dumps(moves, default=datetime.isoformat).encode())

    def take(self, order: str) -> list[Move]:
        """Empty if there are none. They are forgotten, so put them again if they still fail."""
        moves: list[Move] = []
        if self._database is not None:
            for value in list(self._database.fetch(key := self._key + order.encode())):
                self._database.delete(key, value)
                with suppress(ValueError, TypeError):  # A damaged file is no reason to fail a race.
                    moves = [_move(*fields) for fields in json.loads(value)]
        return moves


def _move(verb: str, what: str, strikes: list[list[int]], pause_after: int | None) -> Move:
    subject = datetime.fromisoformat(what) if verb == "clock" else what
    return Move(verb, subject, tuple(Strike(*strike) for strike in strikes), pause_after)  # type: ignore[arg-type]
