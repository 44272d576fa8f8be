"""The moves of a race: what one is, which are possible, and how else one could have gone."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from bounda_story._race.plan import Plan
from bounda_story._story.outside.faults import Use


class Strike(NamedTuple):
    """A fault strikes a call of this move, once `after` calls of its method have gone through.

    `fault` is the index of a listed one, or a simulation's `Outage`, which may strike several `times` in a row.
    """

    fault: Any
    after: int
    times: int = 1


Verb = Literal["send", "deliver", "crash", "resume", "abort", "fire", "clock", "release", "settle", "retry", "restart"]


class Move(NamedTuple):
    """`what` is the attempt's index for "send", the time for "clock", and otherwise a cursor, if anything.

    "abort" resumes a paused delivery as a crash, and "release" ends the run. A move that runs reactions may also have
    choices: its `strikes`, and for a delivery the call after which it pauses. Which of those can happen only shows when
    the move is made.

    The rest is for simulations. Their "send" may have a `Send`. "settle" does all the work that waits, and if `what` is
    true the pending retries too. "retry" is an operator's, of the handler named. A `calm` move is made on a story that
    is not held, so all that it causes runs at once.
    """

    verb: Verb
    what: Any = None
    strikes: tuple[Strike, ...] = ()
    pause_after: int | None = None
    calm: bool = False

    @property
    def plain(self) -> "Move":
        return self._replace(strikes=(), pause_after=None) if self.strikes or self.pause_after else self

    @property
    def is_mishap(self) -> bool:
        return bool(self.verb in ("crash", "abort") or self.strikes or self.pause_after)


class Told(NamedTuple):
    """A step of the story that a run is."""

    step: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Computed(NamedTuple):
    """An argument of a step that this function of the app gives."""

    function: Any


def written(*lines: str) -> Told:
    """Source that stands in a counterexample in place of a step."""
    return Told("", lines, {})


FIRE = Move("fire")
RELEASE = Move("release")


def send(index: int) -> Move:
    return Move("send", index)


def deliver(cursor: str, crash: bool = False) -> Move:
    return Move("crash" if crash else "deliver", cursor)


def clock(time: datetime) -> Move:
    return Move("clock", time)


TICK = timedelta(microseconds=1)


class PossibleMoves(NamedTuple):
    # The deliveries and resumptions, and the same as crashes.
    work: tuple[Move, ...]
    crashes: tuple[Move, ...]
    # When the first timer is due, unless the main lane is paused, and when all timers and retries are.
    timer: datetime | None
    deadlines: tuple[datetime, ...]
    last_retry: datetime | None

    def by_time(self, now: datetime, end: datetime, times: Iterable[datetime]) -> list[Move]:
        """Firing a timer, and moving the clock."""
        found = [FIRE] if self.timer and self.timer <= now else []
        if now < end:
            deadlines = [*self.deadlines, *times]
            instants = {end, *deadlines, *[time - TICK for time in deadlines if time > now]}
            found += [clock(time) for time in sorted(instants) if now < time <= end]
        if self.last_retry:
            # A retry comes whatever the window, and so does each timer on the way to it.
            after = max(now, end)
            found += [clock(time) for time in sorted(set(self.deadlines)) if after < time <= self.last_retry]
        return found


def variants(move: Move, uses: Sequence[Use], plan: Plan, left: Sequence[int], may_pause: bool) -> Iterator[Move]:
    """Each has one more choice than `move`, at a later call than its last. So every set of choices comes up once."""
    if move.pause_after:
        return
    last_strike = max((number for number, use in enumerate(uses, 1) if use.struck), default=0) if move.strikes else 0
    through = Counter[Hashable]()
    for number, use in enumerate(uses, 1):
        if may_pause and number >= last_strike and (use.is_read or not plan.pauses_after_reads_only):
            yield move._replace(pause_after=number)
        if use.struck or use.service is None:
            continue
        for fault in plan.faults_for(use, left) if number > last_strike else ():
            yield move._replace(strikes=(*move.strikes, Strike(fault, through[use.service, use.method])))
        through[use.service, use.method] += 1
