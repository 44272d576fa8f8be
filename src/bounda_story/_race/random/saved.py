"""The moves of a failing run, in Hypothesis's example database.

What a seed leads to also depends on the runs before it, so the seed alone would not bring the failure back.
"""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from hypothesis.database import ExampleDatabase

from bounda_story._race.moves import Move, Queue, Strike
from bounda_story._race.simulation.plan import Outage
from bounda_story._race.simulation.recipes import Send, from_json, to_json


class Saved:
    def __init__(self, database: ExampleDatabase | None, key: bytes) -> None:
        self._database = database
        self._key = key

    def put(self, order: str, moves: list[Move]) -> None:
        if self._database is not None:
            self._database.save(self._key + order.encode(), json.dumps(moves, default=_as_json).encode())

    def take(self, order: str) -> list[Move]:
        """Empty if there are none. They are forgotten, so put them again if they still fail."""
        moves: list[Move] = []
        if self._database is not None:
            for value in list(self._database.fetch(key := self._key + order.encode())):
                self._database.delete(key, value)
                # A damaged file is no reason to fail a search.
                with suppress(ValueError, TypeError, ArithmeticError):
                    moves = [_move(*fields) for fields in json.loads(value)]
        return moves


def _as_json(value: datetime | Send) -> Any:
    return value.isoformat() if isinstance(value, datetime) else [value.maker, to_json(value.recipe)]


def _move(verb: Any, what: Any, strikes: list[Any], pause_after: int | None, calm: bool, queue: Any) -> Move:
    if verb == "clock":
        what = datetime.fromisoformat(what)
    elif isinstance(what, list):
        maker, recipe = what
        what = Send(maker, from_json(recipe))
    struck = [Strike(Outage(*fault) if isinstance(fault, list) else fault, *rest) for fault, *rest in strikes]
    return Move(verb, what, tuple(struck), pause_after, calm, Queue(*queue) if queue else None)
