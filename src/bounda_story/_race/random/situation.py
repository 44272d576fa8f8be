"""A rough picture of one run, in which runs that differ only in ids, values and exact times look alike.

The features of a move are what its own instance has been through and has waiting, and how things stand everywhere:
each instance's latest event, the work that waits, and what the clock last moved to.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import NamedTuple

from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._testing.facts import Armed, Decided, Handled, SetAside
from bounda_story._race.moves import TICK, Move
from bounda_story._race.random.memory import ANYWHERE, Memory, Option
from bounda_story._race.runs.run import Run

_MOST_STRIKES = 8


class Work(NamedTuple):
    """The kind of a delivery, a resumption or a firing."""

    verb: str
    cursor: str | None
    # Of its event, or of the timer's command.
    name: str
    # Its last mishap as a move, if it has had one, and the number of faults that have struck it.
    mishap: Move | None
    strikes: int
    # Whether it is of a queue that is not the oldest of its cursor.
    overtakes: bool


class _Subject(NamedTuple):
    """An event that is to be delivered, or a timer."""

    name: str
    instance: str
    mishap: Move | None = None
    strikes: int = 0


_FROM_BEFORE = _Subject("", "")


class Situation:
    """Up to `most_times`, each further time that something happens to an instance is a feature of its own."""

    def __init__(self, run: Run, memory: Memory, most_times: int) -> None:
        self._most_times = most_times
        self._run = run
        self._memory = memory
        self._bit = memory.bit
        # By instance: the features of all that it has been through, and the names of its last two events.
        self._histories: dict[str, int] = {}
        self._stages: dict[str, tuple[str, str]] = {}
        self._times: Counter[tuple[str, str]] = Counter()
        # The instance that recorded last, and what the clock last moved to.
        self._latest = ""
        self._time: Hashable = None
        # Events by position, timers by serial, and the deliveries that have had a mishap by actor and position.
        self._events: dict[int, _Subject] = {}
        self._timers: dict[int, _Subject] = {}
        self._troubled: dict[Hashable, _Subject] = {}
        self._paused: dict[Hashable, Hashable] = {}
        self._set_aside: dict[Hashable, int] = {}
        self._standing = ANYWHERE
        # By instance, the features of the work that waits for it.
        self._work_for: dict[str, int] = {}
        self._steps_read = 0
        for recorded in run.ledger.history:
            self._note_event(recorded.source.key, type(recorded.event).__name__)
        self._read_steps()

    def stage_of(self, instance: str) -> Hashable:
        return self._stages.get(instance)

    def work_options(self, moves: Sequence[Move]) -> list[Option]:
        """Of all the deliveries, resumptions and firings that are possible. Call it first in each state."""
        subjects = [self._subject(move) for move in moves]
        kinds = [
            Work(move.verb, move.what, subject.name, subject.mishap, subject.strikes, _overtakes(move))
            for move, subject in zip(moves, subjects, strict=True)
        ]
        self._standing = ANYWHERE | self._bit(("at", self._time))
        for feature in (*[last for _, last in self._stages.values()], *kinds):
            self._standing |= self._bit(feature)
        # Or a situation before an attempt would have nothing that one after it lacks.
        for index in self._run.left.attempts:
            self._standing |= self._bit(("unsent", index))
        for bit in self._set_aside.values():
            self._standing |= bit
        self._work_for = {}
        for kind, subject in zip(kinds, subjects, strict=True):
            self._work_for[subject.instance] = self._work_for.get(subject.instance, 0) | self._bit(("own", kind))
        options = []
        for move, kind, subject in zip(moves, kinds, subjects, strict=True):
            # A projection sees nothing but its events, so it cannot matter to it when it runs.
            if move.what == PROJECTION:
                options.append(Option(move, kind))
            else:
                options.append(self.option(move, kind, subject.instance))
        return options

    def option(self, move: Move, kind: Hashable, instance: str = "") -> Option:
        features = self._standing | self._histories.get(instance, 0) | self._work_for.get(instance, 0)
        return Option(move, kind, features, self._stages.get(instance or self._latest))

    def clock_option(self, move: Move) -> Option:
        return self.option(move, *self._instant(move.what))

    def _place(self, move: Move) -> Hashable:
        if move.verb in ("resume", "abort"):
            return self._paused[move.actor]
        return move.actor, self._run.waiting[move.actor]

    def _subject(self, move: Move) -> _Subject:
        if move.verb == "fire":
            timer = self._run.harness.timer_after(None)
            return self._timers.get(timer.serial, _FROM_BEFORE) if timer else _FROM_BEFORE
        troubled = self._troubled.get(self._place(move))
        return troubled or self._events.get(self._run.waiting.get(move.actor, 0), _FROM_BEFORE)

    def _instant(self, time: datetime) -> tuple[Hashable, str]:
        """What a move of the clock lands on or just before, and the instance whose timer that is."""
        run = self._run
        timer = run.harness.timer_after(time - TICK)
        if timer and timer.at - time <= TICK:
            return ("clock", timer.name, timer.at == time), timer.ref
        retries = run.harness.retry_times()
        if time in retries or time + TICK in retries:
            return ("clock", "retry", time in retries), ""
        if time in run.plan.times or time + TICK in run.plan.times:
            return ("clock", time), ""
        return ("clock", time == run.end), ""

    def make(self, move: Move, *, checked: bool) -> None:
        """Have the run make a move, with its checks or without, and take note of what it does."""
        run = self._run
        move = run.own(move)
        is_a_delivery = move.verb in ("deliver", "crash", "resume", "abort")
        place = self._place(move) if is_a_delivery else None
        subject = self._subject(move) if is_a_delivery else None
        if move.verb == "clock":
            self._time = self._instant(move.what)[0]
        if checked:
            run.make(move)
        else:
            run.act(move)
        self._read_steps()
        made = run.moves[-1]
        if subject and made.is_mishap:
            strikes = min(_MOST_STRIKES, subject.strikes + len(made.strikes))
            mishap = made._replace(queue=None)
            self._troubled[place] = subject._replace(mishap=mishap, strikes=strikes)
            if made.pause_after:
                self._paused[made.actor] = place

    def _read_steps(self) -> None:
        steps = self._run.stage.steps
        for step in steps[self._steps_read :]:
            for fact in step.facts:
                if type(fact) is Decided:
                    for recorded in fact.records:
                        self._events[recorded.position] = self._note_event(fact.ref.key, type(recorded.event).__name__)
                elif type(fact) is Armed and fact.timer:
                    self._timers[fact.timer.serial] = self._note(fact.timer.ref, fact.timer.name)
                elif type(fact) is SetAside:
                    name = fact.by.handler.name
                    self._set_aside[name, fact.by.recorded.position] = self._bit((name, fact.setback.status))
                elif type(fact) is Handled and self._set_aside:
                    self._set_aside.pop((fact.by.handler.name, fact.by.recorded.position), None)
        self._steps_read = len(steps)

    def _note_event(self, instance: str, name: str) -> _Subject:
        _, before = self._stages.get(instance, ("", ""))
        self._stages[instance] = stage = before, name
        self._latest = instance
        self._memory.note_reached(stage, self._run.moves)
        return self._note(instance, name)

    def _note(self, instance: str, name: str) -> _Subject:
        self._times[instance, name] += 1
        times = min(self._most_times, self._times[instance, name])
        self._histories[instance] = self._histories.get(instance, 0) | self._bit(("has had", name, times))
        return _Subject(name, instance)


def _overtakes(move: Move) -> bool:
    return move.queue is not None and move.queue.place > 0
