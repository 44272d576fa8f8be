"""Waiting for projections to reach a position, whichever process runs them.

A caller first looks at the store itself. If it must wait, one thread looks on behalf of all who do, and wakes each
when there is news for it. So the store gets as many questions from a thousand waiters as from one. Looking works alike
on every store and through a pooler, and costs writers nothing, which notices would not.
"""

import os
import threading
import time
from collections.abc import Collection, Mapping
from queue import Empty, SimpleQueue
from typing import NamedTuple
from weakref import WeakValueDictionary

from bounda_core._model.errors import DefinitionError
from bounda_core._model.values.times import steady_seconds
from bounda_core._model.wiring.handlers import PROJECTION
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.failure_log import FailureLog
from bounda_core._runtime.invocation import handler_at_work
from bounda_core._runtime.operations.lag import raise_if_blocked
from bounda_core._stores.records import Status

# In seconds, between two looks. Most waits are short, so the pause starts low with each new waiter, and then grows.
_SHORTEST_PAUSE = 0.002
_LONGEST_PAUSE = 0.01
# One that somebody has asked to retry is not among these: it may be about to get through.
_FAILING: tuple[Status, ...] = ("blocking", "deadly")


class Goal(NamedTuple):
    projections: Collection[str]
    position: int


class ProjectionProgress(NamedTuple):
    """What one look at the store found."""

    last: int
    # Without the projections whose rows wait to be rebuilt.
    reached: Mapping[str, int]
    failing_at: Mapping[str, int]

    def behind(self, goal: Goal) -> list[str]:
        return [name for name in goal.projections if self.reached.get(name, 0) < goal.position]

    def failing(self, goal: Goal) -> list[str]:
        """A rebuild that fails at any event never gives its rows, so that counts too."""
        failing = [name for name in self.behind(goal) if name in self.failing_at]
        return [name for name in failing if self.failing_at[name] <= goal.position or name not in self.reached]


def wait_for(environment: Environment, log: FailureLog, goal: Goal, seconds: float) -> None:
    deadline = steady_seconds() + seconds
    progress = _look(environment)
    while progress.behind(goal):
        for name in progress.failing(goal):
            environment.storage.read(raise_if_blocked, environment, log, name)
        left = deadline - steady_seconds()
        if left <= 0:
            raise TimeoutError(_why_not(progress, goal, seconds))
        if handler := handler_at_work(environment.store):
            raise DefinitionError(
                f"{handler.label} called wait_for, but the projections may be waiting for that very handler. "
                "In a reaction use ctx.query, which waits for the reaction's event without holding up its lane."
            )
        progress = _poller_of(environment).wait(goal, left) or _look(environment)


def _look(environment: Environment) -> ProjectionProgress:
    storage = environment.storage
    seen = storage.overview()
    positions = seen.positions.get(PROJECTION, {})
    reached = {name: positions.get(name, 0) for name in environment.wiring.projection_cursor.subscribers}
    deploys = environment.deploys
    if deploys:
        deploys.refresh(seen.revision)
        # In a rolling deploy, this release will never get its own form back, and the newer rows do have its writes.
        reached = {
            name: position
            for name, position in reached.items()
            if deploys.newer_worker_keeps(name) or not deploys.is_stale(name, position)
        }
    failing_at = {}
    if seen.has_backlog:
        failures = [found for status in _FAILING for found in storage.backlog.with_status(status, PROJECTION)]
        failing_at = {failure.subscriber: failure.position for failure in failures}
    return ProjectionProgress(seen.last, reached, failing_at)


def _why_not(progress: ProjectionProgress, goal: Goal, seconds: float) -> str:
    behind = [
        f"{name} is at {progress.reached[name]}"
        if name in progress.reached
        else f"{name} has rows of another release, which a worker of this one must rebuild"
        for name in progress.behind(goal)
    ]
    if goal.position > progress.last:
        advice = f"The store's last event is at {progress.last}, so check where that position came from."
    else:
        advice = "The events are stored. See that a worker runs, by app.start() or 'bounda worker', or wait longer."
    return f"Position {goal.position} was not reached within {seconds:g} s: {'; '.join(behind)}. {advice}"


class Poller:
    """The thread that looks for all of an app's waiters. It ends when none is left."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._lock = threading.Lock()
        # Each goal is under what wakes its waiter.
        self._goals: dict[SimpleQueue[ProjectionProgress | None], Goal] = {}
        self._thread: threading.Thread | None = None
        self._pause = _SHORTEST_PAUSE

    def wait(self, goal: Goal, seconds: float) -> ProjectionProgress | None:
        """Gives progress that has reached the goal, or fails short of it. None if the caller must look for itself."""
        bell: SimpleQueue[ProjectionProgress | None] = SimpleQueue()
        try:
            with self._lock:
                self._goals[bell] = goal
                self._pause = _SHORTEST_PAUSE
                if self._thread is None or not self._thread.is_alive():
                    self._thread = threading.Thread(target=self._run, name="bounda-poller", daemon=True)
                    self._thread.start()
            return bell.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except Empty:
            return None
        finally:
            self._goals.pop(bell, None)

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._goals:
                    self._thread = None
                    return
                pause = self._pause
                self._pause = min(_LONGEST_PAUSE, 1.5 * pause)
            time.sleep(pause)
            self._wake_those_with_news()

    def _wake_those_with_news(self) -> None:
        goals = self._goals.copy()
        try:
            progress = _look(self._environment) if goals else None
        except Exception:  # Each waiter then looks for itself, and gets an error of its own if the cause lasts.
            progress = None
        for bell, goal in goals.items():
            if progress is None or not progress.behind(goal) or progress.failing(goal):
                self._goals.pop(bell, None)
                bell.put(progress)


# By process and app. The process is part of it, since a fork copies a lock and waiters, but none of their threads.
_pollers: WeakValueDictionary[tuple[int, int], Poller] = WeakValueDictionary()


def _poller_of(environment: Environment) -> Poller:
    return _pollers.setdefault((os.getpid(), id(environment)), Poller(environment))
