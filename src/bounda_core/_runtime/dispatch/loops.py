"""The loop guard: it follows which reaction caused which event."""

from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from threading import RLock

from bounda_core._model.recorded import Recorded
from bounda_core._runtime.invocation import Delivery
from bounda_core._stores.protocol import Storage
from bounda_core._stores.records import EventRecord, Origin, TimerRecord

# A loop that multiplies fills the memory long before it is `max_iterations` deep, so its breadth has a budget too.
# An event costs nothing unless a handler recurs in its chain and it has an elder sibling. Then it costs the number
# of recurrences. Both figures are per unit of `max_iterations`; the second lets the budget grow with a backlog.
_BUDGET = 3000
_BUDGET_PER_LOOP_ENTERED = 10
_MOST_TIMERS = 100_000
# Each step through another worker's reactions is a read. A worker that takes no part in so many steps of a loop leaves
# it to those that do.
_MOST_STEPS = 20
_MOST_REMEMBERED = 10_000


class NotIdle(Exception):
    """Reactions keep causing each other. All that they recorded so far stays recorded."""

    __module__ = "bounda_core"


class Chain:
    """The handlers that led from an outside cause to an event or a timer, each with its count. Siblings share one."""

    __slots__ = ("_next", "depth", "handlers", "timer_at")

    def __init__(self, depth: int, handlers: dict[str, int], timer_at: datetime | None) -> None:
        self.depth = depth
        self.handlers = handlers
        # The time of the timer that started the chain.
        self.timer_at = timer_at
        self._next: dict[str, Chain] = {}

    def through(self, handler: str) -> "Chain":
        if handler not in self._next:
            handlers = {**self.handlers, handler: self.handlers.get(handler, 0) + 1}
            self._next[handler] = Chain(self.depth + 1, handlers, self.timer_at)
        return self._next[handler]

    @property
    def recurrences(self) -> int:
        return self.depth - len(self.handlers)


