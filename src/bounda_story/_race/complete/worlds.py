"""A world is a state of a race without its clock and without what the run may still do."""

from bisect import bisect
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import NamedTuple

from bounda_core._testing.snapshots import Contents
from bounda_story._race.complete.footprints import EVERYTHING, Footprint
from bounda_story._race.complete.travel import Timed, Way
from bounda_story._race.moves import Move, PossibleMoves
from bounda_story._story.outside.faults import Use


class StoreSummary(NamedTuple):
    """What the search keeps of a store. `parts` has a number for each part of its `Contents`."""

    parts: tuple[int, ...]
    deadlines: int
    retries: tuple[datetime, ...]
    # Deliveries that only wait for their turn in a concurrent lane do not count.
    has_backlog: bool
    has_blocked_queue: bool


PARTS = Contents._fields


def for_the_proof(footprint: Footprint, before: StoreSummary, after: StoreSummary) -> Footprint:
    """The proof reorders whole chains of reactions, which it cannot do around a delivery that is set aside."""
    return EVERYTHING if before.has_backlog or after.has_backlog else footprint


class Key(NamedTuple):
    """All that tells two worlds apart, but for their paused deliveries."""

    store: tuple[int, ...]
    services: Hashable
    faults: Hashable


class Paused(NamedTuple):
    """The paused deliveries of a world, in the order in which they paused."""

    # The move that resumes each.
    resumptions: tuple[Move, ...]
    # Equal for those that go on alike.
    handlers: int
    # What they will read or write when they go on, because of what they did before the pause.
    kept: Footprint
    # The events for other lanes that wait until the main lane is free to project them. None if no event does.
    held_back: frozenset[Hashable] | None


class NewEvent(NamedTuple):
    """An event that a move recorded, and whether a projection or a lane other than the main one takes it."""

    id: Hashable
    for_a_table: bool
    for_a_lane: bool


class NextEvent(NamedTuple):
    """The event that a cursor, or one of its queues, would deliver."""

    id: Hashable
    is_projected: bool


class Choices(NamedTuple):
    moves: PossibleMoves
    # Of the actors that a pause of the main lane can hold up, if the race may have one.
    next_events: dict[Hashable, NextEvent]


class Edge(NamedTuple):
    """What a move does in a world. After a release there is no world."""

    move: Move
    world: "World | None"
    # Bits for the classes that it produced, the attempt that it sent, the faults that struck and the goals then met.
    marks: int
    uses: tuple[Use, ...]
    footprint: Footprint
    # Two moves whose strict footprints do not clash lead to the very same world in either order.
    strict: Footprint = EVERYTHING
    # For a delivery, the strict footprint of what follows its last call.
    ending: Footprint = EVERYTHING
    events: tuple[NewEvent, ...] = ()
    # Whether its handlers did nothing that a crash would leave behind.
    is_inert: bool = False
    # Whether it, or a check after it, looked at the clock.
    is_timed: bool = False
    # The time after it, if a handler or a fake moved the clock.
    now: datetime | None = None


class World:
    """What was found without a look at the clock is kept for all times, and the rest under the time it was found at.

    In between is the *phase*: how many of the retries are due, which decides what a delivery delivers.
    """

    __slots__ = (
        "answers",
        "base",
        "came_by",
        "choices_by_phase",
        "crashes_cleanly",
        "edges",
        "goals",
        "is_quiet",
        "key",
        "paused",
        "services",
        "stored",
        "twin",
        "watched",
        "way",
    )

    def __init__(
        self, key: Key, paused: Paused | None, way: Way, base: StoreSummary, stored: StoreSummary, is_quiet: bool
    ) -> None:
        self.key = key
        self.paused = paused
        # `base` is the store at the way's position, which differs from `stored` only during a pause.
        self.way = way
        self.base = base
        self.stored = stored
        self.services = key.services
        self.edges: dict[Hashable, Edge] = {}
        self.choices_by_phase: dict[int, Choices] = {}
        # To the conditions of attempts, and that the `at_rest` checks pass.
        self.answers: dict[Hashable, bool] = {}
        # Whether the `always` checks have passed here in a way that holds at any time, and what they, the
        # conditions and the functions in `reaches` read.
        self.is_quiet = is_quiet
        self.watched = 0
        # The marks of those functions that are true here. They hold at any time if the world is quiet.
        self.goals = 0
        # During a pause: the world that lacks only the pause, and whether a crash is known to lead there.
        self.twin: World | None = None
        self.crashes_cleanly = False
        # The paused world from which a search last came here, with the time and the move.
        self.came_by: tuple[World, datetime, Edge] | None = None

    @property
    def as_seen(self) -> "World":
        """The world that knows what checks and conditions make of this one. They cannot see a pause."""
        return self.twin or self

    def phase(self, now: datetime) -> int:
        return bisect(self.stored.retries, now)

    def known_edge(self, now: datetime, move: Move) -> Edge | None:
        return self.edges.get(self._in_phase(now, move)) or self.edges.get((move, now))

    def remember(self, now: datetime, edge: Edge) -> None:
        self.edges[(edge.move, now) if edge.is_timed else self._in_phase(now, edge.move)] = edge

    def _in_phase(self, now: datetime, move: Move) -> Hashable:
        return (move, self.phase(now)) if self.stored.retries else move


class Worlds:
    """Each world once. A new one is quiet only if nothing watches the race."""

    def __init__(self, is_watched: bool) -> None:
        self._is_watched = is_watched
        self._worlds: dict[tuple[Key, Paused | None], World] = {}

    def get(self, key: Key, paused: Paused | None) -> World | None:
        return self._worlds.get((key, paused))

    def is_first(self, world: World) -> bool:
        return world is next(iter(self._worlds.values()))

    def with_no_pause(self, key: Key, stored: StoreSummary, way: Callable[[], Way]) -> World:
        if (world := self.get(key, None)) is None:
            world = self._worlds[key, None] = World(key, None, way(), stored, stored, not self._is_watched)
        return world

    def in_a_pause(
        self, key: Key, paused: Paused, stored: StoreSummary, source: World, move: Timed, touched: bool
    ) -> World:
        """`move` leads there from `source`. Its way is the shortest so far, since each real move replays it."""
        world = self.get(key, paused)
        if world and len(world.way.tail) <= len(source.way.tail) + 1:
            return world
        way = source.way._replace(tail=(*source.way.tail, move), tail_touches=touched)
        if world is None:
            world = self._worlds[key, paused] = World(key, paused, way, source.base, stored, not self._is_watched)
        world.way = way
        world.base = source.base
        return world
