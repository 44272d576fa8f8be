"""Choosing the moves of one random run, for `explore`, `play` and simulations alike.

An even choice among the possible moves gives tame orders, in which nothing stays behind for long. So a run has:

1. *Priorities*, as in PCT. Work keeps the priority that it drew until it is done. Most is prompt. Stalled work must
   beat the outside, which draws anew for each move, so it outlasts k commands or moves of the clock with a chance of
   1 in k + 1. A mishap stalls its delivery. A *laggard* is lower still, and curiosity leaves it alone.
2. *A temperament.* Each run draws how much stalls, which mishaps it has, and how often.
3. *Curiosity.* Some moves are chosen for being new to the search, and the new ones that a run passes by become leads
   for later runs. `memory.py` says what is new.
"""

from collections.abc import Hashable, Sequence
from random import Random
from typing import NamedTuple, cast

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_story._race.moves import FIRE, Move, as_a_crash, variants
from bounda_story._race.random.memory import ANYWHERE, Memory, Option, Start
from bounda_story._race.random.outside import Outside
from bounda_story._race.random.situation import Situation, Work
from bounda_story._race.runs.effects import facts_since, has_acted
from bounda_story._race.runs.replay import RepeatCheck
from bounda_story._race.runs.run import Left, Run
from bounda_story._story.outside.faults import Use

__tracebackhide__ = True

_CURIOSITY = 0.5
# The clock cannot go back, so a new move of it is mostly better left to a lead.
_CURIOSITY_ABOUT_THE_CLOCK = 0.3
_SHARE_WITH_A_LAGGARD = 0.4
_SHARE_LAGGING_AFTER_A_MISHAP = 0.6
_MOST_FOR_A_LAGGARD = 0.2
_SHARE_OF_OUTAGES_THAT_LAST = 0.6
# Of a simulation. These get furthest into a life cycle.
_SHARE_WITH_NO_MISHAP = 0.3
_A_READ = Use(None, "", False, True)


class _Mishap(NamedTuple):
    """The kind of a move that has one."""

    work: Hashable
    move: Move


def steer(
    run: Run, outside: Outside, random: Random, memory: Memory, start: Start, repeats: RepeatCheck | None = None
) -> None:
    """Make those moves of the `start` that are possible, choose more, and end the run."""
    situation = Situation(run, memory, most_times=3 if outside.is_endless else 10)
    for move in start.moves:
        if repeats:
            repeats.see(run)
        if move.verb != "release" and run.allows(move):
            # They have passed their checks before. Only a race can afford to see that they do so again.
            situation.make(move, checked=not outside.is_endless)
    steering = _Steering(run, outside, random, memory, situation)
    wanted = start.option
    for _ in range(outside.most_moves):
        if repeats:
            repeats.see(run)
        option = wanted if wanted and run.allows(wanted.move) else steering.choose()
        wanted = None
        if option and option.move.verb == "release":
            break
        if option:
            steering.take(option)
    for move in run.closing_moves():
        run.make(move)