class LoopGuard:
    """For a caller who waits for the work, and to whom a loop is raised.

    It hears of each event inside the write that records it. Any later, another lane might have taken the event.
    On PostgreSQL that would hold up all other appends, so there it hears just after the commit. A worker's lane that
    gets to the event first finds its chain in the store, as it does for the events of another process.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # Re-entrant, or an alarm's exception on the way out of a `with` would make its thread wait for itself.
        self._lock = RLock()
        self._root = Chain(0, {}, None)
        self._budget = _BUDGET * limit
        # An entry for each position after `_base`.
        self._base = 0
        self._chains: list[Chain] = []
        self._has_child = bytearray()
        # By serial: the chain, and whether the timer was armed with no delay.
        self._timers: dict[int, tuple[Chain, bool]] = {}
        self._fruitful_failures: dict[tuple[str, int], int] = {}

    def _chain_of(self, position: int) -> Chain:
        index = position - self._base - 1
        return self._chains[index] if 0 <= index < len(self._chains) else self._root

    def recorded(self, by: Delivery, records: Sequence[EventRecord]) -> Chain:
        with self._lock:
            chain = self._extend(by, len(records))
            self._place(records, chain)
        return chain

    def armed(self, by: Delivery, timer: TimerRecord, without_delay: bool) -> Chain:
        with self._lock:
            chain = self._extend(by, 1)
            self._timers[timer.serial] = chain, without_delay
        return chain

    def fired(self, timer: TimerRecord, records: Sequence[EventRecord]) -> None:
        """A timer for a later time than the last one of its chain is progress, and starts a new chain.

        On a real clock every event is later than the last, so a timer with no delay at all never counts as progress.
        """
        with self._lock:
            chain, without_delay = self._timers.pop(timer.serial, (self._root, False))
            if chain.timer_at is None or (timer.at > chain.timer_at and not without_delay):
                chain = Chain(0, self._root.handlers, timer.at)
                self._budget = max(self._budget, _BUDGET * self._limit)
            self._place(records, chain)

    def _extend(self, by: Delivery, count: int) -> Chain:
        parent = self._chain_of(by.recorded.position)
        chain = parent.through(by.handler.name)
        if recurrences := chain.recurrences:
            index = by.recorded.position - self._base - 1
            if not parent.recurrences and not self._has_child[index]:
                self._budget += _BUDGET_PER_LOOP_ENTERED * self._limit
            self._budget -= recurrences * (count - 1 + self._has_child[index])
            self._has_child[index] = 1
        return chain

    def _place(self, records: Sequence[EventRecord], chain: Chain) -> None:
        for record in records:
            if not self._chains:
                self._base = record.position - 1
            # Others' events may lie in between, and a later write may have been heard of first.
            index = record.position - self._base - 1
            missing = index + 1 - len(self._chains)
            if missing > 0:
                self._chains += [self._root] * missing
                self._has_child += bytes(missing)
            if index >= 0:
                self._chains[index] = chain

    def _verdict(self, chain: Chain) -> NotIdle | None:
        """What to say if this chain has gone too far."""
        if chain.depth > self._limit:
            return _not_idle(chain, f"a chain of reactions is more than {self._limit} deep")
        if self._budget < 0 and chain.recurrences:
            return _not_idle(chain, "reactions multiply without end")
        return None

    def refusal(self, delivery: Delivery, restart: bool) -> NotIdle | None:
        """Why this delivery must not run, if so. With `restart`, somebody has asked for a retry of it."""
        return None

    def check(self, delivery: Delivery, chain: Chain, blocks: bool) -> None:
        """A reaction that added to this chain has ended. If it `blocks`, the next cycle tries it again."""
        if loop := self._verdict(chain):
            raise loop
        if blocks:
            key = delivery.handler.name, delivery.recorded.position
            self._fruitful_failures[key] = self._fruitful_failures.get(key, 0) + 1
            if self._fruitful_failures[key] > self._limit:
                raise _not_idle(chain, "a failing handler makes a new call on every retry")


class WorkerLoopGuard(LoopGuard):
    """The lanes of a worker share one, since a loop may run through several.

    There is no caller to raise a loop to. It is stopped before a delivery, so that skipping that delivery ends it.
    Workers take turns with each lane, so a chain is also followed through the steps that other workers took.
    """

    def __init__(self, limit: int, storage: Storage) -> None:
        super().__init__(limit)
        self._storage = storage
        # By position, the chains of the events that this worker has delivered lately, and of those before them.
        self._newer: dict[int, Chain] = {}
        self._older: dict[int, Chain] = {}

    def refusal(self, delivery: Delivery, restart: bool) -> NotIdle | None:
        position = delivery.recorded.position
        with self._lock:
            if restart and self._chain_of(position) is not self._root:
                self._chains[position - self._base - 1] = self._root
            chain = self._chain_of(position)
        # No other process can have caused an event in a store that keeps objects.
        if not self._storage.keeps_objects and (restart or not self._delivered(position)):
            if not restart and not chain.depth:
                chain = self._adopt(delivery.recorded) or chain
            if len(self._newer) >= _MOST_REMEMBERED:
                self._older = self._newer
                self._newer = {}
            self._newer[position] = chain
        return self._verdict(chain) if delivery.handler.name in chain.handlers else None

    def check(self, delivery: Delivery, chain: Chain, blocks: bool) -> None:
        pass

    def _delivered(self, position: int) -> Chain | None:
        return self._newer.get(position) or self._older.get(position)

    def _adopt(self, recorded: Recorded) -> Chain | None:
        """If another process recorded this event as part of a chain that this worker knows, take it up there."""
        chain = self._trace(recorded)
        if chain is None:
            return None
        position = recorded.position
        with self._lock:
            if not self._chains:
                self._base = position - 1
            missing_before = self._base + 1 - position
            if missing_before > 0:
                self._chains[:0] = [self._root] * missing_before
                self._has_child[:0] = bytes(missing_before)
                self._base = position - 1
            missing_after = position - self._base - len(self._chains)
            if missing_after > 0:
                self._chains += [self._root] * missing_after
                self._has_child += bytes(missing_after)
            self._chains[position - self._base - 1] = chain
        return chain

    def _trace(self, recorded: Recorded) -> Chain | None:
        ref = recorded.source.key
        command_id = recorded.command_id
        origin: Origin | None = recorded.caused_by
        handlers: list[str] = []
        # A timer may have waited for a later time, which is progress, so no chain is followed through one.
        while origin and len(handlers) < _MOST_STEPS and not self._storage.timers.get(ref, command_id):
            handler, position = origin
            handlers.append(handler)
            if chain := self._delivered(position):
                return reduce(Chain.through, reversed(handlers), chain)
            [parent] = self._storage.events.between(position - 1, position)
            ref = parent.ref
            command_id = parent.command_id
            origin = parent.origin
        return None

    @property
    def has_chains(self) -> bool:
        return bool(self._chains)

    def forget(self, upto: int) -> None:
        """Every cursor has passed this position. The guard would otherwise grow for as long as the worker runs."""
        with self._lock:
            count = upto - self._base
            # Only when half of it can go, since the rest is then copied and looked through.
            if count > 0 and self._chains and 2 * count >= len(self._chains):
                self._chains = self._chains[count:]
                self._has_child = self._has_child[count:]
                self._base = upto
                if not any(chain.recurrences for chain in self._chains):
                    self._budget = _BUDGET * self._limit
                    self._root = Chain(0, {}, None)
            if len(self._timers) > _MOST_TIMERS:  # Those that were cancelled never fire.
                self._timers.clear()


def _not_idle(chain: Chain, why: str) -> NotIdle:
    looping = [name for name, count in chain.handlers.items() if count > 1] or list(chain.handlers)
    return NotIdle(
        f"The app never becomes idle: {why}. In the loop: {' -> '.join(looping)}. "
        "Give the loop a condition that ends it, or raise max_iterations if it does end."
    )
