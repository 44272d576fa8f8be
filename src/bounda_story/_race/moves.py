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


class Queue(NamedTuple):
    """One of a cursor's queues in a concurrent lane.

    Its `name` may hold an id that is another in each run. So it also has its `place` among the cursor's ready queues,
    or for a resumption among its paused ones, from 0 for the oldest.
    """

    name: str
    place: int

    def among(self, names: Sequence[str]) -> "Queue":
        """The one of these that has its name, or else the one that is nearest to its place."""
        if not names:
            return self
        place = names.index(self.name) if self.name in names else min(self.place, len(names) - 1)
        return Queue(names[place], place)


Verb = Literal["send", "deliver", "crash", "resume", "abort", "fire", "clock", "release", "settle", "retry", "restart"]


class Move(NamedTuple):
    """`what` is the attempt's index for "send", the time for "clock", and otherwise a cursor, if anything.

    "abort" resumes a paused delivery as a crash, and "release" ends the run. A move that runs reactions may also have
    choices: its `strikes`, and for a delivery the call after which it pauses. Which of those can happen only shows when
    the move is made. In a concurrent lane, a delivery or a resumption has its `queue`. A delivery without one is of an
    event for which no handler can run yet, such as one whose `key=` gives None.

    The rest is for simulations. Their "send" may have a `Send`. "settle" does all the work that waits, and if `what` is
    true the pending retries too. "retry" is an operator's, of the handler named. A `calm` move is made on a story that
    is not held, so all that it causes runs at once.
    """

    verb: Verb
    what: Any = None
    strikes: tuple[Strike, ...] = ()
    pause_after: int | None = None
    calm: bool = False
    queue: Queue | None = None

    @property
    def actor(self) -> Hashable:
        """What does this work, one piece at a time: a cursor, one of its queues, or None for the timers."""
        actor: Hashable = self.what if self.queue is None else (self.what, self.queue.name)
        return actor

    @property
    def without_ids(self) -> "Move":
        return self if self.queue is None else self._replace(queue=Queue("", self.queue.place))

    def with_its_queue_moved(self, places: int) -> "Move":
        if self.queue is None:
            return self
        return self._replace(queue=self.queue._replace(place=max(0, self.queue.place + places)))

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
    # If it names a queue, the position of the event that is first in that.
    position: int = 0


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


def as_a_crash(move: Move) -> Move:
    """Of a delivery or a resumption."""
    return move._replace(verb="crash" if move.verb == "deliver" else "abort")


def resumptions(paused: Iterable[tuple[str, str | None]]) -> tuple[Move, ...]:
    """Of the paused deliveries, oldest first. Each is given as its cursor and, if it has one, the name of its queue."""
    found: list[Move] = []
    for cursor, name in paused:
        place = sum(move.what == cursor for move in found)
        found.append(Move("resume", cursor, queue=None if name is None else Queue(name, place)))
    return tuple(found)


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
