"""Playing known moves again: to see that a domain repeats itself, and to make a failure smaller."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_story._race.failure import Broken, Unrepeatable
from bounda_story._race.moves import FIRE_THE_FIRST, RELEASE, Move, Told, deliver
from bounda_story._race.plan import Plan
from bounda_story._race.runs.run import Run
from bounda_story._race.tally import Tally

__tracebackhide__ = True

# Making a failure shorter may take this many times the moves that finding it took, and in any case about a second.
_TIMES_THE_FINDING = 3
_FEWEST_MOVES_ALLOWED = 3_000
NOT_THE_SHORTEST = "hint: this story may not be the shortest; the search for a shorter one was cut short"
_MOST_MOVES_TO_PAIR = 24


class RepeatCheck:
    """Remembers what each sequence of moves led to: the classes produced, and the moves possible next.

    Field values are left out, so that a generated id is no difference.
    """

    def __init__(self) -> None:
        self._root: dict[Any, Any] = {}
        self._node = self._root

    def see(self, run: Run, possible: list[Move]) -> None:
        self._node = self._node.setdefault(run.moves[-1], {}) if run.moves else self._root
        seen = run.produced, possible
        before = self._node.setdefault(None, seen)
        if before != seen:
            once, again = (", ".join(cls.__name__ for cls in classes) or "nothing" for classes, _ in (before, seen))
            what = f"produced {once} in one run, and {again} in another"
            if once == again:
                what = "left other events waiting, or other timers pending, from one run to the next"
            raise Unrepeatable([f"the last step below {what}"], run)


def replay(
    plan: Plan,
    moves: Sequence[Move],
    repeats: RepeatCheck | None = None,
    tally: Tally | None = None,
    *,
    projected: bool = False,
) -> Broken | None:
    """Make those of the moves that are possible, then end the run.

    With `projected`, the projections catch up before each pause, so that no lane has to wait for them during it.
    """
    try:
        with Run(plan) as run:
            for move in moves:
                while projected and move.pause_after and deliver(PROJECTION) in run.options().work:
                    run.make(deliver(PROJECTION))
                possible = run.possible()
                if repeats:
                    repeats.see(run, possible)
                if move.plain in possible and move.verb != "release":
                    run.make(move)
            for move in run.closing_moves(moves[-1] if moves and moves[-1].verb == "release" else RELEASE):
                run.make(move)
    except Broken as broken:
        return broken
    if tally:
        tally.finished(run)
    return None


def confirm(plan: Plan, moves: Sequence[Move], found: Broken) -> Broken:
    """The same failure from a fresh start, with its whole timeline."""
    replays = []
    for _ in range(3):
        again = replay(plan, moves)
        if again is None or again.signature != found.signature:
            then = "passed" if again is None else f"failed otherwise: {again.headline}"
            raise Unrepeatable([f"in one run, {found.headline}", *found.details, f"played again, its moves {then}"])
        replays.append(again)
    _leave_out_generated_ids(*[broken.run.told for broken in replays])
    return replays[0]


def _leave_out_generated_ids(told: list[Told], *others: list[Told]) -> None:
    """A timer or an instance that has another id in each run cannot be named in a counterexample."""
    for index, (step, *again) in enumerate(zip(told, *others, strict=False)):
        if step.step == "fire" and any(other != step for other in again):
            told[index] = FIRE_THE_FIRST


def allowance(moves_to_find: int) -> int:
    """How many moves may go into making a failure shorter."""
    return max(_FEWEST_MOVES_ALLOWED, _TIMES_THE_FINDING * moves_to_find)


def shrink(plan: Plan, found: Broken, budget: int) -> Broken:
    """The simplest run that fails in the same way, among those that dropping or changing moves leads to.

    It makes about `budget` moves at most, and the failure says so if that was not enough.
    """
    best = found
    improved = True
    while improved:
        improved = False
        for moves in _simpler(best.run.moves, best.run.end):
            budget -= len(moves) + 1
            if budget < 0:
                break
            other = replay(plan, moves)
            if other and other.signature == found.signature and _size(other.run.moves) < _size(best.run.moves):
                best = other
                improved = True
                break
    best = confirm(plan, best.run.moves, best)
    if budget < 0:
        best.details.append(NOT_THE_SHORTEST)
    return best


def _size(moves: list[Move]) -> tuple[int, int, int]:
    odd_instants = sum(move.verb == "clock" and move.what.microsecond != 0 for move in moves)
    oddities = sum(move.verb in ("crash", "abort") or move.pause_after is not None for move in moves)
    return len(moves) + sum(len(move.strikes) for move in moves), oddities, odd_instants


def _simpler(moves: list[Move], end: Any) -> Iterator[list[Move]]:
    size = len(moves)
    while size:
        yield from (moves[:start] + moves[start + size :] for start in range(0, len(moves), size))
        size //= 2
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
        elif move.verb == "clock":
            times = [move.what + move.what.resolution, *(m.what for m in after if m.verb == "clock"), end]
            yield from ([*before, move._replace(what=time), *after] for time in times)
    if len(moves) <= _MOST_MOVES_TO_PAIR:
        for pair in combinations(range(len(moves)), 2):
            yield [move for index, move in enumerate(moves) if index not in pair]
