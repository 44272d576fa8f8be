"""Working out what a move does during a pause, in place of making it.

A paused handler cannot be copied, so a real move in a paused world first replays every move since the pause began. Most
need not be made, because an equal move was. But for the last rule, nothing is left out here: a search gets the edges
that real moves would give it. So the checks see every state during a pause, a crash can come in each, and a failure has
the fewest moves. Where no rule applies, the move is made.

1. **What lands in a pause does what it would do without one.** A handler's calls commit one by one, and all else about
   it is out of sight until it ends. So a paused world has a *twin*, with the same store and services and no paused
   delivery. A send, a timer, a clock move or another lane's delivery does the same in both, and the checks see the
   same. The pause only forbids moves: those of its lane and, if that is the main lane, the timers, the projections and
   the delivery of any event that the projections have not had. In a concurrent lane it leaves the other queues free,
   until pauses fill the lane.
2. **A crash leads to the twin,** if the handler does nothing on its way out. That is tried once. It stays true until
   something lands that changes the services, if the handler has used one, since its `finally` may look at that.
3. **To resume at once is to deliver with no pause,** and a release does what it would do after a resumption.
4. **The rest of a handler can go before a move that it has nothing in common with.** Say that it was resumed in one
   world, and that a move leads from there to a second paused world. If neither wrote what the other read or wrote, both
   orders end in the same world, so to resume in the second is to make that move after the first resumption. Both must
   be at one time on the clock. Their *strict* footprints decide, in which any two writes to the log, to the timers or
   to the backlog clash, since those keep an order. The rest of a handler counts as reading the services if its first
   part used one, because it may have kept a piece of it, and as writing the processes that its first part stepped.
5. **A pause after the last call is left out if nobody can tell.** That is so if the delivery used no service, did not
   fail, is no retry, and then looked at neither the clock nor the app. All that is left is to store its progress and
   its processes. While nobody looks at those before a state of rest, what lands in the pause could as well follow the
   whole delivery, or its crash, and would show the checks the same, in no more moves.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime

from bounda_core._model.wiring.cursors import MAIN_LANE
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.snapshots import Detail, StoredEvent
from bounda_story._race.complete.footprints import ALWAYS, BACKLOG, CLOCK, EVERYTHING, ROWS, SERVICES, Footprint
from bounda_story._race.complete.travel import Timed
from bounda_story._race.complete.worlds import Edge, NewEvent, NextEvent, Paused, World, Worlds, for_the_proof
from bounda_story._race.moves import RELEASE, Move, PossibleMoves, as_a_crash

__tracebackhide__ = True


class Pauses:
    """`edge` gives what a move does in a world, and `options` the moves that are possible there.

    `goals` has the marks of all functions in `reaches`.
    """

    def __init__(
        self,
        wiring: Wiring,
        worlds: Worlds,
        edge: Callable[[World, datetime, Move], Edge],
        options: Callable[[World, datetime], PossibleMoves],
        details: set[Detail],
        goals: int,
    ) -> None:
        self._wiring = wiring
        self._worlds = worlds
        self._edge = edge
        self._options = options
        self._projections_move = bool(wiring.tables and details & {"rows", "lag"})
        self._sees_progress = bool(details & {"progress", "lag"})
        self._goals = goals
        self._lanes = {name: cursor.lane for name, cursor in wiring.all_cursors.items()}
        # The cursors that must wait for the projections while the main lane is paused.
        self.side_cursors = [name for name, lane in self._lanes.items() if wiring.tables and lane != MAIN_LANE]

    def holds_main_lane(self, paused: Paused) -> bool:
        return any(self._lanes[move.what] == MAIN_LANE for move in paused.resumptions)

    # What a pause forbids.

    def options(self, paused: Paused, free: PossibleMoves, next_events: dict[Hashable, NextEvent]) -> PossibleMoves:
        """Those of the `free` moves that the pause allows. To resume comes first, since later edges build on it."""
        in_lane = Counter(self._lanes[move.what] for move in paused.resumptions)
        held = {move.actor for move in paused.resumptions}
        stopped = set(held)
        if MAIN_LANE in in_lane:
            for actor, event in next_events.items():
                if not event.is_projected or event.id in (paused.held_back or ()):
                    stopped.add(actor)

        def is_allowed(move: Move) -> bool:
            # A delivery without a queue needs the whole lane.
            room = 1 if move.queue is None else self._concurrency(move)
            return move.actor not in stopped and in_lane[self._lanes[move.what]] < room

        def allowed(verb: str, moves: tuple[Move, ...]) -> list[Move]:
            deliveries = [move for move in moves if move.verb == verb]
            gone = [move for move in deliveries if move.actor in held]
            return [_moved_up(move, gone) for move in deliveries if is_allowed(move)]

        return free._replace(
            work=(*paused.resumptions, *allowed("deliver", free.work)),
            crashes=(*map(as_a_crash, paused.resumptions), *allowed("crash", free.crashes)),
            timer=None if MAIN_LANE in in_lane else free.timer,
        )

    def new_events(self, records: Iterable[StoredEvent]) -> tuple[NewEvent, ...]:
        """What `holding_back` needs to know of the events of a move."""
        if self._projections_move or not self.side_cursors:
            return ()
        events = []
        for id, name in records:
            for_a_table = any(table.listeners.get(name) for table in self._wiring.tables)
            for_a_lane = any(self._wiring.cursors[cursor].listeners.get(name) for cursor in self.side_cursors)
            events.append(NewEvent(id, for_a_table, for_a_lane))
        return tuple(events)

    def holding_back(self, paused: Paused, events: tuple[NewEvent, ...]) -> Paused:
        """While nobody looks at projections, the search lets them run even in a pause of the main lane. That keeps
        its store equal to the twin's. So we must note here which events they would not have had."""
        if not self.holds_main_lane(paused):
            return paused if paused.held_back is None else paused._replace(held_back=None)
        for event in events:
            if event.for_a_table or paused.held_back is not None:
                held_back: frozenset[Hashable] = paused.held_back or frozenset()
                paused = paused._replace(held_back=held_back | {event.id} if event.for_a_lane else held_back)
        return paused

    # The start of a pause.

    def is_needless(self, whole: Edge, variant: Move) -> bool:
        """Whether it pauses after the last call of this delivery, with nothing left to do that anybody could see."""
        if variant.pause_after != len(whole.uses) or self._sees_progress:
            return False
        ending = self._ending(whole)
        return ending.read == ALWAYS and not ending.written & (SERVICES | BACKLOG | ROWS)

    def _ending(self, whole: Edge) -> Footprint:
        if self._projections_move and self.side_cursors and self._lanes[whole.move.what] == MAIN_LANE:
            return whole.ending.join(Footprint(0, ROWS))  # It frees the projections for the other lanes.
        return whole.ending

    def note_start(self, source: World, now: datetime, start: Edge) -> None:
        """To resume at once is to deliver with no pause."""
        world = start.world
        assert world is not None
        whole = source.known_edge(now, start.move._replace(pause_after=None))
        if source.paused or not world.paused or whole is None or whole.strict == EVERYTHING:
            return
        assert whole.world is not None
        strict = whole.strict
        footprint = whole.footprint
        if start.move.pause_after == len(whole.uses) and whole.ending != whole.strict:
            strict = self._ending(whole)
            footprint = for_the_proof(strict, world.stored, whole.world.stored)
        resumed = Edge(
            world.paused.resumptions[0],
            whole.world,
            whole.marks & (~start.marks | self._goals),
            whole.uses[len(start.uses) :],
            footprint,
            strict,
            is_timed=whole.is_timed and bool(strict.read & CLOCK or not whole.world.is_quiet),
        )
        world.remember(now, resumed)

    # What a move does in a pause.

    def infer(self, world: World, now: datetime, move: Move) -> Edge | None:
        """None if the move must be made."""
        assert world.paused is not None
        match move.verb:
            case "resume":
                return self._resume(world, now, move)
            case "abort":
                return self._abort(world, world.paused, move)
            case "release":
                return self._release(world, world.paused, now, move)
        return self._land(world, world.paused, (now, move))

    def _land(self, world: World, paused: Paused, timed: Timed) -> Edge | None:
        now, move = timed
        if world.twin is None or move.pause_after:
            return None
        if self._projections_move and move.verb in ("deliver", "crash") and self.holds_main_lane(paused):
            return None  # In the twin, the delivery would first bring the projections to its event.
        same = self._same_move(world.twin, now, move)
        if same is None:
            return None
        edge = self._edge(world.twin, now, same)
        if edge.strict == EVERYTHING:
            return None  # It may use the app in a way that a pause refuses.
        twin = edge.world
        assert twin is not None
        touched = world.way.tail_touches or twin.services != world.services
        paused = self.holding_back(paused, edge.events)
        after = self._worlds.in_a_pause(twin.key, paused, twin.stored, world, timed, touched)
        after.twin = twin
        after.crashes_cleanly |= world.crashes_cleanly and not edge.strict.clashes(Footprint(paused.kept.read, 0))
        return edge._replace(move=move, world=after, is_inert=False)

    def _same_move(self, world: World, now: datetime, move: Move) -> Move | None:
        """A move of another world as this one has it, where its queue may have another place. None if it lacks it."""
        if move.verb not in ("deliver", "crash", "resume", "abort") or self._concurrency(move) == 1:
            return move
        options = self._options(world, now)
        for other in (*options.work, *options.crashes):
            if other.verb == move.verb and other.actor == move.actor:
                return move._replace(queue=other.queue)
        return None

    def _concurrency(self, move: Move) -> int:
        return self._wiring.all_cursors[move.what].concurrency

    def _abort(self, world: World, paused: Paused, move: Move) -> Edge | None:
        if not (world.crashes_cleanly and len(paused.resumptions) == 1):
            return None
        assert world.twin is not None
        strict = Footprint(ALWAYS | paused.kept.read, 0)
        return Edge(move, world.twin, 0, (), for_the_proof(strict, world.stored, world.stored), strict)

    def _resume(self, world: World, now: datetime, move: Move) -> Edge | None:
        if world.came_by is None:
            return None
        before, then, landed = world.came_by
        # Only a resumption that a search has made is used. A failure of a new one would be blamed on the wrong moves.
        earlier = before.known_edge(now, move)
        if then != now or earlier is None or earlier.strict.clashes(landed.strict):
            return None
        assert earlier.world is not None
        same = self._same_move(earlier.world, now, landed.move)
        if same is None:
            return None
        later = self._edge(earlier.world, now, same)
        assert later.world is not None
        return earlier._replace(
            world=later.world,
            marks=earlier.marks & ~self._goals | later.marks & self._goals,
            footprint=for_the_proof(earlier.footprint, world.stored, later.world.stored),
            is_timed=earlier.is_timed or later.is_timed,
        )

    def _release(self, world: World, paused: Paused, now: datetime, move: Move) -> Edge | None:
        resumed = world.known_edge(now, paused.resumptions[0])
        if resumed is None or move.strikes:
            return None
        assert resumed.world is not None
        released = self._edge(resumed.world, now, RELEASE)
        return released._replace(
            marks=resumed.marks & ~self._goals | released.marks,
            uses=(*resumed.uses, *released.uses),
            is_timed=resumed.is_timed or released.is_timed,
        )


def _moved_up(move: Move, gone: list[Move]) -> Move:
    """With the place that its queue has once those of the moves that are `gone` are no longer ready."""
    if move.queue is None:
        return move
    place = move.queue.place
    ahead = [other for other in gone if other.what == move.what and other.queue and other.queue.place < place]
    return move.with_its_queue_moved(-len(ahead))
