"""The states of a race, the moves between them, and which of them a search has no need to visit."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from bounda_story._race import moves
from bounda_story._race.complete.graph import Graph
from bounda_story._race.complete.worlds import Edge, World
from bounda_story._race.failure import Broken
from bounda_story._race.moves import RELEASE, Move, PossibleMoves, variants

__tracebackhide__ = True

# About how many moves that are known already can be followed in the time that it takes to make one.
_LOOK_UPS_IN_A_MOVE = 20

T = TypeVar("T")
# The moves that lead to a state, last first, as nested pairs.
Path = Any


class Budget(NamedTuple):
    """The mishaps that a run may still have."""

    faults: tuple[int, ...]
    crashes: int
    pauses: int

    def covers(self, other: "Budget") -> bool:
        return self[1] >= other[1] and self[2] >= other[2] and (not other[0] or set(self[0]).issuperset(other[0]))


class State(NamedTuple):
    world: World
    now: datetime
    attempts: tuple[int, ...]
    budget: Budget


class Failed(Exception):
    def __init__(self, path: Path, broken: Broken) -> None:
        self.moves = moves_of(path)
        self.broken = broken


def moves_of(path: Path) -> list[Move]:
    found = []
    while path:
        move, path = path
        found.append(move)
    return found[::-1]


class Space:
    """Its methods raise Failed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._plan = (plan := graph.plan)
        budget = Budget(tuple(range(len(plan.faults))), plan.redeliveries, plan.pauses)
        self.first = State(graph.root, graph.start, tuple(range(len(plan.attempts))), budget)
        self._sends = [moves.send(index) for index in self.first.attempts]
        self._optional = {index for index, attempt in enumerate(plan.attempts) if attempt.when is not None}
        # How many moves were looked up or made.
        self._followed = 0
        self._by_time: dict[tuple[PossibleMoves, datetime], list[Move]] = {}

    @property
    def effort(self) -> int:
        """The work so far, in moves made. Unlike seconds, it is the same on every machine."""
        return self.graph.moves_made + self._followed // _LOOK_UPS_IN_A_MOVE

    def options(self, state: State, path: Path) -> PossibleMoves:
        try:
            return self.graph.options(state.world, state.now)
        except Broken as broken:
            raise Failed(path, broken) from None

    def sends(self, state: State, path: Path) -> list[Move]:
        world, now, attempts, _ = state
        try:
            return [self._sends[i] for i in attempts if i not in self._optional or self.graph.allows(world, now, i)]
        except Broken as broken:
            raise Failed(path, broken) from None

    def by_time(self, options: PossibleMoves, now: datetime) -> list[Move]:
        if (found := self._by_time.get((options, now))) is None:
            found = self._by_time[options, now] = options.by_time(now, self.graph.end, self._plan.times)
        return found

    def is_certain(self, move: Move) -> bool:
        """Whether it is an attempt that every run sends."""
        return move.verb == "send" and move.what not in self._optional

    def endings(self, state: State) -> list[Move]:
        return [RELEASE] if state.now >= self.graph.end and self._optional.issuperset(state.attempts) else []

    def follow(self, state: State, move: Move, path: Path) -> tuple[Edge, State | None]:
        """`path` ends with the move. There is no state after a release."""
        world, now, attempts, budget = state
        self._followed += 1
        try:
            edge = self.graph.edge(world, now, move)
        except Broken as broken:
            raise Failed(path, broken) from None
        verb, what, strikes, pause_after, *_ = move
        if edge.world is None:
            return edge, None
        if verb == "clock":
            now = what
        elif verb == "send":
            attempts = tuple([index for index in attempts if index != what])
        elif strikes or pause_after or verb == "crash" or verb == "abort":
            struck = [strike.fault for strike in strikes]
            faults = tuple([index for index in budget.faults if index not in struck])
            budget = Budget(faults, budget.crashes - (verb in ("crash", "abort")), budget.pauses - bool(pause_after))
        after = State(edge.world, edge.now or now, attempts, budget)
        if self._plan.at_rest:
            try:
                self.graph.check_rest(after.world, after.now)
            except Broken as broken:
                raise Failed(path, broken) from None
        return edge, after

    def variants(self, state: State, edge: Edge) -> list[Move]:
        faults, _, pauses = state.budget
        may_pause = pauses > 0 and edge.move.verb == "deliver"
        if not (edge.uses and (faults or may_pause)):
            return []
        struck = [strike.fault for strike in edge.move.strikes]
        left = [index for index in faults if index not in struck]
        found = variants(edge.move, edge.uses, self._plan, left, may_pause)
        return [move for move in found if not self.graph.pauses.is_needless(edge, move)]


class Seen(Generic[T]):
    """A state needs no visit after one that differs only in having more mishaps left: that can do all that it can."""

    def __init__(self) -> None:
        self._visits: dict[tuple[Any, ...], list[tuple[Budget, T]]] = {}
        self.count = 0

    def covering(self, state: State) -> T | None:
        budget = state[3]
        for other, note in self._visits.get(state[:3], ()):
            if other is budget or other.covers(budget):
                return note
        return None

    def add(self, state: State, note: T) -> None:
        self._visits.setdefault(state[:3], []).append((state[3], note))
        self.count += 1

    def __iter__(self) -> Iterator[State]:
        return (State(*rest, budget) for rest, visits in self._visits.items() for budget, _ in visits)  # type: ignore[call-arg]
