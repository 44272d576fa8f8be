"""The loop guard: it follows which reaction caused which event."""

from collections.abc import Sequence
from datetime import datetime
from threading import RLock

from bounda_core._runtime.facts import Delivery
from bounda_core._stores.records import EventRecord, TimerRecord

# A loop that multiplies fills the memory long before it is `max_iterations` deep, so its breadth has a budget too.
# An event costs nothing unless a handler recurs in its chain and it has an elder sibling. Then it costs the number
# of recurrences. Both figures are per unit of `max_iterations`; the second lets the budget grow with a backlog.
_BUDGET = 3000
_BUDGET_PER_LOOP_ENTERED = 10
_MOST_TIMERS = 100_000


class NotIdle(Exception):
    """Reactions keep causing each other. All that they recorded so far stays recorded."""

    __module__ = "bounda_core"


class Link:
    """The handlers that led from an outside cause to an event or a timer, each with its count. Siblings share one."""

    __slots__ = ("_next", "depth", "handlers", "timer_at")

    def __init__(self, depth: int, handlers: dict[str, int], timer_at: datetime | None) -> None:
        self.depth = depth
        self.handlers = handlers
        # The time of the timer that started the chain.
        self.timer_at = timer_at
        self._next: dict[str, Link] = {}

    def through(self, handler: str) -> "Link":
        if handler not in self._next:
            handlers = {**self.handlers, handler: self.handlers.get(handler, 0) + 1}
            self._next[handler] = Link(self.depth + 1, handlers, self.timer_at)
        return self._next[handler]

    @property
    def recurrences(self) -> int:
        return self.depth - len(self.handlers)


class LoopGuard:
    """The lanes of a worker share one, since a loop may run through several.

    It hears of each event inside the write that records it. Any later, another lane might have taken the event.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # Re-entrant, or an alarm's exception on the way out of a `with` would make its thread wait for itself.
        self._lock = RLock()
        self._root = Link(0, {}, None)
        self._budget = _BUDGET * limit
        # An entry for each position after `_base`.
        self._base = 0
        self._links: list[Link] = []
        self._has_child = bytearray()
        # By serial: the link, and whether the timer was armed with no delay.
        self._timers: dict[int, tuple[Link, bool]] = {}
        self._fruitful_failures: dict[tuple[str, int], int] = {}

    def link_of(self, position: int) -> Link:
        with self._lock:
            return self._link_of(position)

    def _link_of(self, position: int) -> Link:
        index = position - self._base - 1
        return self._links[index] if 0 <= index < len(self._links) else self._root

    def restart_at(self, position: int) -> None:
        """Somebody asked for a retry, so what this event causes starts a new chain."""
        with self._lock:
            if self._link_of(position) is not self._root:
                self._links[position - self._base - 1] = self._root

    def adopt(self, position: int, link: Link) -> None:
        """Another process recorded this event, as part of that chain."""
        with self._lock:
            if not self._links:
                self._base = position - 1
            if (missing := self._base + 1 - position) > 0:
                self._links[:0], self._has_child[:0], self._base = [self._root] * missing, bytes(missing), position - 1
            if (missing := position - self._base - len(self._links)) > 0:
                self._links += [self._root] * missing
                self._has_child += bytes(missing)
            self._links[position - self._base - 1] = link

    def recorded(self, by: Delivery, records: Sequence[EventRecord]) -> Link:
        with self._lock:
            link = self._extend(by, len(records))
            self._place(records, link)
        return link

    def armed(self, by: Delivery, timer: TimerRecord, without_delay: bool) -> Link:
        with self._lock:
            link = self._extend(by, 1)
            self._timers[timer.serial] = link, without_delay
        return link

    def fired(self, timer: TimerRecord, records: Sequence[EventRecord]) -> None:
        """A timer for a later time than the last one of its chain is progress, and starts a new chain.

        On a real clock every event is later than the last, so a timer with no delay at all never counts as progress.
        """
        with self._lock:
            link, without_delay = self._timers.pop(timer.serial, (self._root, False))
            if link.timer_at is None or (timer.at > link.timer_at and not without_delay):
                link = Link(0, self._root.handlers, timer.at)
                self._budget = max(self._budget, _BUDGET * self._limit)
            self._place(records, link)

    def _extend(self, by: Delivery, count: int) -> Link:
        parent = self._link_of(by.recorded.position)
        link = parent.through(by.handler.name)
        if recurrences := link.recurrences:
            index = by.recorded.position - self._base - 1
            if not parent.recurrences and not self._has_child[index]:
                self._budget += _BUDGET_PER_LOOP_ENTERED * self._limit
            self._budget -= recurrences * (count - 1 + self._has_child[index])
            self._has_child[index] = 1
        return link

    def _place(self, records: Sequence[EventRecord], link: Link) -> None:
        for record in records:
            if not self._links:
                self._base = record.position - 1
            # Others' events may lie in between. The gap is negative if a write that placed some was rolled back.
            gap = record.position - self._base - 1 - len(self._links)
            if gap >= 0:
                self._links += [self._root] * gap + [link]
                self._has_child += bytes(gap + 1)

    def verdict(self, link: Link) -> NotIdle | None:
        """What to say if this chain has gone too far."""
        if link.depth > self._limit:
            return _not_idle(link, f"a chain of reactions is more than {self._limit} deep")
        if self._budget < 0 and link.recurrences:
            return _not_idle(link, "reactions multiply without end")
        return None

    def failed_fruitfully(self, delivery: Delivery, link: Link) -> NotIdle | None:
        """A handler caused something and then blocked, so the next cycle will try it again."""
        key = delivery.handler.name, delivery.recorded.position
        self._fruitful_failures[key] = count = self._fruitful_failures.get(key, 0) + 1
        return _not_idle(link, "a failing handler makes a new call on every retry") if count > self._limit else None

    def forget(self, upto: int) -> None:
        """Every cursor has passed this position. A worker's guard would otherwise grow for as long as it runs."""
        with self._lock:
            count = upto - self._base
            # Only when half of it can go, since the rest is then copied and looked through.
            if count > 0 and self._links and 2 * count >= len(self._links):
                self._links, self._has_child, self._base = self._links[count:], self._has_child[count:], upto
                if not any(link.recurrences for link in self._links):
                    self._budget, self._root = _BUDGET * self._limit, Link(0, {}, None)
            if len(self._timers) > _MOST_TIMERS:  # Those that were cancelled never fire.
                self._timers.clear()


def _not_idle(link: Link, why: str) -> NotIdle:
    looping = [name for name, count in link.handlers.items() if count > 1] or list(link.handlers)
    return NotIdle(
        f"The app never becomes idle: {why}. In the loop: {' -> '.join(looping)}. "
        "Give the loop a condition that ends it, or raise max_iterations if it does end."
    )
