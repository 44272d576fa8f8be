"""Making a failure smaller: dropping and changing moves for as long as the run fails in the same way."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

from bounda_story._race.failure import Broken, FailedRun
from bounda_story._race.moves import TICK, Move
from bounda_story._race.plan import Plan
from bounda_story._race.runs.replay import confirm, replay

__tracebackhide__ = True

# Making a failure shorter may take this many times the moves that finding it took, and in any case about a second.
_TIMES_THE_FINDING = 3
_FEWEST_MOVES_ALLOWED = 3_000
NOT_THE_SHORTEST = "hint: this story may not be the shortest; the search for a shorter one was cut short"
_MOST_MOVES_TO_PAIR = 24

# Gives moves to try in place of a run's.
Pass = Callable[[FailedRun], Iterator[list[Move]]]
# The smaller, the simpler.
Size = Callable[[FailedRun], tuple[float, ...]]


def allowance(moves_to_find: int) -> int:
    """How many moves may go into making a failure shorter."""
    return max(_FEWEST_MOVES_ALLOWED, _TIMES_THE_FINDING * moves_to_find)


def size_of_moves(run: FailedRun) -> tuple[float, ...]:
    moves = run.moves
    odd_instants = sum(move.verb == "clock" and move.what.microsecond != 0 for move in moves)
    oddities = sum(move.verb in ("crash", "abort") or move.pause_after is not None for move in moves)
    return len(moves) + sum(len(move.strikes) for move in moves), oddities, odd_instants


def without_blocks(run: FailedRun) -> Iterator[list[Move]]:
    moves = run.moves
    size = len(moves)
    while size:
        yield from (moves[:start] + moves[start + size :] for start in range(0, len(moves), size))
        size //= 2


def without_mishaps(run: FailedRun) -> Iterator[list[Move]]:
    moves = run.moves
    for index, move in enumerate(moves):
        before = moves[:index]
        after = moves[index + 1 :]
        for strike in move.strikes:
            yield [*before, move._replace(strikes=tuple(other for other in move.strikes if other != strike)), *after]
        if move.strikes and moves[-1].verb == "release" and after:
            yield [*before, *after[:-1], moves[-1]._replace(strikes=move.strikes + moves[-1].strikes)]
        if move.pause_after:
            yield [*before, move._replace(pause_after=None), *after]
        if move.verb in ("crash", "abort"):
            yield [*before, move._replace(verb="deliver" if move.verb == "crash" else "resume"), *after]


def at_later_times(run: FailedRun) -> Iterator[list[Move]]:
    moves = run.moves
    for index, move in enumerate(moves):
        if move.verb == "clock":
            after = moves[index + 1 :]
            times = [move.what + TICK, *(other.what for other in after if other.verb == "clock"), run.end]
            yield from ([*moves[:index], move._replace(what=time), *after] for time in times)


def without_a_queue(run: FailedRun) -> Iterator[list[Move]]:
    """A queue whose id is another in each run is found by its place, which changes with the queues before it."""
    moves = run.moves
    for index, move in enumerate(moves):
        after = moves[index + 1 :]
        # A delivery that is dropped leaves its queue waiting. With a command that is dropped, its queues go.
        shifted = [other.with_its_queue_moved(1 if move.queue else -1) for other in after]
        if shifted != after:
            yield [*moves[:index], *shifted]


def without_pairs(run: FailedRun) -> Iterator[list[Move]]:
    if len(run.moves) <= _MOST_MOVES_TO_PAIR:
        for pair in combinations(range(len(run.moves)), 2):
            yield [move for index, move in enumerate(run.moves) if index not in pair]


_PASSES = (without_blocks, without_mishaps, at_later_times, without_a_queue, without_pairs)


def shrink(
    plan: Plan, found: Broken, budget: int, passes: Sequence[Pass] = _PASSES, size: Size = size_of_moves
) -> Broken:
    """The simplest run that fails in the same way, among those that the passes lead to.

    It makes about `budget` moves at most, and the failure says so if that was not enough.
    """
    shrinker = _Shrinker(plan, found, budget, size)
    # The early passes are the cheap ones, and each success gives them new chances.
    while shrinker.budget >= 0 and any(map(shrinker.improves_with, passes)):
        pass
    best = confirm(plan, shrinker.best.run.moves, shrinker.best)
    if shrinker.budget < 0:
        best.details.append(NOT_THE_SHORTEST)
    return best


class _Shrinker:
    def __init__(self, plan: Plan, found: Broken, budget: int, size: Size) -> None:
        self._plan = plan
        self._size = size
        self._tried: set[tuple[Move, ...]] = set()
        self.best = found
        self.budget = budget

    def improves_with(self, simpler: Pass) -> bool:
        """After a success it goes on from the same place, since what came before has just failed."""
        before = self.best
        candidates = simpler(before.run)
        place = 0
        while self.budget >= 0 and (moves := next(candidates, None)) is not None:
            if self._is_better(moves):
                candidates = islice(simpler(self.best.run), place, None)
            else:
                place += 1
        return self.best is not before

    def _is_better(self, moves: list[Move]) -> bool:
        if tuple(moves) in self._tried:
            return False
        self._tried.add(tuple(moves))
        self.budget -= len(moves) + 1
        other = replay(self._plan, moves) if self.budget >= 0 else None
        if other is None or other.signature != self.best.signature:
            return False
        # A simulation's ending may take many more steps than it has moves.
        self.budget -= max(0, len(other.run.runner.stage.steps) - len(other.run.told) - 100)
        if self._size(other.run) >= self._size(self.best.run):
            return False
        self.best = other
        return True