class _Steering:
    def __init__(self, run: Run, outside: Outside, random: Random, memory: Memory, situation: Situation) -> None:
        self._run = run
        self._outside = outside
        self._random = random
        self._memory = memory
        self._situation = situation
        self._share_stalled = random.choice([0.1, 0.3, 0.6])
        self._share_of_mishaps = random.choice([0.1, 0.25, 0.5])
        if outside.is_endless and random.random() < _SHARE_WITH_NO_MISHAP:
            self._share_of_mishaps = 0
        self._weights: dict[Hashable, float] = {}
        # By the actors of moves. A laggard may also be a whole cursor of a concurrent lane.
        self._priorities: dict[Hashable, float] = {}
        self._laggards: set[Hashable] = set()
        if random.random() < _SHARE_WITH_A_LAGGARD:
            cursors = [name for name, cursor in run.harness.wiring.cursors.items() if cursor.subscribers]
            self._laggards.add(random.choice([None, *cursors]))

    def choose(self) -> Option | None:
        """None if the outside had its turn and did nothing."""
        run = self._run
        random = self._random
        possible = run.options()
        is_due = possible.timer is not None and possible.timer <= run.harness.clock.now()
        work = self._situation.work_options([*possible.work, *[FIRE] * is_due])
        first = max(work, key=self._priority, default=None)
        is_curious = random.random() < _CURIOSITY
        is_outsides_turn = first is None or random.random() > self._priority(first)
        offers = []
        if is_outsides_turn or is_curious or not self._outside.is_endless:
            offers = self._outside.offers(possible, self._situation)
        mishaps = [mishap for option in work for mishap in self._mishaps(option, self._uses(option), run.left)]
        chosen = None
        if is_curious:
            allowed = [*work, *mishaps] if self._share_of_mishaps else work
            eager = [option for option in allowed if not self._lags(option.move)]
            chosen = self._newest([*eager, *[offer.option for offer in offers if offer.option and not offer.can_wait]])
        if chosen is None and is_outsides_turn and offers:
            chosen = random.choices(offers, [offer.weight for offer in offers])[0].option
        elif chosen is None and first:
            chosen = self._perhaps_with_a_mishap(first, [it for it in mishaps if it.move.actor == first.move.actor])
        for option in (*work, *mishaps, *[offer.option for offer in offers if offer.option]):
            if option is not chosen:
                self._memory.keep(run.moves, len(run.moves), option, random)
        return chosen

    def _lags(self, move: Move) -> bool:
        return move.actor in self._laggards or move.what in self._laggards

    def _priority(self, option: Option) -> float:
        """Above 1, the outside cannot get ahead of it."""
        actor = option.move.actor
        if actor not in self._priorities:
            priority = self._random.random()
            if self._lags(option.move):
                priority *= _MOST_FOR_A_LAGGARD
            elif cast(Work, option.kind).mishap is None and self._random.random() > self._share_stalled:
                priority += 1
            self._priorities[actor] = priority
        return self._priorities[actor]

    def _newest(self, options: Sequence[Option]) -> Option | None:
        attractions = [(self._attraction(option), option) for option in options]
        most, newest = max(attractions, key=lambda each: each[0], default=(0, None))
        return newest if most else None

    def _attraction(self, option: Option) -> float:
        """With some luck, or every run would take the same."""
        novelty = self._memory.novelty(option)
        if not novelty:
            return 0
        luck = self._random.uniform(1, 2)
        return novelty * luck * (_CURIOSITY_ABOUT_THE_CLOCK if option.move.verb == "clock" else 1)

    def _perhaps_with_a_mishap(self, option: Option, mishaps: Sequence[Option]) -> Option:
        random = self._random
        last = cast(Work, option.kind).mishap
        if last and last.strikes and random.random() < _SHARE_OF_OUTAGES_THAT_LAST:
            again = [it for it in mishaps if it.move.strikes[:1] == last.strikes[:1]]
            if again:
                return again[0]
        if mishaps and random.random() < self._share_of_mishaps:
            return random.choices(mishaps, [self._weight(it.move) for it in mishaps])[0]
        return option

    def _weight(self, move: Move) -> float:
        sort = move.strikes[-1].fault if move.strikes else (move.verb, bool(move.pause_after))
        if sort not in self._weights:
            self._weights[sort] = self._random.choice([0.1, 1, 3])
        return self._weights[sort]

    def _uses(self, option: Option) -> Sequence[Use] | None:
        """The calls that it is likely to make. A guess that turns out wrong does no harm: the run leaves it out."""
        if option.move.verb == "fire" or option.move.what == PROJECTION:
            return None
        known = self._memory.uses
        key = _without_its_past(option)
        if key in known:
            return known[key]
        return [_A_READ, *[Use(fault.service, fault.method, False) for fault in self._run.plan.faults], _A_READ]

    def _mishaps(self, option: Option, uses: Sequence[Use] | None, left: Left) -> list[Option]:
        """The option with one more mishap, in each way that there is."""
        if uses is None:
            return []
        move = option.move
        struck = [strike.fault for strike in move.strikes]
        faults = [fault for fault in left.faults if fault not in struck]
        may_pause = move.verb == "deliver" and left.pauses > 0
        # After its last call, a handler can no longer see what happens.
        moves = [it for it in variants(move, uses, self._run.plan, faults, may_pause) if it.pause_after != len(uses)]
        if left.crashes:
            moves.append(as_a_crash(move))
        # To try every further mishap of one delivery in every situation would leave a simulation no other runs.
        is_further = cast(Work, option.kind).mishap is not None or bool(move.strikes)
        features = ANYWHERE if is_further and self._outside.is_endless else option.features
        return [Option(it, _Mishap(option.kind, it._replace(queue=None)), features, option.stage) for it in moves]

    def take(self, option: Option) -> None:
        run = self._run
        left = run.left
        first_step = len(run.stage.steps)
        run.ledger.readings.clear()
        self._memory.note_tried(option)
        self._situation.make(option.move, checked=True)
        made = run.moves[-1]
        if made.verb not in ("deliver", "crash", "resume", "abort", "fire"):
            return
        self._priorities.pop(made.actor, None)
        self._laggards -= {made.actor, made.what}
        if made.is_mishap and self._random.random() < _SHARE_LAGGING_AFTER_A_MISHAP:
            self._laggards.add(made.actor)
        if made.verb in ("deliver", "resume") and made.what != PROJECTION and not made.pause_after:
            work = option.kind.work if isinstance(option.kind, _Mishap) else option.kind
            self._learn_from(option._replace(move=made, kind=work), first_step, left)

    def _learn_from(self, option: Option, first_step: int, left: Left) -> None:
        """Only now is it known which calls a delivery makes here, and so how else it could have gone."""
        run = self._run
        calls = tuple(run.stage.boundary.injections.uses) if run.stage.boundary else ()
        has_effect = "service" in run.ledger.readings or has_acted(facts_since(run.stage, first_step))
        uses = calls if has_effect or len(calls) > 1 or option.move.verb == "resume" else None
        key = _without_its_past(option)
        if not option.move.strikes and (uses is not None or key not in self._memory.uses):
            self._memory.uses[key] = uses
        for other in self._mishaps(option, uses, left):
            self._memory.keep(run.moves, len(run.moves) - 1, other, self._random)


def _without_its_past(option: Option) -> Hashable:
    work = cast(Work, option.kind)
    return work.verb, work.cursor, work.name
