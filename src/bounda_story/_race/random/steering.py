"""Choosing the moves of one random run, where `novelty` has none to suggest.

An even choice among the possible moves mostly gives tame orders: a subscriber seldom stays behind for long, and
the clock soon jumps to the end. So each run first draws a temperament, a weight for each actor over several orders
of magnitude, and now and then draws an actor's weight again. Orders in which one actor starves or races ahead are
then common.

Such orders seldom get to the end of a chain of deadlines, such as the third retry of a payment. So many runs
open calmly, up to one of the later deadlines if there are any.
"""

from collections.abc import Hashable, Sequence
from datetime import datetime
from itertools import zip_longest
from random import Random

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_story._race.moves import RELEASE, TICK, Move, Strike, clock
from bounda_story._race.plan import Plan
from bounda_story._race.random.memory import Memory
from bounda_story._race.random.novelty import Guide
from bounda_story._race.runs.fakes import StartCheck
from bounda_story._race.runs.replay import RepeatCheck
from bounda_story._race.runs.run import Run

__tracebackhide__ = True

# Past this, the run is ended in the fewest moves. Release then finds any loop of reactions.
_MOST_CHOSEN_MOVES = 400
_MOST_CALM_MOVES = 300
_SPREAD = 2.0
_REDRAW = 0.5


class _Temperament:
    def __init__(self, random: Random, plan: Plan) -> None:
        self._random = random
        self._weights: dict[Hashable, float] = {}
        self._crash_chance = random.choice([0.15, 0.35, 0.7])
        # How much likelier each deadline is than the one after it, and the moment before one than the deadline.
        self._nearness = random.choice([1.0, 3.0, 9.0])
        self._caution = random.choice([0.1, 0.5, 3.0])
        self._fault_chance = random.choice([0.2, 0.5, 0.9]) if plan.faults else 0
        self._pause_chance = random.choice([0.25, 0.5, 0.9]) if plan.pauses else 0

    def _weight(self, actor: Hashable) -> float:
        if actor not in self._weights:
            self._weights[actor] = 2 ** self._random.uniform(-_SPREAD, _SPREAD)
        return self._weights[actor]

    def choose(self, run: Run, possible: list[Move]) -> Move:
        random = self._random
        instants = [move for move in possible if move.verb == "clock"]
        actors = [move for move in possible if move.verb in ("send", "deliver", "resume", "fire")]
        weights = [self._weight(actor) for actor in actors]
        if instants:
            actors.append(Move("clock"))
            # With only the end of the window ahead, a jump would put every later deadline out of reach.
            weights.append(self._weight(actors[-1]) * (0.15 if len(instants) == 1 else 1))
        if not actors or (RELEASE in possible and self._gives_up(actors)):
            return RELEASE
        [move] = random.choices(actors, weights)
        if random.random() < _REDRAW:
            del self._weights[move]
        if move.verb == "resume" and run.left.crashes and random.random() < self._crash_chance:
            return move._replace(verb="abort")
        if move.verb == "clock":
            [move] = random.choices(instants, self._weights_of([instant.what for instant in instants]))
        elif move.verb == "deliver" and run.left.crashes:
            # A projection's progress commits with its rows, so a crash there seldom matters.
            chance = self._crash_chance * (0.1 if move.what == PROJECTION else 1)
            if random.random() < chance:
                return move._replace(verb="crash")
        return move

    def _gives_up(self, actors: list[Move]) -> bool:
        """Whether to end the run without the conditional attempts, if those are all that is left to do."""
        return all(actor.verb == "send" for actor in actors) and self._random.random() < 0.25

    def with_choices(self, run: Run, move: Move) -> Move:
        """They are drawn blind, and `Run` leaves out those for which the move makes too few calls."""
        random = self._random
        if move.verb not in ("deliver", "crash", "resume", "release") or move.what == PROJECTION:
            return move
        faults = [fault for fault in run.left.faults if random.random() < self._fault_chance]
        random.shuffle(faults)
        move = move._replace(strikes=tuple(Strike(fault, self._small_number()) for fault in faults))
        if move.verb == "deliver" and run.left.pauses and random.random() < self._pause_chance:
            # A pause is only of use if others get to move in it, so it is slow to end.
            self._weights[Move("resume", move.what)] = 2 ** random.uniform(-2 * _SPREAD, 0)
            return move._replace(pause_after=1 + self._small_number())
        return move

    def _small_number(self) -> int:
        return int(self._random.expovariate(0.8))

    def _weights_of(self, times: list[datetime]) -> list[float]:
        weights = []
        weight = 1.0
        for time, following in zip_longest(times, times[1:]):
            just_before = following is not None and following - time == TICK
            weights.append(weight * (self._caution if just_before else 1))
            weight /= 1 if just_before else self._nearness
        return weights


def _calm_opening(plan: Plan, random: Random, starts: StartCheck | None) -> list[Move]:
    """Moves in which nothing lags, and an attempt is only sent when no deadline is ahead. Most stop short of one."""
    run = Run(plan)
    if starts:
        starts.see(run)
    stops = []
    while len(run.moves) < _MOST_CALM_MOVES:
        possible = run.possible()
        if prompt := [move for move in possible if move.verb in ("deliver", "fire")]:
            run.make(prompt[0])
        elif (deadline := run.harness.deadline_after(run.harness.clock.now())) and deadline <= run.end:
            stops.append(len(run.moves))
            run.make(clock(deadline))
        elif sends := [move for move in possible if move.verb == "send"]:
            run.make(random.choice(sends))
        else:
            break
    if len(stops) < 2:
        return []
    return run.moves if random.random() < 0.1 else run.moves[: random.choice(stops[1:])]


def random_run(
    plan: Plan,
    random: Random,
    repeats: RepeatCheck | None = None,
    memory: Memory | None = None,
    lead: Sequence[Move] = (),
    starts: StartCheck | None = None,
) -> Run:
    """With a `memory` it prefers new moves. It begins with those of the `lead` that are possible."""
    opening = iter(lead or (_calm_opening(plan, random, starts) if random.random() < 0.6 else ()))
    with Run(plan) as run:
        if starts:
            starts.see(run)
        temperament = _Temperament(random, plan)
        guide = memory and Guide(memory, run, random)
        for _ in range(_MOST_CHOSEN_MOVES):
            possible = run.possible()
            if repeats:
                repeats.see(run, possible)
            choice = guide.look(possible) if guide else possible
            move = next(opening, None)
            newest = guide.newest(choice) if guide else None
            if move is None or move.plain not in possible:
                move = newest or temperament.with_choices(run, temperament.choose(run, choice))
            (guide or run).make(move)
            if move.verb == "release":
                return run
        for move in run.closing_moves(temperament.with_choices(run, RELEASE)):
            run.make(move)
    return run
