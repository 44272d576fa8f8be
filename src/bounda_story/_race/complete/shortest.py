"""The search that goes breadth first and leaves out no order, so that its first failure has the fewest moves."""

from collections import deque

from bounda_story._race.complete.finds import Finds
from bounda_story._race.complete.states import Path, Seen, Space, State
from bounda_story._race.moves import Move

__tracebackhide__ = True


class Shortest:
    def __init__(self, space: Space) -> None:
        self._space = space
        self.finds = Finds()
        self.seen = Seen[bool]()
        self.seen.add(space.first, True)
        # With a move, an entry stands for that move alone. Each fault that strikes counts as one more move, so the
        # variants that have one wait for their turn here, like the states that are one move further.
        self._frontier: deque[tuple[State, Path, int, Move | None]] = deque([(space.first, None, 0, None)])

    def advance(self) -> bool:
        """Make the moves of one more state. False if there is none."""
        if not self._frontier:
            return False
        space = self._space
        (state, before, marks, only) = self._frontier.popleft()
        moves = [only] if only else self._moves(state, before)
        for move in moves:
            path = move, before
            edge, after = space.follow(state, move, path)
            self.finds.note_marks(edge.marks, path)
            if after is None:
                self.finds.note_end(marks | edge.marks, path)
            elif not self.seen.covering(after):
                self.seen.add(after, True)
                self._frontier.append((after, path, marks | edge.marks, None))
            for other in space.variants(state, edge):
                if other.pause_after:
                    moves.append(other)
                else:
                    self._frontier.append((state, before, marks, other))
        return True

    def _moves(self, state: State, path: Path) -> list[Move]:
        space = self._space
        options = self._space.options(state, path)
        moves = [*space.sends(state, path), *options.work, *space.by_time(options, state.now), *space.endings(state)]
        return [*moves, *options.crashes] if state.budget.crashes else moves
