"""The loop guard: it follows which reaction caused which event, for one `process_until_idle`."""

from datetime import datetime

from bounda_core._runtime.observer import Delivery
from bounda_core._stores.protocol import Timer

# A loop that multiplies fills the memory long before it is `max_iterations` deep, so its breadth has a budget too.
# An event costs nothing unless a handler recurs in its chain and it has an elder sibling. Then it costs the number
# of recurrences. Both figures are per unit of `max_iterations`; the second lets the budget grow with a backlog.
_BUDGET = 3000
_BUDGET_PER_LOOP_ENTERED = 10


class NotIdle(Exception):
    """Reactions keep causing each other. All that they recorded so far stays recorded."""

    __module__ = "bounda_core"


class _Link:
    """The handlers that led from an outside cause to an event or a timer. Siblings share one."""

    __slots__ = ("_next", "depth", "handlers", "timer_at")

    def __init__(self, depth: int, handlers: dict[str, int], timer_at: datetime | None) -> None:
        self.depth = depth
        self.handlers = handlers
        self.timer_at = timer_at
        self._next: dict[str, _Link] = {}

    def through(self, handler: str) -> "_Link":
        if handler not in self._next:
            handlers = {**self.handlers, handler: self.handlers.get(handler, 0) + 1}
            self._next[handler] = _Link(self.depth + 1, handlers, self.timer_at)
        return self._next[handler]


class Chains:
    def __init__(self, limit: int, last_position: int) -> None:
        self._limit = limit
        self._root = _Link(0, {}, None)
        self._budget = _BUDGET * limit
        # One entry for each position after `_base`.
        self._base = last_position
        self._events: list[_Link] = []
        self._has_child = bytearray()
        self._timers: dict[int, _Link] = {}
        self._fruitful_failures: dict[tuple[str, int], int] = {}

    def reacted(self, delivery: Delivery, positions: list[int], serials: list[int], failed: bool) -> None:
        """Note the events and timers that a reaction caused, and raise NotIdle if they are one turn too many."""
        name, position = delivery.handler.name, delivery.recorded.position
        index = position - self._base - 1
        known = 0 <= index < len(self._events)
        parent = self._events[index] if known else self._root
        link = parent.through(name)
        self._place(positions, link)
        for serial in serials:
            self._timers[serial] = link
        if link.depth > self._limit:
            raise _not_idle(link, f"a chain of reactions is more than {self._limit} deep")
        if recurrences := link.depth - len(link.handlers):
            if parent.depth == len(parent.handlers):
                self._budget += _BUDGET_PER_LOOP_ENTERED * self._limit
            self._budget -= recurrences * (len(positions) + len(serials) - 1 + self._has_child[index])
            self._has_child[index] = 1
            if self._budget < 0:
                raise _not_idle(link, "reactions multiply without end")
        if failed:
            count = self._fruitful_failures[name, position] = self._fruitful_failures.get((name, position), 0) + 1
            if count > self._limit:
                raise _not_idle(link, "a failing handler makes a new call on every retry")

    def fired(self, timer: Timer, positions: list[int]) -> None:
        """A timer for a later time than the last one of its chain is progress, and starts a new chain."""
        link = self._timers.pop(timer._serial, self._root)
        if link.timer_at is None or timer.at > link.timer_at:
            link = _Link(0, self._root.handlers, timer.at)
            self._budget = max(self._budget, _BUDGET * self._limit)
        self._place(positions, link)

    def _place(self, positions: list[int], link: _Link) -> None:
        for position in positions:
            # Other threads' events may lie in between.
            gap = position - self._base - 1 - len(self._events)
            self._events += [self._root] * gap + [link]
            self._has_child += bytes(gap + 1)


def _not_idle(link: _Link, why: str) -> NotIdle:
    looping = [name for name, count in link.handlers.items() if count > 1] or list(link.handlers)
    return NotIdle(
        f"The app never becomes idle: {why}. In the loop: {' -> '.join(looping)}. "
        "Give the loop a condition that ends it, or raise max_iterations if it does end."
    )
