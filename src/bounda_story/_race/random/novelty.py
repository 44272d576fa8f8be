"""Steering a run towards what no earlier run of the search has tried.

A move has *traits*: what it is about, and that paired with each thing around it, such as an instance's history or a
move that it overtakes. A run takes the move with the most untried traits, and leaves a *lead* to each other new one.
"""

from collections.abc import Hashable
from random import Random

from bounda_story._race.moves import Move, variants
from bounda_story._race.random.dead_ends import DeadEnds
from bounda_story._race.random.memory import LUCK, Memory, Traits
from bounda_story._race.random.situation import Situation
from bounda_story._race.runs.effects import facts_since, has_acted, has_led_on
from bounda_story._race.runs.run import Left, Run
from bounda_story._story.outside.faults import Use

__tracebackhide__ = True

_WORK = ("deliver", "resume", "fire")
# In this share of runs, one cursor only moves when nothing else can.
_SHARE_WITH_A_LAGGARD = 0.3
# The clock cannot go back, so while other moves are new, a jump is better left to a later run.
_RELUCTANCE_TO_JUMP = 0.05


class Guide:
    """For each move of a run, call `look`, `newest` and `make`."""

    def __init__(self, memory: Memory, run: Run, random: Random) -> None:
        self._memory = memory
        self._run = run
        self._random = random
        self._situation = Situation(run)
        cursors = [cursor.name for cursor in run.harness.wiring.cursors.values() if cursor.subscribers]
        self._laggard = random.choice(cursors) if cursors and random.random() < _SHARE_WITH_A_LAGGARD else None
        self._dead_ends = DeadEnds()

    def look(self, possible: list[Move]) -> list[Move]:
        """Gives those of the moves that the run is to choose from."""
        number = self._memory.number
        situation = self._situation
        self._subjects = subjects = {move: situation.subject(move) for move in possible}
        self._streams = [number(entry) for entry in situation.streams.items()]
        self._waiting = [number(subjects[move]) for move in possible if move.verb in _WORK or move.verb == "send"]
        self._past = number(tuple(sorted(self._streams)))
        self._time = number(("time", situation.time))
        # What a fault has left in a service shows in no history, so until the clock moves it makes all moves new.
        self._era = self._time if situation.time else number(("faults", self._run.left.faults))
        self._known: dict[Move, Traits] = {}
        late = [move for move in possible if self._lags(move)]
        return (late and [move for move in possible if move not in late and move.verb != "release"]) or possible

    def _lags(self, move: Move) -> bool:
        """The laggard does, and so does a delivery that has only just paused, or nothing would land inside it."""
        if move.verb == "resume" and (last := self._run.moves[-1]).pause_after and last.what == move.what:
            return True
        return self._laggard is not None and move.what == self._laggard

    def _traits(self, move: Move) -> Traits:
        if move not in self._known:
            self._known[move] = self._traits_of(move)
        return self._known[move]

    def _traits_of(self, move: Move) -> Traits:
        number = self._memory.number
        subject = self._subjects[move.plain]
        streams = self._streams
        how = move.verb, move.strikes, move.pause_after, self._situation.landed(move)
        exact = number((subject, self._situation.mishaps(subject), how))
        in_history: list[Hashable] = [(exact, stream) for stream in streams]
        rough = number(subject)
        others = [other for other in self._waiting if other != rough]
        # Before the clock has moved, all the deadlines that a move leads to can still fall within the window.
        of_time = 1 if self._situation.time else 6
        if move.is_mishap:
            # A fault changes what a handler does, so it counts like a new delivery. A second mishap counts little.
            is_second = move.verb == "abort" or self._situation.mishaps(subject)
            is_fault_or_crash_alone = bool(move.strikes) != (move.verb == "crash")
            in_time: list[Hashable] = [(exact, self._time)] if is_fault_or_crash_alone else []
            landing: list[Hashable] = [(exact, other) for other in others] if move.pause_after else []
            alone = 8 if move.strikes else 2 if is_second else 6
            return [(alone, [exact]), (of_time, in_time), (4, landing), (0.3, in_history)]
        overtaken: list[Hashable] = [(rough, other) for other in others]
        if self._situation.is_just_before(subject):
            return [(8, [exact]), (0.5, overtaken)]
        return [
            (8, [exact]),
            (5, [(rough, stream) for stream in streams]),
            (4, overtaken),
            (of_time, [(rough, self._era)]),
            (0.5, [(rough, other, stream) for other in others for stream in streams]),
            (0.3, in_history),
            (0.1, [(rough, other, self._past, self._time) for other in others]),
        ]

    def newest(self, moves: list[Move]) -> Move | None:
        """It also leaves the leads, so call it even where the move is already chosen."""
        memory = self._memory
        best = None
        most = 0.0
        for move in self._with_choices(moves):
            if novelty := memory.novelty(traits := self._traits(move)):
                memory.offer(self._run.moves, move, traits, self._random)
                novelty *= self._random.uniform(1, LUCK)
                novelty *= _RELUCTANCE_TO_JUMP if move.verb == "clock" and self._waiting else 1
                if novelty > most:
                    best = move
                    most = novelty
        return best

    def _with_choices(self, moves: list[Move]) -> list[Move]:
        """The faults and pauses that a move allows are known from the calls that it made in earlier runs."""
        memory = self._memory
        left = self._run.left
        is_busy = any(move.verb in _WORK for move in moves)
        options = [move for move in moves if move.verb != "crash" or self._subjects[move] in memory.acting]
        options = [move for move in options if move.verb != "release" or not is_busy]
        for move in options if left.faults or left.pauses else ():
            first_time = memory.uses.get((self._subjects[move.plain], (), move.strikes), ())
            options += self._variants(move, memory.uses.get(self._kind(move), first_time), left)
        return options

    def _kind(self, move: Move) -> Hashable:
        subject = self._subjects[move.plain]
        return subject, self._situation.mishaps(subject), move.strikes

    def _variants(self, move: Move, uses: tuple[Use, ...], left: Left) -> list[Move]:
        if not uses:
            return []
        faults = [index for index in left.faults if index not in dict(move.strikes)]
        return list(variants(move, uses, self._run.plan, faults, move.verb == "deliver" and left.pauses > 0))

    def make(self, move: Move) -> None:
        memory = self._memory
        run = self._run
        subject = self._subjects[move.plain]
        left = run.left
        first_step = len(run.stage.steps)
        run.ledger.readings.clear()
        run.make(move)
        made = run.moves[-1]
        facts = facts_since(run.stage, first_step)
        others = []
        memory.note(self._traits(move) + self._traits(made))
        if run.stage.boundary and not made.pause_after:
            memory.uses[self._kind(made)] = uses = tuple(run.stage.boundary.injections.uses)
            others = self._variants(made, uses, left)
        if made.verb == "deliver" and ("service" in run.ledger.readings or has_acted(facts)):
            memory.acting.add(subject)
            others += [made._replace(verb="crash")] if left.crashes and not made.pause_after else []
        for other in others:
            memory.offer(run.moves[:-1], other, self._traits(other), self._random)
        rough = memory.number(subject)
        for before, overtaken in self._dead_ends.note(run.moves, rough, has_led_on(facts)):
            memory.offer(before, made, [(12, [(rough, overtaken)])], self._random)
        self._situation.note(subject, facts)
