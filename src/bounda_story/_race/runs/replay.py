"""Playing known moves again, and seeing that a domain repeats itself."""

from collections.abc import Sequence
from typing import Any

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_story._race.failure import Broken, FailedRun, Unrepeatable
from bounda_story._race.moves import RELEASE, Move, Told, deliver, written
from bounda_story._race.plan import Plan
from bounda_story._race.runs.run import Run
from bounda_story._race.simulation.plan import SimulationPlan
from bounda_story._race.simulation.run import SimulatedRun
from bounda_story._race.tally import Tally
from bounda_story._race.telling.queues import look_up_of

__tracebackhide__ = True

_FIRE_THE_FIRST = written("first_timer = story.app.timers()[0]", "story.fire(first_timer.ref, first_timer.command_id)")


def start(plan: Plan) -> Run:
    return SimulatedRun(plan) if isinstance(plan, SimulationPlan) else Run(plan)


class RepeatCheck:
    """Remembers what each sequence of moves led to: the classes produced, and the moves possible next.

    Field values are left out, so that a generated id is no difference.
    """

    def __init__(self) -> None:
        self._root: dict[Any, Any] = {}
        # The run that it saw last, and how far that had got.
        self._run: Run | None = None
        self._node = self._root
        self._moves_seen = 0

    def see(self, run: Run) -> None:
        if run is not self._run:
            self._run = run
            self._node = self._root
            self._moves_seen = 0
        for move in run.moves[self._moves_seen :]:
            self._node = self._node.setdefault(move.without_ids, {})
        self._moves_seen = len(run.moves)
        seen = run.produced, [move.without_ids for move in run.possible()]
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
        with start(plan) as run:
            for move in moves:
                while projected and move.pause_after and deliver(PROJECTION) in run.options().work:
                    run.make(deliver(PROJECTION))
                if repeats:
                    repeats.see(run)
                if move.verb != "release" and run.allows(move):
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
    first, second, third = replays
    _leave_out_generated_ids(first.run, second.run.told, third.run.told)
    pairs = zip(first.run.generated(), second.run.generated(), strict=False)
    first.generated = [once for once, again in pairs if once != again]
    return first


def _leave_out_generated_ids(run: FailedRun, *others: list[Told]) -> None:
    """A timer or a queue that has another id in each run cannot be named in a counterexample."""
    told = run.told
    for index, (step, *again) in enumerate(zip(told, *others, strict=False)):
        if step.step == "fire" and any(other != step for other in again):
            told[index] = _FIRE_THE_FIRST
        elif step.position and any(other.kwargs.get("queue") != step.kwargs["queue"] for other in again):
            step.kwargs["queue"] = look_up_of(step.kwargs["queue"], step.position, run.runner.stage.harness)
