"""Running the two searches: the one that proves a race sound quickly, and the one that finds its shortest failure."""

from contextlib import closing, suppress
from typing import cast

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._testing.snapshots import Detail
from bounda_story._race.complete.finds import Finds
from bounda_story._race.complete.graph import Graph, Looked
from bounda_story._race.complete.growth import cut_short
from bounda_story._race.complete.proof import NoProof, Proof
from bounda_story._race.complete.shortest import Shortest
from bounda_story._race.complete.states import Failed, Space, moves_of
from bounda_story._race.complete.stray_state import StrayState
from bounda_story._race.complete.watch import Watch
from bounda_story._race.failure import Broken
from bounda_story._race.marks import Mark
from bounda_story._race.moves import deliver
from bounda_story._race.plan import Plan
from bounda_story._race.runs.fakes import StartCheck
from bounda_story._race.runs.replay import RepeatCheck, confirm, replay
from bounda_story._race.runs.run import Run
from bounda_story._race.runs.shrink import NOT_THE_SHORTEST, allowance, shrink
from bounda_story._race.tally import Tally

__tracebackhide__ = True

# The proof may be long in getting to a failure that lies near the start, so the other search has a share of the time.
_STATES_OF_PROOF_FOR_EACH_OF_SHORTEST = 40


def exhaust(plan: Plan, tally: Tally, max_states: int) -> None:
    search = _Search(plan, tally, max_states)
    starts = StartCheck()
    stray_state = StrayState(plan)
    while True:
        tally.restart()
        with suppress(Looked, _Refuted), closing(Graph(plan, search.details, starts)) as graph:
            finds = search.run(Space(graph))
            break
    if search.failure:
        raise search.failure
    stray_state.check()
    tally.restart()
    for marks, runs in finds.finished.items():
        tally.count(runs, [*cast(list[Mark], graph.marks.names(marks)), *graph.marks_of_given])
    repeats = RepeatCheck()
    replays = [*[(path, tally) for path in finds.unfinished()], *[(path, None) for path in finds.latest] * 2]
    for path, counted_in in replays:
        if broken := replay(plan, moves_of(path), repeats, counted_in, projected=not graph.projections_move):
            raise confirm(plan, broken.run.moves, broken)
    # A search that never had to go back has not yet started a run after one that used the services.
    with Run(plan, Watch()) as run:
        starts.see(run)


class _Refuted(Exception):
    """A failure was met that may not be the shortest. It may have left the search's run in any condition."""


class _Search:
    def __init__(self, plan: Plan, tally: Tally, max_states: int) -> None:
        self._plan = plan
        self._tally = tally
        self._max_states = max_states
        self.details: set[Detail] = set()
        # A failure that may not have the fewest moves.
        self.failure: Broken | None = None
        # The moves of all starts so far, and how many there were when that failure was met.
        self._effort = 0
        self._effort_to_find = 0

    def run(self, space: Space) -> Finds:
        try:
            return self._run(space)
        finally:
            self._effort += space.effort

    def _run(self, space: Space) -> Finds:
        shortest = Shortest(space)

        def on_state() -> None:
            count = proof.seen.count
            self._show(count, proof.finds)
            if count > self._max_states:
                raise NoProof
            if count % _STATES_OF_PROOF_FOR_EACH_OF_SHORTEST == 0:
                self._advance(space, shortest)

        proof = Proof(space, on_state)
        if self.failure is None:
            try:
                proof.run()
                return proof.finds
            except NoProof:
                failed = None
            except Failed as error:
                failed = error
            if failed:
                raise self._refuted(space, failed)
        while self._advance(space, shortest):
            self._show(shortest.seen.count, shortest.finds)
            is_too_large = shortest.seen.count > self._max_states
            if self.failure:
                spent = self._effort + space.effort - self._effort_to_find
                if is_too_large or spent > allowance(self._effort_to_find):
                    raise self._shrunk(self.failure)
            elif is_too_large:
                raise cut_short(space, self._max_states, [*proof.seen, *shortest.seen], self._tally.runs)
        return shortest.finds

    def _shrunk(self, found: Broken) -> Broken:
        failure = shrink(self._plan, found, allowance(self._effort_to_find))
        if NOT_THE_SHORTEST not in failure.details:
            failure.details.append(NOT_THE_SHORTEST)
        return failure

    def _refuted(self, space: Space, failed: Failed) -> _Refuted:
        moves = failed.moves
        if _lacks_projections(space, failed):
            # Also before a pause, in which other lanes would wait for them. A replay leaves out what is not possible.
            catch_up = [deliver(PROJECTION)] * failed.broken.run.runner.stage.harness.last_position()
            moves = [each for move in moves for each in ([*catch_up, move] if move.pause_after else [move])] + catch_up
            self.details.add("rows")
        self.failure = confirm(self._plan, moves, failed.broken)
        self._effort_to_find = self._effort + space.effort
        return _Refuted()

    def _advance(self, space: Space, shortest: Shortest) -> bool:
        try:
            return shortest.advance()
        except Failed as error:
            failed = error
        # Outside the `except`, or the errors of the domain would be chained to ours.
        if _lacks_projections(space, failed):
            raise self._refuted(space, failed)
        raise confirm(self._plan, failed.moves, failed.broken)

    def _show(self, states: int, finds: Finds) -> None:
        self._tally.states = states
        self._tally.runs = finds.runs
        self._tally.tick()


def _lacks_projections(space: Space, failed: Failed) -> bool:
    """Whether it came to rest only because the projections kept up by themselves. In a real run, that takes moves."""
    graph = space.graph
    if not failed.broken.at_rest or failed.moves[-1].verb == "release":
        return False
    return bool(graph.wiring.tables) and not graph.projections_move
