"""The moves of a race: what one is, which are possible, and how else one could have gone."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from bounda_story._race.plan import Plan
from bounda_story._story.outside.faults import Fault, Use, kind_of


class Strike(NamedTuple):
    """One of the race's faults strikes a call of this move, once `after` calls of its method have gone through."""

    fault: int
    after: int


class Move(NamedTuple):
    """`what` is the attempt's index for "send", the time for "clock", and otherwise a cursor, if anything.

    "abort" resumes a paused delivery as a crash. A move that runs reactions may also have choices: its `strikes`, and
    for a delivery the call after which it pauses. Which of those can happen only shows when the move is made.
    """

    verb: Literal["send", "deliver", "crash", "resume", "abort", "fire", "clock", "release"]
    what: Any = None
    strikes: tuple[Strike, ...] = ()
    pause_after: int | None = None

    @property
    def plain(self) -> "Move":
        return Move(self.verb, self.what) if self.strikes or self.pause_after else self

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


# The step that fires whichever timer is due first. It stands for a `fire` whose ids are other ones in each run.
FIRE_THE_FIRST = Told("fire", (), {})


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


def distinct(faults: Sequence[Fault], left: Sequence[int]) -> list[int]:
    """Of the faults that are left, the first of each kind. Which of two equal ones strikes makes no difference."""
    firsts: dict[Hashable, int] = {}
    for index in left:
        firsts.setdefault(kind_of(faults[index]), index)
    return list(firsts.values())


def variants(move: Move, uses: Sequence[Use], plan: Plan, left: Sequence[int], may_pause: bool) -> Iterator[Move]:
    """Each has one more choice than `move`, at a later call than its last. So every set of choices comes up once."""
    if move.pause_after:
        return
    last_strike = max((number for number, use in enumerate(uses, 1) if use.struck), default=0) if move.strikes else 0
    faults = plan.faults
    candidates = distinct(faults, left)
    through = Counter[Hashable]()
    for number, (service, method, struck, is_read) in enumerate(uses, 1):
        if may_pause and number >= last_strike and (is_read or not plan.pauses_after_reads_only):
            yield move._replace(pause_after=number)
        if struck:
            continue
        for index in candidates if number > last_strike else ():
            if faults[index].service is service and faults[index].method == method:
                yield move._replace(strikes=(*move.strikes, Strike(index, through[service, method])))
        through[service, method] += 1
