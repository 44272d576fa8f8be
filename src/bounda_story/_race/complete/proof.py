"""The search that finds out whether any run fails. It goes depth first, and leaves out two kinds of move.

**Early releases.** A release does what deliveries and timers would do, in one of their orders. So it is only made when
there are none left.

**Moves that commute with the work in hand.** That work is the deliveries that wait, and those that they lead to. It is
tried first, in all its orders, followed by everything else. If the two touched nothing in common, each order in which
something else comes earlier ends as one of those did, and shows the checks nothing new. Otherwise those are tried too.
With no delivery waiting, an attempt that every run sends can be that work, together with what it leads to.

In a concurrent lane, each ready queue has a delivery that waits. Two deliveries of one queue never commute unseen: a
policy's come from writes to one instance, and a process manager's both write its process.

A paused delivery is work in hand too. A pause only forbids moves, and forbids no more of either kind once the two kinds
are taken apart, so the same holds with pauses.

The first kind of work skips no state of rest, since there is none until it is done. An attempt would: the others may
all come to rest without it. So with `at_rest` checks, no attempt is taken as the work in hand.
"""

from collections.abc import Callable
from datetime import timedelta

from bounda_core._model.wiring.handlers import Subscription
from bounda_story._race.complete.finds import Finds
from bounda_story._race.complete.footprints import DEADLINES, EVERYTHING, NOTHING, Footprint
from bounda_story._race.complete.states import Path, Seen, Space, State
from bounda_story._race.moves import FIRE, Move

__tracebackhide__ = True

# A release fails if a chain of reactions is more than 100 long. In a run of no more moves than this, none is.
_MOST_MOVES = 100
# With one of these details, the order of any two events can be seen.
_ORDERS = frozenset({"envelopes", "lag", "order", "places", "rows", "timers"})
# Which timer can fire and where the clock can stop follows from the deadlines, even if no such move is left later.
_TIME = Footprint(DEADLINES, 0)


class NoProof(Exception):
    """In this race a release may choose a unit that no single move can, so early releases must be tried too.

    Both take their units from the same dispatcher, but a drain reads the clock once and goes cycle by cycle, while a
    move takes the first unit of one cursor now.
    """


def _retries_at_once(handler: Subscription) -> bool:
    retry = handler.retry
    return retry is not None and retry.attempts > 1 and timedelta() in (retry.wait, retry.max_wait)


class Below:
    """The footprints of what can follow a state: of the work in hand, of what comes after that, and of all."""

    __slots__ = ("all", "later", "work")

    def __init__(self) -> None:
        # Until its visit has ended, they are not known.
        self.work = self.later = self.all = EVERYTHING


class Proof:
    def __init__(self, space: Space, on_state: Callable[[], None]) -> None:
        self._space = space
        self._on_state = on_state
        self._reorders = not _ORDERS & space.graph.details
        self._attempts_lead = self._reorders and not space.graph.plan.at_rest
        self.finds = Finds()
        self.seen = Seen[Below]()

    def run(self) -> None:
        if "clock" in self._space.graph.details or any(map(_retries_at_once, self._space.graph.wiring.subscriptions)):
            raise NoProof  # Work comes due in the middle of a drain, which goes on with what it had.
        self._visit(self._space.first, None, 0, 0)

    def _visit(self, state: State, path: Path, marks: int, depth: int, is_undone_by_a_crash: bool = False) -> Below:
        """`is_undone_by_a_crash` says that a delivery has just paused, and had changed nothing by then.

        Whatever follows its crash can then follow the state before it too, whose visit is under way. So this one leaves
        the crash out. Its footprints are thus only good for that visit, and to any other they stay unknown.
        """
        # A drain gives each blocked queue a try in turn, and a move only ever the oldest. In a concurrent lane, the
        # failure that blocks a move's queue would block a drain's whole cursor.
        if depth >= _MOST_MOVES or state.world.stored.has_blocked_queue:
            raise NoProof
        self.seen.add(state, own := Below())
        self._on_state()
        space = self._space
        work = NOTHING
        later = _TIME
        everything = NOTHING
        options = space.options(state, path)
        # Mishaps come last, since the states after them are mostly covered by then.
        mishaps = [*options.crashes] if state.budget.crashes else []
        if is_undone_by_a_crash:
            mishaps = [move for move in mishaps if move.verb != "abort"]
        others_done = False
        for moves in ([*options.work], mishaps):
            for move in moves:
                footprint, child = self._try(state, move, path, marks, depth, own, mishaps)
                work = work.join(footprint)
                everything = everything.join(footprint)
                if child:
                    work = work.join(child.work)
                    later = later.join(child.later)
                    everything = everything.join(child.all)
            if not others_done and (not (options.work and self._reorders) or work.clashes(later)):
                others_done = True
                by_time = space.by_time(options, state.now)
                others = [*space.sends(state, path), *by_time]
                others += () if options.work or FIRE in by_time else space.endings(state)
                for move in others:
                    footprint, child = self._try(state, move, path, marks, depth, own, others)
                    everything = everything.join(footprint).join(child.all if child else NOTHING)
                    leads = child and self._attempts_lead and not options.work and space.is_certain(move)
                    if leads and child and not footprint.join(child.work).clashes(child.later):
                        break
        below = Below() if is_undone_by_a_crash else own
        below.all = everything.join(Footprint(state.world.as_seen.watched, 0))
        below.work = work
        below.later = later if options.work else below.all.join(_TIME)
        return below

    def _try(
        self, state: State, move: Move, before: Path, marks: int, depth: int, own: Below, more: list[Move]
    ) -> tuple[Footprint, Below | None]:
        """The variants of the move are added to `more`."""
        path = move, before
        edge, after = self._space.follow(state, move, path)
        self.finds.note_marks(edge.marks, path)
        more += self._space.variants(state, edge)
        if after is None:
            self.finds.note_end(marks | edge.marks, path)
            return edge.footprint, None
        is_undone = after.world.twin is state.world and after.world.crashes_cleanly
        child = self.seen.covering(after) or self._visit(after, path, marks | edge.marks, depth + 1, is_undone)
        return edge.footprint, None if child is own else child
