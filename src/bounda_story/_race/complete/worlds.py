"""A world is a state of a race without its clock and without what the run may still do."""

from collections.abc import Hashable
from datetime import datetime
from typing import NamedTuple

from bounda_core._testing.snapshots import Contents
from bounda_story._race.complete.footprints import Footprint
from bounda_story._race.complete.travel import Way
from bounda_story._race.moves import Move, PossibleMoves
from bounda_story._story.outside.faults import Use


class StoreSummary(NamedTuple):
    """What the search keeps of a store. `parts` has a number for each part of its `Contents`."""

    parts: tuple[int, ...]
    deadlines: int
    retries: tuple[datetime, ...]
    has_backlog: bool
    has_blocked_queue: bool


PARTS = Contents._fields


class Edge(NamedTuple):
    """What a move does in a world. After a release there is no world."""

    move: Move
    world: "World | None"
    # Bits for the classes that it produced, the attempt that it sent and the faults that struck.
    marks: int
    uses: tuple[Use, ...]
    footprint: Footprint
    # Whether its handlers did nothing that a crash would leave behind.
    is_inert: bool = False
    # The time after it, if a handler or a fake moved the clock.
    now: datetime | None = None


class World:
    """What was found without a look at the clock is kept for all times, and the rest under the time it was found at.

    In between is the *phase*: how many of the retries are due, which decides what a delivery delivers.
    """

    __slots__ = (
        "answers",
        "base",
        "edges",
        "goals",
        "is_quiet",
        "options_by_phase",
        "services",
        "stored",
        "watched",
        "way",
    )

    def __init__(self, way: Way, base: StoreSummary, stored: StoreSummary, services: Hashable) -> None:
        # `base` is the store at the way's position, which differs from `stored` only during a pause.
        self.way = way
        self.base = base
        self.stored = stored
        self.services = services
        self.edges: dict[Hashable, Edge] = {}
        self.options_by_phase: dict[int, PossibleMoves] = {}
        # To the conditions of attempts, and that the `at_rest` checks pass.
        self.answers: dict[Hashable, bool] = {}
        # Whether the `always` checks have passed here in a way that holds at any time, and what they, the
        # conditions and the functions in `reaches` read.
        self.is_quiet = False
        self.watched = 0
        # The marks of those functions that are true here. They hold at any time if the world is quiet.
        self.goals = 0
