"""A rough picture of one run, in which runs that differ only in values and exact times look alike."""

from collections import Counter
from collections.abc import Hashable
from datetime import datetime
from typing import Any

from bounda_core import Ref
from bounda_core._testing.facts import Armed, Decided
from bounda_story._race.moves import TICK, Move
from bounda_story._race.runs.run import Run


class Situation:
    def __init__(self, run: Run) -> None:
        self._run = run
        # For each instance, the classes of the events that it has recorded in this run.
        self.streams: dict[str, tuple[str, ...]] = {
            attempt.ref.key: () for attempt in run.plan.attempts if isinstance(attempt.ref, Ref)
        }
        # What the clock last moved to.
        self.time: Hashable = None
        self._events: dict[int, Hashable] = {}
        self._armings: Counter[tuple[str, str]] = Counter()
        # The crashes, faults and pauses that each delivery has had, and the delivery that each cursor has paused.
        self._mishaps: dict[Hashable, tuple[Hashable, ...]] = {}
        self._paused: dict[str, tuple[Hashable, int]] = {}
        self._streams_at_pause: dict[str, dict[str, tuple[str, ...]]] = {}

    def subject(self, move: Move) -> Hashable:
        """What a possible move is about. It is the same for a delivery and for its crash."""
        run = self._run
        (verb, what, _, _) = move
        if verb in ("deliver", "crash"):
            position = run.waiting[what]
            return what, self._events.get(position, position)
        if verb in ("resume", "abort"):
            return "paused", *self._paused[what]
        if verb == "fire":
            return self._timer(None)
        return self._instant(what) if verb == "clock" else (verb, what)

    def mishaps(self, subject: Hashable) -> tuple[Hashable, ...]:
        return self._mishaps.get(subject, ())

    def landed(self, move: Move) -> Hashable:
        """For a move that resumes a delivery, the events that were recorded during its pause."""
        if move.verb != "resume":
            return None
        then = self._streams_at_pause[move.what]
        return frozenset((key, now[len(then.get(key, ())) :]) for key, now in self.streams.items())

    def _timer(self, after: datetime | None) -> Hashable:
        timer = self._run.harness.timer_after(after)
        return timer and ("timer", timer.ref, timer.id, self._armings[timer.ref, timer.id])

    def _instant(self, time: datetime) -> Hashable:
        run = self._run
        for early, at in enumerate((time, time + TICK)):
            if (timer := run.harness.timer_after(at - TICK)) and timer.at == at:
                return "clock", early, self._timer(at - TICK)
            if at in run.plan.times:
                return "clock", early, at
        return "clock", False, "end" if time == run.end else ("retry", time + TICK in run.harness.deadlines())

    def is_just_before(self, subject: Hashable) -> bool:
        """Whether it is a move of the clock to a microsecond before something."""
        return (
            isinstance(subject, tuple) and subject[0] == "clock" and (subject[1] == 1 or subject[2] == ("retry", True))
        )

    def note(self, subject: Hashable, facts: list[Any]) -> None:
        """The run has made a move, with these facts."""
        verb, what, strikes, pause_after = self._run.moves[-1]
        for fact in facts:
            if type(fact) is Decided:
                for recorded in fact.records:
                    key = fact.ref.key
                    name = type(recorded.event).__name__
                    self.streams[key] = stream = (*self.streams.get(key, ()), name)
                    self._events[recorded.position] = key, name, stream.count(name)
            elif type(fact) is Armed and fact.timer:
                self._armings[fact.timer.ref, fact.timer.id] += 1
        if verb == "clock":
            self.time = subject
        elif verb in ("resume", "abort"):
            delivery, _ = self._paused.pop(what)
            self._mishaps[delivery] = (*self.mishaps(delivery), (verb, strikes))
        elif verb == "crash" or strikes or pause_after:
            self._mishaps[subject] = (*self.mishaps(subject), (verb, strikes, pause_after))
            if pause_after:
                self._paused[what], self._streams_at_pause[what] = (subject, pause_after), dict(self.streams)
                self._mishaps["paused", subject, pause_after] = self._mishaps[subject]
